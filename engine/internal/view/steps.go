package view

import (
	"slices"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/errortext"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/spec"
)

// stepBuilder derives steps from the records of one run.
type stepBuilder struct {
	state   *journal.State
	results resultRenderer
	calls   map[string]journal.AuditRecord // by id; each without the approvals that have a step already

	steps     []event.Step
	indexByID map[string]int // the latest step of each call, approval, question and source
	// lastDriverTime is when the driver appended its previous record, and so began the work that the next one ends.
	lastDriverTime time.Time
}

// RenderSteps returns the timeline of run, without the steps of its sub-agents.
func (r Renderer) RenderSteps(state *journal.State, run *journal.Run) []event.Step {
	b := &stepBuilder{state: state, results: r.newResultRenderer(state), calls: map[string]journal.AuditRecord{}, indexByID: map[string]int{}}
	for _, record := range state.AuditTrail() {
		b.calls[record.ID] = record
	}
	for _, record := range state.Records[:run.StartRecordIndex] { // a resumed call had approvals in earlier runs
		if e, ok := record.Event.(*journal.ApprovalRequested); ok {
			b.takeApproval(e.Call)
		}
	}
	for _, record := range state.Records[run.StartRecordIndex:run.EndRecordIndex] {
		b.applyRecord(record)
		if !journal.IsRequest(record.Event) {
			b.lastDriverTime = record.At
		}
	}
	if agent := r.loadSpec(run.Agent); agent != nil && isServedVersion(agent, state.Records[run.StartRecordIndex:run.EndRecordIndex]) {
		addPassedGuards(b.steps, agent)
	}
	return b.steps
}

// isServedVersion reports whether the run with records had the current version of agent throughout.
func isServedVersion(agent *spec.Agent, records []journal.Record) bool {
	version := records[0].Event.(*journal.RunStarted).AgentVersion
	wasEdited := slices.ContainsFunc(records, func(record journal.Record) bool {
		reply, isReply := record.Event.(*journal.ModelReplied)
		return isReply && reply.AgentVersion != ""
	})
	return !wasEdited && (version == agent.Version || slices.ContainsFunc(agent.Variants, func(v *spec.Variant) bool { return v.Version == version }))
}

// addPassedGuards sets PassedGuards for each sent call. A journal names only the guards that deny.
func addPassedGuards(steps []event.Step, agent *spec.Agent) {
	for index, step := range steps {
		for _, guard := range agent.Guards {
			if step.Call != nil && step.Call.Sent && step.Call.Status != journal.Denied && agent.Source(journal.GetSourceName(step.Name)) != nil && guard.Tools.Match(step.Name) {
				steps[index].PassedGuards = append(steps[index].PassedGuards, guard.Name)
			}
		}
	}
}

func (b *stepBuilder) applyRecord(record journal.Record) {
	at := record.At
	switch e := record.Event.(type) {
	case *journal.RunStarted:
		if !e.Input.IsAutomatic {
			b.addStep("", event.Step{Type: event.MessageStep, StartedAt: at, EndedAt: at, Text: e.Input.JoinText()})
		}
	case *journal.MessageAdded:
		b.addStep("", event.Step{Type: event.MessageStep, StartedAt: at, EndedAt: at, Text: e.Input.JoinText()})
	case *journal.QueueWaited:
		b.addStep("", event.Step{Type: event.QueueStep, StartedAt: at.Add(-e.Duration), EndedAt: at})
	case *journal.ModelReplied:
		step := event.Step{Type: event.ModelStep, Text: e.Text()}
		if e.OutputError != "" {
			step.Error = errortext.InvalidOutputPrefix + e.OutputError
		}
		b.addModelStep(record, step)
	case *journal.ModelFailed:
		b.addModelStep(record, event.Step{Type: event.ModelStep, Text: e.Text, Error: e.Message})
	case *journal.ContextShrunk:
		b.addModelStep(record, event.Step{Type: event.CompactionStep, Text: e.Boundary.Summary})
	case *journal.CallStarted:
		b.findOrAddCallStep(e.Call, at)
	case *journal.CallDeferred:
		if step := b.findOrAddCallStep(e.Call, at); e.Reason != "" && !slices.Contains(step.Deferrals, e.Reason) {
			step.Deferrals = append(step.Deferrals, e.Reason)
		}
	case *journal.CallsDetached:
		for _, id := range e.Calls {
			b.findOrAddCallStep(id, at).Call.Detached = true
		}
	case *journal.CallDenied:
		b.endCall(e.Call, b.lastDriverTime, at)
	case *journal.CallFinished:
		b.endCall(e.Call, at, at)
	case *journal.ApprovalRequested:
		approval := b.takeApproval(e.Call)
		approval.Facts = b.hideInFacts(approval.Facts)
		b.addStep(e.ID, event.Step{Type: event.ApprovalStep, Name: b.calls[e.Call].Tool, StartedAt: at, EndedAt: approval.At, Text: e.Preview, Approval: &approval})
	case *journal.ApprovalVoided:
		b.endStep(e.ID, at)
	case *journal.QuestionsAsked:
		for _, id := range e.IDs {
			b.addStep(id, event.Step{Type: event.QuestionStep, Name: b.calls[e.Call].Tool, StartedAt: at, Text: b.state.Question(id).Message})
		}
	case *journal.QuestionAnswered:
		b.endStep(e.ID, at)
	case *journal.ConnectionRequired:
		b.addStep(e.Source, event.Step{Type: event.SignInStep, Name: e.Source, StartedAt: at})
	case *journal.ConnectionMade:
		b.endStep(e.Source, at)
	case *journal.ConnectionDeclined:
		b.endStep(e.Source, at)
	case *journal.RunFinished:
		for id := range b.indexByID {
			b.endStep(id, at)
		}
	}
}

// takeApproval removes and returns the first approval of a call that has no step yet.
func (b *stepBuilder) takeApproval(callID string) journal.AuditApproval {
	call := b.calls[callID]
	approval := call.Approvals[0]
	call.Approvals = call.Approvals[1:]
	b.calls[callID] = call
	return approval
}

func (b *stepBuilder) addStep(id string, step event.Step) {
	b.indexByID[id], b.steps = len(b.steps), append(b.steps, step)
}

// endStep does nothing if id has no step, or its step has ended.
func (b *stepBuilder) endStep(id string, at time.Time) {
	if index, exists := b.indexByID[id]; exists && b.steps[index].EndedAt.IsZero() {
		b.steps[index].EndedAt = at
	}
}

func (b *stepBuilder) addModelStep(record journal.Record, step event.Step) {
	name, usage := journal.GetModelUsage(record.Event)
	step.Name, step.StartedAt, step.EndedAt, step.Usage = name, b.lastDriverTime, record.At, new(RenderUsage(journal.Usage{ModelUsage: usage}))
	b.addStep("", step)
}

func (b *stepBuilder) findOrAddCallStep(id string, startedAt time.Time) *event.Step {
	if _, exists := b.indexByID[id]; !exists {
		call, record := b.state.Call(id), b.calls[id]
		step := event.Step{
			Type: event.CallStep, Name: call.Tool, StartedAt: startedAt, Call: new(b.results.renderCallWithResult(call)),
			Rule: record.Rule, Facts: b.hideInFacts(record.Facts), Settled: call.Settlement,
		}
		if call.Delegation != nil {
			step.SubagentConversation = call.Delegation.Conversation
		}
		b.addStep(id, step)
	}
	return &b.steps[b.indexByID[id]]
}

// endCall also ends what the call waited for. startedAt applies to a call that was never sent.
func (b *stepBuilder) endCall(id string, startedAt, at time.Time) {
	b.findOrAddCallStep(id, startedAt).EndedAt = at
	call := b.state.Call(id)
	if call.Approval != nil {
		b.endStep(call.Approval.ID, at)
	}
	for _, question := range call.Questions {
		b.endStep(question.ID, at)
	}
}

func (b *stepBuilder) hideInFacts(facts []journal.Fact) []journal.Fact {
	if len(facts) == 0 || b.results.loadSpec() == nil {
		return facts
	}
	return policy.HideInFacts(b.results.loadSpec(), facts)
}

// RenderAuditSteps returns the steps of a call of which only the audit record remains.
func RenderAuditSteps(call journal.AuditRecord) (steps []event.Step) {
	for _, approval := range call.Approvals {
		step := event.Step{Type: event.ApprovalStep, Name: call.Tool, StartedAt: approval.Requested, EndedAt: approval.At, Approval: &approval}
		if approval.At.IsZero() {
			step.EndedAt = call.Updated
		}
		steps = append(steps, step)
	}
	step := event.Step{
		Type: event.CallStep, Name: call.Tool, StartedAt: call.Updated, EndedAt: call.Updated, Rule: call.Rule, Facts: call.Facts, Settled: call.Settled,
		Call: &event.Call{ID: call.ID, Tool: call.Tool, Args: []byte("{}"), Status: journal.CallStatus(call.Status), Write: call.Write, Sent: len(call.Sent) > 0},
	}
	if policy.DecodeArgs(call.Args) != nil { // a denied call's arguments need not be an object
		step.Call.Args = call.Args
	}
	if step.Call.Sent {
		step.StartedAt = call.Sent[0]
	}
	if call.Settled != nil { // Updated is the time of the settlement
		step.EndedAt = step.StartedAt
	}
	return append(steps, step)
}
