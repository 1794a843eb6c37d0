package bolt

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// Rekey re-encrypts every record of the store in dir, under newKey. If the key is
// stored in dir, newKey may be empty, and one is generated and stored there. The
// previous key file is kept as retired-TIME.key, for older backups.
//
// The new file replaces the old atomically, so after a crash the store is intact
// and opens with one of the two keys.
func Rekey(dir string, opts Options, newKey string) error {
	generatesKey := newKey == ""
	if generatesKey && opts.Key != "" {
		return errors.New("the key is not stored in the data directory, so a new one must be given")
	} else if generatesKey {
		newKey = journal.NewKey()
	}
	key, err := journal.ParseKey(newKey)
	if err != nil {
		return err
	}
	s, err := Open(dir, Options{Key: opts.Key, NoSync: opts.NoSync})
	if err != nil {
		return err
	}
	defer s.Close()
	return s.whileIdle(func() error {
		if old, err := os.ReadFile(s.joinPath(keyFile)); err == nil {
			if err := s.writeLineFile(buildDatedName("retired", ".key"), string(bytes.TrimSpace(old))); err != nil {
				return err
			}
		}
		if generatesKey {
			if err := s.writeLineFile(nextKeyFile, newKey); err != nil {
				return err
			}
		}
		if err := s.writeAtomically(dataFile, func(tempPath string) error { return s.reencryptTo(tempPath, key) }); err != nil {
			return err
		}
		if generatesKey {
			return s.promoteNextKey()
		}
		if err := os.Remove(s.joinPath(keyFile)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// CheckIdle fails with ErrServerRunning or journal.ErrClaimed while a server or a job is using dir.
func CheckIdle(dir string) error {
	s, err := newStore(dir, Options{})
	if err != nil {
		return err
	}
	return s.whileIdle(func() error { return nil })
}

// whileIdle runs an operation that replaces the file. A running job could not
// record a write's result afterwards, so it fails with journal.ErrClaimed if there is one.
func (s *Store) whileIdle(operation func() error) error {
	return s.locks.withDataLock(func() error {
		live, err := s.locks.listLiveClaims()
		if err != nil {
			return err
		} else if len(live) > 0 {
			return journal.ErrClaimed
		}
		return operation()
	})
}

// reencryptTo copies the store to path under a new data key, which no earlier copy
// has. A damaged record is copied unchanged.
func (s *Store) reencryptTo(path string, key journal.Key) error {
	return s.openAndTransact(false, func(tx *bbolt.Tx) error {
		if err := s.loadKeyring(tx); err != nil { // it may have been replaced since Open
			return err
		}
		ring := s.ring.WithNewDataKey()
		return copyDatabase(path, tx, ring.Wrap(key), func(bucket string, bucketKey, record []byte) []byte {
			subject, prefix, ok := parseEncryptedRecord(bucket, bucketKey, record)
			if !ok {
				return record
			}
			cipher, associatedData := ring.NewCipher(subject), buildAssociatedData(bucketKey, prefix)
			plaintext, err := cipher.Decrypt(associatedData, record[len(prefix):])
			if err != nil {
				return record
			}
			return cipher.Encrypt(bytes.Clone(prefix), associatedData, plaintext)
		})
	})
}

// parseEncryptedRecord returns a record's key derivation subject and its unencrypted prefix.
func parseEncryptedRecord(bucket string, key, record []byte) (subject string, prefix []byte, isEncrypted bool) {
	switch bucket {
	case itemBucket:
		return string(key), record[:min(len(record), timestampSize)], true
	case runSegmentBucket:
		return journal.RunSegmentSubject, record[:min(len(record), timestampSize)], true
	case auditBucket:
		return getAuditSubject(key), record[:min(len(record), auditHeaderSize)], true
	case journalBucket, blobBucket:
		id, _, _ := bytes.Cut(key, []byte{0})
		if bytes.Equal(key, buildJournalKey(string(id), headPosition)) {
			prefix = record[:min(len(record), headSummarySize)]
		}
		return string(id), prefix, true
	}
	return "", nil, false
}

func (s *Store) promoteNextKey() error {
	if err := os.Rename(s.joinPath(nextKeyFile), s.joinPath(keyFile)); err != nil {
		return err
	}
	return s.syncDirectory(s.dir)
}

// finishRekey completes a Rekey that was interrupted after it had replaced the data file.
func (s *Store) finishRekey(wrapped []byte) error {
	text, _ := os.ReadFile(s.joinPath(nextKeyFile))
	if key, err := journal.ParseKey(string(text)); err == nil {
		if _, err := journal.UnwrapKeyring(wrapped, key); err == nil {
			return s.promoteNextKey()
		}
	}
	return nil
}
