package wire

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	segmentio "github.com/segmentio/encoding/json"
)

const maxPooledBytes = 1 << 20

var scratchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// encodePrompt encodes prompt as JSON. Each json.RawMessage in it must be valid.
//
// Every request repeats the tool definitions and earlier results, so they are encoded
// once (ToolEncoder, model.EncodedText) and copied here without validation, which
// encoding/json/v2 cannot skip. For a 100 KB prompt that takes 40 µs instead of 320,
// which saves 11% or more of the CPU time of a turn with two model calls.
func encodePrompt(prompt any) (_ []byte, err error) {
	scratch := scratchBuffers.Get().(*[]byte)
	*scratch, err = segmentio.Append((*scratch)[:0], prompt, segmentio.TrustRawMessage|segmentio.SortMapKeys)
	if cap(*scratch) > maxPooledBytes {
		return *scratch, err
	}
	defer scratchBuffers.Put(scratch)
	return bytes.Clone(*scratch), err
}

// doWithBody sends req with body, and leaves no reference to body in req: net/http
// retains a request while its reply streams, and a prompt is a run's largest allocation.
func doWithBody(client *http.Client, req *http.Request, body []byte) (*http.Response, error) {
	if len(body) > 0 {
		defer func() { body = nil }()
		// GetBody is called only during Do, to retry on a dead connection. MultiReader drops its reader at EOF;
		// the struct hides its WriteTo, which allocates 32 KB at each call.
		req.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(struct{ io.Reader }{io.MultiReader(bytes.NewReader(body))}), nil
		}
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(body))
	}
	return client.Do(req)
}
