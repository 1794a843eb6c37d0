// Package view renders a journal as the values of package event.
package view

import (
	"cmp"
	"encoding/json"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

// Renderer holds what rendering needs besides the journal. Its functions may be nil.
type Renderer struct {
	// LoadSpec returns an agent's current file, or nil if it does not load.
	// Results are then shown as they were stored.
	LoadSpec func(journal.AgentRef) *spec.Agent
	// ConnectURL returns the page at which the user of a run signs in to a source.
	ConnectURL func(agent, source, run string) string
}

// RenderRun returns a snapshot of run, with the calls of its sub-agents.
func (r Renderer) RenderRun(state *journal.State, run *journal.Run) event.Run {
	rendered := event.Run{
		ID: run.ID, Conversation: state.ID, Agent: state.Agent.Name, File: run.Agent.Path, Persona: run.Persona,
		User: state.User.ID, UserName: run.User.DisplayName(), Workspace: state.User.Workspace, Status: run.Status, Error: run.Error, Usage: RenderUsage(run.Usage),
		AgentVersion: run.AgentVersion, Model: run.Model, Variant: run.Agent.Variant,
		CreatedAt: state.Records[run.StartRecordIndex].At, UpdatedAt: state.Records[run.EndRecordIndex-1].At,
		Calls: []event.Call{}, Approvals: []event.Approval{}, Questions: []event.Question{}, Connections: []event.Connection{},
		TokenExpired: run.Status == journal.Waiting && run.TokenState.Awaited, Feedback: run.Feedback,
		Replaces: run.Replaces, IsReplaced: run.IsReplaced, ReplacedWrites: r.renderReplacedWrites(run),
	}
	if run.Previous != nil {
		rendered.Previous = run.Previous.ID
	}
	rendered.UnseenAttachments = renderUnseenAttachments(state, run)
	results := r.newResultRenderer(state)
	if run.Status == journal.Completed && run.HasFinalReply() { // otherwise it ended by detaching its calls
		rendered.Output = run.Turns[len(run.Turns)-1].Reply.Text()
		rendered.Citations = r.listCitations(state, run, rendered.Output, results)
	} else if run.IncompleteReply != nil && !run.Status.Unfinished() {
		rendered.IncompleteOutput = run.IncompleteReply.Text()
	}
	for _, call := range run.Calls {
		if call.Status == journal.OK {
			rendered.Calls = append(rendered.Calls, renderCall(call))
		} else {
			rendered.Calls = append(rendered.Calls, results.renderCallWithResult(call))
		}
		r.addSubagentRun(&rendered, call)
	}
	for _, approval := range state.PendingApprovals() {
		if state.Call(approval.Call).Run == run.ID {
			rendered.Approvals = append(rendered.Approvals, RenderApproval(state, approval.ApprovalRequested))
		}
	}
	for _, question := range run.PendingQuestions() {
		rendered.Questions = append(rendered.Questions, renderQuestion(state, question))
	}
	for _, connection := range run.Connections {
		rendered.Connections = append(rendered.Connections, r.renderConnection(run, connection.Source))
	}
	return rendered
}

// renderReplacedWrites returns the writes that replaced runs and their sub-agents sent, without results.
func (r Renderer) renderReplacedWrites(run *journal.Run) []event.Call {
	var replaced event.Run
	for _, call := range run.ReplacedWrites {
		replaced.Calls = append(replaced.Calls, renderCall(call))
		r.addSubagentRun(&replaced, call)
	}
	return replaced.Writes()
}

// addSubagentRun adds to parent the calls of the sub-agent that call was
// delegated to, if any, and what that sub-agent waits for.
func (r Renderer) addSubagentRun(parent *event.Run, call *journal.Call) {
	if call.Delegation == nil || call.Delegation.Report == nil {
		return
	}
	var child event.Run
	_ = json.Unmarshal(call.Delegation.Report, &child) // it was encoded from an event.Run, and is authenticated
	for _, childCall := range child.Calls {
		childCall.Agent = cmp.Or(childCall.Agent, child.Agent)
		parent.Calls = append(parent.Calls, r.hideInSubagentCall(call.Delegation.Path, childCall, 1))
	}
	if call.Delegation.Waiting && call.Status == journal.Pending && call.Run == parent.ID {
		parent.Approvals = append(parent.Approvals, child.Approvals...)
		parent.Questions = append(parent.Questions, child.Questions...)
		parent.Connections = append(parent.Connections, child.Connections...)
	}
}

// RenderTranscript returns the messages of runs, without the answers that failed `output`.
func (r Renderer) RenderTranscript(state *journal.State, runs []*journal.Run) []event.TranscriptEntry {
	entries, results := []event.TranscriptEntry{}, r.newResultRenderer(state)
	for _, run := range runs {
		for _, turn := range run.Transcript() {
			if turn.Reply != nil && turn.Reply.OutputError != "" || turn.Input != nil && turn.Input.IsAutomatic {
				continue
			}
			entry := renderTurn(state, run.ID, turn)
			if turn.Input != nil && turn.Input.Piped != "" {
				entry.TypedText = turn.Input.Text
			}
			for _, call := range turn.Calls {
				rendered := results.renderCallWithResult(state.Call(call.ID)) // call may be a provisional copy
				rendered.Detached = call.IsDetached
				entry.Calls = append(entry.Calls, rendered)
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// renderTurn omits the turn's calls.
func renderTurn(state *journal.State, runID string, turn journal.Turn) event.TranscriptEntry {
	if turn.Input != nil {
		return event.TranscriptEntry{Run: runID, Role: model.User, Text: turn.Input.JoinText(), Context: []byte(turn.Input.PageContext), Images: turn.Input.Images, Attachments: renderAttachments(state, turn.Input.Files)}
	}
	entry := event.TranscriptEntry{Run: runID, Role: model.Assistant, Text: turn.Reply.Text(), Incomplete: turn.Reply.Incomplete}
	for _, part := range turn.Reply.Parts {
		entry.Reasoning += part.Reasoning
	}
	return entry
}

// RenderUsage counts cached tokens as input too.
func RenderUsage(usage journal.Usage) event.Usage {
	return event.Usage{
		Steps: usage.Steps, ToolCalls: usage.ToolCalls, InputTokens: usage.PromptTokens(), OutputTokens: usage.Output,
		CacheReadTokens: usage.CacheRead, CacheWriteTokens: usage.CacheWrite, Cost: usage.Cost, Estimated: usage.Estimated,
	}
}

// RenderApproval attributes a sub-agent's approval to the run that the user started.
func RenderApproval(state *journal.State, a *journal.ApprovalRequested) event.Approval {
	call := state.Call(a.Call)
	return event.Approval{
		ID: a.ID, Run: state.GetRootRunID(call), Call: a.Call, Agent: state.Agent.Name, User: state.User.ID, Workspace: state.User.Workspace,
		UserName: state.FindRun(call.Run).User.DisplayName(), Rule: a.Rule, Request: a.Request,
		Tool: call.Tool, Args: a.RedactedArgs, Reason: a.Reason, Preview: a.Preview, Link: a.Link, Warning: a.Warning,
		Attachments: renderReferencedAttachments(state, a.RedactedArgs),
		ExpiresAt:   a.ExpiresAt, Delegated: a.Delegated, RequiresManualDecision: a.RequiresManualDecision, CanApproveForConversation: a.CanApproveForConversation,
	}
}

func renderQuestion(state *journal.State, q *journal.Question) event.Question {
	return event.Question{ID: q.ID, Call: q.Call, Tool: state.Call(q.Call).Tool, Message: q.Message, Schema: q.Schema, URL: q.URL, ExpiresAt: q.ExpiresAt}
}

func (r Renderer) renderConnection(run *journal.Run, source string) event.Connection {
	connection := event.Connection{Source: source}
	if r.ConnectURL != nil {
		connection.URL = r.ConnectURL(run.Agent.Name, source, run.ID)
	}
	return connection
}
