package backend

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apiclient"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/config"
	"github.com/bridle/bridle/cmd/bridle/internal/maintenance"
	"github.com/bridle/bridle/cmd/bridle/internal/telemetry"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/jobs"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/engine/tool/memory"
	"github.com/bridle/bridle/engine/trigger"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/spec"
)

// PollInterval is how often a command checks what other processes did to its run.
const PollInterval = 200 * time.Millisecond

// LocalOptions configures a Local backend.
type LocalOptions struct {
	Version    string
	Unattended bool             // there is nobody to prompt
	Log        *terminal.Screen // receives warnings
}

// Local is an engine in this process, on a store that other commands may share.
type Local struct {
	*engine.Engine
	library    *loader.AgentCache
	store      journal.Store
	grants     *oauth.Manager
	queue      *notificationQueue
	flushSpans func()
}

func newLocal(store journal.Store, dir string, settings config.Settings, opts LocalOptions) *Local {
	l := &Local{store: store, grants: oauth.New(store, nil)}
	l.library = loader.NewAgentCache(loader.Options{Version: opts.Version, DataDir: dir, OAuthTokens: l.OAuthTokens, Warn: func(message string) {
		opts.Log.PrintLine(terminal.Yellow.Span("warning: " + message))
	}})
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	l.queue = &notificationQueue{Local: jobs.NewLocal(store, logger), log: opts.Log}
	notifier := &trigger.Notifier{Queue: l.queue, Agents: l.library.Agent, PublicURL: settings.PublicURL, SMTP: settings.SMTP, Logger: logger}
	notifier.RegisterHandler()
	engineOpts := engine.Options{Store: store, Agents: l.library.Agent, Poll: PollInterval, Unattended: opts.Unattended, OnTransition: notifier.EnqueueNotifications}
	if cluster, ok := store.(journal.Cluster); ok {
		engineOpts.Cluster, engineOpts.Poll = cluster, 0
	}
	engineOpts.Observer, l.flushSpans = telemetry.NewForJob(slog.Default(), opts.Version, os.Getenv("TRACEPARENT"))
	l.Engine = engine.New(engineOpts)
	notifier.Engine = l.Engine
	return l
}

// OAuthTokens returns the stored tokens for source.
func (l *Local) OAuthTokens(source *spec.Source) mcp.Tokens { return l.grants.Tokens(source) }

func (l *Local) WatchRun(ctx context.Context, run string) (apiclient.Stream, error) {
	return l.Events(ctx, run, 0)
}

func (l *Local) ExportEval(ctx context.Context, run, dir string) (file string, notes []string, err error) {
	return evals.Exporter{Store: l.store, Agents: l.library.Agent}.Export(ctx, run, dir)
}

func (l *Local) ConnectSource(ctx context.Context, account engine.SignIn, listen string, showURL func(string)) error {
	return l.grants.Login(ctx, account.Agent, account.Source, account.User, cmp.Or(listen, "127.0.0.1:0"), showURL)
}

func (l *Local) DisconnectSource(ctx context.Context, account engine.SignIn) error {
	if err := l.grants.DeleteRegistration(ctx, account.Source); err != nil {
		return err
	}
	return l.grants.Disconnect(ctx, account.Source, account.User)
}

func (l *Local) ListMemories(ctx context.Context, user spec.User) ([]memory.ScopedNote, error) {
	stores, err := l.ListUserData(ctx, "", user)
	if err != nil {
		return nil, err
	}
	return memory.ListAll(ctx, stores)
}

func (l *Local) DeleteMemories(ctx context.Context, user spec.User, agent, id string) error {
	stores, err := l.ListUserData(ctx, agent, user)
	if err != nil {
		return err
	}
	return memory.DeleteFromStores(ctx, stores, id)
}

func (l *Local) ExportAudit(ctx context.Context, f audit.Filter, emit func(audit.Entry) error) error {
	f.LoadSpec = l.LoadSpec
	return audit.Export(ctx, l.store, f, emit)
}

func (l *Local) ReportSpending(ctx context.Context, f audit.Filter, by audit.Grouping) (audit.Report, error) {
	return audit.ReportSpending(ctx, l.store, f, by)
}

func (l *Local) WriteBackup(_ context.Context, w io.Writer) error {
	return maintenance.Backup(l.store, w)
}

func (l *Local) EraseData(ctx context.Context, erasure maintenance.Erasure) (maintenance.ErasureResult, error) {
	return maintenance.Erase(ctx, l.Engine, l.store, erasure)
}

// Close waits for writes, notifications and spans in flight, and for no other work.
func (l *Local) Close() error {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	l.Shutdown(cancelled)
	l.queue.inFlight.Wait()
	l.flushSpans()
	return errors.Join(l.library.Close(), l.store.Close())
}

// notificationQueue is the job queue of a command, which cannot wait for retries.
// It tries each notification once, immediately, and leaves failures to the next server.
type notificationQueue struct {
	*jobs.Local
	log      *terminal.Screen
	inFlight sync.WaitGroup
}

func (o *notificationQueue) Add(ctx context.Context, job jobs.Job) error {
	if err := o.Local.Add(ctx, job); err != nil {
		return err
	}
	o.inFlight.Go(func() {
		if !o.AttemptOnce(ctx, job) {
			o.log.PrintLine(terminal.Plain.Span("A notification was not delivered. It is saved, and `bridle serve` on this data will send it."))
		}
	})
	return nil
}
