package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/examples/hiring/internal/page"
)

// handleAuthorize serves the sign-in page and handles its form, which is posted to the same URL:
// action=allow with choice=USER, or action=deny.
func (s *Server) handleAuthorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	c, err := s.findClient(r.Context(), query.Get("client_id"))
	if err == nil && !c.mayRedirectTo(query.Get("redirect_uri")) {
		err = errors.New("the client did not register this redirect_uri")
	}
	if err != nil { // the redirect URI cannot be trusted, so the error is shown to the user
		page.Page{Title: "This sign-in cannot go ahead", Text: "Reason: " + err.Error() + "."}.Write(w, http.StatusBadRequest)
		return
	}
	redirect, _ := url.Parse(query.Get("redirect_uri")) // it matched one that parsed
	failure := s.checkRequest(r, query)
	if failure == nil && r.Method != http.MethodPost {
		s.buildSignInPage(c, redirect, query.Get("login_hint")).Write(w, http.StatusOK)
		return
	}
	user := r.PostFormValue("choice")
	if r.PostFormValue("action") != "allow" || !slices.ContainsFunc(s.cfg.Accounts(), func(a Account) bool { return a.ID == user }) {
		failure = cmp.Or(failure, &errorResponse{"access_denied", "the user did not allow it"})
	}

	response := redirect.Query()
	if failure != nil {
		response.Set("error", failure.Code)
		response.Set("error_description", failure.Description)
	} else {
		s.mu.Lock()
		response.Set("code", s.issueToken(authorizationCode, time.Minute, &grant{
			client: c.id, user: user, resource: s.getResourceURL(r), redirect: query.Get("redirect_uri"), challenge: query.Get("code_challenge"),
		}))
		s.mu.Unlock()
	}
	if query.Has("state") {
		response.Set("state", query.Get("state"))
	}
	response.Set("iss", s.cfg.Issuer(r))
	redirect.RawQuery = response.Encode()
	http.Redirect(w, r, redirect.String(), http.StatusSeeOther)
}

func (s *Server) checkRequest(r *http.Request, query url.Values) *errorResponse {
	switch {
	case query.Get("response_type") != "code":
		return &errorResponse{"unsupported_response_type", "response_type must be code"}
	case query.Get("code_challenge_method") != "S256" || query.Get("code_challenge") == "":
		return &errorResponse{"invalid_request", "PKCE with S256 is required"}
	}
	return s.checkTarget(r, query)
}

func (s *Server) checkTarget(r *http.Request, params url.Values) *errorResponse {
	if params.Get("resource") != s.getResourceURL(r) {
		return &errorResponse{"invalid_target", "resource must be " + s.getResourceURL(r)}
	}
	for requested := range strings.FieldsSeq(params.Get("scope")) {
		if requested != scope && requested != "offline_access" {
			return &errorResponse{"invalid_scope", "the scopes are " + scope + " and offline_access"}
		}
	}
	return nil
}

func (s *Server) buildSignInPage(c client, redirect *url.URL, loginHint string) page.Page {
	p := page.Page{
		Title:   "Connect " + cmp.Or(c.name, "an application") + " to Trellis",
		Text:    "It will be able to see and do what you can. You will then return to " + redirect.Host + ".",
		Legend:  "Sign in as",
		Buttons: []page.Button{{Value: "allow", Label: "Allow"}, {Value: "deny", Label: "Cancel"}},
	}
	for _, a := range s.cfg.Accounts() {
		p.Choices = append(p.Choices, page.Choice{Value: a.ID, Label: a.Name, Detail: a.Detail})
		if a.ID == loginHint {
			p.Selected = len(p.Choices) - 1
		}
	}
	return p
}

// Allow simulates a user on the sign-in page at link: it selects user and presses Allow.
// It returns the redirect URL, without following it.
func Allow(link, user string) (*url.URL, error) {
	browser := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.PostForm(link, url.Values{"action": {"allow"}, "choice": {user}})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSeeOther {
		return nil, fmt.Errorf("the sign-in page returned %s, expected a redirect", resp.Status)
	}
	return resp.Location()
}
