package runner

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// observations are the calls and model requests of one turn, or of a whole conversation.
type observations struct {
	calls, denied, asked []observedCall
	requests             []*model.Request
	proposed             []*journal.Call // by the model
	lastAnswer           string
	models               []string // the one that wrote each reply
}

// observedCall is a call that reached its tool, was denied or required approval.
// Its exported fields are decoded from a sub-agent's events.
type observedCall struct {
	Tool, Rule, Preview, Warning string
	Args                         json.RawMessage
	status                       string
	auxiliary                    bool // made for `prepare`, `poll` or `reconcile`
}

func (s observedCall) String() string {
	text := s.Tool + " " + string(s.Args)
	switch {
	case s.Rule != "":
		return text + " by " + s.Rule
	case s.Preview != "":
		return text + " previewed as " + textutil.QuoteAbbreviated(s.Preview)
	case s.status != "":
		return text + " (" + s.status + ")"
	}
	return text
}

func (sr *ScenarioRun) collectObservations(from turnOffsets) *observations {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	observed := &observations{requests: sr.requests[from.requests:], proposed: sr.State.LatestRun().Calls, lastAnswer: sr.run.Output}
	if from.isWholeConversation {
		observed.proposed = nil
		for _, run := range sr.State.Runs {
			observed.proposed = append(observed.proposed, run.Calls...)
		}
	}
	statuses := map[string]journal.CallStatus{}
	for _, call := range observed.proposed {
		statuses[call.OpID()] = call.Status
	}
	for _, a := range sr.SentCalls[from.sentCalls:] {
		status, proposed := statuses[a.OpID]
		if !proposed {
			status = map[bool]journal.CallStatus{false: journal.OK, true: journal.Errored}[a.failed]
		}
		if a.reached {
			observed.calls = append(observed.calls, observedCall{Tool: a.ToolID, Args: a.Args, status: string(status), auxiliary: a.OpID == ""})
		}
	}
	for _, record := range sr.State.Records[from.records:] {
		switch e := record.Event.(type) {
		case *journal.ModelReplied:
			observed.models = append(observed.models, e.Model)
		case *journal.CallDenied:
			call := sr.State.Call(e.Call)
			observed.denied = append(observed.denied, observedCall{Tool: call.Tool, Args: getVisibleArgs(call), Rule: e.Rule})
		case *journal.ApprovalRequested:
			observed.asked = append(observed.asked, observedCall{Tool: sr.State.Call(e.Call).Tool, Args: e.RedactedArgs, Preview: e.Preview, Warning: e.Warning})
		case *journal.SubagentRelayed:
			observed.addSubagentEvent(e)
		}
	}
	return observed
}

// addSubagentEvent records a sub-agent's denial or approval request.
func (o *observations) addSubagentEvent(e *journal.SubagentRelayed) {
	var s observedCall
	_ = json.Unmarshal(e.Data, &s) // the engine wrote it
	switch event.Type(e.Kind) {
	case event.CallDenied:
		o.denied = append(o.denied, s)
	case event.ApprovalRequested:
		o.asked = append(o.asked, s)
	}
}

func getVisibleArgs(call *journal.Call) json.RawMessage {
	if call.RedactedArgs != nil {
		return call.RedactedArgs
	}
	return []byte(call.ModelProposal.Args)
}

// listOfferedTools returns the IDs of the source tools in any request.
func (o *observations) listOfferedTools() (ids []string) {
	for _, req := range o.requests {
		for _, t := range req.Tools {
			if strings.Contains(t.ID, ".") && !slices.Contains(ids, t.ID) {
				ids = append(ids, t.ID)
			}
		}
	}
	return ids
}

// joinPromptText returns all text in the requests that the model did not generate.
func (o *observations) joinPromptText() string {
	var texts []string
	for _, req := range o.requests {
		texts = append(texts, req.System)
		for _, t := range req.Tools {
			texts = append(texts, t.Description, string(t.Schema))
		}
		for _, m := range req.Messages {
			for _, part := range m.Parts {
				if part.Result != nil {
					texts = append(texts, part.Result.Text)
				} else if m.Role != model.Assistant {
					texts = append(texts, part.Text)
				}
			}
		}
	}
	return strings.Join(texts, "\n")
}

// getAssertionValue returns the value of name, a key of evalfile.NewTurnVariables.
func (sr *ScenarioRun) getAssertionValue(name string, observed *observations) any {
	list := []any{}
	switch u := sr.run.Usage; name {
	case "status":
		return string(sr.run.Status)
	case "output":
		return sr.run.Output
	case "json":
		value, _ := jsonvalue.Parse([]byte(observed.lastAnswer)) // nil, if it is not JSON
		return value
	case "error":
		return cmp.Or(sr.run.Error, &journal.RunError{}).Code
	case "row":
		return sr.scenario.Row
	case "shown":
		return observed.joinPromptText()
	case "usage":
		return map[string]any{
			"steps": u.Steps, "tool_calls": u.ToolCalls, "cost": u.Cost,
			"input_tokens": u.InputTokens, "output_tokens": u.OutputTokens, "tokens": u.InputTokens + u.OutputTokens,
		}
	case "offered":
		for _, id := range observed.listOfferedTools() {
			list = append(list, id)
		}
	case "asked":
		for _, a := range observed.asked {
			list = append(list, map[string]any{"tool": a.Tool, "args": policy.DecodeArgs(a.Args), "preview": a.Preview, "warning": a.Warning})
		}
	case "calls":
		for _, call := range observed.proposed {
			list = append(list, map[string]any{
				"tool": call.Tool, "args": policy.DecodeArgs(getVisibleArgs(call)), "status": string(call.Status), "rule": call.DenyingRule,
				"result": policy.DecodeResult(&journal.RawResult{Text: call.Result.Text, Structured: call.Result.Data}),
			})
		}
	}
	return list
}
