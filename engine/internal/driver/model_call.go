package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/budget"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/replytext"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/spec"
)

// maxIncompleteTextBytes is how much of a failed reply's text is stored.
const maxIncompleteTextBytes = 4 << 20

// replyEventBuilder returns the event that records a successful model call.
type replyEventBuilder func(*journal.State, *model.Reply, journal.ModelUsage) journal.Event

// callModel is the only caller of Provider.Stream. It acquires a slot, reserves budget, cancels
// the reply if the budget is exhausted, and records the reply or the failure with its cost.
// If isPublished, subscribers receive the reply as it streams.
func (it *iteration) callModel(ctx context.Context, m *spec.Model, request *model.Request, isPublished bool, buildEvent replyEventBuilder) (*model.Reply, error) {
	releaseSlot, err := it.acquireSlot(ctx, m)
	if err != nil {
		return nil, err
	}
	defer releaseSlot()
	callBudget, err := it.reserveBudget(ctx, m, request)
	if err != nil {
		return nil, err
	}
	defer callBudget.Release()
	ctx, request, releaseImages, err := it.loadImages(ctx, m, request)
	if err != nil {
		return nil, err
	}
	defer releaseImages()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		streamed      model.TokenCounter
		publishedText strings.Builder
		firstTextAt   time.Time
		budgetErr     error
	)
	publishDelta, flushDeltas := it.newDeltaUnmasker(func(delta model.Delta) {
		if isPublished && delta.Reasoning != "" {
			it.writer.PublishLiveEvent(event.ReasoningDelta, event.DeltaData{Text: delta.Reasoning})
		}
		if isPublished && delta.Text != "" && it.agent.Spec.Output == nil {
			it.writer.PublishLiveEvent(event.TextDelta, event.DeltaData{Text: delta.Text})
			if publishedText.Len() == 0 {
				firstTextAt = journal.Now()
			}
			publishedText.WriteString(delta.Text)
		}
	})
	filter := replytext.NewFilter(request, m.String(), &it.scheduler.reasoningEndTags, publishDelta)
	reply, err := it.agent.Models[m].Stream(ctx, request, func(delta model.Delta) {
		if budgetErr != nil {
			return
		}
		filter.AddDelta(delta)
		streamed.Add(delta)
		budgetErr = callBudget.CheckOutput(ctx, streamed.Tokens())
		if budgetErr != nil {
			cancel()
		}
	})
	pricedUsage := computePricedUsage(m, request, reply, err, streamed.Tokens(), ctx.Err() != nil)
	if err != nil { // a reply that ended before the cancellation took effect is paid for, and is used
		err = cmp.Or(budgetErr, context.Cause(ctx), err)
		filter.Flush()
		flushDeltas(false)
	} else {
		reply, err = filter.Finish(reply)
		flushDeltas(!reply.Truncated)
		if err != nil && !reply.Truncated {
			publishedText.Reset() // the reply is complete but malformed, such as a tool call written as text
		}
	}
	appendErr := it.writer.Update(func(l *conversation.Locked) error {
		var outcome journal.Event
		if err == nil {
			outcome = buildEvent(l.State(), reply, pricedUsage)
			if replied, ok := outcome.(*journal.ModelReplied); ok {
				replied.FirstTextAt = firstTextAt
			}
		} else {
			failed := &journal.ModelFailed{Model: m.String(), Message: it.newGate(l.State()).RedactSecrets(err.Error()), Usage: pricedUsage}
			if strings.TrimSpace(publishedText.String()) != "" {
				failed.Text, failed.ConsumedMessageCount = clip.Truncate(publishedText.String(), maxIncompleteTextBytes), it.promptQueuedMessageCount
			}
			outcome = failed
		}
		if charges := callBudget.BuildCharges(pricedUsage); len(charges) > 0 {
			return l.AppendDurableWithCharges(charges, outcome) // the ledger must have them before the reservation ends
		}
		return l.AppendBuffered(outcome)
	})
	return reply, cmp.Or(appendErr, err)
}

// reserveBudget waits until the budgets allow request to be sent, or fails if they never will.
func (it *iteration) reserveBudget(ctx context.Context, m *spec.Model, request *model.Request) (*budget.Call, error) {
	callBudget := &budget.Call{Price: m.Price, RunLimits: it.runBudget}
	listAccounts := func() []journal.Charge { return budget.ListAccounts(it.payers, it.run.User, journal.Now()) }
	hasAccounts := len(listAccounts()) > 0
	if it.runBudget.Tokens == 0 && it.runBudget.Cost == 0 && !hasAccounts {
		return callBudget, nil
	}
	callBudget.PromptTokens = model.EstimateTokens(request)
	it.writer.View(func(state *journal.State) { callBudget.RunSpent = state.LatestRun().Usage.ModelUsage })
	if err := callBudget.CheckRunLimits(0); err != nil || !hasAccounts {
		return callBudget, err
	}
	if err := it.refundStoredReservations(m); err != nil {
		return nil, err
	}
	info, err := it.agent.Models[m].Describe(ctx)
	if err != nil {
		return nil, err
	}
	if err := callBudget.Reserve(ctx, it.scheduler.reservations, listAccounts, m.MaxOutputTokens, info.ContextWindow); err != nil {
		return nil, err
	}
	if err := it.writer.Update(it.writer.CheckNoNewRequests); err != nil { // request may lack a message that arrived during the wait
		callBudget.Release()
		return nil, err
	}
	return callBudget, nil
}

// refundStoredReservations returns to the ledger what store format 1 charged in
// advance for calls of this run that a crash interrupted.
func (it *iteration) refundStoredReservations(m *spec.Model) error {
	var refunds []journal.Charge
	it.writer.View(func(state *journal.State) {
		for _, record := range slices.Backward(state.Records[it.run.StartRecordIndex:]) {
			if name, _ := journal.GetModelUsage(record.Event); name != "" {
				break
			}
			if reserved, ok := record.Event.(*journal.ModelReserved); ok {
				refund := journal.Amount{Tokens: -reserved.Amount.Tokens, Cost: -reserved.Amount.Cost}
				refunds = append(refunds, policy.ChargeAccounts(budget.ListAccounts(it.payers, it.run.User, record.At), refund)...)
			}
		}
	})
	if len(refunds) == 0 {
		return nil
	}
	return it.writer.AppendIfUnchanged(refunds, &journal.ModelFailed{Model: m.String(), Message: "the process stopped during the model call"})
}

// computePricedUsage prices a call. If the provider reports no usage, that is estimated;
// a call is free only if the provider refused it before it began.
func computePricedUsage(m *spec.Model, request *model.Request, reply *model.Reply, err error, streamedTokens int, wasInterrupted bool) journal.ModelUsage {
	if reply != nil && reply.Usage != nil {
		return policy.PriceUsage(m.Price, *reply.Usage)
	}
	if modelErr, ok := errors.AsType[*model.Error](err); ok && modelErr.Usage != nil {
		return policy.PriceUsage(m.Price, *modelErr.Usage)
	}
	usage := model.Usage{Output: streamedTokens}
	if reply != nil {
		usage.Output = model.EstimateTokens(&model.Request{Messages: []model.Message{{Parts: reply.Parts}}})
	} else if streamedTokens == 0 && !wasInterrupted {
		return journal.ModelUsage{}
	}
	usage.Input = model.EstimateTokens(request)
	pricedUsage := policy.PriceUsage(m.Price, usage)
	pricedUsage.Estimated = true
	return pricedUsage
}
