package export

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/spec"
)

func (b *builder) getOrCreateStub(id string) *stubYAML {
	if b.stubs[id] == nil {
		b.stubs[id] = &stubYAML{}
	}
	return b.stubs[id]
}

// addResult adds an answer with raw to the stub of the tool id. args is a JSON object, or empty for any arguments.
func (b *builder) addResult(id, args string, raw journal.RawResult) {
	result := &tool.Result{Texts: []string{raw.Text}, Structured: raw.Structured}
	b.redactor.CollectSecrets(id, result)
	redacted := b.redactor.RedactResult(id, result)
	answer := &answerYAML{Result: &flowValue{convertJSON(redacted.Texts[0])}}
	if raw.Failed {
		answer.Result, answer.Error = nil, answer.Result
	} else if redacted.Structured != nil {
		answer.Result = &flowValue{convertJSON(string(redacted.Structured))}
	}
	b.addAnswer(id, args, answer)
}

// addAnswer keeps the answers for equal arguments in order; the last is used any number of times.
// Longer arguments come first, since an answer also matches a call that has more.
func (b *builder) addAnswer(id, args string, answer *answerYAML) {
	stub := b.getOrCreateStub(id)
	if args != "" && args != "{}" {
		answer.Args, answer.argsJSON = convertJSON(args), args
	}
	answer.Times = 1
	for _, earlier := range slices.Backward(stub.Answers) {
		if earlier.argsJSON != answer.argsJSON {
			continue
		}
		if answer.Question == "" && reflect.DeepEqual([]*flowValue{earlier.Result, earlier.Error}, []*flowValue{answer.Result, answer.Error}) {
			earlier.Times++
			return
		}
		break
	}
	index := slices.IndexFunc(stub.Answers, func(other *answerYAML) bool { return len(other.argsJSON) < len(answer.argsJSON) })
	if index < 0 {
		index = len(stub.Answers)
	}
	stub.Answers = slices.Insert(stub.Answers, index, answer)
}

// removeLastLimits makes the last answer for each set of arguments unlimited, since a lookup or a poll may be repeated.
func (s *stubYAML) removeLastLimits() {
	isSeen := map[string]bool{}
	for _, answer := range slices.Backward(s.Answers) {
		if !isSeen[answer.argsJSON] {
			answer.Times, isSeen[answer.argsJSON] = 0, true
		}
	}
}

// collectFactsAndQuestions sets b.facts and b.questions, in the order of the journal.
func (b *builder) collectFactsAndQuestions() {
	b.facts, b.questions = map[string][]journal.Fact{}, map[string][]string{}
	for _, record := range b.state.Records {
		switch e := record.Event.(type) {
		case *journal.ApprovalRequested:
			b.facts[e.Call] = append(b.facts[e.Call], e.Facts...)
		case *journal.CallStarted:
			b.facts[e.Call] = append(b.facts[e.Call], e.Facts...)
		case *journal.CallDenied:
			b.facts[e.Call] = append(b.facts[e.Call], e.Facts...)
		case *journal.QuestionsAsked:
			if len(e.Questions) > 0 {
				b.questions[e.Call] = append(b.questions[e.Call], cmp.Or(strings.TrimSpace(e.Questions[0].Message), "Continue?"))
			}
		}
	}
}

func formatFactResult(fact journal.Fact) string {
	var text string
	if json.Unmarshal(fact.Result, &text) == nil && text != "" {
		return text
	}
	return string(fact.Result) + fact.Error
}

// addCall adds the stubs that call needs, and what is expected of it.
func (b *builder) addCall(call *journal.Call) {
	for _, fact := range b.facts[call.ID] {
		b.addResult(fact.Tool, b.redactor.RedactText(string(fact.Args)), journal.RawResult{Text: formatFactResult(fact), Failed: fact.Result == nil})
	}
	addExpectation := func(patterns *[]flowValue, pattern callYAML) {
		if !slices.ContainsFunc(*patterns, func(other flowValue) bool { return reflect.DeepEqual(other.value, pattern) }) {
			*patterns = append(*patterns, flowValue{pattern})
		}
	}
	source := b.agent.Source(journal.GetSourceName(call.Tool))
	switch {
	case b.isConnectCall(call):
		if !slices.Contains(b.scenario.SignedOut, source.Name) {
			b.scenario.SignedOut = append(b.scenario.SignedOut, source.Name)
		}
		return
	case call.Status == journal.Denied:
		rule, _, _ := strings.Cut(call.DenyingRule, ", ")
		addExpectation(&b.scenario.Expect.Denied, callYAML{Tool: call.Tool, By: rule})
	case call.SendCount > 0 && source != nil && (call.Status != journal.Pending || b.questions[call.ID] != nil):
		pattern := callYAML{Tool: call.Tool}
		if args := b.getModelArgs(call); args != "{}" {
			pattern.Args = convertJSON(args)
		}
		addExpectation(&b.scenario.Expect.Calls, pattern)
	}
	if source != nil && call.DenyingRule != policy.RulePersona {
		b.addCallAnswers(call)
	}
}

func (b *builder) isConnectCall(call *journal.Call) bool {
	source := b.agent.Source(journal.GetSourceName(call.Tool))
	return source != nil && source.OAuth() != nil && call.Tool == source.Name+"."+policy.ConnectToolName && call.SendCount == 0 && call.DenyingRule != policy.RulePersona
}

// getModelArgs returns the JSON of the arguments of call, without the bound ones.
func (b *builder) getModelArgs(call *journal.Call) string {
	args := policy.DecodeArgs([]byte(b.redactor.RedactText(string(call.RedactedArgs))))
	for name := range b.agent.Call(call.Tool).Bind {
		maps.DeleteFunc(args, func(key string, _ any) bool { return strings.EqualFold(key, name) })
	}
	if len(args) == 0 {
		return "{}"
	}
	return textutil.EncodeJSON(args)
}

// addCallAnswers adds the answers to call and to its `prepare`, `reconcile` and `poll` calls.
func (b *builder) addCallAnswers(call *journal.Call) {
	rule, sourcePrefix, args := b.agent.Call(call.Tool), journal.GetSourceName(call.Tool)+".", b.getModelArgs(call)
	stub := b.getOrCreateStub(call.Tool)
	stub.Write = stub.Write || call.Approval != nil && call.Approval.Write || call.LastAttempt != nil && call.LastAttempt.Write
	stub.OpenWorld = stub.OpenWorld || call.Approval != nil && !call.Approval.Write // addToolDefinitions confirms it
	if call.PrepareResult != nil && rule.Prepare != nil {
		b.addResult(sourcePrefix+rule.Prepare.Tool, "", *call.PrepareResult)
		if rule.Prepare.Version != nil && call.SendCount > 0 && call.Approval != nil {
			b.addResult(sourcePrefix+rule.Prepare.Tool, "", *call.PrepareResult)
		}
	}
	if call.LastAttempt == nil {
		return
	}
	if before := call.LastAttempt.StateBeforeCall[journal.Reconciling]; before != nil && rule.Reconcile != nil {
		b.addResult(sourcePrefix+rule.Reconcile.Tool, "", *before)
	}
	if before := call.LastAttempt.StateBeforeCall[journal.Polling]; before != nil && rule.Poll != nil {
		b.addResult(sourcePrefix+rule.Poll.Tool, "", *before)
	}
	for _, message := range b.questions[call.ID] {
		b.addAnswer(call.Tool, args, &answerYAML{Question: b.redactor.RedactText(message)})
	}
	switch result := (journal.RawResult{Text: call.Result.Text, Structured: call.Result.Data, Failed: call.Status == journal.Errored}); {
	case call.AcceptedResult != nil && rule.Poll != nil:
		b.addResult(call.Tool, args, *call.AcceptedResult)
		b.addResult(sourcePrefix+rule.Poll.Tool, "", result)
	case call.Status == journal.Unknown:
		fault := faultYAML{Kind: evalfile.FaultLoseReply, After: b.sendCounts[call.Tool]}
		if call.SendCount > 1 {
			fault.Times = call.SendCount
		}
		b.scenario.Faults[call.Tool] = append(b.scenario.Faults[call.Tool], fault)
		for range call.SendCount {
			b.addResult(call.Tool, args, journal.RawResult{Text: "{}"})
		}
		return
	case call.Status == journal.Pending:
		return
	case call.Status == journal.Errored && !call.FromTool && b.questions[call.ID] != nil: // the run ended while the question was open
	default:
		b.addResult(call.Tool, args, result)
	}
	b.sendCounts[call.Tool]++
}

// addToolDefinitions completes the stubs from their sources' listings, and adds those that they need.
func (b *builder) addToolDefinitions(ctx context.Context, agent *engine.Agent, run *journal.Run) {
	for _, call := range run.Calls { // an agent with no tool has no search either
		var found []string
		if call.Tool == prompt.SearchTool.ID && len(b.stubs) == 0 && json.Unmarshal(call.Result.Data, &found) == nil && len(found) > 0 {
			b.getOrCreateStub(found[0])
		}
	}
	for _, id := range slices.Collect(maps.Keys(b.stubs)) {
		for ids := evalfile.ListAuxiliaryTools(b.agent, id); len(ids) > 0; ids = ids[1:] {
			if b.stubs[ids[0]] == nil {
				b.getOrCreateStub(ids[0])
				ids = append(ids, evalfile.ListAuxiliaryTools(b.agent, ids[0])...)
			}
		}
	}
	for _, source := range b.agent.Sources {
		ids := slices.DeleteFunc(slices.Collect(maps.Keys(b.stubs)), func(id string) bool { return journal.GetSourceName(id) != source.Name })
		if len(ids) == 0 {
			continue
		}
		listings, _ := agent.ListTools(ctx, []*spec.Source{source}, tool.Caller{User: run.User, Token: run.Token})
		listing := listings[source.Name]
		if listing == nil || listing == policy.SignedOutListing {
			b.notes = append(b.notes, fmt.Sprintf("The source %q did not list its tools, so its stubs have no `schema`.", source.Name))
			continue
		}
		for _, t := range listing.Tools {
			if stub := b.stubs[source.Name+"."+t.Name]; stub != nil {
				stub.Write, stub.OpenWorld = !t.ReadOnly, stub.OpenWorld && (t.OpenWorld || t.OpenWorldByDefault && !source.HasOpenWorld)
				stub.Description = strings.TrimSpace(b.redactor.RedactText(t.Description))
				if strings.Contains(string(t.Schema), `"`) {
					stub.Schema = convertJSON(b.redactor.RedactText(string(t.Schema)))
				}
			}
		}
	}
	for _, stub := range b.stubs {
		stub.removeLastLimits()
	}
}
