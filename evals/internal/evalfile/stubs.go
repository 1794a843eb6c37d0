package evalfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/spec"
)

// readStubs returns shared, overridden key by key with the stubs in v.
func readStubs(v value, shared Stubs) Stubs {
	entries := v.Entries()
	if len(entries) == 0 {
		return shared
	}
	stubs := Stubs{}
	maps.Copy(stubs, shared)
	for _, e := range entries {
		_, shortName, _ := strings.Cut(e.Name, ".")
		if shortName == "" || strings.Contains(e.Name, "*") {
			e.Key.Fail("a stub replaces one tool, named source.tool", "")
		}
		stub := Stub{Definition: tool.Tool{Name: shortName, Schema: []byte(`{"type":"object"}`), ReadOnly: true}, Answers: []Answer{defaultAnswer}}
		if base := shared[e.Name]; base != nil {
			stub = *base
		}
		stub.Tool = Name{e.Name, e.Key.Position()}
		stub.readFields(e.Value.Object())
		stubs[e.Name] = &stub
	}
	return stubs
}

func (s *Stub) readFields(o *object) {
	if v := o.Get("schema"); v.IsPresent() {
		s.Declared, s.Definition.Schema = true, readSchema(v)
	}
	if v := o.Get("write"); v.IsPresent() {
		s.Declared, s.Definition.ReadOnly = true, !v.Bool()
	}
	if v := o.Get("open_world"); v.IsPresent() {
		s.Declared, s.Definition.OpenWorld = true, v.Bool()
	}
	if v := o.Get("description"); v.IsPresent() {
		s.Definition.Description = readText(v)
		if !s.Declared {
			v.Fail("a stub with no `schema` takes its description from the server", "")
		}
	}
	var answers []Answer
	for _, item := range readNonEmptyList(o.Get("answers")) {
		one := item.Object()
		result, present := readResult(one)
		if question := one.Get("question"); question.IsPresent() && present {
			question.Fail("an answer with `question` has no `result` or `error`", "give those in the next answer")
		} else if question.IsPresent() {
			questions := []tool.Question{{Key: "answer", Message: readText(question), Schema: []byte(`{"type":"object"}`)}}
			result = tool.Result{Unfinished: &tool.Unfinished{State: "stub", Questions: questions}}
		} else if !present {
			item.Fail("an answer needs `result` or `error`", "")
		}
		answers = append(answers, Answer{readArgsSubset(one.Get("args")), one.Get("times").PositiveInt(0), result})
	}
	if result, present := readResult(o); present {
		answers = append(answers, Answer{Result: result})
	}
	if answers != nil {
		s.Answers = answers
	}
}

func readResult(o *object) (result tool.Result, present bool) {
	success, failure := o.Get("result"), o.Get("error")
	if !failure.IsPresent() {
		return newResult(success.Data()), success.IsPresent()
	}
	o.RejectKey("result", "give `result` or `error`, not both", "")
	result = newResult(failure.Data())
	result.Failed = true
	return result, true
}

func newResult(data any) tool.Result {
	if text, ok := data.(string); ok {
		return tool.Result{Texts: []string{text}}
	}
	return tool.Result{Texts: []string{textutil.EncodeJSON(data)}}
}

func readPrompts(v value) (prompts []Prompt) {
	for _, e := range v.Entries() {
		if _, shortName, _ := strings.Cut(e.Name, "."); shortName == "" || strings.Contains(e.Name, "*") {
			e.Key.Fail("a prompt is named source.prompt", "")
		}
		prompts = append(prompts, Prompt{Name{e.Name, e.Key.Position()}, readText(e.Value)})
	}
	return prompts
}

// ReplacesSource reports whether stubs replace all of source.
func (stubs Stubs) ReplacesSource(source string) bool {
	for id, stub := range stubs {
		if stub.Declared && strings.HasPrefix(id, source+".") {
			return true
		}
	}
	return false
}

// BuildListing returns the stubbed tools of source.
func (stubs Stubs) BuildListing(source string) *tool.Listing {
	listing := &tool.Listing{Partial: true}
	for id, stub := range stubs {
		if journal.GetSourceName(id) == source {
			listing.Tools = append(listing.Tools, stub.Definition)
		}
	}
	return listing
}

// ListTools returns the sorted IDs of the stubbed tools.
func (stubs Stubs) ListTools() []string { return slices.Sorted(maps.Keys(stubs)) }

// ListAuxiliaryTools returns the IDs of the `prepare`, `poll` and `reconcile` tools of the tool id, which a stubbed source must have with it.
func ListAuxiliaryTools(agent *spec.Agent, id string) (ids []string) {
	prefix := journal.GetSourceName(id) + "."
	for _, rule := range agent.Calls {
		if !rule.Tools.Match(id) {
			continue
		}
		if rule.Prepare != nil {
			ids = append(ids, prefix+rule.Prepare.Tool)
		}
		if rule.Poll != nil {
			ids = append(ids, prefix+rule.Poll.Tool)
		}
		if rule.Reconcile != nil {
			ids = append(ids, prefix+rule.Reconcile.Tool)
		}
	}
	return ids
}
