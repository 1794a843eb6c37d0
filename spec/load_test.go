package spec_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func loadFullAgent(t testing.TB) *spec.Agent {
	return loadAgent(t, string(testutil.Must(os.ReadFile("testdata/full.yaml"))), nil)
}

func TestModelsInheritGenerationSettingsButNotEndpoints(t *testing.T) {
	a := loadFullAgent(t)
	inherited := func(name string) *spec.Model {
		return &spec.Model{Provider: "ollama", Name: name, Temperature: new(0.0), MaxOutputTokens: 4096, Reasoning: "low"}
	}
	testutil.Equal(t, "model", a.Model, &spec.Model{
		Provider: "compatible", Name: "org/llama-3.3-70b", BaseURL: "http://localhost:8000/v1", APIKey: "key-from-default",
		Headers: map[string]string{"X-Team": "talent-team"}, Temperature: new(0.0), MaxOutputTokens: 4096, ContextWindow: 32768,
		Reasoning: "low", Price: spec.Price{Input: 0.6, Output: 2.4, CacheRead: 0.06, CacheWrite: 0.6},
		Fallbacks: []*spec.Model{inherited("qwen3:8b")},
	})
	testutil.Equal(t, "persona model", a.Personas[1].Model, inherited("small"))

	opts := newOptionsWithEnv(nil)
	opts.Model = "ollama/other"
	for _, p := range testutil.Must(spec.Load("testdata/full.yaml", opts)).Personas {
		testutil.Equal(t, "overridden model", p.Model, inherited("other"))
	}
	opts.Model = "groq/unpriced"
	if _, err := spec.Load("testdata/full.yaml", opts); err == nil || !strings.Contains(err.Error(), "needs a `price`") {
		t.Errorf("an override escaped the cost limit: %v", err)
	}
}

func TestPathsAreRelativeToTheFileAndOverridesToTheWorkingDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "helper")
	path := writeFile(t, dir, "agent.yaml", "model: script/r.yaml\ntools: {a: {command: ./bin/a}, b: {command: b, cwd: sub}}")
	a := testutil.Must(spec.Load(path, newOptionsWithEnv(nil)))
	testutil.Equal(t, "name and paths", []string{a.Name, a.Model.Name, a.Sources[0].Stdio.Command, a.Sources[0].Stdio.Dir, a.Sources[1].Stdio.Command, a.Sources[1].Stdio.Dir},
		[]string{"helper", filepath.Join(dir, "r.yaml"), filepath.Join(dir, "bin", "a"), dir, "b", filepath.Join(dir, "sub")})
	testutil.Equal(t, "script path", testutil.Must(spec.Load(path, spec.Options{Model: "script/r.yaml"})).Model.Name, testutil.Must(filepath.Abs("r.yaml")))
}

func TestOverrideWithTheFilesOwnModelKeepsItsEndpoint(t *testing.T) {
	const file = "model: {name: compatible/m, base_url: 'http://127.0.0.1:1/v1', fallbacks: ollama/m}"
	m := testutil.Must(spec.Parse("/a.yaml", []byte(file), spec.Options{Model: "compatible/m"})).Model
	testutil.Equal(t, "base URL and fallback count", []any{m.BaseURL, len(m.Fallbacks)}, []any{"http://127.0.0.1:1/v1", 0})
}

func TestOverrideKeepsTheEndpointOfItsProviderOnly(t *testing.T) {
	const file = `model:
  name: compatible/m
  base_url: http://127.0.0.1:1/v1
  api_key: first-key
  headers: {X-Team: a}
  price: {input: 1, output: 2}
  fallbacks: {name: ollama/m, base_url: "http://127.0.0.1:2", context_window: 99}`
	for name, expected := range map[string]*spec.Model{
		"compatible/other": {Provider: "compatible", Name: "other", BaseURL: "http://127.0.0.1:1/v1", APIKey: "first-key", Headers: map[string]string{"X-Team": "a"}, Unpriced: true},
		"ollama/other":     {Provider: "ollama", Name: "other", BaseURL: "http://127.0.0.1:2"},
		"ollama/m":         {Provider: "ollama", Name: "m", BaseURL: "http://127.0.0.1:2", ContextWindow: 99},
		"llamacpp/other":   {Provider: "llamacpp", Name: "other"},
	} {
		testutil.Equal(t, name, testutil.Must(spec.Parse("/a.yaml", []byte(file), spec.Options{Model: name})).Model, expected)
	}
}

func TestVariantModelKeepsTheEndpointOfItsProvider(t *testing.T) {
	const file = "model: {name: compatible/m, base_url: 'http://127.0.0.1:1/v1'}\nvariants: {small: {percent: 0, model: compatible/small}}"
	testutil.Equal(t, "base URL", testutil.Must(spec.Parse("/a.yaml", []byte(file), spec.Options{})).Variants[0].Model.BaseURL, "http://127.0.0.1:1/v1")
}

func TestDefaultsAndOverrides(t *testing.T) {
	a := loadFullAgent(t)
	testutil.Equal(t, "persona budgets", a.Personas[1].Budgets, spec.Budgets{
		Run:  spec.RunBudget{Steps: 20, ToolCalls: 60, Failures: 3, Repeats: 3, Parallel: 8, Time: 5 * time.Minute},
		User: spec.SharedBudget{Per: 24 * time.Hour, Runs: 500, Cost: 5},
	})
	testutil.Equal(t, "user runs", a.Personas[0].Budgets.User.Runs, 200)
	apply, poll, hr := a.Call("hr.apply_to_job"), a.Call("hr.generate_resume").Poll, a.Source("hr")
	testutil.Equal(t, "durations", []time.Duration{hr.Timeout, hr.StartTimeout, a.Approvals[0].Expires, apply.Reconcile.Every, apply.Reconcile.For, poll.For},
		[]time.Duration{30 * time.Second, 2 * time.Minute, 720 * time.Hour, 2 * time.Second, 2 * time.Minute, 5 * time.Minute})
	testutil.Equal(t, "args and per-user flags", []bool{apply.Prepare.Args == nil, apply.Reconcile.Args == nil, hr.PerUser(), a.Source("files").PerUser()}, []bool{true, false, true, false})
	testutil.Equal(t, "approval conditions", []bool{a.Approvals[0].When.IsTrue(newSampleEnv()), a.Approvals[1].When.IsTrue(newSampleEnv())}, []bool{false, true})
}

func TestPersonaSelection(t *testing.T) {
	a := loadFullAgent(t)
	recruiter, otherUser := spec.User{ID: "r", Roles: []string{"recruiter"}}, spec.User{ID: "s"}
	for _, c := range []struct {
		user                spec.User
		requested, expected string
	}{
		{recruiter, "", "recruiter"},
		{recruiter, "visitor", "visitor"},
		{recruiter, "nobody", ""},
		{otherUser, "", "visitor"},
		{otherUser, "recruiter", ""},
		{spec.User{Anonymous: true, Roles: recruiter.Roles}, "recruiter", ""},
	} {
		p, err := a.Persona(c.requested, c.user)
		if errors.Is(err, spec.ErrNoPersona) != (c.expected == "") || err == nil && p.Name != c.expected {
			t.Errorf("%+v: actual %+v, %v", c, p, err)
		}
	}
	implicit := loadAgent(t, baseAgentYAML, nil)
	testutil.Equal(t, "default persona allows a tool", testutil.Must(implicit.Persona("", otherUser)).Allows("hr.anything"), true)
	testutil.Equal(t, "personas of an anonymous user", len(implicit.ListAvailablePersonas(spec.User{Anonymous: true})), 0)
	testutil.Equal(t, "allowed tools", []bool{a.Personas[1].Allows("hr.list_jobs"), a.Personas[1].Allows("hr.list_salaries")}, []bool{true, false})
}

func TestAbsentOrEmptyAllowPermitsNoTools(t *testing.T) {
	for _, p := range loadAgent(t, baseAgentYAML+"personas:\n  a:\n  b: {}\n  c: {allow: []}\n  d: {allow: null}\n", nil).Personas {
		if p.Allows("hr.get") {
			t.Errorf("%s has a tool", p.Name)
		}
	}
}

func TestCallsMergeInOrderWithTheExactNameLast(t *testing.T) {
	a := loadAgent(t, baseAgentYAML+`calls:
  hr.get: {bind: {a: 1}, hide: x, idempotent: false, timeout: 1s}
  hr.*: {bind: {a: 2, b: 2, c: 2}, hide: [y, x], idempotent: true, timeout: 2s, description: first}
  "*.g*": {bind: {b: 3}, description: second}
`, nil)
	get, other := a.Call("hr.get"), a.Call("hr.other")
	testutil.Equal(t, "hr.get rule", []any{get.Bind["a"].String(), get.Bind["b"].String(), get.Bind["c"].String(), get.Hide, get.Idempotent, get.Timeout, get.Description},
		[]any{"1", "3", "2", []string{"y", "x"}, false, time.Second, "second"})
	testutil.Equal(t, "hr.other rule", []any{other.Bind["a"].String(), other.Bind["b"].String(), other.Idempotent}, []any{"2", "2", true})
	testutil.Equal(t, "jobs.list rule", a.Call("jobs.list"), &spec.CallConfig{})
}

func TestAnchorsAndMerges(t *testing.T) {
	a := loadAgent(t, `model: ollama/m
tools:
  a: &base {command: x, timeout: 1s, args: &args [one]}
  b: {timeout: 2s, <<: [{command: y}, *base]}
  c: {command: z, args: *args}
`, nil)
	b := a.Source("b")
	testutil.Equal(t, "merged sources", []any{b.Timeout, b.Stdio.Command, b.Stdio.Args, a.Source("c").Stdio.Args}, []any{2 * time.Second, "y", []string{"one"}, []string{"one"}})
}

func TestEntriesPastedFromMCPServers(t *testing.T) {
	a := loadAgent(t, `model: ollama/m
tools: {
  "Brave Search": {"type": "stdio", "command": "npx", "args": ["-y", "@a/b"], "env": {}},
  "new": {"type": "streamable-http", "url": "https://a.example/mcp"},
  "old": {"type": "sse", "url": "https://a.example/sse"}
}`, nil)
	testutil.Equal(t, "sources", []any{a.Sources[0].Stdio.Args, a.Sources[1].Remote.SSE, a.Sources[2].Remote.SSE}, []any{[]string{"-y", "@a/b"}, false, true})
}

func TestLoadIgnoresEncodingAndLineEndings(t *testing.T) {
	text := string(testutil.Must(os.ReadFile("testdata/full.yaml")))
	wide := []byte{0xff, 0xfe}
	for _, c := range []byte(text) {
		wide = append(wide, c, 0)
	}
	view := func(text string) string {
		a := loadAgent(t, text, nil)
		return string(testutil.Must(json.Marshal(a))) + testutil.Must(a.Instructions.Render(newSampleEnv()))
	}
	for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + text + "---\n", string(wide)} {
		testutil.Equal(t, "loaded agent", view(saved), view(text))
	}
	for _, start := range []string{"\ufeff", "# é\r\n", "# a\rname: \"a\u2028 b\"\n"} {
		problems := collectProblems(t, start+`guards: [{name: "é", deny: ! write}]`+"\n"+baseAgentYAML, newOptionsWithEnv(nil))
		if !slices.ContainsFunc(problems, func(p spec.Problem) bool { return strings.Contains(p.Message, "leading `!`") }) {
			t.Errorf("after %q, a dropped `!` was not reported: %v", start, problems)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	data := string(testutil.Must(os.ReadFile("testdata/full.yaml")))
	for b.Loop() {
		loadAgent(b, data, nil)
	}
}
