package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
)

// backfillBatchSize is the number of conversations in one statement of the backfill.
const backfillBatchSize = 200

// backfillAudit derives the audit records of journals stored before format 3. It
// costs one query if there are none. Each batch is committed with its cursor, so
// an interrupted backfill resumes, and nodes that start together need no lock.
func (s *Store) backfillAudit(ctx context.Context) error {
	for done := false; !done; {
		err := s.runWithRetry(ctx, func(ctx context.Context) (err error) {
			done, err = s.backfillBatch(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("build the audit index: %w", err)
		}
	}
	return nil
}

func (s *Store) backfillBatch(ctx context.Context) (done bool, err error) {
	var lastID string
	if err := s.pool.QueryRow(ctx, `select last_id from audit_backfill`).Scan(&lastID); errors.Is(err, pgx.ErrNoRows) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	result, _ := s.pool.Query(ctx, `select `+headColumns+` from heads where id > $1 order by id limit $2`, lastID, backfillBatchSize)
	heads, err := pgx.CollectRows(result, scanHeadRow)
	if err != nil {
		return false, err
	}
	if len(heads) == 0 {
		_, err := s.pool.Exec(ctx, `delete from audit_backfill; analyze audit`)
		return err == nil, err
	}
	var records []journal.AuditRecord
	for _, row := range heads {
		derived, err := s.deriveAuditRecords(ctx, row)
		if err != nil {
			return false, err
		}
		records = append(records, derived...)
	}
	rows, err := s.encodeAuditRows(records)
	if err != nil {
		return false, err
	}
	// If another node has advanced the cursor, this batch is stale and nothing is inserted.
	_, err = s.pool.Exec(ctx, `with advanced as (update audit_backfill set last_id = $2 where last_id = $1 returning 1)
		insert into audit select * from json_populate_recordset(null::audit, $3) where exists (select from advanced)
		on conflict do nothing`, lastID, heads[len(heads)-1].id, rows)
	if err != nil {
		return false, err
	}
	return false, s.CompactRunIndex(ctx)
}

// deriveAuditRecords returns the records of one conversation. Damage is no error.
func (s *Store) deriveAuditRecords(ctx context.Context, row headRow) ([]journal.AuditRecord, error) {
	_, events, err := s.readConversation(ctx, s.pool, row.id, 0)
	switch {
	case errors.Is(err, journal.ErrNotFound): // deleted by a node that has finished the backfill
		return nil, nil
	case errors.Is(err, journal.ErrDamaged):
		s.logger.Warn("a damaged conversation is missing from the audit index", "error", err)
	case err != nil:
		return nil, err
	}
	var head journal.Head
	if decryptJSON(s.ring.NewCipher(row.id), row.associatedData(), row.record, &head) == nil {
		return journal.BackfillAudit(head, events), nil
	}
	return nil, nil
}
