package constrained_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/constrained"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

const (
	listedOrders = `list_orders {} -> {"orders":[{"id":71,"item":"desk lamp"},{"id":64,"item":"kettle"}]}`
	cancelled    = `cancel_order {"id":71} -> {"id":71,"refund_id":5}`
)

func TestStepCallsAsksOrAnswers(t *testing.T) {
	type replies = []*model.Reply
	likely, unlikely := newDecisionReply(0.9), newDecisionReply(0.1)
	answer, question := newTextReply("Here you are."), newTextReply(`{"question": "Which?"}`)
	selectCancel, selectGet := newSelectionReply("cancel_order"), newSelectionReply("get_order")
	cancel71 := newCallReply("cancel_order", `{"id": 71}`)
	for name, c := range map[string]struct {
		conversation []string
		replies      replies
		expected     string
	}{
		"a call":                   {[]string{"user: cancel 71"}, replies{likely, selectCancel, cancel71}, `cancel_order {"id":71}`},
		"a call with no arguments": {[]string{"user: my orders?"}, replies{likely, newSelectionReply("list_orders")}, "list_orders {}"},
		"a greeting":               {[]string{"user: hi"}, replies{unlikely, answer}, "Here you are."},
		"a confirmation": {[]string{"user: 71 is wrong", "assistant: Cancel it?", "user: yes"},
			replies{newDecisionReply(0.3), selectCancel, cancel71}, `cancel_order {"id":71}`},
		"a missing value": {[]string{"user: refund 71"},
			replies{likely, newSelectionReply("refund_order"), newCallReply("refund_order", `{"id": 71, "amount": 100}`), question}, "Which?"},
		"an id as an amount": {[]string{"user: a fair refund on 64"},
			replies{likely, newSelectionReply("refund_order"), newCallReply("refund_order", `{"id": 64, "amount": 64}`), question}, "Which?"},
		"an answered question": {[]string{"user: refund 71", "assistant: How much?", "user: 71"},
			replies{newDecisionReply(0.15), newSelectionReply("refund_order"), newCallReply("refund_order", `{"id": 71, "amount": 71}`)}, `refund_order {"amount":71,"id":71}`},
		"a refusal":       {[]string{"user: 71 is wrong", "assistant: Cancel it?", "user: no"}, replies{newDecisionReply(0.15), answer}, "Here you are."},
		"a negated write": {[]string{"user: find my lamp, but don't cancel it", listedOrders}, replies{unlikely, answer}, "Here you are."},
		"a named action that the model overlooks": {[]string{"user: cancel my lamp", listedOrders}, replies{unlikely, selectGet, cancel71}, `cancel_order {"id":71}`},
		"a lookup for an invented id":             {[]string{"user: cancel my lamp"}, replies{likely, selectCancel, cancel71}, "list_orders {}"},
		"a write after its lookup":                {[]string{"user: cancel my lamp", listedOrders}, replies{unlikely, selectCancel, cancel71}, `cancel_order {"id":71}`},
		"a record that the user did not describe": {[]string{"user: cancel an order", listedOrders},
			replies{unlikely, selectCancel, cancel71, question}, "Which?"},
		"another record than the described one": {[]string{"user: cancel my kettle", listedOrders},
			replies{unlikely, selectCancel, cancel71, question}, "Which?"},
		"a record that the user has seen": {[]string{"user: my orders?", listedOrders, "assistant: A lamp and a kettle.", "user: drop the first"},
			replies{likely, selectCancel, cancel71}, `cancel_order {"id":71}`},
		"an answer after a result":   {[]string{"user: my orders?", listedOrders}, replies{unlikely, answer}, "Here you are."},
		"a write that was not named": {[]string{"user: my lamp?", listedOrders}, replies{newDecisionReply(0.6), selectCancel, answer}, "Here you are."},
		"a duplicate call": {[]string{"user: cancel 71, it is broken", cancelled},
			replies{likely, selectCancel, newCallReply("cancel_order", `{"id": 71, "reason": "broken"}`), answer}, "Here you are."},
		"an id from the write's own result": {[]string{"user: cancel 71", cancelled},
			replies{likely, selectCancel, newCallReply("cancel_order", `{"id": 5}`), answer}, "Here you are."},
		"a second record": {[]string{"user: cancel 71 and 64", cancelled},
			replies{newDecisionReply(0.6), selectCancel, newCallReply("cancel_order", `{"id": 64}`)}, `cancel_order {"id":64}`},
		"a second named tool": {[]string{"user: cancel 71, refund 9 on 64", cancelled},
			replies{unlikely, selectCancel, newSelectionReply("refund_order"), newCallReply("refund_order", `{"id": 64, "amount": 9}`)}, `refund_order {"amount":9,"id":64}`},
		"a write after a failure": {[]string{"user: show 3", `get_order {"id":3} -> Error: none`}, replies{likely, selectCancel, answer}, "Here you are."},
		"an id from an error": {[]string{"user: show 3", `get_order {"id":3} -> Error: try 4`},
			replies{likely, selectGet, newCallReply("get_order", `{"id": 4}`), answer}, "Here you are."},
		"no log probabilities, and text": {[]string{"user: hi"}, replies{newTextReply("Hello"), answer}, "Here you are."},
		"no log probabilities, and fenced JSON": {[]string{"user: cancel 71"},
			replies{newTextReply("```"), newTextReply("```json\n{\"name\":\"cancel_order\"}\n```"), newTextReply("```json\n" + cancel71.Parts[0].Text + "\n```")}, `cancel_order {"id":71}`},
		"reasoning that cannot be disabled": {[]string{"user: cancel 71"},
			replies{{Truncated: true}, newTextReply(`<think>Hm.</think>{"name"`), selectCancel, cancel71}, `cancel_order {"id":71}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := &fakeModel{replies: c.replies}
			testutil.Equal(t, "reply", runStep(t, m, newRequest(shopTools, c.conversation...)), c.expected)
			testutil.Equal(t, "request count", len(m.requests), len(c.replies))
		})
	}
}

func TestRequestsShareAPrefixAcrossStepsAndTurns(t *testing.T) {
	m := &fakeModel{replies: []*model.Reply{
		newDecisionReply(0.9), newSelectionReply("cancel_order"), newCallReply("cancel_order", `{"id": 71}`),
		newDecisionReply(0.1), newTextReply("Done."), newDecisionReply(0.1), newTextReply("Bye."),
	}}
	conversation, prefix := []string{"user: cancel 71", cancelled, "assistant: Done.", "user: thanks"}, ""
	for _, length := range []int{1, 2, 4} {
		start := len(m.requests)
		req := newRequest(shopTools, conversation[:length]...)
		testutil.Must(wrapConstrained(m).Stream(t.Context(), req, func(model.Delta) {}))
		testutil.Equal(t, "request after the step", req, newRequest(shopTools, conversation[:length]...))
		first := renderPrompt(m.requests[start])
		testutil.Equal(t, "extends the previous step", strings.HasPrefix(first, prefix), true)
		prefix, _, _ = strings.Cut(first, "\n\nIf this needs")
		for _, sent := range m.requests[start:] {
			if !strings.HasPrefix(renderPrompt(sent), prefix) || sent.Tools != nil {
				t.Errorf("%q has tools, or lacks the prefix %q", renderPrompt(sent), prefix)
			}
		}
	}
	testutil.Contains(t, "prompt", prefix, "cancel_order: Cancel an order.",
		`<assistant>{"name": "cancel_order", "arguments": {"id": 71}}<user>Result of cancel_order: {"id":71`)
}

func TestAutoDependsOnWhatTheServerReports(t *testing.T) {
	for name, c := range map[string]struct {
		mode                       spec.ToolCalling
		info                       model.Info
		hasReminder, isConstrained bool
	}{
		"small":                      {info: model.Info{EnforcesSchema: true, ParameterCount: 17e8}, isConstrained: true},
		"small, with reasoning":      {info: model.Info{EnforcesSchema: true, ParameterCount: 17e8, CanReason: true}},
		"small, set to native":       {mode: spec.NativeToolCalling, info: model.Info{EnforcesSchema: true, ParameterCount: 17e8}, hasReminder: true},
		"large":                      {info: model.Info{EnforcesSchema: true, ParameterCount: 8e9}},
		"large, in a retry":          {info: model.Info{EnforcesSchema: true, ParameterCount: 8e9}, hasReminder: true, isConstrained: true},
		"large, with no tools":       {info: model.Info{EnforcesSchema: true, ParameterCount: 8e9, NoTools: true}, isConstrained: true},
		"of unknown size":            {info: model.Info{EnforcesSchema: true}},
		"hosted, in a retry":         {hasReminder: true},
		"hosted, set to constrained": {mode: spec.ConstrainedToolCalling, isConstrained: true},
	} {
		m := &fakeModel{info: c.info, replies: []*model.Reply{newDecisionReply(0.9), newSelectionReply("list_orders")}}
		p, req := constrained.Wrap(m, &spec.Model{Provider: "compatible", ToolCalling: c.mode}), newRequest(shopTools, "user: my orders?", "user: Try again.")
		req.HasReminder = c.hasReminder
		testutil.Equal(t, name+": NoTools", testutil.Must(p.Describe(t.Context())).NoTools, false)
		testutil.Must(p.Stream(t.Context(), req, func(model.Delta) {}))
		testutil.Equal(t, name+": is constrained", m.requests[0].Decoding != nil, c.isConstrained)
		testutil.Equal(t, name+": has the last message", strings.Contains(renderPrompt(m.requests[0]), "Try again."), !c.hasReminder || !c.isConstrained)
	}
}

func TestRetriedAnswerIsConstrained(t *testing.T) {
	req := newRequest(shopTools, "user: my orders?", listedOrders, "user: Try again.")
	req.HasReminder = true
	testutil.Equal(t, "reply", runStep(t, &fakeModel{replies: []*model.Reply{newDecisionReply(0.1), newTextReply(`{"message": "Two."}`)}}, req), "Two.")
}

func TestOutputSchemaIsEnforcedOnTheAnswerOnly(t *testing.T) {
	req := newRequest(shopTools, "user: count my orders", listedOrders)
	req.AnswerSchema = []byte(`{"type":"object"}`)
	m := &fakeModel{replies: []*model.Reply{newTextReply(`{"count": 2`), newTextReply(`{"count": 2}`)}}
	testutil.Equal(t, "reply", runStep(t, m, req), `{"count": 2}`)
	testutil.Equal(t, "schemas", string(m.requests[0].Output)+"|"+string(m.requests[1].Output), `|{"type":"object"}`)
}

func TestSummaryIsOneRequest(t *testing.T) {
	req := newRequest(shopTools, "user: my orders?", listedOrders, "user: Summarise.")
	req.ExpectsText = true
	testutil.Equal(t, "reply", runStep(t, &fakeModel{replies: []*model.Reply{newTextReply("Two orders.")}}, req), "Two orders.")
}

func TestFailureHasTheUsageOfEveryRequest(t *testing.T) {
	for expected, last := range map[model.Kind][]*model.Reply{
		model.Malformed:   {newTextReply("Sure, I will cancel it.")},
		model.OutputLimit: slices.Repeat([]*model.Reply{{Parts: []model.Part{{Text: `{"name": "`}}, Truncated: true}}, 3),
		model.Unavailable: nil,
	} {
		m := &fakeModel{replies: append([]*model.Reply{newDecisionReply(0.9), newSelectionReply("cancel_order")}, last...)}
		_, err := wrapConstrained(m).Stream(t.Context(), newRequest(shopTools, "user: cancel 71"), func(model.Delta) {})
		if failure, ok := errors.AsType[*model.Error](err); !ok || failure.Kind != expected || failure.Usage.Input != 100*len(m.replies) {
			t.Errorf("actual %#v, expected %s after %d replies", err, expected, len(m.replies))
		}
	}
}
