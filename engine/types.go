package engine

import (
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/driver"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/modelqueue"
)

// The errors with which an Engine rejects a request. Test with errors.Is; the
// returned error's own text has the details.
var (
	ErrNotFound        = journal.ErrNotFound // also for what belongs to another user
	ErrNoAgent         = apierror.ErrNoAgent
	ErrForbidden       = apierror.ErrForbidden
	ErrInvalid         = apierror.ErrInvalid
	ErrTooLarge        = apierror.ErrTooLarge
	ErrBusy            = apierror.ErrBusy
	ErrStateConflict   = apierror.ErrStateConflict
	ErrUnreadableFile  = apierror.ErrUnreadableFile
	ErrBudgetExhausted = apierror.ErrBudgetExhausted // only for a message with a file; any other gets an exhausted run
	ErrClosed          = apierror.ErrClosed
	ErrQueueFull       = modelqueue.ErrFull
	ErrTooManyRuns     = modelqueue.ErrUserLimit
)

type (
	// Agent is an agent file (Spec) with its Sources and Models. Whoever created it closes the sources.
	Agent = driver.Agent
	// PromptAnnotator is an optional interface of a model.Provider, for recordings.
	PromptAnnotator = driver.PromptAnnotator
	// PromptInputs is the argument of a PromptAnnotator.
	PromptInputs = driver.PromptInputs
	// Stream is a subscription to a run's events. See Engine.Events.
	Stream = conversation.Stream
)

// The values that an Engine returns. Package event defines them.
type (
	Event           = event.Event
	Run             = event.Run
	Usage           = event.Usage
	Call            = event.Call
	Attachment      = event.Attachment
	Citation        = event.Citation
	Approval        = event.Approval
	Question        = event.Question
	Connection      = event.Connection
	TranscriptEntry = event.TranscriptEntry
)
