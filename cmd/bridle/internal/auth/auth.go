// Package auth authenticates a caller: by API key, by a JWT from the host
// application, by an OIDC session, or as an anonymous visitor.
package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// ErrInvalidCredentials means that the request has credentials and they are invalid.
// Any other error means that they could not be verified.
var ErrInvalidCredentials = errors.New("the credentials are not valid")

// LocalUser is the user of every request when authentication is not configured.
var LocalUser = spec.User{ID: "local"}

// Config is the `auth` of the settings.
type Config struct {
	Keys []Key
	JWT  *JWT
	OIDC *OIDC
}

// Key is an API key and the user that it authenticates.
type Key struct {
	Key  string
	User spec.User
}

// Caller is the authenticated sender of a request.
type Caller struct {
	User           spec.User `json:"User"`
	Token          string    `json:"Token"`    // the bearer token, for sources that forward it
	HasSession     bool      `json:"Session"`  // authenticated by session cookie
	Operator       bool      `json:"Operator"` // sent the operator token
	CanSeeAllUsers bool      `json:"SeesAll"`  // an operator who is not acting as a user
}

// Authenticator finds the Caller of a request. It is safe for concurrent use.
type Authenticator struct {
	disabled      bool
	operatorToken string
	keys          map[[sha256.Size]byte]spec.User // hashed, so that lookup timing reveals nothing about a key
	jwt           *jwtVerifier
	oidc          *oidcClient
	anonymousKey  []byte
}

// New returns an Authenticator. With a nil config, every caller is LocalUser. publicURL
// is the server's URL as browsers see it.
func New(config *Config, vault journal.Vault, publicURL string) (*Authenticator, error) {
	id := &Authenticator{disabled: config == nil, operatorToken: operatorTokenPrefix + rand.Text()}
	if id.disabled {
		return id, nil
	}
	id.keys, id.anonymousKey = map[[sha256.Size]byte]spec.User{}, vault.Secret("anonymous callers")
	for i, key := range config.Keys {
		sum := sha256.Sum256([]byte(key.Key))
		_, duplicate := id.keys[sum]
		switch {
		case key.Key == "" || key.User.ID == "":
			return nil, fmt.Errorf("auth.keys: entry %d requires a key and a user with an id", i+1)
		case duplicate:
			return nil, fmt.Errorf("auth.keys: entry %d duplicates the key of an earlier entry", i+1)
		}
		id.keys[sum] = key.User
	}
	var err error
	if config.JWT != nil {
		if id.jwt, err = newJWTVerifier(*config.JWT); err != nil {
			return nil, fmt.Errorf("auth.jwt: %w", err)
		}
	}
	if config.OIDC != nil {
		if id.oidc, err = newOIDCClient(*config.OIDC, vault, publicURL); err != nil {
			return nil, fmt.Errorf("auth.oidc: %w", err)
		}
	}
	return id, nil
}

// IsDisabled reports whether authentication is off, so that every caller is LocalUser.
func (id *Authenticator) IsDisabled() bool { return id.disabled }

// Authenticate returns the caller, or nil if r has no credentials. Invalid
// credentials are an error, and never make a caller anonymous.
func (id *Authenticator) Authenticate(r *http.Request) (*Caller, error) {
	caller, err := id.findCaller(r)
	if err := cmp.Or(err, checkExpectedUser(r, caller)); err != nil {
		return nil, err
	}
	return caller, nil
}

// expectedUserHeader contains "id=" and the percent-encoded id of the user that a
// page is showing, which is empty for a visitor. Another tab can replace the
// session cookie, and the page's requests must not then run as the new user.
const expectedUserHeader = "Bridle-Expected-User"

func checkExpectedUser(r *http.Request, caller *Caller) error {
	header := r.Header.Get(expectedUserHeader)
	if header == "" {
		return nil
	}
	var actual string
	if caller != nil {
		actual = caller.User.ID
	}
	if expected, err := url.PathUnescape(header); err != nil || expected != "id="+actual {
		return fmt.Errorf("%w: the signed-in user differs from the %s header", ErrInvalidCredentials, expectedUserHeader)
	}
	return nil
}

func (id *Authenticator) findCaller(r *http.Request) (*Caller, error) {
	header := r.Header.Get("Authorization")
	switch {
	case strings.HasPrefix(GetBearerToken(r), operatorTokenPrefix) || r.Header.Get(actAsHeader) != "":
		return id.authenticateOperator(r)
	case id.disabled:
		return &Caller{User: LocalUser, Token: GetBearerToken(r)}, nil
	case header == "" && id.oidc != nil:
		return id.oidc.authenticateSession(r)
	case header == "":
		return nil, nil
	}
	token := GetBearerToken(r)
	if user, ok := id.keys[sha256.Sum256([]byte(token))]; ok {
		return &Caller{User: user, Token: token}, nil
	}
	if user, ok := id.VerifyAnonymousToken(token); ok {
		return &Caller{User: user}, nil
	}
	if id.jwt == nil {
		return nil, ErrInvalidCredentials
	}
	user, err := id.jwt.verifyToken(r.Context(), token)
	if err != nil {
		return nil, err
	}
	return &Caller{User: user, Token: token}, nil
}

// GetBearerToken returns the bearer token of r, or "".
func GetBearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// NewAnonymous returns a new anonymous user and a bearer token that
// authenticates as that user. Nothing is stored.
func (id *Authenticator) NewAnonymous() (user spec.User, token string) {
	name := "anon_" + strings.ToLower(rand.Text())
	return spec.User{ID: name, Anonymous: true}, id.signAnonymousID(name)
}

// VerifyAnonymousToken returns the user of a token from NewAnonymous. ok is false for any other token.
func (id *Authenticator) VerifyAnonymousToken(token string) (user spec.User, ok bool) {
	name, _, _ := strings.Cut(token, ".")
	if !hmac.Equal([]byte(token), []byte(id.signAnonymousID(name))) {
		return user, false
	}
	return spec.User{ID: name, Anonymous: true}, true
}

func (id *Authenticator) signAnonymousID(name string) string {
	mac := hmac.New(sha256.New, id.anonymousKey)
	mac.Write([]byte(name))
	return name + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// ClaimNames names the token claims that contain a user's details. Each field is a
// claim name, or a dot-separated path.
type ClaimNames struct {
	ID, Name, Roles, Workspaces string // by default sub, name, roles and workspaces
}

func (c ClaimNames) buildUser(claims map[string]any) (spec.User, error) {
	user := spec.User{
		Roles:      toStrings(lookupClaim(claims, cmp.Or(c.Roles, "roles"))),
		Workspaces: toStrings(lookupClaim(claims, cmp.Or(c.Workspaces, "workspaces"))),
		Claims:     claims,
	}
	user.Name, _ = lookupClaim(claims, cmp.Or(c.Name, "name")).(string)
	user.ID = toString(lookupClaim(claims, cmp.Or(c.ID, "sub")))
	if user.ID == "" {
		return user, fmt.Errorf("%w: the token has no %q claim", ErrInvalidCredentials, cmp.Or(c.ID, "sub"))
	}
	return user, nil
}

// lookupClaim returns the value at path. A claim name may itself contain dots, as in "https://example.com/roles".
func lookupClaim(claims map[string]any, path string) any {
	if value, ok := claims[path]; ok {
		return value
	}
	for i, r := range path {
		if inner, ok := claims[path[:i]].(map[string]any); r == '.' && ok {
			return lookupClaim(inner, path[i+1:])
		}
	}
	return nil
}

func toStrings(value any) (list []string) {
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	for _, item := range items {
		if s := toString(item); s != "" {
			list = append(list, s)
		}
	}
	return list
}

func toString(value any) string {
	switch value.(type) {
	case string, int, fmt.Stringer:
		return fmt.Sprint(value)
	}
	return ""
}
