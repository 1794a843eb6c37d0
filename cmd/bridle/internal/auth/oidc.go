package auth

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/bridle/bridle/engine/journal"
)

// OIDC signs users in to the built-in page. Register the public URL followed
// by /auth/callback as the client's redirect URI.
type OIDC struct {
	Issuer, ClientID, ClientSecret string
	Scopes                         []string // by default profile and email; openid is always requested
	Claims                         ClaimNames
}

const (
	sessionCookie   = "bridle_session"
	loginCookie     = "bridle_login"
	sessionKind     = "session"
	sessionLifetime = 12 * time.Hour
	loginLifetime   = 10 * time.Minute

	maxReturnPathBytes = 2000 // so that loginCookie stays within the 4 KiB that browsers store
)

type oidcClient struct {
	config    OIDC
	vault     journal.Vault
	publicURL *url.URL

	mu       sync.Mutex
	provider *oidc.Provider // discovered on first use, so that the server starts while it is unavailable
}

func newOIDCClient(config OIDC, vault journal.Vault, publicURL string) (*oidcClient, error) {
	public, err := url.Parse(strings.TrimSuffix(publicURL, "/") + "/")
	switch {
	case config.Issuer == "" || config.ClientID == "":
		return nil, errors.New("issuer and client_id are required")
	case err != nil || public.Host == "":
		return nil, errors.New("set public_url, which is the base of the redirect URI")
	case config.Scopes == nil:
		config.Scopes = []string{"profile", "email"}
	}
	return &oidcClient{config: config, vault: vault, publicURL: public}, nil
}

// HasOIDC reports whether an OIDC provider is configured.
func (id *Authenticator) HasOIDC() bool { return id.oidc != nil }

// HandleLogin redirects the browser to the provider. Like HandleCallback and HandleLogout, it requires HasOIDC.
// The sign-in ends at the public URL followed by the query parameter return_to.
func (id *Authenticator) HandleLogin(w http.ResponseWriter, r *http.Request) error {
	s := id.oidc
	oauthConfig, _, err := s.discoverProvider(r.Context())
	if err != nil {
		return err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	fields := []string{state, nonce, verifier, ""}
	if returnPath := r.URL.Query().Get("return_to"); len(returnPath) <= maxReturnPathBytes {
		fields[3] = base64.RawURLEncoding.EncodeToString([]byte(returnPath))
	}
	s.setCookie(w, loginCookie, strings.Join(fields, "."), loginLifetime)
	http.Redirect(w, r, oauthConfig.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusFound)
	return nil
}

// HandleCallback completes a sign-in that this browser started, and creates its session.
func (id *Authenticator) HandleCallback(w http.ResponseWriter, r *http.Request) error {
	s, query := id.oidc, r.URL.Query()
	login := strings.Split(getCookieValue(r, loginCookie), ".")
	if len(login) != 4 || login[0] == "" || login[0] != query.Get("state") {
		return fmt.Errorf("%w: this sign-in has expired, or was started in another browser", ErrInvalidCredentials)
	}
	s.setCookie(w, loginCookie, "", -time.Second)
	if errorCode := query.Get("error"); errorCode != "" {
		return fmt.Errorf("%w: the provider returned the error %.60q", ErrInvalidCredentials, errorCode)
	}
	session, err := s.exchangeCode(oidc.ClientContext(r.Context(), httpClient), query.Get("code"), login[1], login[2])
	if err != nil {
		return err
	}
	sessionID := rand.Text()
	err = s.vault.Update(r.Context(), sessionKind, sessionID, func(*journal.Item) (*journal.Item, error) {
		value, err := json.Marshal(session)
		return &journal.Item{Value: value, Expires: time.Now().Add(sessionLifetime)}, err
	})
	if err != nil {
		return err
	}
	s.setCookie(w, sessionCookie, sessionID, sessionLifetime)
	returnPath, _ := base64.RawURLEncoding.DecodeString(login[3])
	// publicURL ends in a slash, so no suffix can change the origin.
	http.Redirect(w, r, s.publicURL.String()+string(returnPath), http.StatusFound)
	return nil
}

// HandleLogout deletes the browser's session.
func (id *Authenticator) HandleLogout(w http.ResponseWriter, r *http.Request) error {
	if err := id.oidc.vault.Remove(r.Context(), sessionKind, getCookieValue(r, sessionCookie)); err != nil {
		return err
	}
	id.oidc.setCookie(w, sessionCookie, "", -time.Second)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *oidcClient) exchangeCode(ctx context.Context, code, nonce, verifier string) (*storedSession, error) {
	oauthConfig, provider, err := s.discoverProvider(ctx)
	if err != nil {
		return nil, err
	}
	token, err := oauthConfig.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, fmt.Errorf("%w: the provider rejected the authorization code (%s, %.60q)", ErrInvalidCredentials, rejection.Response.Status, rejection.ErrorCode)
	} else if err != nil {
		return nil, err
	}
	raw, _ := token.Extra("id_token").(string)
	verified, err := provider.Verifier(&oidc.Config{ClientID: s.config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, fmt.Errorf("%w: %.200s", ErrInvalidCredentials, err.Error())
	}
	if verified.Nonce != nonce {
		return nil, fmt.Errorf("%w: the ID token's nonce does not match this sign-in", ErrInvalidCredentials)
	}
	claims, err := decodeClaims(verified)
	if err == nil && provider.UserInfoEndpoint() != "" {
		claims, err = mergeUserInfo(ctx, provider, token, claims)
	}
	if err != nil {
		return nil, err
	}
	user, err := s.config.Claims.buildUser(claims)
	session := &storedSession{Caller: Caller{User: user, HasSession: true}}
	session.setToken(token)
	return session, err
}

// mergeUserInfo adds the claims that a provider may omit from its ID token
// (OpenID Connect Core, 5.4).
func mergeUserInfo(ctx context.Context, provider *oidc.Provider, token *oauth2.Token, signed map[string]any) (map[string]any, error) {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, fmt.Errorf("fetching the provider's UserInfo: %w", err)
	}
	if info.Subject != signed["sub"] {
		return nil, fmt.Errorf("%w: the UserInfo subject differs from the ID token's", ErrInvalidCredentials)
	}
	claims, err := decodeClaims(info)
	if err != nil {
		return nil, err
	}
	maps.Copy(claims, signed)
	return claims, nil
}

func (s *oidcClient) discoverProvider(ctx context.Context) (*oauth2.Config, *oidc.Provider, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.provider == nil {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, httpClient), s.config.Issuer)
		if err != nil {
			return nil, nil, fmt.Errorf("discovering the provider at auth.oidc.issuer: %w", err)
		}
		s.provider = provider
	}
	return &oauth2.Config{
		ClientID: s.config.ClientID, ClientSecret: s.config.ClientSecret, Endpoint: s.provider.Endpoint(),
		RedirectURL: s.publicURL.JoinPath("auth/callback").String(), Scopes: append([]string{oidc.ScopeOpenID}, s.config.Scopes...),
	}, s.provider, nil
}

// authenticateSession returns nil if r has no session, or its session has expired.
func (s *oidcClient) authenticateSession(r *http.Request) (*Caller, error) {
	name := getCookieValue(r, sessionCookie)
	if name == "" {
		return nil, nil
	}
	session, err := s.loadSession(r.Context(), name)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &session.Caller, nil
}

func (s *oidcClient) setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: s.publicURL.Path, MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: s.publicURL.Scheme == "https", SameSite: http.SameSiteLaxMode,
	})
}

func getCookieValue(r *http.Request, name string) string {
	if c, err := r.Cookie(name); err == nil {
		return c.Value
	}
	return ""
}

// DeleteUserSessions signs user out of every browser.
func DeleteUserSessions(ctx context.Context, vault journal.Vault, user string) error {
	names, err := vault.Keys(ctx, sessionKind)
	for _, name := range names {
		var caller Caller
		item, itemErr := vault.Get(ctx, sessionKind, name)
		if itemErr == nil && json.Unmarshal(item.Value, &caller) == nil && caller.User.ID == user {
			itemErr = vault.Remove(ctx, sessionKind, name)
		}
		if !errors.Is(itemErr, journal.ErrNotFound) {
			err = errors.Join(err, itemErr)
		}
	}
	return err
}
