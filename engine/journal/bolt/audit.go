package bolt

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// ListAudit implements journal.AuditIndex. A cursor is the key of a page's last
// record, without its kind.
func (s *Store) ListAudit(_ context.Context, q journal.AuditQuery) (records []journal.AuditRecord, next string, err error) {
	upper, err := getUpperBound(q)
	if err != nil {
		return nil, "", err
	}
	bucket, prefix := s.chooseAuditIndex(q)
	err = s.runReadOnly(func(tx *bbolt.Tx) error {
		var last []byte
		rows, cipher := tx.Bucket([]byte(auditBucket)), s.ring.NewCipher("")
		lower, cursor := slices.Concat(prefix, getLowerBound(tx, q)), tx.Bucket([]byte(bucket)).Cursor()
		for key, value := seekBefore(cursor, slices.Concat(prefix, upper)); bytes.Compare(key, lower) >= 0; key, value = cursor.Prev() {
			key = key[len(prefix):]
			if prefix != nil {
				value = rows.Get(key)
			}
			record, ok := readAuditRecord(cipher, q, auditRow{key, value})
			if !ok {
				continue
			}
			if q.Limit > 0 && len(records) == q.Limit {
				next = base64.RawURLEncoding.EncodeToString(last[1:])
				break
			}
			records, last = append(records, record), key
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return records, next, nil
}

// chooseAuditIndex returns the bucket and key prefix of the most selective index for q.
func (s *Store) chooseAuditIndex(q journal.AuditQuery) (bucket string, prefix []byte) {
	var digest journal.Digest
	switch {
	case q.Inbox != journal.InboxKey{}:
		prefix, digest = []byte{writeIndex}, s.ring.HashInboxKey(q.Inbox)
	case q.WriteKey != "":
		prefix, digest = []byte{writeIndex}, s.ring.Hash("write", q.WriteKey)
	case q.User != "":
		prefix, digest = []byte{userIndex}, s.ring.Hash("user", q.User)
	case isIndexedStatus(q.Status):
		prefix, digest = []byte{statusIndex}, s.ring.Hash("status", q.Status)
	default:
		return auditBucket, nil
	}
	return auditIndexBucket, append(prefix, digest[:]...)
}

// getUpperBound returns a key of auditBucket that is greater than all that q selects.
func getUpperBound(q journal.AuditQuery) ([]byte, error) {
	upper := buildAuditKey(q.Kind, q.Until, "")
	if q.Until.IsZero() {
		upper = append(upper[:1], 0xff)
	}
	if q.Cursor == "" {
		return upper, nil
	}
	cursor, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(cursor) <= timestampSize {
		return nil, journal.ErrCursor
	}
	return slices.MinFunc([][]byte{upper, slices.Concat(upper[:1], cursor)}, bytes.Compare), nil
}

// getLowerBound returns a key of auditBucket that is not greater than any that q selects.
func getLowerBound(tx *bbolt.Tx, q journal.AuditQuery) []byte {
	lower, since := buildAuditKey(q.Kind, q.Since.Add(-longLivedAge), ""), encodeTimestamp(q.Since)
	if q.Since.IsZero() {
		return lower[:1]
	}
	cursor := tx.Bucket([]byte(auditIndexBucket)).Cursor()
	for entry, _ := cursor.Seek(append([]byte{longLivedIndex}, since[:]...)); len(entry) > 1+timestampSize && entry[0] == longLivedIndex; entry, _ = cursor.Next() {
		if key := entry[1+timestampSize:]; key[0] == lower[0] && bytes.Compare(key, lower) < 0 {
			lower = key
		}
	}
	return lower
}

// readAuditRecord decrypts row, if q selects it.
func readAuditRecord(cipher *journal.Cipher, q journal.AuditQuery, row auditRow) (record journal.AuditRecord, selected bool) {
	if row.value == nil || len(row.key) < auditIDOffset { // an index entry of a damaged record that was deleted
		return record, false
	}
	id, created := string(row.key[auditIDOffset:]), timestamp(row.key[1:]).toTime()
	var updated time.Time
	if header, ok := parseAuditHeader(row.value); ok {
		updated = header.updated.toTime()
	}
	if updated.Before(created) {
		updated = created
	}
	if updated.Before(q.Since) || q.Conversation != "" && journal.GetConversationID(id) != q.Conversation {
		return record, false
	}
	record, err := decryptAuditRecord(cipher, row.key, row.value)
	if err != nil {
		return journal.DamagedAuditRecord(q, id, created, updated), true
	}
	return record, q.Matches(record) // the indexes are not authenticated
}

// InsertAudit implements journal.AuditIndex.
func (s *Store) InsertAudit(_ context.Context, record journal.AuditRecord) error {
	rows, err := s.encryptAuditRecords([]journal.AuditRecord{record})
	if err != nil {
		return err
	}
	return s.commitWrite(func(batch *writeBatch) error {
		rows[0].addToBatch(batch)
		return nil
	})
}

// ReplaceAudit implements journal.AuditIndex.
func (s *Store) ReplaceAudit(_ context.Context, records []journal.AuditRecord, releases ...journal.QuotaCharge) error {
	rows, err := s.encryptAuditRecords(records)
	if err != nil {
		return err
	}
	return s.updateAuditRows(rows, releases)
}

// DeleteAudit implements journal.AuditIndex.
func (s *Store) DeleteAudit(_ context.Context, records []journal.AuditRecord) error {
	rows := make([]auditRow, len(records))
	for i, record := range records {
		rows[i].key = buildAuditKey(record.Kind, record.Created, record.ID)
	}
	return s.updateAuditRows(rows, nil)
}

// updateAuditRows replaces or deletes those of rows that exist, and applies releases if any does.
func (s *Store) updateAuditRows(rows []auditRow, releases []journal.QuotaCharge) error {
	return s.commitWrite(func(batch *writeBatch) error {
		for _, row := range rows {
			if batch.tx.Bucket([]byte(auditBucket)).Get(row.key) != nil {
				row.addToBatch(batch)
			}
		}
		if len(batch.mutations) == 0 {
			return nil
		}
		return s.applyQuotaCharges(batch, releases)
	})
}
