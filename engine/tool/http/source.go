// Package http exposes an HTTP API as tools. Its operations come from an OpenAPI
// document or from the agent file, and are then handled identically.
package http

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/internal/web"
	"github.com/bridle/bridle/spec"
)

const maxRedirects = 5

type source struct {
	*spec.Source
	userAgent  string
	pool       *web.Pool // for hosts that the agent file names
	publicPool *web.Pool // for hosts that come from arguments

	catalogLock     chan struct{} // held to read or load the catalog
	catalog         *catalog
	documentVersion string // of the document that catalog was built from
}

type catalog struct {
	tool.Listing
	operations map[string]*operation
}

// New returns the source for an `openapi` or `http` entry. It reads the document
// on first use, and reads a local file again after it changes.
func New(src *spec.Source, version string) tool.Source {
	return &source{
		Source: src, userAgent: "bridle/" + cmp.Or(version, "dev"),
		pool: web.NewPool(), publicPool: web.NewPublicPool(), catalogLock: make(chan struct{}, 1),
	}
}

func (s *source) List(ctx context.Context, _ tool.Caller) (*tool.Listing, error) {
	c, err := s.loadCatalog(ctx)
	if err != nil {
		return nil, err
	}
	return &c.Listing, nil
}

func (s *source) loadCatalog(ctx context.Context) (*catalog, error) {
	select {
	case s.catalogLock <- struct{}{}:
		defer func() { <-s.catalogLock }()
	case <-ctx.Done():
		return nil, &tool.Failure{Delivery: tool.NotSent, Err: context.Cause(ctx)}
	}
	version := s.statDocumentVersion()
	if s.catalog != nil && version == s.documentVersion {
		return s.catalog, nil
	}
	c := &catalog{operations: map[string]*operation{}}
	for i := range s.API.Endpoints {
		c.addOperation(newEndpointOperation(&s.API.Endpoints[i]))
	}
	if s.API.Document != "" {
		if err := s.addDocument(ctx, c); err != nil {
			return nil, tool.MarkNotSent(fmt.Errorf("its OpenAPI document: %w", err))
		}
	}
	s.catalog, s.documentVersion = c, version
	return c, nil
}

// statDocumentVersion returns the document's size and modification time, or "" if it is not a local file.
func (s *source) statDocumentVersion() string {
	if !filepath.IsAbs(s.API.Document) {
		return ""
	}
	info, err := os.Stat(s.API.Document)
	if err != nil {
		return "" // reading it will report the error
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func (c *catalog) addOperation(op *operation) {
	op.ReadOnly = op.method == http.MethodGet || op.method == http.MethodHead
	c.Tools, c.operations[op.Name] = append(c.Tools, op.Tool), op
}

func (s *source) Call(ctx context.Context, call tool.Call) (*tool.Result, error) {
	c, err := s.loadCatalog(ctx)
	if err != nil {
		return nil, err
	}
	op := c.operations[call.Name]
	if op == nil {
		return nil, tool.NewPermanentNotSentError(fmt.Errorf("there is no tool %q", call.Name))
	}
	request, err := op.buildRequest(call.Args, call.Files, s.API.SlashArguments)
	if err != nil {
		return nil, tool.NewPermanentNotSentError(err)
	}
	configured, err := web.RenderHeaders(s.API.Headers, call.Caller)
	if err != nil {
		return nil, tool.NewPermanentNotSentError(err)
	}
	if request.Body != nil {
		delete(configured, "Content-Type") // the operation knows its own
	}
	maps.Copy(request.Header, configured)
	request.Write = call.Write
	if call.OpID != "" && request.Header.Get("Idempotency-Key") == "" {
		request.Header.Set("Idempotency-Key", call.OpID)
	}
	if call.Traceparent != "" && !op.OpenWorld { // a host that the model chose gets no trace context
		request.Header.Set("Traceparent", call.Traceparent)
	}
	resp, err := s.sendRequest(ctx, request, op.OpenWorld)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return readResult(resp, call.Write)
}

// sendRequest sends r, and follows a read's same-origin redirects. If openWorld is set,
// it also follows cross-origin ones, without r's headers.
func (s *source) sendRequest(ctx context.Context, r web.Request, openWorld bool) (*http.Response, error) {
	pool := s.pool
	if openWorld {
		pool = s.publicPool
	}
	web.SetBasicAuth(r.Header, r.URL.User)
	for redirectCount := 0; ; redirectCount++ {
		r.Header.Set("User-Agent", cmp.Or(r.Header.Get("User-Agent"), s.userAgent))
		resp, err := pool.Send(ctx, r, keepVerbatim) // the policy redacts credentials from errors
		if err != nil || r.Write || r.Method != http.MethodGet || redirectCount == maxRedirects || !isRedirect(resp) {
			return resp, err
		}
		to, _ := resp.Location()
		if to == nil || to.Scheme != "http" && to.Scheme != "https" || !openWorld && !isSameOrigin(to, r.URL) {
			return resp, nil
		}
		resp.Body.Close()
		if !isSameOrigin(to, r.URL) {
			r.Header = http.Header{}
		}
		r.URL = to
	}
}

func isRedirect(resp *http.Response) bool {
	return slices.Contains([]int{301, 302, 303, 307, 308}, resp.StatusCode)
}

func (s *source) Close() error {
	s.pool.Close()
	s.publicPool.Close()
	return nil
}
