package event

import (
	"slices"

	"github.com/bridle/bridle/engine/internal/errortext"
)

// RedactForUser returns the run without the error details that are for operators.
func (r Run) RedactForUser() Run {
	r.Error, r.Calls = errortext.RedactRunError(r.Error, r.Status, r.ID), redactCalls(r.Calls)
	r.ReplacedWrites = redactCalls(r.ReplacedWrites)
	return r
}

// RedactForUser returns the entry without the error details that are for operators.
func (e TranscriptEntry) RedactForUser() TranscriptEntry {
	e.Calls = redactCalls(e.Calls)
	return e
}

// RedactForUser returns an event of the run runID without the error details that are for operators.
func (e Event) RedactForUser(runID string) Event {
	switch data := e.Data.(type) {
	case Run:
		e.Data = data.RedactForUser()
	case Call:
		e.Data = redactCall(data)
	case CallDeferredData:
		data.Reason = errortext.RedactSourceError(data.Reason)
		e.Data = data
	case ModelFailedData:
		data.Message = errortext.RedactModelError(data.Message, runID)
		e.Data = data
	}
	return e
}

func redactCalls(calls []Call) []Call {
	calls = slices.Clone(calls)
	for i, call := range calls {
		calls[i] = redactCall(call)
	}
	return calls
}

func redactCall(call Call) Call {
	call.Message, call.Detail = errortext.RedactCallMessage(call.Message), ""
	return call
}
