package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/spec"
)

const malformedReplyReminder = "Your last reply could not be used. Either call a tool through the tool-calling interface, or answer in plain words."

// requestModelReply gets the next reply from the persona's model, or else from each fallback in turn.
func (it *iteration) requestModelReply(ctx context.Context) error {
	if err := it.writer.Update(func(l *conversation.Locked) error { return policy.CheckStepBudget(it.runBudget, l.State().LatestRun()) }); err != nil {
		return err
	}
	if err := it.recallNotes(ctx); err != nil {
		return err
	}
	var modelErr *model.Error
	var messages []string
	for _, m := range slices.Concat([]*spec.Model{it.persona.Model}, it.persona.Model.Fallbacks) {
		err := it.callModelWithRetries(ctx, m)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.As(err, &modelErr) {
			return err
		}
		prefix := m.String() + ": " // which the provider may have added already
		messages = append(messages, prefix+strings.TrimPrefix(modelErr.Message, prefix))
		if modelErr.Kind == model.Blocked {
			break
		}
	}
	return newRunFailedError(string(modelErr.Kind), errors.New(strings.Join(messages, "; ")))
}

func (it *iteration) callModelWithRetries(ctx context.Context, m *spec.Model) error {
	var request *stepRequest
	_, err := model.Retry(ctx, func(previousErr *model.Error) (_ *model.Reply, err error) {
		if request, err = it.buildStepRequest(ctx, m); err != nil {
			return nil, err
		}
		if err := it.compactIfNeeded(ctx, m, request, false); err != nil {
			return nil, err
		}
		if previousErr != nil && previousErr.Kind == model.Malformed {
			request.Messages = append(request.Messages, model.Message{Role: model.User, Parts: []model.Part{{Text: malformedReplyReminder}}})
			request.HasReminder = true
		}
		it.promptQueuedMessageCount = request.queuedMessageCount
		return it.callModel(ctx, m, &request.Request, true, func(state *journal.State, reply *model.Reply, pricedUsage journal.ModelUsage) journal.Event {
			return it.buildReplyEvent(state, m, reply, pricedUsage)
		})
	}, func(cause *model.Error, delay time.Duration) {
		it.writer.PublishLiveEvent(event.ModelRetrying, event.ModelRetryingData{Model: m.String(), Code: cause.Kind, At: journal.Now().Add(delay)})
	})
	if modelErr, ok := errors.AsType[*model.Error](err); ok && modelErr.Kind == model.Overflow && request != nil {
		err = cmp.Or(it.compactIfNeeded(ctx, m, request, true), err)
	}
	if exhausted, ok := errors.AsType[*retriesExhaustedError](err); ok {
		return exhausted.cause
	}
	return err
}

// retriesExhaustedError hides cause from an outer model.Retry, since an inner one has retried it.
type retriesExhaustedError struct{ cause *model.Error }

func (e *retriesExhaustedError) Error() string { return e.cause.Message }

// buildReplyEvent gives each call in reply a unique id, and the tool that its name currently refers to.
func (it *iteration) buildReplyEvent(state *journal.State, m *spec.Model, reply *model.Reply, pricedUsage journal.ModelUsage) journal.Event {
	replied := &journal.ModelReplied{Model: m.String(), Parts: slices.Clone(reply.Parts), ConsumedMessageCount: it.promptQueuedMessageCount, Usage: pricedUsage}
	if version := it.agent.Spec.GetVersion(it.persona); version != it.run.AgentVersion {
		replied.AgentVersion = version
	}
	replied.OmittedImages = slices.Compact(slices.Sorted(slices.Values(it.omittedImages)))
	for i, part := range replied.Parts {
		if part.Call != nil {
			call := *part.Call
			call.ID = state.NextCallID(len(replied.Tools))
			replied.Parts[i].Call, replied.Tools = &call, append(replied.Tools, it.tools.ResolveName(call.Name))
		}
	}
	unknownPlaceholder := it.unmaskReply(replied)
	validateOutput(it.agent.Spec.Output, replied, unknownPlaceholder != "")
	return replied
}
