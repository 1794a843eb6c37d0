package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/bridle/bridle/engine/journal"
)

// lockRunIndexSQL serializes the transactions that write run_segments.
const lockRunIndexSQL = `select pg_advisory_xact_lock('run_segments'::regclass::int, 0)`

// selectRunIndexSQL reads changes and then segments, which have no id, in one snapshot. It needs the relations
// "segments" and "changes". The subquery forces an index lookup, whatever the statistics of run_changes say.
const selectRunIndexSQL = `
	select start, null as id, updated, record from segments
	union all
	select created, id, created, (select record from audit a where (a.kind, a.created, a.id) = ('run', c.created, c.id))
	from (select distinct created, id from changes) c
	order by id nulls last, start desc`

func getSegmentAssociatedData(segment journal.RunSegment) []byte {
	return fmt.Appendf(nil, "runs %d %d", segment.Start, segment.Updated)
}

// ReadRunIndex implements journal.RunIndexStore.
func (s *Store) ReadRunIndex(ctx context.Context, since time.Time, maxChanges int, visit journal.RunSegmentVisitor) (changes []journal.RunChange, err error) {
	err = s.runWithRetry(ctx, func(ctx context.Context) (err error) {
		changes, err = s.queryRunIndex(ctx, s.pool, visit, `with segments as (select * from run_segments where updated >= $1),
			changes as (select distinct created, id from run_changes limit nullif($2, 0))`, since.UnixMicro(), maxChanges)
		return err
	})
	return changes, err
}

// queryRunIndex runs selectRunIndexSQL after withClause.
func (s *Store) queryRunIndex(ctx context.Context, db querier, visit journal.RunSegmentVisitor, withClause string, args ...any) (changes []journal.RunChange, err error) {
	var (
		created, updated int64
		id               *string
		encrypted        pgtype.DriverBytes // valid until the next row
		segment          journal.RunSegment
	)
	cipher := s.ring.NewCipher("")
	rows, _ := db.Query(ctx, withClause+selectRunIndexSQL, args...)
	_, err = pgx.ForEachRow(rows, []any{&created, &id, &updated, &encrypted}, func() error {
		if id == nil {
			segment.Start, segment.Updated = created, updated
			err := segment.Decrypt(cipher.SetSubject(journal.RunSegmentSubject), getSegmentAssociatedData(segment), encrypted)
			if err == nil {
				visit(changes, segment)
			}
			return err
		}
		var record journal.AuditRecord
		if row := (auditRow{Kind: journal.AuditRun, Created: created, ID: *id}); decryptJSON(cipher.SetSubject(row.getSubject()), row.associatedData(), encrypted, &record) != nil {
			record = journal.DamagedAuditRecord(journal.AuditQuery{}, *id, time.UnixMicro(created), time.UnixMicro(updated))
		}
		changes = append(changes, journal.RunChange{RunSummary: record.Summarize(), IsDeleted: encrypted == nil})
		return nil
	})
	return changes, err
}

// CompactRunIndex implements journal.RunIndexStore.
func (s *Store) CompactRunIndex(ctx context.Context) (err error) {
	for done := false; !done && err == nil; {
		err = s.runWithRetry(ctx, func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
				done, err = s.compactRunBatch(ctx, tx)
				return err
			})
		})
	}
	return err
}

// compactRunBatch moves up to journal.RunCompactionBatchSize rows of run_changes into segments. A
// concurrent commit inserts a row that it does not delete, so that run stays listed as changed.
func (s *Store) compactRunBatch(ctx context.Context, tx pgx.Tx) (done bool, err error) {
	if _, err := tx.Exec(ctx, lockRunIndexSQL); err != nil {
		return false, err
	}
	if err := tx.QueryRow(ctx, `select count(*) <= $1 from (select from run_changes limit $1 + 1) c`, journal.RunCompactionBatchSize).Scan(&done); err != nil {
		return false, err
	}
	var index journal.RunIndex
	addSegment := func(_ []journal.RunChange, segment journal.RunSegment) {
		index.Segments = append(index.Segments, segment.Clone())
	}
	index.Changes, err = s.queryRunIndex(ctx, tx, addSegment, `with
		changes as (delete from run_changes where ctid = any (array(select ctid from run_changes limit $1)) returning *),
		segments as (delete from run_segments where start = any (array(
			select (select max(start) from run_segments where start <= created) from changes)) returning *)`, journal.RunCompactionBatchSize)
	if err != nil {
		return false, err
	}
	slices.Reverse(index.Segments)
	inserts, cipher := &pgx.Batch{}, s.ring.NewCipher(journal.RunSegmentSubject)
	for _, segment := range index.MergeChanges() {
		inserts.Queue(`insert into run_segments values ($1, $2, $3)`, segment.Start, segment.Updated, segment.Encrypt(cipher, nil, getSegmentAssociatedData(segment)))
	}
	return done, tx.SendBatch(ctx, inserts).Close()
}

// compactRunIndexIfDue counts a commit, and starts a compaction after every journal.RunCompactionInterval.
func (s *Store) compactRunIndexIfDue() {
	if s.commitCount.Add(1)%journal.RunCompactionInterval != 0 || !s.isCompacting.CompareAndSwap(false, true) {
		return
	}
	s.startBackground(func() {
		defer s.isCompacting.Store(false)
		if err := journal.CompactRunIndex(s.lifetime, s); err != nil && !errors.Is(err, journal.ErrClosed) {
			s.logger.Warn("cannot compact the run index", "error", err)
		}
	})
}

// ResetRunIndex implements journal.RunIndexStore.
func (s *Store) ResetRunIndex(ctx context.Context) error {
	return s.execWithRetry(ctx, lockRunIndexSQL+`; delete from run_segments; insert into run_changes select created, id from audit where kind = 'run' order by created`)
}
