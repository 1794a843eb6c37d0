package storetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func newRandomRunRecord(random *rand.Rand, number int) journal.AuditRecord {
	created := time.UnixMilli(1e12 + int64(number/3)).UTC() // three runs share each time
	record := journal.AuditRecord{
		Kind: journal.AuditRun, ID: fmt.Sprintf("run_%d_1", number), Created: created, Updated: created.Add(time.Duration(random.IntN(100)) * time.Millisecond),
		User: chooseRandom(random, "ada", "bo", ""), UserName: chooseRandom(random, "", "Ада"), Status: chooseRandom(random, "running", "failed"),
		Root: chooseRandom(random, "", "run_0_1"), ToolErrors: chooseRandom(random, nil, map[string]int{"a.b": 300, "a.c": 1}),
		UnknownWrites: random.IntN(2), DurationMillis: chooseRandom(random, nil, new(random.IntN(1e6))), UnresolvedSince: chooseRandom(random, time.Time{}, created),
		RunApprovals: chooseRandom(random, nil, []journal.RunApproval{{State: journal.ApprovalExpired, WaitMillis: journal.NotMeasured}}),
	}
	for range random.IntN(3) {
		record.Spending = append(record.Spending, journal.ModelSpend{At: record.Updated, Model: "m", Usage: journal.ModelUsage{Cost: random.Float64(), Estimated: true}})
	}
	return record
}

// ReadRunIndex returns all changes and segments, and neither compacts nor repairs the index.
func ReadRunIndex(t *testing.T, s journal.Store) (index journal.RunIndex, err error) {
	index.Changes, err = s.ReadRunIndex(t.Context(), time.Time{}, 0, func(_ []journal.RunChange, segment journal.RunSegment) {
		index.Segments = slices.Insert(index.Segments, 0, segment.Clone())
	})
	return index, err
}

// retryingStore fails each read of the run index after its first segment, rebuilds the index, and reads it again.
type retryingStore struct{ journal.Store }

func (s retryingStore) ReadRunIndex(ctx context.Context, since time.Time, maxChanges int, visit journal.RunSegmentVisitor) ([]journal.RunChange, error) {
	hasFailed := false
	_, err := s.Store.ReadRunIndex(ctx, since, maxChanges, func(changes []journal.RunChange, segment journal.RunSegment) {
		if !hasFailed {
			visit(changes, segment)
		}
		hasFailed = true
	})
	if err := cmp.Or(err, s.ResetRunIndex(ctx), s.CompactRunIndex(ctx)); err != nil {
		return nil, err
	}
	return s.Store.ReadRunIndex(ctx, since, maxChanges, visit)
}

// AssertRunIndexMatchesRecords compares the runs that were updated since a time with the summaries of records.
func AssertRunIndexMatchesRecords(t *testing.T, s journal.Store, since time.Time, records []journal.AuditRecord) {
	t.Helper()
	var actual, expected []journal.RunSummary
	testutil.NoError(t, journal.ScanRuns(t.Context(), s, since, func(run *journal.RunSummary) { actual = append(actual, *run.Clone()) }))
	for _, record := range records {
		expected = append(expected, record.Summarize())
	}
	formatRuns := func(runs []journal.RunSummary) (lines []string) { // comparing structs takes seconds
		slices.SortFunc(runs, func(a, b journal.RunSummary) int { return cmp.Compare(a.ID, b.ID) })
		for _, run := range runs {
			if run.Updated >= since.UnixMicro() {
				lines = append(lines, fmt.Sprint(run))
			}
		}
		return lines
	}
	AssertEqual(t, formatRuns(actual), formatRuns(expected))
}

// checkRunIndex writes, deletes and compacts at random, over enough runs for several segments.
func checkRunIndex(t *testing.T, s journal.Store) {
	const runCount = 2500
	random, model := rand.New(rand.NewPCG(1, 2)), map[string]journal.AuditRecord{}
	for step := range 24 {
		batch, first, length := map[string]journal.AuditRecord{}, random.IntN(runCount), chooseRandom(random, 3, 200, 1500)
		for range chooseRandom(random, 5, length) {
			record := newRandomRunRecord(random, (first+random.IntN(length))%runCount)
			batch[record.ID] = record
		}
		if records := slices.Collect(maps.Values(batch)); step%4 == 3 {
			testutil.NoError(t, s.DeleteAudit(t.Context(), records))
			maps.DeleteFunc(model, func(id string, _ journal.AuditRecord) bool { return batch[id].ID != "" })
		} else {
			commit := NewCommit(fmt.Sprint("conv_", step), 0, "event")
			commit.Audit = records
			testutil.NoError(t, s.Append(t.Context(), commit))
			maps.Copy(model, batch)
		}
		if step == 20 {
			testutil.NoError(t, s.ResetRunIndex(t.Context()))
		} else if random.IntN(2) == 0 {
			testutil.NoError(t, s.CompactRunIndex(t.Context()))
			AssertEqual(t, len(testutil.Must(ReadRunIndex(t, s)).Changes), 0)
		}
		AssertRunIndexMatchesRecords(t, s, chooseRandom(random, time.Time{}, newRandomRunRecord(random, first).Updated), slices.Collect(maps.Values(model)))
	}
	if count := len(testutil.Must(ReadRunIndex(t, s)).Segments); count < 2 {
		t.Fatalf("the index has %d segments, expected several", count)
	}
	AssertRunIndexMatchesRecords(t, retryingStore{s}, time.Time{}, slices.Collect(maps.Values(model)))
	testutil.NoError(t, s.DeleteAudit(t.Context(), slices.Collect(maps.Values(model))))
	testutil.NoError(t, s.CompactRunIndex(t.Context()))
	AssertEqual(t, len(testutil.Must(ReadRunIndex(t, s)).Segments), 0)
}

// checkConcurrentRunCompaction rewrites runs through a and b while both compact.
func checkConcurrentRunCompaction(t *testing.T, a, b journal.Store) {
	records := make([]journal.AuditRecord, 6)
	for _, err := range runConcurrently(len(records), a, b, func(i int, s journal.Store) (err error) {
		random := rand.New(rand.NewPCG(3, uint64(i)))
		for position := 0; position < 6 && err == nil; position++ {
			commit := NewCommit(fmt.Sprint("conv_", i), position, "event")
			records[i] = newRandomRunRecord(random, i)
			commit.Audit = records[i : i+1]
			err = cmp.Or(s.Append(t.Context(), commit), s.CompactRunIndex(t.Context()))
		}
		return err
	}) {
		testutil.NoError(t, err)
	}
	AssertRunIndexMatchesRecords(t, a, time.Time{}, records)
}
