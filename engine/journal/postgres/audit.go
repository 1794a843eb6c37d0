package postgres

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// auditRow is a row of audit, as json_populate_recordset reads it.
type auditRow struct {
	Kind     journal.AuditKind `json:"kind"`
	Created  int64             `json:"created"`
	ID       string            `json:"id"`
	Updated  int64             `json:"updated"`
	Owner    string            `json:"owner,omitempty"`
	Status   string            `json:"status,omitempty"`
	WriteKey string            `json:"write_key,omitempty"`
	Record   string            `json:"record,omitempty"`
}

// associatedData binds the encrypted record to its primary key.
func (r auditRow) associatedData() []byte {
	return fmt.Appendf(nil, "audit %s %d %s", r.Kind, r.Created, r.ID)
}

func encodeBytea(data []byte) string { return `\x` + hex.EncodeToString(data) }

// getSubject returns the key derivation subject: the minute of creation, so that a scan derives few keys.
func (r auditRow) getSubject() string {
	return fmt.Sprint("\x00audit ", r.Created/time.Minute.Microseconds())
}

func (s *Store) encodeAuditRows(records []journal.AuditRecord) ([]byte, error) {
	rows, cipher := make([]auditRow, len(records)), s.ring.NewCipher("")
	for i, record := range records {
		plaintext, err := jsonvalue.Encode(record)
		if err != nil {
			return nil, fmt.Errorf("encoding the audit record of %s: %w", record.ID, err)
		}
		row := auditRow{
			Kind: record.Kind, Created: record.Created.UnixMicro(), ID: record.ID, Updated: record.Updated.UnixMicro(),
			Owner: encodeBytea(s.hashName("user", record.User)), Status: encodeBytea(s.hashName("status", record.Status)),
		}
		if key := record.WriteKey(); key != "" {
			row.WriteKey = encodeBytea(s.hashName("write", key))
		} else if record.Inbox != nil {
			digest := s.ring.HashInboxKey(record.InboxKey())
			row.WriteKey = encodeBytea(digest[:])
		}
		row.Record = encodeBytea(cipher.SetSubject(row.getSubject()).Encrypt(nil, row.associatedData(), plaintext))
		rows[i] = row
	}
	return json.Marshal(rows)
}

// ListAudit implements journal.AuditIndex.
func (s *Store) ListAudit(ctx context.Context, q journal.AuditQuery) (records []journal.AuditRecord, next string, err error) {
	err = s.runWithRetry(ctx, func(ctx context.Context) (err error) {
		records, next, err = s.listAudit(ctx, s.pool, q)
		return err
	})
	return records, next, err
}

func (s *Store) listAudit(ctx context.Context, db querier, q journal.AuditQuery) (records []journal.AuditRecord, next string, err error) {
	if !isValidText(q.Conversation) {
		return nil, "", nil
	}
	sql, args, err := s.buildAuditQuery(q)
	if err != nil {
		return nil, "", err
	}
	var encrypted []byte
	var last auditRow
	row, cipher, rowCount := auditRow{Kind: q.Kind}, s.ring.NewCipher(""), 0
	rows, _ := db.Query(ctx, sql, args...)
	_, err = pgx.ForEachRow(rows, []any{&row.Created, &row.ID, &row.Updated, &encrypted}, func() error {
		rowCount++
		if q.Limit > 0 && rowCount > q.Limit {
			next = encodeCursor(last.Created, last.ID)
			return nil
		}
		last = row
		var record journal.AuditRecord
		if decryptJSON(cipher.SetSubject(row.getSubject()), row.associatedData(), encrypted, &record) != nil {
			records = append(records, journal.DamagedAuditRecord(q, row.ID, time.UnixMicro(row.Created).UTC(), time.UnixMicro(row.Updated).UTC()))
		} else if q.Matches(record) { // the other columns are not authenticated
			records = append(records, record)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return records, next, nil
}

func (s *Store) buildAuditQuery(q journal.AuditQuery) (sql string, args []any, err error) {
	where, args := "kind = $1", []any{string(q.Kind), int64(math.MaxInt64)}
	if q.Limit > 0 {
		args[1] = q.Limit + 1
	}
	addCondition := func(format string, value any) {
		args = append(args, value)
		where += fmt.Sprintf(" and "+format, len(args))
	}
	if q.Cursor != "" {
		created, id, err := decodeCursor(q.Cursor)
		if err != nil {
			return "", nil, err
		}
		args = append(args, created, id)
		where += " and (created, id) < ($3, $4)"
	}
	if !q.Since.IsZero() {
		// "+ 0" keeps the planner from scanning the primary key for the minimum.
		addCondition(`updated >= $%[1]d and created >= least($%[1]d - 3600000000,
			(select min(created + 0) from audit where kind = $1 and updated - created >= 3600000000 and updated >= $%[1]d))`, q.Since.UnixMicro())
	}
	if !q.Until.IsZero() {
		addCondition("created < $%d", q.Until.Add(time.Microsecond-1).UnixMicro())
	}
	if q.User != "" {
		addCondition("owner = $%d", s.hashName("user", q.User))
	}
	if q.Status != "" {
		addCondition("status = $%d", s.hashName("status", q.Status))
	}
	if q.Inbox != (journal.InboxKey{}) {
		digest := s.ring.HashInboxKey(q.Inbox)
		addCondition("write_key = $%d", digest[:])
	}
	if q.WriteKey != "" {
		addCondition("write_key = $%d", s.hashName("write", q.WriteKey))
	}
	if q.Conversation != "" {
		addCondition("'conv_' || split_part(id, '_', 2) = $%d", q.Conversation) // journal.GetConversationID
	}
	return "select created, id, updated, record from audit where " + where + " order by created desc, id desc limit $2", args, nil
}

// InsertAudit implements journal.AuditIndex.
func (s *Store) InsertAudit(ctx context.Context, record journal.AuditRecord) error {
	rows, err := s.encodeAuditRows([]journal.AuditRecord{record})
	if err != nil {
		return err
	}
	return s.execWithRetry(ctx, `insert into audit select * from json_populate_recordset(null::audit, $1) on conflict do nothing`, rows)
}

// ReplaceAudit implements journal.AuditIndex.
func (s *Store) ReplaceAudit(ctx context.Context, records []journal.AuditRecord, releases ...journal.QuotaCharge) error {
	rows, err := s.encodeAuditRows(records)
	if err != nil {
		return err
	}
	quotas, err := s.encodeQuotaCharges(releases)
	if err != nil {
		return err
	}
	// A retry finds its own ciphertext, so it replaces and releases nothing.
	return s.execWithRetry(ctx, `with replaced as (
		update audit a set updated = n.updated, owner = n.owner, status = n.status, write_key = n.write_key, record = n.record
		from json_populate_recordset(null::audit, $1) n where (a.kind, a.created, a.id) = (n.kind, n.created, n.id) and a.record <> n.record returning 1)
		select charge_quotas($2) where exists (select from replaced)`, rows, quotas)
}

// DeleteAudit implements journal.AuditIndex.
func (s *Store) DeleteAudit(ctx context.Context, records []journal.AuditRecord) error {
	keys := make([]auditRow, len(records))
	for i, record := range records {
		keys[i] = auditRow{Kind: record.Kind, Created: record.Created.UnixMicro(), ID: record.ID}
	}
	rows, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	return s.execWithRetry(ctx, `delete from audit a using json_populate_recordset(null::audit, $1) n
		where (a.kind, a.created, a.id) = (n.kind, n.created, n.id)`, rows)
}
