package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/bridle/bridle/spec"
)

const (
	// FlowLifetime is the maximum time between the start of a sign-in and its callback.
	FlowLifetime    = 15 * time.Minute
	recentSignInTTL = 7 * 24 * time.Hour
)

// Errors from completing a sign-in or claiming its grant.
var (
	ErrNoFlow   = errors.New("this sign-in has expired, or was already used")
	ErrDeclined = errors.New("the sign-in was declined")
)

// flow is a sign-in that is waiting for its callback.
type flow struct {
	Account     string `json:"account"`
	Grant       grant  `json:"grant"` // without tokens
	Verifier    string `json:"verifier"`
	Redirect    string `json:"redirect"`
	RequiresISS bool   `json:"needs_iss,omitempty"`
}

// BeginSignIn returns the authorization URL at which user signs in to source, and the
// state parameter that the callback will have.
func (m *Manager) BeginSignIn(ctx context.Context, source *spec.Source, user spec.User, callback Callback) (authURL, state string, err error) {
	a := m.newAccount(source, user)
	if a.config.ClientCredentials {
		return "", "", fmt.Errorf("the source %q uses client credentials, so it has no user sign-in", source.Name)
	}
	discovered, err := a.discoverIssuer(ctx)
	if err != nil {
		return "", "", err
	}
	// Some issuers support PKCE without advertising it. A configured issuer is assumed to.
	if methods := discovered.meta.CodeChallengeMethodsSupported; !slices.Contains(methods, "S256") && (len(methods) > 0 || a.config.Issuer == "") {
		return "", "", newConfigError("the issuer %.200q does not advertise PKCE with S256; if it supports that, set `issuer` under auth.oauth", discovered.Issuer)
	}
	if err := a.checkURL(discovered.meta.AuthorizationEndpoint); err != nil {
		return "", "", err
	}
	f := flow{
		Account: a.key, Grant: grant{ID: rand.Text(), Authority: discovered.authority},
		Verifier: oauth2.GenerateVerifier(), Redirect: callback.URL, RequiresISS: discovered.meta.AuthorizationResponseIssParameterSupported,
	}
	if f.Grant.Scopes, err = a.chooseScopes(ctx, discovered); err != nil {
		return "", "", err
	}
	if f.Grant.Client, err = a.chooseClient(ctx, discovered, callback); err != nil {
		return "", "", err
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(f.Verifier)}
	if discovered.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", discovered.Resource))
	}
	if hint := a.renderLoginHint(); hint != "" {
		options = append(options, oauth2.SetAuthURLParam("login_hint", hint))
	}
	config := oauth2.Config{ClientID: f.Grant.Client.ID, RedirectURL: callback.URL, Scopes: f.Grant.Scopes, Endpoint: oauth2.Endpoint{AuthURL: discovered.meta.AuthorizationEndpoint}}
	state = rand.Text()
	return config.AuthCodeURL(state, options...), state, putItem(ctx, m.vault, flowKind, state, f, m.now().Add(FlowLifetime))
}

// renderLoginHint returns "" for a guest, and for a user who lacks a claim that the template reads.
func (a *account) renderLoginHint() string {
	if a.config.LoginHint == nil || a.user.Anonymous {
		return ""
	}
	hint, err := a.config.LoginHint.Render(&spec.Env{User: a.user})
	if err != nil {
		return ""
	}
	return hint
}

// chooseScopes keeps the user's existing scopes, and adds offline_access where a refresh
// token requires it. On its own, that scope would replace the issuer's default scopes.
func (a *account) chooseScopes(ctx context.Context, discovered *discovery) ([]string, error) {
	old, err := a.loadGrant(ctx)
	scopes := mergeUnique(discovered.scopes)
	if old != nil && old.Authority.Issuer == discovered.Issuer {
		scopes = mergeUnique(scopes, old.Scopes, old.MissingScopes)
	}
	if len(scopes) > 0 && slices.Contains(discovered.meta.ScopesSupported, "offline_access") {
		scopes = mergeUnique(scopes, []string{"offline_access"})
	}
	return scopes, err
}

// FinishSignIn completes a sign-in from response, the callback's query. source and user
// must be those that started it, and the browser must be authenticated as user;
// otherwise the grant needs a claim code. A flow is single-use, even if it fails.
func (m *Manager) FinishSignIn(ctx context.Context, source *spec.Source, user spec.User, response url.Values) error {
	a := m.newAccount(source, user)
	g, err := a.exchangeCode(context.WithoutCancel(ctx), response)
	if err != nil {
		return err
	}
	return a.completeSignIn(ctx, g)
}

// exchangeCode consumes a flow, and returns its grant without saving it.
func (a *account) exchangeCode(ctx context.Context, response url.Values) (*grant, error) {
	f, err := takeItem(ctx, a, flowKind, response.Get("state"), func(f *flow) string { return f.Account })
	if err == nil {
		err = a.vault.Remove(ctx, attemptKind, a.key)
	}
	if err != nil {
		return nil, err
	}
	g := &f.Grant
	if (response.Has("iss") || f.RequiresISS) && response.Get("iss") != g.Authority.Issuer {
		return nil, fmt.Errorf("the authorization response's iss %.200q does not match the issuer %q", response.Get("iss"), g.Authority.Issuer)
	}
	switch code := response.Get("error"); code {
	case "":
		err = a.requestToken(ctx, g, url.Values{
			"grant_type": {"authorization_code"}, "code": {response.Get("code")}, "code_verifier": {f.Verifier}, "redirect_uri": {f.Redirect},
		})
	case "access_denied":
		return nil, errors.Join(ErrDeclined, a.dropMissingScopes(ctx))
	default:
		err = &issuerError{code, response.Get("error_description")}
	}
	if hasErrorCode(err, "invalid_client", "unauthorized_client") {
		err = errors.Join(err, a.deleteRegistration(ctx, g.Client.ID))
	}
	return g, err
}

func (a *account) completeSignIn(ctx context.Context, g *grant) error {
	return a.withLockedGrant(ctx, func(ctx context.Context, _ *grant) error {
		if err := a.recordSignIn(ctx); err != nil {
			return err
		}
		return a.saveNewGrant(ctx, g)
	})
}

// dropMissingScopes lets a user who declines additional scopes continue with the existing ones.
func (a *account) dropMissingScopes(ctx context.Context) error {
	return a.withLockedGrant(ctx, func(ctx context.Context, g *grant) error {
		if g == nil || len(g.MissingScopes) == 0 {
			return nil
		}
		g.Scopes, g.MissingScopes = mergeUnique(g.Scopes, g.MissingScopes), nil
		return errors.Join(a.recordSignIn(ctx), a.saveGrant(ctx, g))
	})
}

func (a *account) recordSignIn(ctx context.Context) error {
	return putItem(ctx, a.vault, recentSignInKind, a.user.ID, nil, a.now().Add(recentSignInTTL))
}

// ListRecentSignIns returns the IDs of users who signed in recently, with "" for a shared source.
// On startup, a server rechecks their waiting runs, which may have missed the notification.
func (m *Manager) ListRecentSignIns(ctx context.Context) (users []string, err error) {
	return m.vault.Keys(ctx, recentSignInKind)
}
