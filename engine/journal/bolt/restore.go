package bolt

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// ErrStoreExists means that a restore would replace a store.
var ErrStoreExists = errors.New("the data directory already contains a store")

// StagedBackup is a private copy of a backup, to be verified and modified before it
// is installed. Close discards it.
type StagedBackup struct {
	*Store
	target *Store
}

// StageBackup copies backup into dir, whose key must decrypt it. It modifies
// neither backup nor any store in dir.
func StageBackup(dir, backup string, opts Options) (*StagedBackup, error) {
	target, err := newStore(dir, Options{Key: opts.Key, NoSync: opts.NoSync})
	if err != nil {
		return nil, err
	}
	key, err := target.loadKey()
	if err != nil {
		return nil, err
	}
	from, err := target.openFile(backup, false)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	tempDir, err := os.MkdirTemp(target.dir, tempPattern)
	if err != nil {
		return nil, err
	}
	staged := &StagedBackup{target: target}
	err = withTransaction(from, false, func(tx *bbolt.Tx) error {
		wrapped, err := readWrappedKeyring(tx)
		if err != nil {
			return err
		}
		ring, err := journal.UnwrapKeyring(wrapped, key)
		if err != nil {
			return err
		}
		// Rewrapping changes the bytes, so checkNotReplaced fails in a process that has the old store open.
		return copyDatabase(filepath.Join(tempDir, dataFile), tx, ring.Wrap(key), nil)
	})
	if err == nil {
		staged.Store, err = Open(tempDir, Options{Key: base64.StdEncoding.EncodeToString(key[:]), Exclusive: true, NoSync: true})
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(tempDir))
	}
	return staged, nil
}

// Verify decrypts every record and folds every journal. It returns the heads of
// the intact conversations, and an error for each damaged record.
func (s *StagedBackup) Verify(ctx context.Context) (intact []journal.Head, damage []error, err error) {
	heads, _, err := s.List(ctx, journal.Query{})
	if err != nil {
		return nil, nil, err
	}
	listed := map[string]bool{}
	for _, head := range heads {
		listed[head.ID] = true
		_, err := journal.Load(ctx, s, head.ID)
		if err := cmp.Or(err, s.verifyBlobs(ctx, head.ID)); err != nil {
			damage = append(damage, fmt.Errorf("%s: %w", head.ID, err))
		} else {
			intact = append(intact, head)
		}
	}
	cipher := s.ring.NewCipher("")
	err = s.runReadOnly(func(tx *bbolt.Tx) error {
		return errors.Join(
			tx.Bucket([]byte(journalBucket)).ForEach(func(key, _ []byte) error {
				if id, _, _ := parseEncryptedRecord(journalBucket, key, nil); !listed[id] {
					listed[id], damage = true, append(damage, journal.WrapDamageError(id, "its head or index entry", journal.ErrDamaged))
				}
				return nil
			}),
			tx.Bucket([]byte(itemBucket)).ForEach(func(bucketKey, record []byte) error {
				if _, _, err := decryptItem(s.ring.NewCipher(string(bucketKey)), bucketKey, record, s.now()); err != nil {
					damage = append(damage, fmt.Errorf("a sign-in, note or budget account: %w", err))
				}
				return ctx.Err()
			}),
			tx.Bucket([]byte(auditBucket)).ForEach(func(key, value []byte) error {
				if _, err := decryptAuditRecord(cipher, key, value); err != nil {
					damage = append(damage, fmt.Errorf("the audit record %q: %w", key[min(len(key), auditIDOffset):], err))
				}
				return ctx.Err()
			}))
	})
	return intact, damage, err
}

// Install makes the copy the directory's store. If one exists, it fails with
// ErrStoreExists unless replace is set, which keeps that one at previousPath.
func (s *StagedBackup) Install(replace bool) (previousPath string, err error) {
	tempPath, t := s.joinPath(dataFile), s.target
	if err := errors.Join(s.Store.Close(), t.syncFile(tempPath, os.O_RDWR)); err != nil {
		return "", err
	}
	err = t.whileIdle(func() error {
		if Exists(t.dir) {
			if !replace {
				return ErrStoreExists
			}
			// Linked, not renamed: a crash must not leave a directory without a data file.
			previousPath = t.joinPath(buildDatedName("replaced", ".db"))
			if err := os.Link(t.joinPath(dataFile), previousPath); err != nil {
				return err
			}
		}
		if err := os.Rename(tempPath, t.joinPath(dataFile)); err != nil {
			return err
		}
		return t.syncDirectory(t.dir)
	})
	return previousPath, err
}

func buildDatedName(name, extension string) string {
	return name + time.Now().UTC().Format("-20060102-150405.000") + extension
}

// Close implements journal.Store.
func (s *StagedBackup) Close() error { return errors.Join(s.Store.Close(), os.RemoveAll(s.dir)) }
