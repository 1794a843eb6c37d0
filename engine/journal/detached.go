package journal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/model"
)

// A call that waits for another person can be detached from its run, so that the
// conversation continues. No event but a decision applies to a detached call. Once it
// is due, it is resumed in the run in progress or in a continuation run, and passes
// the gate and is sent like any other call of that run.

// detachedResultText is the model's provisional result for a detached call.
const detachedResultText = "Pending: nothing has been done yet. This waits for another person's approval, and runs by itself if they approve. " +
	"Do not make this call again. You will be told the outcome; until then, say that it is still waiting."

// awaitsApprover reports whether c waits, at now, for a person whom a `by` rule selects.
func (c *Call) awaitsApprover(now time.Time) bool {
	if c.Delegation != nil {
		return c.Delegation.Waiting && now.Before(c.Delegation.ApproverDeadline)
	}
	return c.Approval != nil && c.Approval.Delegated && c.Approval.Decision == nil && now.Before(c.Approval.ExpiresAt)
}

// getExpiry returns when a detached call stops waiting for a decision, or zero if it awaits none.
func (c *Call) getExpiry() time.Time {
	switch {
	case c.Delegation != nil:
		return c.Delegation.ApproverDeadline
	case c.Approval != nil:
		return c.Approval.ExpiresAt
	}
	return time.Time{}
}

// CanDetachCalls reports whether, at now, the run waits only for approvers: its first pending
// call awaits one, and every other does too or is merely behind it in order.
func (r *Run) CanDetachCalls(now time.Time) bool {
	pending := r.PendingCalls()
	if len(pending) == 0 || !pending[0].awaitsApprover(now) || len(r.Connections) > 0 || r.IsCancelRequested || len(r.PendingQuestions()) > 0 {
		return false
	}
	return !slices.ContainsFunc(pending, func(c *Call) bool {
		awaitsUser := c.Approval != nil && c.Approval.Decision == nil && !c.Approval.Delegated
		return !c.awaitsApprover(now) && (awaitsUser || c.Phase != AwaitingSend || c.HasUnconfirmedSend)
	})
}

// NeedsReply reports whether the model has yet to answer a message, or to report a resumed call's outcome.
func (r *Run) NeedsReply() bool {
	last := r.Turns[len(r.Turns)-1]
	if len(r.QueuedMessages) > 0 || !last.IsResumption {
		return len(r.QueuedMessages) > 0
	}
	const openingTurnCount = 2 // of a continuation run: its notice and its resumed calls
	return len(r.Turns) > openingTurnCount || slices.ContainsFunc(last.Calls, func(c *Call) bool { return c.Status != Pending })
}

// DetachedCalls returns the detached calls in order of creation. The caller must not modify the slice.
func (s *State) DetachedCalls() []*Call { return s.detachedCalls }

// ListDueCalls returns the ids of the detached calls that can advance at now. The calls
// of one reply keep their order, except that a rejected or expired one ends at once.
func (s *State) ListDueCalls(now time.Time) (ids []string) {
	if len(s.detachedCalls) == 0 {
		return nil
	}
	isBlocked := map[*ModelReplied]bool{}
	for _, c := range s.LatestRun().PendingCalls() {
		isBlocked[c.Reply] = true
	}
	for _, c := range s.detachedCalls {
		isRejected := c.Approval != nil && c.Approval.Decision != nil && !c.Approval.IsApproved()
		isExpired := !c.getExpiry().IsZero() && !now.Before(c.getExpiry())
		if isRejected || isExpired || !isBlocked[c.Reply] && !c.awaitsApprover(now) {
			ids = append(ids, c.ID)
		} else {
			isBlocked[c.Reply] = true
		}
	}
	return ids
}

// GetDueTime returns when the conversation next needs a driver: at the end of the latest
// run's pause, or when a detached call expires. It is zero if that is now, or never.
func (s *State) GetDueTime() time.Time {
	run := s.LatestRun()
	due := run.ResumeAt
	if run.Status.Unfinished() && due.IsZero() {
		return due
	}
	for _, c := range s.detachedCalls {
		if expiry := c.getExpiry(); !expiry.IsZero() && (due.IsZero() || expiry.Before(due)) {
			due = expiry
		}
	}
	return due
}

// BuildResumeEvents returns the events that resume the detached calls with these ids, after
// the start of a continuation run if no run is in progress.
func (s *State) BuildResumeEvents(ids []string) []Event {
	resumed, latest := &CallsResumed{Calls: ids}, s.LatestRun()
	if latest.Status.Unfinished() {
		return []Event{resumed}
	}
	return []Event{&RunStarted{
		Agent: latest.Agent, AgentVersion: latest.AgentVersion, Model: latest.Model,
		User: latest.User, Token: latest.Token, Inputs: latest.Inputs, Input: Input{IsAutomatic: true},
	}, resumed}
}

// BuildCancelEvents returns the events that cancel the run in progress and every detached
// call. If there is a detached call, no driver may be advancing the run.
func (s *State) BuildCancelEvents() (events []Event) {
	var ids []string
	for _, c := range s.detachedCalls {
		ids = append(ids, c.ID)
	}
	if len(ids) > 0 {
		return append(s.BuildResumeEvents(ids), &CancelRequested{})
	}
	if run := s.LatestRun(); run != nil && run.Status.Unfinished() && !run.IsCancelRequested {
		events = append(events, &CancelRequested{})
	}
	return events
}

// CallsDetached detaches all pending calls of the run in progress. In the model's
// view each gets a provisional result, so the run can continue and end.
type CallsDetached struct {
	Calls []string `json:"calls"`
}

// BuildDetachEvent returns the event for a run of which CanDetachCalls is true.
func (r *Run) BuildDetachEvent() *CallsDetached {
	event := &CallsDetached{}
	for _, c := range r.PendingCalls() {
		event.Calls = append(event.Calls, c.ID)
	}
	return event
}

func (*CallsDetached) Type() string { return "calls.detached" }

func (e *CallsDetached) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	// The zero time skips expiry, which may fall between the driver's check and this record.
	if !run.CanDetachCalls(time.Time{}) || !slices.Equal(e.Calls, run.BuildDetachEvent().Calls) {
		return fmt.Errorf("calls %q are not the pending calls of a run that waits only for approvers", e.Calls)
	}
	for _, c := range run.PendingCalls() {
		c.IsDetached, c.WasDetached = true, true
		s.detachedCalls = append(s.detachedCalls, c)
		run.replaceWithProvisionalCall(c)
	}
	slices.SortFunc(s.detachedCalls, func(a, b *Call) int { return cmp.Compare(a.sequence, b.sequence) })
	run.attachedCalls = nil
	return nil
}

// replaceWithProvisionalCall puts a copy of c, which never changes, in c's latest turn.
func (r *Run) replaceWithProvisionalCall(c *Call) {
	for i, turn := range slices.Backward(r.Turns) {
		if index := slices.Index(turn.Calls, c); index >= 0 {
			r.Turns = slices.Clone(r.Turns) // a copy of the run is a snapshot
			r.Turns[i].Calls = slices.Clone(turn.Calls)
			r.Turns[i].Calls[index] = &Call{
				ID: c.ID, Run: c.Run, ModelProposal: c.ModelProposal, Reply: c.Reply, Tool: c.Tool, RedactedArgs: c.RedactedArgs,
				Status: Pending, IsDetached: true, Result: Result{Text: detachedResultText},
			}
			return
		}
	}
}

// CallsResumed attaches detached calls to the run in progress, ahead of its own pending calls.
// The model sees a notice, and then the calls again with their results.
type CallsResumed struct {
	Calls []string `json:"calls"`
}

func (*CallsResumed) Type() string { return "calls.resumed" }

func (e *CallsResumed) applyTo(s *State, _ time.Time) error {
	if len(e.Calls) == 0 {
		return errors.New("calls is empty")
	}
	run := s.LatestRun()
	turn := Turn{Reply: &ModelReplied{}, IsResumption: true}
	for _, id := range e.Calls {
		c := s.calls[id]
		if c == nil || !c.IsDetached {
			return fmt.Errorf("call %q is not detached", id)
		}
		// A call id is unique within a prompt.
		c.ModelProposal = &model.Call{ID: fmt.Sprintf("%s_%d", c.ID, len(s.Records)), Name: c.ModelProposal.Name, Args: c.ModelProposal.Args}
		c.IsDetached, c.Run = false, run.ID
		if c.Delegation != nil {
			_ = s.updateDelegation(id, func(d *Delegation) { d.Waiting = false }) // it is pending and attached
		}
		s.detachedCalls = slices.DeleteFunc(slices.Clone(s.detachedCalls), func(other *Call) bool { return other == c })
		run.Calls = appendUnique(run.Calls, c)
		turn.Calls, turn.Reply.Parts = append(turn.Calls, c), append(turn.Reply.Parts, model.Part{Call: c.ModelProposal})
	}
	if len(run.Turns) == 1 && run.Input.IsAutomatic {
		run.Turns = nil // the notice replaces the empty input
	}
	run.Turns = append(run.Turns, Turn{Input: &Input{Piped: formatResumeNotice(turn.Calls), IsAutomatic: true}}, turn)
	run.attachedCalls, run.HasAwaitedUser = slices.Concat(turn.Calls, run.PendingCalls()), true
	return nil
}

func formatResumeNotice(calls []*Call) string {
	notice := "[Automatic update, not from the user] The wait for approval has ended. What follows is your earlier call with its outcome, not a new call."
	for _, c := range calls {
		if a := c.Approval; a != nil && a.Decision != nil && !a.Decision.Withdrawn && a.Decision.By.DisplayName() != "" {
			notice += fmt.Sprintf(" The decision was made by %.80q.", a.Decision.By.DisplayName())
			break
		}
	}
	return notice + " Tell the user the outcome."
}

// FindRequest returns the latest message of the user before the reply that proposed call.
func (s *State) FindRequest(call *Call) Input {
	isBeforeReply := false
	for _, run := range slices.Backward(s.Runs) {
		for _, turn := range slices.Backward(run.Turns) {
			if isBeforeReply && turn.Input != nil && !turn.Input.IsAutomatic {
				return *turn.Input
			}
			isBeforeReply = isBeforeReply || turn.Reply == call.Reply
		}
	}
	return Input{}
}
