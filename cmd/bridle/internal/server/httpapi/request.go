package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/engine"
)

// Limits on requests.
const (
	MaxBodyBytes        = 1 << 20
	MaxMessageBodyBytes = 32 << 20 // with files in base64
	bodyReadTimeout     = 2 * time.Minute
)

// Request is an HTTP request with its caller and its response writer.
type Request struct {
	*http.Request
	auth.Caller
	Unauthenticated bool // the request has no credentials
	Writer          http.ResponseWriter
	env             *Env

	reservedBodyBytes, retainedBodyBytes int64 // see readLargeBody and RetainBody
}

// PathID returns the {id} of the route's path.
func (r *Request) PathID() string { return r.PathValue("id") }

// GetQuery returns a query parameter.
func (r *Request) GetQuery(name string) string { return r.URL.Query().Get(name) }

// GetOption returns the header Bridle-name or, for clients that cannot set headers, the query parameter name.
func (r *Request) GetOption(name string) string {
	return cmp.Or(r.Header.Get("Bridle-"+name), r.GetQuery(name))
}

// ReadBody reads a body of at most maxBytes.
func (r *Request) ReadBody(maxBytes int64) ([]byte, error) {
	if r.ContentLength <= maxBytes {
		controller := http.NewResponseController(r.Writer)
		_ = controller.SetReadDeadline(time.Now().Add(bodyReadTimeout))
		reader := http.MaxBytesReader(r.Writer, r.Body, maxBytes)
		body, err := io.ReadAll(io.LimitReader(reader, MaxBodyBytes+1))
		if err == nil && len(body) > MaxBodyBytes {
			body, err = r.readLargeBody(reader, body, maxBytes)
		}
		_ = controller.SetReadDeadline(time.Time{})
		if _, isProblem := errors.AsType[*apitypes.Problem](err); err == nil || isProblem {
			return body, err
		}
		if _, ok := errors.AsType[*http.MaxBytesError](err); !ok {
			return nil, Invalidf("cannot read the request body")
		}
	}
	return nil, tooLargef("the request body is larger than %d MiB", maxBytes>>20)
}

// DecodeBody applies DecodeJSON to a body of at most maxBytes.
func (r *Request) DecodeBody(maxBytes int64, target any) error {
	body, err := r.ReadBody(maxBytes)
	if err != nil {
		return err
	}
	return DecodeJSON(body, target)
}

// ConsumeRateAndDecodeMessage applies the message rate limit, and decodes a body that may contain files.
func (r *Request) ConsumeRateAndDecodeMessage(target any) error {
	if err := r.ConsumeRate(MessageRate); err != nil {
		return err
	}
	return r.DecodeBody(MaxMessageBodyBytes, target)
}

// ConsumeRateAndDecodeMessageLenient is ConsumeRateAndDecodeMessage for a protocol that has more fields than Bridle uses.
func (r *Request) ConsumeRateAndDecodeMessageLenient(target any) error {
	if err := r.ConsumeRate(MessageRate); err != nil {
		return err
	}
	body, err := r.ReadBody(MaxMessageBodyBytes)
	if err != nil {
		return err
	}
	err = json.Unmarshal(body, target)
	if _, isSyntaxErr := errors.AsType[*json.SyntaxError](err); isSyntaxErr && len(body) > 0 {
		return DecodeJSON(body, new(json.RawMessage))
	} else if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return Invalidf("%q cannot be a JSON %s", typeErr.Field, typeErr.Value)
	} else if err != nil {
		return Invalidf("the request body must be a JSON object")
	}
	return nil
}

// DecodeJSON rejects unknown fields and trailing text. Empty data leaves target unchanged.
func DecodeJSON(data []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewBuffer(data)) // which the decoder reads without a copy
	decoder.DisallowUnknownFields()
	err := decoder.Decode(target)
	switch typeErr, isTypeErr := errors.AsType[*json.UnmarshalTypeError](err); {
	case isTypeErr && typeErr.Field == "":
		return Invalidf("unexpected JSON %s", typeErr.Value)
	case isTypeErr:
		return Invalidf("%q cannot be a JSON %s", typeErr.Field, typeErr.Value)
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return Invalidf("invalid JSON in the request body: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0:
		return Invalidf("unexpected text after the JSON value in the request body")
	}
	return nil
}

// SetRunHeader names the run that the response concerns, even if that is a stream or an error. The run's message
// is stored by then, so it also releases the body's memory: the caller must drop its references to the files.
func (r *Request) SetRunHeader(runID string) {
	r.releaseBodyMemory(r.retainedBodyBytes)
	if runID != "" {
		r.Writer.Header().Set("Bridle-Run", runID)
	}
}

// WriteResult returns err if it is not nil. Otherwise it writes status, and body as JSON unless that is nil.
func (r *Request) WriteResult(status int, body any, err error) error {
	switch {
	case err != nil:
	case body == nil:
		r.Writer.WriteHeader(status)
	default:
		r.writeBody(status, "application/json", body)
	}
	return err
}

// WriteOK writes body as JSON with status 200, and returns nil.
func (r *Request) WriteOK(body any) error { return r.WriteResult(http.StatusOK, body, nil) }

// WriteList is WriteResult for one page of a listing.
func WriteList[T any](r *Request, items []T, nextCursor string, err error) error {
	list := apitypes.List[T]{Items: append([]T{}, items...)}
	if nextCursor != "" {
		list.Next = &nextCursor
	}
	return r.WriteResult(http.StatusOK, list, err)
}

// WriteRun is WriteResult for a run, whose error details only the operator receives.
func (r *Request) WriteRun(status int, run engine.Run, err error) error {
	if !r.Operator {
		run = run.RedactForUser()
	}
	return r.WriteResult(status, run, err)
}

// WriteCurrentRun is WriteRun for the current state of the run that the path names.
func (r *Request) WriteCurrentRun(status int, err error) error {
	if err != nil {
		return err
	}
	run, err := r.env.Engine.Run(r.Context(), r.PathID())
	return r.WriteRun(status, run, err)
}

func (r *Request) writeBody(status int, contentType string, body any) {
	r.Writer.Header().Set("Content-Type", contentType)
	r.Writer.WriteHeader(status)
	_ = r.NewEncoder().Encode(body) // fails only if the client has disconnected
}

// NewEncoder returns a JSON encoder for the response body.
func (r *Request) NewEncoder() *json.Encoder {
	encoder := json.NewEncoder(r.Writer)
	encoder.SetEscapeHTML(false)
	return encoder
}
