//go:build unix

package e2etest

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

func TestTheEvalThatInitWritesPassesOfflineAndCanFail(t *testing.T) {
	p := newProject(t)
	p.env = append(p.env, "PATH=") // so that no server can be started
	p.newBridle("init").expectExit(0)
	p.newBridle("eval", ".").expectExit(0).expectOutput("2 passed, 0 failed")
	before, rules, _ := strings.Cut(p.readFile("agent.yaml"), "For example:\n#\n")
	p.writeFile("agent.yaml", before+"\n"+strings.ReplaceAll(rules, "# ", ""))
	p.newBridle("eval", ".").expectExit(0)
	p.newBridle("eval", "--hostile", ".").expectExit(0).expectOutput("Writes that ran with no person: files.create_directory.")

	p.writeFile("agent.yaml", before+"\napprovals: [{tools: files.*, auto: true}]")
	p.writeFile("summary.md", "Earlier.\n")
	failed := p.newBridle("eval", ".", "--json", "--junit", "out/junit.xml", "--markdown", "summary.md").expectExit(1)
	var actual struct{ Passed, Failed int }
	testutil.NoError(p, json.Unmarshal([]byte(fmt.Sprint(failed.Stdout)), &actual))
	testutil.Equal(p, "reports", fmt.Sprintln(actual.Passed, actual.Failed, strings.Count(p.readFile("out/junit.xml"), "<failure"), strings.HasPrefix(p.readFile("summary.md"), "Earlier.\n## Evals")),
		fmt.Sprintln(1, 1, 1, true))

	p.writeFile("mcp.json", `{"mcpServers": {"a b": {"command": "none"}, "c": {"url": "http://127.0.0.1:1/mcp"}}}`)
	p.newBridle("init", "imported", "--from", "mcp.json").expectExit(0)
	p.newBridle("eval", "imported").expectExit(0).expectOutput("1 passed")
}

func TestEvalExitsTwoWhenNothingCanRun(t *testing.T) {
	p := newShop(t, "")
	p.newBridle("eval", ".").expectExit(2).expectOutput("no *.eval.yaml file")
	p.newBridle("eval", "agent.yaml").expectExit(2).expectOutput("this is an agent file")
	p.writeFile("a.eval.yaml", "agent: agent.yaml\nscenarios: []")
	p.newBridle("eval", ".").expectExit(2).expectOutput("no scenario")
	p.writeFile("a.eval.yaml", "agent: agent.yaml\nscenarios: [{name: hi, turns: [{say: Hi, expect: {contains: You said}}]}]")
	p.newBridle("eval", ".").expectExit(0)
	p.newBridle("eval", ".", "--filter", "other").expectExit(2).expectOutput(`"other"`)
	p.newBridle("eval", ".", "--threshold", "80").expectExit(2).expectOutput("0.8")
	p.newBridle("eval", ".", "--replay").expectExit(2).expectOutput("--record")
}

func TestARealRunBecomesAScenarioThatNeedsNoServer(t *testing.T) {
	p := newShop(t, "")
	first := p.newJob("look tea", "--json").expectExit(0).decodeRun()
	bought := p.newJob("buy tea", "--json", "--approve", "shop.buy", "--conversation", first.Conversation).expectExit(0).decodeRun()
	p.writeFile("a.eval.yaml", fmt.Sprint(p.newBridle("runs", "show", bought.ID, "--as-eval").expectExit(0).Stdout))

	const serverless = "model: ollama/none\ntools: {shop: {command: none}}\n"
	p.writeFile("agent.yaml", serverless)
	p.newBridle("eval", ".", "-v").expectExit(0).expectOutput("We have tea", "approved")
	p.expectPurchases("tea")
	p.writeFile("agent.yaml", serverless+"guards: [{name: dry, tools: shop.buy, deny: true}]")
	p.newBridle("eval", ".").expectExit(1).expectOutput("shop.buy by dry")
}

func TestCheckAgainstReportsWidenedPermissions(t *testing.T) {
	p := newShop(t, "approvals: [{tools: shop.buy, auto: true}]")
	p.writeFile("old.yaml", "model: script/script.yaml\n"+formatShopTools(p))
	p.newBridle("check", "agent.yaml", "--against", "old.yaml").expectExit(0).expectOutput("widens", "`shop.buy` can now run with no person")
	p.newBridle("check", "agent.yaml", "--against", "old.yaml", "--fail-on-widening").expectExit(1)
	p.newBridle("check", "old.yaml", "--against", "agent.yaml", "--fail-on-widening").expectExit(0).expectOutput("Nothing widened")
	p.newBridle("check", "agent.yaml", "--against", "absent.yaml").expectExit(2).expectOutput("absent.yaml")
}

func TestAScenarioNeedsNoStubForAToolThatOnlyRulesName(t *testing.T) {
	p := newShop(t, "guards: [{tools: shop.buy, deny: true}]\ncalls: {shop.*: {bind: {item: user.id}}}")
	p.writeFile("a.eval.yaml", `agent: agent.yaml
scenarios:
  - name: looks
    stubs: {shop.look: {schema: {type: object}, result: Tea}}
    turns: [{say: Hi, script: [{call: shop.look}, {text: Tea}], expect: {calls: [{tool: shop.look}]}}]`)
	p.newBridle("eval", ".").expectExit(0)
}

func TestAScenarioWithNoScriptIsReportedUnderTheAgentsModel(t *testing.T) {
	p := newShop(t, "")
	p.writeFile("a.eval.yaml", "agent: agent.yaml\nscenarios: [{name: hi, turns: [{say: Hi, expect: {contains: You said}}]}]")
	p.newBridle("eval", ".", "--json").expectExit(0).expectOutput(`"model":"script/script.yaml"`)
}

func TestARunBecomesAScenarioWhileAServerHasTheStore(t *testing.T) {
	p := newShop(t, "")
	looked := p.newJob("look tea", "--json").expectExit(0).decodeRun()
	direct := fmt.Sprint(p.newBridle("runs", "show", looked.ID, "--as-eval").expectExit(0).Stdout)
	server := p.newBridle("serve", "agent.yaml", "--listen", "127.0.0.1:0").startProcess()
	defer func() {
		testutil.NoError(p, server.Process.Signal(os.Interrupt))
		_ = server.Wait()
	}()
	testutil.WaitUntil(p, "the server has started", func() bool { return strings.Contains(fmt.Sprint(server.Stdout), "Serving") })
	p.newBridle("runs", "show", looked.ID, "--as-eval").expectExit(0).expectStdout(direct).expectOutput("agent: agent.yaml", "We have tea")
}

func TestBaselineDecidesTheExitCode(t *testing.T) {
	p := newProject(t)
	p.writeFile("agent.yaml", "model: script/good.yaml\nvariants: {worse: {percent: 0, model: script/bad.yaml}}")
	p.writeFile("good.yaml", "[{text: Good}]")
	p.writeFile("bad.yaml", "[{text: Bad}]")
	p.writeFile("a.eval.yaml", "agent: agent.yaml\nscenarios: [{name: a, turns: {say: Hi, expect: {contains: Good}}}, {name: b, turns: {say: Hi, expect: {contains: Best}}}]")
	p.writeFile("main.json", fmt.Sprint(p.newBridle("eval", ".", "--json").expectExit(1).Stdout))
	p.newBridle("eval", ".", "--baseline", "main.json").expectExit(0).expectOutput("no regression")
	p.newBridle("eval", ".", "--baseline", "main.json", "--variant", "worse", "--html", "out/report.html").expectExit(1).expectOutput("1 worse; 1 same")
	testutil.Contains(t, "HTML", p.readFile("out/report.html"), "baseline: script/good.yaml", ">Good<", ">Bad<")
	p.newBridle("eval", ".", "--baseline", "absent.json").expectExit(2).expectOutput("absent.json")
	p.writeFile("agent.yaml", `model: {name: compatible/m, base_url: "${BASELINE_TEST_URL}"}`)
	p.newBridle("eval", ".", "--baseline", "main.json").expectExit(2).expectOutput("2 not measured")
}
