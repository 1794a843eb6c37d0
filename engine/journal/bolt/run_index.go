package bolt

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// runKeyPrefix starts the keys of runs in auditBucket.
const runKeyPrefix = 'r'

// ReadRunIndex implements journal.RunIndexStore.
func (s *Store) ReadRunIndex(_ context.Context, since time.Time, maxChanges int, visit journal.RunSegmentVisitor) (changes []journal.RunChange, err error) {
	err = s.runReadOnly(func(tx *bbolt.Tx) error {
		changes, _ = s.readRunChanges(tx, maxChanges)
		cipher, lower, cursor := s.ring.NewCipher(journal.RunSegmentSubject), encodeTimestamp(since), tx.Bucket([]byte(runSegmentBucket)).Cursor()
		var segment journal.RunSegment
		for key, value := cursor.Last(); key != nil; key, value = cursor.Prev() {
			if len(value) >= timestampSize && bytes.Compare(value[:timestampSize], lower[:]) < 0 {
				continue
			}
			if err := decryptRunSegment(cipher, key, value, &segment); err != nil {
				return err
			}
			visit(changes, segment)
		}
		return nil
	})
	return changes, err
}

// readRunChanges returns the first limit changes (0: all), and their keys.
func (s *Store) readRunChanges(tx *bbolt.Tx, limit int) (changes []journal.RunChange, keys [][]byte) {
	rows, cipher, cursor := tx.Bucket([]byte(auditBucket)), s.ring.NewCipher(""), tx.Bucket([]byte(runChangeBucket)).Cursor()
	for key, _ := cursor.First(); key != nil && (limit == 0 || len(keys) < limit); key, _ = cursor.Next() {
		if keys = append(keys, bytes.Clone(key)); len(key) < auditIDOffset {
			continue
		}
		record, exists := readAuditRecord(cipher, journal.AuditQuery{Kind: journal.AuditRun}, auditRow{key, rows.Get(key)})
		if !exists {
			record.ID, record.Created = string(key[auditIDOffset:]), timestamp(key[1:]).toTime()
		}
		changes = append(changes, journal.RunChange{RunSummary: record.Summarize(), IsDeleted: !exists})
	}
	return changes, keys
}

func encodeMicros(micros int64) []byte {
	encoded := encodeTimestamp(time.UnixMicro(micros))
	return encoded[:]
}

func decryptRunSegment(cipher *journal.Cipher, key, value []byte, segment *journal.RunSegment) error {
	if len(key) != timestampSize || len(value) < timestampSize {
		return journal.ErrDamaged
	}
	segment.Start, segment.Updated = timestamp(key).toTime().UnixMicro(), timestamp(value).toTime().UnixMicro()
	return segment.Decrypt(cipher, buildAssociatedData(key, value[:timestampSize]), value[timestampSize:])
}

// CompactRunIndex implements journal.RunIndexStore.
func (s *Store) CompactRunIndex(ctx context.Context) (err error) {
	for done := false; !done && err == nil; {
		if err = ctx.Err(); err == nil {
			err = s.commitWrite(func(batch *writeBatch) (err error) {
				done, err = s.compactRunBatch(batch)
				return err
			})
		}
	}
	return err
}

// compactRunBatch moves up to journal.RunCompactionBatchSize changes into segments.
func (s *Store) compactRunBatch(batch *writeBatch) (done bool, err error) {
	changes, keys := s.readRunChanges(batch.tx, journal.RunCompactionBatchSize)
	index := journal.RunIndex{Changes: changes}
	cipher, cursor := s.ring.NewCipher(journal.RunSegmentSubject), batch.tx.Bucket([]byte(runSegmentBucket)).Cursor()
	for key, value := cursor.First(); key != nil && len(changes) > 0; { // changes are sorted by Created
		nextKey, nextValue := cursor.Next()
		var isAffected bool
		for ; len(changes) > 0; changes = changes[1:] {
			created := encodeMicros(changes[0].Created)
			if nextKey != nil && bytes.Compare(created, nextKey) >= 0 {
				break
			}
			isAffected = isAffected || bytes.Compare(created, key) >= 0
		}
		if isAffected {
			var segment journal.RunSegment
			if err := decryptRunSegment(cipher, key, value, &segment); err != nil {
				return false, err
			}
			index.Segments = append(index.Segments, segment)
			batch.deleteKey(runSegmentBucket, bytes.Clone(key))
		}
		key, value = nextKey, nextValue
	}
	for _, segment := range index.MergeChanges() {
		key, prefix := encodeMicros(segment.Start), encodeMicros(segment.Updated)
		batch.putKey(runSegmentBucket, key, segment.Encrypt(cipher, prefix, buildAssociatedData(key, prefix)))
	}
	for _, key := range slices.Backward(keys) {
		batch.deleteKey(runChangeBucket, key)
	}
	return len(keys) < journal.RunCompactionBatchSize, nil
}

// compactRunIndexIfDue counts a commit, and starts a compaction after every journal.RunCompactionInterval.
func (s *Store) compactRunIndexIfDue() {
	if s.commitCount.Add(1)%journal.RunCompactionInterval != 0 {
		return
	}
	go func() {
		if err := journal.CompactRunIndex(context.Background(), s); err != nil && !errors.Is(err, journal.ErrClosed) {
			slog.Warn("cannot compact the run index", "error", err)
		}
	}()
}

// ResetRunIndex implements journal.RunIndexStore.
func (s *Store) ResetRunIndex(context.Context) error {
	return s.commitWrite(func(batch *writeBatch) error {
		cursor := batch.tx.Bucket([]byte(runSegmentBucket)).Cursor()
		for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
			batch.deleteKey(runSegmentBucket, bytes.Clone(key))
		}
		cursor = batch.tx.Bucket([]byte(auditBucket)).Cursor()
		for key, _ := cursor.Seek([]byte{runKeyPrefix}); key != nil && key[0] == runKeyPrefix; key, _ = cursor.Next() {
			batch.putIndexKey(runChangeBucket, bytes.Clone(key))
		}
		return nil
	})
}
