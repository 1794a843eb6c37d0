package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
)

// maxApprovalRequests bounds how often approval is requested for one call.
const maxApprovalRequests = 10

// processToolCall takes call through the gate, `prepare` and approval, and sends it
// if isNextToSend, which means that every call before it has ended. It appends nothing if
// the call has to wait.
func (it *iteration) processToolCall(ctx context.Context, call journal.Call, isNextToSend bool) error {
	// A lookup must see the effect of every earlier call, and is not repeated while its call waits.
	err := it.copyWithEmptyFacts(isNextToSend && !isWaiting(call)).advanceToolCall(ctx, call, isNextToSend)
	if errors.Is(err, errLookupDeferred) {
		return nil
	}
	return err
}

// isWaiting reports whether call awaits a decision, an answer or its next attempt.
func isWaiting(call journal.Call) bool {
	return call.Approval != nil && !call.Approval.IsApproved() || slices.ContainsFunc(call.Questions, isUnanswered) || journal.Now().Before(call.NextAttemptAt)
}

func (it *iteration) advanceToolCall(ctx context.Context, call journal.Call, isNextToSend bool) error {
	switch call.Phase {
	case journal.InFlight: // a read, since recoverWriteOutcome takes writes first
		return it.writer.AppendBuffered(&journal.CallDeferred{Call: call.ID, Reason: "the process stopped"})
	case journal.Polling:
		return it.pollOrReconcileCall(ctx, call)
	}
	if denial := policy.CheckMaskPlaceholders(&call); denial != nil {
		return it.writer.AppendBuffered(&journal.CallDenied{Call: call.ID, Rule: denial.Rule, Message: denial.Message})
	}
	if t := it.tools.FindBuiltin(call.Tool); t != nil {
		if !isNextToSend {
			return nil
		}
		return it.runBuiltinTool(ctx, call, t)
	}
	if finished := buildRejectedOrExpiredEvent(call); finished != nil {
		return it.writer.AppendIfUnchanged(nil, finished)
	}
	checkResult, err := it.checkGateAndRecordDenial(ctx, &call, isNextToSend)
	if checkResult == nil {
		return err
	}
	isApproved := call.Approval != nil && call.Approval.IsApproved()
	switch {
	case isWaiting(call):
		return nil
	case !isNextToSend && (isApproved || !checkResult.RequiresApproval()):
		return nil
	}
	if checkResult.Tool.Config.Prepare != nil {
		if checkResult, err = it.prepareCall(ctx, &call, checkResult); checkResult == nil {
			return err
		}
	}
	switch voided := it.buildVoidEventIfApprovalOutdated(call, *checkResult); {
	case voided != nil:
		return it.writer.AppendBuffered(voided)
	case call.Approval == nil && checkResult.RequiresApproval():
		return it.requestApproval(ctx, call, *checkResult, "")
	case !isNextToSend:
		return nil
	}
	return it.sendCall(ctx, call, *checkResult)
}

// buildVoidEventIfApprovalOutdated returns the event that voids call's approval,
// or nil if the approval still covers the call under the current agent file.
func (it *iteration) buildVoidEventIfApprovalOutdated(call journal.Call, checkResult policy.CheckResult) (voided *journal.ApprovalVoided) {
	if call.Approval == nil {
		return nil
	}
	it.writer.View(func(state *journal.State) {
		if reason := it.newGate(state).ExplainOutdatedApproval(call.Approval, checkResult); reason != "" {
			voided = &journal.ApprovalVoided{ID: call.Approval.ID, Reason: reason}
		}
	})
	return voided
}

// buildRejectedOrExpiredEvent returns nil unless call was rejected or withdrawn, its
// sign-in was declined, or its approval or question has expired.
func buildRejectedOrExpiredEvent(call journal.Call) *journal.CallFinished {
	approval, now := call.Approval, journal.Now()
	questionIndex := slices.IndexFunc(call.Questions, isUnanswered)
	switch source := journal.GetSourceName(call.Tool); {
	case slices.Contains(call.DeclinedSources, source) && !call.MayHaveWritten():
		return newCallFinishedEvent(call.ID, journal.Rejected, "The user did not sign in to %s, so nothing was done. Continue without it, unless they ask to connect.", source)
	case approval != nil && approval.Decision != nil && approval.Decision.Withdrawn:
		return newCallFinishedEvent(call.ID, journal.Withdrawn, "The user withdrew this request, so nothing was done. Do not try it again unless you are asked to.")
	case approval != nil && approval.Decision != nil && !approval.IsApproved():
		rejected := newCallFinishedEvent(call.ID, journal.Rejected, "A person rejected this call, so nothing was done. Do not try it again unless you are asked to.")
		if approval.Decision.Reason != "" {
			rejected.Result.Text += " Their reason: " + approval.Decision.Reason
		}
		return rejected
	case questionIndex >= 0 && !now.Before(call.Questions[questionIndex].ExpiresAt):
		return newCallFinishedEvent(call.ID, journal.Expired, "The tool asked the user a question that was not answered in time, so the call was not completed.")
	case approval != nil && !now.Before(approval.ExpiresAt) && (len(call.Questions) == 0 || !approval.IsApproved()):
		return newCallFinishedEvent(call.ID, journal.Expired, "The approval of this call expired, so nothing was done.")
	}
	return nil
}

// checkGateAndRecordDenial returns the gate's result for call, or nil if the call was denied or
// exceeds the budget. It appends CallDenied for a denial, except for a temporary
// one while isNextToSend is false.
func (it *iteration) checkGateAndRecordDenial(ctx context.Context, call *journal.Call, isNextToSend bool) (passedResult *policy.CheckResult, err error) {
	var checkResult policy.CheckResult
	err = it.evaluateWithLookupsThenUpdate(ctx, func(gate policy.Gate) { checkResult = gate.CheckCall(call) }, func(l *conversation.Locked) error {
		gate := it.newGate(l.State())
		if err := checkQuotas(l, gate, &checkResult); err != nil {
			return err
		}
		if denial := checkResult.Denial; denial != nil {
			if denial.IsTemporary && !isNextToSend {
				return nil
			}
			return l.AppendBuffered(&journal.CallDenied{
				Call: call.ID, Rule: denial.Rule, Message: gate.RedactSecrets(denial.Message), Detail: gate.RedactSecrets(denial.Detail),
				Remedy: denial.Remedy, RedactedArgs: checkResult.RedactedArgs, Facts: gate.ListFacts(),
			})
		}
		if awaitsDecision := call.Approval != nil && call.Approval.Decision == nil; checkResult.Tool.Write && !awaitsDecision {
			count, err := it.scheduler.countDuplicatesWithUnknownOutcome(l.State(), checkResult)
			if err != nil {
				return err
			}
			if count > 0 {
				checkResult.Approval.RequireApprovalForDuplicates(checkResult.Tool.ID, count)
			}
		}
		err := policy.CheckCallBudget(it.runBudget, l.State().LatestRun(), call)
		if err == nil {
			passedResult = &checkResult
		} else if isNextToSend {
			return err
		}
		return nil
	})
	return passedResult, err
}

// requestApproval stores precedingEvents and an approval request for call. A
// non-empty reopenReason means that the application still awaits the user's
// confirmation, and reopens the call's approval.
func (it *iteration) requestApproval(ctx context.Context, call journal.Call, checkResult policy.CheckResult, reopenReason string, precedingEvents ...journal.Event) error {
	if call.ApprovalCount >= maxApprovalRequests {
		finished := newCallFinishedEvent(call.ID, journal.Errored, "Nothing was done: the call was put to a person %d times and still could not go ahead.", call.ApprovalCount)
		return it.writer.AppendDurable(append(precedingEvents, finished)...)
	}
	var request *journal.ApprovalRequested
	buildRequest := func(gate policy.Gate) { request = gate.BuildApprovalRequest(&call, checkResult, journal.Now()) }
	return it.evaluateWithLookupsThenUpdate(ctx, buildRequest, func(l *conversation.Locked) error {
		if err := policy.CheckCallBudget(it.runBudget, l.State().LatestRun(), &call); err != nil {
			return err
		}
		if reopenReason != "" {
			request.Reason, request.RequiresManualDecision = reopenReason, true
			if call.Approval != nil {
				request.ID, request.ExpiresAt = call.Approval.ID, call.Approval.ExpiresAt
			}
		}
		// Durable, because after a crash the id of an unstored approval could be assigned to another call.
		return l.AppendDurable(append(precedingEvents, request)...)
	})
}
