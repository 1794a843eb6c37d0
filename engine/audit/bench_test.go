package audit_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// appendGeneratedRuns stores conversations of 4 runs, by 500 users over the last 30 days. A run has two model calls and a tool call.
func appendGeneratedRuns(t testing.TB, store journal.Store, runCount int) {
	const runsPerConversation, period = 4, 30 * 24 * time.Hour
	random, start := rand.New(rand.NewPCG(1, 1)), journal.Now().Add(-period)
	for number := 0; number < runCount; number += runsPerConversation {
		at, state, commit := start.Add(period/time.Duration(runCount)*time.Duration(number)).Truncate(time.Millisecond), testutil.Must(journal.Fold(nil)), journal.Commit{}
		addEvent := func(event journal.Event) {
			at = at.Add(time.Duration(random.IntN(900)) * time.Millisecond)
			testutil.NoError(t, state.Apply(journal.Record{At: at, Event: event}))
			commit.Events = append(commit.Events, testutil.Must(journal.Encode(journal.Record{At: at, Event: event})))
		}
		userID, agent := fmt.Sprint("user", random.IntN(500)), journal.AgentRef{Name: "shop", Variant: chooseRandom(random, "default", "short")}
		user, usage := spec.User{ID: userID, Name: "Name of " + userID, Workspace: "acme"}, journal.ModelUsage{Input: 1200, Output: 80, Cost: 0.0048}
		addEvent(&journal.ConversationOpened{ID: journal.NewID(at), Agent: agent, Persona: "default", User: user})
		for range runsPerConversation {
			addEvent(&journal.RunStarted{Agent: agent, User: user, AgentVersion: "0123456789ab", Input: journal.Input{Text: "Where is my order?"}})
			call := state.NextCallID(0)
			addEvent(&journal.ModelReplied{Model: "ollama/m", Parts: []model.Part{{Call: &model.Call{ID: call, Name: "find", Args: "{}"}}}, Tools: []string{"shop.find"}, Usage: usage})
			addEvent(&journal.CallStarted{Call: call, Args: []byte("{}")})
			addEvent(&journal.CallFinished{Call: call, Status: chooseRandom(random, journal.OK, journal.OK, journal.OK, journal.Errored), Result: journal.Result{Text: "shipped"}})
			addEvent(&journal.ModelReplied{Model: "ollama/m", Parts: []model.Part{{Text: "It has shipped."}}, Usage: usage})
			addEvent(&journal.RunFinished{Status: chooseRandom(random, journal.Completed, journal.Completed, journal.Completed, journal.Failed)})
		}
		commit.Head, commit.Audit = state.Head(), state.AuditChanges(0)
		testutil.NoError(t, store.Append(t.Context(), commit))
	}
}

func BenchmarkReports(b *testing.B) {
	store := enginetest.NewStore(b)
	appendGeneratedRuns(b, store, 100_000)
	benchmarkReports(b, store)
}

func benchmarkReports(b *testing.B, store journal.Store) {
	for name, report := range map[string]func() (any, error){
		"overview": func() (any, error) { return audit.ReportOverview(b.Context(), store, audit.Filter{}) },
		"variants": func() (any, error) { return audit.CompareVariants(b.Context(), store, audit.Filter{}) },
		"spending": func() (any, error) {
			return audit.ReportSpending(b.Context(), store, audit.Filter{}, audit.Grouping{"day", "agent", "user"})
		},
		"page": func() (any, error) {
			runs, _, _, err := audit.ListRuns(b.Context(), store, audit.Filter{Status: "failed"}, audit.Page{Limit: 50})
			return runs, err
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				testutil.Must(report())
			}
		})
	}
}
