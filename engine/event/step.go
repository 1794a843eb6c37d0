package event

import (
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// Step is an interval of a run's timeline. It has facts and full errors, so it is for operators only.
type Step struct {
	Type      StepType  `json:"type"`
	Name      string    `json:"name,omitempty"`  // the model, tool or source
	Agent     string    `json:"agent,omitempty"` // the sub-agent that took the step
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"` // zero while it is in progress
	Text      string    `json:"text,omitempty"`    // the message, reply, summary or question
	Error     string    `json:"error,omitempty"`   // of a model call
	Usage     *Usage    `json:"usage,omitempty"`   // of a model call

	Approval *journal.AuditApproval `json:"approval,omitempty"`

	// Fields of a CallStep.
	Call         *Call                `json:"call,omitempty"`
	Rule         string               `json:"rule,omitempty"`          // see journal.AuditRecord
	PassedGuards []string             `json:"passed_guards,omitempty"` // known only while the run's agent version is served
	Facts        []journal.Fact       `json:"facts,omitempty"`
	Deferrals    []string             `json:"deferrals,omitempty"` // the reason for each retry, poll or reconciliation
	Settled      *journal.CallSettled `json:"settled,omitempty"`
	SubagentRun  string               `json:"subagent_run,omitempty"`

	SubagentConversation string `json:"-"`
}

// StepType is what a run does, or waits for, during a Step.
type StepType string

// The values of StepType.
const (
	MessageStep    StepType = "message"
	QueueStep      StepType = "queue"
	ModelStep      StepType = "model"
	CompactionStep StepType = "compaction"
	CallStep       StepType = "call"
	ApprovalStep   StepType = "approval"
	QuestionStep   StepType = "question"
	SignInStep     StepType = "sign_in"
)
