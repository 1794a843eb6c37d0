// Package postgres is the journal.Store that several machines can share.
//
// The SQL files describe the format. Each process has a pool for reads and
// commits, one connection that keeps its claims alive, and one that listens to
// the other processes. River schedules long timers and jobs.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/bridle/bridle/engine/journal"
)

// Options configure Open.
type Options struct {
	Key    string       // encrypts the store: 32 bytes in base64; required
	Logger *slog.Logger // default: slog.Default
}

// Store is a journal.Store in one schema of a PostgreSQL database.
type Store struct {
	pool   *pgxpool.Pool
	schema string
	key    journal.Key
	ring   *journal.Keyring
	logger *slog.Logger
	jobs   *river.Client[pgx.Tx] // only for inserting jobs

	claims         claimTable
	peers          peerChannel
	restoreChecked atomic.Bool // detectRestore has finished

	commitCount  atomic.Int64 // see compactRunIndexIfDue
	isCompacting atomic.Bool

	lifetime    context.Context // ends at Close
	endLifetime context.CancelFunc
	background  sync.WaitGroup

	mu         sync.Mutex
	closed     bool
	operations sync.WaitGroup
}

var (
	_ journal.Store   = (*Store)(nil)
	_ journal.Cluster = (*Store)(nil)
)

// Open opens the store at a postgres:// URL, and creates or upgrades its tables
// if necessary. They are in the schema that the URL's search_path names, or "bridle".
// If the database was restored from a backup, Open cancels its unfinished runs.
func Open(ctx context.Context, url string, opts Options) (*Store, error) {
	s, err := connectStore(ctx, url, opts)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{s.loadKeyring, s.backfillAudit, s.detectRestore} {
		if err := step(ctx); err != nil {
			return nil, s.abortOpen(err)
		}
	}
	return s, nil
}

// connectStore returns a store that has its tables, and no keyring yet.
func connectStore(ctx context.Context, url string, opts Options) (*Store, error) {
	config, schema, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if opts.Key == "" {
		return nil, errors.New("a PostgreSQL store needs a key, the same on every node: set BRIDLE_KEY to what `openssl rand -base64 32` prints")
	}
	s := &Store{schema: schema, logger: cmp.Or(opts.Logger, slog.Default())}
	if s.key, err = journal.ParseKey(opts.Key); err != nil {
		return nil, err
	}
	if s.pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	s.lifetime, s.endLifetime = context.WithCancel(context.Background())
	s.claims.sessionLock = make(chan struct{}, 1)
	s.peers.sender, s.peers.outboxReady, s.peers.subscribers = rand.Text()[:16], make(chan struct{}, 1), map[string][]func([]byte){}
	if s.jobs, err = river.NewClient(riverpgxv5.New(s.pool), &river.Config{Schema: schema, Logger: s.logger}); err == nil {
		err = s.upgradeFormat(ctx)
	}
	if err != nil {
		return nil, s.abortOpen(err)
	}
	return s, nil
}

func (s *Store) abortOpen(cause error) error {
	return fmt.Errorf("open the store in PostgreSQL: %w", errors.Join(cause, s.Close()))
}

func (s *Store) loadKeyring(ctx context.Context) error {
	err := s.unwrapKeyring(ctx)
	if !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	_, err = s.pool.Exec(ctx, `insert into keyring (record) select $1
		where not exists (select from heads) and not exists (select from items) on conflict do nothing`, journal.NewKeyring().Wrap(s.key))
	if getSQLState(err) == codeLockTimeout {
		return errors.New("`bridle store migrate` is importing into it; retry when that has finished")
	} else if err != nil {
		return err
	}
	if err = s.unwrapKeyring(ctx); errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("%w: the table \"keyring\" is empty; restore a backup", journal.ErrDamaged)
	}
	return err
}

func (s *Store) unwrapKeyring(ctx context.Context) (err error) {
	var wrapped []byte
	if err := s.pool.QueryRow(ctx, `select record from keyring`).Scan(&wrapped); err != nil {
		return err
	}
	if s.ring, err = journal.UnwrapKeyring(wrapped, s.key); err != nil {
		return fmt.Errorf("%w: check BRIDLE_KEY or the key setting", err)
	}
	return nil
}

// Rekey wraps the store's keyring in newKey. Running nodes are unaffected, and
// need newKey at their next start.
func (s *Store) Rekey(ctx context.Context, newKey string) error {
	key, err := journal.ParseKey(newKey)
	if err != nil {
		return err
	}
	return s.execWithRetry(ctx, `update keyring set record = $1`, s.ring.Wrap(key))
}

// Secret implements journal.Vault.
func (s *Store) Secret(purpose string) []byte { return s.ring.Secret(purpose) }

// Close implements journal.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.operations.Wait()
	s.endLifetime()
	s.background.Wait()
	s.pool.Close()
	return nil
}

// runWhileOpen runs an operation that Close must wait for.
func (s *Store) runWhileOpen(operation func() error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return journal.ErrClosed
	}
	s.operations.Add(1)
	s.mu.Unlock()
	defer s.operations.Done()
	return operation()
}

// startBackground runs work in a goroutine that Close waits for, unless the store is closed. work must return when s.lifetime ends.
func (s *Store) startBackground(work func()) {
	_ = s.runWhileOpen(func() error {
		s.background.Go(work)
		return nil
	})
}
