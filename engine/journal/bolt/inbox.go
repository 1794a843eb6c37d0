package bolt

import (
	"bytes"
	"context"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// ListInboxQueues implements journal.AuditIndex. It seeks from each queue to the next.
func (s *Store) ListInboxQueues(_ context.Context, scope string) (records []journal.AuditRecord, err error) {
	const prefixSize = 1 + digestSize
	digest := s.ring.HashInboxKey(journal.InboxKey{Scope: scope})
	scopePrefix := append([]byte{writeIndex}, digest[:journal.InboxScopeSize]...)
	err = s.runReadOnly(func(tx *bbolt.Tx) error {
		rows, cursor, cipher := tx.Bucket([]byte(auditBucket)), tx.Bucket([]byte(auditIndexBucket)).Cursor(), s.ring.NewCipher("")
		for entry, _ := cursor.Seek(scopePrefix); bytes.HasPrefix(entry, scopePrefix) && len(entry) > prefixSize; {
			record, err := decryptAuditRecord(cipher, entry[prefixSize:], rows.Get(entry[prefixSize:]))
			if err != nil || record.InboxKey().Scope != scope {
				entry, _ = cursor.Next()
				continue
			}
			records = append(records, record)
			entry, _ = cursor.Seek(slices.Concat(entry[:prefixSize], []byte{0xff}))
		}
		return nil
	})
	return records, err
}
