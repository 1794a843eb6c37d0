// Package server assembles Bridle's HTTP server from the packages below it. Each
// handler identifies the caller, makes one or two calls to the engine, and writes
// the response; no rule of an agent is evaluated here.
package server

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/server/agui"
	"github.com/bridle/bridle/cmd/bridle/internal/server/chatcompletions"
	"github.com/bridle/bridle/cmd/bridle/internal/server/connections"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/cmd/bridle/internal/server/mcpserver"
	"github.com/bridle/bridle/cmd/bridle/internal/server/operator"
	"github.com/bridle/bridle/cmd/bridle/internal/server/rest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// The types of Options.
type (
	Agent      = httpapi.Agent
	AgentFiles = operator.AgentFiles
	Limits     = httpapi.Limits
	Operators  = operator.Permissions
	SampleUser = rest.SampleUser
)

// Options configure a Server. Engine, Agents, Identity, Grants, Store, Export, Metrics and AgentFiles are required.
type Options struct {
	Engine   *engine.Engine
	Agents   func() []Agent // returns the current version of each agent file
	Identity *auth.Authenticator
	Grants   *oauth.Manager

	Pages     http.Handler // serves paths outside the API, such as web.Handler
	PublicURL string       // where browsers reach the server
	Origins   []string     // other origins that may call it; "*" is any
	Limits    Limits
	Peers     journal.Peers // other nodes, which share the limits

	Store      journal.Store
	Export     operator.ExportFunc
	Metrics    http.HandlerFunc
	Operators  Operators
	AgentFiles AgentFiles

	// SampleUsers are sent, with their tokens, to any caller. For the demo only.
	SampleUsers []SampleUser

	Logger *slog.Logger
}

// Server serves the API, the chat page and the widget.
type Server struct {
	*httpapi.Router
	*connections.Handler
}

// New returns a Server with the routes that opts enable.
func New(opts Options) *Server {
	router := httpapi.NewRouter(&httpapi.Env{
		Engine: opts.Engine, Agents: opts.Agents, Identity: opts.Identity, PublicURL: opts.PublicURL, Origins: opts.Origins,
		LocalOnly: opts.Identity.IsDisabled() || opts.SampleUsers != nil, Logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}, opts.Limits, opts.Peers, cmp.Or(opts.Pages, http.NotFoundHandler()))
	signIns := connections.Register(router, opts.Grants)
	rest.Register(router, opts.SampleUsers)
	operator.Register(router, opts.Store, opts.Export, opts.Metrics, opts.Operators, opts.AgentFiles)
	chatcompletions.Register(router)
	agui.Register(router)
	mcpserver.Register(router)
	return &Server{router, signIns}
}

// ConnectURL returns the function for engine.Options.ConnectURL.
func ConnectURL(grants *oauth.Manager, publicURL string) func(agent, source, run string) string {
	return func(_, source, run string) string {
		return connections.BuildLink(publicURL, grants.SignRunTicket(run, source))
	}
}
