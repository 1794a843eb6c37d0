package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/budget"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// awaitSubagent starts or resumes the run that call was delegated to, and relays
// its events until it ends or waits for a person. The parent then takes its answer,
// or waits with it.
func (it *iteration) awaitSubagent(ctx context.Context, call journal.Call) error {
	if it.stopReason != nil {
		ctx = it.scheduler.ctx
	}
	it.leaveQueue() // the sub-agent may need the slot
	runID, err := it.ensureSubagentRun(call)
	if _, isRejected := errors.AsType[*apierror.Error](err); isRejected || errors.Is(err, apierror.ErrNoAgent) {
		return it.failUnsentCall(call, "the agent could not take the task", err)
	} else if err != nil {
		return err
	}
	stream, err := it.scheduler.opts.Conversations.Subscribe(ctx, runID, call.Delegation.LastRelayedID)
	if err != nil {
		return err
	}
	defer stream.Close()
	var relayErr error
	wait := queueWait{iteration: it}
	childRun, err := stream.WaitUntilPaused(ctx, func(e event.Event) {
		if queued, ok := e.Data.(event.RunQueuedData); ok {
			wait.reportPosition(queued.Position)
			return
		}
		relayErr = cmp.Or(relayErr, wait.recordEnd())
		if event.Registry[e.Type].Persistence == event.StoredInParent && relayErr == nil {
			data, _ := json.Marshal(e.Data)
			relayErr = it.writer.AppendBuffered(&journal.SubagentRelayed{Call: call.ID, ID: e.ID, Kind: string(e.Type), Data: data})
		}
	})
	relayErr = cmp.Or(relayErr, wait.recordEnd())
	if errors.Is(err, errCancelled) {
		return conversation.ErrStaleState // the next iteration cancels the sub-agent
	}
	if err = cmp.Or(relayErr, err); err != nil {
		return err
	}
	return it.recordSubagentOutcome(call, childRun)
}

// ensureSubagentRun finds or starts the run of a delegated call, and makes sure
// that it has a driver. If the parent must stop, it cancels that run.
func (it *iteration) ensureSubagentRun(call journal.Call) (runID string, err error) {
	request, requestErr := it.buildSubagentRequest(call)
	s := it.scheduler
	attempt := func(l *conversation.Locked) (err error) {
		if err := l.Refresh(s.ctx); err != nil && !errors.Is(err, journal.ErrNotFound) {
			return err
		}
		latest := l.State().LatestRun()
		switch {
		case latest != nil && latest.IdempotencyKey == call.ID:
			if events := it.buildSubagentStopEvents(latest); len(events) > 0 {
				err = l.AppendIfUnchanged(nil, events...)
			}
			s.EnsureDriverRunning(l)
			return err
		case requestErr != nil:
			return requestErr
		case latest != nil:
			request.NewConversation = nil
		}
		return s.StartRun(l, request)
	}
	err = s.opts.Conversations.WithLock(call.Delegation.Conversation, func(l *conversation.Locked) error {
		err := attempt(l)
		for errors.Is(err, conversation.ErrStaleState) {
			err = attempt(l)
		}
		if err == nil {
			runID = l.State().LatestRun().ID
		}
		return err
	})
	return runID, err
}

// buildSubagentStopEvents returns the requests for a sub-agent's run if the parent must stop, or has a
// new message. A message ends whatever waits for the user, here as in the parent.
func (it *iteration) buildSubagentStopEvents(child *journal.Run) []journal.Event {
	switch {
	case !child.Status.Unfinished() || child.IsCancelRequested:
		return nil
	case it.stopReason != nil:
	case len(it.run.QueuedMessages) == 0 || child.Status != journal.Waiting || child.CanDetachCalls(time.Time{}):
		return nil
	case slices.ContainsFunc(child.PendingApprovals(), func(a *journal.Approval) bool { return a.Delegated }):
		return child.BuildDismissEvents()
	}
	return []journal.Event{&journal.CancelRequested{}}
}

// buildSubagentRequest returns the request that starts the sub-agent's run, or why none may start.
func (it *iteration) buildSubagentRequest(call journal.Call) (request RunRequest, err error) {
	if it.stopReason != nil {
		return request, apierror.Newf(apierror.ErrStateConflict, "%v", it.stopReason)
	}
	delegation := call.Delegation
	chain := &journal.ParentChain{Root: it.run.ID}
	if parentChain := it.run.ParentChain; parentChain != nil {
		chain.Root, chain.Ancestors = parentChain.Root, slices.Clip(parentChain.Ancestors)
	}
	chain.Ancestors = append(chain.Ancestors, journal.Ancestor{Agent: it.run.Agent, Persona: it.personaName, Tool: call.Tool})
	if len(chain.Ancestors) > spec.MaxSubagentDepth {
		return request, apierror.Newf(apierror.ErrForbidden, "sub-agents nest deeper than %d", spec.MaxSubagentDepth)
	}
	if chain.RemainingLimits, err = policy.GetRemainingLimits(it.runBudget, &it.run, journal.Now()); err != nil {
		return request, apierror.Newf(apierror.ErrForbidden, "%v", err)
	}
	request.RunStarted = journal.RunStarted{
		Agent: journal.AgentRef{Path: delegation.Path, IsSubagent: true}, User: it.run.User, Token: it.run.Token, IdempotencyKey: call.ID,
		Input: journal.Input{Piped: delegation.Input}, ParentChain: chain, Trace: it.run.Trace.NewChild(call.ID),
	}
	err = it.writer.Update(func(l *conversation.Locked) error {
		state := l.State()
		request.Input.Untrusted, request.Input.RepeatedTools = state.Tainted, state.ListToolsWithDuplicateRisk()
		request.InitialEvents = it.listMaskedValues(l, delegation.Input)
		request.Input.HasExternalResults = slices.ContainsFunc(state.SourcesRead, func(source string) bool { return source != journal.GetSourceName(call.Tool) })
		return nil
	})
	if err != nil {
		return request, err
	}
	if request.NewConversation, err = it.scheduler.NewConversation(request.Agent, delegation.Persona, it.run.User); err != nil {
		return request, err
	}
	request.NewConversation.ID, request.NewConversation.Parent = delegation.Conversation, it.writer.ConversationID()
	return request, nil
}

// recordSubagentOutcome pauses the parent if childRun waits, and else ends call with its answer.
func (it *iteration) recordSubagentOutcome(call journal.Call, childRun event.Run) error {
	paused := &journal.SubagentPaused{Call: call.ID}
	var isTainted bool
	var dueAt time.Time
	var maskEvents []journal.Event
	err := it.scheduler.opts.Conversations.WithLockedRun(it.scheduler.ctx, childRun.ID, func(l *conversation.Locked, run *journal.Run) error {
		paused.Usage, isTainted, dueAt = run.Usage, l.State().Tainted, run.ResumeAt
		if run.Status == journal.Waiting && run.CanDetachCalls(journal.Now()) {
			paused.ApproverDeadline = dueAt
		}
		maskEvents = it.listMaskedValues(l, childRun.Output+"\n"+childRun.IncompleteOutput)
		return nil
	})
	if err != nil {
		return err
	}
	paused.Report, _ = json.Marshal(childRun)
	if childRun.Status.Unfinished() {
		until := cmp.Or(dueAt, journal.Now().Add(policy.DefaultApprovalTimeout))
		pause := &journal.RunPaused{Until: until, AwaitingUser: true, TokenExpired: childRun.TokenExpired}
		if !it.run.NeedsReply() {
			return it.appendAndExit(paused, pause)
		}
		err, canDetach := it.writer.AppendIfUnchanged(nil, paused), false
		it.writer.View(func(state *journal.State) { canDetach = state.LatestRun().CanDetachCalls(journal.Now()) })
		if err != nil || canDetach { // the next iteration detaches call
			return err
		}
		return it.appendAndExit(pause)
	}
	result := &tool.Result{Texts: []string{childRun.Output}, Failed: childRun.Status != journal.Completed}
	var errorDetail string
	if result.Failed {
		message := childRun.RedactForUser().Error.Message // the parent's model may repeat it to the user
		if message != childRun.Error.Message {
			errorDetail = childRun.Error.Message
		}
		result.Texts[0] = "The agent did not finish: " + message + "."
		if childRun.IncompleteOutput != "" {
			result.Texts[0] += "\n[Its incomplete reply:]\n" + childRun.IncompleteOutput
		}
	}
	finished := &journal.CallFinished{Call: call.ID, Status: getCallStatus(result), FromTool: true, Trusted: !isTainted}
	return it.writer.Update(func(l *conversation.Locked) error {
		finished.Result = it.newGate(l.State()).BuildVisibleResult(result, it.agent.Spec.Call(call.Tool).Hide)
		finished.Result.Text += describeSubagentWrites(childRun)
		finished.Result.Detail = errorDetail
		return l.AppendDurable(append(maskEvents, paused, finished)...)
	})
}

// describeSubagentWrites lists for the parent's model the writes that the sub-agent's answer may not mention.
func describeSubagentWrites(run event.Run) string {
	var text strings.Builder
	for _, call := range run.Calls {
		if call.Write && call.Status == journal.Unknown {
			fmt.Fprintf(&text, "\n[Its call of %s has an unknown outcome and may have taken effect. Tell the user.]", call.Tool)
		} else if call.Write && call.Status == journal.OK && run.Status != journal.Completed {
			fmt.Fprintf(&text, "\n[Its call of %s took effect.]", call.Tool)
		}
	}
	return text.String()
}

// applyAncestorRules subjects a sub-agent's run to its ancestors' current files:
// each must still allow the call, and their `mask` and shared budgets apply too.
func (it *iteration) applyAncestorRules() error {
	chain := it.run.ParentChain
	if chain == nil {
		return nil
	}
	it.runBudget = policy.CapBudget(it.runBudget, chain.RemainingLimits)
	for _, ancestor := range chain.Ancestors {
		agent, err := it.scheduler.opts.LoadAgent(ancestor.Agent)
		if err != nil && !errors.Is(err, apierror.ErrNoAgent) && it.stopReason == nil {
			return err
		}
		var persona *spec.Persona
		if agent != nil {
			persona, _ = agent.Spec.Persona(ancestor.Persona, it.run.User)
		}
		if persona == nil || !persona.Allows(ancestor.Tool) || agent.Spec.Source(journal.GetSourceName(ancestor.Tool)) == nil {
			it.stopReason = cmp.Or(it.stopReason, newRunFailedError("persona_gone", fmt.Errorf("the agent %q may no longer call %s", ancestor.Agent.Name, ancestor.Tool)))
			return nil
		}
		it.maskRules = slices.Concat(it.maskRules, agent.Spec.Mask)
		it.payers = append(it.payers, budget.Payer{Agent: ancestor.Agent.Name, Budgets: persona.Budgets})
	}
	return nil
}

// NotifyParent resumes the parent run that waits with a sub-agent's conversation, if there is one.
func (s *Scheduler) NotifyParent(child *conversation.Locked) error {
	parentID := child.State().Parent
	if parentID == "" {
		return nil
	}
	return s.opts.Conversations.UpdateWithRetry(s.ctx, parentID, func(parent *conversation.Locked) error {
		if !parent.State().Head().Status.Unfinished() {
			return nil
		}
		return s.AppendAndResumeRun(parent, &journal.SubagentRequestReceived{Conversation: child.ID()})
	})
}
