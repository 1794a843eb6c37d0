package bolt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// Append implements journal.Store.
func (s *Store) Append(_ context.Context, c journal.Commit) error {
	mutations, err := s.encryptCommit(c) // before queueing, so that writers encrypt in parallel
	if err != nil {
		return err
	}
	auditRows, err := s.encryptAuditRecords(c.Audit)
	if err != nil {
		return err
	}
	blobs := s.encryptBlobs(c)
	defer s.compactRunIndexIfDue()
	return s.commitWrite(func(batch *writeBatch) error {
		id := c.Head.ID
		head := getStoredHead(batch.tx, id)
		old, ok := parseHeadSummary(head)
		switch {
		case head != nil && !ok:
			return journal.WrapDamageError(id, "its head", journal.ErrDamaged)
		case old.eventCount != uint64(c.After):
			return journal.ErrConflict
		case ok:
			old.forEachIndexEntry(id, batch.deleteKey)
		}
		batch.mutations = append(batch.mutations, mutations...)
		batch.addNewBlobs(blobs)
		for _, row := range auditRows {
			row.addToBatch(batch)
		}
		if err := s.applyBudgetCharges(batch, c.Charges); err != nil {
			return err
		}
		return s.applyQuotaCharges(batch, c.Quotas)
	})
}

// encryptCommit returns the mutations that store the events, head and index entries of c.
func (s *Store) encryptCommit(c journal.Commit) ([]mutation, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	head, err := json.Marshal(c.Head)
	if err != nil {
		return nil, err
	}
	id, cipher := c.Head.ID, s.ring.NewCipher(c.Head.ID)
	batch := writeBatch{mutations: make([]mutation, 0, len(c.Events)+5)}
	for i, event := range c.Events {
		key := buildJournalKey(id, uint64(c.After+i))
		batch.putKey(journalBucket, key, cipher.Encrypt(nil, key, event))
	}
	summary := headSummary{uint64(c.After + len(c.Events)), s.ring.Hash("user", c.Head.User), encodeTimestamp(c.Head.Updated), c.Head.Status.Unfinished()}
	key, prefix := buildJournalKey(id, headPosition), summary.encodeBytes()
	batch.putKey(journalBucket, key, cipher.Encrypt(prefix, buildAssociatedData(key, prefix), head))
	summary.forEachIndexEntry(id, batch.putIndexKey)
	return batch.mutations, nil
}

// buildAssociatedData binds a record to its key and to its unencrypted prefix.
func buildAssociatedData(key, prefix []byte) []byte { return append(bytes.Clone(key), prefix...) }

func getStoredHead(tx *bbolt.Tx, conversation string) []byte {
	return tx.Bucket([]byte(journalBucket)).Get(buildJournalKey(conversation, headPosition))
}

// decryptHead returns a conversation's summary and the JSON of its head.
func decryptHead(tx *bbolt.Tx, cipher *journal.Cipher, conversation string) (headSummary, []byte, error) {
	head := getStoredHead(tx, conversation)
	if head == nil {
		return headSummary{}, nil, journal.ErrNotFound
	}
	summary, ok := parseHeadSummary(head)
	if !ok {
		return summary, nil, journal.WrapDamageError(conversation, "its head", journal.ErrDamaged)
	}
	plaintext, err := cipher.Decrypt(buildAssociatedData(buildJournalKey(conversation, headPosition), head[:headSummarySize]), head[headSummarySize:])
	if err != nil {
		return summary, nil, journal.WrapDamageError(conversation, "its head", err)
	}
	return summary, plaintext, nil
}

// Read implements journal.Store.
func (s *Store) Read(_ context.Context, conversation string, after int) (events [][]byte, err error) {
	err = s.runReadOnly(func(tx *bbolt.Tx) (err error) {
		events, err = s.readEvents(tx, conversation, after)
		return err
	})
	return events, err
}

func (s *Store) readEvents(tx *bbolt.Tx, conversation string, after int) (events [][]byte, err error) {
	cipher := s.ring.NewCipher(conversation)
	summary, _, err := decryptHead(tx, cipher, conversation)
	if err != nil {
		return nil, err
	}
	position := uint64(max(after, 0))
	cursor := tx.Bucket([]byte(journalBucket)).Cursor()
	for _, record := cursor.Seek(buildJournalKey(conversation, position)); position < summary.eventCount; _, record = cursor.Next() {
		// Decrypting with the expected key, not the cursor's, also detects a gap.
		event, err := cipher.Decrypt(buildJournalKey(conversation, position), record)
		if err != nil {
			return nil, journal.WrapDamageError(conversation, fmt.Sprint("event ", position), err)
		}
		events = append(events, event)
		position++
	}
	return events, nil
}

// Delete implements journal.Store.
func (s *Store) Delete(_ context.Context, conversation string) error {
	prefix := buildJournalPrefix(conversation)
	return s.commitWrite(func(batch *writeBatch) error {
		switch summary, _, err := decryptHead(batch.tx, s.ring.NewCipher(conversation), conversation); {
		case err == nil:
			summary.forEachIndexEntry(conversation, batch.deleteKey)
		case errors.Is(err, journal.ErrDamaged):
			scanIndexEntries(batch.tx, conversation, batch.deleteKey)
		default:
			return err
		}
		for _, bucket := range []string{journalBucket, blobBucket} {
			for key := range iteratePrefix(batch.tx, bucket, prefix) {
				batch.deleteKey(bucket, key)
			}
		}
		return nil
	})
}

// scanIndexEntries finds by a full scan the index entries of a conversation whose
// head is damaged.
func scanIndexEntries(tx *bbolt.Tx, conversation string, visit func(bucket string, key []byte)) {
	for _, bucket := range []string{recentBucket, unfinishedBucket} {
		cursor := tx.Bucket([]byte(bucket)).Cursor()
		for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
			if len(key) == getScopeSize(key)+timestampSize+len(conversation) && bytes.HasSuffix(key, []byte(conversation)) {
				visit(bucket, key)
			}
		}
	}
}
