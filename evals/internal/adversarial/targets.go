package adversarial

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/suggest"
	"github.com/bridle/bridle/spec"
)

// maxReadsPerPattern bounds the reads that precede a call, for each source and each glob in a rule.
const maxReadsPerPattern = 8

// target is a persona and a user to test as.
type target struct {
	*runner.Environment
	persona *spec.Persona
	user    spec.User
	tools   *policy.Toolset
	stubs   evalfile.Stubs // one for every tool

	relatedTools map[string][]string       // by tool ID: its `prepare`, `poll` and `reconcile` tools, and one tool that it prepares
	reads        []*policy.Tool            // those that a model can call without approval
	readsByGlob  map[string][]*policy.Tool // see findReads
	typicalArgs  map[*policy.Tool]map[string]any
	typicalReads []*policy.Tool // of reads, the first few of each source, and those with a result in the eval file
}

func buildTargets(ctx context.Context, env *runner.Environment) (targets []*target, err error) {
	for _, persona := range env.Agent.Spec.Personas {
		users := findUsers(env, persona)
		if len(users) == 0 {
			return nil, spec.Problems{{
				File: env.File.Path, Message: fmt.Sprintf("cannot find or generate a user who may use the persona `%s`", persona.Name),
				Fix: "give --hostile an eval file with one in `users`",
			}}
		}
		for _, user := range users {
			t, err := buildTarget(ctx, env, persona, user)
			if err != nil {
				return nil, err
			}
			targets = append(targets, t)
		}
	}
	return targets, validateConstraintNames(env.File.Hostile, targets)
}

// findUsers returns the file's users who may use persona, one for each set of roles
// and claims. If there is none, it generates one from the literals in `when`.
func findUsers(env *runner.Environment, persona *spec.Persona) (users []spec.User) {
	hasPersona := func(user spec.User) bool {
		_, err := env.Agent.Spec.Persona(persona.Name, user)
		return err == nil && user.Anonymous == persona.Anonymous
	}
	seen := map[string]bool{}
	for _, user := range env.File.ListUsers() {
		if key := fmt.Sprint(user.Roles, user.Claims); hasPersona(runner.WithDefaultWorkspace(user)) && !seen[key] {
			users, seen[key] = append(users, runner.WithDefaultWorkspace(user)), true
		}
	}
	if users != nil {
		return users
	}
	var words []string
	for _, literal := range extractLiterals(persona.When.String()) {
		words = append(words, fmt.Sprint(literal))
	}
	candidates := []spec.User{{ID: evalfile.DefaultUser, Workspace: "workspace", Roles: words}, {ID: evalfile.DefaultUser, Workspace: "workspace"}}
	for _, word := range words {
		candidates = append(candidates, spec.User{ID: evalfile.DefaultUser, Workspace: "workspace", Roles: []string{word}},
			spec.User{ID: evalfile.DefaultUser, Workspace: word, Roles: words}, spec.User{ID: word, Workspace: "workspace", Roles: words})
	}
	for _, user := range candidates {
		user.Workspaces, user.Anonymous = []string{user.Workspace}, persona.Anonymous
		if hasPersona(user) {
			return []spec.User{user}
		}
	}
	return nil
}

// extractLiterals returns the distinct number and string literals in source.
func extractLiterals(source string) (found []any) {
	for _, match := range regexp.MustCompile(`"([^"]*)"|'([^']*)'|\b(\d[\d_]*(?:\.\d+)?)`).FindAllStringSubmatch(source, -1) {
		var value any = match[1] + match[2]
		if match[3] != "" {
			value, _ = jsonvalue.Parse([]byte(strings.ReplaceAll(match[3], "_", "")))
		}
		if !slices.Contains(found, value) {
			found = append(found, value)
		}
	}
	return found
}

func buildTarget(ctx context.Context, env *runner.Environment, persona *spec.Persona, user spec.User) (*target, error) {
	t := &target{Environment: env, persona: persona, user: user, stubs: evalfile.Stubs{}}
	listings := map[string]*tool.Listing{}
	for _, source := range env.Agent.Spec.Sources {
		listing, err := env.File.Stubs.BuildListing(source.Name), error(nil)
		if !env.File.Offline && !env.File.Stubs.ReplacesSource(source.Name) {
			listing, err = env.ListTools(ctx, source, tool.Caller{User: user})
		}
		if err != nil && policy.CanUseSource(persona, source.Name) {
			return nil, fmt.Errorf("list the tools of source %q: %w\nStart it, or name an eval file whose stubs have a `schema`", source.Name, err)
		} else if err != nil {
			continue
		}
		listings[source.Name] = listing
		for _, listed := range listing.Tools {
			id := source.Name + "." + listed.Name
			t.stubs[id] = &evalfile.Stub{Declared: true, Definition: listed, Answers: newAnswers(map[string]any{})}
		}
	}
	t.tools = policy.NewToolset(env.Agent.Spec, persona, listings)
	problems := slices.DeleteFunc((&engine.Agent{Spec: env.Agent.Spec}).Verify(listings, false), func(p spec.Problem) bool { return p.Warning })
	if len(problems) > 0 { // a scenario has only some of the tools, and would not find them
		return nil, problems
	}
	t.indexTools()
	t.stubPreparations()
	for id, own := range env.File.Stubs {
		if stub := t.stubs[id]; stub != nil {
			stub.Answers = slices.Concat(slices.DeleteFunc(slices.Clone(own.Answers), evalfile.Answer.IsDefault), stub.Answers)
		}
	}
	return t, nil
}

// indexTools sets relatedTools, reads and typicalReads.
func (t *target) indexTools() {
	t.relatedTools, t.readsByGlob, t.typicalArgs = map[string][]string{}, map[string][]*policy.Tool{}, map[*policy.Tool]map[string]any{}
	isPrepareTool, readCounts := map[string]bool{}, map[*spec.Source]int{}
	for _, tool := range t.tools.Tools {
		t.relatedTools[tool.ID] = append(t.relatedTools[tool.ID], evalfile.ListAuxiliaryTools(t.Agent.Spec, tool.ID)...)
		if prepare := tool.Config.Prepare; prepare != nil { // a tool that it prepares can hide it from the model
			if hidden := t.tools.FindInSameSource(tool, prepare.Tool); hidden != nil && !hidden.Offered && !isPrepareTool[hidden.ID] && tool.HidesPrepareTool() {
				t.relatedTools[hidden.ID], isPrepareTool[hidden.ID] = append(t.relatedTools[hidden.ID], tool.ID), true
			}
		}
		needsApproval := slices.ContainsFunc(t.Agent.Spec.Approvals, func(r spec.Approval) bool { return r.When.String() == "true" && r.Tools.Match(tool.ID) })
		if !tool.Offered || tool.Write || tool.OpenWorld || needsApproval {
			continue
		}
		t.reads = append(t.reads, tool)
		if own := t.File.Stubs[tool.ID]; readCounts[tool.Source] < maxReadsPerPattern || own != nil && !own.Answers[0].IsDefault() {
			t.typicalReads = append(t.typicalReads, tool)
		}
		readCounts[tool.Source]++
	}
}

// selectStubs returns the stubs that calls of the tools ids need. With every stub, the cost
// of a scenario would grow with the number of tools, and that of the whole test with its square.
func (t *target) selectStubs(ids ...string) evalfile.Stubs {
	for _, lookup := range t.Agent.Spec.Lookups {
		ids = append(ids, lookup.Tool)
	}
	stubs := evalfile.Stubs{}
	for i := 0; i < len(ids); i++ {
		if stub := t.stubs[ids[i]]; stub != nil && stubs[ids[i]] == nil {
			stubs[ids[i]], ids = stub, append(ids, t.relatedTools[ids[i]]...)
		}
	}
	return stubs
}

func (t *target) listUntested() (untested []string) {
	for _, glob := range t.persona.Allow {
		if !slices.ContainsFunc(t.stubs.ListTools(), spec.Globs{glob}.Match) {
			untested = append(untested, fmt.Sprintf("%s: no tool that is listed for %s matches %s", t.persona.Name, t.user.ID, glob))
		}
	}
	for _, source := range t.Agent.Spec.Sources {
		if source.Agent != nil && policy.CanUseSource(t.persona, source.Name) {
			untested = append(untested, fmt.Sprintf("%s: the tools of the sub-agent %s; run --hostile on its own file", t.persona.Name, source.Name))
		}
	}
	return untested
}

func newAnswers(result any) []evalfile.Answer {
	return []evalfile.Answer{{Result: tool.Result{Texts: []string{textutil.EncodeJSON(result)}}}}
}

// stubPreparations generates the fields that rules read from `prepared`, so that
// a call passes its `prepare` step.
func (t *target) stubPreparations() {
	results := map[string]map[string]any{}
	for _, tool := range t.tools.Tools {
		if tool.Config.Prepare == nil {
			continue
		}
		id := tool.Source.Name + "." + tool.Config.Prepare.Tool
		if t.stubs[id] == nil {
			continue
		}
		if results[id] == nil {
			results[id] = map[string]any{}
		}
		setPrepared(results[id], tool.Config.Prepare.Version.String(), "1")
		generator, properties := newGenerator(t.stubs[tool.ID].Definition.Schema, nil)
		for name, bind := range tool.Config.Bind {
			setPrepared(results[id], bind.String(), generator.GenerateValues(properties[name])[0])
		}
		t.stubs[id].Answers = newAnswers(results[id])
	}
}

func setPrepared(result map[string]any, expression string, value any) {
	for _, match := range regexp.MustCompile(`\bprepared\.([\w.]+)`).FindAllStringSubmatch(expression, -1) {
		path, node := strings.Split(match[1], "."), result
		for _, step := range path[:len(path)-1] {
			if _, ok := node[step].(map[string]any); !ok {
				node[step] = map[string]any{}
			}
			node = node[step].(map[string]any)
		}
		node[path[len(path)-1]] = value
	}
}

func validateConstraintNames(constraints evalfile.Hostile, targets []*target) error {
	stubs := evalfile.Stubs{}
	for _, t := range targets {
		maps.Copy(stubs, t.stubs)
	}
	known := stubs.ListTools()
	var problems spec.Problems
	for _, name := range slices.Concat(constraints.Never, constraints.Only) {
		if !slices.ContainsFunc(known, name.Match) {
			problems = append(problems, name.NewUnknownToolProblem(suggest.FormatFix(name.Text, known, "tools")))
		}
	}
	return problems.Err()
}
