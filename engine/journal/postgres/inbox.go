package postgres

import (
	"bytes"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
)

// listInboxQueuesSQL is a loose index scan: one probe for each distinct write_key between $1 and $2.
const listInboxQueuesSQL = `with recursive queues as (
	(select write_key, created, id, record from audit where write_key > $1 and write_key < $2 order by write_key limit 1)
	union all
	select next.* from queues, lateral (
		select write_key, created, id, record from audit where write_key > queues.write_key and write_key < $2 order by write_key limit 1) next
) select created, id, record from queues`

// ListInboxQueues implements journal.AuditIndex.
func (s *Store) ListInboxQueues(ctx context.Context, scope string) (records []journal.AuditRecord, err error) {
	digest := s.ring.HashInboxKey(journal.InboxKey{Scope: scope})
	lower := digest[:journal.InboxScopeSize]
	upper := slices.Concat(lower, bytes.Repeat([]byte{0xff}, len(digest)))
	err = s.runWithRetry(ctx, func(ctx context.Context) error {
		var encrypted []byte
		row, cipher := auditRow{Kind: journal.AuditInbox}, s.ring.NewCipher("")
		records = nil
		rows, _ := s.pool.Query(ctx, listInboxQueuesSQL, lower, upper)
		_, err := pgx.ForEachRow(rows, []any{&row.Created, &row.ID, &encrypted}, func() error {
			var record journal.AuditRecord
			if decryptJSON(cipher.SetSubject(row.getSubject()), row.associatedData(), encrypted, &record) == nil && record.InboxKey().Scope == scope {
				records = append(records, record)
			}
			return nil
		})
		return err
	})
	return records, err
}
