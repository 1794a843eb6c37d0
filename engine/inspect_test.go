package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func formatSteps(t *testing.T, h *enginetest.Harness) (lines []string) {
	for _, step := range testutil.Must(h.InspectRun(t.Context(), h.LastRun.ID)).Steps {
		line := fmt.Sprint(step.Agent, "/", step.Type, " ", step.EndedAt.Sub(step.StartedAt))
		if step.Call != nil {
			line += fmt.Sprintf(" %s %s %s", step.Name, step.Call.Status, step.Rule)
		}
		for _, fact := range step.Facts {
			line += " " + string(fact.Result)
		}
		if step.Settled != nil {
			line += " " + step.Settled.Note
		}
		lines = append(lines, line)
	}
	return lines
}

func TestTimelineHasDurationsRulesAndFacts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := newShopHarness(t, orderLookup+paidGuard, newPayModel(), succeedAfter(2*time.Second), returnOpenOrder)
		h.SendMessage("go")
		time.Sleep(time.Minute)
		h.Approve()
		testutil.Equal(t, "the steps", formatSteps(t, h), []string{"/message 0s", "/model 0s", "/approval 1m0s", `/call 2s shop.pay ok approval {"paid":false}`, "/model 0s"})
	})
}

func TestTimelineShowsASubagentsWriteAfterSettlementAndDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newPaymentConfig(nil, `{"amount":5}`, loseReply)
		config.File, config.ExtraFiles = "model: ollama/parent\ntools: {clerk: {agent: clerk.yaml}}", map[string]string{"clerk.yaml": autoPayFile + "description: Pays."}
		config.Models = map[string]*enginetest.Model{"ollama/parent": enginetest.NewScriptedModel(enginetest.NewCallReply("clerk", `{"input":"pay"}`))}
		h := runPayment(t, config, anaAtAcme)
		testutil.Contains(t, "the steps", fmt.Sprint(formatSteps(t, h)), "clerk/call 0s bank.pay unknown auto")

		time.Sleep(time.Hour)
		testutil.Must(h.Settle(t.Context(), journal.CallSettled{Call: h.LastRun.UnknownWrites()[0].ID, Happened: true, Note: "checked"}))
		const settled = "clerk/call 0s bank.pay ok auto checked"
		testutil.Contains(t, "the steps", fmt.Sprint(formatSteps(t, h)), settled)
		testutil.NoError(t, h.Delete(t.Context(), h.LastRun.Conversation))
		testutil.Equal(t, "the steps", formatSteps(t, h), []string{settled})
	})
}
