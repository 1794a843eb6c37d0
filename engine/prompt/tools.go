package prompt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/textmatch"
)

const (
	maxAlwaysOfferedTools = 16 // up to this many are offered without a search
	maxSearchResults      = 5
)

// SearchTool is the built-in search tool that is offered when there are too many tools.
var SearchTool = &model.Tool{
	ID: "find_tools", Name: "find_tools",
	Description: "You have many more tools than are listed. Search them by keywords, and the best matches become available to call. " +
		"Search before you say that you cannot do something.",
	Schema: []byte(`{"type":"object","properties":{"query":{"type":"string","minLength":1,"maxLength":500,"description":"What you need to do, in a few keywords"}},` +
		`"required":["query"],"additionalProperties":false}`),
}

// SelectTools returns the tools to offer the model: all, whose definitions cost tokens,
// or, if that is over a third of the window, SearchTool and those that were
// recently found or called. Recall is added once there is something for it to read.
func (w Window) SelectTools(all []*model.Tool, tokens int) []*model.Tool {
	needsAttachments := w.omitsAttachmentText() && !w.Info.NoTools && !w.State.LatestRun().Input.NoTools
	if len(all) == 0 && !needsAttachments {
		return nil
	}
	var recall []*model.Tool
	if needsAttachments || w.needsRecall() {
		recall = append(recall, RecallTool)
	}
	if len(all) <= maxAlwaysOfferedTools || tokens <= w.contextTokens()/3 {
		return append(slices.Clip(all), recall...)
	}
	loaded, remainingTokens := map[string]bool{}, w.contextTokens()/5
	byID := make(map[string]*model.Tool, len(all))
	for _, t := range all {
		byID[t.ID] = t
	}
	for id := range w.iterateUsedTools {
		if t := byID[id]; t != nil && !loaded[id] {
			remainingTokens -= model.EstimateTokens(&model.Request{Tools: []*model.Tool{t}})
			if remainingTokens < 0 && len(loaded) > 0 {
				break
			}
			loaded[id] = true
		}
	}
	offered := append([]*model.Tool{SearchTool}, recall...)
	for _, t := range all {
		if loaded[t.ID] {
			offered = append(offered, t)
		}
	}
	return offered
}

// iterateUsedTools yields the tools that the latest calls found or used, the newest first.
func (w Window) iterateUsedTools(yield func(string) bool) {
	remainingCalls := 200
	for _, run := range slices.Backward(w.State.Branch[max(len(w.State.Branch)-remainingCalls, 0):]) {
		for _, call := range slices.Backward(run.Calls) {
			ids := []string{call.Tool}
			if call.Tool == SearchTool.ID {
				_ = json.Unmarshal(call.Result.Data, &ids) // a failed search found none
			}
			remainingCalls--
			if remainingCalls < 0 || slices.ContainsFunc(ids, func(id string) bool { return !yield(id) }) {
				return
			}
		}
	}
}

// SearchTools ranks all by the words that each shares with query. Rare words, and words
// of a tool's name, have more weight.
func SearchTools(all []*model.Tool, query string) journal.Result {
	names, descriptions := make([][]string, len(all)), make([][]string, len(all))
	for i, t := range all {
		names[i], descriptions[i] = extractKeywords(t.ID), extractKeywords(t.Description)
	}
	scores := map[*model.Tool]float64{}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(extractKeywords(query)))) {
		hits := map[*model.Tool]float64{}
		for i, t := range all {
			if slices.Contains(names[i], word) {
				hits[t] = 2 + 1/float64(len(names[i]))
			} else if slices.Contains(descriptions[i], word) {
				hits[t] = 1
			}
		}
		for t, weight := range hits {
			scores[t] += weight * math.Log(1+float64(len(all))/float64(len(hits)))
		}
	}
	found := slices.DeleteFunc(slices.Clone(all), func(t *model.Tool) bool { return scores[t] == 0 })
	if len(found) == 0 {
		var some []string
		for i := 0; i < len(all); i += len(all)/20 + 1 {
			some = append(some, all[i].Name)
		}
		return journal.Result{Text: fmt.Sprintf("No tool matches; try other words. Some of the %d tools: %s.", len(all), strings.Join(some, ", "))}
	}
	slices.SortStableFunc(found, func(a, b *model.Tool) int { return cmp.Compare(scores[b], scores[a]) })
	text, ids := "You can now call:", []any{}
	for _, t := range found[:min(len(found), maxSearchResults)] {
		text, ids = text+"\n"+t.Name+": "+clip.Truncate(strings.Join(strings.Fields(t.Description), " "), 120), append(ids, t.ID)
	}
	return journal.Result{Text: text, Data: []byte(encodeJSON(ids))}
}

// extractKeywords splits prose, snake_case and camelCase, and drops plural endings.
func extractKeywords(text string) (list []string) {
	for _, word := range textmatch.SplitWords(text, isWordRune) {
		if stem, ok := strings.CutSuffix(word, "ies"); ok {
			word = stem + "y"
		}
		list = append(list, cmp.Or(strings.TrimRight(word, "es"), word))
	}
	return list
}
