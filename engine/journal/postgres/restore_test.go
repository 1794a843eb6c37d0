//go:build real && unix

package postgres_test

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	et "github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/jobs"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/postgres"
	st "github.com/bridle/bridle/engine/journal/storetest"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

const (
	inSchema     = "&search_path=bridle"
	toFormat2    = `drop table blobs, audit, audit_backfill, run_segments, run_changes, quotas; drop function append, log_run_change, charge_quotas; alter function append_events rename to append; update bridle_format set version = 2`
	toFormat1    = toFormat2 + `; drop table seen; drop materialized view incarnation; drop function timeline; update bridle_format set version = 1`
	cancelled    = true
	notCancelled = false
)

// createWaitingRun stores a run that waits for an approval in the store at url.
func createWaitingRun(t *testing.T, url string) (conversation string) {
	t.Helper()
	s := openStore(t, url)
	e := startNode(t, s, "", et.NewSource(et.Tool{Name: "pay"}))
	run, err := e.Start(ctx, peerMessage)
	testutil.NoError(t, err)
	run, err = e.Wait(ctx, run.ID)
	testutil.NoError(t, err)
	st.AssertEqual(t, run.Status, journal.Waiting)
	e.Shutdown(ctx)
	testutil.NoError(t, s.Close())
	return run.Conversation
}

func assertCancellingAfterOpen(t *testing.T, url, conversation string, cancelling bool) {
	t.Helper()
	s := openStore(t, url)
	defer s.Close()
	st.AssertEqual(t, et.LoadState(t, s, conversation).LatestRun().IsCancelRequested, cancelling)
}

func waitForSQL(t *testing.T, url, condition string) {
	t.Helper()
	testutil.WaitUntil(t, condition, func() (isTrue bool) {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return false
		}
		defer conn.Close(ctx)
		return conn.QueryRow(ctx, "select "+condition).Scan(&isTrue) == nil && isTrue
	})
}

func TestRealEachRestoredDumpCancelsRunsAndScheduledJobsOnce(t *testing.T) {
	t.Parallel()
	from := realtest.StartPostgres(t)
	for range 2 { // the second is a dump of the first one's restore
		id, s, to := createWaitingRun(t, from.URL), openStore(t, from.URL), realtest.StartPostgres(t)
		tick := jobs.Job{Kind: "k", Key: "tick " + id, At: time.Now()}
		testutil.NoError(t, errors.Join(s.Queue().Add(ctx, tick), s.Queue().Add(ctx, jobs.Job{Kind: "k", Key: "notice"}),
			jobs.NewLocal(s, slog.Default()).Add(ctx, tick)))

		from.CopyTo(to)

		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				s, err := postgres.Open(ctx, to.URL, options)
				if err != nil {
					t.Error(err)
					return
				}
				s.Close()
			})
		}
		wg.Wait()
		restored := openStore(t, to.URL)
		state := et.LoadState(t, restored, id)
		st.AssertEqual(t, []any{state.LatestRun().IsCancelRequested, state.RequestCount}, []any{true, 1})
		var queued int
		runSQL(t, to.URL, `select count(*) from bridle.river_job where kind = 'job'`, &queued)
		left, err := jobs.ListPending(ctx, restored)
		testutil.NoError(t, err)
		st.AssertEqual(t, []int{queued, len(left)}, []int{1, 0})

		assertCancellingAfterOpen(t, to.URL, createWaitingRun(t, to.URL), notCancelled)
		assertCancellingAfterOpen(t, from.URL, id, notCancelled)
		from = to
	}
}

func TestRealFormat1EndsItsRunsOnlyIfItWasJustRestored(t *testing.T) {
	t.Parallel()
	from, to := realtest.StartPostgres(t), realtest.StartPostgres(t)
	id := createWaitingRun(t, from.URL)
	runSQL(t, from.URL+inSchema, toFormat1)
	from.CopyTo(to)
	assertCancellingAfterOpen(t, to.URL, id, cancelled)
	assertCancellingAfterOpen(t, from.URL, id, notCancelled)
}

func TestRealFormat1RestoredOutsideATransactionEndsItsRuns(t *testing.T) {
	t.Parallel()
	from, to := realtest.StartPostgres(t), realtest.StartPostgres(t)
	id := createWaitingRun(t, from.URL)
	runSQL(t, from.URL+inSchema, toFormat1)
	from.CopyWithoutTransactionTo(to)
	assertCancellingAfterOpen(t, to.URL, id, cancelled)
	assertCancellingAfterOpen(t, startUpgraded(t, from).URL, id, notCancelled)
}

func TestRealRecoveryEndsRunsButFailoverAndUpgradeDoNot(t *testing.T) {
	t.Parallel()
	primary := realtest.StartPostgres(t)
	standby := startStandby(t, primary)
	id := createWaitingRun(t, primary.URL)
	var written string
	runSQL(t, primary.URL, `select pg_current_wal_lsn()::text`, &written)
	waitForSQL(t, standby.URL, "pg_last_wal_replay_lsn() >= '"+written+"'")
	assertCancellingAfterOpen(t, standby.URL, id, notCancelled)
	standby.RunProgram("pg_ctl", "promote")
	assertCancellingAfterOpen(t, standby.URL, id, notCancelled)
	standby.Restart("immediate")
	assertCancellingAfterOpen(t, standby.URL, id, notCancelled)

	upgraded := startUpgraded(t, standby)
	assertCancellingAfterOpen(t, upgraded.URL, id, notCancelled)
	recovered := startRecovered(t, upgraded)
	waitForSQL(t, recovered.URL, "not pg_is_in_recovery()")
	assertCancellingAfterOpen(t, recovered.URL, id, cancelled)
}

func TestRealANodeThatStartsDuringRecoveryEndsItsRuns(t *testing.T) {
	t.Parallel()
	for name, proceed := range map[string]func(t *testing.T, s *postgres.Store, url, id string){
		"at its first claim": func(t *testing.T, s *postgres.Store, _, id string) {
			_, err := s.Claim(ctx, id)
			testutil.NoError(t, err)
		},
		"before any job": func(t *testing.T, s *postgres.Store, url, _ string) {
			startWorker(t, s.Queue())
			waitForSQL(t, url+inSchema, "timeline = timeline() from seen")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from := realtest.StartPostgres(t)
			id, to := createWaitingRun(t, from.URL), startPausedRecovery(t, from)
			s := openStore(t, to.URL)
			to.RunProgram("pg_ctl", "promote")
			proceed(t, s, to.URL, id)
			st.AssertEqual(t, et.LoadState(t, s, id).LatestRun().IsCancelRequested, cancelled)
		})
	}
}

func TestRealATimelineThatWasUnknownIsRecorded(t *testing.T) {
	t.Parallel()
	url := newSchemaURL(t)
	id := createWaitingRun(t, url)
	runSQL(t, url, `update seen set timeline = null`)
	assertCancellingAfterOpen(t, url, id, notCancelled)
	var recorded bool
	runSQL(t, url, `select timeline is not null from seen`, &recorded)
	st.AssertEqual(t, recorded, true)
}

func TestRealANodeThatStaysUpRecordsAFailover(t *testing.T) {
	t.Parallel()
	url := newSchemaURL(t)
	id, s := createWaitingRun(t, url), openStore(t, url)
	runSQL(t, url, `update seen set timeline = timeline - 1`)
	startWorker(t, s.Queue())
	waitForSQL(t, url, "timeline = timeline() from seen")
	assertCancellingAfterOpen(t, url, id, notCancelled)
}

func TestRealAnOperatorCanOverrideRestoreDetection(t *testing.T) {
	t.Parallel()
	from, to := realtest.StartPostgres(t), realtest.StartPostgres(t)
	id := createWaitingRun(t, from.URL)
	from.CopyTo(to)
	runSQL(t, to.URL, `update bridle.seen set incarnation = (select id from bridle.incarnation)`)
	assertCancellingAfterOpen(t, to.URL, id, notCancelled)
	runSQL(t, to.URL, `refresh materialized view bridle.incarnation`)
	assertCancellingAfterOpen(t, to.URL, id, cancelled)
	runSQL(t, from.URL, `refresh materialized view bridle.incarnation with no data`) // as a dump of only the schema leaves it
	assertCancellingAfterOpen(t, from.URL, id, cancelled)
}
