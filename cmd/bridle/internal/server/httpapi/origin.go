package httpapi

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
)

// checkHost protects a LocalOnly server from DNS rebinding, and from a proxy that forwards other clients.
func (e *Env) checkHost(r *http.Request) error {
	if e.LocalOnly && slices.ContainsFunc(append(listForwardedHosts(r.Header), r.Host), func(host string) bool { return !isLoopback(host) }) {
		return apitypes.Problemf(http.StatusForbidden, "foreign_host", "with no `auth` in its settings, this server accepts requests only from localhost, including through a proxy")
	}
	return nil
}

// isLoopback accepts a host name or an address, with or without a port.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return net.ParseIP(host).IsLoopback() || net.ParseIP(name).IsLoopback() || strings.EqualFold(name, "localhost")
}

// listForwardedHosts returns the clients and hosts that proxies name. Any client
// can set these headers, so they are used only to reject a request.
func listForwardedHosts(h http.Header) (hosts []string) {
	values := slices.Concat(h.Values("Forwarded"), h.Values("X-Forwarded-For"), h.Values("X-Forwarded-Host"), h.Values("X-Real-Ip"))
	for _, item := range strings.FieldsFunc(strings.ToLower(strings.Join(values, ",")), func(r rune) bool { return r == ',' || r == ';' || r == ' ' }) {
		if key, value, isPair := strings.Cut(item, "="); !isPair {
			hosts = append(hosts, item)
		} else if key == "for" || key == "host" {
			hosts = append(hosts, strings.Trim(value, `"`))
		}
	}
	return hosts
}

// checkOrigin rejects origins other than the server's own and e.Origins.
// The latter must send a bearer token: their session cookie is removed.
func (e *Env) checkOrigin(w http.ResponseWriter, r *http.Request) error {
	w.Header().Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	// An OAuth callback follows a form on the issuer's site, whose origin some browsers still send.
	if origin == "" || e.isSameOrigin(r, origin) || r.URL.Path == oauth.CallbackPath {
		return nil
	}
	isAllowed := slices.ContainsFunc(e.Origins, func(allowed string) bool {
		return strings.EqualFold(allowed, origin) || allowed == "*" && !e.Identity.IsDisabled()
	})
	if !isAllowed {
		return apitypes.Problemf(http.StatusForbidden, "foreign_origin", "the origin %.100q is not in the server's `origins`", origin)
	}
	r.Header.Del("Cookie")
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Expose-Headers", "Bridle-Run, X-Request-Id, Location, Retry-After, Mcp-Session-Id, X-Should-Retry")
	return nil
}

func (e *Env) isSameOrigin(r *http.Request, origin string) bool {
	_, host, _ := strings.Cut(origin, "://")
	if e.LocalOnly && !isLoopback(host) { // the request came through a proxy that sets no forwarding header
		return false
	}
	// A proxy may have rewritten Host.
	return r.Header.Get("Sec-Fetch-Site") == "same-origin" || strings.EqualFold(host, r.Host) || strings.HasPrefix(e.PublicURL+"/", origin+"/")
}

func handlePreflight(r *Request) error {
	h := r.Writer.Header()
	h.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	h.Set("Access-Control-Max-Age", "7200")
	return r.WriteResult(http.StatusNoContent, nil, nil)
}
