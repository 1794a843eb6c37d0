// Package exit maps runs and errors to exit codes.
package exit

import (
	"errors"
	"fmt"

	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Code is an exit code. As an error, it ends a command that has already reported the cause.
type Code int

// The exit codes, as docs/commands.md lists them.
const (
	OK           Code = 0
	Failed       Code = 1
	Usage        Code = 2 // or an invalid file
	Waiting      Code = 3
	Exhausted    Code = 4
	UnknownWrite Code = 5 // completed, with a write whose outcome is unknown
	Cancelled    Code = 130
)

func (e Code) Error() string { return fmt.Sprintf("exit %d", int(e)) }

const badFileCode = "bad_agent_file"

// ForRun returns the exit code for the status of run.
func ForRun(run engine.Run) Code {
	switch {
	case run.Status == journal.Completed && len(run.UnknownWrites()) > 0:
		return UnknownWrite
	case run.Status == journal.Completed:
		return OK
	case run.Status == journal.Waiting:
		return Waiting
	case run.Status == journal.Exhausted:
		return Exhausted
	case run.Status == journal.Cancelled:
		return Cancelled
	case run.Error != nil && run.Error.Code == badFileCode:
		return Usage
	}
	return Failed
}

// UsageError is an error in the command line or the settings.
type UsageError struct{ error }

// Usagef returns a UsageError with a formatted message.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// ClassifyError returns the error code for JSON output, and the exit code.
func ClassifyError(err error) (string, Code) {
	if _, ok := errors.AsType[spec.Problems](err); ok {
		return badFileCode, Usage
	}
	if _, ok := errors.AsType[UsageError](err); ok {
		return "usage", Usage
	}
	for _, kind := range []struct {
		err  error
		code string
		exit Code
	}{
		{engine.ErrInvalid, "invalid", Usage},
		{engine.ErrTooLarge, "too_large", Usage},
		{engine.ErrUnreadableFile, "unreadable_file", Usage},
		{engine.ErrBudgetExhausted, "budget_exhausted", Exhausted},
		{engine.ErrNotFound, "not_found", Failed},
		{engine.ErrForbidden, "forbidden", Failed},
		{engine.ErrBusy, "busy", Failed},
		{engine.ErrTooManyRuns, "too_many_runs", Failed},
		{engine.ErrQueueFull, "queue_full", Failed},
		{engine.ErrStateConflict, "too_late", Failed},
		{terminal.ErrInterrupted, "cancelled", Cancelled},
	} {
		if errors.Is(err, kind.err) {
			return kind.code, kind.exit
		}
	}
	return "failed", Failed
}
