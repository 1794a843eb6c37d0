package journal

import (
	"maps"
	"slices"
	"time"
)

// RunMetrics are the fields of a run's AuditRecord that exist for reports. They exclude its sub-agents.
type RunMetrics struct {
	AgentVersion  string         `json:"agent_version,omitempty"`
	Model         string         `json:"model,omitempty"`
	Variant       string         `json:"variant,omitempty"`
	Rating        Rating         `json:"rating,omitempty"`
	UnknownWrites int            `json:"unknown_writes,omitempty"` // that are not settled
	Delegations   int            `json:"delegations,omitempty"`    // calls that a sub-agent ran
	Denials       map[string]int `json:"denials,omitempty"`        // calls, by rule
	RunApprovals  []RunApproval  `json:"run_approvals,omitempty"`  // the latest of each call

	// These start at the message, and exclude time spent waiting for a person.
	FirstTextMillis *int `json:"first_text_ms,omitempty"`
	DurationMillis  *int `json:"duration_ms,omitempty"` // set once the run has ended

	// UnresolvedSince is the time of the run's last event, if the conversation has no later run and isUnresolved is true.
	UnresolvedSince time.Time `json:"unresolved_since,omitzero"`
}

// ApprovalState is the outcome of an approval request.
type ApprovalState string

// The values of ApprovalState.
const (
	ApprovalPending  ApprovalState = "pending"
	ApprovalApproved ApprovalState = "approved"
	ApprovalRejected ApprovalState = "rejected"
	ApprovalExpired  ApprovalState = "expired" // its call ended without a decision
)

// NotMeasured replaces a duration that has no value.
const NotMeasured = -1

// RunApproval summarizes an AuditApproval.
type RunApproval struct {
	State      ApprovalState `json:"state"`
	WaitMillis int           `json:"wait_ms"` // NotMeasured unless a person decided after the request
}

// RunSummary is the part of a run's AuditRecord that the run index holds. Times are Unix microseconds.
type RunSummary struct {
	ID, Root         string
	Created, Updated int64
	IsDamaged        bool

	Agent, AgentVersion, Model, Variant string
	User, UserName, Workspace           string
	Status                              Status
	ErrorCode                           string
	Rating                              Rating

	UnknownWrites, Delegations      int
	FirstTextMillis, DurationMillis int // or NotMeasured
	IsUnresolved                    bool
	UnresolvedSince                 int64

	Spending            []RunSpend
	Denials, ToolErrors []NameCount
	Approvals           []RunApproval
}

// RunSpend summarizes a ModelSpend.
type RunSpend struct {
	At                        int64
	Model                     string
	InputTokens, OutputTokens int
	Cost                      float64
	Estimated                 bool
}

// NameCount is the number of calls for a rule or a tool.
type NameCount struct {
	Name  string
	Count int
}

// Clone returns a deep copy.
func (r *RunSummary) Clone() *RunSummary {
	clone := *r
	clone.Spending, clone.Approvals = slices.Clone(r.Spending), slices.Clone(r.Approvals)
	clone.Denials, clone.ToolErrors = slices.Clone(r.Denials), slices.Clone(r.ToolErrors)
	return &clone
}

// Summarize converts a record of kind AuditRun.
func (r AuditRecord) Summarize() RunSummary {
	summary := RunSummary{
		ID: r.ID, Root: r.Root, Created: r.Created.UnixMicro(), Updated: r.Updated.UnixMicro(), IsDamaged: r.Damaged,
		Agent: r.Agent, AgentVersion: r.AgentVersion, Model: r.Model, Variant: r.Variant,
		User: r.User, UserName: r.UserName, Workspace: r.Workspace, Status: Status(r.Status), Rating: r.Rating,
		UnknownWrites: r.UnknownWrites, Delegations: r.Delegations, FirstTextMillis: NotMeasured, DurationMillis: NotMeasured,
		Denials: listNameCounts(r.Denials), ToolErrors: listNameCounts(r.ToolErrors), Approvals: r.RunApprovals,
	}
	if r.Error != nil {
		summary.ErrorCode = r.Error.Code
	}
	if r.FirstTextMillis != nil {
		summary.FirstTextMillis = *r.FirstTextMillis
	}
	if r.DurationMillis != nil {
		summary.DurationMillis = *r.DurationMillis
	}
	if !r.UnresolvedSince.IsZero() {
		summary.IsUnresolved, summary.UnresolvedSince = true, r.UnresolvedSince.UnixMicro()
	}
	for _, spend := range r.Spending {
		usage := spend.Usage
		summary.Spending = append(summary.Spending, RunSpend{spend.At.UnixMicro(), spend.Model, usage.PromptTokens(), usage.Output, usage.Cost, usage.Estimated})
	}
	return summary
}

func listNameCounts(counts map[string]int) (list []NameCount) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, NameCount{name, counts[name]})
	}
	return list
}
