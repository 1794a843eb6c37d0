package httpapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
)

const (
	// maxLargeBodyBytes limits the total size of the bodies over MaxBodyBytes that a server has in memory.
	maxLargeBodyBytes = 2 * MaxMessageBodyBytes
	// decodingOverhead is the memory that decoding and storing a body needs, as a multiple of its size.
	decodingOverhead  = 4
	bodyQueueTimeout  = 2 * time.Minute
	bodyRateGraceTime = 10 * time.Second
)

// readLargeBody reads the rest of a body that begins with prefix, and has at most maxBytes. It
// first waits until the server has memory for it, which stays reserved until releaseBodyMemory.
func (r *Request) readLargeBody(body io.Reader, prefix []byte, maxBytes int64) ([]byte, error) {
	size := maxBytes
	if r.ContentLength >= 0 {
		size = r.ContentLength
	}
	ctx, cancel := context.WithTimeout(r.Context(), bodyQueueTimeout)
	defer cancel()
	if r.env.limiter.bodyMemory.Acquire(ctx, size) != nil {
		problem := apitypes.Problemf(http.StatusServiceUnavailable, "queue_full", "the server is receiving too many large requests: try again")
		problem.RetryAfter = bodyRateGraceTime
		return nil, problem
	}
	r.reservedBodyBytes += size
	buffer := bytes.NewBuffer(append(make([]byte, 0, size+bytes.MinRead), prefix...))
	controller, start := http.NewResponseController(r.Writer), time.Now()
	for {
		// A client that is too slow to finish within bodyReadTimeout loses its reservation early.
		allowedTime := bodyRateGraceTime + bodyReadTimeout*time.Duration(buffer.Len())/time.Duration(size)
		_ = controller.SetReadDeadline(start.Add(allowedTime))
		if count, err := buffer.ReadFrom(io.LimitReader(body, 64<<10)); err != nil || count == 0 {
			return buffer.Bytes(), err
		}
	}
}

// RetainBody keeps memory reserved for one copy of the body until the handler returns.
func (r *Request) RetainBody() { r.retainedBodyBytes = r.reservedBodyBytes / decodingOverhead }

// releaseBodyMemory releases all but keptBytes of the request's reservation.
func (r *Request) releaseBodyMemory(keptBytes int64) {
	if r.reservedBodyBytes > keptBytes {
		r.env.limiter.bodyMemory.Release(r.reservedBodyBytes - keptBytes)
		r.reservedBodyBytes = keptBytes
	}
}
