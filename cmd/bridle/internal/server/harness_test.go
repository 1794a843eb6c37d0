package server

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// fixture is a server whose every JSON response is validated against the OpenAPI document.
type fixture struct {
	servetest.Client // without credentials
	*servetest.Fixture
	server *Server
}

func newAPIKey(key, id, role, workspace string) auth.Key {
	return auth.Key{Key: key, User: spec.User{ID: id, Roles: []string{role}, Workspaces: []string{workspace}}}
}

var apiKeyConfig = &auth.Config{Keys: []auth.Key{
	newAPIKey("emma", "emma", "employer", "acme"), newAPIKey("eli", "eli", "employer", "acme"), newAPIKey("rita", "rita", "recruiter", "acme"),
	newAPIKey("gus", "gus", "employer", "globex"), newAPIKey("emma-moved", "emma", "employer", "globex"), newAPIKey("ana", "ana", "applicant", "acme"),
}}

func newFixture(t *testing.T, config *auth.Config, opts Options) fixture {
	t.Parallel()
	environment, library := servetest.NewFixture(t), loader.NewAgentCache(loader.Options{})
	store := testutil.Must(bolt.Open(t.TempDir(), bolt.Options{Exclusive: true, NoSync: true}))
	var agents []Agent
	environment.WriteFile(t, "hiring/linked.yaml", environment.BuildTalkAgent(`tools: {hr: {url: "${HIRING_URL}/mcp", auth: oauth}}
personas: {owner: {when: 'user.id == "emma" && user.workspace == "acme"', allow: "hr.*"}}`))
	for _, name := range []string{"hiring/agent.yaml", "hiring/linked.yaml", "talk.yaml"} {
		ref := journal.AgentRef{Path: filepath.Join(environment.Dir, name)}
		agents = append(agents, Agent{Ref: ref, Spec: testutil.Must(library.Agent(ref)).Spec})
	}
	opts.Engine, opts.Agents = engine.New(engine.Options{Store: store, Agents: library.Agent}), func() []Agent { return agents }
	opts.Identity, opts.PublicURL = testutil.Must(auth.New(config, store, "https://chat.example.com")), "https://chat.example.com"
	opts.Grants = oauth.New(store, slog.New(slog.DiscardHandler))
	opts.Store, opts.Metrics = store, func(http.ResponseWriter, *http.Request) {}
	opts.Export = evals.Exporter{Store: store, Agents: library.Agent}.Export
	opts.AgentFiles.Cache = library
	s := New(opts)
	s.Env.HeartbeatInterval = 50 * time.Millisecond
	httpServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response := &recorder{ResponseWriter: w}
		s.ServeHTTP(response, r)
		response.validateResponse(t, r.Pattern)
	}))
	t.Cleanup(func() {
		cancelledCtx, cancel := context.WithCancel(context.Background())
		cancel()
		opts.Engine.Shutdown(cancelledCtx)
		httpServer.Close()
		library.Close()
		store.Close()
	})
	return fixture{servetest.Client{T: t, URL: httpServer.URL}, environment, s}
}
