package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// Run is the work that one user message starts.
type Run struct {
	RunStarted
	RunFinished
	ID                               string
	StartRecordIndex, EndRecordIndex int // its range in State.Records

	Persona        string  // the conversation's, when the run started
	Previous       *Run    // in its branch, or nil
	IsReplaced     bool    // it is no longer in State.Branch
	ReplacedWrites []*Call // the sent writes and delegated calls of the runs that it replaced, directly or not

	FirstTurn      int // the turn count of its branch before this run
	Turns          []Turn
	QueuedMessages []Input  // messages that the model has not seen yet
	RecalledNotes  []string // see NotesRecalled
	Calls          []*Call
	Usage          Usage
	Feedback       Feedback // the latest

	// IncompleteReply is the text of the latest failed model call that had any,
	// unless a reply followed. It is added to Turns when the run finishes.
	IncompleteReply *ModelReplied

	Overflowed        bool // the context was shrunk for an overflow, and there has been no reply since
	IsCancelRequested bool
	Connections       []ConnectionRequired // the sign-ins that it waits for
	ResumeAt          time.Time            // when a paused run must be resumed
	RestartCount      int                  // resumes since it last made progress

	TokenState     TokenState
	HasAwaitedUser bool              // at any time so far
	SteeringByKey  map[string]*Input // steering messages that had an idempotency key

	attachedCalls []*Call // those of the latest reply and those resumed since, unless they are detached

	initialCompaction CompactionBoundary // State.Compaction when the run started

	activeTime   time.Duration
	clockStart   time.Time // zero while the clock is stopped
	countedUntil time.Time // the end of a pause that activeTime already includes
}

// Turn is a message from the user, or a reply from the model with its calls.
type Turn struct {
	Input *Input
	Reply *ModelReplied
	Calls []*Call

	IsResumption bool // the fold derived Reply from CallsResumed
}

// Input is a message to the agent.
type Input struct {
	Text   string        `json:"text,omitempty"`   // what the user typed
	Piped  string        `json:"piped,omitempty"`  // what came from a file or a program; `said` ignores it
	Images []model.Image `json:"images,omitempty"` // the engine moves them to Files; only older journals have them
	Files  []File        `json:"files,omitempty"`

	// PageContext is a JSON object that says what the host page shows. It taints the conversation, and `said` ignores it.
	PageContext string `json:"page_context,omitempty"`

	PipedFirst bool `json:"piped_first,omitempty"` // Piped came before Text in the client's message

	Command string `json:"command,omitempty"` // the prompt that Text asked for, and Piped begins with

	IsAutomatic bool `json:"automatic,omitempty"` // the engine's notice of resumed calls, which clients do not show

	Untrusted          bool `json:"untrusted,omitempty"` // it taints the conversation
	HasExternalResults bool `json:"foreign,omitempty"`   // it may contain results from another conversation's sources

	ClientHistory []ClientHistoryMessage `json:"earlier,omitempty"`  // it taints the conversation
	RepeatedTools []string               `json:"repeats,omitempty"`  // tools whose writes it may repeat; see State.ListToolsWithDuplicateRisk
	NoTools       bool                   `json:"no_tools,omitempty"` // its run cannot call tools
}

// JoinText returns Text and Piped, in the client's order.
func (in Input) JoinText() string {
	if in.Text == "" || in.Piped == "" {
		return in.Text + in.Piped
	}
	if in.PipedFirst {
		return in.Piped + "\n\n" + in.Text
	}
	return in.Text + "\n\n" + in.Piped
}

// FormatWithPageContext returns JoinText followed by PageContext, for timelines and transcripts.
func (in Input) FormatWithPageContext() string {
	if in.PageContext == "" {
		return in.JoinText()
	}
	return in.JoinText() + "\n\n[Page context] " + in.PageContext
}

func (s *State) trackInputOrigin(in Input) {
	s.addAttachments(in)
	s.Tainted = s.Tainted || in.Untrusted || len(in.ClientHistory) > 0 || in.PageContext != ""
	if in.HasExternalResults {
		s.SourcesRead = appendUnique(s.SourcesRead, "") // a name that no source has
	}
}

func (in Input) buildTitle() string {
	in.PipedFirst = false // the user's own words make the better title
	line, _, _ := strings.Cut(strings.TrimSpace(in.JoinText()), "\n")
	if line == "" && len(in.Files) > 0 {
		line = in.Files[0].Name
	}
	return strings.TrimSpace(strings.ToValidUTF8(line[:min(len(line), 120)], ""))
}

// PendingCalls returns the calls that have no result yet and are not detached: resumed ones, and then the model's in its order.
func (r *Run) PendingCalls() []*Call {
	return slices.DeleteFunc(slices.Clone(r.attachedCalls), func(c *Call) bool { return c.Status != Pending })
}

// HasFinalReply reports whether the last turn is a valid reply without calls, and no message is queued.
func (r *Run) HasFinalReply() bool {
	last := r.Turns[len(r.Turns)-1]
	return last.Reply != nil && last.Reply.OutputError == "" && len(last.Calls) == 0 && len(r.QueuedMessages) == 0
}

// ActiveDuration returns the run's elapsed time, excluding time spent waiting for
// a person or in a model's queue, and time when no process held its claim.
func (r *Run) ActiveDuration(now time.Time) time.Duration {
	if r.clockStart.IsZero() {
		return r.activeTime
	}
	return r.activeTime + max(now.Sub(r.clockStart), 0)
}

func (r *Run) advanceClock(record Record) {
	if _, resumed := record.Event.(*RunResumed); !resumed {
		r.activeTime = r.ActiveDuration(record.At)
	}
	r.activeTime -= max(r.countedUntil.Sub(record.At), 0)
	r.clockStart, r.countedUntil, r.ResumeAt, r.Status = record.At, time.Time{}, time.Time{}, Running
	r.TokenState.Awaited = false
}

// RunStarted accepts a message. It records a snapshot of the user.
type RunStarted struct {
	Agent          AgentRef        `json:"agent"`
	User           spec.User       `json:"user"`
	Token          string          `json:"token,omitempty"`  // kept only if a source's headers read it
	IdempotencyKey string          `json:"key,omitempty"`    // the client's idempotency key
	Inputs         json.RawMessage `json:"inputs,omitempty"` // an object with the value of each of the file's `inputs`
	Input          Input           `json:"input"`
	ParentChain    *ParentChain    `json:"within,omitempty"`    // of a sub-agent's run
	Receivers      []string        `json:"receivers,omitempty"` // ids of the `notify` entries of the trigger that started it
	Trace          *Trace          `json:"trace,omitempty"`
	Replaces       string          `json:"replaces,omitempty"` // the run that is edited or retried; see State.appendToBranch

	// In a Run, these two are those of the latest reply.
	AgentVersion string `json:"agent_version,omitempty"`
	Model        string `json:"model,omitempty"`
}

func (*RunStarted) Type() string { return "run.started" }

func (e *RunStarted) applyTo(s *State, at time.Time) error {
	last := s.LatestRun()
	if s.ID == "" || last != nil && last.Status.Unfinished() {
		return errors.New("the conversation is not open, or has an unfinished run")
	}
	s.trackInputOrigin(e.Input)
	s.Runs = append(s.Runs, &Run{
		RunStarted: *e, Status: Running,
		ID: s.formatID("run", len(s.Runs)+1), StartRecordIndex: len(s.Records), EndRecordIndex: len(s.Records) + 1,
		Persona: s.Persona, Turns: []Turn{{Input: &e.Input}}, clockStart: at,
	})
	return s.appendToBranch(s.LatestRun())
}

// RunPaused suspends a run until Until, or until a request arrives.
type RunPaused struct {
	Until        time.Time `json:"until,omitzero"`
	AwaitingUser bool      `json:"for_person,omitempty"`
	TokenExpired bool      `json:"token_expired,omitempty"` // the run, or its sub-agent, needs a current bearer token
}

func (*RunPaused) Type() string { return "run.paused" }

func (e *RunPaused) applyTo(s *State, at time.Time) error {
	run := s.LatestRun()
	run.ResumeAt, run.RestartCount, run.clockStart = e.Until, 0, time.Time{}
	run.TokenState.Awaited = e.TokenExpired
	if e.TokenExpired && run.TokenState.WaitStart.IsZero() {
		run.TokenState.WaitStart = at
	}
	if e.AwaitingUser {
		run.Status, run.HasAwaitedUser = Waiting, true
	} else if e.Until.After(at) {
		run.activeTime, run.countedUntil = run.activeTime+e.Until.Sub(at), e.Until
	}
	return nil
}

// RunResumed records that a process resumed the run, after a pause or a crash.
type RunResumed struct{}

func (*RunResumed) Type() string { return "run.resumed" }

func (*RunResumed) applyTo(s *State, _ time.Time) error {
	s.LatestRun().RestartCount++
	return nil
}

// RunFinished ends a run. Every call has its result by then, or is detached.
type RunFinished struct {
	Status Status    `json:"status"`
	Error  *RunError `json:"error,omitempty"`
}

// RunError is the reason that a run did not complete.
type RunError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (*RunFinished) Type() string { return "run.finished" }

func (e *RunFinished) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	if pending := run.PendingCalls(); len(pending) > 0 {
		return fmt.Errorf("call %q is still pending", pending[0].ID)
	}
	s.appendIncompleteTurn(run)
	run.dequeueMessages(len(run.QueuedMessages))
	run.RunFinished, run.Connections, run.clockStart = *e, nil, time.Time{}
	return nil
}

// dequeueMessages moves the first n messages from r.QueuedMessages to r.Turns.
func (r *Run) dequeueMessages(n int) {
	for i := range n {
		r.Turns = append(r.Turns, Turn{Input: &r.QueuedMessages[i]})
	}
	r.QueuedMessages = r.QueuedMessages[n:]
}

// MessageAdded steers a run in progress.
type MessageAdded struct {
	Input          Input  `json:"input"`
	IdempotencyKey string `json:"key,omitempty"` // the client's idempotency key
}

func (*MessageAdded) Type() string { return "message.added" }

func (e *MessageAdded) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	s.trackInputOrigin(e.Input)
	run.QueuedMessages, run.Status = append(run.QueuedMessages, e.Input), Running
	run.TokenState.Rejected = nil // the user is present, so their token gets another try
	if e.IdempotencyKey != "" {
		if run.SteeringByKey == nil {
			run.SteeringByKey = map[string]*Input{}
		}
		run.SteeringByKey[e.IdempotencyKey] = &e.Input
	}
	return nil
}

// CancelRequested asks a run to stop once no write is in flight.
type CancelRequested struct{}

func (*CancelRequested) Type() string { return "cancel.requested" }

func (*CancelRequested) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	run.IsCancelRequested, run.Status = true, Running
	return nil
}

// ConnectionRequired makes the run wait for the user to sign in to a source.
type ConnectionRequired struct {
	Source    string    `json:"source"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (*ConnectionRequired) Type() string { return "connection.required" }

func (e *ConnectionRequired) applyTo(s *State, _ time.Time) error {
	s.LatestRun().Connections = append(s.LatestRun().Connections, *e)
	return nil
}

// ConnectionMade records that the user has signed in to Source.
type ConnectionMade struct {
	Source string `json:"source"`
}

func (*ConnectionMade) Type() string { return "connection.made" }

func (e *ConnectionMade) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	run.Connections = slices.DeleteFunc(slices.Clone(run.Connections), func(c ConnectionRequired) bool { return c.Source == e.Source })
	return nil
}

// ConnectionDeclined ends the wait for a sign-in to Source. It applies to the
// run's calls so far, so a later call can ask again.
type ConnectionDeclined struct {
	Source string `json:"source"`
}

func (*ConnectionDeclined) Type() string { return "connection.declined" }

func (e *ConnectionDeclined) applyTo(s *State, at time.Time) error {
	run := s.LatestRun()
	for _, c := range run.Calls {
		if !c.IsDetached {
			c.DeclinedSources = appendUnique(slices.Clip(c.DeclinedSources), e.Source)
		}
	}
	run.Status = Running
	return (&ConnectionMade{Source: e.Source}).applyTo(s, at)
}

// BuildDismissEvents returns the requests with which a new message ends what the run awaits
// from its own user: approvals, questions and sign-ins. Delegated approvals stay pending.
func (r *Run) BuildDismissEvents() (events []Event) {
	for _, approval := range r.PendingApprovals() {
		if !approval.Delegated {
			events = append(events, &ApprovalDecided{ID: approval.ID, By: r.User, Reason: "The user sent a new message instead."})
		}
	}
	for _, question := range r.PendingQuestions() {
		events = append(events, &QuestionAnswered{ID: question.ID, Answer: tool.Answer{Action: "cancel"}})
	}
	for _, connection := range r.Connections {
		events = append(events, &ConnectionDeclined{Source: connection.Source})
	}
	return events
}
