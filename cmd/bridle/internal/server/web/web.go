// Package web serves the chat page, the <bridle-chat> element, the operator console and
// the browser client. `npm run build` generates the files in dist from those in src.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/bridle/bridle/internal/lazyregexp"
)

//go:embed dist
var dist embed.FS

//go:embed console.html
var consoleHTML []byte

var consolePages = []string{"/operator", "/operator/{$}", "/operator/runs", "/operator/runs/{id}", "/operator/variants", "/operator/agents", "/operator/account"}

// pagePolicy restricts the page's requests to this server, whatever
// a model or a tool writes. It cannot be framed, since it has approval buttons.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const javascriptMediaType = "text/javascript; charset=utf-8"

// Handler serves /, /operator, /widget.js, /client.js and their assets. Any other path
// is 404. The files refer to each other by relative URLs, so a proxy may serve
// them under a prefix.
func Handler() http.Handler {
	pageHeaders := map[string]string{"Content-Security-Policy": pagePolicy, "Referrer-Policy": "same-origin"}
	corsHeaders := map[string]string{"Access-Control-Allow-Origin": "*", "Cross-Origin-Resource-Policy": "cross-origin"}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", newFileHandler("index.html", "text/html; charset=utf-8", pageHeaders))
	mux.Handle("GET /page.css", newFileHandler("page.css", "text/css; charset=utf-8", nil))
	mux.Handle("GET /icon.svg", newFileHandler("icon.svg", "image/svg+xml", nil))
	mux.Handle("GET /widget.js", newFileHandler("widget.js", javascriptMediaType, corsHeaders))
	mux.Handle("GET /client.js", newFileHandler("client.js", javascriptMediaType, corsHeaders))
	mux.Handle("GET /client.d.ts", newFileHandler("client.d.ts", "text/plain; charset=utf-8", corsHeaders))
	mux.Handle("GET /operator.js", newFileHandler("operator.js", javascriptMediaType, nil))
	for _, page := range consolePages {
		// The page has no data, which it fetches from the API. Its asset URLs are relative to its own depth.
		root := []byte("./" + strings.Repeat("../", strings.Count(page, "/")-1))
		mux.Handle("GET "+page, newContentHandler("text/html; charset=utf-8", pageHeaders, func() []byte {
			return bytes.ReplaceAll(consoleHTML, []byte("{root}"), root)
		}))
	}
	return mux
}

// newFileHandler serves dist/name.
func newFileHandler(name, mediaType string, headers map[string]string) http.HandlerFunc {
	return newContentHandler(mediaType, headers, func() []byte {
		data, _ := dist.ReadFile("dist/" + name)
		return data
	})
}

// newContentHandler serves the result of readContent, which it calls and compresses on first use.
func newContentHandler(mediaType string, headers map[string]string, readContent func() []byte) http.HandlerFunc {
	load := sync.OnceValues(func() (plain, compressed body) {
		data := readContent()
		return newBody(data), newBody(compressGzip(data))
	})
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		for key, value := range headers {
			h.Set(key, value)
		}
		content, compressed := load()
		if acceptsGzip().MatchString(r.Header.Get("Accept-Encoding")) {
			content = compressed
			h.Set("Content-Encoding", "gzip")
		}
		h.Add("Vary", "Accept-Encoding")
		h.Set("Content-Type", mediaType)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-cache") // the URLs stay the same from one release to the next
		h.Set("ETag", content.etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content.data))
	}
}

// acceptsGzip matches an Accept-Encoding that names gzip with a weight above 0.
var acceptsGzip = lazyregexp.New(`(?i)(^|,)\s*gzip\s*($|,|;\s*q=[0.]*[1-9])`)

type body struct {
	data []byte
	etag string
}

func newBody(data []byte) body {
	sum := sha256.Sum256(data)
	return body{data, fmt.Sprintf(`"%x"`, sum[:12])}
}

func compressGzip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // writing to memory cannot fail
	_ = w.Close()
	return out.Bytes()
}
