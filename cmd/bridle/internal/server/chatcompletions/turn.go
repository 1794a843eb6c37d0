package chatcompletions

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/chatsession"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/cmd/bridle/internal/server/runtext"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

// turn produces the reply to one request.
type turn struct {
	handler
	request *httpapi.Request
	chat    *chatsession.Chat
	out     *completionWriter
}

// finishReasons maps the run error codes that Chat Completions reports as a finish_reason.
var finishReasons = map[string]string{string(model.OutputLimit): "length", string(model.Blocked): "content_filter"}

func (t turn) writeReply(ctx context.Context) error {
	if t.chat.IsClientTask() {
		return t.runClientTask(ctx)
	}
	cursor, undelivered, err := t.chat.FindOrStartRun(ctx)
	if errors.Is(err, chatsession.ErrKeyReused) {
		return httpapi.Invalidf("%v", err)
	} else if err != nil {
		return err
	}
	if !undelivered {
		t.chat.DiscardAttachments()
	}
	isCode := undelivered && oauth.IsClaimCode(t.chat.LastMessage().Text)
	if isCode {
		err = t.chat.RedeemCodeOnce(ctx, func(code string) error { return t.RedeemCode(t.request, code) })
	}
	isInvalidCode := errors.Is(err, httpapi.ErrInvalidCode)
	if err != nil && !isInvalidCode {
		return err
	}
	run, err := t.deliverRun(ctx, &cursor)
	switch {
	case err != nil:
		return err
	case isInvalidCode && len(run.Connections) > 0:
		t.out.writeParagraph(httpapi.ErrInvalidCode.Detail)
	case !undelivered || isCode && !isInvalidCode || t.chat.IsContinueRequest():
	case run.Status == journal.Waiting:
		t.out.writeParagraph("Your last message has not been passed on. Send it again once this is settled.")
	default:
		t.out.writeParagraph(runtext.DescribeEnd(run))
		if cursor, err = t.chat.StartNextRun(ctx, cursor, run); err == nil {
			run, err = t.deliverRun(ctx, &cursor)
		}
		if err != nil {
			return err
		}
	}
	if run.IncompleteOutput != "" && !undelivered {
		return t.finishIncomplete(ctx, run, cursor)
	}
	if run.Error != nil && !undelivered {
		return t.reportRunError(run)
	}
	t.out.writeParagraph(runtext.DescribeEnd(run))
	if run.Status == journal.Waiting {
		t.out.writeParagraph(runtext.DescribeWait(run, t.BuildChatLink))
		t.out.writeParagraph("Then send any message here, such as “go on”.")
		if len(run.Connections) > 0 {
			t.out.writeParagraph("If the sign-in ends with a code, send just that.")
		}
	}
	return t.chat.RecordReply(ctx, t.out.text.String(), cursor)
}

// finishIncomplete ends a completion whose text is the run's incomplete output:
// with a finish_reason if the protocol has one for the cause, or else with an
// error. A chat that sends the text back continues the same conversation.
func (t turn) finishIncomplete(ctx context.Context, run engine.Run, cursor chatsession.Cursor) error {
	t.out.finishReason = finishReasons[run.Error.Code]
	if t.out.finishReason == "" {
		return cmp.Or(t.chat.RecordReply(ctx, t.out.text.String(), cursor), t.reportRunError(run))
	}
	if len(run.Writes()) > 0 {
		t.out.writeParagraph(runtext.DescribeEnd(run))
	}
	return t.chat.RecordReply(ctx, t.out.text.String(), cursor)
}

// runClientTask runs without tools, and deletes its conversation afterwards.
func (t turn) runClientTask(ctx context.Context) error {
	run, err := t.chat.StartClientTask(ctx)
	if err != nil {
		return err
	}
	defer t.Engine.Delete(context.WithoutCancel(ctx), run.Conversation) //nolint:errcheck // on failure it merely stays in the list
	if run, err = t.deliverRun(ctx, &chatsession.Cursor{Run: run.ID}); err != nil {
		return err
	}
	return t.reportRunError(run)
}

// deliverRun writes the run's output after cursor until it ends or waits for a person, and advances cursor.
func (t turn) deliverRun(ctx context.Context, cursor *chatsession.Cursor) (engine.Run, error) {
	followCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.request.SetRunHeader(cursor.Run)
	t.out.startStream()
	if cursor.Replayed {
		t.out.writeParagraph("This message was sent before, and nothing has been done a second time. This is what came of it:")
	}
	lastEventID := 0
	run, err := t.FollowRun(followCtx, cursor.Run, t.out.sse, func(ev engine.Event) {
		isNew := ev.ID > cursor.LastEventID || ev.ID == 0 && lastEventID >= cursor.LastEventID
		lastEventID = max(lastEventID, ev.ID)
		if isNew && t.out.sse != nil && followCtx.Err() == nil {
			if err := t.out.streamEvent(ev); err != nil {
				cancel(err)
			}
		}
	})
	if cause := context.Cause(followCtx); errors.Is(cause, errReplyRetracted) {
		return run, cause
	} else if err != nil {
		return run, err
	}
	if run.IncompleteOutput != "" {
		t.out.writeIncomplete(run.IncompleteOutput)
	}
	if t.out.streamed != "" { // the run failed in the middle of a reply
		return run, cmp.Or(t.reportRunError(run), error(errReplyRetracted))
	}
	if t.out.sse == nil {
		t.out.writeParagraph(run.Output)
	}
	t.out.writeParagraph(runtext.DescribeSources(run))
	t.out.writeParagraph(runtext.DescribeUnseenAttachments(run))
	t.out.addUsage(run.Usage, cursor.Usage)
	cursor.LastEventID, cursor.Usage, cursor.Waiting = lastEventID, run.Usage, run.Status == journal.Waiting
	return run, t.chat.RecordDelivery(ctx, run)
}

// reportRunError returns run.Error as a problem, or nil. It asks SDKs not to retry, since the engine already has.
func (t turn) reportRunError(run engine.Run) error {
	if run.Error == nil {
		return nil
	}
	status := http.StatusBadGateway
	if run.Status == journal.Exhausted {
		status = http.StatusTooManyRequests
	}
	t.request.Writer.Header().Set("X-Should-Retry", "false")
	message := runtext.DescribeEnd(run)
	if t.out.sse == nil {
		message = runtext.JoinParagraphs(message, runtext.LabelIncomplete(run.IncompleteOutput))
	}
	return apitypes.Problemf(status, run.Error.Code, "%s", message)
}
