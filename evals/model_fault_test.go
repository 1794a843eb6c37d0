package evals_test

import (
	"fmt"
	"testing"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
)

func TestModelFaultsExerciseRetriesAndFallbacks(t *testing.T) {
	writeScenario := func(faults, expect string) string {
		turn := "{say: Hi, script: {text: Good morning.}, expect: {" + expect + "}}"
		return writeFiles(t, "a.eval.yaml", "agent: agent.yaml\n"+formatScenario("faults: {"+faults+"},", turn), "agent.yaml", "model: {name: ollama/big, fallbacks: ollama/small}")
	}
	for faults, expect := range map[string]string{
		"model: 429":                             "answered_by: ollama/big",
		"model: {kind: 429, times: always}":      "answered_by: ollama/small",
		"model: {kind: 500, times: 3}":           "answered_by: ollama/big",
		"model: {kind: 500, times: 4}":           "answered_by: ollama/small",
		"model: cut_stream":                      "regex: ^Good morning.$",
		"model: {kind: overflow, times: always}": "answered_by: ollama/small",
		"model: {kind: 500, times: always}, ollama/small: {kind: 429, times: always}": "error: model_rate_limited",
	} {
		path := writeScenario(faults, expect)
		assertPassed(t, runFile(t, path, evals.Options{Record: true}))
		assertPassed(t, runFile(t, path, evals.Options{Replay: true}))
	}
	assertFailed(t, runFile(t, writeScenario("model: 500", "answered_by: ollama/small"), evals.Options{}), "answered_by", "ollama/big")
	assertFailed(t, runFile(t, writeScenario("ollama/small: 500", ""), evals.Options{}), "faults", "never used")
	injected := runFile(t, writeScenario("model: {kind: 500, times: always}, ollama/small: {kind: cut_stream, times: always}", ""), evals.Options{})
	testutil.Equal(t, "status after injected faults", injected.Results[0].Status, evals.Failed)
	for faults, expected := range map[string]string{"ollama/smal: 500": "did you mean `ollama/small`", "model: lose_reply": "one of 429, 500"} {
		_, err := tryRunFile(t, writeScenario(faults, ""), evals.Options{})
		testutil.Contains(t, "error", fmt.Sprint(err), expected)
	}
}
