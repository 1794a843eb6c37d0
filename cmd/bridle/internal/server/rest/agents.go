package rest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/spec"
)

const (
	startersTimeout   = 400 * time.Millisecond // how long listAgents waits for the prompts of sources
	commandsTimeout   = 10 * time.Second
	maxPromptStarters = 6 // so that a source with many prompts does not fill the page
)

type agentSummary struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Starters    []string `json:"starters"`
	Personas    []string `json:"personas"` // the default first
	Scripted    bool     `json:"scripted"`

	SourceTitles map[string]string `json:"source_titles,omitempty"` // by source name
}

func (h handler) listAgents(r *httpapi.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), startersTimeout)
	defer cancel()
	var summaries []*agentSummary
	var wg sync.WaitGroup
	for _, agent := range h.Agents() {
		personas := agent.ListPersonas(r.User, r.GetQuery("workspace"))
		if len(personas) == 0 {
			continue
		}
		summary := &agentSummary{Name: agent.Spec.Name, Description: agent.Spec.Description, Scripted: personas[0].Model.Provider == "script"}
		for _, persona := range personas {
			summary.Personas = append(summary.Personas, persona.Name)
		}
		summary.SourceTitles = listSourceTitles(agent.Spec, personas)
		summaries = append(summaries, summary)
		wg.Go(func() { summary.Starters = h.listStarters(ctx, r, agent) })
	}
	wg.Wait()
	if r.Unauthenticated && len(summaries) == 0 {
		return httpapi.ErrUnauthenticated
	}
	return httpapi.WriteList(r, summaries, "", nil)
}

// listSourceTitles returns the `title` of each source that one of personas may have to connect to.
func listSourceTitles(agent *spec.Agent, personas []*spec.Persona) map[string]string {
	titles := map[string]string{}
	for _, source := range agent.Sources {
		isUsed := slices.ContainsFunc(personas, func(p *spec.Persona) bool { return policy.CanUseSource(p, source.Name) })
		if source.Title != "" && (isUsed || agent.HasLookupIn(source.Name)) {
			titles[source.Name] = source.Title
		}
	}
	return titles
}

// listStarters returns the starters of the agent file, and then the commands that need no argument.
func (h handler) listStarters(ctx context.Context, r *httpapi.Request, agent httpapi.Agent) []string {
	starters := append([]string{}, agent.Spec.Starters...)
	commands, _ := h.fetchCommands(ctx, r, agent) // none for a caller who has not chosen a workspace
	commands = slices.DeleteFunc(commands, func(c engine.Command) bool { return !c.NeedsNoArguments() })
	for _, command := range commands[:min(len(commands), maxPromptStarters)] {
		starters = append(starters, "/"+command.Name)
	}
	return starters
}

func (h handler) listCommands(r *httpapi.Request) error {
	agent, err := r.SelectAgent(r.PathValue("agent"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), commandsTimeout)
	defer cancel()
	commands, err := h.fetchCommands(ctx, r, agent)
	return httpapi.WriteList(r, commands, "", err)
}

func (h handler) fetchCommands(ctx context.Context, r *httpapi.Request, agent httpapi.Agent) ([]engine.Command, error) {
	user := r.User
	user.Workspace = cmp.Or(r.GetQuery("workspace"), user.Workspace)
	if r.Unauthenticated {
		user.ID = engine.PendingAnonymousID
	}
	return h.Engine.Commands(ctx, engine.ConversationParams{Agent: agent.Ref, Persona: r.GetQuery("persona"), User: user}, r.Token)
}
