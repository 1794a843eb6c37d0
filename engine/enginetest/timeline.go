package enginetest

import (
	"context"
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

// checkTimeline checks the invariants of the steps of run, if it has ended: each step has ended too, and each call has one.
func (h *Harness) checkTimeline(inspector *engine.Engine, run engine.Run) {
	if run.Status.Unfinished() {
		return
	}
	details, err := inspector.InspectRun(context.Background(), run.ID)
	testutil.NoError(h.t, err)
	var expected, actual []string
	for _, call := range run.Calls {
		if call.Agent == "" {
			expected = append(expected, call.ID)
		}
	}
	for _, step := range details.Steps {
		if step.Agent != "" {
			continue
		}
		if step.EndedAt.Before(step.StartedAt) || step.Call != nil && step.Call.Status == journal.Pending && !step.Call.Detached {
			h.t.Errorf("%s has ended, but has the step %s", run.ID, EncodeJSON(step))
		}
		if step.Type == event.CallStep {
			actual = append(actual, step.Call.ID)
		}
	}
	testutil.Equal(h.t, "the calls with a step", slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected)))
}
