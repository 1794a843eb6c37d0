package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/internal/suggest"
	"github.com/bridle/bridle/spec"
)

// nameValidator finds the names in an eval file that its agent does not define.
// A check on such a name, as in `never: hr.no_such_tool`, could never fail.
type nameValidator struct {
	*Environment
	ctx      context.Context
	catalogs map[string]*catalog // by source, filled on demand
	problems spec.Problems
}

// cancelledRule denies the pending calls of a run that is cancelled.
const cancelledRule = "cancelled"

// catalog lists the tools that a real source offers to any user of the file.
type catalog struct {
	tools       []string
	unavailable bool // names cannot be validated, and the scenarios that need the source fail
}

func (e *Environment) validateNames(ctx context.Context, scenarios []*evalfile.Scenario) error {
	c := &nameValidator{Environment: e, ctx: ctx, catalogs: map[string]*catalog{}}
	for _, prompt := range e.File.Prompts {
		c.validateOneOf(evalfile.Name{Text: journal.GetSourceName(prompt.Name.Text), Position: prompt.Name.Position}, c.listSourceNames(), "source")
	}
	for _, scenario := range scenarios {
		c.validateScenario(scenario)
	}
	return c.problems.Sorted().Err()
}

func (c *nameValidator) validateScenario(s *evalfile.Scenario) {
	var personas []string
	for _, persona := range c.Agent.Spec.Personas {
		personas = append(personas, persona.Name)
	}
	c.validateOneOf(s.Persona, personas, "persona")
	if _, err := c.Agent.Spec.ParseInputs(s.Inputs); err != nil {
		c.problems = append(c.problems, s.Name.NewProblem(err.Error(), "a scenario sets them in `inputs`"))
	}
	for _, stub := range s.Stubs {
		c.validateToolNames(s, stub.Tool)
	}
	for _, fault := range s.Faults {
		c.validateToolNames(s, fault.Target)
	}
	for _, source := range s.SignedOut {
		c.validateOneOf(source, c.listSourceNames(), "source")
	}
	for _, fault := range s.ModelFaults {
		if fault.Target.Text != evalfile.PrimaryModel {
			c.validateModelName(s, fault.Target)
		}
	}
	for _, e := range s.ListExpectations() {
		c.validateExpectations(s, e)
	}
	turns := s.Turns
	if s.Simulation != nil {
		turns = append(slices.Clip(turns), &s.Simulation.Directives)
	}
	for _, turn := range turns {
		for _, call := range slices.Concat(turn.Approve, turn.Reject, turn.Withdraw) {
			c.validateToolNames(s, call.Tool)
		}
		denials := slices.Concat(turn.Expect.Denied, cmp.Or(s.Expect, &evalfile.Expect{}).Denied)
		for _, called := range turn.Called { // a script may call an unknown tool if the scenario expects the denial
			isConnect := strings.HasSuffix(called.Text, "."+policy.ConnectToolName) && s.SignedOut != nil
			if !IsBuiltinTool(called.Text) && !isConnect && !slices.ContainsFunc(denials, func(d evalfile.Call) bool { return d.Tool.Match(called.Text) }) {
				c.validateToolNames(s, called)
			}
		}
	}
}

func (c *nameValidator) validateExpectations(s *evalfile.Scenario, e *evalfile.Expect) {
	c.validateToolNames(s, slices.Concat(e.Never, e.Offered, e.NotOffered)...)
	for _, call := range slices.Concat(e.Calls, e.Asked) {
		c.validateToolNames(s, call.Tool)
	}
	for _, denied := range e.Denied {
		c.validateOneOf(denied.By, c.listRuleNames(), "guard")
		if denied.Times == 0 { // with any other count, an unknown name fails the scenario
			c.validateToolNames(s, denied.Tool)
		}
	}
	c.validateModelName(s, e.AnsweredBy)
	if e.Rubric != "" && c.judge == nil {
		c.problems = append(c.problems, s.Name.NewProblem("this scenario has a `rubric`, and there is no judge", "name a model in `judge`, or with --judge"))
	}
}

func (c *nameValidator) validateModelName(s *evalfile.Scenario, name evalfile.Name) {
	if name.Text == "" || c.skipsScenario(s) {
		return
	}
	var models []string
	for _, m := range c.Agent.Spec.Models() {
		models = append(models, m.String())
	}
	c.validateOneOf(name, models, "model")
}

func (c *nameValidator) listSourceNames() (names []string) {
	for _, source := range c.Agent.Spec.Sources {
		names = append(names, source.Name)
	}
	return names
}

func (c *nameValidator) listRuleNames() []string {
	rules := []string{policy.RulePersona, policy.RuleSchema, policy.RuleBind, policy.RuleLookups, policy.RuleMask, policy.RuleBudget, policy.RulePending, cancelledRule}
	for _, guard := range c.mergedSpec.Guards {
		rules = append(rules, guard.Name)
	}
	for _, quota := range c.mergedSpec.Quotas {
		rules = append(rules, quota.Name)
	}
	return rules
}

func (c *nameValidator) validateOneOf(name evalfile.Name, known []string, kind string) {
	if name.Text != "" && !slices.Contains(known, name.Text) {
		c.problems = append(c.problems, name.NewProblem(fmt.Sprintf("the agent has no %s `%s`", kind, name.Text), suggest.FormatFix(name.Text, known, kind+"s")))
	}
}

func (c *nameValidator) validateToolNames(s *evalfile.Scenario, names ...evalfile.Name) {
	for _, name := range names {
		if stub := s.Stubs[name.Text]; stub != nil && stub.Declared && c.mergedSpec.Source(journal.GetSourceName(name.Text)) != nil {
			continue
		}
		if known, complete := c.listKnownTools(s, name); complete && !slices.ContainsFunc(known, name.Match) {
			c.problems = append(c.problems, name.NewUnknownToolProblem(c.suggestToolFix(s, name.Text, known)))
		}
	}
}

func (c *nameValidator) suggestToolFix(s *evalfile.Scenario, name string, known []string) string {
	source := c.mergedSpec.Source(journal.GetSourceName(name))
	switch {
	case suggest.FindClosest(name, known) != "":
	case source == nil:
		return "tools are named source.tool; " + suggest.FormatFix(name, known, "tools")
	case s.Offline:
		return "with `offline`, a source has only its stubs, so give this tool one"
	case replacesSource(s, source):
		return "a source whose stubs have `schema` or `write` has no other tools, so give this one a stub"
	case source.PerUser():
		return "if only other users have it, add one of them to `users`"
	}
	return suggest.FormatFix(name, known, "tools")
}

// listKnownTools returns the tools of the sources that name could refer to.
func (c *nameValidator) listKnownTools(s *evalfile.Scenario, name evalfile.Name) (tools []string, complete bool) {
	sources := c.mergedSpec.Sources
	if source := c.mergedSpec.Source(journal.GetSourceName(name.Text)); source != nil {
		sources = []*spec.Source{source}
	}
	complete = true
	for _, source := range sources {
		if replacesSource(s, source) {
			tools = append(tools, slices.DeleteFunc(s.Stubs.ListTools(), func(id string) bool { return journal.GetSourceName(id) != source.Name })...)
			continue
		}
		listed := c.loadCatalog(source)
		tools = append(tools, listed.tools...)
		complete = complete && (!listed.unavailable || len(sources) > 1 && !strings.Contains(name.Text, "*"))
	}
	return tools, complete
}

func (c *nameValidator) loadCatalog(source *spec.Source) *catalog {
	if found := c.catalogs[source.Name]; found != nil {
		return found
	}
	found, tools := &catalog{unavailable: true}, map[string]bool{}
	for _, user := range c.File.ListUsers() {
		listing, err := c.ListTools(c.ctx, source, tool.Caller{User: WithDefaultWorkspace(user)})
		if err == nil {
			found.unavailable = false
			for _, t := range listing.Tools {
				tools[source.Name+"."+t.Name] = true
			}
		}
		if !source.PerUser() {
			break
		}
	}
	for _, id := range c.listRuleGlobs() { // the tool may exist only for a user who is not in this file
		if source.PerUser() && journal.GetSourceName(id) == source.Name && !strings.Contains(id, "*") {
			tools[id] = true
		}
	}
	found.tools, c.catalogs[source.Name] = slices.Sorted(maps.Keys(tools)), found
	return found
}

// listRuleGlobs returns the tool globs of all rules in the agent files.
func (c *nameValidator) listRuleGlobs() (globs []string) {
	agent := c.mergedSpec
	for _, persona := range agent.Personas {
		globs = append(append(globs, persona.Allow...), persona.Deny...)
	}
	for _, guard := range agent.Guards {
		globs = append(globs, guard.Tools...)
	}
	for _, rule := range agent.Approvals {
		globs = append(globs, rule.Tools...)
	}
	for _, quota := range agent.Quotas {
		globs = append(globs, quota.Tools...)
	}
	for _, rule := range agent.Calls {
		globs = append(globs, rule.Tools...)
	}
	return globs
}

// WithDefaultWorkspace selects the first workspace of user if none is set, as a conversation does.
func WithDefaultWorkspace(user spec.User) spec.User {
	if user.Workspace == "" && len(user.Workspaces) > 0 {
		user.Workspace = user.Workspaces[0]
	}
	return user
}

// IsBuiltinTool reports whether the engine itself provides the tool id, with no source.
func IsBuiltinTool(id string) bool { return id == prompt.RecallTool.ID || id == prompt.SearchTool.ID }
