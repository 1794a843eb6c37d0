// Package storetest is the suite that every journal.Store must pass.
package storetest

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

// StorageFactory creates empty storage that lasts as long as t. Each call of connect
// returns a new Store on that storage, which the suite closes.
type StorageFactory func(t *testing.T) (connect func() (journal.Store, error))

// Run tests a store that is the only user of its storage.
func Run(t *testing.T, newStorage StorageFactory) {
	for name, test := range map[string]func(*testing.T, journal.Store){
		"a rejected commit stores nothing":  checkRejectedCommit,
		"a cancelled context commits":       checkCancelledAppend,
		"invalid input is rejected":         checkInvalidInput,
		"large and empty events round-trip": checkEventSizes,
		"a refund is never rejected":        checkRefunds,
		"a failed update stores nothing":    checkFailedUpdate,
		"a closed store returns ErrClosed":  checkClosedStore,
		"audit records commit with events":  checkAuditAtomicity,
		"the run index agrees with a model": checkRunIndex,
		"blobs commit with events":          checkBlobs,
		"quotas agree with a model":         checkQuotaCharges,
		"a settlement releases a quota":     checkQuotaReleaseWithoutJournal,
	} {
		t.Run(name, func(t *testing.T) { test(t, openStore(t, newStorage(t))) })
	}
	t.Run("secrets are stable and distinct", func(t *testing.T) { checkSecrets(t, newStorage) })
	t.Run("agrees with a model", func(t *testing.T) { checkAgainstModel(t, newStorage) })
	t.Run("audit queries agree with a model", func(t *testing.T) { checkAuditQueries(t, newStorage) })
	runConcurrencyTests(t, func(t *testing.T) (a, b journal.Store) {
		s := openStore(t, newStorage(t))
		return s, s
	})
}

// RunShared tests two stores that use the same storage at once.
func RunShared(t *testing.T, newStorage StorageFactory) {
	runConcurrencyTests(t, func(t *testing.T) (a, b journal.Store) {
		connect := newStorage(t)
		return openStore(t, connect), openStore(t, connect)
	})
}

func openStore(t *testing.T, connect func() (journal.Store, error)) journal.Store {
	t.Helper()
	s, err := connect()
	testutil.NoError(t, err)
	t.Cleanup(func() { testutil.NoError(t, s.Close()) })
	return s
}

// NewCommit returns a commit of user "ada", updated now.
func NewCommit(conversation string, after int, events ...string) journal.Commit {
	c := journal.Commit{Head: journal.Head{ID: conversation, User: "ada", Updated: time.Now()}, After: after}
	for _, e := range events {
		c.Events = append(c.Events, []byte(e))
	}
	return c
}

// SetValue returns a change for Vault.Update that stores a value.
func SetValue(value string, expires time.Time) func(*journal.Item) (*journal.Item, error) {
	return func(*journal.Item) (*journal.Item, error) {
		return &journal.Item{Value: []byte(value), Expires: expires}, nil
	}
}

// AssertEqual ends the test unless actual equals expected. Unlike testutil.Equal, it
// compares times as instants, and treats empty and nil as equal, as stores may.
func AssertEqual[V any](t testing.TB, actual, expected V) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("-expected +actual:\n%s", diff)
	}
}

// runConcurrently runs n calls at once, alternately on a and b, and returns their errors.
func runConcurrently(n int, a, b journal.Store, call func(i int, s journal.Store) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i, []journal.Store{a, b}[i%2]) })
	}
	wg.Wait()
	return errs
}

func assertOverBudget(t testing.TB, err error) {
	t.Helper()
	if !errors.As(err, new(*journal.OverBudget)) {
		t.Fatalf("Append returned the error %v, expected *journal.OverBudget", err)
	}
}
