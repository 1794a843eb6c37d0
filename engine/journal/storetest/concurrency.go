package storetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

// runConcurrencyTests tests concurrent callers, through one Store or through two.
func runConcurrencyTests(t *testing.T, openPair func(*testing.T) (a, b journal.Store)) {
	for name, test := range map[string]func(t *testing.T, a, b journal.Store){
		"one of many appends at a position wins":  checkConcurrentAppends,
		"concurrent charges stay within a budget": checkConcurrentCharges,
		"concurrent charges stay within a quota":  checkConcurrentQuotaCharges,
		"compaction loses no concurrent write":    checkConcurrentRunCompaction,
		"updates are atomic":                      checkConcurrentUpdates,
		"a claim has one holder":                  checkClaimExclusion,
		"a lock has one holder":                   checkLockExclusion,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := openPair(t)
			test(t, a, b)
		})
	}
}

func checkConcurrentAppends(t *testing.T, a, b journal.Store) {
	const conversations, writers = 8, 8
	errs := runConcurrently(conversations*writers, a, b, func(i int, s journal.Store) error {
		c := NewCommit(fmt.Sprint("c", i/writers), 0, fmt.Sprint(i), "second")
		c.Charges = []journal.Charge{newCharge("all", journal.Amount{Runs: 1}, journal.Amount{})}
		return s.Append(t.Context(), c)
	})
	winners := 0
	for i, err := range errs {
		if err != nil {
			testutil.ErrorIs(t, "Append", err, journal.ErrConflict)
			continue
		}
		winners++
		events, err := a.Read(t.Context(), fmt.Sprint("c", i/writers), 0)
		testutil.NoError(t, err)
		AssertEqual(t, events, NewCommit("", 0, fmt.Sprint(i), "second").Events)
	}
	AssertEqual(t, winners, conversations)
	assertSpent(t, b, "all", journal.Amount{Runs: conversations})
}

func checkConcurrentCharges(t *testing.T, a, b journal.Store) {
	const limit = 20
	errs := runConcurrently(64, a, b, func(i int, s journal.Store) error {
		c := NewCommit(fmt.Sprint("c", i), 0, "event")
		c.Charges = []journal.Charge{
			newCharge("free", journal.Amount{Runs: 1}, journal.Amount{}),
			newCharge("capped", journal.Amount{Runs: 1}, journal.Amount{Runs: limit}),
		}
		return s.Append(t.Context(), c)
	})
	for i, err := range errs {
		_, readErr := a.Read(t.Context(), fmt.Sprint("c", i), 0)
		if errors.As(err, new(*journal.OverBudget)) {
			testutil.ErrorIs(t, "Read", readErr, journal.ErrNotFound)
		} else {
			testutil.NoError(t, errors.Join(err, readErr))
		}
	}
	heads, _, err := b.List(t.Context(), journal.Query{})
	testutil.NoError(t, err)
	AssertEqual(t, len(heads), limit)
	assertSpent(t, b, "free", journal.Amount{Runs: limit})
}

func checkConcurrentUpdates(t *testing.T, a, b journal.Store) {
	const n = 50
	testutil.NoError(t, errors.Join(runConcurrently(n, a, b, func(_ int, s journal.Store) error {
		return s.Update(t.Context(), "tally", "x", func(old *journal.Item) (*journal.Item, error) {
			if old == nil {
				old = &journal.Item{}
			}
			return &journal.Item{Value: append(old.Value, '|')}, nil
		})
	})...))

	item, err := a.Get(t.Context(), "tally", "x")
	testutil.NoError(t, err)
	AssertEqual(t, len(item.Value), n)
}

func checkClaimExclusion(t *testing.T, a, b journal.Store) {
	first, err := a.Claim(t.Context(), "x")
	testutil.NoError(t, err)
	_, err = b.Claim(t.Context(), "x")
	testutil.ErrorIs(t, "Claim", err, journal.ErrClaimed)
	_, err = b.Claim(t.Context(), "y")
	testutil.NoError(t, err)
	_, err = b.Lock(t.Context(), "x") // locks and claims have separate namespaces
	testutil.NoError(t, err)

	first()
	_, err = b.Claim(t.Context(), "x")
	testutil.NoError(t, err)
	first() // a second release does not end someone else's claim
	_, err = a.Claim(t.Context(), "x")
	testutil.ErrorIs(t, "Claim", err, journal.ErrClaimed)
}

func checkLockExclusion(t *testing.T, a, b journal.Store) {
	var holders atomic.Int32
	testutil.NoError(t, errors.Join(runConcurrently(50, a, b, func(_ int, s journal.Store) error {
		release, err := s.Lock(t.Context(), "refresh")
		if err != nil {
			return err
		}
		defer release()
		holders.Add(1)
		defer holders.Add(-1)
		runtime.Gosched()
		if _, err := s.Spent(t.Context(), "x"); err != nil || holders.Load() != 1 {
			return errors.Join(err, errors.New("the lock has two holders"))
		}
		return nil
	})...))

	_, err := a.Lock(t.Context(), "refresh")
	testutil.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err = b.Lock(ctx, "refresh")
	testutil.ErrorIs(t, "Lock", err, context.DeadlineExceeded)
}
