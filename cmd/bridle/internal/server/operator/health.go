package operator

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
)

const (
	probeTimeout = 5 * time.Second

	// Recent calls are those within recentCallAge, in up to maxRecentConversations
	// conversations of each agent, among the store's latest maxScannedConversations.
	recentCallAge           = 24 * time.Hour
	maxRecentConversations  = 50
	maxScannedConversations = 1000
)

// componentHealth is the state of a source or a model.
type componentHealth struct {
	Name      string `json:"name"`
	Status    string `json:"status"`           // ok, warning, failing (its latest call), sign_in or unavailable
	Detail    string `json:"detail,omitempty"` // the probe's error or warnings
	ToolCount int    `json:"tool_count,omitempty"`
	callHistory
}

// callHistory summarizes the recent calls of a component.
type callHistory struct {
	CallCount     int          `json:"recent_calls"`
	FailureCount  int          `json:"recent_failures"`
	LastSuccessAt time.Time    `json:"last_success_at,omitzero"`
	LastFailure   *callFailure `json:"last_failure,omitempty"`
}

// callFailure has no error text, which is part of a conversation, and so is read through the audited route of Run.
type callFailure struct {
	At  time.Time `json:"at"`
	Run string    `json:"run"`
}

type probeResult struct {
	sources, models []componentHealth
	listings        map[string]*tool.Listing
}

// probeAgent lists the tools of each source and describes each model, concurrently. It calls no tool and generates no text.
// The served agent answers both from caches, so a second instance probes the models, and the remote MCP servers
// that need no sign-in. A second instance of any other source could start a process or build an index.
func probeAgent(ctx context.Context, served *engine.Agent, caller tool.Caller) (probeResult, error) {
	uncached, err := loader.BuildAgent(served.Spec, loader.Options{})
	if err != nil {
		return probeResult{}, err
	}
	defer loader.CloseAgent(uncached) //nolint:errcheck // nothing was written
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	sources, models := served.Spec.Sources, served.Spec.Models()
	result := probeResult{make([]componentHealth, len(sources)), make([]componentHealth, len(models)), map[string]*tool.Listing{}}
	listings := make([]*tool.Listing, len(sources))
	var probes sync.WaitGroup
	for index, source := range sources {
		agent := served
		if source.Remote != nil && source.OAuth() == nil {
			agent = uncached
		}
		probes.Go(func() {
			result.sources[index], listings[index] = probeSource(ctx, source.Name, agent.Sources[source.Name], caller, source.PerUser())
		})
	}
	for index, m := range models {
		probes.Go(func() {
			info, err := uncached.Models[m].Describe(ctx)
			result.models[index] = newHealth(m.String(), info.Warnings, err)
		})
	}
	probes.Wait()
	for index, listing := range listings {
		if listing != nil {
			result.listings[sources[index].Name] = listing
		}
	}
	return result, nil
}

// probeSource returns a nil listing if source has none for caller.
func probeSource(ctx context.Context, name string, source tool.Source, caller tool.Caller, isPerUser bool) (componentHealth, *tool.Listing) {
	listing, err := source.List(ctx, caller)
	switch {
	case errors.Is(err, tool.ErrSignIn):
		return componentHealth{Name: name, Status: "sign_in"}, policy.SignedOutListing
	case err != nil && isPerUser && (errors.Is(err, tool.ErrUnauthorized) || tool.ClassifyError(err).Permanent):
		return componentHealth{Name: name, Status: "sign_in", Detail: err.Error()}, nil
	case err != nil:
		return newHealth(name, nil, err), nil
	}
	health := newHealth(name, listing.Warnings, nil)
	health.ToolCount = len(listing.Tools)
	return health, listing
}

func newHealth(name string, warnings []string, err error) componentHealth {
	switch {
	case err != nil:
		return componentHealth{Name: name, Status: "unavailable", Detail: err.Error()}
	case len(warnings) > 0:
		return componentHealth{Name: name, Status: "warning", Detail: strings.Join(warnings, "\n")}
	}
	return componentHealth{Name: name, Status: "ok"}
}

type componentKind int

const (
	sourceComponent componentKind = iota
	modelComponent
)

type componentKey struct {
	agent string
	kind  componentKind
	name  string
}

type recentCallIndex map[componentKey]callHistory

// collectRecentCalls reads the latest conversations that filter selects. Probes alone
// would miss a revoked key, or an HTTP API whose tools are listed from a local file.
func collectRecentCalls(ctx context.Context, store journal.Store, filter audit.Filter) (recentCallIndex, error) {
	filter.Since = time.Now().Add(-recentCallAge)
	heads, _, err := store.List(ctx, journal.Query{User: filter.User, Limit: maxScannedConversations})
	index, countByAgent := recentCallIndex{}, map[string]int{}
	for _, head := range heads {
		if !filter.MatchesConversation(head) || countByAgent[head.Agent] == maxRecentConversations {
			continue
		}
		countByAgent[head.Agent]++
		if state, err := journal.Load(ctx, store, head.ID); err == nil { // it may be damaged, or deleted since
			index.addConversation(state, filter.Since)
		}
	}
	return index, cmp.Or(err, ctx.Err())
}

func (index recentCallIndex) addConversation(state *journal.State, since time.Time) {
	for _, run := range state.Runs {
		for _, record := range state.Records[run.StartRecordIndex:run.EndRecordIndex] {
			if record.At.Before(since) {
				continue
			}
			key, hasFailed := componentKey{agent: state.Agent.Name, kind: modelComponent}, false
			switch e := record.Event.(type) {
			case *journal.ModelReplied:
				key.name = e.Model
			case *journal.ModelFailed:
				key.name, hasFailed = e.Model, !run.IsCancelRequested
			case *journal.CallFinished:
				if e.FromTool || e.Status == journal.Unknown {
					key.kind, key.name, hasFailed = sourceComponent, journal.GetSourceName(state.Call(e.Call).Tool), e.Status != journal.OK
				}
			}
			if key.name != "" {
				index[key] = index[key].addCall(record.At, run.ID, hasFailed)
			}
		}
	}
}

func (h callHistory) addCall(at time.Time, runID string, hasFailed bool) callHistory {
	h.CallCount++
	if hasFailed {
		h.FailureCount++
	}
	if hasFailed && (h.LastFailure == nil || at.After(h.LastFailure.At)) {
		h.LastFailure = &callFailure{at, runID}
	} else if !hasFailed && at.After(h.LastSuccessAt) {
		h.LastSuccessAt = at
	}
	return h
}

// annotateHealth adds its call history to each of components, in place.
func (index recentCallIndex) annotateHealth(agent string, kind componentKind, components []componentHealth) []componentHealth {
	for position := range components {
		health := &components[position]
		health.callHistory = index[componentKey{agent, kind, health.Name}]
		if health.Status != "unavailable" && health.LastFailure != nil && health.LastFailure.At.After(health.LastSuccessAt) {
			health.Status = "failing"
		}
	}
	return components
}
