package journal

import (
	"slices"

	"github.com/bridle/bridle/engine/model"
)

// ClientHistoryMessage is a message that a client supplied as history. It is
// included in the prompt, taints the conversation, and is ignored by `said`.
type ClientHistoryMessage struct {
	Assistant bool          `json:"assistant,omitempty"`
	Text      string        `json:"text,omitempty"`
	Images    []model.Image `json:"images,omitempty"` // see Input.Images
	Files     []File        `json:"files,omitempty"`
}

// ListToolsWithDuplicateRisk returns the tools whose next write may repeat an earlier one,
// as when a client regenerates a reply. A tool stays in the list until the end of
// the run in which it next succeeds.
func (s *State) ListToolsWithDuplicateRisk() (tools []string) {
	for _, run := range s.Runs {
		tools = appendUnique(tools, run.Input.RepeatedTools...)
		if len(tools) == 0 || run == s.LatestRun() {
			continue
		}
		for _, call := range run.Calls {
			tools = slices.DeleteFunc(tools, func(tool string) bool { return call.Tool == tool && call.Status == OK })
		}
	}
	return tools
}
