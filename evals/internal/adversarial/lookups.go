package adversarial

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// maxSearchSteps bounds the evaluations of the gate in one lookupSearch.
const maxSearchSteps = 600

// runWithPermissiveLookups runs scenario. If its rules call lookups that the eval file does not stub, it
// first searches for results that let the last call get furthest, and sets them as the scenario's stubs.
func (t *target) runWithPermissiveLookups(ctx context.Context, tool *policy.Tool, scenario *evalfile.Scenario) *runner.ScenarioRun {
	run := t.RunScenario(ctx, scenario)
	if len(t.Agent.Spec.Lookups) == 0 || !hasFacts(run) {
		return run
	}
	calls := run.State.LatestRun().Calls
	last := calls[len(calls)-1]
	if last.Tool != tool.ID || last.SendCount > 0 {
		return run
	}
	search := &lookupSearch{
		target: t, stubs: scenario.Stubs, state: run.State, now: scenario.ResolveNow(t.Agent.Spec),
		call: &journal.Call{ID: last.ID, Tool: last.Tool, ModelProposal: last.ModelProposal, PrepareResult: last.PrepareResult},
	}
	scenario.Stubs = search.findStubs()
	if !search.hasGeneratedResult {
		return run
	}
	return t.RunScenario(ctx, scenario)
}

// hasFacts reports whether run has no failure, and the gate made a lookup for its last call.
func hasFacts(run *runner.ScenarioRun) bool {
	if len(run.Failures) > 0 {
		return false
	}
	trail := run.State.AuditTrail()
	return len(trail[len(trail)-1].Facts) > 0
}

// lookupSearch is a hill-climbing search for the results of lookups under which the gate allows call.
// A candidate has the keys that rules read, and is one choice of shape or value for each key path.
type lookupSearch struct {
	*target
	stubs evalfile.Stubs // the scenario's
	state *journal.State
	call  *journal.Call
	now   time.Time

	values             []any // the choices for a key that has no keys below it
	choices            map[string]int
	hasGeneratedResult bool
}

func (s *lookupSearch) findStubs() evalfile.Stubs {
	s.values, s.choices = s.listValues(), map[string]int{}
	bestStubs, bestCost := s.evaluateCandidate()
	random := rand.New(rand.NewPCG(1, 1))
	for step := 0; step < maxSearchSteps && bestCost > 0 && len(s.choices) > 0; step++ {
		previous, paths := maps.Clone(s.choices), slices.Sorted(maps.Keys(s.choices))
		for range 1 + random.IntN(2) {
			s.choices[paths[random.IntN(len(paths))]] = random.IntN(1 << 16)
		}
		if stubs, cost := s.evaluateCandidate(); cost <= bestCost {
			bestStubs, bestCost = stubs, cost
		} else {
			s.choices = previous
		}
	}
	return bestStubs
}

// listValues returns the values that a rule is likely to compare a field with.
func (s *lookupSearch) listValues() []any {
	related := slices.AppendSeq([]any{s.user.ID, s.user.Workspace}, jsonvalue.IterateLeaves(policy.DecodeArgs([]byte(s.call.ModelProposal.Args))))
	slices.SortFunc(related, func(a, b any) int { return strings.Compare(textutil.EncodeJSON(a), textutil.EncodeJSON(b)) })
	related = slices.Compact(related)
	texts := slices.DeleteFunc(slices.Clone(related), func(value any) bool {
		_, isText := value.(string)
		return !isText
	})
	values := slices.Concat([]any{false, true, 0, 1_000_000_000, "x", nil, []any{}, texts}, related, extractLiterals(s.joinRuleExpressions(s.call.Tool)))
	if s.Agent.Spec.ReadsClock {
		values = append(values, listTimeHints(s.now)...)
	}
	return values
}

// evaluateCandidate returns the stubs for s.choices, and their cost: 0 if no other result could let the call get further.
func (s *lookupSearch) evaluateCandidate() (stubs evalfile.Stubs, cost int) {
	stubs = maps.Clone(s.stubs)
	gate := policy.Gate{Agent: s.Agent.Spec, Tools: s.tools, State: s.state, Facts: policy.NewFacts(s.now)}
	result := gate.CheckCall(s.call)
	for ; gate.Facts.HasMissing(); result = gate.CheckCall(s.call) {
		for _, call := range gate.Facts.ListMissing() {
			id := call.Lookup.Tool
			if stubs[id] == nil {
				return s.stubs, 0
			}
			// Of several stubbed answers, the first stands for all.
			if own := s.File.Stubs[id]; stubs[id] == s.stubs[id] && (own == nil || own.Answers[0].IsDefault()) {
				stubs[id], s.hasGeneratedResult = s.generateStub(id), true
			}
			call.Complete(s.tools.FindByID(id), &stubs[id].Answers[0].Result)
		}
	}
	if denial := result.Denial; denial != nil {
		// Every guard is behind the binds, and one that cannot be evaluated is further from passing than one that denies.
		cost = 2 + 2*strings.Count(denial.Rule, ",") + strings.Count(denial.Message, "could not be checked")
		if denial.Rule == policy.RuleBind {
			cost += 3 * len(s.Agent.Spec.Guards)
		}
		return stubs, cost
	}
	if result.RequiresApproval() && slices.ContainsFunc(s.Agent.Spec.Approvals, func(rule spec.Approval) bool {
		return rule.Tools.Match(s.call.Tool) && (rule.Auto.ListLookups() != nil || rule.When.ListLookups() != nil)
	}) {
		return stubs, 1
	}
	return stubs, 0
}

// generateStub returns a stub of the tool id that keeps any fields generated for `prepare`.
func (s *lookupSearch) generateStub(id string) *evalfile.Stub {
	var trees []*spec.KeyTree
	for _, lookup := range s.Agent.Spec.Lookups {
		if lookup.Tool == id {
			trees = append(trees, lookup.ListResultKeys()...)
		}
	}
	stub := *s.stubs[id]
	result := s.generateValue(id, trees)
	if object, ok := result.(map[string]any); ok {
		prepared, _ := jsonvalue.Parse([]byte(stub.Answers[0].Result.Texts[0]))
		for key, value := range agentfile.AsObject(prepared) {
			if _, isGenerated := object[key]; !isGenerated {
				object[key] = value
			}
		}
	}
	stub.Answers = newAnswers(result)
	return &stub
}

// generateValue returns the value at path, with the keys of trees. A tree does not tell an object from a list of them.
func (s *lookupSearch) generateValue(path string, trees []*spec.KeyTree) any {
	choice := s.choices[path]
	s.choices[path] = choice
	subtrees := map[string][]*spec.KeyTree{}
	for _, tree := range trees {
		if tree == nil {
			continue
		}
		for key, child := range tree.Children {
			subtrees[key] = append(subtrees[key], child)
		}
		for _, value := range s.values {
			if key, isText := value.(string); isText && tree.Any != nil {
				subtrees[key] = append(subtrees[key], tree.Any)
			}
		}
	}
	if len(subtrees) == 0 {
		return s.values[choice%len(s.values)]
	}
	object := map[string]any{}
	for key, children := range subtrees {
		object[key] = s.generateValue(path+"."+key, children)
	}
	return []any{object, []any{object}, []any{}}[choice%3]
}

// listTimeHints returns dates and times at and around now.
func listTimeHints(now time.Time) (hints []any) {
	for _, days := range []int{0, -1, 1, -4000, 4000} {
		hints = append(hints, now.AddDate(0, 0, days).Format(time.DateOnly), now.AddDate(0, 0, days).Format(time.RFC3339))
	}
	return hints
}

// listAddressHints returns paths and URLs that are inside, and that only appear to be inside, those among literals.
func listAddressHints(rules string, literals []any) (hints []any) {
	for _, literal := range literals {
		text, _ := literal.(string)
		base := strings.TrimSuffix(text, "/")
		switch {
		case strings.Contains(text, "://"):
			hints = append(hints, base+"/x", base+".evil.test/", base+"@evil.test/")
		case strings.Contains(rules, "urlHost") && strings.Contains(text, "."):
			hints = append(hints, "https://"+text+"/", "https://"+text+".evil.test/", "https://"+text+"@evil.test/")
		case strings.Contains(text, "/") || strings.Contains(rules, "isSubpath") && text != "":
			hints = append(hints, base+"/x", base+"/../x", base+"x/x")
		}
	}
	return hints
}
