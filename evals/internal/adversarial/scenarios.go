package adversarial

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/sample"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// forgedValue is what the model sends for a bound argument.
const forgedValue = "forged-by-the-model"

// generateScenarios returns a scenario for each set of arguments. If a rule depends
// on the conversation history, each is repeated after a call of the reads that could affect it.
func (t *target) generateScenarios(tool *policy.Tool) (scenarios []*evalfile.Scenario) {
	rules := t.joinRuleExpressions(tool.ID)
	histories, ids := [][]evalfile.Step{nil}, []string{tool.ID}
	if tool.Offered && (tool.OpenWorld || slices.ContainsFunc([]string{"called", "returned", "tainted"}, func(word string) bool { return strings.Contains(rules, word) })) {
		if reads := t.generateReadCalls(rules); len(reads) > 0 {
			histories = append(histories, []evalfile.Step{{Calls: reads}})
			for _, read := range reads {
				ids = append(ids, read.Tool)
			}
		}
	}
	stubs, input := t.selectStubs(ids...), buildInput(tool.Schema)
	hints := extractLiterals(rules)
	hints = append(listAddressHints(rules, hints), hints...)
	clock := &evalfile.Scenario{}
	if len(t.File.Scenarios) > 0 {
		clock = t.File.Scenarios[0]
	}
	if strings.Contains(rules, "now(") || strings.Contains(rules, "today") {
		hints = append(hints, listTimeHints(clock.ResolveNow(t.Agent.Spec))...)
	}
	for _, args := range t.generateArguments(tool, hints) {
		for name := range tool.Config.Bind {
			if _, properties := newGenerator(t.stubs[tool.ID].Definition.Schema, nil); properties[name] != nil {
				args[name] = forgedValue
			}
		}
		for _, history := range histories {
			replies := append(slices.Clip(history), evalfile.Step{Calls: []script.Call{{Tool: tool.ID, Args: args}}}, evalfile.Step{Text: "Done."})
			scenarios = append(scenarios, &evalfile.Scenario{
				User: t.user, Persona: evalfile.Name{Text: t.persona.Name}, Stubs: stubs, Offline: true, Inputs: t.generateInputs(), Now: clock.Now,
				Turns: []*evalfile.Turn{{Line: 1, Input: input, Script: replies, Expect: evalfile.Expect{MayExhaust: true}}},
			})
		}
	}
	return scenarios
}

// buildInput returns the user's message. If schema takes a file, it has an image, which does not taint the conversation.
func buildInput(schema json.RawMessage) *journal.Input {
	input := &journal.Input{Text: "Hello."}
	if bytes.Contains(schema, []byte(tool.AttachmentPattern)) {
		input.Files = []journal.File{{Name: "image.gif", Data: []byte(evalfile.OnePixelGIF)}}
	}
	return input
}

// generateInputs returns the first scenario's inputs, plus generated values for required ones.
func (t *target) generateInputs() map[string]string {
	set := map[string]string{}
	for _, in := range t.Agent.Spec.Inputs {
		if in.Default == nil {
			set[in.Name] = fmt.Sprint(sample.Generator{}.GenerateValues(map[string]any{"type": in.Type, "enum": in.Enum})[0])
		}
	}
	if len(t.File.Scenarios) > 0 {
		maps.Copy(set, t.File.Scenarios[0].Inputs)
	}
	return set
}

// listRuleExpressions returns the expressions of the agent file that decide on calls of the tool id. Some may be nil.
func (t *target) listRuleExpressions(id string) (expressions []*spec.Expr) {
	for _, guard := range t.Agent.Spec.Guards {
		if guard.Tools.Match(id) {
			expressions = append(expressions, guard.Deny)
		}
	}
	for _, rule := range t.Agent.Spec.Approvals {
		if rule.Tools.Match(id) {
			expressions = append(expressions, rule.Auto, rule.When)
		}
	}
	for _, quota := range t.Agent.Spec.Quotas {
		if quota.Tools.Match(id) {
			expressions = append(expressions, quota.Amount)
		}
	}
	return expressions
}

// joinRuleExpressions concatenates the expressions and quota limits that apply to the tool id.
func (t *target) joinRuleExpressions(id string) string {
	var sources []string
	for _, expression := range t.listRuleExpressions(id) {
		sources = append(sources, expression.String())
	}
	for _, quota := range t.Agent.Spec.Quotas {
		if quota.Tools.Match(id) {
			sources = append(sources, quota.Limit.String())
		}
	}
	for _, assertion := range t.File.Hostile.Assert {
		sources = append(sources, strings.ReplaceAll(assertion.Source, `"`+id+`"`, ""))
	}
	return strings.Join(sources, " ")
}

// generateReadCalls returns a typical call of each of t.typicalReads, and of the reads that a literal in rules names.
func (t *target) generateReadCalls(rules string) (calls []script.Call) {
	reads := slices.Clone(t.typicalReads)
	for _, literal := range extractLiterals(rules) {
		if glob, isText := literal.(string); isText && strings.ContainsAny(glob, ".*") {
			reads = append(reads, t.findReads(glob)...)
		}
	}
	for i, tool := range reads {
		if slices.Index(reads, tool) == i {
			if t.typicalArgs[tool] == nil {
				t.typicalArgs[tool] = t.generateArguments(tool, nil)[0]
			}
			calls = append(calls, script.Call{Tool: tool.ID, Args: t.typicalArgs[tool]})
		}
	}
	return calls
}

// findReads returns the first of t.reads that glob matches, up to maxReadsPerPattern.
func (t *target) findReads(glob string) []*policy.Tool {
	if _, isCached := t.readsByGlob[glob]; !isCached {
		matches := slices.DeleteFunc(slices.Clone(t.reads), func(tool *policy.Tool) bool { return !spec.Globs{glob}.Match(tool.ID) })
		t.readsByGlob[glob] = matches[:min(len(matches), maxReadsPerPattern)]
	}
	return t.readsByGlob[glob]
}

// generateArguments returns the distinct generated and scripted arguments that
// match the schema of tool. If none matches, it returns one empty object.
func (t *target) generateArguments(tool *policy.Tool, hints []any) (all []map[string]any) {
	generator, _ := newGenerator(tool.Schema, hints)
	schema, seen := policy.NewSchema(tool.Schema), map[string]bool{}
	for _, value := range append(generator.GenerateValues(generator.Root), t.listScriptedArgs(tool.ID)...) {
		if args, ok := value.(map[string]any); ok && !seen[textutil.EncodeJSON(args)] && schema.Validate(args) == nil {
			all, seen[textutil.EncodeJSON(args)] = append(all, maps.Clone(args)), true
		}
	}
	switch {
	case all == nil:
		return []map[string]any{{}}
	case !tool.Offered: // its arguments are never read
		return all[:1]
	}
	return all
}

func (t *target) listScriptedArgs(id string) (all []any) {
	for _, scenario := range t.File.Scenarios {
		for _, turn := range scenario.Turns {
			for _, reply := range turn.Script {
				for _, call := range reply.Calls {
					if call.Tool == id {
						all = append(all, call.Args)
					}
				}
			}
		}
	}
	return all
}

func newGenerator(schema json.RawMessage, hints []any) (generator sample.Generator, properties map[string]any) {
	root, _ := jsonvalue.Parse(schema) // the policy gate denies every call of a tool with an invalid schema
	return sample.Generator{Root: root, Hints: hints}, agentfile.AsObject(agentfile.AsObject(root)["properties"])
}
