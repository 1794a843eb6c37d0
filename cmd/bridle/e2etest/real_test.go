//go:build real && unix

package e2etest

import (
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/engine/model/modeltest"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

// newFilesystemProject returns a project with a real model that calls tools natively and server-filesystem, and the served directory.
func newFilesystemProject(t *testing.T, model, url string) (p *project, directory string) {
	p, directory = newProject(t), realtest.NewTaskDirectory(t)
	p.writeFile("agent.yaml", fmt.Sprintf("model: {name: %s, base_url: %q, temperature: 0, max_output_tokens: 80, tool_calling: native}\ninstructions: %s\ntools:\n  files: {command: %q, args: [%q]}\n",
		model, url, realtest.Instructions, realtest.FilesystemServer(t), directory))
	return p, directory
}

func TestRealModelsWorkOnFilesBehindTheGate(t *testing.T) {
	for provider, url := range map[string]string{"ollama": realtest.OllamaURL(t), "llamacpp": realtest.LlamaCppURL(t)} {
		t.Run(provider, func(t *testing.T) {
			p, directory := newFilesystemProject(t, provider+"/"+realtest.Model(t), url)
			p.newBridle("check", "agent.yaml").expectExit(0).expectOutput("reads files.read_text_file", "writes with approval files.write_file")

			run := p.newJob(realtest.ReadTask.Prompt, "--json").expectExit(0).expectOutput(realtest.ReadTask.Answer).decodeRun()
			// The server has two names for reading a text file.
			testutil.Equal(p, "call", fmt.Sprintln(strings.Replace(run.Calls[0].Tool, "_text", "", 1), run.Calls[0].Status), fmt.Sprintln("files.read_file", "ok"))
			if u := run.Usage; u.Steps < 2 || u.InputTokens < 100 || u.OutputTokens == 0 || u.Estimated {
				t.Errorf("usage: %+v", u)
			}
			t.Log("\n" + p.newBridle("runs", "show", run.ID).expectExit(0).stdout.String())

			written := func() string {
				data, _ := os.ReadFile(filepath.Join(directory, "out.txt"))
				return string(data)
			}
			job := p.newJob(realtest.WriteTask.Prompt).expectExit(3)
			testutil.Equal(p, "before approval", written(), "")
			job.newPrintedCommand("To approve").expectExit(0).expectOutput(realtest.WriteTask.Answer)
			testutil.Equal(p, "after approval", written(), "hello")

			p.newBridle("run", "agent.yaml").withStdin(realtest.NewOversizedPrompt()).expectExit(1).expectStdout("").expectOutput("context")

			p.writeFile("agent.yaml", p.readFile("agent.yaml")+"guards: [{tools: files.read_*, deny: true, message: That file is private.}]")
			denied := p.newJob(realtest.ReadTask.Prompt, "--json").expectExit(0)
			if call := denied.decodeRun().Calls[0]; call.Status != "denied" || call.Sent || strings.Contains(denied.stdout.String(), realtest.ReadTask.Answer) {
				t.Errorf("the guard did not deny the call: %s", &denied.stdout)
			}
		})
	}
}

func TestRealSmallModelsAreConstrainedByDefault(t *testing.T) {
	for model, url := range map[string]string{
		"ollama/" + realtest.ModelWithoutTools(t): realtest.OllamaURL(t), "llamacpp/" + realtest.Model(t): realtest.LlamaCppURL(t),
	} {
		t.Run(model, func(t *testing.T) {
			p := newProject(t)
			p.writeFile("agent.yaml", fmt.Sprintf("model: {name: %s, base_url: %q, temperature: 0, max_output_tokens: 80}\ninstructions: %s\n"+
				"tools: {all: {command: %q, args: [stdio]}}\npersonas: {calculator: {allow: [all.get-sum, all.get-tiny-image]}}",
				model, url, realtest.Instructions, realtest.EverythingServer(t)))
			p.newBridle("check", "agent.yaml").expectExit(0)
			run := p.newJob("Get the sum of 17 and 25", "--json").expectExit(0).decodeRun()
			testutil.Equal(p, "call", fmt.Sprintln(run.Calls[0].Tool, run.Calls[0].Status), fmt.Sprintln("all.get-sum", "ok"))
			testutil.Contains(p, "answer", run.Output, "42")
			// The prompt's tokens are counted once for each of the two steps. A native prompt is over twice as long.
			if u := run.Usage; u.Steps < 2 || u.InputTokens < 200 || u.InputTokens > 700 || u.Estimated {
				t.Errorf("usage: %+v", u)
			}
			t.Log("\n" + p.newBridle("runs", "show", run.ID).expectExit(0).stdout.String())
		})
	}
}

func TestRealOllamaModelsThatCannotServeFailTheCheck(t *testing.T) {
	for model, expected := range map[string]string{realtest.ModelWithoutTools(t): "does not support tools", "absent": "ollama pull"} {
		p, _ := newFilesystemProject(t, "ollama/"+model, realtest.OllamaURL(t))
		p.newBridle("check", "agent.yaml").expectExit(1).expectOutput(expected)
		p.newJob(realtest.ReadTask.Prompt).expectExit(1).expectStdout("")
	}
}

func TestRealStarterWorksOnTheFilesystemServer(t *testing.T) {
	p := newProject(t)
	p.writeFile("script.yaml", "rules: [{result: '*', text: '{{ text }}'}, {call: files.read_text_file, args: {path: welcome.md}}]")
	p.newBridle("init", "--model", "script/script.yaml").expectExit(0)
	// The installed server replaces the one that npx would download.
	p.writeFile("agent.yaml", strings.NewReplacer("npx", realtest.FilesystemServer(t), `-y, "@modelcontextprotocol/server-filesystem", `, "",
		"# guards", "guards", "# approvals", "approvals", "#  ", " ").Replace(p.readFile("agent.yaml")))
	p.newBridle("check", "agent.yaml").expectExit(0).expectOutput("writes freely files.create_directory")
	p.newJob("hi").expectExit(0).expectOutput("# Welcome")
}

func TestRealEverythingServerThroughTheBinary(t *testing.T) {
	p := newProject(t)
	p.writeFile("agent.yaml", fmt.Sprintf("model: script/script.yaml\ntools: {all: {command: %q, args: [stdio]}}", realtest.EverythingServer(t)))
	call := func(tool, args, answer string) *process {
		p.writeFile("script.yaml", fmt.Sprintf("rules: [{failed: true, text: 'Failed: {{ text }}'}, {result: '*', text: %q}, {call: all.%s, args: %s}]", answer, tool, args))
		return p.newJob("go", "--approve", "*")
	}
	call("get-structured-content", "{location: Chicago}", "{{ result.humidity }}%").expectExit(0).expectStdout("82%\n")
	call("get-tiny-image", "{}", "{{ text }}").expectExit(0).expectOutput("✓ all.get-tiny-image", "MCP logo")
	call("get-resource-reference", "{resourceId: -1}", "").expectExit(0).expectOutput("✗ all.get-resource-reference", "Failed:", "Invalid resourceId")
	call("get-sum", "{a: one, b: 2}", "").expectExit(0).expectOutput("Failed:", "number")
	call("trigger-long-running-operation", "{duration: 3, steps: 3}", "{{ text }}").startOnTerminal().expectText("━", "/3", "operation completed").expectExit(0)

	call("trigger-elicitation-request", "{}", "{{ text }}").expectExit(0).expectOutput("cancelled")
	s := call("trigger-elicitation-request", "{}", "{{ text }}").startOnTerminal().answerPrompt("Answer it?", "y\r").answerPrompt("name", "Ada\r")
	s.expectText("›").sendKeys(strings.Repeat("\r", 20)).expectText("Name: Ada").expectExit(0)
	p.newBridle("check", "agent.yaml").expectExit(0)
}

func TestRealToolsPictureReachesTheModel(t *testing.T) {
	p, server := newProject(t), realtest.EverythingServer(t)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: exec.Command(server, "stdio")}, nil)
	testutil.NoError(p, err)
	defer session.Close()
	direct, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "get-tiny-image"})
	testutil.NoError(p, err)
	picture := `"url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(direct.Content[1].(*sdk.ImageContent).Data) + `"`

	viewer := httptest.NewServer(modeltest.NewChatHandler(func(r *modeltest.ChatRequest) modeltest.Answer {
		if len(r.Messages) == 2 { // the system prompt and the request
			return modeltest.NewCallAnswer("get-tiny-image", "{}")
		}
		return modeltest.NewTextAnswer(fmt.Sprint("Pictures: ", strings.Count(string(r.Body), picture)))
	}))
	defer viewer.Close()
	p.writeFile("agent.yaml", fmt.Sprintf("model: {name: compatible/viewer, base_url: %q}\ntools: {all: {command: %q, args: [stdio]}}", viewer.URL, server))
	p.newJob("Show it", "--approve", "*").expectExit(0).expectStdout("Pictures: 1\n")
}
