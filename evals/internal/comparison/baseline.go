package comparison

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

const (
	baselineSizeLimit yamlfile.SizeLimit = 512 << 20

	// ConfirmationSize is the number of attempts up to which a scenario that may have got worse is repeated.
	ConfirmationSize = 20
)

// LoadBaseline reads the output of `bridle eval --json`. Its error is a spec.Problems.
func LoadBaseline(path string) (*runner.Report, error) {
	data, err := baselineSizeLimit.Read(path)
	if err != nil {
		return nil, err
	}
	var baseline runner.Report
	text, err := yamlfile.DecodeText(data) // PowerShell redirects output as UTF-16
	if err == nil {
		err = json.Unmarshal([]byte(text), &baseline)
	}
	problem := spec.Problem{File: path, Fix: "make a baseline with `bridle eval --json`"}
	switch {
	case err != nil:
		problem.Message = "the baseline is not the JSON of eval results: " + err.Error()
	case len(baseline.Results) == 0 || slices.Contains(baseline.Results, nil):
		problem.Message = "the baseline has no `scenarios`"
	default:
		return &baseline, nil
	}
	return nil, spec.Problems{problem}
}

// baselineIndex has the results of a baseline by the base name of their file and their own name.
type baselineIndex map[[2]string][]*runner.Result

func splitPath(path string) []string {
	return strings.Split(strings.ReplaceAll(filepath.Clean(path), `\`, "/"), "/")
}

func getIndexKey(result *runner.Result) [2]string {
	segments := splitPath(result.File)
	return [2]string{segments[len(segments)-1], result.Name}
}

// countCommonSuffix returns the number of trailing segments that two paths share.
func countCommonSuffix(a, b string) (count int) {
	first, second := splitPath(a), splitPath(b)
	for count < min(len(first), len(second)) && first[len(first)-1-count] == second[len(second)-1-count] {
		count++
	}
	return count
}

// isSameFile reports whether two paths can name one file from different working directories or
// checkouts, given that no path in others, which are of the same run as b, is more similar to a.
func isSameFile(a, b string, others []*evalfile.File) bool {
	count := countCommonSuffix(a, b)
	return count > 0 && !slices.ContainsFunc(others, func(other *evalfile.File) bool { return countCommonSuffix(a, other.Path) > count })
}

// findReference returns the baseline's result for the scenario of result, or nil. Among several,
// it prefers the most similar path, then the same variant, then the same model, then the first.
func (index baselineIndex) findReference(result *runner.Result, files []*evalfile.File) (best *runner.Result) {
	bestScore := -1
	for _, reference := range index[getIndexKey(result)] {
		score := 4 * countCommonSuffix(reference.File, result.File)
		if cmp.Or(reference.Variant, spec.DefaultVariant) == cmp.Or(result.Variant, spec.DefaultVariant) {
			score += 2
		}
		if reference.Model == result.Model {
			score++
		}
		if score > bestScore && isSameFile(reference.File, result.File, files) {
			best, bestScore = reference, score
		}
	}
	return best
}

// CompareWithBaseline adds a comparison with baseline for each candidate. r must be the result
// of running files with opts. Scenarios that may have got worse are run again.
func (r *Report) CompareWithBaseline(ctx context.Context, baseline *runner.Report, files []*evalfile.File, opts runner.Options) error {
	index, compared, isCompared := baselineIndex{}, &runner.Report{}, map[*runner.Result]bool{}
	for _, reference := range baseline.Results {
		index[getIndexKey(reference)] = append(index[getIndexKey(reference)], reference)
	}
	for _, results := range groupByCandidate(r.Report, opts.ListCandidates()) {
		c := &Comparison{Candidate: joinLabels(results), Reference: "the baseline", IsBaseline: true}
		for _, result := range results {
			reference := index.findReference(result, files)
			c.Changes = append(c.Changes, newChange(reference, result))
			if reference != nil && !isCompared[reference] {
				compared.Results, isCompared[reference] = append(compared.Results, reference), true
			}
		}
		if err := c.confirmDrops(ctx, c.classifyChanges(), files, opts); err != nil {
			return err
		}
		c.Changes = append(c.Changes, listRemoved(baseline, files)...)
		c.sortChanges()
		r.Comparisons = append(r.Comparisons, c)
	}
	compared.ComputeTotals()
	r.Baseline = compared.Models
	return nil
}

// listRemoved returns a change for each scenario of baseline that its file, if that is one of files, no longer has.
func listRemoved(baseline *runner.Report, files []*evalfile.File) (changes []*Change) {
	for _, file := range files {
		isKnown := map[string]bool{}
		for _, s := range file.Scenarios {
			isKnown[s.Name.Text] = true
		}
		for _, reference := range baseline.Results {
			if !isKnown[reference.Name] && isSameFile(reference.File, file.Path, files) {
				change := newChange(reference, nil)
				change.Kind, isKnown[reference.Name] = Removed, true
				changes = append(changes, change)
			}
		}
	}
	return changes
}

// confirmDrops repeats each scenario that fails with a lower pass rate, which chance could
// explain, and classifies it again. It repeats none if the comparison has failed anyway.
func (c *Comparison) confirmDrops(ctx context.Context, level float64, files []*evalfile.File, opts runner.Options) error {
	hasRealWrites := map[string]bool{}
	for _, file := range files {
		hasRealWrites[file.Path] = file.LiveWrites && file.Start == nil
	}
	suspects, repeated := []*Change{}, map[*evalfile.Scenario]*Change{}
	for _, change := range c.Changes {
		if change.Kind != Lower || change.Result.Status != runner.Failed || c.Overall == Worse {
			continue
		}
		suspects = append(suspects, change)
		if opts.Repeat < ConfirmationSize && !opts.Record && !hasRealWrites[change.File] {
			repeated[change.Result.Scenario] = change
		}
	}
	if len(repeated) > 0 {
		candidate, attemptCount := suspects[0].Result.Candidate, max(opts.Repeat, 1)
		opts.Select = func(s *evalfile.Scenario, other runner.Candidate) bool {
			return other == candidate && repeated[s] != nil
		}
		opts.FirstAttemptIndex, opts.Repeat, opts.Done, opts.Conversations = attemptCount, ConfirmationSize-attemptCount, nil, false
		report, err := runner.Run(ctx, files, opts)
		if err != nil {
			return err
		}
		for _, result := range report.Results {
			change := repeated[result.Scenario]
			change.After = change.After.Add(result.GetSample())
			c.Confirmation.AddConsumption(result.Consumption)
		}
	}
	for _, change := range suspects {
		switch change.Kind = change.classifyChange(level); {
		case change.Kind != Lower:
		case repeated[change.Result.Scenario] != nil && change.After.Size < ConfirmationSize:
			change.Kind = Unmeasured
		case change.After.Passes == 0 && change.Before.Rate() > 0.5: // a small baseline is too weak for the test
			change.Kind = Worse
		}
	}
	return nil
}
