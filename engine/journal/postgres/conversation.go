package postgres

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
)

// headRow is a row of heads. The other columns are authenticated as the record's associated data.
type headRow struct {
	id         string
	eventCount int
	owner      []byte
	updated    int64
	unfinished bool
	record     []byte
}

const headColumns = "id, events, owner, updated, unfinished, record"

func (h *headRow) listScanTargets() []any {
	return []any{&h.id, &h.eventCount, &h.owner, &h.updated, &h.unfinished, &h.record}
}

func scanHeadRow(row pgx.CollectableRow) (head headRow, err error) {
	err = row.Scan(head.listScanTargets()...)
	return head, err
}

func (h *headRow) associatedData() []byte {
	return fmt.Appendf(nil, "head %d %x %d %t", h.eventCount, h.owner, h.updated, h.unfinished)
}

func encodeEventPosition(position int) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(position))
}

func (s *Store) hashName(kind, name string) []byte {
	digest := s.ring.Hash(kind, name)
	return digest[:]
}

func decryptJSON(cipher *journal.Cipher, associatedData, record []byte, into any) error {
	plaintext, err := cipher.Decrypt(associatedData, record)
	if err != nil {
		return err
	}
	return json.Unmarshal(plaintext, into)
}

func (s *Store) encryptCommit(c journal.Commit) (head headRow, records [][]byte, err error) {
	if err := c.Validate(); err != nil {
		return head, nil, err
	}
	plaintext, err := json.Marshal(c.Head)
	cipher := s.ring.NewCipher(c.Head.ID)
	head = headRow{c.Head.ID, c.After + len(c.Events), s.hashName("user", c.Head.User), c.Head.Updated.UnixMicro(), c.Head.Status.Unfinished(), nil}
	head.record, records = cipher.Encrypt(nil, head.associatedData(), plaintext), make([][]byte, len(c.Events))
	for i, event := range c.Events {
		records[i] = cipher.Encrypt(nil, encodeEventPosition(c.After+i), event)
	}
	return head, records, err
}

// needsTimer reports whether a run waits for a person until a deadline, which River schedules.
func needsTimer(head journal.Head) bool { return head.Status == journal.Waiting && !head.Due.IsZero() }

// getWakeTime returns the time from which any other unfinished run needs a node.
func getWakeTime(head journal.Head) *time.Time {
	if !head.Status.Unfinished() || needsTimer(head) {
		return nil
	}
	return &head.Due
}

const appendSQL = `select append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`

// Append implements journal.Store. If the connection is lost it retries, which
// detects whether the commit was applied. After journal.ErrUnavailable that is unknown.
func (s *Store) Append(ctx context.Context, c journal.Commit) error {
	head, records, err := s.encryptCommit(c)
	if err != nil {
		return err
	}
	charges, err := s.encodeCharges(c.Charges)
	if err != nil {
		return err
	}
	audit, err := s.encodeAuditRows(c.Audit)
	if err != nil {
		return err
	}
	quotas, err := s.encodeQuotaCharges(c.Quotas)
	if err != nil {
		return err
	}
	args := []any{head.id, c.After, records, head.owner, head.updated, head.unfinished, getWakeTime(c.Head), head.record, charges, audit, quotas}
	sql, args := s.buildAppendStatement(c, args)
	defer s.compactRunIndexIfDue()
	var stored bool
	err = s.runWithRetry(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		if needsTimer(c.Head) {
			stored, err = s.appendWithTimer(ctx, newTimerJob(c.Head, head.eventCount), sql, args)
			return err
		}
		return s.pool.QueryRow(ctx, sql, args...).Scan(&stored)
	})
	if err == nil && !stored {
		return journal.ErrConflict
	}
	if getSQLState(err) == codeOverQuota {
		return journal.ErrOverQuota
	}
	return convertBudgetError(err, c.Charges)
}

// appendWithTimer sends the append and COMMIT together, so that no row stays
// locked while the server waits for this node. The timer of an append that
// conflicts is kept: at worst it resumes a run needlessly.
func (s *Store) appendWithTimer(ctx context.Context, t timerJob, sql string, args []any) (stored bool, err error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	tx, err := conn.Begin(ctx)
	if err != nil {
		return false, err
	}
	if _, err = s.jobs.InsertTx(ctx, tx, t, nil); err == nil {
		var batch pgx.Batch
		batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&stored) })
		batch.Queue("commit")
		err = tx.SendBatch(ctx, &batch).Close()
	}
	if err != nil {
		_ = tx.Rollback(ctx) // if this fails, the pool drops the connection
	}
	return stored, err
}

// isValidText reports whether PostgreSQL accepts id as a value of type text.
func isValidText(id string) bool { return utf8.ValidString(id) && !strings.ContainsRune(id, 0) }

// Read implements journal.Store.
func (s *Store) Read(ctx context.Context, conversation string, after int) (events [][]byte, err error) {
	err = s.runWithRetry(ctx, func(ctx context.Context) (err error) {
		_, events, err = s.readConversation(ctx, s.pool, conversation, max(after, 0))
		return err
	})
	return events, err
}

// readConversation returns the JSON of a head, and the events.
func (s *Store) readConversation(ctx context.Context, db querier, id string, after int) (head []byte, events [][]byte, err error) {
	if !isValidText(id) {
		return nil, nil, journal.ErrNotFound
	}
	var h headRow
	err = db.QueryRow(ctx, `select `+headColumns+`,
		array(select e.record from events e where conversation = $1 and position >= $2 order by position)
		from heads where id = $1`, id, after).Scan(append(h.listScanTargets(), &events)...)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil, journal.ErrNotFound
	} else if err != nil {
		return nil, nil, err
	}
	cipher := s.ring.NewCipher(id)
	if head, err = cipher.Decrypt(h.associatedData(), h.record); err != nil {
		return nil, nil, journal.WrapDamageError(id, "its head", err)
	}
	if len(events) != max(h.eventCount-after, 0) {
		return nil, nil, journal.WrapDamageError(id, "the number of its events", journal.ErrDamaged)
	}
	for i, record := range events {
		if events[i], err = cipher.Decrypt(encodeEventPosition(after+i), record); err != nil {
			return nil, nil, journal.WrapDamageError(id, fmt.Sprint("event ", after+i), err)
		}
	}
	return head, events, nil
}

// Delete implements journal.Store. A second statement deletes the events, so that
// it sees those of an append that the first had to wait for.
func (s *Store) Delete(ctx context.Context, conversation string) error {
	if !isValidText(conversation) {
		return journal.ErrNotFound
	}
	return s.runWithRetry(ctx, func(ctx context.Context) error {
		var batch pgx.Batch
		batch.Queue(`delete from heads where id = $1 returning id`, conversation).QueryRow(func(row pgx.Row) error { return row.Scan(nil) })
		batch.Queue(`delete from events where conversation = $1`, conversation)
		batch.Queue(`delete from blobs where conversation = $1`, conversation)
		err := s.pool.SendBatch(ctx, &batch).Close()
		if errors.Is(err, pgx.ErrNoRows) {
			return journal.ErrNotFound
		}
		return err
	})
}
