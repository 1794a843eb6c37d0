//go:build real && unix

package postgres_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/postgres"
	st "github.com/bridle/bridle/engine/journal/storetest"
	"github.com/bridle/bridle/internal/testutil"
)

func TestRealAnInterruptedBackfillResumesAndSkipsDamagedConversations(t *testing.T) {
	t.Parallel()
	url, allRuns := newSchemaURL(t), journal.AuditQuery{Kind: journal.AuditRun}
	expected := st.AppendUnindexedRuns(t, openStore(t, url), 450)
	runSQL(t, url, `update heads set record = record || '\x00' where id = 'conv_0000'; delete from events where conversation = 'conv_0001' and position = 1`)
	expected = expected[:len(expected)-1]
	damaged := &expected[len(expected)-1]
	damaged.ID, damaged.Status, damaged.Damaged = "conv_0001", "", true

	// With the wrong key, Open upgrades the tables and stops before the backfill.
	runSQL(t, url, toFormat2)
	_, err := postgres.Open(ctx, url, postgres.Options{Key: journal.NewKey()})
	testutil.ErrorIs(t, "Open", err, journal.ErrWrongKey)
	runSQL(t, url, `alter table audit add constraint interruption check (id <> 'run_0300_1')`)
	if _, err = postgres.Open(ctx, url, options); err == nil || !strings.Contains(err.Error(), "interruption") {
		t.Fatalf("Open returned %v, expected the constraint violation", err)
	}
	var rowCount int
	runSQL(t, url, `select count(*) from audit`, &rowCount)
	st.AssertEqual(t, rowCount, 199)
	runSQL(t, url, `alter table audit drop constraint interruption`)

	var nodes sync.WaitGroup
	for range 3 {
		nodes.Go(func() {
			s, err := postgres.Open(ctx, url, options)
			if err != nil {
				t.Error(err)
				return
			}
			s.Close()
		})
	}
	nodes.Wait()
	s := openStore(t, url)
	st.AssertEqual(t, st.ListAuditRecords(t, s, allRuns), expected)

	st.AssertEqual(t, len(testutil.Must(st.ReadRunIndex(t, s)).Changes), 0)
	st.AssertRunIndexMatchesRecords(t, s, time.Time{}, expected)
	runSQL(t, url, `update run_segments set record = record || '\x00'`)
	st.AssertRunIndexMatchesRecords(t, s, time.Time{}, expected)

	newest := expected[0]
	runSQL(t, url, `update audit set record = (select record from audit where id = 'run_0448_1') where id = 'run_0449_1'`)
	st.AssertEqual(t, st.ListAuditRecords(t, s, allRuns)[0], journal.DamagedAuditRecord(allRuns, newest.ID, newest.Created, newest.Updated))
}
