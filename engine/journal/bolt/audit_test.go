package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
	st "github.com/bridle/bridle/engine/journal/storetest"
	"github.com/bridle/bridle/internal/testutil"
)

var allRuns = journal.AuditQuery{Kind: journal.AuditRun}

// createFormat1Store returns a directory in format 1, and its expected audit records.
func createFormat1Store(t *testing.T, conversationCount int) (dir string, expected []journal.AuditRecord) {
	dir = t.TempDir()
	s := openStore(t, dir, Options{Exclusive: true, NoSync: true})
	expected = st.AppendUnindexedRuns(t, s, conversationCount)
	testutil.NoError(t, s.Close())
	updateRawFile(t, dir, func(tx *bbolt.Tx) error {
		return errors.Join(tx.DeleteBucket([]byte(auditBucket)), tx.DeleteBucket([]byte(auditIndexBucket)),
			tx.Bucket([]byte(metaBucket)).Put([]byte("version"), []byte("1")))
	})
	return dir, expected
}

func corruptValue(t *testing.T, dir, bucket string, key []byte) {
	updateRawFile(t, dir, func(tx *bbolt.Tx) error {
		b := tx.Bucket([]byte(bucket))
		return b.Put(key, append(bytes.Clone(b.Get(key)), 0))
	})
}

func TestAnInterruptedUpgradeResumesAndSkipsDamagedConversations(t *testing.T) {
	dir, expected := createFormat1Store(t, backfillBatchSize+10)
	corruptValue(t, dir, journalBucket, buildJournalKey("conv_0000", headPosition))
	corruptValue(t, dir, journalBucket, buildJournalKey("conv_0001", 1))
	expected = expected[:len(expected)-1]
	damaged := &expected[len(expected)-1]
	damaged.ID, damaged.Status, damaged.Damaged = "conv_0001", "", true

	interrupted, err := newStore(dir, Options{NoSync: true})
	testutil.NoError(t, err)
	testutil.NoError(t, interrupted.openAndTransact(false, interrupted.loadKeyring))
	testutil.NoError(t, interrupted.openAndTransact(true, func(tx *bbolt.Tx) error {
		_, err := interrupted.backfillBatch(tx, 5)
		return err
	}))

	updateRawFile(t, dir, func(tx *bbolt.Tx) error {
		st.AssertEqual(t, countKeys(tx, auditBucket), 4)
		return nil
	})

	s := openStore(t, dir, Options{NoSync: true})
	st.AssertEqual(t, st.ListAuditRecords(t, s, allRuns), expected)
	st.AssertEqual(t, len(testutil.Must(st.ReadRunIndex(t, s)).Changes), 0)
	st.AssertRunIndexMatchesRecords(t, s, time.Time{}, expected)
	testutil.NoError(t, s.DeleteAudit(t.Context(), expected[:1])) // a second backfill would restore it
	st.AssertEqual(t, st.ListAuditRecords(t, openStore(t, dir, Options{}), journal.AuditQuery{Kind: journal.AuditRun, User: "ada"}), expected[1:])
	checkFile(t, dir)
}

func TestTheUpgradeIsRefusedWhileAnOlderJobRuns(t *testing.T) {
	dir, expected := createFormat1Store(t, 1)
	release, err := newFileLocks(filepath.Join(dir, lockDirectory)).lockClaim("00")
	testutil.NoError(t, err)
	_, err = Open(dir, Options{})
	testutil.ErrorIs(t, "Open", err, journal.ErrClaimed)
	release()
	st.AssertEqual(t, st.ListAuditRecords(t, openStore(t, dir, Options{}), allRuns), expected)
}

func TestAuditRecordsSurviveRestoreAndRekey(t *testing.T) {
	dir, expected := createFormat1Store(t, 3)
	restoreBackup := func(data []byte) {
		path := filepath.Join(t.TempDir(), "backup")
		testutil.NoError(t, os.WriteFile(path, data, 0o600))
		staged, err := StageBackup(dir, path, Options{NoSync: true})
		testutil.NoError(t, err)
		defer staged.Close()
		st.AssertEqual(t, st.ListAuditRecords(t, staged, allRuns), expected)
		_, err = staged.Install(true)
		testutil.NoError(t, err)
	}
	format1Backup, err := os.ReadFile(filepath.Join(dir, dataFile))
	testutil.NoError(t, err)
	restoreBackup(format1Backup)
	testutil.NoError(t, openStore(t, dir, Options{}).Delete(t.Context(), "conv_0001"))

	testutil.NoError(t, Rekey(dir, Options{NoSync: true}, ""))
	updateRawFile(t, dir, func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(auditBucket)).ForEach(func(_, value []byte) error {
			keyID := value[auditHeaderSize:][:2]
			st.AssertEqual(t, keyID, []byte{0, 1})
			return nil
		})
	})
	var backup bytes.Buffer
	testutil.NoError(t, openStore(t, dir, Options{}).Backup(&backup))
	restoreBackup(backup.Bytes())
}

func TestADamagedAuditRecordIsReportedAndCanBeDeleted(t *testing.T) {
	dir, expected := createFormat1Store(t, 2)
	s, newest := openStore(t, dir, Options{}), expected[0]
	corruptValue(t, dir, auditBucket, buildAuditKey(newest.Kind, newest.Created, newest.ID))
	records := st.ListAuditRecords(t, s, allRuns)
	st.AssertEqual(t, records, []journal.AuditRecord{journal.DamagedAuditRecord(allRuns, newest.ID, newest.Created, newest.Updated), expected[1]})
	_, damage, err := (&StagedBackup{Store: s}).Verify(t.Context())
	if err != nil || len(damage) != 1 {
		t.Errorf("Verify reported %v, error %v", damage, err)
	}
	testutil.NoError(t, s.DeleteAudit(t.Context(), records[:1]))
	st.AssertEqual(t, st.ListAuditRecords(t, s, allRuns), expected[1:])
	checkFile(t, dir)
}

func TestTheRunIndexSurvivesRekeyAndIsRebuiltIfDamaged(t *testing.T) {
	dir, expected := createFormat1Store(t, 3)
	testutil.NoError(t, Rekey(dir, Options{NoSync: true}, ""))
	s := openStore(t, dir, Options{NoSync: true})
	st.AssertEqual(t, len(testutil.Must(st.ReadRunIndex(t, s)).Segments), 1)
	corruptValue(t, dir, runSegmentBucket, encodeMicros(expected[2].Created.UnixMicro()))
	_, err := st.ReadRunIndex(t, s)
	testutil.ErrorIs(t, "ReadRunIndex", err, journal.ErrDamaged)
	st.AssertRunIndexMatchesRecords(t, s, time.Time{}, expected)
}

func TestOnlyLackOfSpaceIsReportedAsAFullDisk(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the error numbers are those of Unix")
	}
	for errno, expectsFull := range map[syscall.Errno]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EFBIG: true, syscall.EIO: false, syscall.EROFS: false, syscall.ENOMEM: false} {
		cause := &fs.PathError{Op: "write", Path: dataFile, Err: errno}
		for _, commitErr := range []error{cause, fmt.Errorf("file resize error: %s", cause.Error())} {
			if err := classifyCommitError(commitErr); errors.Is(err, journal.ErrFull) != expectsFull || errors.Is(err, journal.ErrUnavailable) == expectsFull {
				t.Errorf("%v is classified as: %v", commitErr, err)
			}
		}
	}
}

func TestACommitThatCannotOpenTheFileCanBeRetried(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a symbolic link")
	}
	dir := t.TempDir()
	s, path := openStore(t, dir, Options{NoSync: true}), filepath.Join(dir, dataFile)
	testutil.NoError(t, errors.Join(os.Rename(path, path+".saved"), os.Symlink(path, path))) // ELOOP
	testutil.ErrorIs(t, "Append", s.Append(t.Context(), st.NewCommit("a", 0, "one")), journal.ErrUnavailable)
	testutil.NoError(t, os.Rename(path+".saved", path))
	testutil.NoError(t, s.Append(t.Context(), st.NewCommit("a", 0, "one")))
}
