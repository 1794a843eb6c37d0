//go:build real

package audit_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/postgres"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

// The clock is real here, so no approval expires and no conversation is abandoned.
func TestRealReportsMatchACountFromTheJournalsOnPostgreSQL(t *testing.T) {
	store, err := postgres.Open(t.Context(), realtest.PostgresURL(t)+"&search_path=t_"+strings.ToLower(rand.Text()), postgres.Options{Key: journal.NewKey()})
	testutil.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	checkReportsAgainstJournals(t, store, 7, func(time.Duration) {})
}
