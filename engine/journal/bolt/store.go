// Package bolt is the default journal.Store: one bbolt file in a data directory.
//
// bbolt lets one process at a time open the file. A server keeps it open. Other
// processes open it for each read or commit, under a file lock, so that any
// number of jobs can share a directory.
package bolt

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

// ErrServerRunning means that another Store has opened the directory with Options.Exclusive.
var ErrServerRunning = errors.New("a running server has the data directory")

// Options configure Open. The zero value suits a terminal command.
type Options struct {
	// Key encrypts the store: 32 bytes in base64. By default one is generated with
	// the store and saved in its directory.
	Key string

	// Exclusive holds the file until Close, which makes operations cheaper and
	// fails those of every other Store on the directory with ErrServerRunning.
	Exclusive bool

	// FailIfClaimed makes an exclusive Open fail with journal.ErrClaimed while
	// another process holds a claim, instead of locking that process out.
	FailIfClaimed bool

	// NoSync skips fsync, so a power failure may corrupt the store. It is for
	// temporary stores.
	NoSync bool

	isMigrating bool
}

// Store is a journal.Store in a directory.
type Store struct {
	dir            string
	opts           Options
	ring           *journal.Keyring
	wrappedKeyring []byte // ring, as stored in the file
	now            func() time.Time

	locks      *fileLocks
	claims     claimTable
	queue      writeQueue
	writeCount atomic.Int64 // since db was opened

	commitCount atomic.Int64 // see compactRunIndexIfDue

	maintenanceMu sync.Mutex // keeps Scrub and reopenIfDue from waiting for a backup while they block mu

	mu     sync.RWMutex // read-held by each operation, so that Close waits for them
	closed bool
	db     *bbolt.DB // only if exclusive
}

var _ journal.Store = (*Store)(nil)

// Open opens the store in dir, and creates the directory and store if they are absent.
func Open(dir string, opts Options) (*Store, error) {
	s, err := newStore(dir, opts)
	if err == nil {
		err = s.locks.withDataLock(s.initializeFile)
	}
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, errors.Join(err, s.Close()))
	}
	return s, nil
}

// newStore creates the directory, and opens nothing. Even after an error the Store can be closed.
func newStore(dir string, opts Options) (*Store, error) {
	abs, err := filepath.Abs(dir)
	s := &Store{dir: abs, opts: opts, now: time.Now, locks: newFileLocks(filepath.Join(abs, lockDirectory))}
	s.claims.held = map[string]*claim{}
	if err != nil {
		return s, err
	}
	return s, s.createDirectory()
}

func (s *Store) initializeFile() (err error) {
	if !s.opts.isMigrating && !isAbsent(s.joinPath(migratedMarkerFile)) {
		return errMigrated
	}
	if err := s.createIfAbsent(); err != nil {
		return err
	}
	var outdated bool
	err = s.openAndTransact(false, func(tx *bbolt.Tx) error {
		outdated = needsUpgrade(tx)
		return s.loadKeyring(tx)
	})
	if err != nil {
		return err
	}
	if s.claims.heldAtOpen, err = s.locks.listLiveClaims(); err == nil && outdated {
		err = s.upgradeFormat()
	}
	if err != nil || !s.opts.Exclusive {
		return err
	}
	if s.opts.FailIfClaimed && len(s.claims.heldAtOpen) > 0 {
		return journal.ErrClaimed
	}
	if err := s.locks.lockServer(); err != nil {
		return err
	}
	s.db, err = s.openFile(s.joinPath(dataFile), true)
	return err
}

// Secret implements journal.Vault.
func (s *Store) Secret(purpose string) []byte { return s.ring.Secret(purpose) }

// Close implements journal.Store.
func (s *Store) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.claims.releaseAll()
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.locks.server.Unlock())
}

// runWhileOpen runs an operation that Close must wait for.
func (s *Store) runWhileOpen(operation func() error) error {
	if err := s.reopenIfDue(); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return journal.ErrClosed
	}
	return operation()
}

// runExclusively runs operation while no other is in progress.
func (s *Store) runExclusively(operation func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return journal.ErrClosed
	}
	return operation()
}
