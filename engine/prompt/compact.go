package prompt

import (
	"cmp"
	"slices"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/mask"
)

const (
	// minBatchBytes is the least that a compaction must remove when the window has
	// capacity. Less is cheap to resend, and one recall would cost more than it saves.
	minBatchBytes = 48 << 10
	// recentBytes is how much must have arrived after a run before Compact digests it.
	recentBytes = 16 << 10
	// cacheDiscount is how many cached bytes providers bill as one uncached byte.
	cacheDiscount = 10
)

// CompactionPlan is a compaction that is yet to be recorded.
type CompactionPlan struct {
	Boundary journal.CompactionBoundary
	// SummaryPrompt is the messages to summarize, followed by the request for the
	// summary. It is nil if only results are digested.
	SummaryPrompt []model.Message

	calls        map[*journal.Call]bool // whose results become digests
	summaryBytes int
	masker       *mask.Masker // restores the summary; may be nil
}

// PlanCompaction plans to digest the results of older runs, if there are enough of them
// and the saving is expected to repay the provider cache that it invalidates. It
// returns nil otherwise.
func (w Window) PlanCompaction() *CompactionPlan {
	plan := &CompactionPlan{Boundary: w.State.Compaction, calls: map[*journal.Call]bool{}}
	recentTurn, size := w.findRecentTurn(recentBytes), 0
	var older []locatedCall
	for call := range w.iterateCalls(plan.Boundary) {
		if call.turnIndex >= recentTurn {
			break
		}
		if format := w.chooseFormat(call, plan); call.DigestedAtTurn == 0 && format == (digestFormat{}) {
			older, size = append(older, call), size+w.measureResult(call.Call)
		}
	}
	if size < max(minBatchBytes, w.Cache.nextBatchBytes) {
		return nil
	}
	savedBytes, savedTokens, firstTurn := 0, 0, recentTurn
	for _, c := range w.rankCandidates(older, plan) {
		plan.calls[c.Call], firstTurn = true, min(firstTurn, c.turnIndex)
		savedBytes, savedTokens = savedBytes+w.measureResult(c.Call), savedTokens+c.savedTokens
	}
	resentTokens := 0 // the latest round has not been sent, so it is not in the cache either way
	for _, r := range w.buildRounds(plan) {
		if r.turn >= firstTurn && r.turn < w.countTurns()-1 {
			resentTokens += r.estimateTokens()
		}
	}
	// A conversation is expected to continue for as many requests as it has had.
	if savedBytes < minBatchBytes || savedTokens*w.State.ReplyCount < resentTokens*(cacheDiscount-1) {
		w.Cache.nextBatchBytes = size + recentBytes
		return nil
	}
	w.Cache.nextBatchBytes = 0
	return plan
}

// measureResult returns the size of a whole result in bytes of text. An image
// counts for its tokens and for part of its upload, since requests have size limits.
func (w Window) measureResult(call *journal.Call) int {
	cached := w.loadResult(call)
	size := cached.size
	for _, image := range cached.Images {
		size += imageBytes + max(len(image.Data), image.Size)/32
	}
	return size
}

// findRecentTurn returns the first turn of the fewest latest runs whose results
// total size bytes, or the first visible turn if all of them total less.
func (w Window) findRecentTurn(size int) (turnIndex int) {
	for _, run := range slices.Backward(w.findVisibleRuns(w.State.Compaction)) {
		turnIndex = max(run.FirstTurn, w.State.Compaction.Dropped)
		for _, turn := range run.Turns[turnIndex-run.FirstTurn:] {
			for _, call := range turn.Calls {
				size -= w.measureResult(call)
			}
		}
		if size <= 0 {
			break
		}
	}
	return turnIndex
}

// candidate is a result whose digest is at most half its size.
type candidate struct {
	locatedCall
	savedTokens int
}

// rankCandidates returns those of calls that are worth digesting after plan, the
// largest and oldest first.
func (w Window) rankCandidates(calls []locatedCall, plan *CompactionPlan) (candidates []candidate) {
	countTokens := func(call locatedCall, plan *CompactionPlan) int {
		return model.EstimateParts([]model.Part{{Result: w.renderResult(call, plan)}})
	}
	for _, call := range calls {
		if call.DigestedAtTurn > 0 || call.Status == journal.Pending {
			continue
		}
		before := countTokens(call, plan)
		after := countTokens(call, &CompactionPlan{Boundary: plan.Boundary, calls: map[*journal.Call]bool{call.Call: true}})
		if 2*after <= before {
			candidates = append(candidates, candidate{call, before - after})
		}
	}
	priority := func(c candidate) int { return c.savedTokens * (w.countTurns() - c.turnIndex) }
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(priority(b), priority(a)) })
	return candidates
}
