package operator

import (
	"crypto/subtle"
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/maintenance"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
)

// Permissions say who, besides the holder of the operator token, may monitor the server.
type Permissions struct {
	Role          string // its holders may read the audit trail, spending and timelines. Empty: nobody
	AllWorkspaces bool   // they may read those of every workspace, not only their own
	MetricsToken  string // may read /metrics, and nothing else
}

func (h handler) getMetrics(r *httpapi.Request) error {
	if token := h.permissions.MetricsToken; token == "" || subtle.ConstantTimeCompare([]byte(auth.GetBearerToken(r.Request)), []byte(token)) == 0 {
		if err := r.Authenticate(httpapi.Authenticated); err != nil {
			return err
		}
		if !r.Operator && !h.Identity.IsDisabled() && !h.hasOperatorRole(r) {
			return httpapi.Forbiddenf("this route requires `operators.metrics_token` or `operators.role` from the server's settings")
		}
	}
	h.metrics(r.Writer, r.Request)
	return nil
}

func (h handler) downloadBackup(r *httpapi.Request) error {
	body := &downloadWriter{request: r, contentType: "application/octet-stream"}
	return body.finishResponse(maintenance.Backup(h.store, body))
}

func (h handler) eraseData(r *httpapi.Request) error {
	var erasure maintenance.Erasure
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &erasure); err != nil {
		return err
	}
	if !erasure.IsValid() {
		return httpapi.Invalidf(`exactly one of "conversation", "user" and "idle_since" is required`)
	}
	erased, err := maintenance.Erase(r.Context(), h.Engine, h.store, erasure)
	return r.WriteResult(http.StatusOK, erased, err)
}

// downloadWriter writes a long response, which can fail after it has started.
type downloadWriter struct {
	request     *httpapi.Request
	contentType string
	fileName    string // if set, a browser saves the response under it
	started     bool
}

func (d *downloadWriter) Write(data []byte) (int, error) {
	d.started = true
	d.request.Writer.Header().Set("Content-Type", d.contentType)
	if d.fileName != "" {
		d.request.Writer.Header().Set("Content-Disposition", `attachment; filename="`+d.fileName+`"`)
	}
	return d.request.Writer.Write(data)
}

// finishResponse aborts the connection if err followed the first write, so that a client cannot mistake a partial body for a complete one.
func (d *downloadWriter) finishResponse(err error) error {
	if err != nil && d.started {
		_ = d.request.ReportError(err) // for the log
		panic(http.ErrAbortHandler)
	} else if err == nil {
		_, _ = d.Write(nil)
	}
	return err
}
