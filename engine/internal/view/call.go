package view

import (
	"encoding/json"
	"strings"
	"sync"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// maxResultBytes is how much of a result a client receives.
const maxResultBytes = 16 << 10

// renderCall omits the call's result.
func renderCall(call *journal.Call) event.Call {
	rendered := event.Call{
		ID: call.ID, Tool: call.Tool, Args: call.RedactedArgs, Status: call.Status, Rule: call.DenyingRule, Remedy: call.Remedy, Sent: call.SendCount > 0,
		Write:  call.LastAttempt != nil && call.LastAttempt.Write || call.Approval != nil && call.Approval.Write,
		Detail: clip.Truncate(call.Result.Detail, maxResultBytes),
	}
	rendered.Detached = call.IsDetached
	if a := call.Approval; a != nil && a.Decision != nil {
		rendered.Decision = new(renderDecision(call, a.Decision))
	}
	if a := call.Approval; a != nil && a.Delegated {
		rendered.Preview = a.Preview
	}
	if rendered.Args == nil {
		rendered.Args = encodeProposedArgs(call.ModelProposal)
	}
	return rendered
}

func renderDecision(call *journal.Call, e *journal.ApprovalDecided) event.ApprovalDecidedData {
	return event.ApprovalDecidedData{
		ID: e.ID, Tool: call.Tool, Decision: e.Verb(), By: e.By.ID, ByName: e.By.DisplayName(), Reason: e.Reason, Always: e.Always, InAdvance: e.InAdvance,
	}
}

// renderPendingCalls returns the calls with these ids as they were before they had a result.
func renderPendingCalls(state *journal.State, ids []string, isDetached bool) (calls []any) {
	for _, id := range ids {
		call := renderCall(state.Call(id))
		call.Status, call.Rule, call.Detail, call.Sent, call.Detached = journal.Pending, "", "", false, isDetached
		if isDetached {
			call.Decision = nil
		}
		calls = append(calls, call)
	}
	return calls
}

// attachResultText returns call with status, and with text as its Result or Message.
func attachResultText(call event.Call, status journal.CallStatus, text string) event.Call {
	text = clip.Truncate(text, maxResultBytes)
	call.Status, call.Message, call.Result = status, text, ""
	if status == journal.OK {
		call.Message, call.Result = "", text
	}
	return call
}

// encodeProposedArgs returns the arguments that the model wrote, or {} if they are not a JSON object.
func encodeProposedArgs(call *model.Call) json.RawMessage {
	value, _ := jsonvalue.Parse([]byte(call.Args))
	if _, ok := value.(map[string]any); !ok {
		return []byte("{}")
	}
	args, _ := jsonvalue.Encode(value)
	return args
}

// resultRenderer shows stored results under the current `hide` rules. It loads
// the agent file at most once, and only if a result needs it.
type resultRenderer struct {
	loadSpec func() *spec.Agent
}

func (r Renderer) newResultRenderer(state *journal.State) resultRenderer {
	return resultRenderer{sync.OnceValue(func() *spec.Agent { return r.loadSpec(state.LatestRun().Agent) })}
}

func (r Renderer) loadSpec(ref journal.AgentRef) *spec.Agent {
	if r.LoadSpec == nil {
		return nil
	}
	return r.LoadSpec(ref)
}

func (r resultRenderer) renderCallWithResult(call *journal.Call) event.Call {
	return attachResultText(renderCall(call), call.Status, r.applyHide(call).Text)
}

func (r resultRenderer) applyHide(call *journal.Call) journal.Result {
	if call.FromTool || call.IsBuiltin() && call.Status == journal.OK {
		if agent := r.loadSpec(); agent != nil {
			return policy.ApplyHide(agent, call)
		}
	}
	return call.Result
}

// hideInSubagentCall applies the current `hide` rules of the sub-agent at path,
// and of the sub-agents below it, to a call that it relayed to its parent.
func (r Renderer) hideInSubagentCall(path string, relayed event.Call, depth int) event.Call {
	text := relayed.Result + relayed.Message
	if !relayed.Sent || text == "" || relayed.Status == journal.Denied || depth > spec.MaxSubagentDepth {
		return relayed
	}
	agent := r.loadSpec(journal.AgentRef{Path: path, IsSubagent: true})
	if agent == nil {
		return relayed
	}
	call := &journal.Call{Tool: relayed.Tool, Status: relayed.Status, Result: journal.Result{Text: text}, FromTool: true}
	if len(text) >= maxResultBytes && strings.ContainsAny(text[:1], "{[") && !call.IsBuiltin() { // JSON that attachResultText truncated
		if fields := agent.Call(relayed.Tool).Hide; len(fields) > 0 {
			text = policy.HideFields(text, fields).(string)
		}
	} else {
		text = policy.ApplyHide(agent, call).Text
	}
	relayed = attachResultText(relayed, relayed.Status, text)
	for _, source := range agent.Sources {
		if source.Agent != nil {
			relayed = r.hideInSubagentCall(source.Agent.Path, relayed, depth+1)
		}
	}
	return relayed
}
