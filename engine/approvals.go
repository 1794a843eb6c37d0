package engine

import (
	"context"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/driver"
	"github.com/bridle/bridle/engine/internal/view"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

const maxReasonBytes = 4 << 10

// Decision is a person's decision on an approval.
type Decision struct {
	Approval string
	Approve  bool
	Withdraw bool // the requester takes the request back; Approve must be false
	By       spec.User
	Reason   string
	Token    string // By's bearer token; it replaces the run's if By is the run's user

	Always    bool // for this tool, for the rest of the conversation; only if the approval has CanApproveForConversation
	InAdvance bool // made before the approval was seen, as by --approve; forbidden if the approval has RequiresManualDecision
}

// Decide stores d, and returns the id of the run that acts on it: for a detached call, the
// conversation's latest. It is idempotent. It fails with ErrStateConflict if the approval
// has another decision, or is no longer pending.
func (e *Engine) Decide(ctx context.Context, d Decision) (runID string, err error) {
	check, isPending := e.scheduler.NewApproverCheck(d.By), false
	err = check.WithLockedConversationAndLookups(ctx, d.Approval, func(l *conversation.Locked) error {
		state := l.State()
		approval := state.Approval(d.Approval)
		if approval == nil {
			return apierror.NewNotFound(d.Approval)
		}
		agent, err := e.opts.Agents(state.LatestRun().Agent)
		if err != nil {
			return err
		}
		switch {
		case d.Withdraw && !isOwner(state, d.By):
			return apierror.Newf(ErrNotFound, "%s is not a request of %s", approval.ID, d.By.ID)
		case !d.Withdraw && !check.MayDecide(agent, state, approval):
			if isOwner(state, d.By) {
				return apierror.Newf(ErrForbidden, "the agent's rules do not let %s decide %s; it needs another approver", d.By.ID, approval.ID)
			}
			return apierror.Newf(ErrNotFound, "%s is not an approval that %s may decide", approval.ID, d.By.ID)
		}
		call := state.Call(approval.Call)
		runID, isPending = state.GetRootRunID(call), call.Status == journal.Pending
		decided := &journal.ApprovalDecided{ID: approval.ID, Approve: d.Approve, Withdrawn: d.Withdraw, By: d.By, Reason: d.Reason, InAdvance: d.InAdvance, Always: d.Always}
		if approval.Decision != nil && approval.Decision.Verb() == decided.Verb() {
			if state.Head().Status == journal.Running {
				return e.scheduler.AppendAndResumeRun(l) // the process that stored the decision may have crashed
			}
			return nil
		}
		if err := validateDecision(state, approval, d); err != nil {
			return err
		}
		if isOwner(state, d.By) && agent.Spec.NeedsToken() {
			decided.Token = d.Token
		}
		return e.scheduler.AppendAndResumeRun(l, decided)
	})
	if err != nil || !isPending {
		return runID, err
	}
	return e.getLatestRunID(ctx, runID)
}

// getLatestRunID returns the id of the latest run of the conversation that contains id.
func (e *Engine) getLatestRunID(ctx context.Context, id string) (runID string, err error) {
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		runID = state.Head().Run
		return nil
	})
	return runID, err
}

func validateDecision(state *journal.State, approval *journal.Approval, d Decision) error {
	switch {
	case d.Withdraw && d.Approve:
		return apierror.Newf(ErrInvalid, "a decision cannot set both Withdraw and Approve")
	case approval.IsApproved():
		return apierror.Newf(ErrStateConflict, "%s was approved already", approval.ID)
	case approval.Decision != nil && approval.Decision.Withdrawn:
		return apierror.Newf(ErrStateConflict, "%s was withdrawn by the requester", approval.ID)
	case approval.Decision != nil:
		return apierror.Newf(ErrStateConflict, "%s was rejected already", approval.ID)
	case !journal.Now().Before(approval.ExpiresAt):
		return apierror.Newf(ErrStateConflict, "%s has expired, and nothing was done", approval.ID)
	case state.LatestRun().IsCancelRequested && !state.Call(approval.Call).IsDetached || !slices.Contains(state.PendingApprovals(), approval):
		return apierror.Newf(ErrStateConflict, "%s is no longer pending", approval.ID)
	case d.InAdvance && approval.RequiresManualDecision:
		return apierror.Newf(ErrForbidden, "%s needs a person who has seen it", approval.ID)
	case d.Always && (!d.Approve || !approval.CanApproveForConversation):
		return apierror.Newf(ErrInvalid, "%s cannot be decided for the rest of the conversation", approval.ID)
	case len(d.Reason) > maxReasonBytes:
		return apierror.Newf(ErrTooLarge, "the reason is longer than %d bytes", maxReasonBytes)
	}
	return nil
}

// Approvals lists the pending approvals that approver may decide, or all of them if
// approver is nil. It reads pages until it has limit approvals, or all if limit is 0.
func (e *Engine) Approvals(ctx context.Context, approver *spec.User, cursor string, limit int) (approvals []Approval, nextCursor string, err error) {
	if approver != nil {
		return e.ListInbox(ctx, InboxQuery{Approver: *approver, Cursor: cursor, Limit: limit})
	}
	collectApprovals := func(l *conversation.Locked) {
		for _, approval := range l.State().PendingApprovals() {
			if journal.Now().Before(approval.ExpiresAt) {
				approvals = append(approvals, view.RenderApproval(l.State(), approval.ApprovalRequested))
			}
		}
	}
	for nextCursor = cursor; ; {
		query := journal.Query{Unfinished: true, Cursor: nextCursor, Limit: limit}
		nextCursor, err = e.scanConversations(ctx, query, func(h journal.Head) bool { return h.Approvals > 0 }, collectApprovals)
		if err != nil || nextCursor == "" || len(approvals) >= limit {
			return approvals, nextCursor, err
		}
	}
}

// Approval returns a pending approval, if approver may decide it.
func (e *Engine) Approval(ctx context.Context, id string, approver spec.User) (rendered Approval, err error) {
	check := e.scheduler.NewApproverCheck(approver)
	err = check.WithLockedConversationAndLookups(ctx, id, func(l *conversation.Locked) error {
		state := l.State()
		approval := state.Approval(id)
		if approval == nil || !slices.Contains(state.PendingApprovals(), approval) || !e.mayDecide(check, state, approval) {
			return apierror.NewNotFound(id)
		}
		rendered = view.RenderApproval(state, approval.ApprovalRequested)
		if approval.Delegated {
			rendered.Condition = approval.Condition
		}
		return nil
	})
	return rendered, err
}

func (e *Engine) mayDecide(check *driver.ApproverCheck, state *journal.State, approval *journal.Approval) bool {
	if e.opts.Agents == nil {
		return false
	}
	agent, err := e.opts.Agents(state.LatestRun().Agent)
	return err == nil && agent != nil && check.MayDecide(agent, state, approval)
}
