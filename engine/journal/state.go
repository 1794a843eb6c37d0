package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/internal/textmatch"
	"github.com/bridle/bridle/spec"
)

// State is the result of folding a conversation's records. It is not safe for
// concurrent use.
type State struct {
	ConversationOpened
	Records []Record
	Runs    []*Run
	Branch  []*Run // those of Runs that no later run has replaced, which the model and the user see

	Compaction   CompactionBoundary
	ReplyCount   int
	RequestCount int      // records for which IsRequest is true, except annotations
	Tainted      bool     // it contains untrusted text
	SourcesRead  []string // the sources whose results it contains
	GrantedTools []string // tools approved for the rest of the conversation
	Children     []string // the conversations of its sub-agents
	Secrets      []string // values that were bound from a prepared result

	MaskedValues []mask.Value // the table of placeholders

	Attachments      []*Attachment
	attachmentsByKey map[attachmentKey]*Attachment

	calls         map[string]*Call
	detachedCalls []*Call
	unknownWrites []*Call // writes that ended as unknown, settled since or not
	approvals     map[string]*Approval
	questions     map[string]*Question

	quotas      quotaLedger
	customTitle string // see ConversationRenamed

	parsedInputs map[string]*textmatch.Text // by Input.Text; see Said
	audit        *auditTrail                // nil until it is first needed
}

// Fold builds the state of records. It is also the journal's consistency
// check: it fails on any sequence of events that violates an invariant.
func Fold(records []Record) (*State, error) {
	s := &State{calls: map[string]*Call{}, approvals: map[string]*Approval{}, questions: map[string]*Question{}}
	for _, r := range records {
		if err := s.Apply(r); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Load reads a conversation from a store, and folds it.
func Load(ctx context.Context, store Store, conversation string) (*State, error) {
	events, err := store.Read(ctx, conversation, 0)
	if err != nil {
		return nil, err
	}
	records, err := DecodeAll(events)
	if err != nil {
		return nil, err
	}
	state, err := Fold(records)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return state, nil
}

// Apply adds one record. After an error, fold Records again.
func (s *State) Apply(r Record) error {
	if err := s.applyEvent(r); err != nil {
		return fmt.Errorf("record %d (%s): %w", len(s.Records)+1, r.Event.Type(), err)
	}
	s.Records = append(s.Records, r)
	if run := s.LatestRun(); len(s.questions) > 0 && run.HasInFlightQuestion() {
		run.Status, run.clockStart = Waiting, time.Time{}
	}
	return nil
}

func (s *State) applyEvent(r Record) error {
	if run := s.LatestRun(); run != nil && run.Status.Unfinished() {
		run.EndRecordIndex = len(s.Records) + 1
		if !IsRequest(r.Event) {
			run.advanceClock(r)
		}
	} else if s.requiresUnfinishedRun(r.Event) {
		return errors.New("no run is in progress")
	}
	if IsRequest(r.Event) && !isAnnotation(r.Event) {
		s.RequestCount++
	}
	return r.Event.applyTo(s, r.At)
}

func (s *State) requiresUnfinishedRun(e Event) bool {
	switch e.(type) {
	case *ConversationOpened, *ConversationTransferred, *RunStarted, *CallSettled:
		return false
	case *ApprovalDecided, *SubagentRequestReceived, *TokenRenewed:
		return len(s.detachedCalls) == 0
	}
	return !isAnnotation(e)
}

// LatestRun returns the latest run, or nil.
func (s *State) LatestRun() *Run {
	if len(s.Runs) == 0 {
		return nil
	}
	return s.Runs[len(s.Runs)-1]
}

// HasRunInProgress reports whether the latest run is running or waiting.
func (s *State) HasRunInProgress() bool { return len(s.Runs) > 0 && s.LatestRun().Status.Unfinished() }

// markRunning ends the wait of the run in progress, if there is one.
func (s *State) markRunning() {
	if s.HasRunInProgress() {
		s.LatestRun().Status = Running
	}
}

// FindRun returns the run with this id, or nil.
func (s *State) FindRun(id string) *Run {
	for _, run := range slices.Backward(s.Runs) {
		if run.ID == id {
			return run
		}
	}
	return nil
}

// FindRunByKey returns the run that was started with this idempotency key, or nil.
func (s *State) FindRunByKey(key string) *Run {
	if i := slices.IndexFunc(s.Runs, func(r *Run) bool { return r.IdempotencyKey == key }); key != "" && i >= 0 {
		return s.Runs[i]
	}
	return nil
}

// Call returns the call with this id, or nil.
func (s *State) Call(id string) *Call { return s.calls[id] }

// CountUnknownWrites returns the number of writes of tool whose status is Unknown.
func (s *State) CountUnknownWrites(tool string) (n int) {
	for _, c := range s.unknownWrites {
		if c.Tool == tool && c.Status == Unknown {
			n++
		}
	}
	return n
}

// Head summarizes the conversation for a Store's indexes.
func (s *State) Head() Head {
	last := s.getLastActivity()
	h := Head{
		ID: s.ID, Agent: s.Agent.Name, Persona: s.Persona, Workspace: s.User.Workspace, User: s.User.ID, Parent: s.Parent,
		Title: s.customTitle, Created: s.Records[0].At, Updated: last.At,
	}
	if run := s.LatestRun(); run != nil {
		h.Title = cmp.Or(h.Title, s.Branch[0].Input.buildTitle())
		h.Run, h.Status, h.Due = run.ID, run.Status, s.GetDueTime()
		if run.Status == Running && IsRequest(last.Event) {
			h.Due = time.Time{} // a request ends any pause
		}
		if len(s.detachedCalls) > 0 && !run.Status.Unfinished() {
			h.Status = Waiting
			if len(s.ListDueCalls(time.Time{})) > 0 { // its continuation run has yet to be stored
				h.Status, h.Due = Running, time.Time{}
			}
		}
		for _, a := range s.PendingApprovals() {
			h.Approvals++
			h.Delegated = h.Delegated || a.Delegated
		}
	}
	return h
}

// AgentRef is enough to find an agent file again from another process.
type AgentRef struct {
	Name       string `json:"name"`
	Path       string `json:"path,omitempty"`
	Model      string `json:"model,omitempty"`   // an override of the file's
	Variant    string `json:"variant,omitempty"` // set it to force a new conversation's, or leave it empty for a random one
	IsSubagent bool   `json:"sub,omitempty"`     // a sub-agent, which is resolved by Path and not by Name
}

// ConversationOpened is the first event of every journal.
type ConversationOpened struct {
	ID      string    `json:"id"`
	Agent   AgentRef  `json:"agent"`
	Persona string    `json:"persona"`
	User    spec.User `json:"user"`
	Parent  string    `json:"parent,omitempty"` // of a sub-agent's conversation
}

func (*ConversationOpened) Type() string { return "conversation.opened" }

func (e *ConversationOpened) applyTo(s *State, _ time.Time) error {
	if len(s.Records) > 0 {
		return fmt.Errorf("conversation %q is already open", s.ID)
	}
	s.ConversationOpened = *e
	return nil
}

func appendUnique[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// GetSourceName returns the source in a tool's full name.
func GetSourceName(tool string) string {
	source, _, _ := strings.Cut(tool, ".")
	return source
}

// HasAuditRecord reports whether record derives from this journal, and not from
// another conversation or a deleted one with the same id.
func (s *State) HasAuditRecord(record AuditRecord) bool {
	return record.Conversation() == s.ID && !record.Created.Before(s.Records[0].At)
}
