package audit

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// AbandonmentDelay is how long a conversation's last run must stay unresolved for the conversation to be abandoned.
const AbandonmentDelay = 30 * time.Minute

// Outcome is a run's journal.Status, or UnknownWrite.
type Outcome string

// UnknownWrite is the Outcome of a run that has an unsettled unknown write, whatever its status.
const UnknownWrite Outcome = "unknown_write"

// GetOutcome returns the Outcome of a run.
func GetOutcome(status journal.Status, unknownWriteCount int) Outcome {
	if unknownWriteCount > 0 {
		return UnknownWrite
	}
	return Outcome(status)
}

// runTree is a run that a user started. Its UnknownWrites, Delegations, Denials,
// ToolErrors and Approvals include those of subagentRuns.
type runTree struct {
	*journal.RunSummary
	subagentRuns []*journal.RunSummary // at any depth
	isAbandoned  bool
}

func (t *runTree) getOutcome() Outcome { return GetOutcome(t.Status, t.UnknownWrites) }

// sumSpending returns the usage of the run and its sub-agents.
func (t *runTree) sumSpending() (total journal.RunSpend) {
	addRun := func(run *journal.RunSummary) {
		for _, spend := range run.Spending {
			total.InputTokens += spend.InputTokens
			total.OutputTokens += spend.OutputTokens
			total.Cost += spend.Cost
		}
	}
	addRun(t.RunSummary)
	for _, run := range t.subagentRuns {
		addRun(run)
	}
	return total
}

// isComplete reports whether t has its top-level run, and a run for each delegated call.
func (t *runTree) isComplete() bool {
	if t.RunSummary == nil {
		return false
	}
	delegations := t.Delegations
	for _, run := range t.subagentRuns {
		delegations += run.Delegations
	}
	return len(t.subagentRuns) >= delegations
}

func (t *runTree) mergeSubagentRuns() {
	for _, run := range t.subagentRuns {
		t.UnknownWrites += run.UnknownWrites
		t.Denials, t.ToolErrors = append(t.Denials, run.Denials...), append(t.ToolErrors, run.ToolErrors...)
		t.Approvals = append(t.Approvals, run.Approvals...)
	}
}

// scanRunTrees visits the trees that match f's criteria, user and workspaces, in no particular
// order. It may skip those that were not updated since f.Since. A tree is valid until visit
// returns. If its top-level run is absent, its RunSummary has only an ID and a Root.
func (f Filter) scanRunTrees(ctx context.Context, store journal.Store, visit func(*runTree)) error {
	abandonedBefore, hasCriteria := time.Now().Add(-AbandonmentDelay).UnixMicro(), f.Criteria != Criteria{}
	visitTree := func(tree *runTree) {
		tree.mergeSubagentRuns()
		tree.isAbandoned = tree.IsUnresolved && tree.UnresolvedSince <= abandonedBefore
		if !hasCriteria || f.matchesRun(tree) {
			visit(tree)
		}
	}
	incomplete, singleRun := map[string]*runTree{}, &runTree{} // by the id of the top-level run
	err := journal.ScanRuns(ctx, store, f.Since, func(run *journal.RunSummary) {
		if !f.matchesOwner(run.User, run.Workspace) { // sub-agents have those of their parent
			return
		}
		if run.Root == "" && run.Delegations == 0 {
			singleRun.RunSummary = run
			visitTree(singleRun)
			return
		}
		rootID := cmp.Or(run.Root, run.ID)
		tree := incomplete[rootID]
		if tree == nil {
			tree = &runTree{}
			incomplete[rootID] = tree
		}
		if run.Root != "" {
			tree.subagentRuns = append(tree.subagentRuns, run.Clone())
		} else {
			if tree.RunSummary != nil { // a deleted conversation's id was used again
				visitTree(&runTree{RunSummary: tree.RunSummary})
			}
			tree.RunSummary = run.Clone()
		}
		if tree.isComplete() {
			visitTree(tree)
			delete(incomplete, rootID)
		}
	})
	if err != nil {
		return err
	}
	for _, rootID := range slices.Sorted(maps.Keys(incomplete)) {
		tree := incomplete[rootID]
		tree.RunSummary = cmp.Or(tree.RunSummary, &journal.RunSummary{ID: rootID, Root: rootID})
		visitTree(tree)
	}
	return ctx.Err()
}

// scanRuns is scanRunTrees for the readable runs of f.Agent that started in f's period.
func (f Filter) scanRuns(ctx context.Context, store journal.Store, visit func(*runTree)) error {
	period := f.getPeriod()
	return f.scanRunTrees(ctx, store, func(run *runTree) {
		if run.Root == "" && !run.IsDamaged && period.includesTime(run.Created) && f.matchesAgent(run.Agent) {
			visit(run)
		}
	})
}

// period is a half-open interval of Unix microseconds.
type period struct{ since, until int64 }

func (f Filter) getPeriod() period {
	roundUp := func(at time.Time) int64 { return at.Add(time.Microsecond - 1).UnixMicro() }
	if f.Until.IsZero() {
		return period{roundUp(f.Since), math.MaxInt64}
	}
	return period{roundUp(f.Since), roundUp(f.Until)}
}

func (p period) includesTime(micros int64) bool { return p.since <= micros && micros < p.until }

const microsPerDay = int64(24 * time.Hour / time.Microsecond)

// formatDay formats a number of days since the Unix epoch.
func formatDay(day int64) string {
	return time.UnixMicro(day * microsPerDay).UTC().Format(time.DateOnly)
}

// addCost rounds the sum, so that 0.1 and 0.2 give 0.3.
func addCost(total, cost float64) float64 {
	if cost == 0 {
		return total
	}
	return math.RoundToEven((total+cost)*1e12) / 1e12 // unlike math.Round, it is one instruction
}

// displayName keeps the name that a user's latest run recorded.
type displayName struct {
	name    string
	created int64
}

func (d *displayName) addRun(run *journal.RunSummary) {
	if run.UserName != "" && run.Created >= d.created {
		*d = displayName{run.UserName, run.Created}
	}
}
