package rest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

const maxIdempotencyKeyBytes = 255

// startRun leaves large values to the functions that it calls, because a stream keeps its stack until the run ends.
func (h handler) startRun(r *httpapi.Request) error {
	message, err := h.authorizeAndBuildMessage(r)
	if err != nil {
		return err
	}
	if !strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		return h.startRunWithoutStream(r, message)
	}
	return r.WithStreamSlot(func() error { // before the run starts, so that a rejected request starts none
		release := h.Engine.RetainLiveEvents(message.Conversation)
		defer release()
		runID, err := h.startRunForStream(r, message)
		if err != nil {
			return err
		}
		return h.streamEvents(r, runID)
	})
}

func (h handler) authorizeAndBuildMessage(r *httpapi.Request) (*engine.Message, error) {
	head, err := h.authorizePathID(r, "conv")
	if err != nil {
		return nil, err
	}
	var body struct {
		messageBody
		Replaces string
	}
	if err := r.ConsumeRateAndDecodeMessage(&body); err != nil {
		return nil, err
	}
	if body.Replaces != "" && body.Input == nil {
		body.Input = []byte(`""`)
	}
	input, idempotencyKey, err := parseMessage(r, body.messageBody)
	if err != nil {
		return nil, err
	}
	agent, err := r.SelectAgent(head.Agent)
	message := &engine.Message{Conversation: r.PathID(), Agent: agent.Ref, User: r.User, Input: input, Token: r.Token, Key: idempotencyKey, MayDetach: true}
	message.Replaces, message.InheritsInput = body.Replaces, body.Replaces != "" && body.Input[0] == '"'
	return message, err
}

func (h handler) startRunForStream(r *httpapi.Request, message *engine.Message) (runID string, err error) {
	run, err := h.Engine.Start(r.Context(), *message)
	if err == nil {
		message.Input = journal.Input{} // the stream must not retain its files
		r.SetRunHeader(run.ID)
	}
	return run.ID, err
}

func (h handler) startRunWithoutStream(r *httpapi.Request, message *engine.Message) error {
	run, err := h.Engine.Start(r.Context(), *message)
	if err == nil {
		r.SetRunHeader(run.ID)
		r.Writer.Header().Set("Location", "../../runs/"+run.ID)
	}
	return r.WriteRun(http.StatusAccepted, run, err)
}

func getRun(r *httpapi.Request) error { return r.WriteCurrentRun(http.StatusOK, nil) }

func (h handler) getRunEvents(r *httpapi.Request) error {
	return r.WithStreamSlot(func() error { return h.streamEvents(r, r.PathID()) })
}

// streamEvents writes events until the run ends or the client disconnects. It flushes only when no more are ready.
func (h handler) streamEvents(r *httpapi.Request, runID string) error {
	events, err := r.OpenEvents(runID)
	if err != nil {
		return err
	}
	defer events.Close()
	ctx, cancel := h.WithShutdownCancel(r.Context())
	defer cancel()
	sse, batch := httpapi.NewSSEWriter(r.Writer), events.ReadAvailable()
	for err == nil || errors.Is(err, context.DeadlineExceeded) {
		for _, ev := range batch {
			if !r.Operator {
				ev = ev.RedactForUser(runID)
			}
			sse.WriteEvent(ev)
		}
		if len(batch) == 0 {
			sse.SendHeartbeat()
		} else if batch[len(batch)-1].Type == event.RunFinished || sse.Flush() != nil {
			break
		}
		intervalCtx, cancelInterval := context.WithTimeout(ctx, h.HeartbeatInterval)
		batch, err = events.Next(intervalCtx)
		cancelInterval()
	}
	return nil // the response has begun; a client that missed the end reconnects
}

func (h handler) cancelRun(r *httpapi.Request) error {
	return r.WriteCurrentRun(http.StatusAccepted, h.Engine.Cancel(r.Context(), r.PathID()))
}

func (h handler) declineSignIn(r *httpapi.Request) error {
	return r.WriteCurrentRun(http.StatusAccepted, h.Engine.DeclineSignIn(r.Context(), r.PathID(), r.PathValue("source")))
}

func (h handler) steerRun(r *httpapi.Request) error {
	var body messageBody
	if err := r.ConsumeRateAndDecodeMessage(&body); err != nil {
		return err
	}
	input, idempotencyKey, err := parseMessage(r, body)
	if err != nil {
		return err
	}
	return r.WriteCurrentRun(http.StatusAccepted, h.Engine.SteerOnce(r.Context(), r.PathID(), idempotencyKey, input))
}

type messageBody struct{ Input, Context json.RawMessage }

// parseMessage reads the Idempotency-Key, and a body whose `input` is text or a list of text, images and files.
func parseMessage(r *httpapi.Request, body messageBody) (input journal.Input, idempotencyKey string, err error) {
	var parts []struct {
		Type, Text, Name, MIME string
		Data                   []byte
	}
	idempotencyKey = r.Header.Get("Idempotency-Key")
	switch {
	case len(idempotencyKey) > maxIdempotencyKeyBytes:
		err = httpapi.Invalidf("the Idempotency-Key is longer than %d bytes", maxIdempotencyKeyBytes)
	case len(body.Input) > 0 && body.Input[0] == '"':
		err = httpapi.DecodeJSON(body.Input, &input.Text)
	case len(body.Input) > 0 && body.Input[0] == '[':
		err = httpapi.DecodeJSON(body.Input, &parts)
	default:
		err = httpapi.Invalidf(`"input" must be a string, or a list of text, image and file parts`)
	}
	if err != nil {
		return input, "", err
	}
	if input.PageContext, err = parsePageContext(body.Context); err != nil {
		return input, "", err
	}
	var texts []string
	for _, part := range parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "file":
			input.Files = append(input.Files, journal.File{Name: part.Name, MIME: part.MIME, Data: part.Data})
		case "image":
			input.Images = append(input.Images, model.Image{MIME: http.DetectContentType(part.Data), Data: part.Data})
		default:
			return input, "", httpapi.Invalidf(`a part's "type" must be text, image or file`)
		}
	}
	input.Text += strings.Join(texts, "\n\n")
	return input, idempotencyKey, httpapi.ValidateInput(input)
}
