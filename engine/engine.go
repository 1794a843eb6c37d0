// Package engine runs agents.
//
// A run is stored state. Start, Decide, Answer, Steer and Cancel store a request
// and return. A driver then reads the state, performs the next action and appends
// the outcome, until the run ends or has to wait. A waiting run holds no
// goroutine, and resuming after a crash is the same loop.
//
// This package validates requests and answers queries. Locks and appends are in
// internal/conversation, and the loop is in internal/driver.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bridle/bridle/engine/internal/chatsearch"
	"github.com/bridle/bridle/engine/internal/cluster"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/driver"
	"github.com/bridle/bridle/engine/internal/view"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Options configure an Engine. Store and Agents are required.
type Options struct {
	Store journal.Store

	// Agents returns an agent with its current file. It is called at every step,
	// so it must be cheap. After an error the run is left unchanged, unless the
	// error is ErrNoAgent, which fails it.
	Agents func(journal.AgentRef) (*Agent, error)

	// Poll is how often a conversation in use is checked for what other
	// processes have appended. Zero means that no other process shares the store.
	Poll time.Duration

	// Cluster replaces Poll for a Store that several machines share.
	Cluster journal.Cluster

	// Unattended means that the process will not wait for a person. A question
	// that cannot outlive its call is then cancelled, and not asked.
	Unattended bool

	// ConnectURL returns the page at which the user of a run signs in to a source.
	ConnectURL func(agent, source, run string) string

	// OnTransition is called before a RunTransition is stored, with the
	// conversation locked. If it fails, so does the commit.
	OnTransition func(RunTransition) error

	Observer Observer // may be nil
	Logger   *slog.Logger
}

// Observer feeds metrics, traces and logs. It is called concurrently.
type Observer interface {
	// Trace returns the trace of a run that Start was given ctx for, or nil.
	Trace(ctx context.Context) *journal.Trace

	// Committed reports that this process has stored s.Records[from:]. The
	// conversation is locked meanwhile, so it must be quick, and must not retain s.
	Committed(s *journal.State, from int)
}

// Engine runs conversations. It is safe for concurrent use.
type Engine struct {
	opts          Options
	renderer      view.Renderer
	conversations *conversation.Cache
	scheduler     *driver.Scheduler
	searcher      *chatsearch.Searcher
	node          *cluster.Node                 // nil without a Cluster
	tokenScans    *lru.Cache[string, tokenScan] // by user id

	ctx    context.Context // ends when Shutdown times out or completes
	cancel context.CancelCauseFunc
}

// New returns an Engine. It resumes no run until Recover is called.
func New(opts Options) *Engine {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	e := &Engine{opts: opts, searcher: chatsearch.New(opts.Store)}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.tokenScans, _ = lru.New[string, tokenScan](maxTokenScans)
	e.renderer = view.Renderer{LoadSpec: e.LoadSpec, ConnectURL: opts.ConnectURL}
	cacheOptions := conversation.Options{Store: opts.Store, Renderer: e.renderer, PollInterval: opts.Poll, Cluster: opts.Cluster, BeforeCommit: e.reportTransitions}
	if opts.Observer != nil {
		cacheOptions.AfterCommit = opts.Observer.Committed
	}
	e.conversations = conversation.NewCache(cacheOptions)
	e.scheduler = driver.NewScheduler(e.ctx, driver.Options{
		Conversations: e.conversations, Store: opts.Store, Cluster: opts.Cluster, PollInterval: opts.Poll, Unattended: opts.Unattended,
		Logger: opts.Logger, LoadAgent: opts.Agents, OnTokenWait: func(userID string) { e.tokenScans.Remove(userID) },
	})
	if opts.Cluster != nil {
		e.node = &cluster.Node{Cluster: opts.Cluster, Conversations: e.conversations, Scheduler: e.scheduler, Logger: opts.Logger}
		e.node.StartSync(e.ctx)
	}
	return e
}

// Recover resumes every unfinished run in the store, or schedules it for when it
// is due. A server calls it once, at start. In a cluster, the engine from then on
// takes over any run that is due and has no driver.
func (e *Engine) Recover(ctx context.Context) error {
	if e.node != nil {
		e.node.StartTakeover(e.ctx)
		return nil
	}
	heads, _, err := e.opts.Store.List(ctx, journal.Query{Unfinished: true})
	for _, head := range heads {
		if head.Parent != "" && head.Status == journal.Running { // the parent may not have been notified
			if err := e.conversations.UpdateWithRetry(ctx, head.ID, e.scheduler.NotifyParent); err != nil {
				e.opts.Logger.Error("cannot notify the parent of a sub-agent", "conversation", head.ID, "error", err)
			}
		}
	}
	for _, head := range heads {
		if head.Status == journal.Running {
			head.Due = time.Time{}
		}
		e.scheduler.ScheduleResume(head.ID, head.Due)
	}
	return err
}

// Shutdown rejects new runs, and lets those in progress continue until ctx ends.
// It then interrupts model calls and reads, waits for writes in flight, and
// leaves the runs to be resumed. It does not close the store.
func (e *Engine) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { e.cancel(ErrClosed) })()
	e.scheduler.Shutdown()
	e.cancel(ErrClosed)
}

// Ready returns why the engine cannot accept new runs, or nil.
func (e *Engine) Ready(ctx context.Context) error {
	done, err := e.scheduler.BlockShutdown()
	if err != nil {
		return err
	}
	defer done()
	_, _, err = e.opts.Store.List(ctx, journal.Query{Limit: 1})
	return err
}

// Vault returns the store's key-value part, for a server's own records.
func (e *Engine) Vault() journal.Vault { return e.opts.Store }

// LoadSpec returns the current file of an agent, or nil if it is missing or invalid.
func (e *Engine) LoadSpec(ref journal.AgentRef) *spec.Agent {
	if e.opts.Agents == nil {
		return nil
	}
	agent, err := e.opts.Agents(ref)
	if err != nil || agent == nil {
		return nil
	}
	return agent.Spec
}
