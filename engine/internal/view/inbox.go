package view

import (
	"cmp"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
)

var outcomeByDecision = map[string]string{"approve": "approved", "reject": "rejected", "withdraw": "withdrawn"}

// RenderClosedApproval returns the history entry for a record of kind journal.AuditInbox.
func RenderClosedApproval(record journal.AuditRecord) event.Approval {
	a, entry := record.Approvals[0], record.Inbox
	outcome := &event.ApprovalOutcome{
		Status: outcomeByDecision[a.Decision], By: a.By, ByName: a.ByName, Reason: a.Note,
		At: cmp.Or(a.At, record.Updated), CallStatus: journal.CallStatus(record.Status),
	}
	switch {
	case a.Decision != "":
	case outcome.CallStatus == journal.Expired:
		outcome.Status = "expired"
	case record.Rule == string(journal.Cancelled): // the run was stopped, or its conversation deleted
		outcome.Status = "withdrawn"
	default:
		outcome.Status = "cancelled"
	}
	return event.Approval{
		ID: a.ID, Run: cmp.Or(record.Root, record.Run), Call: record.ID, Agent: record.Agent, User: record.User, UserName: record.UserName,
		Workspace: record.Workspace, Tool: record.Tool, Args: a.Args, Reason: a.Reason, Rule: entry.Rule, Preview: entry.Preview,
		ExpiresAt: entry.ExpiresAt, Delegated: entry.Delegated, Outcome: outcome,
	}
}
