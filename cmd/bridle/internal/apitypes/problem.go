package apitypes

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// Problem is an RFC 9457 problem document.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code"`

	RetryAfter time.Duration `json:"-"` // sent as a header
}

// Problemf returns a Problem with a formatted Detail.
func Problemf(status int, code, format string, args ...any) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...), Code: code}
}

func (p *Problem) Error() string { return p.Detail }

// queueRetryDelay is the Retry-After of a run that a model's queue rejects.
const queueRetryDelay = 10 * time.Second

var errorMappings = []struct {
	err    error
	status int
	code   string
}{
	{auth.ErrInvalidCredentials, http.StatusUnauthorized, "unauthorized"},
	{engine.ErrNotFound, http.StatusNotFound, "not_found"},
	{engine.ErrForbidden, http.StatusForbidden, "forbidden"},
	{engine.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{journal.ErrCursor, http.StatusBadRequest, "invalid_request"},
	{engine.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{engine.ErrUnreadableFile, http.StatusBadRequest, "unreadable_file"},
	{engine.ErrBudgetExhausted, http.StatusTooManyRequests, "budget_exhausted"},
	{engine.ErrBusy, http.StatusConflict, "busy"},
	{engine.ErrStateConflict, http.StatusConflict, "too_late"},
	{engine.ErrTooManyRuns, http.StatusTooManyRequests, "too_many_runs"},
	{engine.ErrQueueFull, http.StatusServiceUnavailable, "queue_full"},
	{engine.ErrClosed, http.StatusServiceUnavailable, "shutting_down"},
	{journal.ErrUnavailable, http.StatusServiceUnavailable, "store_unavailable"},
}

// ToProblem returns the Problem for err, or nil if err is internal and must not be shown to a user.
func ToProblem(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if errors.Is(err, engine.ErrNotFound) || errors.Is(err, engine.ErrNoAgent) { // the text must not reveal whether it exists
		return Problemf(http.StatusNotFound, "not_found", "the resource was not found, or belongs to another user or workspace")
	}
	if errors.Is(err, journal.ErrUnavailable) { // the cause names the database
		err = journal.ErrUnavailable
	}
	for _, mapping := range errorMappings {
		if errors.Is(err, mapping.err) {
			problem := Problemf(mapping.status, mapping.code, "%v", err)
			if errors.Is(err, engine.ErrTooManyRuns) || errors.Is(err, engine.ErrQueueFull) {
				problem.RetryAfter = queueRetryDelay
			}
			return problem
		}
	}
	return nil
}

// SentinelError returns the error that ToProblem maps to p.Code, or nil.
func (p *Problem) SentinelError() error {
	for _, mapping := range errorMappings {
		if mapping.code == p.Code {
			return mapping.err
		}
	}
	return nil
}
