package rest

import (
	"mime"
	"strconv"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
)

// getFile streams an attachment. A browser may display only a raster image: it saves any other file, and runs none.
func (h handler) getFile(r *httpapi.Request) error {
	file, chunks, err := h.Engine.ReadAttachment(r.Context(), r.PathID())
	if err != nil {
		return err
	}
	contentType := "application/octet-stream"
	if file.IsImage() {
		contentType = file.MIME
	}
	isStarted := false
	for chunk, err := range chunks {
		if err != nil && !isStarted {
			return err
		} else if err != nil {
			_ = r.ReportError(err) // it logs err; the client sees a body shorter than Content-Length
			return nil
		}
		if !isStarted {
			isStarted = true
			header := r.Writer.Header()
			header.Set("Content-Type", contentType)
			header.Set("Content-Length", strconv.Itoa(file.Size))
			header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Name}))
			header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		}
		if _, err := r.Writer.Write(chunk); err != nil {
			break // the client has disconnected
		}
	}
	return nil
}
