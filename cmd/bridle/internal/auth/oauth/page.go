package oauth

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"sync"

	"github.com/bridle/bridle/spec"
)

//go:embed page.html
var pageHTML string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageHTML)) })

// Page is what a browser shows at the end of a sign-in.
type Page struct {
	Title, Text string

	// Code, if set, is shown instead of Title and Text until a chat reports that it has claimed it.
	Code *ClaimCode
}

// ClaimCode is a claim code. The page posts it to chats of its own origin, and to a
// window of one of Origins that opened the page or requests the code.
type ClaimCode struct {
	Value   string
	Owner   string // the user that the account would be connected for
	Origins []string
}

// NewConnectedPage returns the page for a completed sign-in of user to source.
func NewConnectedPage(agent string, source *spec.Source, user spec.User) Page {
	return Page{
		Title: "Connected to " + source.DisplayName(),
		Text:  fmt.Sprintf("The assistant %s can now use this account at %s for %s. You can close this tab.", agent, getHostname(source.Remote.URL), describeOwner(source, user)),
	}
}

// NewClaimCodePage returns a page that shows code, and then reports the sign-in once code is claimed.
func NewClaimCodePage(agent string, source *spec.Source, user spec.User, code string, origins []string) Page {
	page := NewConnectedPage(agent, source, user)
	page.Code = &ClaimCode{code, describeOwner(source, user), append([]string{}, origins...)}
	return page
}

func describeOwner(source *spec.Source, user spec.User) string {
	name := cmp.Or(user.Name, user.ID)
	switch {
	case source.OAuth().Shared:
		return "all of its users"
	case user.Anonymous:
		return "a visitor"
	case user.Workspace != "":
		return name + " in " + user.Workspace
	}
	return name
}

// Write sends the page, which loads no resources and sends no referrer.
func (p Page) Write(w http.ResponseWriter, status int) {
	h, nonce := w.Header(), rand.Text()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-"+nonce+"'; frame-ancestors 'none'")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, map[string]any{"Page": p, "Failed": status >= http.StatusBadRequest, "Nonce": nonce}) // fails only if the browser disconnected
}
