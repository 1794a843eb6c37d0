// Package driver advances runs.
//
// The Scheduler starts one driver goroutine for each run that has work to do. A
// driver holds the conversation's claim, and loops: it takes a snapshot of the
// run, performs the one next action, and appends the outcome. That is an
// iteration (iteration.go). An action is a model call (model_*.go) or a step of a
// tool call (tool_*.go). When the run ends or has to wait, the driver exits.
// Resuming after a wait or a crash starts the same loop.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/budget"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/replytext"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/modelqueue"
)

// FailureRetryDelay is the delay before a run is resumed after its driver has failed.
const FailureRetryDelay = 5 * time.Second

// Options configure a Scheduler. All but Cluster, PollInterval and Unattended are required.
type Options struct {
	Conversations *conversation.Cache
	Store         journal.Store
	Cluster       journal.Cluster // nil on a single machine
	PollInterval  time.Duration   // for requests from other processes; 0 if there are none
	Unattended    bool            // nobody can answer a question while its call is open
	Logger        *slog.Logger

	LoadAgent   func(journal.AgentRef) (*Agent, error)
	OnTokenWait func(userID string) // a run is about to wait for a new token of this user
}

// Scheduler owns a process's drivers and timers. It is safe for concurrent use.
type Scheduler struct {
	opts Options
	ctx  context.Context // its cancellation interrupts model calls and reads

	toolsets          *lru.Cache[string, cachedToolset]
	sourceSemaphores  sync.Map            // sourceSemaphoreKey to *semaphore.Weighted
	imageMemory       *semaphore.Weighted // of imageMemoryBytes
	fixedPromptTokens sync.Map            // personaKey to the latest stepRequest.fixedTokens
	reservations      *budget.ReservationTable
	reasoningEndTags  replytext.ReasoningEndTags
	usesClusterTimers atomic.Bool

	mu     sync.Mutex
	closed bool
	timers map[string]*time.Timer // by conversation id
	tasks  sync.WaitGroup
}

// NewScheduler returns a Scheduler with no drivers. The cause of ctx must be apierror.ErrClosed.
func NewScheduler(ctx context.Context, opts Options) *Scheduler {
	s := &Scheduler{opts: opts, ctx: ctx, timers: map[string]*time.Timer{}, imageMemory: semaphore.NewWeighted(imageMemoryBytes)}
	s.toolsets, _ = lru.New[string, cachedToolset](maxToolsets)
	s.reservations = budget.NewReservationTable(opts.Store, opts.Conversations.IsShared())
	return s
}

// UseClusterTimers leaves waiting runs to the cluster's takeover, which finds
// their due times in the store.
func (s *Scheduler) UseClusterTimers() { s.usesClusterTimers.Store(true) }

// BlockShutdown makes Shutdown wait until done is called. It fails with
// apierror.ErrClosed once Shutdown has begun.
func (s *Scheduler) BlockShutdown() (done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, apierror.ErrClosed
	}
	s.tasks.Add(1)
	return s.tasks.Done, nil
}

// IsClosed reports whether Shutdown has begun.
func (s *Scheduler) IsClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// Shutdown stops the timers, and waits for the drivers and other tasks.
func (s *Scheduler) Shutdown() {
	s.mu.Lock()
	s.closed = true
	for _, timer := range s.timers {
		timer.Stop()
	}
	s.mu.Unlock()
	s.tasks.Wait()
}

// AppendAndResumeRun stores events, which are a caller's request such as a decision or
// a cancel, and has a driver act on them. With no events it only resumes the run.
func (s *Scheduler) AppendAndResumeRun(l *conversation.Locked, events ...journal.Event) error {
	if err := l.AppendIfUnchanged(nil, events...); err != nil {
		return err
	}
	s.EnsureDriverRunning(l)
	return s.NotifyParent(l)
}

// EnsureDriverRunning starts a driver for the latest run if that is unfinished, or for a continuation run
// if a detached call is due. If there is a driver already, it makes that one check the state again.
func (s *Scheduler) EnsureDriverRunning(l *conversation.Locked) { s.startDriver(l, false, nil) }

// StartTakeoverDriver is EnsureDriverRunning for an overdue run, which other nodes
// may be taking over too. The driver exits if one of them is first.
func (s *Scheduler) StartTakeoverDriver(l *conversation.Locked) { s.startDriver(l, true, nil) }

// startDriver reports whether it started a driver, which then owns ticket. ticket may be nil.
func (s *Scheduler) startDriver(l *conversation.Locked, isTakeover bool, ticket *modelqueue.Ticket) bool {
	if !l.State().HasRunInProgress() && !s.startContinuationRun(l) {
		return false
	}
	if l.HasWriter() {
		l.RequestRecheck()
		return false
	}
	done, err := s.BlockShutdown()
	if err != nil {
		l.SetDriverErr(err)
		return false
	}
	ctx, interrupt := context.WithCancelCause(s.ctx)
	d := &driver{scheduler: s, interrupt: interrupt, ticket: ticket, isTakeover: isTakeover, initialStoredCount: l.StoredCount()}
	d.writer = l.AttachWriter(conversation.WriterHooks{OnCancelRequested: func() { interrupt(errCancelled) }, OnFenced: d.interruptIfClusterClaimWasAcquired})
	go func() {
		defer done()
		defer interrupt(nil)
		err := d.runLoop(ctx)
		d.leaveQueue()
		d.writer.Detach(func(l *conversation.Locked, isRecheckRequested bool) {
			s.rescheduleRun(l, d.writer.RunID(), isRecheckRequested, err)
		})
	}()
	return true
}

// rescheduleRun hands the conversation to a new driver or a timer, after the driver
// of runID has exited with err.
func (s *Scheduler) rescheduleRun(l *conversation.Locked, runID string, isRecheckRequested bool, err error) {
	switch run := l.State().LatestRun(); {
	case !l.State().HasRunInProgress() || isRecheckRequested || run.ID != runID || errors.Is(err, conversation.ErrFenced):
		s.EnsureDriverRunning(l)
	case errors.Is(err, errTakeoverLost), err == nil && run.Status == journal.Waiting && s.usesClusterTimers.Load():
		s.cancelTimer(l.ID())
	case err != nil:
		l.SetDriverErr(err)
		s.opts.Logger.Error("a run cannot continue, and will be retried", "run", runID, "error", err)
		s.ScheduleResume(l.ID(), time.Now().Add(FailureRetryDelay))
	default:
		s.ScheduleResume(l.ID(), l.State().GetDueTime())
	}
}

// ScheduleResume starts a driver for the conversation at a time, and replaces any earlier timer.
func (s *Scheduler) ScheduleResume(conversationID string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if timer := s.timers[conversationID]; timer != nil {
		timer.Stop()
	}
	// journal.Now rounds down, so a driver that started before the next millisecond would spin.
	at = at.Add(time.Millisecond - 1).Truncate(time.Millisecond)
	s.timers[conversationID] = time.AfterFunc(time.Until(at), func() {
		err := s.opts.Conversations.UpdateWithRetry(s.ctx, conversationID, func(l *conversation.Locked) error {
			s.EnsureDriverRunning(l)
			return nil
		})
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			s.opts.Logger.Error("cannot resume a conversation", "conversation", conversationID, "error", err)
			s.ScheduleResume(conversationID, time.Now().Add(time.Minute))
		}
	})
}

func (s *Scheduler) cancelTimer(conversationID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if timer := s.timers[conversationID]; timer != nil {
		timer.Stop()
		delete(s.timers, conversationID)
	}
}
