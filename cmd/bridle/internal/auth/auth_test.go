package auth

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

type object = map[string]any

func newTestAuthenticator(t *testing.T, config *Config) *Authenticator {
	store := testutil.Must(bolt.Open(t.TempDir(), bolt.Options{NoSync: true}))
	t.Cleanup(func() { store.Close() })
	return testutil.Must(New(config, store, "https://chat.example.com"))
}

func authenticateToken(id *Authenticator, token string) (*Caller, error) {
	return id.Authenticate(&http.Request{Header: http.Header{"Authorization": {"bearer " + token}}})
}

func assertRejected(t *testing.T, id *Authenticator, tokens map[string]string) {
	t.Helper()
	for name, token := range tokens {
		if caller, err := authenticateToken(id, token); caller != nil || !errors.Is(err, ErrInvalidCredentials) {
			t.Errorf("%s: %+v, %v", name, caller, err)
		}
	}
}

func signJWT(algorithm jose.SignatureAlgorithm, key any, changes object) string {
	claims := object{"sub": "ana", "iss": "host", "aud": "bridle", "exp": time.Now().Add(time.Hour).Unix(), "realm": object{"roles": []string{"boss"}}}
	maps.Copy(claims, changes)
	signer := testutil.Must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return testutil.Must(testutil.Must(signer.Sign(testutil.Must(json.Marshal(claims)))).CompactSerialize())
}

func newKeyPair(seed string) (jose.JSONWebKeySet, ed25519.PrivateKey) {
	private := ed25519.NewKeyFromSeed([]byte(strings.Repeat(seed, 32)))
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: private.Public()}}}, private
}

func TestAPIKeysAndAnonymousTokensAuthenticate(t *testing.T) {
	id := newTestAuthenticator(t, &Config{Keys: []Key{{"k", spec.User{ID: "ana"}}}})
	visitor, token := id.NewAnonymous()
	if a, b := testutil.Must(authenticateToken(id, "k")), testutil.Must(authenticateToken(id, token)); a.User.ID != "ana" || b.User.ID != visitor.ID || !b.User.Anonymous {
		t.Errorf("%+v, %+v", a, b)
	}
	_, foreignToken := newTestAuthenticator(t, &Config{}).NewAnonymous()
	assertRejected(t, id, map[string]string{"wrong": "K", "empty": "", "renamed": "x" + token, "of another store": foreignToken})
}

func TestOperatorActsAsAnyUserAndItsTokenIsNotForwarded(t *testing.T) {
	id := newTestAuthenticator(t, nil)
	r := &http.Request{Header: http.Header{"Authorization": {"Bearer " + id.OperatorToken()}}}
	SetActAsUser(r.Header, spec.User{ID: "zoë +1%"})
	if caller := testutil.Must(id.Authenticate(r)); caller.User.ID != "zoë +1%" || caller.Token != "" || caller.CanSeeAllUsers {
		t.Errorf("%+v", caller)
	}
	assertRejected(t, id, map[string]string{"of an earlier start": newTestAuthenticator(t, nil).OperatorToken()})
}

func TestJWTSignatureAndClaimsAreValidated(t *testing.T) {
	secret := []byte(strings.Repeat("s", 32))
	id := newTestAuthenticator(t, &Config{JWT: &JWT{Issuer: "host", Audience: "bridle", Secret: string(secret), Claims: ClaimNames{Roles: "realm.roles"}}})
	validToken := signJWT(jose.HS256, secret, nil)
	if user := testutil.Must(authenticateToken(id, validToken)).User; user.ID != "ana" || !slices.Equal(user.Roles, []string{"boss"}) {
		t.Errorf("%+v", user)
	}
	_, private := newKeyPair("a")
	tokens := map[string]string{
		"secret": signJWT(jose.HS256, []byte(strings.Repeat("t", 32)), nil), "algorithm": signJWT(jose.EdDSA, private, nil),
		"unsigned": "eyJhbGciOiJub25lIn0." + strings.Split(validToken, ".")[1] + ".",
	}
	for name, change := range map[string]object{
		"issuer": {"iss": "other"}, "audience": {"aud": "other"}, "expired": {"exp": time.Now().Add(-time.Minute).Unix()},
		"no expiry": {"exp": nil}, "early": {"nbf": time.Now().Add(time.Hour).Unix()}, "no subject": {"sub": ""},
	} {
		tokens[name] = signJWT(jose.HS256, secret, change)
	}
	assertRejected(t, id, tokens)
}

func TestPublishedKeysRotate(t *testing.T) {
	first, old := newKeyPair("a")
	second, rotated := newKeyPair("b")
	var published atomic.Value
	published.Store(first)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		testutil.Must(w.Write(testutil.Must(json.Marshal(published.Load()))))
	}))
	defer provider.Close()
	id := newTestAuthenticator(t, &Config{JWT: &JWT{Issuer: "host", Audience: "bridle", JWKSURL: provider.URL}})
	testutil.Must(authenticateToken(id, signJWT(jose.EdDSA, old, nil)))
	assertRejected(t, id, map[string]string{
		"unpublished": signJWT(jose.EdDSA, rotated, nil), "public key as a secret": signJWT(jose.HS256, []byte(old.Public().(ed25519.PublicKey)), nil),
	})
	published.Store(second)
	id.jwt.jwks.cached.Load().fetchedAt = time.Now().Add(-2 * minFetchInterval)
	testutil.Must(authenticateToken(id, signJWT(jose.EdDSA, rotated, nil)))
	assertRejected(t, id, map[string]string{"withdrawn": signJWT(jose.EdDSA, old, nil)})
}

func TestTokenWithUnknownKeyDoesNotBlockOthers(t *testing.T) {
	set, known := newKeyPair("a")
	_, unknown := newKeyPair("b")
	var fetches atomic.Int32
	fetchStarted, release := make(chan struct{}), make(chan struct{})
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fetches.Add(1) == 1 {
			testutil.Must(w.Write(testutil.Must(json.Marshal(set))))
			return
		}
		close(fetchStarted)
		select {
		case <-release:
		case <-r.Context().Done():
			t.Error("the valid token was blocked until the fetch timed out")
		}
	}))
	defer provider.Close()
	id := newTestAuthenticator(t, &Config{JWT: &JWT{Issuer: "host", Audience: "bridle", JWKSURL: provider.URL}})
	validToken := signJWT(jose.EdDSA, known, nil)
	testutil.Must(authenticateToken(id, validToken))
	id.jwt.jwks.cached.Load().fetchedAt = time.Now().Add(-2 * minFetchInterval)
	var background sync.WaitGroup
	background.Go(func() { assertRejected(t, id, map[string]string{"unknown": signJWT(jose.EdDSA, unknown, nil)}) })
	<-fetchStarted
	testutil.Must(authenticateToken(id, validToken))
	close(release)
	background.Wait()
	testutil.Must(authenticateToken(id, validToken)) // although that fetch failed
}

// The provider is a mock, whose code is the nonce to put in the ID token.
func TestSignInIsBoundToTheInitiatingBrowser(t *testing.T) {
	set, private := newKeyPair("a")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issuer := "http://" + r.Host
		w.Header().Set("Content-Type", "application/json")
		testutil.Must(w.Write(testutil.Must(json.Marshal(object{
			"issuer": issuer, "authorization_endpoint": issuer, "token_endpoint": issuer, "jwks_uri": issuer, "keys": set.Keys,
			"id_token_signing_alg_values_supported": []string{"EdDSA"},
			"access_token":                          "a", "id_token": signJWT(jose.EdDSA, private, object{"iss": issuer, "nonce": r.FormValue("code")}),
		}))))
	}))
	defer provider.Close()
	id := newTestAuthenticator(t, &Config{OIDC: &OIDC{Issuer: provider.URL, ClientID: "bridle"}})
	empty, login, callback := httptest.NewRecorder(), httptest.NewRecorder(), httptest.NewRecorder()
	testutil.NoError(t, id.HandleLogin(login, newRequestWithCookies(empty, "return_to=//other.example/operator")))
	authQuery := testutil.Must(url.Parse(login.Header().Get("Location"))).Query()
	callbackQuery := "state=" + authQuery.Get("state") + "&code=" + authQuery.Get("nonce")
	for name, r := range map[string]*http.Request{"browser": newRequestWithCookies(empty, callbackQuery), "state": newRequestWithCookies(login, "state=x&"+callbackQuery), "nonce": newRequestWithCookies(login, callbackQuery+"x")} {
		if err := id.HandleCallback(httptest.NewRecorder(), r); !errors.Is(err, ErrInvalidCredentials) {
			t.Errorf("another %s: %v", name, err)
		}
	}
	testutil.NoError(t, id.HandleCallback(callback, newRequestWithCookies(login, callbackQuery)))
	if location := testutil.Must(url.Parse(callback.Header().Get("Location"))); location.Host != id.oidc.publicURL.Host || !strings.HasSuffix(location.Path, "/operator") {
		t.Errorf("Location = %s, expected return_to under the public URL", location)
	}
	if caller := testutil.Must(id.Authenticate(newRequestWithCookies(callback, ""))); caller.User.ID != "ana" || authQuery.Get("code_challenge") == "" {
		t.Errorf("%+v, %v", caller, authQuery)
	}
	testutil.NoError(t, id.HandleLogout(empty, newRequestWithCookies(callback, "")))
	if caller := testutil.Must(id.Authenticate(newRequestWithCookies(callback, ""))); caller != nil {
		t.Errorf("after signing out: %+v", caller)
	}
}

// newRequestWithCookies returns a request with the cookies that previous set.
func newRequestWithCookies(previous *httptest.ResponseRecorder, query string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/?"+query, nil)
	for _, line := range previous.Header().Values("Set-Cookie") {
		r.AddCookie(testutil.Must(http.ParseSetCookie(line)))
	}
	return r
}

func TestARequestIsRejectedIfItExpectsAnotherUser(t *testing.T) {
	id := newTestAuthenticator(t, &Config{Keys: []Key{{"k", spec.User{ID: "zoë+1"}}}})
	for _, test := range []struct {
		authorization, header string
		expected              error
	}{
		{"Bearer k", "id=zo%C3%AB%2B1", nil},
		{"Bearer k", "id=ben", ErrInvalidCredentials},
		{"Bearer k", "id=", ErrInvalidCredentials},
		{"Bearer k", "id=%", ErrInvalidCredentials},
		{"", "id=", nil},
		{"", "id=ben", ErrInvalidCredentials},
	} {
		_, err := id.Authenticate(&http.Request{Header: http.Header{"Authorization": {test.authorization}, expectedUserHeader: {test.header}}})
		if !errors.Is(err, test.expected) {
			t.Errorf("Authorization %q, %s %q: actual %v, expected %v", test.authorization, expectedUserHeader, test.header, err, test.expected)
		}
	}
}
