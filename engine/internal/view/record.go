package view

import (
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/errortext"
	"github.com/bridle/bridle/engine/journal"
)

// RenderRecord returns the type of the events that clients see for a record of
// run, and the Data of each. Their number depends only on the record, which
// keeps event ids stable.
func (r Renderer) RenderRecord(state *journal.State, run *journal.Run, record journal.Record) (event.Type, []any) {
	switch e := record.Event.(type) {
	case *journal.RunStarted:
		return event.RunStarted, []any{renderInputEvent(state, run, e.Input)}
	case *journal.MessageAdded:
		return event.MessageAdded, []any{renderInputEvent(state, run, e.Input)}
	case *journal.ModelReplied:
		if e.OutputError != "" {
			return event.ModelFailed, []any{event.ModelFailedData{Model: e.Model, Message: errortext.InvalidOutputPrefix + e.OutputError}}
		}
		entry := renderTurn(state, run.ID, journal.Turn{Reply: e})
		for _, part := range e.Parts {
			if call := part.Call; call != nil {
				entry.Calls = append(entry.Calls, event.Call{ID: call.ID, Tool: state.Call(call.ID).Tool, Args: encodeProposedArgs(call), Status: journal.Pending})
			}
		}
		return event.ModelReplied, []any{entry}
	case *journal.ModelFailed:
		return event.ModelFailed, []any{event.ModelFailedData{Model: e.Model, Message: e.Message, Text: e.Text}}
	case *journal.ContextShrunk:
		return event.ContextShrunk, []any{event.ContextShrunkData{Dropped: e.Boundary.Dropped, Summary: e.Boundary.Summary}}
	case *journal.CallDenied:
		return event.CallDenied, []any{attachResultText(renderCall(state.Call(e.Call)), journal.Denied, e.Message)}
	case *journal.CallStarted:
		return event.CallStarted, []any{event.Call{ID: e.Call, Tool: state.Call(e.Call).Tool, Args: e.VisibleArgs(), Status: journal.Pending, Write: e.Write, Sent: true}}
	case *journal.CallDeferred:
		if e.Reason != "" {
			return event.CallDeferred, []any{event.CallDeferredData{ID: e.Call, Tool: state.Call(e.Call).Tool, Phase: e.Phase, Reason: e.Reason, Until: e.Until}}
		}
	case *journal.CallFinished:
		call := *state.Call(e.Call)
		call.Status, call.Result, call.Settlement = e.Status, e.Result, nil // as it was before any operator settled it
		return event.CallFinished, []any{r.newResultRenderer(state).renderCallWithResult(&call)}
	case *journal.ApprovalRequested:
		return event.ApprovalRequested, []any{RenderApproval(state, e)}
	case *journal.ApprovalDecided:
		return event.ApprovalDecided, []any{renderDecision(state.Call(state.Approval(e.ID).Call), e)}
	case *journal.CallsDetached:
		return event.CallDetached, renderPendingCalls(state, e.Calls, true)
	case *journal.CallsResumed:
		return event.CallResumed, renderPendingCalls(state, e.Calls, false)
	case *journal.ApprovalVoided:
		return event.ApprovalDecided, []any{event.ApprovalDecidedData{ID: e.ID, Tool: state.Call(state.Approval(e.ID).Call).Tool, Decision: "void", Reason: e.Reason}}
	case *journal.QuestionsAsked:
		var questions []any
		for _, id := range e.IDs {
			questions = append(questions, renderQuestion(state, state.Question(id)))
		}
		return event.QuestionAsked, questions
	case *journal.QuestionAnswered:
		return event.QuestionAnswered, []any{event.QuestionAnsweredData{ID: e.ID, Action: e.Answer.Action}}
	case *journal.ConnectionRequired:
		return event.ConnectionRequired, []any{r.renderConnection(run, e.Source)}
	case *journal.ConnectionMade:
		return event.ConnectionMade, []any{event.SourceData{Source: e.Source}}
	case *journal.ConnectionDeclined:
		return event.ConnectionDeclined, []any{event.SourceData{Source: e.Source}}
	case *journal.SubagentRelayed:
		data, _ := event.DecodeData(event.Type(e.Kind), e.Data) // it was encoded from that type, and is authenticated
		if call, ok := data.(event.Call); ok {
			data = r.hideInSubagentCall(state.Call(e.Call).Delegation.Path, call, 1)
		}
		return event.Type(e.Kind), []any{data}
	case *journal.RunPaused:
		if e.AwaitingUser {
			return event.RunWaiting, []any{event.RunWaitingData{Until: e.Until, TokenExpired: e.TokenExpired}}
		}
	case *journal.RunFinished:
		return event.RunFinished, []any{r.RenderRun(state, run)}
	}
	return "", nil
}

// renderInputEvent omits the images that older journals have inline.
func renderInputEvent(state *journal.State, run *journal.Run, input journal.Input) event.TranscriptEntry {
	input.Images = nil
	return renderTurn(state, run.ID, journal.Turn{Input: &input})
}
