package trigger

import (
	"context"
	"encoding/json"
	"mime"
	"net/http"

	"github.com/bridle/bridle/spec"
)

// maxNtfyMessageBytes is one less than ntfy's limit, at which it treats the body as an attachment.
const maxNtfyMessageBytes = 4095

func postToNtfy(ctx context.Context, receiver spec.Receiver, m message) error {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {mime.BEncoding.Encode("UTF-8", m.title)}}
	if m.link != "" {
		header.Set("Click", m.link)
	}
	if receiver.Token != "" {
		header.Set("Authorization", "Bearer "+receiver.Token)
	}
	return markClientError(postBody(ctx, receiver.URL, header, []byte(m.formatText(maxNtfyMessageBytes))), func(body string) string {
		var failure struct{ Error string }
		_ = json.Unmarshal([]byte(body), &failure) // a proxy's error page has no reason
		return failure.Error
	})
}
