package constrained_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/constrained"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

const instructions = "You run a shop.\n\nToday is Saturday, 2027-01-09 (UTC)."

func newTool(name, description string, isWrite bool, properties string, required ...string) *model.Tool {
	schema := fmt.Sprintf(`{"type":"object","properties":{%s},"required":%s}`, properties, testutil.Must(json.Marshal(append([]string{}, required...))))
	return &model.Tool{ID: "shop." + name, Name: name, Description: description, Write: isWrite, Schema: []byte(schema)}
}

var shopTools = []*model.Tool{
	newTool("get_order", "Read one order.", false, `"id":{"type":"integer"}`, "id"),
	newTool("list_orders", "List the user's orders.", false, ""),
	newTool("cancel_order", "Cancel an order.", true, `"id":{"type":"integer"},"reason":{"type":"string"}`, "id"),
	newTool("refund_order", "Refund an order.", true, `"id":{"type":"integer"},"amount":{"type":"number"}`, "id", "amount"),
}

// fakeModel returns its replies in order, each at a cost of 100 input tokens and 1 output token.
type fakeModel struct {
	info     model.Info
	replies  []*model.Reply
	respond  func(*model.Request) *model.Reply // if set, it replaces replies
	requests []model.Request
}

func (m *fakeModel) Describe(context.Context) (model.Info, error) { return m.info, nil }

func (m *fakeModel) Stream(_ context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	m.requests = append(m.requests, *req)
	var reply model.Reply
	switch {
	case m.respond != nil:
		reply = *m.respond(req)
	case len(m.requests) > len(m.replies):
		return nil, &model.Error{Kind: model.Unavailable, Message: "no more replies"}
	default:
		reply = *m.replies[len(m.requests)-1]
	}
	reply.Usage = &model.Usage{Input: 100, Output: 1}
	for _, word := range strings.SplitAfter(model.JoinText(reply.Parts), " ") {
		emit(model.Delta{Text: word})
	}
	return &reply, nil
}

const questionText = "Which?"

// newCallingModel returns a model that always proposes call, and whose only text is questionText.
func newCallingModel(call *model.Reply) *fakeModel {
	return &fakeModel{respond: func(req *model.Request) *model.Reply {
		switch {
		case req.Decoding == nil:
			return newTextReply(questionText)
		case req.Decoding.Schema == nil:
			return newDecisionReply(0.9)
		case strings.Contains(string(req.Decoding.Schema), `"question"`):
			return newTextReply(`{"question": "` + questionText + `"}`)
		}
		return call
	}}
}

func newTextReply(text string) *model.Reply { return &model.Reply{Parts: []model.Part{{Text: text}}} }

// newDecisionReply returns a first token that is the start of a call with probability.
func newDecisionReply(probability float64) *model.Reply {
	reply := newTextReply("The")
	alternatives := []model.Token{{Text: `{"`, Logprob: math.Log(probability)}, {Text: "The", Logprob: math.Log(1 - probability)}}
	reply.Truncated, reply.Tokens = true, []model.Token{{Text: "The", Alternatives: alternatives}}
	return reply
}

func newSelectionReply(name string) *model.Reply { return newTextReply(`{"name": "` + name + `"}`) }

func newCallReply(name, args string) *model.Reply {
	return newTextReply(`{"name": "` + name + `", "arguments": ` + args + `}`)
}

// newRequest returns a conversation from entries: "user: TEXT", "assistant: TEXT", or
// "NAME ARGS -> RESULT", in which a result that starts with "Error" is a failure.
func newRequest(tools []*model.Tool, entries ...string) *model.Request {
	req := &model.Request{System: instructions, Tools: tools}
	for _, entry := range entries {
		call, result, isCall := strings.Cut(entry, " -> ")
		if !isCall {
			role, text, _ := strings.Cut(entry, ": ")
			req.Messages = append(req.Messages, model.Message{Role: model.Role(role), Parts: []model.Part{{Text: text}}})
			continue
		}
		name, args, _ := strings.Cut(call, " ")
		req.Messages = append(req.Messages,
			model.Message{Role: model.Assistant, Parts: []model.Part{{Call: &model.Call{Name: name, Args: args}}}},
			model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: &model.Result{Name: name, Text: result, Failed: strings.HasPrefix(result, "Error")}}}})
	}
	return req
}

func wrapConstrained(m *fakeModel) model.Provider {
	return constrained.Wrap(m, &spec.Model{Provider: "ollama", ToolCalling: spec.ConstrainedToolCalling})
}

// runStep returns a call as "NAME ARGS", or the answer's text, which it checks was streamed.
func runStep(t *testing.T, m *fakeModel, req *model.Request) string {
	t.Helper()
	var streamed string
	reply, err := wrapConstrained(m).Stream(t.Context(), req, func(d model.Delta) { streamed += d.Text })
	testutil.NoError(t, err)
	testutil.Equal(t, "streamed text", streamed, model.JoinText(reply.Parts))
	expectedUsage := model.Usage{Input: 100 * len(m.requests), Output: len(m.requests)}
	if m.info.EnforcesSchema { // a self-hosted server evaluates the prompt once
		expectedUsage.Input = 100
	}
	testutil.Equal(t, "usage", *reply.Usage, expectedUsage)
	if call := reply.Parts[0].Call; call != nil {
		return call.Name + " " + call.Args
	}
	testutil.Equal(t, "IsAnswer", reply.IsAnswer, true)
	return streamed
}

// renderPrompt joins a request's text as a chat template would.
func renderPrompt(req model.Request) string {
	text := req.System
	for _, m := range req.Messages {
		text += "<" + string(m.Role) + ">" + model.JoinText(m.Parts)
	}
	return text
}
