package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/view"
	"github.com/bridle/bridle/engine/journal"
)

// Settle records what an operator found out about a call whose outcome is
// unknown. The model is told at its next step. It returns the run's id. If the
// conversation is deleted or damaged, only the call's audit record is updated.
func (e *Engine) Settle(ctx context.Context, settled journal.CallSettled) (run string, err error) {
	err = e.conversations.UpdateWithRetry(ctx, settled.Call, func(l *conversation.Locked) error {
		call := l.State().Call(settled.Call)
		if call == nil {
			return apierror.NewNotFound(settled.Call)
		}
		run = call.Run
		switch {
		case call.Settlement != nil && call.Settlement.Happened == settled.Happened:
			return nil
		case call.Status != journal.Unknown:
			return apierror.Newf(ErrStateConflict, "the outcome of %s is not unknown: its status is %s", call.ID, call.Status)
		}
		return l.AppendIfUnchanged(nil, &settled)
	})
	if errors.Is(err, ErrNotFound) || errors.Is(err, journal.ErrDamaged) || errors.Is(err, ErrStateConflict) {
		return e.settleOrphanedCall(ctx, settled, err)
	}
	return run, err
}

// isOrphaned reports whether the journal that record derives from is deleted or damaged.
func (e *Engine) isOrphaned(ctx context.Context, record journal.AuditRecord) (orphaned bool, err error) {
	err = e.conversations.UpdateWithRetry(ctx, record.ID, func(l *conversation.Locked) error {
		orphaned = !l.State().HasAuditRecord(record)
		return nil
	})
	if errors.Is(err, ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
		return true, nil
	}
	return orphaned, err
}

// listRunRecords returns the records of the conversation of runID that existed when call was last updated, the newest first.
func (e *Engine) listRunRecords(ctx context.Context, runID string, call journal.AuditRecord) ([]journal.AuditRecord, error) {
	runs, _, err := e.opts.Store.ListAudit(ctx, journal.AuditQuery{
		Kind: journal.AuditRun, User: call.User, Conversation: journal.GetConversationID(runID), Until: call.Updated.Add(time.Millisecond),
	})
	return slices.DeleteFunc(runs, func(run journal.AuditRecord) bool { return run.Damaged }), err
}

// findRunRecord returns the first of listRunRecords with runID, or ErrNotFound.
func (e *Engine) findRunRecord(ctx context.Context, runID string, call journal.AuditRecord) (journal.AuditRecord, error) {
	runs, err := e.listRunRecords(ctx, runID, call)
	if i := slices.IndexFunc(runs, func(run journal.AuditRecord) bool { return run.ID == runID }); i >= 0 {
		return runs[i], nil
	}
	return journal.AuditRecord{}, cmp.Or(err, apierror.NewNotFound(runID))
}

// listOrphanedRuns returns the runs that have an unknown write and no readable
// journal, each with only those calls. An empty user selects all users.
func (e *Engine) listOrphanedRuns(ctx context.Context, user string) (runs []Run, err error) {
	calls, _, err := e.opts.Store.ListAudit(ctx, journal.AuditQuery{Kind: journal.AuditCall, Status: string(journal.Unknown), User: user})
	if err != nil {
		return nil, err
	}
	indexByID := map[string]int{}
	for _, call := range slices.Backward(calls) {
		// A conversation that fails to load must not fail the list. scanConversations logs it.
		if orphaned, _ := e.isOrphaned(ctx, call); !orphaned || !call.Write {
			continue
		}
		runID := cmp.Or(call.Root, call.Run)
		if _, listed := indexByID[runID]; !listed {
			run, err := e.findRunRecord(ctx, runID, call)
			if errors.Is(err, ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			indexByID[runID], runs = len(runs), append(runs, renderRunRecord(run))
		}
		rendered := Call{ID: call.ID, Tool: call.Tool, Args: call.Args, Status: journal.Unknown, Write: true, Sent: true}
		if call.Root != "" {
			rendered.Agent = call.Agent
		}
		run := &runs[indexByID[runID]]
		run.Calls = append(run.Calls, rendered)
	}
	return runs, nil
}

func renderRunRecord(run journal.AuditRecord) Run {
	return Run{
		ID: run.ID, Conversation: run.Conversation(), Agent: run.Agent, Persona: run.Persona, User: run.User, Workspace: run.Workspace,
		AgentVersion: run.AgentVersion, Model: run.Model, Variant: run.Variant,
		Status: journal.Status(run.Status), Error: run.Error, CreatedAt: run.Created, UpdatedAt: run.Updated,
		Usage:     view.RenderUsage(run.Usage),
		Approvals: []Approval{}, Questions: []Question{}, Connections: []Connection{},
	}
}

// settleOrphanedCall is Settle for a call that only the audit index still has.
// It returns journalErr, the error of settling in the journal, if there is none.
func (e *Engine) settleOrphanedCall(ctx context.Context, settled journal.CallSettled, journalErr error) (runID string, err error) {
	store, conversation := e.opts.Store, journal.GetConversationID(settled.Call)
	release, err := store.Lock(ctx, "settle "+conversation)
	if err != nil {
		return "", err
	}
	defer release()
	calls, _, err := store.ListAudit(ctx, journal.AuditQuery{Kind: journal.AuditCall, Conversation: conversation})
	if err != nil {
		return "", err
	}
	err = journalErr
	for _, call := range calls {
		if call.ID != settled.Call || call.Damaged {
			continue
		}
		switch orphaned, readErr := e.isOrphaned(ctx, call); {
		case readErr != nil:
			return "", readErr
		case !orphaned:
		case call.Status == string(journal.Unknown):
			return call.Run, e.storeSettlement(ctx, call, settled)
		case call.Settled != nil && call.Settled.Happened == settled.Happened:
			runID, err = call.Run, nil
		case err != nil:
			err = apierror.Newf(ErrStateConflict, "the outcome of %s is not unknown: its status is %s", call.ID, call.Status)
		}
	}
	return runID, err
}

// storeSettlement updates the records of call and its runs, and its quotas, as a CallSettled event would.
func (e *Engine) storeSettlement(ctx context.Context, call journal.AuditRecord, settled journal.CallSettled) error {
	runs, err := e.listRunRecords(ctx, call.Run, call)
	if err != nil {
		return err
	}
	call.Status, call.Settled, call.Delivery, call.Updated = string(journal.Errored), &settled, "", journal.Now()
	var releases []journal.QuotaCharge
	if settled.Happened {
		call.Status = string(journal.OK)
	} else {
		call.Quotas = journal.BuildQuotaReleases(call.Quotas)
		releases = slices.DeleteFunc(slices.Clone(call.Quotas), func(c journal.QuotaCharge) bool { return c.Account == "" })
	}
	records := []journal.AuditRecord{call}
	for _, run := range runs {
		isOrigin := !run.Created.After(call.Created) // a detached call was proposed before the run that sent it
		if run.ID != call.Run && (!isOrigin || len(records) == 1) {
			continue
		}
		if run.Updated = call.Updated; call.Write {
			run.UnknownWrites = max(run.UnknownWrites-1, 0)
		}
		if records = append(records, run); isOrigin {
			break
		}
	}
	return e.opts.Store.ReplaceAudit(ctx, records, releases...)
}
