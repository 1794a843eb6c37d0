package policy

import (
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

// minWaitDuration is how long a call must take to count as the wait between two polls.
const minWaitDuration = time.Second

// isRepeating reports whether the latest steps are one step, or one cycle of steps, limit times
// over, with the same calls and results each time. A cycle in which a step waits is polling.
func isRepeating(run *journal.Run, limit int) bool {
	steps := run.Turns[len(run.Turns)-countConsecutiveSteps(run, func([]*journal.Call) bool { return true }):]
	for period := 1; period <= len(steps)/limit; period++ {
		window := steps[len(steps)-period*limit:]
		if slices.EqualFunc(window[period:], window[:len(window)-period], hasSameCalls) && !isPolling(window, period) {
			return true
		}
	}
	return false
}

// isPolling reports whether each cycle of window has several steps, of which one waits.
func isPolling(window []journal.Turn, period int) bool {
	hasWait := func(step journal.Turn) bool {
		return slices.ContainsFunc(step.Calls, func(c *journal.Call) bool { return c.Status == journal.OK && c.Duration >= minWaitDuration })
	}
	for cycle := range slices.Chunk(window, period) {
		if !slices.ContainsFunc(cycle, hasWait) {
			return false
		}
	}
	return period > 1
}

func hasSameCalls(step, other journal.Turn) bool {
	return slices.EqualFunc(step.Calls, other.Calls, func(a, b *journal.Call) bool {
		return a.Tool == b.Tool && string(a.RedactedArgs) == string(b.RedactedArgs) && a.Result.Text == b.Result.Text &&
			slices.EqualFunc(a.Result.Images, b.Result.Images, func(x, y model.Image) bool { return x.Blob == y.Blob && string(x.Data) == string(y.Data) })
	})
}
