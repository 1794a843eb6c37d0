package journal

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/internal/decimal"
	"github.com/bridle/bridle/spec"
)

// Approval is a request for a person's consent to one call, and its decision. The
// fold replaces it instead of mutating it, so a copy of a Call is a snapshot.
type Approval struct {
	*ApprovalRequested
	Decision *ApprovalDecided
}

// IsApproved reports whether the decision is to approve.
func (a *Approval) IsApproved() bool { return a.Decision != nil && a.Decision.Approve }

// Approval returns the approval with this id, or nil.
func (s *State) Approval(id string) *Approval { return s.approvals[id] }

// NextApprovalID returns the id for the next new approval.
func (s *State) NextApprovalID() string { return s.formatID("apr", len(s.approvals)+1) }

// PendingApprovals returns the undecided approvals that the run waits for.
func (r *Run) PendingApprovals() []*Approval { return listUndecidedApprovals(r.PendingCalls()) }

// PendingApprovals returns the undecided approvals of the detached calls, and of the latest run.
func (s *State) PendingApprovals() []*Approval {
	if len(s.Runs) == 0 {
		return nil
	}
	return listUndecidedApprovals(slices.Concat(s.detachedCalls, s.LatestRun().PendingCalls()))
}

func listUndecidedApprovals(calls []*Call) (pending []*Approval) {
	for _, c := range calls {
		if c.Approval != nil && c.Approval.Decision == nil {
			pending = append(pending, c.Approval)
		}
	}
	return pending
}

// ApprovalRequested asks for consent. If ID is that of an earlier approval, it
// reopens that one.
type ApprovalRequested struct {
	ID                        string          `json:"id"`
	Call                      string          `json:"call"`
	Args                      json.RawMessage `json:"args"`
	RedactedArgs              json.RawMessage `json:"shown"`
	Write                     bool            `json:"write,omitempty"`
	Reason                    string          `json:"reason"`
	Rule                      string          `json:"rule,omitempty"`      // the name of the approval rule that asked, if one did
	Condition                 string          `json:"condition,omitempty"` // that rule's `when` or `auto`, for approvers
	Request                   string          `json:"request,omitempty"`   // the user's message, under `show_request`
	Preview                   string          `json:"preview,omitempty"`
	PreviewTime               time.Time       `json:"preview_time,omitzero"` // now() in Preview, if that calls a lookup
	Link                      string          `json:"link,omitempty"`
	Warning                   string          `json:"warning,omitempty"`
	Facts                     []Fact          `json:"facts,omitempty"`
	ExpiresAt                 time.Time       `json:"expires_at"`
	Delegated                 bool            `json:"delegated,omitempty"` // a `by` rule selects the approver
	RequiresManualDecision    bool            `json:"in_person,omitempty"` // approval in advance (--approve) does not apply
	CanApproveForConversation bool            `json:"grantable,omitempty"` // it may be granted for the rest of the conversation

	Operands spec.Operands `json:"operands,omitempty"` // of the tool's `by` rules, for the inbox index

	ExceededQuotas map[string]decimal.Decimal `json:"exceeded_quotas,omitempty"` // the call's amount, by the name of each quota that it may exceed
}

func (*ApprovalRequested) Type() string { return "approval.requested" }

func (e *ApprovalRequested) applyTo(s *State, _ time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil {
		return err
	}
	c.Approval, c.RedactedArgs, c.VoidReason = &Approval{ApprovalRequested: e}, e.RedactedArgs, ""
	c.ApprovalCount++
	s.approvals[e.ID] = c.Approval
	return nil
}

// ApprovalDecided is a person's decision.
type ApprovalDecided struct {
	ID        string    `json:"id"`
	Approve   bool      `json:"approve"`
	By        spec.User `json:"by"`
	Reason    string    `json:"reason,omitempty"`
	Withdrawn bool      `json:"withdrawn,omitempty"`  // by the requester; Approve is false
	InAdvance bool      `json:"in_advance,omitempty"` // by --approve
	Always    bool      `json:"always,omitempty"`     // for the rest of the conversation
	Token     string    `json:"token,omitempty"`      // the user's bearer token, newer than the run's
}

// Verb returns "approve", "reject" or "withdraw".
func (e *ApprovalDecided) Verb() string {
	switch {
	case e.Approve:
		return "approve"
	case e.Withdrawn:
		return "withdraw"
	}
	return "reject"
}

func (*ApprovalDecided) Type() string { return "approval.decided" }

func (e *ApprovalDecided) applyTo(s *State, _ time.Time) error {
	a := s.approvals[e.ID]
	if !slices.Contains(s.PendingApprovals(), a) {
		return fmt.Errorf("approval %q is not pending", e.ID)
	}
	c := s.calls[a.Call]
	c.Approval = &Approval{a.ApprovalRequested, e}
	s.approvals[e.ID] = c.Approval
	if e.Always {
		s.GrantedTools = appendUnique(s.GrantedTools, c.Tool)
	}
	if e.Token != "" {
		s.replaceToken(e.Token)
	}
	s.markRunning()
	return nil
}

// ApprovalVoided invalidates an approval that no longer matches its call, which
// then needs a new approval regardless of the rules.
type ApprovalVoided struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

func (*ApprovalVoided) Type() string { return "approval.voided" }

func (e *ApprovalVoided) applyTo(s *State, _ time.Time) error {
	a := s.approvals[e.ID]
	if a == nil || s.calls[a.Call].Approval != a || s.calls[a.Call].IsDetached {
		return fmt.Errorf("approval %q is not the latest of any call", e.ID)
	}
	s.approvals[e.ID] = &Approval{ApprovalRequested: a.ApprovalRequested}
	s.calls[a.Call].Approval, s.calls[a.Call].VoidReason = nil, e.Reason
	return nil
}
