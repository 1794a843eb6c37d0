// Package apierror defines the errors with which the engine rejects a request.
// Package engine exports them.
package apierror

import (
	"errors"
	"fmt"

	"github.com/bridle/bridle/engine/journal"
)

// The kinds of rejection.
var (
	ErrNoAgent         = errors.New("the agent was not found")
	ErrForbidden       = errors.New("not allowed")
	ErrInvalid         = errors.New("invalid request")
	ErrTooLarge        = errors.New("too large")
	ErrBusy            = errors.New("another run is unfinished")
	ErrStateConflict   = errors.New("the operation is not valid in the current state")
	ErrUnreadableFile  = errors.New("an attached file cannot be read")
	ErrBudgetExhausted = errors.New("a shared budget is used up")
	ErrClosed          = errors.New("the engine is shutting down")
)

// Error is a rejection with a message for the caller. It unwraps to its kind.
type Error struct {
	kind    error
	message string
}

// Newf returns an Error that matches kind under errors.Is, without kind's text.
func Newf(kind error, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

// NewNotFound returns the journal.ErrNotFound for id. It is also the error for
// another user's id, so that a caller cannot tell the two apart.
func NewNotFound(id string) error { return Newf(journal.ErrNotFound, "%.80q was not found", id) }

func (e *Error) Error() string { return e.message }
func (e *Error) Unwrap() error { return e.kind }
