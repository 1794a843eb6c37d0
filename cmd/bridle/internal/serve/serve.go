// Package serve runs a server process: it finds the agents, opens the store, resumes
// unfinished runs, listens, and drains on shutdown.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apiclient"
	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/config"
	"github.com/bridle/bridle/cmd/bridle/internal/maintenance"
	"github.com/bridle/bridle/cmd/bridle/internal/server"
	"github.com/bridle/bridle/cmd/bridle/internal/server/web"
	"github.com/bridle/bridle/cmd/bridle/internal/telemetry"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/jobs"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/journal/postgres"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/engine/trigger"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/retry"
	"github.com/bridle/bridle/spec"
)

// DefaultGrace ends a drain before Docker, which allows ten seconds, kills the process.
const DefaultGrace = 8 * time.Second

const (
	headerTimeout        = 10 * time.Second
	idleTimeout          = 2 * time.Minute // longer than proxies keep a connection, so that they close first
	responseDrainTimeout = 2 * time.Second // for responses in progress, once the engine has stopped
	jobPollInterval      = 50 * time.Millisecond
)

// ErrSetup marks an error in the agent files or the settings.
var ErrSetup = errors.New("the server cannot start")

// Options configure a server. Paths, Settings.Data and Logger are required.
type Options struct {
	Paths    []string // agent files, and directories of them
	Model    string   // replaces every agent's
	Settings config.Settings
	Grace    time.Duration // how long runs may continue after the context ends

	SampleUsers []server.SampleUser
	Version     string
	Logger      *slog.Logger

	// PrepareAgent, if set, is called at start with each agent's file and Model. An error ends Run.
	PrepareAgent func(ctx context.Context, path, model string) error
	// Ready is called once the server accepts requests.
	Ready func(url string, agents []string)
}

// Run serves until ctx ends, and then drains. Runs that are unfinished by then
// are not cancelled: the next server resumes them.
func Run(ctx context.Context, opts Options) error {
	startGCTuning()
	listener, err := openListener(opts)
	if err != nil {
		return err
	}
	defer listener.Close()

	var grants *oauth.Manager // set later: the files are validated before the store is opened
	library := loader.NewAgentCache(loader.Options{
		Logger: opts.Logger, Version: opts.Version, DataDir: opts.Settings.Data, KeepLastGood: true,
		OAuthTokens: func(source *spec.Source) mcp.Tokens { return grants.Tokens(source) },
	})
	defer library.Close()
	agents := &catalog{paths: opts.Paths, settingsPath: opts.Settings.File, model: opts.Model, library: library}
	if err := agents.loadInitialAgents(); err != nil {
		return setupError{err}
	}
	for _, agent := range agents.listSpecs() {
		if agent.SendsEmail() && opts.Settings.SMTP.Host == "" {
			return setupError{fmt.Errorf("%s: %w", agent.Path, trigger.ErrNoSMTP)}
		}
	}
	for _, ref := range *agents.served.Load() {
		if opts.PrepareAgent != nil {
			if err := opts.PrepareAgent(ctx, ref.Path, ref.Model); err != nil {
				return err
			}
		}
	}
	store, err := openStore(ctx, opts)
	if err != nil || store == nil {
		return err
	}
	grants = oauth.New(store, opts.Logger)
	library.StartIndexing()
	return errors.Join(serveHTTP(ctx, opts, listener, store, agents, grants), library.Close(), store.Close())
}

type setupError struct{ error }

func (e setupError) Unwrap() []error { return []error{e.error, ErrSetup} }

func openListener(opts Options) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(opts.Settings.Listen, config.DefaultListen))
	switch {
	case err != nil:
		return nil, setupError{err}
	case address.IP.IsLoopback():
	case opts.SampleUsers != nil:
		return nil, setupError{fmt.Errorf("the demo lets anyone be any user, so it listens on loopback only, not on %s", address)}
	case opts.Settings.Auth == nil:
		return nil, setupError{fmt.Errorf("%s is open to other machines: add `auth` to the settings (--config), or listen on loopback (127.0.0.1)", address)}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; --listen names another address", err)
	}
	return listener, nil
}

// openStore waits for running jobs to release the data directory, since they could
// not record a write's result once a server has it. It returns nil if ctx ends first.
func openStore(ctx context.Context, opts Options) (journal.Store, error) {
	if url := opts.Settings.Store; url != "" {
		if err := os.MkdirAll(opts.Settings.Data, 0o700); err != nil { // for this node's own files
			return nil, err
		}
		return postgres.Open(ctx, url, postgres.Options{Key: opts.Settings.Key, Logger: opts.Logger})
	}
	for first := true; ; first = false {
		store, err := bolt.Open(opts.Settings.Data, bolt.Options{Key: opts.Settings.Key, Exclusive: true, FailIfClaimed: true})
		if !errors.Is(err, journal.ErrClaimed) {
			return store, err
		}
		if first {
			opts.Logger.Info("waiting for a job that is running in the data directory", "data", opts.Settings.Data)
		}
		if retry.Sleep(ctx, jobPollInterval) != nil {
			return nil, nil //nolint:nilerr // a shutdown is not a failure
		}
	}
}

func newJobQueue(store journal.Store, logger *slog.Logger) jobs.Queue {
	if shared, ok := store.(*postgres.Store); ok {
		return shared.Queue()
	}
	return jobs.NewLocal(store, logger)
}

func serveHTTP(ctx context.Context, opts Options, listener net.Listener, store journal.Store, agents *catalog, grants *oauth.Manager) error {
	local := getLocalURL(listener)
	public := cmp.Or(opts.Settings.PublicURL, local)
	identity, err := auth.New(opts.Settings.Auth, store, public)
	if err != nil {
		return setupError{err}
	}
	addressFile, err := apiclient.Address{URL: local, Token: identity.OperatorToken()}.WriteFile(opts.Settings.Data)
	if err != nil {
		return err
	}
	defer os.Remove(addressFile)

	queue := newJobQueue(store, opts.Logger)
	cluster, _ := store.(journal.Cluster)
	notifier := &trigger.Notifier{Queue: queue, Agents: agents.loadAgent, PublicURL: public, SMTP: opts.Settings.SMTP, Logger: opts.Logger}
	observer := telemetry.NewForServer(opts.Logger, opts.Version)
	defer observer.Close()
	runs := engine.New(engine.Options{
		Store: store, Cluster: cluster, Agents: agents.loadAgent, ConnectURL: server.ConnectURL(grants, public), OnTransition: notifier.EnqueueNotifications, Logger: opts.Logger,
		Observer: observer,
	})
	notifier.Engine = runs
	api := server.New(server.Options{
		Engine: runs, Agents: agents.listAgents, Identity: identity, Grants: grants, Pages: web.Handler(), PublicURL: public,
		Origins: opts.Settings.Origins, Limits: opts.Settings.Limits, Peers: cluster, SampleUsers: opts.SampleUsers, Logger: opts.Logger,
		Export: evals.Exporter{Store: store, Agents: agents.loadAgent}.Export,
		Store:  store, Metrics: observer.ServeMetrics, Operators: opts.Settings.Operators,
		AgentFiles: server.AgentFiles{Cache: agents.library, ListScanErrors: agents.listScanErrors},
	})
	// No write timeout: streams last as long as their runs, and set their own deadlines.
	httpServer := &http.Server{
		Handler: observer.WrapHandler(api), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(opts.Logger.Handler(), slog.LevelWarn),
	}
	defer drainServer(opts, runs, api, httpServer)
	if err := runs.Recover(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	api.ResumeSignedIn(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	failed := make(chan error, 2)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	clock := &trigger.CronScheduler{Engine: runs, Queue: queue, Agents: agents.listSpecs, Logger: opts.Logger}
	clock.RegisterHandler()
	notifier.RegisterHandler()
	workers.Go(func() { agents.watchFiles(ctx, opts.Logger) })
	workers.Go(func() { clock.Run(ctx) })
	maintenance.ScheduleRetention(ctx, queue, runs, store, opts.Settings.Retention, opts.Logger)
	workers.Go(func() { failed <- queue.Work(ctx) })
	go func() { failed <- httpServer.Serve(listener) }()
	if opts.Ready != nil {
		opts.Ready(local, agents.listNames())
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return err
}

// drainServer keeps serving while the engine stops, so that clients see their runs end.
func drainServer(opts Options, runs *engine.Engine, api *server.Server, httpServer *http.Server) {
	opts.Logger.Info("stopping; unfinished runs resume at the next start", "grace", opts.Grace)
	grace, stop := context.WithTimeout(context.Background(), opts.Grace)
	defer stop()
	runs.Shutdown(grace)
	api.CloseStreams()
	last, stop := context.WithTimeout(context.Background(), responseDrainTimeout)
	defer stop()
	if httpServer.Shutdown(last) != nil {
		httpServer.Close()
	}
}

// getLocalURL returns the URL at which this machine reaches listener.
func getLocalURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
