package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/spec"
)

// loadedAgent is an agent file with its real sources and models: the agent under
// test, a sub-agent, the judge or the simulated user.
type loadedAgent struct {
	*agentfile.File
	fastPollSpec *spec.Agent // Spec for stubbed or replayed tools, which respond immediately
	withSources  *engine.Agent
	loadModels   func() (*engine.Agent, error) // lazy, because a script needs no model
}

func newLoadedAgent(file *agentfile.File, opts Options) (*loadedAgent, error) {
	sources, models := spec.Agent{Path: file.Spec.Path, Sources: file.Spec.Sources}, *file.Spec
	models.Sources = nil
	withSources, err := loader.BuildAgent(&sources, loader.Options{Version: opts.Version, OAuthTokens: opts.OAuthTokens})
	return &loadedAgent{file, withShortPollIntervals(file.Spec), withSources, sync.OnceValues(func() (*engine.Agent, error) {
		if err := file.CheckModelVariables(); err != nil {
			return nil, err
		}
		return loader.BuildAgent(&models, loader.Options{Queues: opts.modelQueues})
	})}, err
}

// withShortPollIntervals returns a copy of agent with short `poll` and `reconcile` intervals and timeouts.
func withShortPollIntervals(agent *spec.Agent) *spec.Agent {
	const interval, timeout = 10 * time.Millisecond, 2 * time.Second
	clone := *agent
	clone.Calls = slices.Clone(agent.Calls)
	for i := range clone.Calls {
		rule := &clone.Calls[i]
		if rule.Poll != nil {
			rule.Poll = new(*rule.Poll)
			rule.Poll.Every, rule.Poll.For = interval, timeout
		}
		if rule.Reconcile != nil {
			rule.Reconcile = new(*rule.Reconcile)
			rule.Reconcile.Every, rule.Reconcile.For = interval, timeout
		}
	}
	return &clone
}

// isInternalSource reports whether source runs inside Bridle, and so needs no stub
// or recording: memory uses the scenario's store, and a sub-agent's own calls are
// intercepted.
func isInternalSource(source *spec.Source) bool {
	return source.Agent != nil || source.Builtin == spec.MemoryBuiltin
}
