package runner

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/spec"
)

// loadAuxiliaryAgent returns the judge or the simulated user: an agent with no tools, whose model calls are
// retried, priced and metered like any others. name is also its flag. Its model is override, else
// configured, else the agent file's. An override takes its endpoint from one of the other two.
func (e *Environment) loadAuxiliaryAgent(name, instructions string, configured *evalfile.Model, override string, env map[string]string) (*loadedAgent, error) {
	configured = cmp.Or(configured, &evalfile.Model{Key: e.File.Agent})
	path, raw, modelName := e.File.Path, configured.Raw, override
	if short, isShort := raw.(string); isShort && getProvider(short) == "compatible" { // it is invalid without an endpoint
		modelName = cmp.Or(override, short)
	}
	if ownName, _ := agentfile.AsObject(raw)["name"].(string); raw == nil || modelName != "" && getProvider(ownName) != getProvider(modelName) {
		path, raw = e.Agent.Spec.Path, withoutGenerationSettings(e.Agent.Raw["model"])
	}
	document := map[string]any{"name": name, "instructions": instructions}
	if raw != nil {
		document["model"] = raw
	}
	file, err := agentfile.Parse(path, []byte(textutil.EncodeJSON(document)), modelName, env)
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		for i, problem := range problems {
			problems[i] = configured.Key.NewProblem(problem.Message, problem.Fix)
			if override != "" {
				problems[i] = spec.Problem{File: "--" + name, Message: problem.Message, Fix: problem.Fix}
			}
		}
	}
	if err != nil {
		return nil, err
	}
	file.Spec.Mask = e.mergedSpec.Mask
	return newLoadedAgent(file, e.opts)
}

func getProvider(modelName string) string {
	provider, _, _ := strings.Cut(modelName, "/")
	return strings.ToLower(provider)
}

// withoutGenerationSettings returns an agent file's `model` without the keys that are tuned to that agent's task.
func withoutGenerationSettings(raw any) any {
	settings := maps.Clone(agentfile.AsObject(raw))
	if settings == nil {
		return raw
	}
	for _, key := range []string{"temperature", "max_output_tokens", "reasoning"} {
		delete(settings, key)
	}
	return settings
}
