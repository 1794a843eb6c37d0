package runner

import (
	"context"
	"errors"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

var errCrashed = errors.New("the process has crashed")

// process is one engine instance. After crash, none of its calls reaches the
// store, a tool or a model, and its uncommitted state is lost.
type process struct {
	*engine.Engine
	lifetime  context.Context
	crash     func()
	restarted bool // it replaces a crashed process
}

func (sr *ScenarioRun) startProcess(ctx context.Context) {
	lifetime, cancel := context.WithCancelCause(ctx)
	proc := &process{lifetime: lifetime, crash: func() { cancel(errCrashed) }, restarted: sr.process != nil}
	agents := map[string]*engine.Agent{}
	for _, loaded := range sr.agents {
		agents[loaded.Spec.Path] = sr.interceptAgent(loaded, proc)
	}
	if sr.judge != nil {
		agents[judgePath] = sr.interceptAgent(sr.judge, proc)
	}
	if sr.simulator != nil {
		agents[simulatorPath] = sr.interceptAgent(sr.simulator, proc)
	}
	proc.Engine = engine.New(engine.Options{
		Store: crashableStore{sr.store, lifetime},
		Agents: func(ref journal.AgentRef) (*engine.Agent, error) {
			if agent := agents[ref.Path]; agent != nil {
				return agent, nil
			}
			return nil, engine.ErrNoAgent
		},
	})
	sr.process = proc
}

// interceptAgent returns loaded with an interceptor for each source and model.
func (sr *ScenarioRun) interceptAgent(loaded *loadedAgent, proc *process) *engine.Agent {
	agent := &engine.Agent{Spec: loaded.fastPollSpec, Sources: map[string]tool.Source{}, Models: map[*spec.Model]model.Provider{}}
	for _, s := range loaded.Spec.Sources {
		agent.Sources[s.Name] = &toolInterceptor{ScenarioRun: sr, process: proc, spec: s}
		if !sr.opts.Replay && !replacesSource(sr.scenario, s) && !isInternalSource(s) {
			agent.Spec = loaded.Spec // a real server needs the configured intervals
		}
	}
	if sr.scenario.Now != "" {
		agent.Spec = new(*agent.Spec)
		agent.Spec.FixedTime = sr.scenario.ResolveNow(sr.Agent.Spec)
	}
	for _, m := range loaded.Spec.Models() {
		agent.Models[m] = &modelInterceptor{ScenarioRun: sr, process: proc, owner: loaded, spec: m}
	}
	isScripted := loaded == sr.Agent && !sr.replacesScripts() && sr.scenario.HasScript() && sr.scenario.Simulation == nil
	if !isScripted && !sr.opts.Replay {
		if live, err := loaded.loadModels(); err == nil { // the interceptor reports an error
			agent.Queues = live.Queues
		}
	}
	return agent
}

func (proc *process) stopEngine() {
	proc.crash()
	proc.Shutdown(proc.lifetime)
}

// waitUntilSettled blocks until the run finishes or pauses, restarting the engine after each crash.
func (sr *ScenarioRun) waitUntilSettled(ctx context.Context) error {
	for id := sr.run.ID; ; {
		run, err := sr.process.Wait(sr.process.lifetime, id)
		if !errors.Is(context.Cause(sr.process.lifetime), errCrashed) {
			if err == nil {
				sr.run = run
			}
			return err
		}
		sr.process.stopEngine()
		sr.startProcess(ctx)
		if err := sr.process.Resume(ctx, id); err != nil {
			return err
		}
	}
}

type crashableStore struct {
	journal.Store
	lifetime context.Context
}

func (s crashableStore) Append(ctx context.Context, c journal.Commit) error {
	if s.lifetime.Err() != nil {
		return errCrashed
	}
	return s.Store.Append(ctx, c)
}
