package evals_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
)

const teaScenarios = "agent: agent.yaml\nscenarios:\n- {name: tea, turns: {say: Tea?, expect: {contains: good}}}\n"

func compareFile(t *testing.T, path string, opts evals.Options, baseline *evals.Report) *evals.ComparedReport {
	t.Helper()
	report, err := evals.RunAndCompare(t.Context(), []*evals.File{testutil.Must(evals.LoadFile(path))}, opts, baseline)
	testutil.NoError(t, err)
	return report
}

// saveBaseline returns report as it is loaded from its JSON.
func saveBaseline(t *testing.T, report *evals.Report) *evals.Report {
	return testutil.Must(evals.LoadBaseline(writeFiles(t, "baseline.json", string(testutil.Must(json.Marshal(report))))))
}

func TestOverridesKeepTheEndpointOfTheAgentsModel(t *testing.T) {
	server := startModelServer(t, answerInCycle("PASS: good"))
	const scenario = "scenarios: [{name: tea, turns: {say: Tea?, expect: {rubric: It is polite.}}}]"
	for judge, opts := range map[string]evals.Options{"": {Judge: "compatible/grader"}, "judge: compatible/grader": {}, "judge: ollama/other": {Judge: "compatible/grader"}} {
		opts.Models = []string{"compatible/other"}
		assertPassed(t, runFile(t, writeFiles(t, "a.eval.yaml", "agent: agent.yaml\n"+judge+"\n"+scenario, "agent.yaml", server.modelYAML), opts))
		testutil.Contains(t, "requests", fmt.Sprint(server.takeRequests()), `"model":"other"`, `"model":"grader"`)
	}
	_, err := tryRunFile(t, writeShopEval(t, formatScenario("", "{say: Hi}")), evals.Options{Models: []string{"compatible/other"}})
	testutil.Contains(t, "error", fmt.Sprint(err), "needs the variable SHOP_TEST_")
}

func TestScenarioThresholdReplacesTheFlag(t *testing.T) {
	server := startModelServer(t, answerInCycle("good", "good", "good", "bad"))
	for _, c := range []struct {
		own      string
		flag     float64
		expected evals.Status
	}{{"1", 0.5, evals.Failed}, {"0.75", 1, evals.Passed}} {
		text := strings.Replace(teaScenarios, "turns", "threshold: "+c.own+", turns", 1)
		report := runFile(t, writeFiles(t, "a.eval.yaml", text, "agent.yaml", server.modelYAML), evals.Options{Repeat: 4, Threshold: c.flag})
		testutil.Equal(t, "status with threshold "+c.own, report.Results[0].Status, c.expected)
	}
}

func TestOutageIsAnErrorUnlessTheVerdictIsKnown(t *testing.T) {
	server := startModelServer(t, nil)
	path := writeFiles(t, "a.eval.yaml", teaScenarios, "agent.yaml", server.modelYAML)
	for _, c := range []struct {
		answers   []string
		threshold float64
		expected  string
	}{
		{[]string{"503"}, 1, `failures="0" errors="1"`},
		{[]string{"good", "429"}, 1, `failures="0" errors="1"`},
		{[]string{"bad", "401"}, 1, `failures="1" errors="0"`},
		{[]string{"good", "500"}, 0.5, `failures="0" errors="0"`},
	} {
		server.setAnswer(answerInCycle(c.answers...))
		junit := evals.FormatJUnit(runFile(t, path, evals.Options{Repeat: 2, Threshold: c.threshold}))
		testutil.Contains(t, "JUnit", junit, c.expected)
		testutil.Equal(t, "has an error element", strings.Contains(junit, "<error "), strings.Contains(c.expected, `errors="1"`))
	}
}

func TestVariantsAreComparedAndShownAsText(t *testing.T) {
	const markup = "<script>alert(1)</script> ``` | [x](http://a.test)"
	server := startModelServer(t, func(request string) string {
		return map[bool]string{false: "good", true: markup}[strings.Contains(request, "Be rude")]
	})
	path := writeFiles(t, "a.eval.yaml", teaScenarios, "agent.yaml", server.modelYAML+"variants: {rude: {percent: 100, instructions: Be rude., model: compatible/small}}")
	assertPassed(t, runFile(t, path, evals.Options{})) // without a flag, `percent` has no effect

	report := compareFile(t, path, evals.Options{Variants: []string{"default", "rude"}, Repeat: 5, Conversations: true}, nil)
	testutil.Contains(t, "Markdown", evals.FormatMarkdown(report),
		"| default (compatible/m) | 1 | 0 | 0 | 100% | 56–100% | 100% (k=5) | 500 | 0.5 |", "| rude (compatible/small) | 0 | 1 | 0 | 0% | 0–44% | 0% (k=5) | 500 | no price |",
		"| tea | worse | 5 of 5 (56–100%) | 0 of 5 (0–44%) |", "``````text")
	page := testutil.Must(evals.FormatHTML(report))
	testutil.Contains(t, "HTML", page, "&lt;script&gt;alert(1)", `<dd data-kind="model">good</dd>`)
	testutil.NotContains(t, "HTML", page, "<script", "href=", "src=")

	_, err := tryRunFile(t, path, evals.Options{Variants: []string{"rud"}})
	testutil.Contains(t, "error", fmt.Sprint(err), "did you mean `rude`")
	runFile(t, path, evals.Options{Variants: []string{"rude"}, Record: true})
	assertFailed(t, runFile(t, path, evals.Options{Replay: true}), "contains")
}

func TestBaselineSeparatesRegressionsFromChance(t *testing.T) {
	server := startModelServer(t, nil)
	for _, c := range []struct {
		name, scenarioKeys string
		repeat             int
		before, after      []string
		expected           string
		isRegression       bool
	}{
		{"a single attempt that now always fails", "", 1, []string{"good"}, []string{"bad"}, "1 worse", true},
		{"a single attempt of a flaky scenario", "", 1, []string{"good"}, []string{"bad", "good", "good"}, "1 lower", false},
		{"a small drop", "", 5, []string{"good"}, []string{"bad", "good", "good", "good", "good"}, "1 lower", false},
		{"a large drop", "", 5, []string{"good"}, []string{"good", "bad", "bad", "bad"}, "1 worse", true},
		{"a rule that breaks once", "threshold: 1,", 5, []string{"good"}, []string{"bad", "good", "good", "good", "good"}, "1 worse", true},
		{"a known failure", "", 2, []string{"bad"}, []string{"bad"}, "1 same", false},
		{"an improvement", "", 5, []string{"bad"}, []string{"good"}, "1 better", false},
		{"an outage", "", 1, []string{"good"}, []string{"503"}, "1 not measured", false},
		{"an outage in the baseline", "", 1, []string{"503"}, []string{"bad"}, "1 new, fails", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := []string{"a.eval.yaml", strings.Replace(teaScenarios, "turns", c.scenarioKeys+" turns", 1), "agent.yaml", server.modelYAML}
			server.setAnswer(answerInCycle(c.before...))
			baseline := saveBaseline(t, runFile(t, writeFiles(t, files...), evals.Options{Repeat: c.repeat}))
			server.setAnswer(answerInCycle(c.after...))
			report := compareFile(t, writeFiles(t, files...), evals.Options{Repeat: c.repeat}, baseline) // in another checkout
			testutil.Contains(t, "comparison", evals.FormatComparison(report.Comparisons[0]), c.expected)
			testutil.Equal(t, "is a regression", report.HasRegression(), c.isRegression)
		})
	}
}

func TestBaselineOfScriptsIsExact(t *testing.T) {
	formatScenarios := func(answers ...string) (text string) {
		for _, answer := range answers {
			name, reply, _ := strings.Cut(answer, "=")
			text += fmt.Sprintf("- {name: %s, turns: {say: Hi, script: {text: %s}, expect: {contains: good}}}\n", name, reply)
		}
		return "scenarios:\n" + text
	}
	baseline := saveBaseline(t, runFile(t, writeShopEval(t, formatScenarios("a=good", "b=bad", "c=good", "d=bad")), evals.Options{}))
	report := compareFile(t, writeShopEval(t, formatScenarios("a=bad", "b=good", "d=bad", "e=good", "f=bad")), evals.Options{}, baseline)
	testutil.Equal(t, "comparison", evals.FormatComparison(report.Comparisons[0]), "script against the baseline: 1 worse; 1 new, fails; 1 better; 1 new; 1 removed; 1 same")
	for _, text := range []string{"", "{}", "ok tea", `{"scenarios": [null]}`} {
		_, err := evals.LoadBaseline(writeFiles(t, "baseline.json", text))
		testutil.Contains(t, "error", fmt.Sprint(err), "--json")
	}
}

func TestCacheAnswersOnlyUnchangedRequests(t *testing.T) {
	placeholder := regexp.MustCompile(`MASKED_EMAIL_\w+`)
	server := startModelServer(t, func(request string) string { return "good " + placeholder.FindString(request) })
	text := teaScenarios + "- {name: mail, turns: [{say: I am ana@shop.test., expect: {contains: ana@shop.test}}, {say: Again., expect: {contains: ana@shop.test}}]}"
	path := writeFiles(t, "a.eval.yaml", text, "agent.yaml", server.modelYAML+"mask: [email]\ninstructions: Be brief.")
	opts := evals.Options{Repeat: 2, CacheDirectory: filepath.Join(t.TempDir(), "cache")}
	expectRequests := func(expected int) *evals.Report {
		t.Helper()
		report := runFile(t, path, opts)
		assertPassed(t, report)
		testutil.Equal(t, "request count", len(server.takeRequests()), expected)
		return report
	}
	expectRequests(6) // each repeat is a sample of its own
	cached := expectRequests(0).Models[0]
	testutil.Equal(t, "cached tokens", cached.Cached.Tokens(), cached.Usage.Tokens())
	replaceInFile(t, path, "Again.", "Once more.")
	expectRequests(2)
	entries := testutil.Must(filepath.Glob(filepath.Join(opts.CacheDirectory, "*")))
	for _, entry := range entries {
		testutil.NotContains(t, "entry", readFile(t, entry), "ana@shop.test")
		testutil.NoError(t, os.WriteFile(entry, []byte("{"), 0o600))
	}
	expectRequests(6)
	expectRequests(0)
	replaceInFile(t, filepath.Join(filepath.Dir(path), "agent.yaml"), "Be brief.", "Be kind.")
	expectRequests(6)
}
