package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// AuditIndex stores a record of each run, and of each call that wrote, needed
// approval or was denied. Records arrive in Commit.Audit and outlive
// Store.Delete. A record is identified by its Kind, Created and ID, because a
// deleted conversation's ids can be used again.
type AuditIndex interface {
	RunIndexStore

	// ListAudit returns the records that match q, the most recently created
	// first, and a cursor for the next page, which is empty after the last. A
	// record that cannot be decrypted is returned as a DamagedAuditRecord.
	ListAudit(ctx context.Context, q AuditQuery) (records []AuditRecord, next string, err error)

	// ListInboxQueues returns one record of each queue in a scope (see InboxKey), in no
	// particular order. Its cost is proportional to the number of queues.
	ListInboxQueues(ctx context.Context, scope string) ([]AuditRecord, error)

	// InsertAudit stores a record that derives from no journal event: one of kind AuditAction.
	InsertAudit(ctx context.Context, record AuditRecord) error

	// ReplaceAudit atomically overwrites existing records. It skips those that
	// do not exist, so it cannot undo DeleteAudit.
	// If it replaces any, it applies releases in the same transaction.
	ReplaceAudit(ctx context.Context, records []AuditRecord, releases ...QuotaCharge) error

	// DeleteAudit deletes records, even damaged ones. An absent record is no error.
	DeleteAudit(ctx context.Context, records []AuditRecord) error
}

// AuditKind is the subject of an AuditRecord.
type AuditKind string

// The kinds of AuditRecord.
const (
	AuditRun    AuditKind = "run"
	AuditCall   AuditKind = "call"
	AuditAction AuditKind = "action" // see OperatorAction
	AuditInbox  AuditKind = "inbox"  // the latest approval of a call; see InboxEntry
)

// AuditKinds lists every AuditKind. A kind precedes the kinds that its records refer to.
var AuditKinds = []AuditKind{AuditInbox, AuditAction, AuditCall, AuditRun}

// AuditRecord describes a run or a call. It holds no message, and of tool results only Facts.
type AuditRecord struct {
	Kind    AuditKind `json:"kind"`
	ID      string    `json:"id"` // of the run or call
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	Status  string    `json:"status,omitempty"` // a Status or a CallStatus

	// Damaged marks a placeholder for data that cannot be read.
	Damaged bool `json:"damaged,omitempty"`

	Root      string   `json:"root,omitempty"` // in a sub-agent's conversation: the top-level run
	Agent     string   `json:"agent,omitempty"`
	Persona   string   `json:"persona,omitempty"`
	User      string   `json:"user,omitempty"`
	UserName  string   `json:"user_name,omitempty"`
	Roles     []string `json:"roles,omitempty"`
	Workspace string   `json:"workspace,omitempty"`

	// Fields of a run.
	Error      *RunError      `json:"error,omitempty"`
	Usage      Usage          `json:"usage,omitzero"`        // includes its sub-agents
	Spending   []ModelSpend   `json:"spending,omitempty"`    // excludes its sub-agents
	ToolErrors map[string]int `json:"tool_errors,omitempty"` // calls that ended as Errored, by tool
	RunMetrics

	// Fields of a call.
	Run       string          `json:"run,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Rule      string          `json:"rule,omitempty"` // that denied it, or else allowed it
	Write     bool            `json:"write,omitempty"`
	Args      json.RawMessage `json:"args,omitempty"`  // as a client may see them
	Facts     []Fact          `json:"facts,omitempty"` // of the gate's latest decision
	Approvals []AuditApproval `json:"approvals,omitempty"`
	Sent      []time.Time     `json:"sent,omitempty"`
	Delivery  Delivery        `json:"delivery,omitempty"`
	Settled   *CallSettled    `json:"settled,omitempty"`
	Quotas    []QuotaCharge   `json:"quotas,omitempty"`

	Inbox *InboxEntry `json:"inbox,omitempty"` // in a record of kind AuditInbox

	// Action is set in a record of kind AuditAction, whose other fields describe the run that it concerns.
	Action *OperatorAction `json:"action,omitempty"`
}

// OperatorAction is what a user with the operator role read or changed.
type OperatorAction struct {
	Name   string `json:"name"` // such as "view_run" or "cancel_run"
	By     string `json:"by"`
	ByName string `json:"by_name,omitempty"`
	Detail string `json:"detail,omitempty"` // the id of a settled call, or the query of an export
}

// ModelSpend is the usage of a model call, or of several consecutive ones.
type ModelSpend struct {
	At    time.Time  `json:"at"`
	Model string     `json:"model,omitempty"`
	Usage ModelUsage `json:"bill"`
}

// AuditApproval is one approval request and its decision.
type AuditApproval struct {
	ID        string          `json:"id"`
	Args      json.RawMessage `json:"args"`
	Reason    string          `json:"reason"`
	Warning   string          `json:"warning,omitempty"`
	Facts     []Fact          `json:"facts,omitempty"` // when it was requested
	Requested time.Time       `json:"requested,omitzero"`
	Decision  string          `json:"decision,omitempty"` // see ApprovalDecided.Verb
	By        string          `json:"by,omitempty"`
	ByName    string          `json:"by_name,omitempty"`
	At        time.Time       `json:"at,omitzero"`
	Note      string          `json:"note,omitempty"`
	InAdvance bool            `json:"in_advance,omitempty"`
	Always    bool            `json:"always,omitempty"`
	Voided    string          `json:"voided,omitempty"` // why it was invalidated
}

// Delivery is the state of a write that was sent and has no known outcome. It
// is empty for every other call.
type Delivery string

// The states of Delivery.
const (
	DeliveryInFlight Delivery = "in_flight" // no reply has been recorded yet
	DeliveryUnknown  Delivery = "unknown"   // the reply was lost, and nothing has settled the call
)

// Conversation returns the id of the record's conversation.
func (r AuditRecord) Conversation() string { return GetConversationID(r.ID) }

// DamagedAuditRecord returns the placeholder for a record that q selected and
// that cannot be decrypted.
func DamagedAuditRecord(q AuditQuery, id string, created, updated time.Time) AuditRecord {
	return AuditRecord{Kind: q.Kind, ID: id, Created: created, Updated: updated, User: q.User, Damaged: true}
}

// WriteKey returns the index key shared by a workspace's writes of one tool in
// one Delivery state. It omits the source name, which each agent file chooses.
func WriteKey(delivery Delivery, workspace, tool string) string {
	_, name, _ := strings.Cut(tool, ".")
	return fmt.Sprintf("%s %q %q", delivery, workspace, name)
}

// WriteKey returns the record's key for AuditQuery.WriteKey, or "" if it has none.
func (r AuditRecord) WriteKey() string {
	if r.Delivery == "" {
		return ""
	}
	return WriteKey(r.Delivery, r.Workspace, r.Tool)
}

// AuditQuery selects records of one Kind. Every other field is optional. All
// but Conversation are served by an index.
type AuditQuery struct {
	Kind         AuditKind
	Since        time.Time // Updated is not before it
	Until        time.Time // Created is before it
	User         string
	Status       string
	WriteKey     string
	Inbox        InboxKey
	Conversation string
	Cursor       string
	Limit        int // 0: all
}

// Matches reports whether q selects r, ignoring Cursor and Limit.
func (q AuditQuery) Matches(r AuditRecord) bool {
	return r.Kind == q.Kind && !r.Updated.Before(q.Since) && (q.Until.IsZero() || r.Created.Before(q.Until)) &&
		(q.User == "" || r.User == q.User) && (q.Status == "" || r.Status == q.Status) &&
		(q.Inbox == InboxKey{} || r.InboxKey() == q.Inbox) &&
		(q.WriteKey == "" || r.WriteKey() == q.WriteKey) && (q.Conversation == "" || r.Conversation() == q.Conversation)
}

// AuditPageSize is the Limit with which ScanAudit reads.
const AuditPageSize = 1000

// ScanAudit calls visit with each page of the records that match q. No
// transaction is open during visit, so it may modify the index.
func ScanAudit(ctx context.Context, index AuditIndex, q AuditQuery, visit func(page []AuditRecord) error) error {
	for q.Limit = AuditPageSize; ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, next, err := index.ListAudit(ctx, q)
		if err == nil {
			err = visit(page)
		}
		if err != nil || next == "" {
			return err
		}
		q.Cursor = next
	}
}
