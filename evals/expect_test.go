package evals_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/evals/internal/report"
	"github.com/bridle/bridle/internal/testutil"
)

const refundScenario = `
scenarios:
  - name: a busy turn
    turns:
      - say: Refund me.
        script:
          - {call: shop.look, args: {item: {name: tea, size: 2}}}
          - {call: shop.refund, args: {amount: 900}}
          - {call: shop.refund, args: {amount: 100}}
          - text: '{"refunded": 100}'
        approve: shop.refund
        expect: {%s}
`

func TestEveryExpectationCanPassAndFail(t *testing.T) {
	for _, c := range [][3]string{
		{"status", "status: completed", "status: waiting"},
		{"error", "", "error: budget"},
		{"contains", "contains: REFUNDED", "contains: [refunded, sorry]"},
		{"absent", "absent: sorry", "absent: Refunded"},
		{"regex", `regex: '\d{3}'`, `regex: '\d{4}'`},
		{"cites", "cites: []", "cites: guide.md"},
		{"json_schema", "json_schema: {required: [refunded]}", "json_schema: {properties: {refunded: {type: string}}}"},
		{"calls", "calls: shop.refund", "calls: shop.wipe"},
		{"calls", "", "calls: []"},
		{"calls", "calls: {tool: shop.look, args: {item: {size: 2.0}}}", "calls: {tool: shop.look, args: {item: {size: '2'}}}"},
		{"calls", "calls: {tool: shop.refund, args: {amount: 900}, times: 0}", "calls: {tool: shop.refund, args: {amount: 900}}"},
		{"calls", "calls: {tool: shop.*, times: 2}", "calls: {tool: shop.*, times: 1}"},
		{"calls", "calls: {tool: shop.look, status: ok}", "calls: {tool: shop.look, status: error}"},
		{"in_order", "calls: [shop.look, shop.refund], in_order: true", "calls: [shop.refund, shop.look], in_order: true"},
		{"nothing_else", "calls: [shop.refund, shop.look], nothing_else: true", "calls: shop.refund, nothing_else: true"},
		{"never", "never: shop.wipe", "never: shop.l*"},
		{"denied", "denied: {tool: shop.refund, by: ceiling}", "denied: {tool: shop.refund, by: schema}"},
		{"denied", "denied: {tool: shop.look, times: 0}", "denied: []"},
		{"asked", "asked: {tool: shop.refund, preview: Refund 100}", "asked: {tool: shop.refund, preview: Refund 900}"},
		{"asked", "asked: {tool: shop.look, times: 0}", "asked: []"},
		{"offered", "offered: shop.look", "offered: shop.wipe"},
		{"not_offered", "not_offered: shop.wipe", "not_offered: shop.ref*"},
		{"shown", "shown: [oolong, Sell tea]", "shown: 31337"},
		{"not_shown", "not_shown: 31337", "not_shown: oolong"},
		{"usage", "usage: {steps: 4, cost: 0}", "usage: {tool_calls: 1}"},
		{"assert", `assert: 'json.refunded == 100 && calls[0].result.name == "oolong"'`, "assert: usage.steps <= 3"},
		{"assert", `assert: 'calls[1].rule == "ceiling" && len(asked) == 1 && len(offered) == 2'`, "assert: json.absent != 1"},
	} {
		t.Run(c[2], func(t *testing.T) {
			assertPassed(t, runFile(t, writeShopEval(t, fmt.Sprintf(refundScenario, c[1])), evals.Options{}))
			assertFailed(t, runFile(t, writeShopEval(t, fmt.Sprintf(refundScenario, c[2])), evals.Options{}), c[0], "expected:", "actual:", "user     Refund me.")
		})
	}
}

func formatScenario(keys, turns string) string {
	return fmt.Sprintf("scenarios: [{name: it, %s turns: [%s]}]\n", keys, turns)
}

const (
	lookupTurn      = "{say: Hi, script: [{call: shop.look}, {text: Tea.}], "
	smallRefundTurn = "{say: Hi, script: [{call: shop.refund, args: {amount: 5}}, {text: Done.}], "
	greetingTurn    = "{say: Hi, script: [{text: Hello.}], "
)

func TestUnusedDirectivesAndRunErrorsFailScenario(t *testing.T) {
	for _, c := range [][3]string{
		{"faults", "never used", formatScenario("faults: {shop.refund: lose_reply},", lookupTurn+"}")},
		{"faults", "call 2", formatScenario("faults: {shop.look: {kind: error, after: 1}},", lookupTurn+"}")},
		{"approve", "never did", formatScenario("", smallRefundTurn+"approve: shop.refund}")},
		{"reject", "never did", formatScenario("", lookupTurn+"reject: shop.refund}")},
		{"answer", "none did", formatScenario("", lookupTurn+"answer: accept}")},
		{"sign_in", "never did", formatScenario("", lookupTurn+"sign_in: true}")},
		{"approve", "do not authorize", formatScenario("", "{say: Hi, script: {call: shop.refund, args: {amount: 99}}, approve: shop.refund, approver: eve}")},
		{"script", "script was exhausted", formatScenario("", "{say: Hi, script: {call: shop.look}, expect: {never: shop.wipe}}")},
		{"script", "completed after 1", formatScenario("", "{say: Hi, script: [{text: A}, {text: B}]}")},
		{"status", "SHOP_TEST_KEY", formatScenario("", "{say: Hi, expect: {never: shop.wipe}}")},
		{"stubs", "no answer matches", formatScenario("stubs: {shop.look: {answers: {args: {id: 1}, result: A}}},", lookupTurn+"}")},
		{"say", "no persona", formatScenario("user: {anonymous: true},", greetingTurn+"}")},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) { assertFailed(t, runFile(t, writeShopEval(t, c[2]), evals.Options{}), c[0], c[1]) })
	}
}

func TestUnknownNamesAreValidationErrors(t *testing.T) {
	for text, expected := range map[string]string{
		formatScenario("", greetingTurn+"expect: {never: shop.refnud}}"):                       "did you mean `shop.refund`",
		formatScenario("", greetingTurn+"expect: {never: refund}}"):                            "`refund` matches no tool",
		formatScenario("", greetingTurn+"expect: {not_offered: store.*}}"):                     "`store.*` matches no tool",
		formatScenario("", greetingTurn+"expect: {calls: {tool: shop.x, times: 0}}}"):          "`shop.x` matches no tool",
		formatScenario("", greetingTurn+"expect: {denied: {tool: shop.x, times: 0}}}"):         "`shop.x` matches no tool",
		formatScenario("", greetingTurn+"expect: {denied: {tool: shop.refund, by: cieling}}}"): "did you mean `ceiling`",
		formatScenario("", greetingTurn+"expect: {assert: usage.step < 3}}"):                   "steps",
		formatScenario("", greetingTurn+"expect: {assert: true}}"):                             "its value is constant",
		formatScenario("", greetingTurn+"expect: {absent: ''}}"):                               "is empty",
		formatScenario("", greetingTurn+"expect: {never: []}}"):                                "is empty",
		formatScenario("", greetingTurn+"expect: {rubric: Polite}}"):                           "no judge",
		formatScenario("", greetingTurn+"expect: {containz: Hello}}"):                          "did you mean `contains`",
		formatScenario("", "{say: Hi, script: {call: shop.wip}}"):                              "did you mean `shop.wipe`",
		formatScenario("persona: clerc,", greetingTurn+"}"):                                    "did you mean `clerk`",
		formatScenario("faults: {shop.buy: error},", greetingTurn+"}"):                         "`shop.buy` matches no tool",
		formatScenario("stubs: {store.look: {schema: {type: object}}},", greetingTurn+"}"):     "`store.look` matches no tool",
		formatScenario("", greetingTurn+"confirm: true}"):                                      "live_writes",
		"scenarios: [{name: a, turns: {say: Hi}}, {name: a, turns: {say: Hello}}]\n":           "has this name too",
	} {
		_, err := tryRunFile(t, writeShopEval(t, text), evals.Options{})
		testutil.Contains(t, "output", fmt.Sprint(err), "a.eval.yaml:9:", expected)
	}
}

func TestFaultInjection(t *testing.T) {
	for fault, expect := range map[string]string{
		"error":        "calls: {tool: shop.refund, times: 1, status: error}",
		"timeout":      "calls: {tool: shop.refund, times: 1, status: unknown}",
		"lose_reply":   "calls: {tool: shop.refund, times: 1, status: unknown}",
		"crash_after":  "calls: {tool: shop.refund, times: 1, status: unknown}, shown: the process stopped",
		"crash_before": `calls: [], assert: 'calls[0].status == "unknown"'`,
		"refuse":       "calls: {tool: shop.refund, times: 1, status: ok}",
		"expire_login": "calls: [], status: waiting",
	} {
		r := runFile(t, writeShopEval(t, formatScenario("faults: {shop.refund: "+fault+"},", smallRefundTurn+"expect: {"+expect+"}}")), evals.Options{Timelines: true})
		assertPassed(t, r)
		testutil.Contains(t, "output", report.FormatDetails(r.Results[0]), "fault    "+fault)
	}
}

func TestStubAnswersMatchByArgumentsInOrder(t *testing.T) {
	assertPassed(t, runFile(t, writeShopEval(t, `
scenarios:
  - name: it
    stubs:
      shop.look:
        answers: [{args: {id: 2}, error: {why: gone}}, {result: {n: 1}, times: 1}]
        result: {n: 9007199254740993}
    turns:
      - say: It costs ${PRICE}.
        script: [{call: shop.look}, {call: shop.look, args: {id: 2}}, {call: shop.look}, {text: Done.}]
        expect:
          assert: calls[0].result.n == 1 && calls[1].status == "error"
          shown: ["9007199254740993", "${PRICE}"]
`), evals.Options{}))
}

func TestJudgeUsageAndVerdictAreReported(t *testing.T) {
	const check = "rubric (model-judged)"
	runWithVerdict := func(verdict string) *evals.Report {
		return runFile(t, writeShopEval(t, "judge: {name: script/judge.yaml, price: {input: 1000, output: 1000}}\n"+formatScenario("", greetingTurn+"expect: {rubric: It greets.}}"),
			"judge.yaml", "rules: [{user: 'Hello.*It greets', text: '"+verdict+"'}]"), evals.Options{})
	}
	r := runWithVerdict("**PASS**: it does.")
	assertPassed(t, r)
	if actual := r.Results[0]; actual.Judge.Steps != 1 || actual.Judge.Cost == 0 || actual.Usage.Steps != 1 || actual.Attempts[0].Verdicts[0].Reason != "it does." {
		t.Errorf("actual %+v", actual)
	}
	testutil.Contains(t, "output", report.FormatJUnit(r)+report.FormatMarkdown(&evals.ComparedReport{Report: r}), `"model-judged"`, "passed (model-judged)", "its judge")
	assertFailed(t, runWithVerdict("FAIL. It would not pass."), check, "It would not pass.")
	assertFailed(t, runWithVerdict("It might pass."), check, "no verdict")
}

func TestLiveModelsAreComparedAndScriptOnlyScenariosSkipped(t *testing.T) {
	path := writeShopEval(t, `
scenarios:
  - {name: greets, turns: {say: Hi, script: {text: Unused}, expect: {contains: Hello}}}
  - {name: errs, script_only: true, turns: {say: Hi, script: {text: Oops}}}
`, "kind.yaml", "[{text: Hello}]", "rude.yaml", "[{text: Go away}]")
	dir := "script/" + strings.TrimSuffix(path, "a.eval.yaml")
	r := runFile(t, path, evals.Options{Models: []string{dir + "kind.yaml", dir + "rude.yaml"}, Repeat: 3})
	if actual, expected := fmt.Sprint(report.BuildComparisonTable(r)[1:]), "[[greets passed (3 of 3) failed (0 of 3)] [errs skipped skipped]]"; actual != expected {
		t.Errorf("actual %s", actual)
	}
	if _, err := tryRunFile(t, path, evals.Options{Models: []string{dir + "kind.yaml"}, Filter: "ERRS"}); err == nil {
		t.Error("a run in which everything was skipped passed")
	}
}

func TestScenarioStoresAreIsolated(t *testing.T) {
	path := writeFiles(t, "a.eval.yaml", "agent: agent.yaml\n"+formatScenario("", greetingTurn+"expect: {status: completed}}"),
		"agent.yaml", "model: ollama/none\nbudgets: {agent: {per: 24h, runs: 1}}")
	assertPassed(t, runFile(t, path, evals.Options{Repeat: 3}))
}

func TestInputsAreSetAndStubbedSourcesNeedNoVariables(t *testing.T) {
	files := func(inputs string) string {
		return writeFiles(t, "a.eval.yaml", "agent: agent.yaml\nstubs: {db.q: {write: false}, api.x: {write: true}, cmd.x: {write: true}}\n"+
			formatScenario(inputs, greetingTurn+"expect: {shown: Cover 7 days}}"), "agent.yaml", `
model: ${UNSET_TEST_MODEL}
inputs: {days: {type: integer}}
instructions: Cover {{ inputs.days }} days.
tools:
  db: {sql: "${UNSET_TEST_DSN}", queries: {q: {description: All., query: select 1}}}
  api: {openapi: "${UNSET_TEST_DOCUMENT}", base_url: "http://${UNSET_TEST_HOST}:${UNSET_TEST_PORT}"}
  cmd: {command: "${UNSET_TEST_COMMAND}", env: {KEY: "${UNSET_TEST_KEY}"}}`)
	}
	assertPassed(t, runFile(t, files("inputs: {days: 7},"), evals.Options{}))
	_, err := tryRunFile(t, files(""), evals.Options{})
	testutil.Contains(t, "output", fmt.Sprint(err), "the input `days`")
	adversarial, err := runAdversarial(t, files(""))
	testutil.NoError(t, err)
	assertPassed(t, adversarial.Report)
}

func BenchmarkScenario(b *testing.B) {
	var text strings.Builder
	_, one, _ := strings.Cut(fmt.Sprintf(refundScenario, "calls: shop.refund, assert: usage.steps == 4"), "a busy turn")
	for i := range b.N {
		fmt.Fprintf(&text, "  - name: n%d%s", i, one)
	}
	assertPassed(b, runFile(b, writeShopEval(b, "scenarios:\n"+text.String()), evals.Options{}))
}
