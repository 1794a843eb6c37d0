package driver

import (
	"errors"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
)

// buildResumeOrDetachEvent returns CallsResumed if a detached call is due, CallsDetached if
// only approvers keep the model from replying, and otherwise nil.
func buildResumeOrDetachEvent(state *journal.State, run *journal.Run) journal.Event {
	now := journal.Now()
	// After a final reply a continuation run resumes the calls, so that the reply stays this run's output.
	if due := state.ListDueCalls(now); len(due) > 0 && !run.HasFinalReply() && !run.Input.NoTools {
		return &journal.CallsResumed{Calls: due}
	}
	if run.NeedsReply() && run.CanDetachCalls(now) {
		return run.BuildDetachEvent()
	}
	return nil
}

// prioritizeResumedCall narrows it.pendingCalls to a resumed call that can advance, so
// that it does not wait for a sub-agent or a sign-in that the run's own calls await.
func (it *iteration) prioritizeResumedCall() {
	if len(it.pendingCalls) == 0 || !it.pendingCalls[0].WasDetached || it.stopReason != nil {
		return
	}
	call := it.pendingCalls[0]
	hasUnresolvedWrite := slices.ContainsFunc(it.pendingCalls[1:], func(other journal.Call) bool {
		return other.Phase != journal.Delegated && other.MayHaveWritten()
	})
	if hasUnresolvedWrite || isWaiting(call) && buildRejectedOrExpiredEvent(call) == nil {
		return
	}
	it.pendingCalls = it.pendingCalls[:1]
	it.maySkipSignInWait = !slices.ContainsFunc(it.run.Connections, func(c journal.ConnectionRequired) bool {
		return c.Source == journal.GetSourceName(call.Tool) || it.agent.Spec.HasLookupIn(c.Source)
	})
}

// startContinuationRun stores a run that resumes the detached calls that are due, and reports
// whether a run is then in progress. If none is due, it sets a timer for the first expiry.
func (s *Scheduler) startContinuationRun(l *conversation.Locked) (isInProgress bool) {
	for {
		state := l.State()
		if state.HasRunInProgress() {
			return true
		}
		due := state.ListDueCalls(journal.Now())
		if len(due) == 0 {
			if len(state.DetachedCalls()) == 0 || s.usesClusterTimers.Load() {
				s.cancelTimer(l.ID())
			} else {
				s.ScheduleResume(l.ID(), state.GetDueTime())
			}
			return false
		}
		switch err := l.AppendIfUnchanged(nil, state.BuildResumeEvents(due)...); {
		case err == nil:
			l.SkipNextRunResumedEvent()
		case !errors.Is(err, conversation.ErrStaleState):
			s.opts.Logger.Error("a detached call cannot be resumed, and will be retried", "conversation", l.ID(), "error", err)
			s.ScheduleResume(l.ID(), time.Now().Add(FailureRetryDelay))
			return false
		}
	}
}
