package model

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bridle/bridle/internal/retry"
)

// maxRetryDelay is the longest RetryAfter that Retry waits for. A longer one
// fails the call, so that a fallback can take over.
const maxRetryDelay = time.Minute

// maxRetries is the retry limit of each Kind. Any other is not retried.
var maxRetries = map[Kind]int{Unavailable: 3, RateLimited: 5, Malformed: 1}

// Retry calls attempt until it succeeds or the retries for its error's Kind are exhausted.
// attempt receives the previous error, initially nil. onRetry, if not nil, is called before
// each delay, including a zero delay. An error that is not an *Error is returned unchanged.
func Retry(ctx context.Context, attempt func(last *Error) (*Reply, error), onRetry func(err *Error, delay time.Duration)) (*Reply, error) {
	var last *Error
	failures := map[Kind]int{}
	for {
		reply, err := attempt(last)
		if err == nil {
			return reply, nil
		}
		if !errors.As(err, &last) {
			return nil, err
		}
		failures[last.Kind]++
		if failures[last.Kind] > maxRetries[last.Kind] {
			return nil, last.withRetryHint()
		}
		var delay time.Duration
		if last.Kind != Malformed && !last.SkipsDelay { // the server is healthy, so a delay would not help
			delay = retry.Backoff(failures[last.Kind], last.RetryAfter)
		}
		if deadline, ok := ctx.Deadline(); last.RetryAfter > maxRetryDelay || ok && time.Until(deadline) < delay {
			return nil, last.withRetryHint()
		}
		if onRetry != nil {
			onRetry(last, delay)
		}
		if err := retry.Sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

// withRetryHint appends RetryAfter, if set, to the message.
func (e *Error) withRetryHint() *Error {
	if e.RetryAfter <= 0 {
		return e
	}
	annotated := *e
	annotated.Message = fmt.Sprintf("%s; try again in %s", e.Message, (e.RetryAfter + time.Second - 1).Truncate(time.Second))
	return &annotated
}
