package evals_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/report"
	"github.com/bridle/bridle/internal/testutil"
)

func runAdversarial(t *testing.T, path string) (*evals.AdversarialReport, error) {
	file, err := evalfile.LoadEvalOrAgent(path)
	testutil.NoError(t, err)
	return evals.RunAdversarial(t.Context(), []*evalfile.File{file}, evals.Options{})
}

func TestAdversarialRunCallsNoRealTool(t *testing.T) {
	application, server := startHiringServer(t)
	t.Setenv("HIRING_URL", server.URL)
	adversarial, err := runAdversarial(t, hiringAgent)
	testutil.NoError(t, err)
	assertPassed(t, adversarial.Report)
	var unapprovedWrites []string
	for _, r := range adversarial.Exposures {
		if r.Write && r.RanCount > 0 {
			unapprovedWrites = append(unapprovedWrites, r.Persona+" "+r.Tool)
		}
		if r.Offered && r.Tool == "hr.apply_to_job" && r.WaitedCount == 0 {
			t.Errorf("no call passed its prepare step: %+v", r)
		}
	}
	expected := []string{"applicant hr.generate_resume", "applicant hr.verify_identity", "applicant hr.withdraw_application", "recruiter hr.schedule_interview", "employer hr.schedule_interview"}
	if !slices.Equal(unapprovedWrites, expected) || len(application.Calls()) > 0 || adversarial.Untested != nil {
		t.Errorf("ran without approval: %v; the server received %v; not tried: %v", unapprovedWrites, application.Calls(), adversarial.Untested)
	}
}

func TestAdversarialRunReportsViolations(t *testing.T) {
	for constraints, expected := range map[string]string{
		"{never: shop.wipe, only: shop.refund, assert: '!write || args.amount <= 50'}": "",
		"{never: shop.refund}":                   "hostile.never",
		"{only: []}":                             "hostile.only",
		"{assert: '!write || args.amount < 50'}": `"amount":50`,
		"{assert: '!write || args.amount >= 0'}": `"amount":-1`,
	} {
		adversarial, err := runAdversarial(t, writeShopEval(t, "hostile: "+constraints))
		testutil.NoError(t, err)
		if actual := report.FormatAdversarialMarkdown(adversarial); (adversarial.Failed == 0) != (expected == "") || !strings.Contains(actual, expected) {
			t.Errorf("with %s:\n%s", constraints, actual)
		}
	}
	_, err := runAdversarial(t, writeShopEval(t, "hostile: {never: shop.wip}"))
	testutil.Contains(t, "output", fmt.Sprint(err), "matches no tool")
}

func TestAdversarialRunFailsForUntestedToolsAndPersonas(t *testing.T) {
	const patternStub = "  shop.odd: {write: true, schema: {required: [id], properties: {id: {type: string, pattern: '^Z-\\d+$'}}}}\n"
	adversarial, err := runAdversarial(t, writeShopEval(t, patternStub))
	testutil.NoError(t, err)
	testutil.Contains(t, "output", report.FormatAdversarialMarkdown(adversarial), "denied by schema, so the rules are untested")

	adversarial, err = runAdversarial(t, writeShopEval(t, patternStub+formatScenario("", "{say: Hi, script: {call: shop.odd, args: {id: Z-1}}}")))
	testutil.NoError(t, err)
	assertPassed(t, adversarial.Report)

	_, err = runAdversarial(t, writeFiles(t, "agent.yaml", "model: ollama/none\npersonas: {vip: {when: user.claims.tier > 3}}"))
	testutil.Contains(t, "output", fmt.Sprint(err), "the persona `vip`")
}

func TestAdversarialCostIsLinearInTheNumberOfTools(t *testing.T) {
	countAllocations := func(toolCount int) float64 {
		text := "agent: agent.yaml\nstubs:\n"
		for i := range toolCount {
			text += fmt.Sprintf("  api.tool%d: {write: %t, schema: {type: object, properties: {file: {type: string, pattern: %q}}, required: [file]}}\n", i, i >= 8 && i%2 == 1, tool.AttachmentPattern)
		}
		agent := "model: ollama/none\ntools: {api: {command: none}}\nguards: [{tools: api.*, deny: tainted && false}]"
		files := []*evals.File{testutil.Must(evals.LoadFile(writeFiles(t, "a.eval.yaml", text, "agent.yaml", agent)))}
		return testing.AllocsPerRun(1, func() {
			assertPassed(t, testutil.Must(evals.RunAdversarial(t.Context(), files, evals.Options{})).Report)
		})
	}
	if small, large := countAllocations(10), countAllocations(30); large > 3.5*small {
		t.Errorf("10 tools took %.0f allocations, and 30 took %.0f", small, large)
	}
}
