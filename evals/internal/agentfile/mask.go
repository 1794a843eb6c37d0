package agentfile

import (
	"slices"

	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

// NewArchive returns the Archive for the recordings and exports of agents, or nil if none has a
// `mask`. The values in their files and in otherTexts are public, and are restored exactly.
func NewArchive(agents []*spec.Agent, otherTexts ...string) *mask.Archive {
	if !slices.ContainsFunc(agents, func(agent *spec.Agent) bool { return len(agent.Mask) > 0 }) {
		return nil
	}
	var rules mask.Rules
	for _, agent := range agents {
		source, _ := yamlfile.Read(agent.Path) // if it has since been removed, fewer values are public
		rules = append(rules, agent.Mask...)
		otherTexts = slices.Concat(otherTexts, []string{string(source)}, agent.ListStaticInstructions(agent.ListPersonasWithVariants()...))
	}
	return mask.NewArchive(rules, otherTexts...)
}
