package journal

import (
	"fmt"
	"slices"
)

// appendToBranch makes run the last of s.Branch. If run replaces another, that one and
// all later ones leave the branch, and the compaction returns to what it was before them.
// Taint, approvals and the calls that rules count are kept, since those runs did happen.
func (s *State) appendToBranch(run *Run) error {
	if run.Replaces != "" {
		replaced := s.ListRunsFrom(run.Replaces)
		if len(replaced) == 0 {
			return fmt.Errorf("run %q cannot be replaced: it is not in the current branch", run.Replaces)
		}
		for _, old := range replaced {
			old.IsReplaced = true
			run.ReplacedWrites = append(run.ReplacedWrites, old.ReplacedWrites...)
			for _, call := range old.Calls {
				if call.Delegation != nil || call.WasDetached || call.LastAttempt != nil && call.LastAttempt.Write {
					run.ReplacedWrites = append(run.ReplacedWrites, call)
				}
			}
		}
		for _, call := range s.calls {
			if call.DigestedAtTurn > replaced[0].FirstTurn {
				call.DigestedAtTurn = 0
			}
		}
		s.Branch, s.Compaction = slices.Clip(s.Branch[:len(s.Branch)-len(replaced)]), replaced[0].initialCompaction
	}
	if len(s.Branch) > 0 {
		run.Previous = s.Branch[len(s.Branch)-1]
		run.FirstTurn = run.Previous.FirstTurn + len(run.Previous.Turns)
	}
	run.initialCompaction, s.Branch = s.Compaction, append(s.Branch, run)
	return nil
}

// ListRunsFrom returns the suffix of s.Branch that begins with runID, or nil.
func (s *State) ListRunsFrom(runID string) []*Run {
	for i, run := range slices.Backward(s.Branch) {
		if run.ID == runID {
			return s.Branch[i:]
		}
	}
	return nil
}

// ListBranch returns State.Branch as it was when r started. r may be nil.
func (r *Run) ListBranch() (runs []*Run) {
	for run := r; run != nil; run = run.Previous {
		runs = append(runs, run)
	}
	slices.Reverse(runs)
	return runs
}
