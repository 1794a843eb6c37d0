// Package comparison finds what got better or worse: between the candidates of a report, and since a baseline.
package comparison

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/evals/internal/statistics"
)

// significanceLevel is used twice: once for all scenarios' own tests together, and once for the overall test.
const significanceLevel = 0.025

// Report is a runner.Report with its comparisons.
type Report struct {
	*runner.Report
	Baseline    []runner.Summary `json:"baseline,omitempty"` // of the scenarios that were compared
	Comparisons []*Comparison    `json:"comparisons,omitempty"`
}

// Kind classifies a change.
type Kind string

// The kinds, in the order of reports. Lower and Higher are changes that chance or a threshold can explain.
const (
	Worse      Kind = "worse"
	NewFailure Kind = "new, fails"
	Unmeasured Kind = "not measured"
	Better     Kind = "better"
	Lower      Kind = "lower"
	Higher     Kind = "higher"
	New        Kind = "new"
	Removed    Kind = "removed"
	Same       Kind = "same"
)

// Kinds lists each Kind.
var Kinds = []Kind{Worse, NewFailure, Unmeasured, Better, Lower, Higher, New, Removed, Same}

// Comparison compares one candidate with a baseline, or with the first candidate.
type Comparison struct {
	Candidate  string    `json:"candidate"`
	Reference  string    `json:"reference"`
	IsBaseline bool      `json:"baseline"`
	Overall    Kind      `json:"overall"` // Worse, Better or Same, over all scenarios
	Changes    []*Change `json:"scenarios"`
	// Confirmation is what the additional attempts consumed.
	Confirmation runner.Consumption `json:"confirmation,omitzero"`
}

// Change is one scenario of a Comparison.
type Change struct {
	File   string            `json:"file"`
	Name   string            `json:"name"`
	Kind   Kind              `json:"change"`
	Before statistics.Sample `json:"before"`
	After  statistics.Sample `json:"after"` // includes any additional attempts

	Reference *runner.Result `json:"-"` // nil if the scenario is new
	Result    *runner.Result `json:"-"` // nil if it was removed
}

func newChange(reference, result *runner.Result) *Change {
	known := cmp.Or(result, reference)
	c := &Change{File: known.File, Name: known.Name, Reference: reference, Result: result}
	if reference != nil {
		c.Before = reference.GetSample()
	}
	if result != nil {
		c.After = result.GetSample()
	}
	return c
}

func (c *Change) getPair() statistics.Pair { return statistics.Pair{Before: c.Before, After: c.After} }

// classifyChanges sets Overall and each Kind, and returns the significance level of one scenario's test.
func (c *Comparison) classifyChanges() (level float64) {
	var pairs, reversed []statistics.Pair
	for _, change := range c.Changes {
		// A scenario that always passed or always failed cannot raise a false alarm, so it does not lower the level.
		if all := change.Before.Add(change.After); change.Before.Size > 0 && change.After.Size > 0 && all.Passes > 0 && all.Passes < all.Size {
			pairs, reversed = append(pairs, change.getPair()), append(reversed, change.getPair().Reverse())
		}
	}
	switch c.Overall = Same; {
	case statistics.TestOverallDrop(pairs) <= significanceLevel:
		c.Overall = Worse
	case statistics.TestOverallDrop(reversed) <= significanceLevel:
		c.Overall = Better
	}
	level = significanceLevel / float64(max(len(pairs), 1))
	for _, change := range c.Changes {
		change.Kind = change.classifyChange(level)
	}
	return level
}

func (c *Change) classifyChange(level float64) Kind {
	switch {
	case c.Result == nil:
		return Removed
	case c.Result.Status == runner.Errored:
		return Unmeasured
	case c.Before.Size == 0 && c.Result.Status == runner.Failed:
		return NewFailure
	case c.Before.Size == 0:
		return New
	}
	// Without a live model nothing is left to chance, and `threshold: 1` declares that no failure is.
	isExact := !c.Result.IsLive() || c.Result.Scenario.Threshold == 1 && c.Reference.Status != c.Result.Status
	switch before, after := c.Before.Rate(), c.After.Rate(); {
	case after < before && (isExact && c.Result.Status == runner.Failed || c.getPair().TestDrop() <= level):
		return Worse
	case after < before:
		return Lower
	case after > before && (isExact || c.getPair().Reverse().TestDrop() <= level):
		return Better
	case after > before:
		return Higher
	}
	return Same
}

func (c *Comparison) sortChanges() {
	slices.SortStableFunc(c.Changes, func(a, b *Change) int { return slices.Index(Kinds, a.Kind) - slices.Index(Kinds, b.Kind) })
}

// CountChanges returns the number of scenarios with a change of this kind.
func (c *Comparison) CountChanges(kind Kind) (count int) {
	for _, change := range c.Changes {
		if change.Kind == kind {
			count++
		}
	}
	return count
}

// HasRegression reports whether anything is worse than in the baseline, or a new scenario fails.
func (r *Report) HasRegression() bool {
	return slices.ContainsFunc(r.Comparisons, func(c *Comparison) bool {
		return c.IsBaseline && (c.Overall == Worse || c.CountChanges(Worse)+c.CountChanges(NewFailure) > 0)
	})
}

// HasUnmeasured reports whether an outage kept a scenario from being compared with the baseline.
func (r *Report) HasUnmeasured() bool {
	return slices.ContainsFunc(r.Comparisons, func(c *Comparison) bool { return c.IsBaseline && c.CountChanges(Unmeasured) > 0 })
}

// groupByCandidate returns the results of each of candidates, without those that were skipped.
func groupByCandidate(report *runner.Report, candidates []runner.Candidate) [][]*runner.Result {
	groups := make([][]*runner.Result, len(candidates))
	for _, result := range report.Results {
		if i := slices.Index(candidates, result.Candidate); result.Status != runner.Skipped {
			groups[i] = append(groups[i], result)
		}
	}
	return groups
}

// CompareCandidates compares each candidate of opts with the first.
func CompareCandidates(report *runner.Report, opts runner.Options) *Report {
	compared, groups := &Report{Report: report}, groupByCandidate(report, opts.ListCandidates())
	for _, results := range groups[1:] {
		c := &Comparison{Candidate: joinLabels(results), Reference: joinLabels(groups[0])}
		for i, result := range results { // every candidate runs the same scenarios
			c.Changes = append(c.Changes, newChange(groups[0][i], result))
		}
		c.classifyChanges()
		for _, change := range c.Changes {
			if change.Before.Size == 0 { // the reference had an outage
				change.Kind = Unmeasured
			}
		}
		c.sortChanges()
		compared.Comparisons = append(compared.Comparisons, c)
	}
	return compared
}

func joinLabels(results []*runner.Result) string {
	var labels []string
	for _, result := range results {
		if !slices.Contains(labels, result.Label()) {
			labels = append(labels, result.Label())
		}
	}
	return strings.Join(labels, ", ")
}
