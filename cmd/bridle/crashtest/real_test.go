//go:build real

package crashtest_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/postgres"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

func TestRealTwoHundredKills(t *testing.T) { killAtRandom(t, 200) }

func TestRealEveryFaultInEveryFlow(t *testing.T) { injectNetworkFaults(t, 1) }

func TestRealManyRaces(t *testing.T) { runAllRaces(t, 10) }

func TestRealCrashDuringRecovery(t *testing.T) { sweepCrashPoints(t, enginetest.NewStore, true) }

func TestRealCrashSweepOnPostgres(t *testing.T) {
	options := postgres.Options{Key: journal.NewKey()}
	free := make(chan string, len(listSweepFlows())) // emptying a schema is quicker than making one
	for range cap(free) {
		free <- realtest.PostgresURL(t) + "&search_path=t_" + strings.ToLower(rand.Text())
	}
	sweepCrashPoints(t, func(t testing.TB) journal.Store {
		ctx, url := context.Background(), <-free
		t.Cleanup(func() {
			defer func() { free <- url }()
			conn, err := pgx.Connect(ctx, url)
			testutil.NoError(t, err)
			defer conn.Close(ctx)
			_, err = conn.Exec(ctx, `delete from heads; delete from events; delete from ledger; delete from quotas; delete from items; delete from audit`)
			testutil.NoError(t, err)
		})
		store, err := postgres.Open(ctx, url, options)
		testutil.NoError(t, err)
		t.Cleanup(func() { store.Close() })
		return store
	}, false)
}
