package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/ollama"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/spec"
)

// modelLoadTimeout limits the wait for Ollama to load a model.
const modelLoadTimeout = 3 * time.Minute

// checkMemory loads only a primary model, which a fallback could evict.
func (r *checkResult) checkMemory(ctx context.Context, m *spec.Model, isPrimary bool) {
	if m.Provider != "ollama" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, modelLoadTimeout)
	defer cancel()
	if warning, err := ollama.CheckMemory(ctx, m, isPrimary); err != nil {
		r.addExternalProblem(!isPrimary, "the model %s cannot be loaded: %s", m, render.TrimModelPrefix(m.String(), err.Error()))
	} else if warning != "" {
		r.addExternalProblem(true, "the model %s: %s", m, warning)
	}
}

// checkWindow warns of each persona of m whose instructions and tools take too much
// of the context window. toolsets is in the order of file.Personas.
func (r *checkResult) checkWindow(file *spec.Agent, toolsets []*policy.Toolset, m *spec.Model, info model.Info) {
	runs := []*journal.Run{{}}
	window := prompt.Window{State: &journal.State{Runs: runs, Branch: runs}, Agent: file, Info: info, MaxOutputTokens: m.MaxOutputTokens, Cache: &prompt.Cache{}}
	for index, persona := range file.ListPersonasWithVariants() {
		if info.ContextWindow == 0 || persona.Model != m && !slices.Contains(persona.Model.Fallbacks, m) {
			continue
		}
		tools := toolsets[index/(1+len(file.Variants))]
		request := &model.Request{Tools: window.SelectTools(tools.Offered, tools.OfferedTokenCount)}
		for _, instructions := range file.ListInstructions(persona) {
			request.System += instructions.JoinLiterals()
		}
		var consequence string
		switch fixedTokens, limit := model.EstimateTokens(request), window.TokenLimit(); {
		case fixedTokens > limit:
			consequence = fmt.Sprintf("every prompt has about %d, instructions included, so runs are likely to fail", fixedTokens)
		case fixedTokens > limit*2/3:
			consequence = fmt.Sprintf("the instructions, tools and reply leave about %d for the conversation", limit-fixedTokens)
		case slices.Contains(request.Tools, prompt.SearchTool):
			consequence = "the model must search for them with " + prompt.SearchTool.Name
		default:
			continue
		}
		r.addExternalProblem(true, "the model %s: its context window of %d tokens is too small for the persona %q, with %s of about %d tokens: %s; raise the window, or allow fewer tools",
			m, info.ContextWindow, persona.Name, render.FormatCount(len(tools.Offered), "tool"), tools.OfferedTokenCount, consequence)
	}
}
