package bolt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// The first byte of a key in auditIndexBucket.
const (
	userIndex      = 'u'
	statusIndex    = 's'
	writeIndex     = 'w' // also of inbox queues
	longLivedIndex = 'l'
)

// longLivedAge is the time between creation and update from which a record is in
// longLivedIndex. For all others, creation time bounds update time.
const longLivedAge = time.Hour

const (
	digestSize      = len(journal.Digest{})
	auditIDOffset   = 1 + timestampSize
	auditHeaderSize = timestampSize + 3*digestSize
)

func buildAuditKey(kind journal.AuditKind, created time.Time, id string) []byte {
	prefix, at := byte(runKeyPrefix), encodeTimestamp(created)
	switch kind {
	case journal.AuditCall:
		prefix = 'c'
	case journal.AuditInbox:
		prefix = 'i'
	case journal.AuditAction:
		prefix = 'a'
	}
	return slices.Concat([]byte{prefix}, at[:], []byte(id))
}

// isIndexedStatus is false for the status of most runs and of most calls, which
// a scan of auditBucket finds as fast. That saves each commit a page write.
func isIndexedStatus(status string) bool {
	return status != "" && status != string(journal.Completed) && status != string(journal.OK)
}

// auditHeader is the unencrypted, authenticated prefix of a value in auditBucket.
// A digest is zero if the record is not in that index.
type auditHeader struct {
	updated             timestamp
	user, status, write journal.Digest
}

func parseAuditHeader(value []byte) (header auditHeader, ok bool) {
	if len(value) < auditHeaderSize {
		return header, false
	}
	digests := value[timestampSize:]
	return auditHeader{timestamp(value), journal.Digest(digests), journal.Digest(digests[digestSize:]), journal.Digest(digests[2*digestSize:])}, true
}

// listIndexKeys returns the keys in auditIndexBucket of the record stored as key and value.
func listIndexKeys(key, value []byte) (keys [][]byte) {
	header, ok := parseAuditHeader(value)
	if !ok {
		return nil
	}
	for i, digest := range []journal.Digest{header.user, header.status, header.write} {
		if digest != (journal.Digest{}) {
			keys = append(keys, slices.Concat([]byte{[...]byte{userIndex, statusIndex, writeIndex}[i]}, digest[:], key))
		}
	}
	if header.updated.toTime().Sub(timestamp(key[1:]).toTime()) >= longLivedAge {
		keys = append(keys, slices.Concat([]byte{longLivedIndex}, header.updated[:], key))
	}
	return keys
}

// auditRow is a key and value of auditBucket. A nil value deletes the record.
type auditRow struct{ key, value []byte }

func (s *Store) encryptAuditRecords(records []journal.AuditRecord) ([]auditRow, error) {
	rows, cipher := make([]auditRow, len(records)), s.ring.NewCipher("")
	for i, record := range records {
		plaintext, err := jsonvalue.Encode(record)
		if err != nil {
			return nil, fmt.Errorf("encoding the audit record of %s: %w", record.ID, err)
		}
		h := auditHeader{updated: encodeTimestamp(record.Updated), user: s.ring.Hash("user", record.User)}
		if isIndexedStatus(record.Status) {
			h.status = s.ring.Hash("status", record.Status)
		}
		if key := record.WriteKey(); key != "" {
			h.write = s.ring.Hash("write", key)
		} else if record.Inbox != nil {
			h.write = s.ring.HashInboxKey(record.InboxKey())
		}
		key, header := buildAuditKey(record.Kind, record.Created, record.ID), slices.Concat(h.updated[:], h.user[:], h.status[:], h.write[:])
		rows[i] = auditRow{key, cipher.SetSubject(getAuditSubject(key)).Encrypt(header, buildAssociatedData(key, header), plaintext)}
	}
	return rows, nil
}

// addToBatch adds the row to batch, with only those index entries that change.
func (r auditRow) addToBatch(batch *writeBatch) {
	oldKeys, newKeys := listIndexKeys(r.key, batch.tx.Bucket([]byte(auditBucket)).Get(r.key)), listIndexKeys(r.key, r.value)
	for _, key := range oldKeys {
		if !containsKey(newKeys, key) {
			batch.deleteKey(auditIndexBucket, key)
		}
	}
	for _, key := range newKeys {
		if !containsKey(oldKeys, key) {
			batch.putIndexKey(auditIndexBucket, key)
		}
	}
	batch.putKey(auditBucket, r.key, r.value)
	if r.key[0] == runKeyPrefix && batch.tx.Bucket([]byte(runChangeBucket)).Get(r.key) == nil {
		batch.putIndexKey(runChangeBucket, r.key)
	}
}

func containsKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(key, other) })
}

// getAuditSubject returns the key derivation subject of a record: its kind and its
// creation time to 256 seconds, so that a scan derives few keys. No conversation
// id starts with a zero byte, and the subject of a vault item is longer.
func getAuditSubject(key []byte) string { return "\x00" + string(key[:min(len(key), 8)]) }

func decryptAuditRecord(cipher *journal.Cipher, key, value []byte) (record journal.AuditRecord, err error) {
	if len(value) < auditHeaderSize {
		return record, journal.ErrDamaged
	}
	plaintext, err := cipher.SetSubject(getAuditSubject(key)).Decrypt(buildAssociatedData(key, value[:auditHeaderSize]), value[auditHeaderSize:])
	if err == nil {
		err = json.Unmarshal(plaintext, &record)
	}
	return record, err
}
