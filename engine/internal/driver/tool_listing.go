package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/userdata"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

const maxToolsets = 512

// cachedToolset keeps the values whose addresses form its key reachable, so that
// no other value can get one of those addresses.
type cachedToolset struct {
	*policy.Toolset
	persona  *spec.Persona
	listings map[string]*tool.Listing
}

// loadToolsOrPauseRun sets it.tools to the persona's current tools, or pauses the run for a
// token or a sign-in.
func (it *iteration) loadToolsOrPauseRun(ctx context.Context) error {
	sources := slices.DeleteFunc(slices.Clone(it.agent.Spec.Sources), func(s *spec.Source) bool {
		// A lookup may await a sign-in to a source that the persona does not have.
		return !policy.CanUseSource(it.persona, s.Name) && (!awaitsSignIn(&it.run, s.Name) || !it.agent.Spec.HasLookupIn(s.Name))
	})
	if it.run.Input.NoTools {
		sources = nil
	}
	if err := it.pauseIfTokenMissing(sources); err != nil || it.isDriverDone {
		return err
	}
	listings, failures := it.agent.ListTools(ctx, sources, it.newCaller(nil))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, source := range sources {
		switch err := failures[source.Name]; {
		case err == nil:
		case errors.Is(err, tool.ErrUnauthorized) && source.IsMCP() && it.recordTokenRejection(source):
			return conversation.ErrStaleState
		case source.Optional:
			it.writer.PublishLiveEvent(event.SourceUnavailable, event.SourceData{Source: source.Name})
		default:
			return newRunFailedError("source_unavailable", fmt.Errorf("the source %q cannot be reached: %w", source.Name, err))
		}
	}
	if err := it.buildToolset(listings); err != nil {
		return err
	}
	return it.pauseIfSignInRequired(listings)
}

// newCaller is newRunCaller, with the masked values of the conversation.
func (it *iteration) newCaller(source *spec.Source) tool.Caller {
	caller := it.scheduler.newRunCaller(it.agent, &it.run, source)
	if len(it.maskRules) > 0 {
		caller.MaskText = it.redactMaskedValues
	}
	return caller
}

// newRunCaller returns the caller of a tool of source, or of a listing if source is nil.
func (s *Scheduler) newRunCaller(agent *Agent, run *journal.Run, source *spec.Source) tool.Caller {
	owner := run.Agent.Name
	if source != nil {
		owner = source.Memory.GetNotesOwner(owner)
	}
	caller := tool.Caller{User: run.User, Token: run.Token, UserData: userdata.New(s.opts.Store, owner, run.User)}
	if len(agent.Spec.Mask) > 0 {
		caller.MaskText = agent.Spec.Mask.Redact
	}
	return caller
}

func awaitsSignIn(run *journal.Run, source string) bool {
	return slices.ContainsFunc(run.Connections, func(c journal.ConnectionRequired) bool { return c.Source == source })
}

func newConnectionRequiredEvent(source string) *journal.ConnectionRequired {
	return &journal.ConnectionRequired{Source: source, ExpiresAt: journal.Now().Add(policy.DefaultApprovalTimeout)}
}

// buildToolset sets it.tools from listings, through the scheduler's cache.
func (it *iteration) buildToolset(listings map[string]*tool.Listing) error {
	key := fmt.Appendf(nil, "%p", it.persona)
	for _, source := range it.agent.Spec.Sources {
		key = fmt.Appendf(key, "%p", listings[source.Name])
	}
	cached, ok := it.scheduler.toolsets.Get(string(key))
	if !ok {
		// A rule that matches no tool restricts nothing, so the run must not continue as if it did.
		problems := slices.DeleteFunc(it.agent.Verify(listings, false), func(p spec.Problem) bool { return p.Warning })
		for i := range problems {
			problems[i].File = filepath.Base(problems[i].File)
		}
		if len(problems) > 0 {
			return newRunFailedError("bad_agent_file", problems)
		}
		cached = cachedToolset{policy.NewToolset(it.agent.Spec, it.persona, listings, builtinTools...), it.persona, listings}
		it.scheduler.toolsets.Add(string(key), cached)
	}
	it.tools = cached.Toolset
	return nil
}

// hasCallNeedingSignIn reports whether the run has called source since the user last declined to sign in to it.
func (it *iteration) hasCallNeedingSignIn(source string) (isFound bool) {
	it.writer.View(func(state *journal.State) {
		isFound = slices.ContainsFunc(state.LatestRun().Calls, func(c *journal.Call) bool {
			return journal.GetSourceName(c.Tool) == source && !c.IsDetached && !slices.Contains(c.DeclinedSources, source)
		})
	})
	return isFound
}

// pauseIfSignInRequired pauses the run while it has called a source that the user is not
// signed in to: through `connect`, or through a tool that they have since lost.
func (it *iteration) pauseIfSignInRequired(listings map[string]*tool.Listing) error {
	var events []journal.Event
	var expiries []time.Time
	for _, connection := range it.run.Connections {
		switch {
		case listings[connection.Source] != policy.SignedOutListing:
			events = append(events, &journal.ConnectionMade{Source: connection.Source})
			for _, call := range it.pendingCalls {
				if call.Tool == connection.Source+"."+policy.ConnectToolName && it.tools.FindByID(call.Tool) == nil {
					events = append(events, newCallFinishedEvent(call.ID, journal.OK, "The user has signed in. The tools of %s are available now.", connection.Source))
				}
			}
		case !journal.Now().Before(connection.ExpiresAt):
			return newRunFailedError("sign_in_expired", fmt.Errorf("the user did not sign in to %q in time", connection.Source))
		default:
			expiries = append(expiries, connection.ExpiresAt)
		}
	}
	for source, listing := range listings {
		if listing == policy.SignedOutListing && !awaitsSignIn(&it.run, source) && it.hasCallNeedingSignIn(source) {
			events = append(events, newConnectionRequiredEvent(source))
		}
	}
	switch {
	case len(events) > 0:
		return cmp.Or(it.writer.AppendBuffered(events...), conversation.ErrStaleState)
	case len(expiries) > 0 && !it.maySkipSignInWait:
		return it.appendAndExit(&journal.RunPaused{Until: slices.MinFunc(expiries, time.Time.Compare), AwaitingUser: true})
	}
	return nil
}
