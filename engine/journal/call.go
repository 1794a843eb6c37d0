package journal

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/bridle/bridle/engine/model"
)

// Call is a tool call, from the model's proposal to its result.
type Call struct {
	ID            string
	Run           string // in which it is, or last was, pending
	OriginRun     string // that proposed it
	ModelProposal *model.Call
	Reply         *ModelReplied // that proposed it
	SourcesRead   []string      // State.SourcesRead when it was proposed; later results cannot be in its arguments
	Tool          string        // source.tool, or the name as written if there is no such tool
	Status        CallStatus
	DenyingRule   string // the rule that denied it
	Remedy        Remedy
	Result        Result
	FromTool      bool // Result contains text from the source
	Settlement    *CallSettled

	RedactedArgs  json.RawMessage // the arguments as a client may see them, once the gate has parsed them
	PrepareResult *RawResult
	PreparedAt    time.Time
	Approval      *Approval // the latest
	VoidReason    string    // why its last approval was invalidated
	ApprovalCount int       // approval requests so far
	Questions     []*Question
	ToolState     string // returned to the tool with the answers to Questions

	LastAttempt        *CallStarted // the latest attempt
	SendCount          int
	Phase              Phase
	PhaseStartedAt     time.Time
	Duration           time.Duration // of the attempt that returned Result, or 0
	DeferralCount      int           // deferrals in this phase
	FailureCount       int           // failed attempts
	NextAttemptAt      time.Time
	HasUnconfirmedSend bool       // an attempt has an unknown outcome
	AcceptedResult     *RawResult // the result that started polling

	Quotas []QuotaCharge // its latest reservations, or their releases

	Delegation *Delegation

	IsDetached, WasDetached bool     // now; at any time so far. See CallsDetached
	DetachedPeers           []*Call  // the calls of the same tool that were detached when it was proposed
	DeclinedSources         []string // see ConnectionDeclined

	DigestedAtTurn int // the conversation's turn count when a ContextShrunk named the call, or 0

	sequence     int          // its position among the conversation's calls
	resultValues map[any]bool // see Returned
}

// CallStatus is how a call ended.
type CallStatus string

// A call is Pending until it ends in one of the others.
const (
	Pending   CallStatus = "pending"
	OK        CallStatus = "ok"
	Errored   CallStatus = "error"
	Denied    CallStatus = "denied"
	Rejected  CallStatus = "rejected"
	Withdrawn CallStatus = "withdrawn"
	Expired   CallStatus = "expired"
	Unknown   CallStatus = "unknown"
)

// Phase is what a pending call needs next.
type Phase string

// Only an AwaitingSend call may be sent.
const (
	AwaitingSend Phase = ""
	InFlight     Phase = "in_flight"
	Polling      Phase = "polling"
	Reconciling  Phase = "reconciling"
	Delegated    Phase = "delegated"
)

// RawResult is a tool's unredacted result, for the agent file's expressions. It
// is never shown to the model or a client.
type RawResult struct {
	Text       string          `json:"text,omitempty"`
	Structured json.RawMessage `json:"structured,omitempty"`
	Failed     bool            `json:"failed,omitempty"`
}

// Result is a call's result as the model receives it, after `hide`.
type Result struct {
	Text   string          `json:"text"`
	Data   json.RawMessage `json:"data,omitempty"` // the result's fields, unless Text is their JSON
	Images []model.Image   `json:"images,omitempty"`
	Detail string          `json:"detail,omitempty"` // the full error, if Text omits internal details; for operators only
	Hidden []string        `json:"hidden,omitempty"` // the `hide` entries that were applied before it was stored

	Citable bool `json:"citable,omitempty"` // see tool.Result.Citable
}

// Fact is a lookup that the gate made for a call. It is for operators, and is never
// shown to the model or a client.
type Fact struct {
	Lookup string          `json:"lookup"`
	Tool   string          `json:"tool"`
	Args   json.RawMessage `json:"args"`
	Result json.RawMessage `json:"result,omitempty"` // the fields that the agent's rules read, after `hide`
	Error  string          `json:"error,omitempty"`
}

func (s *State) findPendingCall(id string) (*Call, error) {
	if c := s.calls[id]; c != nil && c.Status == Pending && !c.IsDetached {
		return c, nil
	}
	return nil, fmt.Errorf("call %q is not pending, or is detached", id)
}

// Remedy is how the user can get a tool that the conversation's persona lacks. It is zero if they cannot.
type Remedy struct {
	SignIn  bool   `json:"sign_in,omitempty"`
	Persona string `json:"persona,omitempty"` // another of the user's personas
}

// CallDenied is the gate's rejection of a call that was never sent.
type CallDenied struct {
	Call         string          `json:"call"`
	Rule         string          `json:"rule"`
	Message      string          `json:"message"`
	Remedy       Remedy          `json:"remedy,omitzero"`
	RedactedArgs json.RawMessage `json:"shown,omitempty"`
	Detail       string          `json:"detail,omitempty"` // see Result.Detail
	Facts        []Fact          `json:"facts,omitempty"`
}

func (*CallDenied) Type() string { return "call.denied" }

func (e *CallDenied) applyTo(s *State, _ time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil {
		return err
	}
	if c.MayHaveWritten() {
		return fmt.Errorf("call %q cannot be denied: its write may have been executed", e.Call)
	}
	c.Status, c.DenyingRule, c.Result = Denied, e.Rule, Result{Text: e.Message, Detail: e.Detail}
	c.Remedy = e.Remedy
	if e.RedactedArgs != nil {
		c.RedactedArgs = e.RedactedArgs
	}
	return nil
}

// MayHaveWritten reports whether a pending call is a write that may have run,
// or is delegated to a sub-agent that may have written.
func (c *Call) MayHaveWritten() bool {
	return c.Phase == Delegated || c.LastAttempt != nil && c.LastAttempt.Write && (c.Phase != AwaitingSend || c.HasUnconfirmedSend)
}

// CallPrepared records the result of a call's `prepare` tool.
type CallPrepared struct {
	Call    string    `json:"call"`
	Result  RawResult `json:"answer"`
	Secrets []string  `json:"secrets,omitempty"`
}

func (*CallPrepared) Type() string { return "call.prepared" }

func (e *CallPrepared) applyTo(s *State, at time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil {
		return err
	}
	c.PrepareResult, c.PreparedAt = &e.Result, at
	s.Secrets = appendUnique(s.Secrets, e.Secrets...)
	return nil
}

// CallStarted is appended before a request is sent. For a write it is durable by then.
type CallStarted struct {
	Call            string               `json:"call"`
	Args            json.RawMessage      `json:"args"`
	RedactedArgs    json.RawMessage      `json:"shown,omitempty"` // set only if it differs from Args
	Write           bool                 `json:"write,omitempty"`
	StateBeforeCall map[Phase]*RawResult `json:"before,omitempty"`
	Quotas          []QuotaCharge        `json:"quotas,omitempty"` // none for a resend, if an earlier attempt still holds them
	Facts           []Fact               `json:"facts,omitempty"`
}

func (*CallStarted) Type() string { return "call.started" }

// VisibleArgs returns the arguments as a client may see them.
func (e *CallStarted) VisibleArgs() json.RawMessage {
	if e.RedactedArgs != nil {
		return e.RedactedArgs
	}
	return e.Args
}

func (e *CallStarted) applyTo(s *State, at time.Time) error {
	c, err := s.findPendingCall(e.Call)
	switch {
	case err != nil:
		return err
	case c.Phase != AwaitingSend:
		return fmt.Errorf("call %q was already sent: its phase is %q", e.Call, c.Phase)
	case c.VoidReason != "" || c.Approval != nil && (!c.Approval.IsApproved() || string(c.Approval.Args) != string(e.Args)):
		return fmt.Errorf("the arguments of call %q are not approved", e.Call)
	case len(e.Quotas) > 0 && c.holdsQuotas():
		return fmt.Errorf("call %q has already reserved its quotas", e.Call)
	case len(e.Quotas) > 0:
		if err := s.applyQuotaCharges(c, e.Quotas); err != nil {
			return err
		}
	}
	c.SendCount++
	if c.SendCount == 1 {
		s.LatestRun().Usage.ToolCalls++
	}
	c.LastAttempt, c.RedactedArgs, c.Phase, c.PhaseStartedAt = e, e.VisibleArgs(), InFlight, at
	return nil
}

// CallDeferred postpones a sent call's next retry, poll or reconciliation.
type CallDeferred struct {
	Call               string     `json:"call"`
	Phase              Phase      `json:"phase,omitempty"`
	Until              time.Time  `json:"until,omitzero"`
	Reason             string     `json:"reason,omitempty"`
	HasUnconfirmedSend bool       `json:"in_doubt,omitempty"`
	Failed             bool       `json:"failed,omitempty"` // the attempt failed
	AcceptedResult     *RawResult `json:"accepted,omitempty"`
}

func (*CallDeferred) Type() string { return "call.deferred" }

func (e *CallDeferred) applyTo(s *State, at time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil {
		return err
	}
	if c.Phase != e.Phase {
		c.Phase, c.PhaseStartedAt, c.DeferralCount = e.Phase, at, 0
	} else {
		c.DeferralCount++
	}
	if e.Failed {
		c.FailureCount++
	}
	if e.AcceptedResult != nil {
		c.AcceptedResult = e.AcceptedResult
	}
	if len(c.Questions) > 0 && c.Questions[0].IsCallInFlight {
		c.Questions = nil
	}
	c.NextAttemptAt, c.HasUnconfirmedSend = e.Until, e.HasUnconfirmedSend
	if c.Phase == AwaitingSend && !c.HasUnconfirmedSend { // the next attempt reserves them again
		s.releaseQuotas(c)
	}
	return nil
}

// CallFinished records a call's only result.
type CallFinished struct {
	Call     string     `json:"call"`
	Status   CallStatus `json:"status"`
	Result   Result     `json:"result"`
	FromTool bool       `json:"from_tool,omitempty"` // Result contains text from the source
	Trusted  bool       `json:"trusted,omitempty"`
}

func (*CallFinished) Type() string { return "call.finished" }

func (e *CallFinished) applyTo(s *State, at time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil {
		return err
	}
	c.Status, c.Result, c.FromTool = e.Status, e.Result, e.FromTool
	if c.Phase == InFlight {
		c.Duration = at.Sub(c.PhaseStartedAt)
	}
	if e.FromTool {
		s.SourcesRead = appendUnique(s.SourcesRead, GetSourceName(c.Tool))
		s.Tainted = s.Tainted || !e.Trusted
	}
	if e.Status == Unknown && c.LastAttempt != nil && c.LastAttempt.Write {
		s.unknownWrites = append(s.unknownWrites, c)
	}
	// Work that a tool or a sub-agent had accepted may have taken effect before it failed.
	if e.Status == Errored && c.AcceptedResult == nil && c.Delegation == nil {
		s.releaseQuotas(c)
	}
	s.LatestRun().RestartCount = 0
	return nil
}

// CallSettled records an operator's resolution of a call whose status is Unknown.
type CallSettled struct {
	Call     string `json:"call"`
	Happened bool   `json:"happened"`
	By       string `json:"by"`
	ByName   string `json:"by_name,omitempty"`
	Note     string `json:"note,omitempty"`
}

func (*CallSettled) Type() string { return "call.settled" }

func (e *CallSettled) applyTo(s *State, _ time.Time) error {
	c := s.calls[e.Call]
	if c == nil || c.Status != Unknown {
		return fmt.Errorf("call %q does not have the status %q", e.Call, Unknown)
	}
	c.Settlement, c.Status = e, Errored
	c.Result = Result{Text: "The reply was lost. An operator has since found that this call did not take effect."}
	if e.Happened {
		c.Status, c.Result.Text = OK, "The reply was lost. An operator has since confirmed that this call took effect."
	} else {
		s.releaseQuotas(c)
	}
	return nil
}
