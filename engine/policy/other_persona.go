package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// maxHintedGlobs bounds the `allow` entries that DescribeOtherPersonas lists for one persona.
const maxHintedGlobs = 12

// listOtherPersonas returns the personas that the user could switch to: for an anonymous
// user, all that require a sign-in. A sub-agent's run has none.
func (g Gate) listOtherPersonas() []*spec.Persona {
	user := g.State.LatestRun().User
	switch {
	case len(g.Agent.Personas) < 2 || g.State.Parent != "":
		return nil
	case user.Anonymous:
		return slices.DeleteFunc(slices.Clone(g.Agent.Personas), func(p *spec.Persona) bool { return p.Anonymous })
	}
	return slices.DeleteFunc(g.Agent.ListAvailablePersonas(user), func(p *spec.Persona) bool { return p.Name == g.State.Persona })
}

// denyUnavailableTool denies a call of a tool that the persona lacks. It does not
// reveal the tools of a persona that a signed-in user cannot have.
func (g Gate) denyUnavailableTool(call *journal.Call) *Denial {
	denial := &Denial{Rule: RulePersona, Message: fmt.Sprintf("There is no tool named %.100q.", call.ModelProposal.Name)}
	personas, ids := g.listOtherPersonas(), g.listCandidateToolIDs(call.Tool)
	index := slices.IndexFunc(personas, func(p *spec.Persona) bool { return slices.ContainsFunc(ids, p.Allows) })
	switch {
	case index < 0:
	case g.State.User.Anonymous:
		denial.Remedy, denial.Message = journal.Remedy{SignIn: true}, "The user must sign in to do this."
	default:
		denial.Remedy = journal.Remedy{Persona: personas[index].Name}
		denial.Message = fmt.Sprintf("The user can do this in a new chat, in the role %q.", denial.Remedy.Persona)
	}
	denial.Message += " " + g.formatOfferedTools()
	return denial
}

// listCandidateToolIDs returns the tools outside the current persona that name, an id or an unqualified
// name, could refer to. A source that the run has not listed is assumed to have any name.
func (g Gate) listCandidateToolIDs(name string) (ids []string) {
	current := g.getCurrentPersona()
	for _, source := range g.Agent.Sources {
		id := name
		if !strings.Contains(name, ".") {
			id = source.Name + "." + name
		}
		isListed := slices.ContainsFunc(g.Tools.Tools, func(t *Tool) bool { return t.Source.Name == source.Name })
		if journal.GetSourceName(id) == source.Name && !current.Allows(id) && (!isListed || g.Tools.FindByID(id) != nil) {
			ids = append(ids, id)
		}
	}
	return ids
}

// getCurrentPersona returns a persona with no tools if the agent file no longer has the conversation's.
func (g Gate) getCurrentPersona() *spec.Persona {
	for _, persona := range g.Agent.Personas {
		if persona.Name == g.State.Persona {
			return persona
		}
	}
	return &spec.Persona{}
}

// DescribeOtherPersonas returns instructions on how the user can get the tools that the
// current persona lacks, since a model cannot call a tool that it is not offered. It may be empty.
func (g Gate) DescribeOtherPersonas() string {
	var roles []string
	for _, persona := range g.listOtherPersonas() {
		current := g.getCurrentPersona()
		globs := slices.DeleteFunc(slices.Clone(persona.Allow), func(glob string) bool { return current.Allows(glob) || persona.Deny.Match(glob) })
		if len(globs) > 0 {
			roles = append(roles, fmt.Sprintf("%s (%s)", persona.Name, strings.Join(globs[:min(len(globs), maxHintedGlobs)], ", ")))
		}
	}
	switch {
	case len(roles) == 0:
		return ""
	case g.State.User.Anonymous:
		return "The user is not signed in. If a request needs a tool that you do not have, say that they may need to sign in."
	}
	return "If a request needs a tool that you do not have, the user can start a new chat in another of their roles. Tell them which one: " + strings.Join(roles, "; ") + "."
}
