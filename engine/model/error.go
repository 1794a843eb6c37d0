package model

import "time"

// Kind classifies an Error by how to recover from it. It is also the error code of the failed run.
type Kind string

// Only Unavailable, RateLimited and Malformed are retried.
const (
	Unavailable    Kind = "model_unavailable" // no connection, a 5xx, an interrupted or stalled stream
	RateLimited    Kind = "model_rate_limited"
	Malformed      Kind = "model_malformed_reply" // empty, or a call written out as text
	Unauthorized   Kind = "model_unauthorized"
	Overflow       Kind = "context_overflow"
	OutputLimit    Kind = "output_limit"
	Blocked        Kind = "model_blocked" // by the provider's safety filter
	InvalidRequest Kind = "model_invalid_request"
)

// Error is a failed model call. Message names the cause and any known fix, and contains no credentials.
type Error struct {
	Kind       Kind
	Message    string
	RetryAfter time.Duration // requested by the provider, or 0
	SkipsDelay bool          // an eval injected or replayed it, so a retry need not wait
	Usage      *Usage        // billed for the failed call; nil if unknown
}

func (e *Error) Error() string { return e.Message }
