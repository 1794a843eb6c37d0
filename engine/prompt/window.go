// Package prompt turns a journal into the prompt that a model sees.
//
// The journal keeps every result whole, and so does the prompt while that fits
// and costs little. A prompt only grows at its end, so that providers can cache
// it, until a compaction replaces a batch of results with digests, or the oldest
// rounds with a summary. The built-in tool `recall` reads what was replaced.
package prompt

import (
	"cmp"
	"slices"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

const (
	defaultContextTokens = 128_000 // the context window of a model that states none
	defaultInlineBytes   = 64 << 10
)

// Window is one model's view of a conversation.
type Window struct {
	State           *journal.State
	Agent           *spec.Agent
	Info            model.Info
	MaxOutputTokens int // max_output_tokens, or 0
	Cache           *Cache
	AttachmentTexts map[string]string // by blob; see ListRequiredTexts
}

func (w Window) contextTokens() int { return cmp.Or(w.Info.ContextWindow, defaultContextTokens) }

// inlineBytes is the size in bytes up to which a new result is shown whole: by
// default, no more than about a third of the window.
func (w Window) inlineBytes() int {
	return cmp.Or(w.Agent.Context.Inline, min(defaultInlineBytes, w.contextTokens()*3/4))
}

// round is one turn as messages: the user's, or a reply and its results.
type round struct {
	turn     int // from the conversation's start
	opensRun bool
	pinned   bool // it is part of the current request, and is never dropped
	messages []model.Message
}

// BuildMessages returns the conversation so far, queued messages included. Every
// call is followed by exactly one result.
func (w Window) BuildMessages() []model.Message {
	plan := &CompactionPlan{Boundary: w.State.Compaction}
	return w.joinRounds(plan.Boundary, w.buildRounds(plan))
}

func (w Window) joinRounds(cut journal.CompactionBoundary, rounds []round) []model.Message {
	messages := w.buildPreamble(cut)
	messages = slices.Grow(messages, 2*len(rounds))
	for _, r := range rounds {
		messages = append(messages, r.messages...)
	}
	return messages
}

// buildPreamble returns the messages that replace the turns that cut drops:
// their summary, and the skills that they loaded. Roles alternate, as some
// models require.
func (w Window) buildPreamble(cut journal.CompactionBoundary) []model.Message {
	if cut.Dropped == 0 {
		return nil
	}
	return slices.Concat([]model.Message{newTextMessage(model.User, formatSummaryNote(w.maskText(cut.Summary))+w.listDroppedAttachments(cut))}, w.buildDroppedSkills(cut), []model.Message{newTextMessage(model.Assistant, "Understood.")})
}

// findVisibleRuns returns the runs that have a turn which cut does not drop.
func (w Window) findVisibleRuns(cut journal.CompactionBoundary) []*journal.Run {
	runs := w.State.Branch
	first, _ := slices.BinarySearchFunc(runs, cut.Dropped, func(run *journal.Run, turn int) int { return run.FirstTurn + len(run.Turns) - 1 - turn })
	return runs[min(first, len(runs)-1):]
}

// buildRounds renders the turns that remain once plan is applied.
func (w Window) buildRounds(plan *CompactionPlan) (rounds []round) {
	current := w.State.LatestRun()
	for _, run := range w.findVisibleRuns(plan.Boundary) {
		for i, turn := range run.Turns {
			r := round{turn: run.FirstTurn + i, opensRun: i == 0, pinned: run == current && turn.Input != nil}
			switch {
			// A partly dropped run keeps the user's messages.
			case turn.Input != nil:
				inlineBytes := w.getAttachmentLimit(r.turn, plan.Boundary)
				r.messages = append(w.buildClientHistory(turn.Input.ClientHistory, inlineBytes), w.buildUserMessage(*turn.Input, inlineBytes))
				if i == 0 {
					w.prependReplacedWrites(run, &r.messages[len(r.messages)-1])
					w.prependRecalledNotes(run, &r.messages[len(r.messages)-1])
				}
			case r.turn < plan.Boundary.Dropped:
				continue
			default:
				r.messages = w.buildReply(run, r.turn, plan)
			}
			rounds = append(rounds, r)
		}
	}
	for i, input := range current.QueuedMessages {
		rounds = append(rounds, round{turn: w.countTurns() + i, pinned: true, messages: []model.Message{w.buildUserMessage(input, w.inlineBytes())}})
	}
	return rounds
}

func (w Window) countTurns() int {
	return w.State.LatestRun().FirstTurn + len(w.State.LatestRun().Turns)
}

func newTextMessage(role model.Role, text string) model.Message {
	return model.Message{Role: role, Parts: []model.Part{{Text: text}}}
}

// buildUserMessage shows up to inlineBytes of the text of attachments whole.
func (w Window) buildUserMessage(input journal.Input, inlineBytes int) model.Message {
	m := model.Message{Role: model.User, Parts: w.buildPageContext(input)}
	if text := input.JoinText(); text != "" {
		m.Parts = append(m.Parts, model.Part{Text: w.maskText(text)})
	}
	for i := range input.Images {
		m.Parts = append(m.Parts, model.Part{Image: &input.Images[i]})
	}
	m.Parts = append(m.Parts, w.buildAttachmentParts(input.Files, inlineBytes)...)
	return m
}

const incompleteMarker = "\n[This reply was interrupted here.]"

// buildReply renders the reply at turnIndex of the conversation, and its results.
func (w Window) buildReply(run *journal.Run, turnIndex int, plan *CompactionPlan) []model.Message {
	turn := run.Turns[turnIndex-run.FirstTurn]
	messages := append(make([]model.Message, 0, 2), model.Message{Role: model.Assistant, Parts: w.maskReply(turn.Reply), From: turn.Reply.Model})
	if turn.Reply.Incomplete {
		messages[0].Parts = []model.Part{{Text: model.JoinText(messages[0].Parts) + incompleteMarker}}
	}
	if reason := turn.Reply.OutputError; reason != "" {
		return append(messages, newTextMessage(model.User, "[Automatic check] That answer was refused: "+w.maskText(reason)+"\nAnswer with only JSON that satisfies the schema."))
	}
	if len(turn.Calls) == 0 {
		return messages
	}
	results := model.Message{Role: model.ToolResults, Parts: make([]model.Part, len(turn.Calls))}
	for i, call := range turn.Calls {
		results.Parts[i].Result = w.renderResult(locatedCall{call, run, turnIndex}, plan)
	}
	return append(messages, results)
}
