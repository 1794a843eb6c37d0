package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// maxConcurrentLookups applies to one call. A source's max_parallel applies too.
const maxConcurrentLookups = 32

var (
	errLookupDeferred    = errors.New("the call needs a lookup, which waits until the call is next")
	errLookupAwaitsToken = errors.New("a lookup needs a new token of the user")
)

// copyWithEmptyFacts returns a copy of it for one step of one call, with a new time and no lookups.
func (it *iteration) copyWithEmptyFacts(mayLookUp bool) *iteration {
	forCall := *it
	forCall.facts, forCall.mayLookUp, forCall.mayPause = policy.NewFacts(it.agent.Spec.Now()), mayLookUp, true
	return &forCall
}

// evaluateWithLookupsThenUpdate runs evaluate until it lacks no lookup, and then update, within the
// same hold of the conversation's lock. The lock is released while lookups are made.
func (it *iteration) evaluateWithLookupsThenUpdate(ctx context.Context, evaluate func(policy.Gate), update func(*conversation.Locked) error) error {
	for {
		var isMissing bool
		err := it.writer.Update(func(l *conversation.Locked) error {
			evaluate(it.newGate(l.State()))
			isMissing = it.facts.HasMissing()
			if isMissing {
				return nil
			}
			return update(l)
		})
		switch {
		case !isMissing:
			return err
		case !it.mayLookUp:
			return errLookupDeferred
		}
		if err := it.makeMissingLookups(ctx); err != nil {
			return err
		}
	}
}

// makeMissingLookups returns an error only if the run must stop or pause. A failed lookup is a result.
func (it *iteration) makeMissingLookups(ctx context.Context) error {
	round := &lookupRound{scheduler: it.scheduler, agent: it.agent, run: &it.run, facts: it.facts, viewState: it.writer.View}
	timeout := it.getRemainingTime()
	if !it.mayPause { // a write is unresolved, which no time limit overrides
		timeout = max(timeout, finalCheckTimeout)
	}
	limitedCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	round.makeLookups(limitedCtx)
	if ctx.Err() != nil || it.mayPause && limitedCtx.Err() != nil {
		return conversation.ErrStaleState // the next iteration handles the cancel, the shutdown or the time limit
	}
	if !it.mayPause {
		return nil
	}
	for _, source := range round.unauthorized {
		if lacksToken(&it.run, source) {
			return errLookupAwaitsToken
		}
		if it.recordTokenRejection(source) {
			return conversation.ErrStaleState
		}
		if slices.ContainsFunc(it.pendingCalls, func(call journal.Call) bool { return slices.Contains(call.DeclinedSources, source.Name) }) {
			continue // the lookup has failed
		}
		// The listing decides, since it is also what ends the wait.
		if listings, _ := it.agent.ListTools(limitedCtx, []*spec.Source{source}, it.newCaller(nil)); listings[source.Name] == policy.SignedOutListing {
			return cmp.Or(it.requireSignIn(source), conversation.ErrStaleState)
		}
	}
	return nil
}

// requireSignIn appends ConnectionRequired for source, unless a concurrent call has.
func (it *iteration) requireSignIn(source *spec.Source) error {
	return it.writer.Update(func(l *conversation.Locked) error {
		if awaitsSignIn(l.State().LatestRun(), source.Name) {
			return nil
		}
		return l.AppendBuffered(newConnectionRequiredEvent(source.Name))
	})
}

// lookupRound makes the lookups that one evaluation found missing, as the user of run.
type lookupRound struct {
	scheduler *Scheduler
	agent     *Agent
	run       *journal.Run
	facts     *policy.Facts
	viewState func(func(*journal.State)) // runs its argument under the conversation's lock

	mu           sync.Mutex
	unauthorized []*spec.Source // sources that need a new token or a sign-in
}

// makeLookups completes at least one missing lookup, or finds another that a bind needs first.
func (r *lookupRound) makeLookups(ctx context.Context) {
	missing := r.facts.ListMissing()
	tools := r.loadTools(ctx, missing)
	var sends []func()
	r.viewState(func(state *journal.State) {
		gate := policy.Gate{Agent: r.agent.Spec, State: state, Facts: r.facts}
		for _, call := range missing {
			t := tools[call.Lookup]
			if t == nil {
				continue
			}
			if args, err := gate.BuildLookupArgs(call, t); err == nil {
				sends = append(sends, func() { r.sendLookup(ctx, call, t, args) })
			} else if !errors.Is(err, spec.ErrLookupPending) {
				call.Fail(t, err)
			}
		}
	})
	if len(sends) == 0 && slices.Equal(r.facts.ListMissing(), missing) {
		for _, call := range missing {
			call.Fail(nil, fmt.Errorf("a `bind` of %s depends on its own result", call.Lookup.Tool))
		}
	}
	_ = runConcurrently(sends, maxConcurrentLookups, func(send func()) error {
		send()
		return nil
	})
}

// loadTools returns the tool of each lookup in calls, and fails the calls that have none.
// It lists their sources itself, since the persona may not have them.
func (r *lookupRound) loadTools(ctx context.Context, calls []*policy.LookupCall) map[*spec.Lookup]*policy.Tool {
	getSource := func(call *policy.LookupCall) *spec.Source {
		return r.agent.Spec.Source(journal.GetSourceName(call.Lookup.Tool))
	}
	var sources []*spec.Source
	for _, call := range calls {
		if source := getSource(call); !slices.Contains(sources, source) && !lacksToken(r.run, source) {
			sources = append(sources, source)
		}
	}
	listings, failures := r.agent.ListTools(ctx, sources, r.scheduler.newRunCaller(r.agent, r.run, nil))
	tools := map[*spec.Lookup]*policy.Tool{}
	for _, call := range calls {
		source := getSource(call)
		listing, err := listings[source.Name], failures[source.Name]
		switch {
		case !slices.Contains(sources, source):
			err = tool.ErrUnauthorized
		case listing == policy.SignedOutListing:
			err = tool.ErrSignIn
		case err == nil && tools[call.Lookup] == nil:
			tools[call.Lookup] = policy.NewLookupTool(r.agent.Spec, call.Lookup, listing)
			if tools[call.Lookup] == nil {
				err = fmt.Errorf("%s does not offer %s", source.Name, call.Lookup.Tool)
			}
		}
		if err != nil {
			r.noteIfUnauthorized(source, err)
			call.Fail(nil, err)
		}
	}
	return tools
}

func (r *lookupRound) sendLookup(ctx context.Context, call *policy.LookupCall, t *policy.Tool, args []byte) {
	request := tool.Call{
		Caller: r.scheduler.newRunCaller(r.agent, r.run, t.Source), Name: t.UnqualifiedName, Args: args, Traceparent: r.run.Trace.NewChild(r.run.ID).Traceparent(),
	}
	result, err := r.scheduler.sendRepeatableCall(ctx, r.agent, t, func(ctx context.Context) (*tool.Result, error) {
		return r.agent.Sources[t.Source.Name].Call(ctx, request)
	})
	if err != nil {
		r.noteIfUnauthorized(t.Source, err)
		call.Fail(t, err)
		return
	}
	if result.Unauthorized {
		r.noteIfUnauthorized(t.Source, tool.ErrUnauthorized)
	}
	call.Complete(t, result)
}

func (r *lookupRound) noteIfUnauthorized(source *spec.Source, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if (errors.Is(err, tool.ErrSignIn) || errors.Is(err, tool.ErrUnauthorized)) && !slices.Contains(r.unauthorized, source) {
		r.unauthorized = append(r.unauthorized, source)
	}
}
