package rest

import (
	"net/http"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
)

// redirectErrorToPage sends a browser back to the chat page if a single sign-on step fails. The page
// then shows the label for the fragment's `sign-in` value. Other clients get a problem document.
func (h handler) redirectErrorToPage(handle func(http.ResponseWriter, *http.Request) error) httpapi.HandlerFunc {
	return func(r *httpapi.Request) error {
		err := handle(r.Writer, r.Request)
		if err == nil || !strings.Contains(r.Header.Get("Accept"), "text/html") {
			return err
		}
		outcome := "declined"
		if r.GetQuery("error") != "access_denied" {
			outcome = "failed"
			h.Logger.Warn("a single sign-on failed", "route", r.Pattern, "detail", err)
		}
		http.Redirect(r.Writer, r.Request, httpapi.JoinURL(h.PublicURL, "/#sign-in="+outcome), http.StatusSeeOther)
		return nil
	}
}
