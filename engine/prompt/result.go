package prompt

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
)

const (
	imageBytes       = 6 << 10 // of text that costs as many tokens as an image
	minDigestBytes   = 200     // no digest would be much shorter
	shortDigestBytes = 512     // shared by the results of one turn
	maxStatusBytes   = 4 << 10 // of a status message that the engine wrote
)

// locatedCall is a call and its position in the conversation.
type locatedCall struct {
	*journal.Call
	run       *journal.Run
	turnIndex int
}

// iterateCalls yields the calls of the turns that cut does not drop, oldest first.
func (w Window) iterateCalls(cut journal.CompactionBoundary) iter.Seq[locatedCall] {
	return func(yield func(locatedCall) bool) {
		for _, run := range w.findVisibleRuns(cut) {
			for i := max(cut.Dropped-run.FirstTurn, 0); i < len(run.Turns); i++ {
				for _, call := range run.Turns[i].Calls {
					if !yield(locatedCall{call, run, run.FirstTurn + i}) {
						return
					}
				}
			}
		}
	}
}

// digestFormat holds all that a digest depends on besides the result, so that
// it reads the same in every prompt. The zero value means no digest.
type digestFormat struct {
	outlineBytes  int
	mentionBytes  int // for the records mentioned between the start of the call's run and mentionEnd
	mentionEnd    int // a turn index, exclusive
	withoutImages bool
}

// chooseFormat returns how the result of call is shown once plan is applied.
func (w Window) chooseFormat(call locatedCall, plan *CompactionPlan) digestFormat {
	size := w.loadResult(call.Call).size
	digestedAt := call.DigestedAtTurn
	if plan.calls[call.Call] {
		digestedAt = w.countTurns()
	}
	format := digestFormat{mentionBytes: min(4<<10, w.inlineBytes()/4), withoutImages: true}
	switch {
	// The engine's status messages, such as that the outcome is unknown, are never digested.
	case call.Status != journal.OK && call.Status != journal.Errored && size <= maxStatusBytes, w.isLoadedSkill(call.Call):
		return digestFormat{}
	case call.turnIndex < plan.Boundary.Digested:
		siblings := call.run.Turns[call.turnIndex-call.run.FirstTurn].Calls
		return digestFormat{outlineBytes: max(shortDigestBytes/len(siblings), 1), withoutImages: true}
	case digestedAt > 0:
		format.outlineBytes, format.mentionEnd = min(size, w.inlineBytes())/16+1, digestedAt
	case size > w.inlineBytes():
		format.outlineBytes, format.mentionEnd, format.withoutImages = min(4<<10, w.inlineBytes()/8), call.turnIndex+1, false
		if nextRunTurn := call.run.FirstTurn + len(call.run.Turns); nextRunTurn < w.countTurns() {
			format.mentionEnd = nextRunTurn + 1 // covers the reply and the user's response to it
		}
	default:
		return digestFormat{}
	}
	return format
}

func (w Window) renderResult(call locatedCall, plan *CompactionPlan) *model.Result {
	format := w.chooseFormat(call, plan)
	quoted := w.renderText(call, format)
	result := &model.Result{ID: call.ModelProposal.ID, Name: call.ModelProposal.Name, Text: quoted.Text, Encoded: quoted, Failed: call.Status != journal.OK && !call.IsDetached}
	switch images := w.loadResult(call.Call).Images; {
	case len(images) == 0:
		result.Text = cmp.Or(result.Text, "(no output)")
	case w.Info.NoImages:
		result.Text += fmt.Sprintf("\n[%d image(s) left out: this model cannot see them.]", len(images))
	case format.withoutImages:
		result.Text += fmt.Sprintf("\n[%d image(s) stored as %s; recall shows them.]", len(images), call.Handle())
	default:
		result.Images = slices.Clip(images)
	}
	return result
}

// renderText returns the digest that format describes, or the whole text if the
// digest would not be shorter.
func (w Window) renderText(call locatedCall, format digestFormat) *model.EncodedText {
	cached := w.loadResult(call.Call)
	if format.outlineBytes > 0 && cached.size > minDigestBytes {
		if cached.format != format {
			cached.format, cached.digest = format, quoteText(w.buildDigest(call, cached.Result, format))
		}
		if len(cached.digest.Text) < cached.size {
			if call.DigestedAtTurn > 0 {
				cached.whole = nil
			}
			return cached.digest
		}
	}
	if cached.whole == nil {
		cached.whole = quoteText(minifyResult(call.Call, cached.Text))
	}
	return cached.whole
}

func quoteText(text string) *model.EncodedText {
	encoded, _ := jsonvalue.Encode(text) // a string always encodes
	return &model.EncodedText{Text: text, JSON: encoded}
}

// needsRecall reports whether the prompt omits anything that recall can read.
func (w Window) needsRecall() bool {
	plan := &CompactionPlan{Boundary: w.State.Compaction}
	if plan.Boundary.Dropped > 0 {
		return true
	}
	for call := range w.iterateCalls(plan.Boundary) {
		if w.chooseFormat(call, plan) != (digestFormat{}) {
			return true
		}
	}
	return false
}
