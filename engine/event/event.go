// Package event defines what clients see of a run: the event types, and the data
// that each carries. No value here holds a field that `hide` removes, or an
// argument that was bound from `prepared`.
//
// To add an event, declare its Type, data and Registry entry here, emit it, and
// list it in schemas/openapi.json and docs/http-api.md. Tests check all of these.
package event

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
)

// Event is something that happened in a run.
type Event struct {
	ID   int       `json:"id,omitempty"` // counts from 1 within the run; 0 for a live event
	Type Type      `json:"type"`
	At   time.Time `json:"at,omitzero"`
	Data any       `json:"data"` // of the type that Registry gives
}

// Type is an event's name in the API.
type Type string

// The event types.
const (
	RunStarted         Type = "run.started"
	RunQueued          Type = "run.queued"
	RunDequeued        Type = "run.dequeued"
	RunWaiting         Type = "run.waiting"
	RunFinished        Type = "run.finished"
	MessageAdded       Type = "message.added"
	ModelReplied       Type = "model.replied"
	ModelFailed        Type = "model.failed"
	ModelRetrying      Type = "model.retrying"
	TextDelta          Type = "text.delta"
	ReasoningDelta     Type = "reasoning.delta"
	ContextShrunk      Type = "context.shrunk"
	CallDenied         Type = "call.denied"
	CallStarted        Type = "call.started"
	CallProgress       Type = "call.progress"
	CallDeferred       Type = "call.deferred"
	CallDetached       Type = "call.detached"
	CallResumed        Type = "call.resumed"
	CallFinished       Type = "call.finished"
	ApprovalRequested  Type = "approval.requested"
	ApprovalDecided    Type = "approval.decided"
	QuestionAsked      Type = "question.asked"
	QuestionAnswered   Type = "question.answered"
	ConnectionRequired Type = "connection.required"
	ConnectionMade     Type = "connection.made"
	ConnectionDeclined Type = "connection.declined"
	SourceUnavailable  Type = "source.unavailable"
)

// Registry defines every Type. It must not be modified.
var Registry = map[Type]Definition{
	RunStarted:         {reflect.TypeFor[TranscriptEntry](), Stored},
	RunQueued:          {reflect.TypeFor[RunQueuedData](), Live},
	RunDequeued:        {reflect.TypeFor[RunDequeuedData](), Live},
	RunWaiting:         {reflect.TypeFor[RunWaitingData](), Stored},
	RunFinished:        {reflect.TypeFor[Run](), Stored},
	MessageAdded:       {reflect.TypeFor[TranscriptEntry](), Stored},
	ModelReplied:       {reflect.TypeFor[TranscriptEntry](), Stored},
	ModelFailed:        {reflect.TypeFor[ModelFailedData](), Stored},
	ModelRetrying:      {reflect.TypeFor[ModelRetryingData](), Live},
	TextDelta:          {reflect.TypeFor[DeltaData](), Live},
	ReasoningDelta:     {reflect.TypeFor[DeltaData](), Live},
	ContextShrunk:      {reflect.TypeFor[ContextShrunkData](), Stored},
	CallDenied:         {reflect.TypeFor[Call](), StoredInParent},
	CallStarted:        {reflect.TypeFor[Call](), StoredInParent},
	CallProgress:       {reflect.TypeFor[CallProgressData](), Live},
	CallDeferred:       {reflect.TypeFor[CallDeferredData](), StoredInParent},
	CallDetached:       {reflect.TypeFor[Call](), Stored},
	CallResumed:        {reflect.TypeFor[Call](), Stored},
	CallFinished:       {reflect.TypeFor[Call](), StoredInParent},
	ApprovalRequested:  {reflect.TypeFor[Approval](), StoredInParent},
	ApprovalDecided:    {reflect.TypeFor[ApprovalDecidedData](), StoredInParent},
	QuestionAsked:      {reflect.TypeFor[Question](), StoredInParent},
	QuestionAnswered:   {reflect.TypeFor[QuestionAnsweredData](), StoredInParent},
	ConnectionRequired: {reflect.TypeFor[Connection](), StoredInParent},
	ConnectionMade:     {reflect.TypeFor[SourceData](), StoredInParent},
	ConnectionDeclined: {reflect.TypeFor[SourceData](), StoredInParent},
	SourceUnavailable:  {reflect.TypeFor[SourceData](), Live},
}

// Definition describes the events of one Type.
type Definition struct {
	DataType    reflect.Type
	Persistence Persistence
}

// Persistence says where an event is stored.
type Persistence int

const (
	// Live events are not stored, and have no ID.
	Live Persistence = iota
	// Stored events derive from the run's journal.
	Stored
	// StoredInParent events are Stored, and a sub-agent's also appear in its parent's run.
	StoredInParent
)

// ErrUnknownType is returned for a Type that is not in Registry, such as one from a later version.
var ErrUnknownType = errors.New("unknown event type")

// DecodeData decodes the JSON of an event's Data into the Go type that t carries.
func DecodeData(t Type, data []byte) (any, error) {
	definition, ok := Registry[t]
	if !ok {
		return nil, fmt.Errorf("%w %q", ErrUnknownType, t)
	}
	value := reflect.New(definition.DataType)
	err := json.Unmarshal(data, value.Interface())
	return value.Elem().Interface(), err
}

// DeltaData is the next piece of the reply in progress.
type DeltaData struct {
	Text string `json:"text"`
}

// ModelFailedData describes a model call that gave no usable reply.
type ModelFailedData struct {
	Model   string `json:"model"`
	Message string `json:"message"`
	// Text is what had been streamed. It is shown as an incomplete assistant
	// message until a later attempt in the run produces text or a reply.
	Text string `json:"text,omitempty"`
}

// ContextShrunkData describes a compaction of the prompt.
type ContextShrunkData struct {
	Dropped int    `json:"dropped"` // how many turns from the start Summary replaces
	Summary string `json:"summary,omitempty"`
}

// ModelRetryingData says when a failed model call will be retried.
type ModelRetryingData struct {
	Model string     `json:"model"`
	Code  model.Kind `json:"code"`
	At    time.Time  `json:"at"`
}

// CallDeferredData says why a call that was sent has no result yet.
type CallDeferredData struct {
	ID     string        `json:"id"`
	Tool   string        `json:"tool"`
	Phase  journal.Phase `json:"phase,omitempty"` // polling or reconciling; empty if the call will be sent again
	Reason string        `json:"reason"`
	Until  time.Time     `json:"until,omitzero"`
}

// CallProgressData is a progress notification from a call in flight.
type CallProgressData struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	tool.Progress
}

// ApprovalDecidedData is the outcome of an approval.
type ApprovalDecidedData struct {
	ID        string `json:"id"`
	Tool      string `json:"tool"`
	Decision  string `json:"decision"` // approve, reject, withdraw or void
	By        string `json:"by,omitempty"`
	ByName    string `json:"by_name,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Always    bool   `json:"always,omitempty"`
	InAdvance bool   `json:"in_advance,omitempty"`
}

// QuestionAnsweredData is the outcome of a question.
type QuestionAnsweredData struct {
	ID     string `json:"id"`
	Action string `json:"action"`
}

// SourceData names a tool source.
type SourceData struct {
	Source string `json:"source"`
}

// RunQueuedData says that the run, or its sub-agent, waits for a model server.
type RunQueuedData struct {
	Position int `json:"position"` // 1 is next
}

// RunDequeuedData says that the wait that RunQueuedData reported has ended.
type RunDequeuedData struct{}

// RunWaitingData says that the run is paused until a person acts or Until passes.
type RunWaitingData struct {
	Until        time.Time `json:"until"`
	TokenExpired bool      `json:"token_expired,omitempty"` // see Run.TokenExpired
}
