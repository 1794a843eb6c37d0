package policy_test

import (
	"slices"
	"testing"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
)

func TestReadWithoutAnOpenWorldHintWaitsAfterAnotherSource(t *testing.T) {
	for keys, expected := range map[string][]string{
		"":                     {"s.open", "s.unhinted"},
		"open_world: []":       nil,
		"open_world: [closed]": {"s.closed", "s.open"},
	} {
		g := newGate(t, keys, "", tool.Tool{Name: "closed", ReadOnly: true},
			tool.Tool{Name: "open", ReadOnly: true, OpenWorld: true}, tool.Tool{Name: "unhinted", ReadOnly: true, OpenWorldByDefault: true})
		var waiting []string
		for _, listed := range g.Tools.Tools {
			if g.CheckCall(&journal.Call{Tool: listed.ID, ModelProposal: &model.Call{}, SourcesRead: []string{"other"}}).RequiresApproval() {
				waiting = append(waiting, listed.ID)
			}
		}
		if !slices.Equal(waiting, expected) {
			t.Errorf("with {%s}, %v wait, expected %v", keys, waiting, expected)
		}
	}
}
