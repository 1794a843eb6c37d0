// Package agui serves agents over the AG-UI protocol. See docs/protocols.md.
package agui

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/bridle/bridle/cmd/bridle/internal/chatsession"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/cmd/bridle/internal/server/runtext"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

const protocolVersion = "1.0"

type object = map[string]any

// runAgentInput is AG-UI's RunAgentInput without the front end's tools and state.
type runAgentInput struct {
	ThreadID, RunID string
	Messages        []json.RawMessage
	Context         []struct{ Description, Value string }
	Resume          []resumeEntry
}

// turn handles one request.
type turn struct {
	*httpapi.Env
	request *httpapi.Request
	input   runAgentInput
	thread  chatsession.Thread
	out     translator
}

// Register adds the package's route to router.
func Register(router *httpapi.Router) {
	router.Handle("POST /agui/{agent}", httpapi.Authenticated, func(r *httpapi.Request) error {
		t := &turn{Env: router.Env, request: r}
		if err := t.parseRequest(); err != nil {
			return err
		}
		err := r.WithStreamSlot(t.runThread)
		if err == nil || t.out.sse == nil {
			return err
		}
		problem := r.ReportError(err)
		t.out.sendEvent("RUN_ERROR", object{"message": problem.Detail, "code": problem.Code})
		return nil
	})
}

func (t *turn) parseRequest() error {
	r := t.request
	if err := r.ConsumeRateAndDecodeMessageLenient(&t.input); err != nil {
		return err
	}
	if t.input.ThreadID == "" || t.input.RunID == "" {
		return httpapi.Invalidf(`"threadId" and "runId" are required`)
	}
	r.RetainBody() // for a snapshot of the messages
	t.out = translator{clientIDs: map[string]bool{}, messages: t.input.Messages}
	messages := make([]httpapi.ClientMessage, len(t.input.Messages))
	for i, encoded := range t.input.Messages {
		if json.Unmarshal(encoded, &messages[i]) != nil {
			return httpapi.Invalidf(`a message must be an object with an "id" and a "role"`)
		}
		t.out.clientIDs[messages[i].ID] = true
	}
	history, system, err := httpapi.ParseHistory(messages)
	if err != nil {
		return err
	}
	for len(history) > 0 && history[len(history)-1].Role != "user" {
		history = history[:len(history)-1]
	}
	if len(history) == 0 && len(t.input.Resume) == 0 {
		return httpapi.Invalidf(`a user message or a "resume" entry is required`)
	}
	if len(t.input.Context) > 0 {
		encoded, _ := json.Marshal(t.input.Context) // plain data
		system = runtext.JoinParagraphs(system, string(encoded))
	}
	target, err := r.ResolveTarget(r.PathValue("agent"), r.GetOption("persona"))
	t.thread.Request = chatsession.Request{Engine: t.Engine, Params: target.Params, Token: r.Token, History: history, System: system}
	t.thread.Key = chatsession.Digest(target.Scope, t.input.ThreadID)
	return err
}

// runThread streams the thread's undelivered run, if there is one, and then runs the new message.
func (t *turn) runThread() error {
	ctx, cancel := t.WithShutdownCancel(t.request.Context())
	defer cancel()
	isResume := len(t.input.Resume) > 0
	head, err := t.thread.Open(ctx, !isResume)
	if err != nil {
		return err
	}
	for _, entry := range t.input.Resume {
		// A late entry changes nothing, and the stream then shows the outcome of the call.
		if err := t.resolveInterrupt(ctx, head.Run, entry); err != nil && !errors.Is(err, engine.ErrStateConflict) {
			return err
		}
	}
	var run engine.Run
	if head.Status.Unfinished() || head.Run != "" && (head.Run == t.thread.State.InterruptedRun || isResume) {
		if run, err = t.streamRun(ctx, head.Run); err != nil {
			return err
		}
	}
	if run.Status != journal.Waiting && len(t.thread.History) > 0 {
		next, err := t.thread.FindOrStartRun(ctx, t.input.RunID, head.Run == "")
		t.thread.DiscardAttachments()
		if err == nil && next.ID != run.ID && (run.ID == "" || next.CreatedAt.Compare(run.CreatedAt) >= 0) {
			run, err = t.streamRun(ctx, next.ID)
		}
		if err != nil {
			return err
		}
	}
	t.sendOutcome(ctx, run)
	return nil
}

func (t *turn) streamRun(ctx context.Context, runID string) (engine.Run, error) {
	if t.out.sse == nil {
		t.request.SetRunHeader(runID)
		t.out.sse = httpapi.NewSSEWriter(t.request.Writer)
		t.out.sendEvent("RUN_STARTED", object{"threadId": t.input.ThreadID, "runId": t.input.RunID, "protocolVersion": protocolVersion})
	}
	t.out.runState = runState{runID: runID, announcedCalls: map[string]bool{}}
	if runID == t.thread.State.InterruptedRun && len(t.input.Resume) > 0 {
		t.out.deliveredEventID = t.thread.State.LastEventID
	}
	run, err := t.FollowRun(ctx, runID, t.out.sse, t.out.translateEvent)
	if err != nil {
		return run, err
	}
	t.out.retractReply()
	return run, t.thread.RecordDelivery(ctx, run, t.out.lastEventID)
}

func (t *turn) sendOutcome(ctx context.Context, run engine.Run) {
	outcome := object{"type": "success"}
	switch run.Status {
	case journal.Waiting:
		outcome = object{"type": "interrupt", "interrupts": t.listInterrupts(ctx, run)}
	case journal.Cancelled:
		outcome = object{"type": "cancelled"}
	case journal.Failed, journal.Exhausted:
		t.out.sendEvent("RUN_ERROR", object{"message": runtext.DescribeEnd(run), "code": run.Error.Code})
		return
	}
	if run.Status != journal.Waiting {
		t.out.sendStatusText(runtext.JoinParagraphs(runtext.DescribeSources(run), runtext.DescribeUnseenAttachments(run), runtext.DescribeEnd(run)))
	}
	t.out.sendEvent("RUN_FINISHED", object{"threadId": t.input.ThreadID, "runId": t.input.RunID, "outcome": outcome})
}
