// Package app is Trellis, a sample hiring product with fictional data, held in memory and served over MCP.
// It does not depend on the agent that calls it.
//
//	/mcp/public     search and read jobs; no sign-in
//	/mcp            the signed-in user's tools, which depend on their roles
//	/confirm/{id}   where a user confirms an action that an assistant started
//	/oauth/...      sign-in; see package oauth
//	/admin/...      the logs and hooks for tests; needs the service key
package app

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/examples/hiring/oauth"
)

// DefaultKey is the service key that the sample agent file sends unless HIRING_KEY is set.
const DefaultKey = "sample-service-key"

// ServiceClient is the OAuth client for client credentials. Its secret is the service key, and it acts as the user "local".
const ServiceClient = "trellis-service"

// Options configure an App. The zero value suits a demonstration.
type Options struct {
	Key             string           // the service key; default DefaultKey
	URL             string           // the base URL of links; default: each request's host
	TokenLifetime   time.Duration    // of a confirmation; default 5m
	AccessLifetime  time.Duration    // of an OAuth access token; default 2m
	ResumeDelay     time.Duration    // until a generated resume can be collected; default 3s
	StepDelay       time.Duration    // between the progress notifications of screen_candidates; default 400ms
	Now             func() time.Time // default time.Now; called concurrently
	ClientDocuments *http.Client     // fetches OAuth client ID metadata documents; default: public addresses only
}

// An App is one instance of the product, with data of its own. It is safe for concurrent use.
type App struct {
	OAuth *oauth.Server // its counters and hooks are for tests

	opts    Options
	mux     *http.ServeMux
	servers sync.Map // toolset to *mcp.Server, built on first use

	jobs []job // never changes

	mu            sync.Mutex // guards everything below; held for the whole of a tool call
	users         map[string]User
	userOrder     []string
	candidates    []candidate
	confirmations map[string]*confirmation // by the id in the link
	byToken       map[string]*confirmation
	profiles      map[string]*profile // by user id
	interviews    []interview
	offerCount    int
	calls, writes []Entry
}

// New returns an App with deterministic seed data.
func New(opts Options) *App {
	opts.Key = cmp.Or(opts.Key, DefaultKey)
	opts.URL = strings.TrimSuffix(opts.URL, "/")
	opts.TokenLifetime = cmp.Or(opts.TokenLifetime, 5*time.Minute)
	opts.ResumeDelay = cmp.Or(opts.ResumeDelay, 3*time.Second)
	opts.StepDelay = cmp.Or(opts.StepDelay, 400*time.Millisecond)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	a := &App{
		opts: opts, mux: http.NewServeMux(), jobs: seedJobs(), candidates: seedCandidates(),
		users: map[string]User{}, profiles: map[string]*profile{},
		confirmations: map[string]*confirmation{}, byToken: map[string]*confirmation{},
	}
	for _, u := range append(SampleUsers(), operatorUser) {
		a.AddUser(u)
	}
	a.OAuth = oauth.New(a.mux, oauth.Config{
		Issuer: a.getBaseURL, Accounts: a.listAccounts, Now: a.currentTime, Documents: opts.ClientDocuments,
		AccessLifetime: cmp.Or(opts.AccessLifetime, 2*time.Minute),
		Service:        oauth.Service{ID: ServiceClient, Secret: opts.Key, User: operatorUser.ID},
	})
	a.mux.Handle("/mcp/public", a.newMCPHandler(func(*http.Request) toolset { return toolset{public: true} }))
	a.mux.Handle("/mcp", a.requireSignIn(a.newMCPHandler(func(r *http.Request) toolset { return selectToolset(getContextUser(r.Context())) })))
	a.mux.Handle("POST /api/resumes", a.requireSignIn(http.HandlerFunc(a.uploadResume)))
	a.mux.HandleFunc("GET /{$}", a.serveHomePage)
	a.mux.HandleFunc("GET /confirm/{id}", a.serveConfirmPage)
	a.mux.Handle("POST /confirm/{id}", http.NewCrossOriginProtection().Handler(http.HandlerFunc(a.serveConfirmPage)))
	a.mux.Handle("/admin/", a.newAdminHandler())
	return a
}

type (
	userKey struct{}
	urlKey  struct{}
)

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), urlKey{}, a.getBaseURL(r))))
}

func (a *App) getBaseURL(r *http.Request) string {
	if r.TLS != nil {
		return cmp.Or(a.opts.URL, "https://"+r.Host)
	}
	return cmp.Or(a.opts.URL, "http://"+r.Host)
}

// newMCPHandler serves MCP without sessions, as the 2026-07-28 revision does, so either side may restart at any time.
func (a *App) newMCPHandler(choose func(*http.Request) toolset) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		set := choose(r)
		server, ok := a.servers.Load(set)
		if !ok {
			server, _ = a.servers.LoadOrStore(set, a.newServer(set))
		}
		return server.(*mcp.Server)
	}, &mcp.StreamableHTTPOptions{Stateless: true})
}

func (a *App) currentTime() time.Time { return a.opts.Now().UTC() }
