package prompt

import (
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

// isLoadedSkill reports whether the result of call is a skill's instructions or
// one of its Markdown files, which are never digested. One that could not fit the
// window is treated as any other result, so that recall can still read it.
func (w Window) isLoadedSkill(call *journal.Call) bool {
	name := journal.GetSourceName(call.Tool)
	toolName := strings.TrimPrefix(call.Tool[len(name):], ".")
	isMarkdownFile := toolName == spec.ReadSkillFileTool && strings.Contains(strings.ToLower(call.ModelProposal.Args), `.md"`)
	if call.Status != journal.OK || toolName != spec.LoadSkillTool && !isMarkdownFile {
		return false
	}
	source := w.Agent.Source(name)
	return source != nil && source.Skills != nil && model.EstimateText(call.Result.Text) <= w.TokenLimit()*3/4
}

// buildDroppedSkills returns the calls that loaded skills in the turns that cut
// drops, with their results: each skill once, and the latest ones that fit half
// of TokenLimit.
func (w Window) buildDroppedSkills(cut journal.CompactionBoundary) (messages []model.Message) {
	if !slices.ContainsFunc(w.Agent.Sources, func(source *spec.Source) bool { return source.Skills != nil }) {
		return nil
	}
	tokensLeft, seen := w.TokenLimit()/2, map[string]bool{}
	for _, run := range slices.Backward(w.State.Branch) {
		for i, turn := range slices.Backward(run.Turns[:min(max(cut.Dropped-run.FirstTurn, 0), len(run.Turns))]) {
			for _, call := range slices.Backward(turn.Calls) {
				if seen[call.Result.Text] || !w.isLoadedSkill(call) {
					continue
				}
				seen[call.Result.Text] = true
				tokens := model.EstimateText(call.Result.Text)
				if tokens > tokensLeft {
					continue
				}
				tokensLeft -= tokens
				part := w.maskReply(turn.Reply)[slices.IndexFunc(turn.Reply.Parts, func(p model.Part) bool { return p.Call == call.ModelProposal })]
				result := w.renderResult(locatedCall{call, run, run.FirstTurn + i}, &CompactionPlan{Boundary: cut})
				messages = slices.Insert(messages, 0,
					model.Message{Role: model.Assistant, Parts: []model.Part{part}, From: turn.Reply.Model},
					model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: result}}})
			}
		}
	}
	return messages
}
