// Package journal is the only state that Bridle has. A conversation is an
// append-only list of records, and its State is a fold over them.
//
// Most events come from the one process that holds the conversation's claim.
// Requests (a decision, an answer, a message, a cancel) may come from any.
// The JSON names of events are a stored format.
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/bridle/bridle/internal/jsonvalue"
)

// Record is an event and its time.
type Record struct {
	At    time.Time
	Event Event
}

// Event is one fact in a journal. It is immutable once recorded.
type Event interface {
	// Type is the name that it is stored under.
	Type() string
	// applyTo folds the event into s, or fails if it is invalid in that state.
	applyTo(s *State, at time.Time) error
}

// IsRequest reports whether e is a request: input from outside the driver, such as a
// decision or a cancel, which a process may append without the claim.
func IsRequest(e Event) bool {
	switch e.(type) {
	case *ApprovalDecided, *QuestionAnswered, *MessageAdded, *CancelRequested, *CallSettled, *SubagentRequestReceived, *TokenRenewed, *ConnectionDeclined:
		return true
	}
	return isAnnotation(e)
}

var eventTypes = []Event{
	&FeedbackGiven{}, &ConversationRenamed{}, &ConversationTransferred{},
	&ConversationOpened{}, &RunStarted{}, &RunPaused{}, &RunResumed{}, &RunFinished{}, &MessageAdded{}, &CancelRequested{},
	&ModelReserved{}, &ModelReplied{}, &ModelFailed{}, &ContextShrunk{}, &ValuesMasked{}, &NotesRecalled{}, &ConnectionRequired{}, &ConnectionMade{},
	&CallDenied{}, &CallPrepared{}, &CallStarted{}, &CallDeferred{}, &CallFinished{}, &CallSettled{},
	&ApprovalRequested{}, &ApprovalDecided{}, &ApprovalVoided{}, &QuestionsAsked{}, &QuestionAnswered{},
	&CallDelegated{}, &SubagentRelayed{}, &SubagentPaused{}, &SubagentRequestReceived{},
	&CallsDetached{}, &CallsResumed{}, &ConnectionDeclined{},
	&TokenRenewed{}, &TokenRejected{}, &QueueWaited{},
}

// Encode writes a record as its type, its time in Unix milliseconds and its
// JSON, with a space between each.
func Encode(r Record) ([]byte, error) {
	data, err := jsonvalue.Append(fmt.Appendf(nil, "%s %d ", r.Event.Type(), r.At.UnixMilli()), r.Event)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", r.Event.Type(), err)
	}
	return data, nil
}

// Decode reverses Encode.
func Decode(data []byte) (Record, error) {
	fields := bytes.SplitN(data, []byte(" "), 3)
	if len(fields) < 3 {
		return Record{}, fmt.Errorf("truncated record: %d of 3 fields", len(fields))
	}
	millis, err := strconv.ParseInt(string(fields[1]), 10, 64)
	if err != nil {
		return Record{}, errors.New("a record has an invalid timestamp")
	}
	for _, prototype := range eventTypes {
		if prototype.Type() == string(fields[0]) {
			event := reflect.New(reflect.TypeOf(prototype).Elem()).Interface().(Event)
			d := json.NewDecoder(bytes.NewReader(fields[2]))
			d.UseNumber() // a user's claims keep their digits
			return Record{time.UnixMilli(millis).UTC(), event}, d.Decode(event)
		}
	}
	return Record{}, fmt.Errorf("a newer version of Bridle wrote a %q record", fields[0])
}

// DecodeAll decodes what a Store has read.
func DecodeAll(events [][]byte) ([]Record, error) {
	records := make([]Record, len(events))
	for i, data := range events {
		var err error
		if records[i], err = Decode(data); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Now returns the time at a record's precision, so that a fold in memory equals one from the store.
func Now() time.Time { return time.UnixMilli(time.Now().UnixMilli()).UTC() }
