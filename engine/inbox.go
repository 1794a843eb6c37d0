package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/view"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/spec"
)

const (
	inboxBatchSize           = 64
	maxConcurrentInboxChecks = 8 // each may make lookups
)

// InboxQuery selects approvals that Approver may decide, or could have decided.
type InboxQuery struct {
	Approver  spec.User
	Workspace string // if set, only its approvals and those of no workspace
	Closed    bool   // the history, in place of the pending approvals
	Cursor    string
	Limit     int // 0: all
}

// ListInbox returns a page of approvals, the most recently proposed first. The index only
// narrows the candidates: each one that is returned has passed `by` in its conversation,
// or is in the history because the approver decided it.
func (e *Engine) ListInbox(ctx context.Context, q InboxQuery) (approvals []Approval, nextCursor string, err error) {
	queues, err := e.openInboxQueues(ctx, q)
	if err != nil {
		return nil, "", err
	}
	for {
		batchSize := inboxBatchSize
		if q.Limit > 0 {
			batchSize = min(batchSize, q.Limit-len(approvals))
		}
		candidates, hasMore, err := queues.takeNewest(ctx, batchSize)
		if err != nil {
			return nil, "", err
		}
		visible, err := e.renderVisibleApprovals(ctx, q, candidates)
		approvals = append(approvals, visible...)
		switch {
		case err != nil:
			return nil, "", err
		case !hasMore:
			return approvals, "", nil
		case len(approvals) == q.Limit && q.Limit > 0:
			last := candidates[len(candidates)-1]
			return approvals, fmt.Sprintf("%d-%s", last.Created.UnixMilli(), last.ID), nil
		}
	}
}

// GetClosedApproval returns the entry for an approval in approver's history.
func (e *Engine) GetClosedApproval(ctx context.Context, id string, approver spec.User) (Approval, error) {
	var record journal.AuditRecord
	err := e.conversations.View(ctx, id, func(state *journal.State) error {
		var isFound bool
		record, isFound = state.FindInboxRecord(id)
		if !isFound || !record.Inbox.Closed || !isWorkspaceMember(approver, record.Workspace) || !record.Inbox.Delegated && !isOwner(state, approver) {
			return apierror.NewNotFound(id)
		}
		return nil
	})
	if err != nil {
		return Approval{}, err
	}
	return e.renderInboxRecord(ctx, record, approver)
}

// inboxQueues merges the records of several queues.
type inboxQueues struct {
	index   journal.AuditIndex
	readers []*inboxQueueReader
	after   journal.AuditRecord // the position of InboxQuery.Cursor; it has no ID on the first page
}

type inboxQueueReader struct {
	query    journal.AuditQuery
	buffered []journal.AuditRecord
	isAtEnd  bool
}

// openInboxQueues returns the queues in which the approver might decide something.
func (e *Engine) openInboxQueues(ctx context.Context, q InboxQuery) (*inboxQueues, error) {
	queues, query := &inboxQueues{index: e.opts.Store}, journal.AuditQuery{Kind: journal.AuditInbox, Limit: inboxBatchSize}
	if q.Cursor != "" {
		millis, id, _ := strings.Cut(q.Cursor, "-")
		created, err := strconv.ParseInt(millis, 10, 64)
		if err != nil || id == "" {
			return nil, journal.ErrCursor
		}
		queues.after, query.Until = journal.AuditRecord{ID: id, Created: time.UnixMilli(created)}, time.UnixMilli(created+1)
	}
	isSelected := func(workspace string) bool {
		return isWorkspaceMember(q.Approver, workspace) && (workspace == "" || q.Workspace == "" || workspace == q.Workspace)
	}
	scopes := []string{journal.GetUserInboxScope(q.Approver.ID, q.Closed)}
	for _, workspace := range slices.Compact(slices.Sorted(slices.Values(append([]string{""}, q.Approver.Workspaces...)))) {
		if isSelected(workspace) {
			scopes = append(scopes, journal.GetWorkspaceInboxScope(workspace, q.Closed))
		}
	}
	for _, scope := range scopes {
		samples, err := e.opts.Store.ListInboxQueues(ctx, scope)
		if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			if isSelected(sample.Workspace) && (!sample.Inbox.Delegated || policy.MightDecide(e.LoadSpec(sample.Inbox.Agent), sample, q.Approver)) {
				query.Inbox = sample.InboxKey()
				queues.readers = append(queues.readers, &inboxQueueReader{query: query})
			}
		}
	}
	return queues, nil
}

// compareInboxRecords is the order of AuditIndex.ListAudit.
func compareInboxRecords(a, b journal.AuditRecord) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID))
}

// takeNewest removes up to count records.
func (q *inboxQueues) takeNewest(ctx context.Context, count int) (records []journal.AuditRecord, hasMore bool, err error) {
	for {
		var newest *inboxQueueReader
		for _, r := range q.readers {
			for len(r.buffered) == 0 && !r.isAtEnd {
				if r.buffered, r.query.Cursor, err = q.index.ListAudit(ctx, r.query); err != nil {
					return nil, false, err
				}
				r.isAtEnd = r.query.Cursor == ""
				r.buffered = slices.DeleteFunc(r.buffered, func(record journal.AuditRecord) bool {
					return record.Damaged || q.after.ID != "" && compareInboxRecords(record, q.after) <= 0
				})
			}
			if len(r.buffered) > 0 && (newest == nil || compareInboxRecords(r.buffered[0], newest.buffered[0]) < 0) {
				newest = r
			}
		}
		if newest == nil || len(records) == count {
			return records, newest != nil, nil
		}
		records, newest.buffered = append(records, newest.buffered[0]), newest.buffered[1:]
	}
}

// renderVisibleApprovals omits the candidates that q.Approver may not see. Calls of
// one reply are put in the model's order, in which they are sent.
func (e *Engine) renderVisibleApprovals(ctx context.Context, q InboxQuery, candidates []journal.AuditRecord) ([]Approval, error) {
	candidates = slices.SortedFunc(slices.Values(candidates), func(a, b journal.AuditRecord) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
	})
	approvals := make([]Approval, len(candidates))
	var group errgroup.Group
	group.SetLimit(maxConcurrentInboxChecks)
	for i, record := range candidates {
		group.Go(func() (err error) {
			approvals[i], err = e.renderInboxRecord(ctx, record, q.Approver)
			if errors.Is(err, ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(approvals, func(a Approval) bool { return a.ID == "" }), err
}

func (e *Engine) renderInboxRecord(ctx context.Context, record journal.AuditRecord, approver spec.User) (Approval, error) {
	approval := record.Approvals[0]
	switch {
	case !record.Inbox.Closed && !journal.Now().Before(record.Inbox.ExpiresAt):
		return Approval{}, ErrNotFound
	case !record.Inbox.Closed:
		return e.Approval(ctx, approval.ID, approver)
	case !record.Inbox.Delegated, approval.By == approver.ID && approval.Decision != "withdraw": // even if its conversation was deleted
		return view.RenderClosedApproval(record), nil
	}
	check := e.scheduler.NewApproverCheck(approver)
	err := check.WithLockedConversationAndLookups(ctx, approval.ID, func(l *conversation.Locked) error {
		if stored := l.State().Approval(approval.ID); stored == nil || !l.State().HasAuditRecord(record) || !e.mayDecide(check, l.State(), stored) {
			return apierror.NewNotFound(approval.ID)
		}
		return nil
	})
	if err != nil {
		return Approval{}, err
	}
	return view.RenderClosedApproval(record), nil
}
