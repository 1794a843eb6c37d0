package storetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// ListAuditRecords returns all records that q selects, reading pages of q.Limit.
func ListAuditRecords(t *testing.T, s journal.Store, q journal.AuditQuery) (records []journal.AuditRecord) {
	t.Helper()
	for {
		page, next, err := s.ListAudit(t.Context(), q)
		testutil.NoError(t, err)
		if q.Limit > 0 && len(page) > q.Limit {
			t.Fatalf("a page has %d records, with Limit %d", len(page), q.Limit)
		}
		records, q.Cursor = append(records, page...), next
		if next == "" {
			return records
		}
	}
}

func checkAuditAtomicity(t *testing.T, s journal.Store) {
	at, runs := time.Unix(1e9, 0), journal.AuditQuery{Kind: journal.AuditRun}
	commit := NewCommit("conv_a", 0, "one")
	commit.Audit = []journal.AuditRecord{{Kind: journal.AuditRun, ID: "run_a_1", Created: at, Updated: at, User: "ada", Status: "running"}}
	testutil.NoError(t, s.Append(t.Context(), commit))
	expected := slices.Clone(commit.Audit)

	commit.Audit[0].Status = "failed"
	testutil.ErrorIs(t, "Append", s.Append(t.Context(), commit), journal.ErrConflict)
	commit.After, commit.Charges = 1, []journal.Charge{newCharge("x", journal.Amount{Runs: 2}, journal.Amount{Runs: 1})}
	assertOverBudget(t, s.Append(t.Context(), commit))
	AssertEqual(t, ListAuditRecords(t, s, runs), expected)

	testutil.NoError(t, s.Delete(t.Context(), "conv_a"))
	AssertEqual(t, ListAuditRecords(t, s, runs), expected)

	for _, runs.Cursor = range []string{"!", "YQ"} {
		_, _, err := s.ListAudit(t.Context(), runs)
		testutil.ErrorIs(t, "ListAudit", err, journal.ErrCursor)
	}
}

func chooseRandom[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// checkAuditQueries applies random commits, replacements and deletions to a
// store and to a slice, and compares the results of random queries.
func checkAuditQueries(t *testing.T, newStorage StorageFactory) {
	connect, random, epoch := newStorage(t), rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	s := openStore(t, connect)
	statuses := []string{"running", "completed", "ok", "unknown"}
	randomTime := func() time.Time { return epoch.Add(time.Duration(random.IntN(12)) * 30 * time.Minute) }
	var model []journal.AuditRecord
	for position := range 200 {
		record := journal.AuditRecord{
			Kind: chooseRandom(random, journal.AuditKinds...), ID: fmt.Sprintf("x_%d_1", random.IntN(3)), Created: randomTime(),
			User: chooseRandom(random, "ada", "bo"), Status: chooseRandom(random, statuses...), Tool: "shop.pay", Args: []byte(`{"a":"<b>"}`),
			Delivery: chooseRandom(random, "", journal.DeliveryUnknown, journal.DeliveryInFlight),
		}
		if record.Kind == journal.AuditInbox {
			record.Delivery, record.Workspace = "", chooseRandom(random, "", "acme")
			record.Inbox = &journal.InboxEntry{Agent: journal.AgentRef{Name: chooseRandom(random, "a", "b")}, Delegated: random.IntN(3) > 0, Closed: random.IntN(2) == 0}
		}
		record.Updated = record.Created.Add(chooseRandom(random, 0, 59*time.Minute, time.Hour, 3*time.Hour))
		previousCount := len(model)
		model = slices.DeleteFunc(model, func(r journal.AuditRecord) bool {
			return r.Kind == record.Kind && r.ID == record.ID && r.Created.Equal(record.Created)
		})
		switch records, choice := []journal.AuditRecord{record}, random.IntN(5); {
		case choice == 0:
			testutil.NoError(t, s.DeleteAudit(t.Context(), records))
		case choice == 1:
			testutil.NoError(t, s.ReplaceAudit(t.Context(), records))
			if len(model) < previousCount {
				model = append(model, record)
			}
		case record.Kind == journal.AuditAction && len(model) == previousCount:
			model = append(model, record)
			testutil.NoError(t, s.InsertAudit(t.Context(), record))
		default:
			commit := NewCommit(fmt.Sprint("conv_", position), 0, "event")
			commit.Audit, model = records, append(model, record)
			testutil.NoError(t, s.Append(t.Context(), commit))
		}
	}
	testutil.NoError(t, s.Close())
	s = openStore(t, connect)
	slices.SortFunc(model, func(a, b journal.AuditRecord) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID))
	})
	checkInboxQueues(t, s, model)
	for range 200 {
		q := journal.AuditQuery{
			Kind: chooseRandom(random, journal.AuditKinds...), Limit: chooseRandom(random, 0, 2, 7),
			Since: chooseRandom(random, time.Time{}, randomTime()), Until: chooseRandom(random, time.Time{}, randomTime()),
			User: chooseRandom(random, "", "", "ada"), Status: chooseRandom(random, "", chooseRandom(random, statuses...)),
			WriteKey:     chooseRandom(random, "", "", "", journal.WriteKey(journal.DeliveryUnknown, "", "other.pay")),
			Conversation: chooseRandom(random, "", "", "", "conv_1"),
		}
		AssertEqual(t, ListAuditRecords(t, s, q), slices.DeleteFunc(slices.Clone(model), func(r journal.AuditRecord) bool { return !q.Matches(r) }))
	}
}

// checkInboxQueues compares each scope's queues, and their records, with model.
func checkInboxQueues(t *testing.T, s journal.Store, model []journal.AuditRecord) {
	expected := map[string]map[journal.InboxKey][]journal.AuditRecord{}
	for _, record := range model {
		if key := record.InboxKey(); record.Inbox != nil {
			if expected[key.Scope] == nil {
				expected[key.Scope] = map[journal.InboxKey][]journal.AuditRecord{}
			}
			expected[key.Scope][key] = append(expected[key.Scope][key], record)
		}
	}
	for scope, queues := range expected {
		actual := map[journal.InboxKey][]journal.AuditRecord{}
		for _, sample := range testutil.Must(s.ListInboxQueues(t.Context(), scope)) {
			key := sample.InboxKey()
			actual[key] = append(actual[key], ListAuditRecords(t, s, journal.AuditQuery{Kind: journal.AuditInbox, Inbox: key, Limit: 2})...)
		}
		AssertEqual(t, actual, queues)
	}
}

// AppendUnindexedRuns stores count conversations, each with one run and no audit
// record, as releases before the AuditIndex did. It returns the records that a
// backfill must derive, in the order of ListAudit.
func AppendUnindexedRuns(t *testing.T, s journal.Store, count int) (expected []journal.AuditRecord) {
	for i := range count {
		at, id := time.Unix(1e9+int64(i), 0).UTC(), fmt.Sprintf("%04d", i)
		commit := journal.Commit{Head: journal.Head{ID: "conv_" + id, User: "ada", Created: at, Updated: at}}
		for _, event := range []journal.Event{&journal.ConversationOpened{ID: "conv_" + id, User: spec.User{ID: "ada"}}, &journal.RunStarted{}} {
			data, err := journal.Encode(journal.Record{At: at, Event: event})
			testutil.NoError(t, err)
			commit.Events = append(commit.Events, data)
		}
		testutil.NoError(t, s.Append(t.Context(), commit))
		expected = append(expected, journal.AuditRecord{Kind: journal.AuditRun, ID: "run_" + id + "_1", Created: at, Updated: at, Status: "running", User: "ada"})
	}
	slices.Reverse(expected)
	return expected
}
