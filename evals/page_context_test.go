package evals_test

import (
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestTurnSendsPageContext(t *testing.T) {
	runTurn := func(turn string) (*evals.Report, error) {
		return tryRunFile(t, writeFiles(t, "a.eval.yaml", "agent: agent.yaml\n"+formatScenario("", turn), "agent.yaml", "model: ollama/none"), evals.Options{})
	}
	assertPassed(t, testutil.Must(runTurn(`{say: Ship it., context: {order: 1042}, script: {text: Done.}, expect: {shown: '{"order":1042}'}}`)))
	if _, err := runTurn(`{say: Ship it., context: [1042], script: {text: Done.}}`); err == nil {
		t.Error("a list was accepted as `context`")
	}
}

func TestExportPreservesPageContextAndMasksIt(t *testing.T) {
	e, exporter := startEngine(t, writeFiles(t, "agent.yaml", "model: ollama/none\nmask: [email]"), "[{text: Done.}]")
	input := journal.Input{Text: "Ship it.", PageContext: `{"customer":"ana@shop.test","order":1042}`}
	run := testutil.Must(e.Start(t.Context(), engine.Message{User: spec.User{ID: "ana"}, Input: input}))
	testutil.Must(e.Wait(t.Context(), run.ID))
	text, _, err := exporter.Export(t.Context(), run.ID, "")
	testutil.NoError(t, err)
	testutil.Contains(t, "output", text, "context: {", "order: 1042", "MASKED_")
	assertPassed(t, runFile(t, writeFiles(t, "a.eval.yaml", text), evals.Options{}))
}
