package trigger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/bridle/bridle/internal/retry"
)

// rateLimitError is a response with status 429 and a Retry-After header.
type rateLimitError struct{ delay time.Duration }

func (e rateLimitError) Error() string {
	return fmt.Sprint("response status 429, retry after ", e.delay)
}

// statusError is any other response whose status is not 2xx.
type statusError struct {
	status int
	body   string // its beginning
}

func (e statusError) Error() string {
	return fmt.Sprintf("unexpected response status %d %s", e.status, http.StatusText(e.status))
}

// postBody follows no redirect. It omits url from its errors, since many URLs contain a secret.
func postBody(ctx context.Context, url string, header http.Header, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return errors.New("invalid URL")
	}
	req.Header = header
	client := http.Client{Timeout: deliveryTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(req)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	if delay := retry.ParseRetryAfter(response.Header, time.Now()); response.StatusCode == http.StatusTooManyRequests && delay > 0 {
		return rateLimitError{max(delay, time.Second)}
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status is the error
	return statusError{response.StatusCode, string(text)}
}

// markClientError wraps errRejected around a 4xx status other than 408 and 429, with the reason that parseReason finds in the body.
func markClientError(err error, parseReason func(body string) string) error {
	failure, ok := errors.AsType[statusError](err)
	if !ok || failure.status/100 != 4 || failure.status == http.StatusRequestTimeout || failure.status == http.StatusTooManyRequests {
		return err
	}
	return fmt.Errorf("%w with status %d: %s", errRejected, failure.status, cmp.Or(parseReason(failure.body), http.StatusText(failure.status)))
}
