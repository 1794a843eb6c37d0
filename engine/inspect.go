package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/view"
	"github.com/bridle/bridle/engine/journal"
)

// RunDetails is a run as an operator sees it.
type RunDetails struct {
	Run   Run          `json:"run"`
	Root  string       `json:"root,omitempty"` // of a sub-agent's run: the one that the user started
	Steps []event.Step `json:"steps"`          // those of a sub-agent follow the call that delegated to it

	// Conversation is nil if the journal is deleted or damaged. Steps then has only the calls in the audit index.
	Conversation *Conversation `json:"conversation,omitempty"`
}

// FindAuditRecord returns the audit record of the run or call with this id, or ErrNotFound.
// It falls back on the audit index if the journal is deleted or damaged, and then isOrphaned is true.
func (e *Engine) FindAuditRecord(ctx context.Context, kind journal.AuditKind, id string) (record journal.AuditRecord, isOrphaned bool, err error) {
	var records []journal.AuditRecord
	isMatch := func(record journal.AuditRecord) bool {
		return record.Kind == kind && record.ID == id && !record.Damaged
	}
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		records = state.AuditTrail()
		return nil
	})
	isOrphaned = errors.Is(err, ErrNotFound) || errors.Is(err, journal.ErrDamaged) || err == nil && !slices.ContainsFunc(records, isMatch)
	if isOrphaned {
		records, _, err = e.opts.Store.ListAudit(ctx, journal.AuditQuery{Kind: kind, Conversation: journal.GetConversationID(id)})
	}
	if index := slices.IndexFunc(records, isMatch); index >= 0 {
		return records[index], isOrphaned, nil
	}
	return record, false, cmp.Or(err, apierror.NewNotFound(id))
}

// InspectRun returns the run with its timeline and its conversation.
func (e *Engine) InspectRun(ctx context.Context, runID string) (details RunDetails, err error) {
	record, isOrphaned, err := e.FindAuditRecord(ctx, journal.AuditRun, runID)
	if err != nil {
		return details, err
	}
	if isOrphaned {
		return e.inspectOrphanedRun(ctx, record)
	}
	details.Root = record.Root
	if details.Run, details.Steps, err = e.listSteps(ctx, runID, func(state *journal.State) *journal.Run { return state.FindRun(runID) }); err != nil {
		return details, err
	}
	err = e.conversations.View(ctx, runID, func(state *journal.State) error {
		runs := state.Branch
		if run := state.FindRun(runID); run != nil && run.IsReplaced { // show the conversation as it was before the edit
			runs = run.ListBranch()
		}
		details.Conversation = &Conversation{Head: state.Head(), Messages: e.renderer.RenderTranscript(state, runs)}
		for _, run := range runs {
			details.Conversation.Runs = append(details.Conversation.Runs, e.renderer.RenderRun(state, run))
		}
		return nil
	})
	return details, err
}

// listSteps returns the run that selectRun finds in the conversation that contains id, and its steps with those of its sub-agents.
func (e *Engine) listSteps(ctx context.Context, id string, selectRun func(*journal.State) *journal.Run) (rendered Run, steps []event.Step, err error) {
	var ownSteps []event.Step
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		run := selectRun(state)
		if run == nil {
			return apierror.NewNotFound(id)
		}
		rendered, ownSteps = e.renderer.RenderRun(state, run), e.renderer.RenderSteps(state, run)
		return nil
	})
	for _, step := range ownSteps {
		steps = append(steps, step)
		if step.SubagentConversation == "" {
			continue
		}
		child, childSteps, err := e.listSteps(ctx, step.SubagentConversation, func(state *journal.State) *journal.Run { return state.FindRunByKey(step.Call.ID) })
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, journal.ErrDamaged) {
			return rendered, nil, err
		}
		steps[len(steps)-1].SubagentRun = child.ID
		for _, childStep := range childSteps {
			childStep.Agent = cmp.Or(childStep.Agent, child.Agent)
			steps = append(steps, childStep)
		}
	}
	return rendered, steps, err
}

func (e *Engine) inspectOrphanedRun(ctx context.Context, run journal.AuditRecord) (RunDetails, error) {
	details := RunDetails{Run: renderRunRecord(run), Root: run.Root, Steps: []event.Step{}}
	details.Run.Calls = []Call{}
	calls, _, err := e.opts.Store.ListAudit(ctx, journal.AuditQuery{Kind: journal.AuditCall, User: run.User, Since: run.Created, Until: run.Updated.Add(time.Millisecond)})
	for _, call := range slices.Backward(calls) {
		if call.Run != run.ID && call.Root != run.ID {
			continue
		}
		for _, step := range view.RenderAuditSteps(call) {
			if call.Run != run.ID {
				step.Agent = call.Agent
			}
			details.Steps = append(details.Steps, step)
		}
	}
	return details, err
}
