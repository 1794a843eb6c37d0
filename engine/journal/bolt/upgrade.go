package bolt

import (
	"bytes"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// backfillKey is the key in metaBucket of an unfinished upgrade's cursor.
const backfillKey = "backfill"

// backfillBatchSize is the number of conversations in one transaction of the upgrade.
const backfillBatchSize = 500

func needsUpgrade(tx *bbolt.Tx) bool {
	meta := tx.Bucket([]byte(metaBucket))
	return meta != nil && (string(meta.Get([]byte("version"))) == "1" || meta.Get([]byte(backfillKey)) != nil ||
		string(meta.Get([]byte("version"))) == "2" && tx.Bucket([]byte(runChangeBucket)) == nil)
}

// upgradeFormat converts format 1 to format 2 by deriving the audit records from
// the journals. The first transaction sets the version, which locks older
// binaries out, and each one stores a cursor, from which an interrupted upgrade
// resumes. The caller holds the data lock.
func (s *Store) upgradeFormat() error {
	if len(s.claims.heldAtOpen) > 0 { // that process could no longer record the result of a write
		return fmt.Errorf("its format cannot be upgraded until the running job exits: %w", journal.ErrClaimed)
	}
	db, err := s.openFile(s.joinPath(dataFile), true)
	if err != nil {
		return err
	}
	defer db.Close() // a failure to close does not undo a commit
	for done := false; !done; {
		err := withTransaction(db, true, func(tx *bbolt.Tx) (err error) {
			done, err = s.backfillBatch(tx, backfillBatchSize)
			return err
		})
		for isCompacted := !done; !isCompacted && err == nil; {
			err = withTransaction(db, true, func(tx *bbolt.Tx) (err error) {
				batch := &writeBatch{tx: tx}
				if isCompacted, err = s.compactRunBatch(batch); err != nil {
					return err
				}
				return batch.applyAndCommitTransaction()
			})
		}
		if err != nil {
			return fmt.Errorf("upgrade to format %d: %w", formatVersion, err)
		}
	}
	return nil
}

// backfillBatch indexes up to limit conversations after the cursor, and commits tx.
func (s *Store) backfillBatch(tx *bbolt.Tx, limit int) (done bool, err error) {
	for _, name := range buckets {
		if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
			return false, err
		}
	}
	meta, scope, batch := tx.Bucket([]byte(metaBucket)), buildGlobalScope(), &writeBatch{tx: tx}
	last := meta.Get([]byte(backfillKey))
	if last == nil {
		last = scope
	}
	cursor := tx.Bucket([]byte(recentBucket)).Cursor()
	key, _ := cursor.Seek(append(bytes.Clone(last), 0))
	for ; limit > 0 && bytes.HasPrefix(key, scope); key, _ = cursor.Next() {
		rows, err := s.encryptAuditRecords(s.deriveAuditRecords(tx, key[len(scope):]))
		if err != nil {
			return false, err
		}
		for _, row := range rows {
			row.addToBatch(batch)
		}
		last = key
		limit--
	}
	batch.putKey(metaBucket, []byte("version"), []byte(strconv.Itoa(formatVersion)))
	done = !bytes.HasPrefix(key, scope)
	if done {
		batch.deleteKey(metaBucket, []byte(backfillKey))
	} else {
		batch.putKey(metaBucket, []byte(backfillKey), bytes.Clone(last))
	}
	return done, batch.applyAndCommitTransaction()
}

// deriveAuditRecords returns the records of the conversation that an entry of
// recentBucket points to. Damage, even to a page, affects only that conversation.
func (s *Store) deriveAuditRecords(tx *bbolt.Tx, entry []byte) []journal.AuditRecord {
	var head journal.Head
	var events [][]byte
	err := func() (err error) {
		defer recoverDamage(&err, debug.SetPanicOnFault(true))
		listed, err := s.readIndexedHead(tx, entry, journal.Query{})
		if err == nil {
			head = listed
			events, err = s.readEvents(tx, head.ID, 0)
		}
		return err
	}()
	if err != nil {
		slog.Warn("a damaged conversation is missing from the audit index", "error", err)
	}
	if head.ID == "" {
		return nil
	}
	return journal.BackfillAudit(head, events)
}
