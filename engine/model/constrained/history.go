package constrained

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// history is a conversation, divided by who wrote each part. The turn begins at the user's latest message.
type history struct {
	instructions   string
	userTexts      []string
	earlierResults []string // successful, before the turn
	previousAnswer string   // the model's latest text before the turn
	calls          []turnCall

	user          *source // the user's messages
	isEnglish     bool    // of those
	latestMessage *source // the user's
	conversation  *source // the user's messages and the results
	callText      *source // the names and arguments of calls
}

// turnCall is a call of the turn, and its result.
type turnCall struct {
	*model.Call
	result *model.Result
}

func newHistory(instructions string, messages []model.Message, tools []*model.Tool) *history {
	h := &history{instructions: instructions}
	var answer string
	for i, m := range messages {
		switch m.Role {
		case model.User:
			for _, call := range h.calls {
				if !call.result.Failed {
					h.earlierResults = append(h.earlierResults, flattenResult(call.result.Text))
				}
			}
			h.userTexts, h.previousAnswer, h.calls = append(h.userTexts, model.JoinText(m.Parts)), answer, nil
		case model.Assistant:
			if text := model.JoinText(m.Parts); text != "" {
				answer = text
			}
		case model.ToolResults:
			calls := slices.DeleteFunc(slices.Clone(messages[max(i-1, 0)].Parts), func(p model.Part) bool { return p.Call == nil })
			for j := range min(len(calls), len(m.Parts)) {
				h.calls = append(h.calls, turnCall{calls[j].Call, m.Parts[j].Result})
			}
		}
	}
	var callTexts, results, toolNames []string
	for _, call := range h.calls {
		callTexts, results = append(callTexts, call.Name, call.Args), append(results, call.result.Text)
	}
	for _, t := range tools {
		toolNames = append(toolNames, t.Name, joinNames(parseParameters(t.Schema).properties))
	}
	h.user, h.latestMessage, h.callText = newSource(h.userTexts...), newSource(h.getLatestText()), newSource(callTexts...)
	h.conversation, h.isEnglish = newSource(slices.Concat(h.userTexts, h.earlierResults, results)...), h.user.isEnglish(newSource(toolNames...))
	return h
}

func (h *history) getLatestText() string {
	return strings.Join(h.userTexts[max(len(h.userTexts)-1, 0):], "")
}

// flattenResult returns the keys and values of a JSON result as prose, since `[101,102]` would read as one number.
func flattenResult(result string) string {
	if !jsontext.Value(result).IsValid() {
		return result
	}
	var b strings.Builder
	for decoder := jsontext.NewDecoder(strings.NewReader(result)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return b.String()
		}
		b.WriteString(token.String() + "; ")
	}
}

// countSharedWords returns how many keywords of text are in the name, the description, or the parameters' names and choices of t.
func countSharedWords(text *source, t *model.Tool) (count int) {
	texts := []string{t.Name, t.Description}
	for _, p := range parseParameters(t.Schema).properties {
		texts = append(append(texts, p.name), p.listChoices()...)
	}
	definition := newSource(texts...)
	for _, word := range text.words {
		if len(word) > 2 && !slices.Contains(stopWords, word) && !slices.Contains(englishWords, word) && definition.hasWord(word) {
			count++
		}
	}
	return count
}

// describesTool reports whether the user's latest message shares several words with the definition of t, and has no negation.
func (h *history) describesTool(t *model.Tool) bool {
	return countSharedWords(h.latestMessage, t) >= minDescribingWords && !h.latestMessage.hasNegation()
}

// listBetterMatches returns the candidates that the user's latest message describes clearly better than it does t.
func (h *history) listBetterMatches(t *model.Tool, candidates []*model.Tool) []*model.Tool {
	minCount := max(minDescribingWords, countSharedWords(h.latestMessage, t)+2)
	return slices.DeleteFunc(slices.Clone(candidates), func(other *model.Tool) bool { return countSharedWords(h.latestMessage, other) < minCount })
}

// isUnrelated reports whether the user has written nothing about t.
func (h *history) isUnrelated(t *model.Tool) bool {
	return h.isEnglish && countSharedWords(h.user, t) == 0
}

// listCalls returns the turn's calls of t.
func (h *history) listCalls(t *model.Tool) []turnCall {
	return slices.DeleteFunc(slices.Clone(h.calls), func(call turnCall) bool { return call.Name != t.Name })
}

func (h *history) hasCalled(t *model.Tool) bool { return len(h.listCalls(t)) > 0 }

func (h *history) hasJustFailed() bool {
	return len(h.calls) > 0 && h.calls[len(h.calls)-1].result.Failed
}

func (h *history) countFailures(t *model.Tool) int {
	return len(slices.DeleteFunc(h.listCalls(t), func(call turnCall) bool { return !call.result.Failed }))
}

// hasActed reports whether the turn has a call that did more than make other tools
// available, as a tool search does, or a sign-in, whose tool is then no longer offered.
func (h *history) hasActed(offered []*model.Tool) bool {
	return slices.ContainsFunc(offered, func(t *model.Tool) bool { return t.ID != prompt.SearchTool.ID && h.hasCalled(t) })
}

// isDuplicate reports whether the turn already has this call. Writes that differ only
// in optional arguments count as the same, so that a rejected one is not proposed again.
func (h *history) isDuplicate(t *model.Tool, args *arguments) bool {
	return slices.ContainsFunc(h.listCalls(t), func(call turnCall) bool {
		parsed, _ := jsonvalue.Parse([]byte(call.Args))
		earlier, _ := parsed.(map[string]any)
		if !t.Write {
			return encodeJSON(earlier) == encodeJSON(args.values)
		}
		return !slices.ContainsFunc(args.root.properties, func(p *parameter) bool {
			return p.isRequired && encodeJSON(earlier[p.name]) != encodeJSON(args.values[p.name])
		})
	})
}

// answersQuestion reports whether the user's latest message replies to a question, and is no refusal.
func (h *history) answersQuestion() bool {
	return strings.HasSuffix(strings.TrimSpace(h.previousAnswer), "?") && !h.latestMessage.hasNegation()
}

// namesTool reports whether the user's latest message asks for t by any word of its name.
func (h *history) namesTool(t *model.Tool) bool { return h.hasUnusedWord(t, listKeywords(t.Name)) }

// namesAction is namesTool for the name's first word, which is usually its verb.
func (h *history) namesAction(t *model.Tool) bool {
	words := splitWords(t.Name)
	return h.hasUnusedWord(t, listKeywords(strings.Join(words[:min(len(words), 1)], "")))
}

// hasUnusedWord reports whether the user's latest message has one of words that the turn's
// calls do not account for. A message with a negation does not ask for a write.
func (h *history) hasUnusedWord(t *model.Tool, words []string) bool {
	return (!t.Write || !h.latestMessage.hasNegation()) && slices.ContainsFunc(words, func(word string) bool {
		return h.latestMessage.hasWord(word) && !h.callText.hasWord(word)
	})
}

// canLookUp reports whether lookup is a new read that may find the missing identifiers of t:
// it needs no identifier itself, and its name or description mentions the same kind of record.
func (h *history) canLookUp(lookup, t *model.Tool, missing []*parameter) bool {
	needsIdentifier := slices.ContainsFunc(parseParameters(lookup.Schema).properties, func(p *parameter) bool { return p.isRequired && p.isIdentifier() })
	if lookup.Write || needsIdentifier || h.hasCalled(lookup) {
		return false
	}
	return slices.ContainsFunc(listKeywords(t.Name+" "+joinNames(missing)), newSource(lookup.Name+" "+lookup.Description).hasWord)
}
