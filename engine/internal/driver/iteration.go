package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/budget"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/errortext"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/spec"
)

// noTimeLimit stands for a time limit that is not set.
const noTimeLimit = 100 * 365 * 24 * time.Hour

// iteration holds a snapshot of a run, and its agent, for one pass of the driver's loop.
type iteration struct {
	*driver
	run          journal.Run    // a copy
	pendingCalls []journal.Call // copies of the calls that have no result
	personaName  string

	resumeOrDetachEvent journal.Event // to append before any other action; may be nil
	maySkipSignInWait   bool          // see prioritizeResumedCall

	agent     *Agent
	persona   *spec.Persona
	runBudget spec.RunBudget
	payers    []budget.Payer
	tools     *policy.Toolset
	maskRules mask.Rules       // the agent's and its ancestors'
	masker    *mask.Masker     // of the latest Window; nil if nothing is masked
	timeLimit *pausableTimeout // the context of model calls

	attachmentTexts map[string]string // see prompt.Window.AttachmentTexts
	omittedImages   []string          // the blobs that the provider omitted from the latest request

	// These are set by copyWithEmptyFacts.
	facts     *policy.Facts
	mayLookUp bool // otherwise a call that needs a lookup waits
	mayPause  bool // otherwise a lookup that needs a sign-in or a new token fails

	stopReason               *terminalError // why the run must end, once no write is unresolved
	isDriverDone             bool           // the run has been stored as ended or paused
	promptQueuedMessageCount int            // how many queued messages the current prompt holds
}

// snapshotRun returns a nil iteration if the run has ended.
func (d *driver) snapshotRun() (it *iteration, err error) {
	err = d.writer.Snapshot(func(state *journal.State, run *journal.Run) {
		it = &iteration{driver: d, run: *run, personaName: state.Persona, resumeOrDetachEvent: buildResumeOrDetachEvent(state, run)}
		for _, call := range run.PendingCalls() {
			it.pendingCalls = append(it.pendingCalls, *call)
		}
	})
	return it, err
}

func (it *iteration) setStopReasonIfCancelledOrCrashLooping() {
	switch {
	case it.run.RestartCount > maxRestarts:
		it.stopReason = errCrashLoop
	case it.run.IsCancelRequested:
		it.stopReason = errCancelled
	}
}

// loadAgentAndPersona reads the current agent file. If that is invalid, a run that must end
// does so without it, and any other run is retried later.
func (it *iteration) loadAgentAndPersona() (err error) {
	if it.agent, err = it.scheduler.opts.LoadAgent(it.run.Agent); err != nil {
		if it.stopReason == nil && !errors.Is(err, apierror.ErrNoAgent) {
			return err
		}
		it.stopReason = cmp.Or(it.stopReason, newRunFailedError("agent_gone", fmt.Errorf("the agent cannot be loaded: %w", err)))
		it.agent = &Agent{Spec: &spec.Agent{}}
	}
	if it.persona, err = it.agent.Spec.Persona(it.personaName, it.run.User); err != nil {
		it.stopReason = cmp.Or(it.stopReason, newRunFailedError("persona_gone", err))
		it.persona = &spec.Persona{}
	}
	it.persona = it.persona.ApplyVariant(it.run.Agent.Variant)
	it.runBudget, it.payers = it.persona.Budgets.Run, []budget.Payer{{Agent: it.run.Agent.Name, Budgets: it.persona.Budgets}}
	it.maskRules = it.agent.Spec.Mask
	return it.applyAncestorRules()
}

// advanceRun performs the next action, and ends or pauses the run if the action returns a terminal or shutdown error.
func (it *iteration) advanceRun(ctx context.Context) error {
	err := it.performNextAction(ctx)
	if errors.Is(err, apierror.ErrClosed) {
		return it.appendAndExit(&journal.RunPaused{Until: journal.Now()})
	}
	if budget.IsExhausted(err) {
		err = newRunExhaustedError(err)
	}
	if terminal, ok := errors.AsType[*terminalError](err); ok {
		return it.terminateRun(terminal)
	}
	return err
}

// performNextAction takes the first action that applies.
func (it *iteration) performNextAction(ctx context.Context) error {
	it.prioritizeResumedCall()
	unresolvedIndex := slices.IndexFunc(it.pendingCalls, func(call journal.Call) bool { return call.MayHaveWritten() })
	switch {
	case it.mustPause():
		return apierror.ErrClosed
	case it.resumeOrDetachEvent != nil && it.stopReason == nil:
		return it.writer.AppendIfUnchanged(nil, it.resumeOrDetachEvent)
	case unresolvedIndex >= 0:
		return it.recoverWriteOutcome(ctx, it.pendingCalls[unresolvedIndex])
	case it.stopReason != nil:
		return it.stopReason
	case it.run.HasFinalReply():
		return it.appendAndExit(&journal.RunFinished{Status: journal.Completed})
	}
	if err := checkOutputRetryLimit(&it.run); err != nil {
		return err
	}
	remaining, errTimeLimit := it.getRemainingTime(), &policy.BudgetExhaustedError{Key: "time", Limit: it.runBudget.Time}
	if remaining <= 0 {
		return errTimeLimit
	}
	timeLimitCtx, cancel := context.WithTimeoutCause(ctx, remaining, errTimeLimit)
	defer cancel()
	if err := it.loadToolsOrPauseRun(timeLimitCtx); err != nil || it.isDriverDone {
		return err
	}
	if len(it.pendingCalls) > 0 {
		err := it.processPendingCalls(ctx)
		if errors.Is(err, errLookupAwaitsToken) {
			return it.pauseForToken()
		}
		return err
	}
	it.timeLimit, cancel = newPausableTimeout(ctx, it.getRemainingTime(), errTimeLimit)
	defer cancel()
	return it.requestModelReply(it.timeLimit)
}

func (it *iteration) getRemainingTime() (remaining time.Duration) {
	it.writer.View(func(state *journal.State) {
		remaining = cmp.Or(it.runBudget.Time, noTimeLimit) - state.LatestRun().ActiveDuration(journal.Now())
	})
	return remaining
}

// terminateRun gives every pending call a result, and ends the run with reason.
func (it *iteration) terminateRun(reason *terminalError) error {
	var events []journal.Event
	runError, rule := reason.runError, reason.runError.Code
	if reason.status == journal.Exhausted {
		rule = policy.RuleBudget
	}
	err := it.writer.Update(func(l *conversation.Locked) error {
		runError.Message = it.maskRules.Redact(it.newGate(l.State()).RedactSecrets(runError.Message)) // it is logged
		message := errortext.RedactRunError(&runError, reason.status, it.run.ID).Message              // the model reads it in its next turn
		for _, call := range l.State().LatestRun().PendingCalls() {
			switch {
			case call.MayHaveWritten():
				return conversation.ErrStaleState // the next iteration resolves it
			case call.SendCount > 0:
				events = append(events, newCallFinishedEvent(call.ID, journal.Errored, "The call was given up: %s.", message))
			default:
				events = append(events, &journal.CallDenied{Call: call.ID, Rule: rule, Message: "The call was not made: " + message + "."})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return it.appendAndExit(append(events, &journal.RunFinished{Status: reason.status, Error: &runError})...)
}

// appendAndExit stores events, the last of which ends or pauses the run, and makes the driver exit.
func (it *iteration) appendAndExit(events ...journal.Event) error {
	err := it.writer.AppendIfUnchanged(nil, events...)
	it.isDriverDone = err == nil
	return err
}

// newGate returns the policy gate over state, for use while its conversation is locked.
func (it *iteration) newGate(state *journal.State) policy.Gate {
	return policy.Gate{Agent: it.agent.Spec, Tools: it.tools, State: state, Facts: it.facts}
}

// redactSecrets removes the agent's and the run's credentials from text.
func (it *iteration) redactSecrets(text string) (redacted string) {
	it.writer.View(func(state *journal.State) { redacted = it.newGate(state).RedactSecrets(text) })
	return redacted
}
