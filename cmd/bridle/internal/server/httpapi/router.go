// Package httpapi has what all of the server's protocols share: routing, access
// control, rate limits, request decoding, problem responses and event streams.
package httpapi

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// Env is the state that all handlers share.
type Env struct {
	Engine    *engine.Engine
	Agents    func() []Agent
	Identity  *auth.Authenticator
	PublicURL string
	Origins   []string
	LocalOnly bool // any caller can act as any user, so only loopback is served
	Logger    *slog.Logger

	// RedeemCode completes the caller's sign-in to a source with the code from its
	// last page, or returns ErrInvalidCode. connections.Register sets it.
	RedeemCode func(r *Request, code string) error

	// CanUseConsole reports whether the caller may use the operator console. operator.Register sets it.
	CanUseConsole func(r *Request) bool

	HeartbeatInterval time.Duration // set by NewRouter
	limiter           *limiter
	streamsCtx        context.Context // cancelled by Router.CloseStreams
}

// HandlerFunc handles a request. The Router writes a returned error as a problem response.
type HandlerFunc func(*Request) error

// Router applies the host, origin, access and rate checks, and then calls a route's handler.
type Router struct {
	Env    *Env
	Routes map[string]Access // by pattern, such as "GET /v1/me"

	// CloseStreams cancels every Env.WithShutdownCancel context, so each stream ends once it has sent
	// the stored events. Clients reconnect with Last-Event-ID. Call it after the engine has shut down.
	CloseStreams context.CancelFunc

	mux            *http.ServeMux
	allowedMethods map[string][]string                    // by path
	errorFormats   map[string]func(*apitypes.Problem) any // by path
}

// NewRouter returns a Router that passes paths outside the API to fallback. peers may be nil.
func NewRouter(env *Env, limits Limits, peers journal.Peers, fallback http.Handler) *Router {
	router := &Router{
		Env: env, Routes: map[string]Access{}, mux: http.NewServeMux(),
		allowedMethods: map[string][]string{}, errorFormats: map[string]func(*apitypes.Problem) any{},
	}
	env.limiter, env.HeartbeatInterval = newLimiter(limits, peers), heartbeatInterval
	env.streamsCtx, router.CloseStreams = context.WithCancel(context.Background())
	router.mux.Handle("/", fallback)
	router.mux.Handle("/v1/", router.wrapHandler(Public, func(r *Request) error {
		return NotFoundf("no route matches the path %.100q", r.URL.Path)
	}))
	return router
}

// Handle adds a route. pattern is a method and a path, as for http.ServeMux.
func (router *Router) Handle(pattern string, access Access, handle HandlerFunc) {
	method, path, _ := strings.Cut(pattern, " ")
	if router.allowedMethods[path] == nil {
		router.mux.Handle(path, router.wrapHandler(Public, func(r *Request) error {
			allowed := strings.Join(router.allowedMethods[path], ", ")
			r.Writer.Header().Set("Allow", allowed)
			return apitypes.Problemf(http.StatusMethodNotAllowed, "method_not_allowed", "method %.20s is not allowed; allowed: %s", r.Method, allowed)
		}))
	}
	router.allowedMethods[path] = append(router.allowedMethods[path], method)
	router.Routes[pattern] = access
	router.mux.Handle(pattern, router.wrapHandler(access, handle))
}

// SetErrorFormat makes format's result the JSON body of every error response for path.
func (router *Router) SetErrorFormat(path string, format func(*apitypes.Problem) any) {
	router.errorFormats[path] = format
}

// ServeHTTP implements http.Handler.
func (router *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := router.Env.checkHost(r); err != nil {
		router.writeError(&Request{Request: r, Writer: w, env: router.Env}, err)
	} else if r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" {
		router.wrapHandler(Public, handlePreflight).ServeHTTP(w, r)
	} else {
		router.mux.ServeHTTP(w, r)
	}
}

func (router *Router) wrapHandler(access Access, handle HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		request := &Request{Request: r, Writer: w, env: router.Env}
		defer request.releaseBodyMemory(0)
		err := router.Env.checkOrigin(w, r)
		if err == nil && access != Public {
			err = request.Authenticate(access)
		}
		if err == nil {
			err = handle(request)
		}
		if err != nil {
			router.writeError(request, err)
		}
	})
}

func (router *Router) writeError(r *Request, err error) {
	problem := r.ReportError(err)
	if problem.Status == http.StatusUnauthorized {
		r.Writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	if problem.RetryAfter > 0 {
		r.Writer.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(problem.RetryAfter.Seconds()))))
	}
	if format := router.errorFormats[r.URL.Path]; format != nil {
		r.writeBody(problem.Status, "application/json", format(problem))
	} else {
		r.writeBody(problem.Status, "application/problem+json", problem)
	}
}

// JoinURL appends path to publicURL, which may end with a slash.
func JoinURL(publicURL, path string) string { return strings.TrimRight(publicURL, "/") + path }

// BuildChatLink returns the page on which to decide approvalID or, if that is "", to see run's conversation.
func (e *Env) BuildChatLink(run engine.Run, approvalID string) string {
	if approvalID != "" {
		return JoinURL(e.PublicURL, "/#approval="+approvalID)
	}
	return JoinURL(e.PublicURL, "/#conversation="+run.Conversation)
}
