package spec

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

// OAuth configures how callers authenticate to a Remote.
type OAuth struct {
	ClientID, ClientSecret string // empty: the client registers itself
	PrivateKey             *PrivateKey
	Issuer                 string   // empty: the one that the server advertises
	Scopes                 []string // empty: those that the server requests
	Shared                 bool     // one grant serves every user
	ClientCredentials      bool     // no user signs in; implies Shared
	OmitResource           bool
	LoginHint              *Template // the account that the issuer's sign-in page preselects
}

// PrivateKey signs a client's assertions, in place of a secret.
type PrivateKey struct {
	Key           crypto.PrivateKey
	Algorithm, ID string // the JWT header's alg and kid
}

// OAuth returns nil unless callers sign in to the source.
func (s *Source) OAuth() *OAuth {
	if s == nil || s.Remote == nil {
		return nil
	}
	return s.Remote.OAuth
}

// readAuth reads `auth: oauth`, or `auth: {oauth: {...}}`.
func (l *loader) readAuth(source *object, remote *Remote) {
	v := source.Get("auth")
	switch {
	case !v.IsPresent():
		return
	case v.IsObject():
		o := v.Object()
		if !o.Has("oauth") {
			v.Fail("`auth` needs `oauth`", "write `auth: {oauth: {...}}`; a fixed key goes in `headers`")
		}
		remote.OAuth = l.readOAuth(o.Get("oauth").Object())
	default:
		v.OneOf("oauth")
		remote.OAuth = &OAuth{}
	}
	if remote.URL != "" && !IsSecureURL(remote.URL) {
		source.Get("url").Fail("OAuth tokens are sent only over https, or to a loopback address", "use an https URL")
	}
	for name := range remote.Headers {
		if strings.EqualFold(name, "Authorization") {
			v.Fail("`auth` sets the Authorization header, and so does `headers`", "keep one")
		}
	}
}

func (l *loader) readOAuth(o *object) *OAuth {
	auth := &OAuth{
		ClientID:          strings.TrimSpace(o.Get("client_id").NonEmptyString()),
		ClientSecret:      strings.TrimSpace(o.Get("client_secret").NonEmptyString()),
		PrivateKey:        readPrivateKey(o.Get("private_key"), o.Get("key_id")),
		Shared:            o.Get("shared").Bool(),
		ClientCredentials: o.Get("grant").OneOf("authorization_code", "client_credentials") == "client_credentials",
		OmitResource:      o.Get("resource").IsPresent() && !o.Get("resource").Bool(),
	}
	l.addSecret(auth.ClientSecret)
	auth.LoginHint = l.readTemplate(o.Get("login_hint"), scope{"user"})
	for _, scopes := range readNames(o.Get("scopes")) {
		auth.Scopes = append(auth.Scopes, strings.Fields(scopes)...)
	}
	auth.Issuer = l.readURL(o.Get("issuer"))
	if auth.Issuer != "" && !IsSecureURL(auth.Issuer) {
		o.Get("issuer").Fail("`issuer` must be an https or loopback URL", "")
	}
	secret, key := o.Get("client_secret").IsPresent(), o.Get("private_key").IsPresent()
	switch {
	case secret && key:
		o.RejectKey("private_key", "`private_key` and `client_secret` are mutually exclusive", "keep one")
	case (secret || key) && !o.Get("client_id").IsPresent():
		o.Require("client_id")
	case !auth.ClientCredentials:
	case !secret && !key:
		o.Get("grant").Fail("client credentials need `client_id`, with `client_secret` or `private_key`", "")
	case o.Get("shared").IsPresent() && !auth.Shared:
		o.Get("shared").Fail("client credentials are one identity for all users", "remove `shared`, or `grant`")
	}
	auth.Shared = auth.Shared || auth.ClientCredentials
	return auth
}

func readPrivateKey(v, id value) *PrivateKey {
	text, key := v.NonEmptyString(), &PrivateKey{ID: id.NonEmptyString()}
	if !v.IsPresent() {
		id.Fail("`key_id` requires `private_key`", "")
	}
	if !v.IsValid() {
		return nil
	}
	if block, _ := pem.Decode([]byte(text)); block != nil {
		key.Key, _ = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	switch parsed := key.Key.(type) {
	case *rsa.PrivateKey:
		key.Algorithm = "RS256"
	case *ecdsa.PrivateKey:
		key.Algorithm = fmt.Sprint("ES", min(parsed.Params().BitSize, 512))
	default:
		v.Fail("`private_key` must be an RSA or EC key in PKCS #8 PEM, unencrypted", "convert it with: openssl pkcs8 -topk8 -nocrypt")
	}
	return key
}
