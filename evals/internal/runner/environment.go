package runner

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/recording"
	"github.com/bridle/bridle/internal/suggest"
	"github.com/bridle/bridle/spec"
)

// Environment is an eval file's agent, and the resources that its scenarios share.
type Environment struct {
	opts         Options
	File         *evalfile.File
	candidate    Candidate // as given, or as recorded
	attemptIndex int

	Agent      *loadedAgent
	agents     []*loadedAgent // the agent, then its sub-agents
	mergedSpec *spec.Agent    // the sources, rules and secrets of all agents
	judge      *loadedAgent
	simulator  *loadedAgent // nil unless a scenario has `simulate`

	recording  *recording.Recording // nil unless recording or replaying
	stopServer func()               // stops the server that the file starts
}

// OpenEnvironment loads the agents of file and starts its server.
func OpenEnvironment(ctx context.Context, file *evalfile.File, candidate Candidate, opts Options) (*Environment, error) {
	e := &Environment{opts: opts, File: file, candidate: candidate, stopServer: func() {}, mergedSpec: &spec.Agent{}}
	if err := e.loadResources(ctx); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Environment) loadResources(ctx context.Context) (err error) {
	if _, err := os.Stat(e.File.Agent.Text); err != nil {
		return spec.Problems{e.File.Agent.NewProblem("agent file "+e.File.Agent.Text+" was not found", "the path is relative to this file's directory")}
	}
	env := map[string]string{}
	maps.Copy(env, e.File.Env)
	switch start := e.File.Start; {
	case e.opts.Replay:
		if e.recording, err = recording.Load(e.File); err != nil {
			return err
		}
		e.candidate, e.opts.Judge, e.opts.Simulator = Candidate{e.recording.Model, e.recording.Variant}, e.recording.Judge, e.recording.Simulator
	case start != nil:
		if env[start.Variable], err = e.startServer(ctx); err != nil {
			return err
		}
	}
	if e.opts.Record {
		e.recording = recording.New(recording.Flags{Model: e.candidate.Model, Variant: e.candidate.Variant, Judge: e.opts.Judge, Simulator: e.opts.Simulator})
	}
	if err := e.loadAgentTree(e.File.Agent.Text, e.candidate.Model, env); err != nil {
		return err
	}
	e.Agent = e.agents[0]
	if e.recording != nil {
		var agents []*spec.Agent
		for _, loaded := range e.agents {
			agents = append(agents, loaded.Spec)
		}
		e.recording.Archive = agentfile.NewArchive(agents, e.File.Scalars...)
	}
	if e.replacesScripts() && !e.opts.Replay {
		if _, err := e.Agent.loadModels(); err != nil {
			return err
		}
	}
	if e.judge, err = e.loadJudge(env); err != nil {
		return err
	}
	e.simulator, err = e.loadSimulator(env)
	return err
}

// validateVariants checks that the agent of each file has each of variants, before any is paid for.
func validateVariants(files []*evalfile.File, variants []string) error {
	if len(variants) == 0 {
		return nil
	}
	for _, file := range files {
		agent, err := agentfile.Load(file.Agent.Text, "", file.Env)
		if err != nil {
			continue // OpenEnvironment reports it
		}
		known := agent.Spec.ListVariantNames()
		for _, variant := range variants {
			if variant != spec.DefaultVariant && !slices.Contains(known, variant) {
				fix := "add it to `variants` in " + file.Agent.Text
				if known != nil {
					fix = suggest.FormatFix(variant, known, "variants")
				}
				return spec.Problems{file.Agent.NewProblem("the agent has no variant `"+variant+"`", fix)}
			}
		}
	}
	return nil
}

func (e *Environment) replacesScripts() bool { return e.candidate != Candidate{} }

func (e *Environment) skipsScenario(s *evalfile.Scenario) bool {
	return s.ScriptOnly && e.replacesScripts()
}

// replacesSource reports whether scenario takes the tools of source from its stubs alone.
func replacesSource(scenario *evalfile.Scenario, source *spec.Source) bool {
	return scenario.Offline && !isInternalSource(source) || scenario.Stubs.ReplacesSource(source.Name)
}

// loadAgentTree loads the agent at path and, recursively, its sub-agents.
func (e *Environment) loadAgentTree(path, model string, env map[string]string) error {
	file, err := agentfile.Load(path, model, env)
	if err != nil {
		return err
	}
	loaded, err := newLoadedAgent(file, e.opts)
	if err != nil {
		return err
	}
	agent, merged := loaded.Spec, e.mergedSpec
	e.agents, merged.Secrets, merged.Sources = append(e.agents, loaded), append(merged.Secrets, agent.Secrets...), append(merged.Sources, agent.Sources...)
	merged.Personas, merged.Guards = append(merged.Personas, agent.Personas...), append(merged.Guards, agent.Guards...)
	merged.Mask = append(merged.Mask, agent.Mask...)
	merged.Approvals, merged.Calls = append(merged.Approvals, agent.Approvals...), append(merged.Calls, agent.Calls...)
	merged.Quotas = append(merged.Quotas, agent.Quotas...)
	for _, source := range agent.Sources {
		if source.Agent != nil && !slices.ContainsFunc(e.agents, func(loaded *loadedAgent) bool { return loaded.Spec.Path == source.Agent.Path }) {
			if err := e.loadAgentTree(source.Agent.Path, "", env); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close stops the sources and the server.
func (e *Environment) Close() {
	for _, c := range e.agents {
		_ = loader.CloseAgent(c.withSources) // a shutdown error does not affect the results
	}
	e.stopServer()
}

// getModelLabel returns the name under which reports group scenario.
func (e *Environment) getModelLabel(scenario *evalfile.Scenario) string {
	name := "script"
	if !scenario.HasScript() || scenario.Simulation != nil || e.replacesScripts() {
		name = e.Agent.Spec.Model.String()
	}
	for _, variant := range e.Agent.Spec.Variants {
		if variant.Name == e.candidate.Variant && variant.Model != nil {
			name = variant.Model.String()
		}
	}
	name = cmp.Or(e.candidate.Model, name)
	if e.opts.Replay {
		return name + " (replayed)"
	}
	return name
}

// ListTools returns the live or recorded tools of source for caller, ignoring stubs.
func (e *Environment) ListTools(ctx context.Context, source *spec.Source, caller tool.Caller) (*tool.Listing, error) {
	owner, name := e.findSourceOwner(source), source.Name
	if owner != e.Agent {
		name = owner.Spec.Name + "/" + name
	}
	if e.opts.Replay && !isInternalSource(source) {
		return e.recording.ReplayListing(name, caller.User)
	}
	if err := owner.CheckSourceVariables(source.Name); err != nil {
		return nil, err
	}
	listing, err := owner.withSources.Sources[source.Name].List(ctx, caller)
	if e.opts.Record && !isInternalSource(source) {
		e.recording.RecordListing(name, caller.User, listing, err, e.mergedSpec.Secrets)
	}
	return listing, err
}

func (e *Environment) findSourceOwner(source *spec.Source) *loadedAgent {
	return e.agents[slices.IndexFunc(e.agents, func(c *loadedAgent) bool { return slices.Contains(c.Spec.Sources, source) })]
}
