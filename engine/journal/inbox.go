package journal

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/spec"
)

// InboxEntry is the part of an AuditRecord of kind AuditInbox that a call's record lacks.
type InboxEntry struct {
	Agent     AgentRef      `json:"agent"`
	Delegated bool          `json:"delegated,omitempty"`
	Closed    bool          `json:"closed,omitempty"` // it awaits no decision
	Operands  spec.Operands `json:"operands,omitempty"`

	Rule      string    `json:"rule,omitempty"`
	Preview   string    `json:"preview,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// InboxKey names a queue: inbox records that the same `by` rules govern with the same
// operands, so that one test can show that an approver may decide none of them.
type InboxKey struct{ Scope, Queue string }

// GetWorkspaceInboxScope returns the scope of a workspace's delegated approvals.
func GetWorkspaceInboxScope(workspace string, isClosed bool) string {
	return fmt.Sprintf("workspace %q %t", workspace, isClosed)
}

// GetUserInboxScope returns the scope of the approvals that only their requester may decide.
func GetUserInboxScope(user string, isClosed bool) string {
	return fmt.Sprintf("user %q %t", user, isClosed)
}

// InboxKey returns the record's queue, or the zero value if it is not of kind AuditInbox.
func (r AuditRecord) InboxKey() InboxKey {
	switch entry := r.Inbox; {
	case entry == nil:
		return InboxKey{}
	case !entry.Delegated:
		return InboxKey{GetUserInboxScope(r.User, entry.Closed), r.Workspace}
	default:
		operands, _ := json.Marshal(entry.Operands) // its values are valid JSON
		return InboxKey{GetWorkspaceInboxScope(r.Workspace, entry.Closed), fmt.Sprintf("%q %q %q %s", entry.Agent.Name, entry.Agent.Path, r.Tool, operands)}
	}
}

// InboxScopeSize is the length of the prefix that the digests of one scope's queues share.
const InboxScopeSize = len(Digest{}) / 2

// HashInboxKey returns the digest under which a Store indexes a queue. It shares an
// index with the digests of WriteKey, which records of kind AuditInbox do not have.
func (r *Keyring) HashInboxKey(key InboxKey) Digest {
	scope, queue := r.Hash("inbox scope", key.Scope), r.Hash("inbox queue", key.Queue)
	return Digest(slices.Concat(scope[:InboxScopeSize], queue[InboxScopeSize:]))
}

// buildInboxRecord returns the inbox record of a call, from its record with at least one approval.
func (s *State) buildInboxRecord(record AuditRecord) AuditRecord {
	latest := record.Approvals[len(record.Approvals)-1]
	call, request := s.calls[record.ID], s.approvals[latest.ID]
	latest.Facts = nil
	return AuditRecord{
		Kind: AuditInbox, ID: record.ID, Created: record.Created, Updated: record.Updated, Status: record.Status,
		Root: record.Root, Run: record.Run, Agent: record.Agent, User: record.User, UserName: record.UserName, Workspace: record.Workspace,
		Tool: record.Tool, Rule: call.DenyingRule, Approvals: []AuditApproval{latest},
		Inbox: &InboxEntry{
			Agent: s.FindRun(call.Run).Agent, Delegated: request.Delegated, Operands: request.Operands,
			Closed: call.Status != Pending || call.Approval == nil || call.Approval.Decision != nil,
			Rule:   request.Rule, Preview: request.Preview, ExpiresAt: request.ExpiresAt,
		},
	}
}

// FindInboxRecord returns the inbox record whose approval has this id.
func (s *State) FindInboxRecord(approvalID string) (record AuditRecord, isFound bool) {
	approval := s.approvals[approvalID]
	if approval == nil {
		return record, false
	}
	record = s.buildInboxRecord(snapshotCallRecord(*s.updateAuditTrail().byID[approval.Call], s.calls[approval.Call]))
	return record, record.Approvals[0].ID == approvalID
}
