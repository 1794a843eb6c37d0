package evals_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
)

// writeSimulation writes an agent that refunds in its second turn, and a user who writes messages in order.
func writeSimulation(t *testing.T, messages, scenario string) string {
	agent := strings.Replace(shopAgent, shopAgent[:strings.Index(shopAgent, "instructions")], "model: script/replies.yaml\n", 1)
	return writeFiles(t, "a.eval.yaml", shopStubs+"simulator: script/user.yaml\nscenarios: [{name: refund, "+scenario+"}]", "agent.yaml", agent,
		"user.yaml", messages, "replies.yaml", "[{text: How much?}, {call: shop.refund, args: {amount: 80}}, {text: Refunded.}, {text: Bye.}]")
}

func TestExpectationsJudgeTheWholeSimulatedConversation(t *testing.T) {
	const messages = "[{text: Money back.}, {text: 80 euros.}, {text: '[APPROVE]'}, {text: Thanks.}, {text: '**Done.**'}]"
	path := writeSimulation(t, messages, "simulate: {goal: Get 80 euros back.}, expect: {calls: [{tool: shop.refund, times: 1}], asked: shop.refund, contains: [How much, Bye], assert: usage.steps == 4}")
	report := runFile(t, path, evals.Options{Record: true})
	assertPassed(t, report)
	outcome := report.Results[0].Attempts[0].Simulation
	testutil.Equal(t, "outcome", fmt.Sprint(outcome.Model, outcome.TurnCount, outcome.EndedBy, report.Results[0].Simulator.Steps), fmt.Sprint("script/user.yaml", 4, "user", 5))
	testutil.Contains(t, "reports", evals.FormatNotes(report.Results[0])+evals.FormatJUnit(report), "(simulated user)", `name="simulated-user"`)
	assertPassed(t, runFile(t, path, evals.Options{Replay: true}))
	replaceInFile(t, path, "Get 80", "Get 90")
	assertFailed(t, runFile(t, path, evals.Options{Replay: true}), "replay", "Get 90")

	assertFailed(t, runFile(t, writeSimulation(t, messages, "simulate: {goal: Refund.}, expect: {absent: How much}"), evals.Options{}), "absent")
	assertPassed(t, runFile(t, writeSimulation(t, messages, "simulate: {goal: Refund., max_turns: 2}, expect: {status: waiting, never: shop.refund}"), evals.Options{}))
	assertPassed(t, runFile(t, writeSimulation(t, messages, "simulate: {goal: Refund., max_turns: 2, approve: shop.refund}, expect: {calls: shop.refund}"), evals.Options{}))
	assertFailed(t, runFile(t, writeSimulation(t, "[{text: '[DONE]'}]", "simulate: {goal: Refund.}, expect: {never: shop.refund}"), evals.Options{}), "simulate")
}

func TestSimulatedUserGetsItsBriefingAndTheAgentsOwnModel(t *testing.T) {
	server := startModelServer(t, answerInCycle("Hello."))
	const scenario = "scenarios: [{name: a, turns: {say: Opening line.}, simulate: {goal: Buy tea., manner: impatient, max_turns: 1}, expect: {contains: Hello}}]"
	path := writeFiles(t, "a.eval.yaml", "agent: agent.yaml\n"+scenario, "agent.yaml", server.modelYAML+"instructions: Secret rules.")
	assertPassed(t, runFile(t, path, evals.Options{Models: []string{"compatible/other"}}))
	requests := server.takeRequests()
	testutil.Equal(t, "request count", len(requests), 3)
	testutil.Contains(t, "the simulator's request", requests[1], `"model":"m"`, "Buy tea.", "impatient", "Opening line.")
	testutil.NotContains(t, "the simulator's request", requests[1], "Secret rules")
	testutil.NotContains(t, "the agent's request", requests[2], "Buy tea.")
}
