package journal

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/tool"
)

// A sub-agent has a conversation of its own, with one run for each call that
// its parent's conversation makes of it. So it remembers its earlier tasks, and
// which of its writes have an unknown outcome.

// ParentChain links a sub-agent's run to the runs that delegated to it.
type ParentChain struct {
	Root            string     `json:"root"`  // the top-level run
	Ancestors       []Ancestor `json:"above"` // from the root down
	RemainingLimits Limits     `json:"left"`  // of the parent's budget
}

// Ancestor is an agent, and the tool by which it called the next one down.
type Ancestor struct {
	Agent   AgentRef `json:"agent"`
	Persona string   `json:"persona"`
	Tool    string   `json:"tool"`
}

// Limits is part of a run's budget. Zero means no limit.
type Limits struct {
	Steps     int           `json:"steps,omitempty"`
	ToolCalls int           `json:"tool_calls,omitempty"`
	Tokens    int           `json:"tokens,omitempty"`
	Cost      float64       `json:"cost,omitempty"`
	Time      time.Duration `json:"time,omitempty"`
}

// GetRootRunID returns the id of the top-level run that call belongs to.
func (s *State) GetRootRunID(call *Call) string {
	if chain := s.FindRun(call.Run).ParentChain; chain != nil {
		return chain.Root
	}
	return call.Run
}

// Delegation is a call that a sub-agent is working on. It is replaced, never mutated.
type Delegation struct {
	tool.Task
	Conversation  string
	LastRelayedID int             // the id of the last relayed event of its run
	Usage         Usage           // as last reported
	Report        json.RawMessage // its run as clients see it, at the last SubagentPaused
	Waiting       bool            // no SubagentRequestReceived has followed that

	ApproverDeadline time.Time // see SubagentPaused
}

// CallDelegated delegates a call to a sub-agent.
type CallDelegated struct {
	Call string    `json:"call"`
	Task tool.Task `json:"task"`
}

func (*CallDelegated) Type() string { return "call.delegated" }

func (e *CallDelegated) applyTo(s *State, at time.Time) error {
	c, err := s.findPendingCall(e.Call)
	if err != nil || c.Phase != InFlight {
		return fmt.Errorf("call %q is not in flight", e.Call)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.ID, c.Tool, e.Task.Persona))
	c.Phase, c.PhaseStartedAt = Delegated, at
	c.Delegation = &Delegation{Task: e.Task, Conversation: fmt.Sprintf("%.13s%x", s.ID, sum[:10])}
	s.Children = appendUnique(s.Children, c.Delegation.Conversation)
	return nil
}

func (s *State) updateDelegation(call string, change func(*Delegation)) error {
	c, err := s.findPendingCall(call)
	if err != nil || c.Delegation == nil {
		return fmt.Errorf("call %q is not delegated to a sub-agent", call)
	}
	c.Delegation = new(*c.Delegation)
	change(c.Delegation)
	return nil
}

// SubagentRelayed relays one of a sub-agent's events, as clients see it.
type SubagentRelayed struct {
	Call string          `json:"call"`
	ID   int             `json:"id"`
	Kind string          `json:"kind"`
	Data json.RawMessage `json:"data"`
}

func (*SubagentRelayed) Type() string { return "subagent.relayed" }

func (e *SubagentRelayed) applyTo(s *State, _ time.Time) error {
	s.LatestRun().RestartCount = 0
	return s.updateDelegation(e.Call, func(d *Delegation) { d.LastRelayedID = e.ID })
}

// SubagentPaused records that a sub-agent's run has ended, or waits for a person.
type SubagentPaused struct {
	Call   string          `json:"call"`
	Usage  Usage           `json:"usage"` // of the whole run
	Report json.RawMessage `json:"report"`
	// ApproverDeadline is the end of the run's pause, if it waits only for approvers.
	ApproverDeadline time.Time `json:"approver_deadline,omitzero"`
}

func (*SubagentPaused) Type() string { return "subagent.rested" }

func (e *SubagentPaused) applyTo(s *State, _ time.Time) error {
	return s.updateDelegation(e.Call, func(d *Delegation) {
		total := &s.LatestRun().Usage
		total.Steps += e.Usage.Steps - d.Usage.Steps
		total.ToolCalls += e.Usage.ToolCalls - d.Usage.ToolCalls
		total.addUsage(e.Usage.subtractUsage(d.Usage.ModelUsage))
		d.Usage, d.Report, d.Waiting, d.ApproverDeadline = e.Usage, e.Report, true, e.ApproverDeadline
	})
}

// SubagentRequestReceived records that a sub-agent received a request, and may have resumed.
type SubagentRequestReceived struct {
	Conversation string `json:"conversation,omitempty"` // the sub-agent's; empty in journals of earlier releases
}

func (*SubagentRequestReceived) Type() string { return "subagent.moved" }

func (e *SubagentRequestReceived) applyTo(s *State, _ time.Time) error {
	s.markRunning()
	for _, c := range slices.Concat(s.detachedCalls, s.LatestRun().PendingCalls()) {
		if c.Delegation != nil && (!c.IsDetached || c.Delegation.Conversation == e.Conversation) {
			c.Delegation = new(*c.Delegation)
			c.Delegation.Waiting = false
		}
	}
	return nil
}
