package maintenance

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// deleteAuditRecords deletes the audit records that q selects and that
// match accepts. Runs go last, so that a retry still finds their runs.
func deleteAuditRecords(ctx context.Context, store journal.Store, q journal.AuditQuery, match func(journal.AuditRecord) (bool, error)) error {
	for _, q.Kind = range journal.AuditKinds {
		err := journal.ScanAudit(ctx, store, q, func(page []journal.AuditRecord) error {
			var selected []journal.AuditRecord
			for _, record := range page {
				if matches, err := match(record); err != nil {
					return err
				} else if matches {
					selected = append(selected, record)
				}
			}
			if len(selected) == 0 {
				return nil
			}
			return store.DeleteAudit(ctx, selected)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func eraseUserAudit(ctx context.Context, store journal.Store, user string) error {
	return deleteAuditRecords(ctx, store, journal.AuditQuery{User: user}, func(journal.AuditRecord) (bool, error) { return true, nil })
}

// eraseConversationAudit deletes the records of a conversation and of its
// sub-agents. It reports whether the conversation had any.
func eraseConversationAudit(ctx context.Context, store journal.Store, id string) (found bool, err error) {
	runs, _, err := store.ListAudit(ctx, journal.AuditQuery{Kind: journal.AuditRun, Conversation: id})
	if err != nil || len(runs) == 0 || runs[0].Root != "" { // a sub-agent's conversation is erased with its parent
		return false, err
	}
	var users []string
	for _, run := range runs {
		users = append(users, run.User) // empty in a damaged record, which selects all users
	}
	slices.Sort(users)
	for _, user := range slices.Compact(users) {
		err = errors.Join(err, deleteAuditRecords(ctx, store, journal.AuditQuery{User: user}, func(record journal.AuditRecord) (bool, error) {
			return record.Conversation() == id || record.Root != "" && journal.GetConversationID(record.Root) == id, nil
		}))
	}
	return true, err
}

// expireAudit deletes the records that have not changed since a time, unless
// their conversation still exists.
func expireAudit(ctx context.Context, store journal.Store, since time.Time) error {
	deleted := map[string]bool{}
	return deleteAuditRecords(ctx, store, journal.AuditQuery{Until: since.Add(time.Nanosecond)}, func(record journal.AuditRecord) (bool, error) {
		if record.Updated.After(since) {
			return false, nil
		}
		id := record.Conversation()
		if _, checked := deleted[id]; !checked {
			_, err := store.Read(ctx, id, math.MaxInt32) // reads the head and no event
			deleted[id] = errors.Is(err, journal.ErrNotFound)
			if err != nil && !deleted[id] && !errors.Is(err, journal.ErrDamaged) {
				return false, err
			}
		}
		return deleted[id], nil
	})
}
