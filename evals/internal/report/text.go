// Package report formats eval results as text, Markdown, HTML and JUnit XML.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/evals/internal/statistics"
)

// FormatDetails returns the failures and timeline of the representative attempt of r.
func FormatDetails(r *runner.Result) string {
	if len(r.Attempts) == 0 {
		return ""
	}
	attempt := r.FindRepresentativeAttempt()
	var b strings.Builder
	field := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&b, "  %-9s %s\n", label+":", strings.ReplaceAll(text, "\n", "\n            "))
		}
	}
	for _, f := range attempt.Failures {
		fmt.Fprintf(&b, "%s:%d: %s\n", r.File, f.Line, f.Check)
		field("expected", f.Expected)
		field("actual", f.Actual)
		field("fix", f.Fix)
	}
	if len(attempt.Timeline) > 0 {
		b.WriteString("timeline\n  " + strings.Join(attempt.Timeline, "\n  ") + "\n")
	}
	return b.String()
}

// FormatNotes returns a suffix such as " (4 of 5, model-judged)", or "".
func FormatNotes(r *runner.Result) string {
	var notes []string
	sample := r.GetSample()
	if len(r.Attempts) > 1 && sample.Size > 0 {
		notes = append(notes, formatSample(sample))
	}
	if outageCount := len(r.Attempts) - sample.Size; outageCount > 0 {
		notes = append(notes, fmt.Sprintf("provider unavailable in %d attempt(s)", outageCount))
	}
	if r.Status == runner.Passed && r.PassRate < r.Threshold {
		notes = append(notes, "tolerated by the threshold of all rows")
	}
	if r.IsSimulated() {
		notes = append(notes, "simulated user")
	}
	if r.IsJudged() {
		notes = append(notes, "model-judged")
	}
	if notes == nil {
		return ""
	}
	return " (" + strings.Join(notes, ", ") + ")"
}

func formatSample(s statistics.Sample) string {
	if s.Size == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.Passes, s.Size)
}

// formatPercent rounds down, so that 100% means all.
func formatPercent(fraction float64) string {
	return fmt.Sprintf("%.0f%%", math.Floor(100*fraction+1e-9))
}

func formatInterval(i *statistics.Interval) string {
	if i == nil {
		return ""
	}
	return fmt.Sprintf("%.0f–%.0f%%", math.Floor(100*i.Low+1e-9), math.Ceil(100*i.High-1e-9))
}

// BuildTotalsTable returns a header, and a row for each candidate and for the baseline. It omits columns
// that would be empty. Time is the sum over attempts, which run concurrently.
func BuildTotalsTable(r *comparison.Report) [][]string {
	rows := [][]string{{"Replies from", "Passed", "Failed", "Errors", "Skipped", "Pass rate", "95% interval", "pass^k", "Tokens", "Cost", "Time"}}
	addUsage := func(label string, usage runner.Usage) {
		if usage.Steps > 0 {
			rows = append(rows, []string{label, "", "", "", "", "", "", "", strconv.Itoa(usage.Tokens()), formatCost(usage), ""})
		}
	}
	for i, m := range slices.Concat(r.Baseline, r.Models) {
		label, errors, rate, allRate, cost := m.Label(), "", "-", "", formatCost(m.Usage)
		if i < len(r.Baseline) {
			label = "baseline: " + label
		}
		if m.Errors+r.Errors > 0 {
			errors = strconv.Itoa(m.Errors)
		}
		if m.AttemptCount > 0 {
			rate = formatPercent(m.PassRate)
		}
		if m.AttemptCount > 0 && m.RepeatCount > 1 {
			allRate = fmt.Sprintf("%s (k=%d)", formatPercent(m.AllPassRate), m.RepeatCount)
		}
		if m.IsUnpriced && m.Usage.Cost == 0 {
			cost = "no price"
		}
		rows = append(rows, []string{
			label, strconv.Itoa(m.Passed), strconv.Itoa(m.Failed), errors, strconv.Itoa(m.Skipped), rate, formatInterval(m.Interval), allRate,
			strconv.Itoa(m.Usage.Tokens()), cost, formatSeconds(m.Seconds),
		})
		if i >= len(r.Baseline) {
			addUsage("its judge", m.Judge)
			addUsage("its simulated user", m.Simulator)
			addUsage("of these, from the cache", m.Cached)
		}
	}
	for _, c := range r.Comparisons {
		addUsage("additional attempts of "+c.Candidate, c.Confirmation.GetPaidUsage())
	}
	return removeEmptyColumns(rows)
}

func removeEmptyColumns(rows [][]string) [][]string {
	for column := len(rows[0]) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			for i := range rows {
				rows[i] = slices.Delete(rows[i], column, column+1)
			}
		}
	}
	return rows
}

// FormatComparison returns the outcome of c on one line.
func FormatComparison(c *comparison.Comparison) string {
	var counts []string
	if c.Overall != comparison.Same {
		counts = append(counts, string(c.Overall)+" overall")
	}
	for _, kind := range comparison.Kinds {
		if count := c.CountChanges(kind); count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, describeKind(kind)))
		}
	}
	return fmt.Sprintf("%s against %s: %s", c.Candidate, c.Reference, strings.Join(counts, "; "))
}

func describeKind(kind comparison.Kind) string {
	if kind == comparison.Lower || kind == comparison.Higher {
		return string(kind) + " (inconclusive)"
	}
	return string(kind)
}

// BuildChangesTable returns a header and a row for each scenario that changed, or nil if none did.
func BuildChangesTable(c *comparison.Comparison) (rows [][]string) {
	describeSample := func(sample statistics.Sample, result *runner.Result) string {
		if sample.Size > 1 && result.IsLive() {
			return formatSample(sample) + " (" + formatInterval(sample.ComputeInterval()) + ")"
		}
		return formatSample(sample)
	}
	for _, change := range c.Changes {
		if change.Kind != comparison.Same {
			rows = append(rows, []string{change.Name, describeKind(change.Kind), describeSample(change.Before, change.Reference), describeSample(change.After, change.Result)})
		}
	}
	if rows == nil {
		return nil
	}
	return slices.Insert(rows, 0, []string{"Scenario", "Change", "Before", "After"})
}

// BuildComparisonTable returns a header, a row for each scenario and a column for each candidate.
func BuildComparisonTable(r *runner.Report) [][]string {
	rows, rowOf, columnOf := [][]string{{"Scenario"}}, map[[2]string]int{}, map[string]int{}
	for _, m := range r.Models {
		columnOf[m.Label()], rows[0] = len(rows[0]), append(rows[0], m.Label())
	}
	for _, result := range r.Results {
		key := [2]string{result.File, result.Name}
		if rowOf[key] == 0 {
			rowOf[key], rows = len(rows), append(rows, append([]string{result.Name}, make([]string, len(r.Models))...))
		}
		rows[rowOf[key]][columnOf[result.Label()]] = string(result.Status) + FormatNotes(result)
	}
	return rows
}

// FormatSummary returns the counts and duration of r on one line.
func FormatSummary(r *runner.Report) string {
	text := fmt.Sprintf("%d passed, %d failed", r.Passed, r.Failed)
	if r.Errors > 0 {
		text += fmt.Sprintf(", %d with a provider unavailable", r.Errors)
	}
	if r.Skipped > 0 {
		text += fmt.Sprintf(", %d skipped", r.Skipped)
	}
	return text + " in " + formatSeconds(r.Seconds)
}

// FormatVerdict is FormatSummary, after the outcome of any comparison with a baseline.
func FormatVerdict(r *comparison.Report) string {
	switch summary := FormatSummary(r.Report); {
	case r.HasRegression():
		return "worse than the baseline; " + summary
	case r.HasUnmeasured():
		return "not fully compared with the baseline; " + summary
	case slices.ContainsFunc(r.Comparisons, func(c *comparison.Comparison) bool { return c.IsBaseline }):
		return "no regression from the baseline; " + summary
	default:
		return summary
	}
}

// ListProblems returns the results that failed or had an error. Those that changed for the worse come first.
func ListProblems(r *comparison.Report) []*runner.Result {
	problems := slices.DeleteFunc(slices.Clone(r.Results), func(result *runner.Result) bool {
		return result.Status != runner.Failed && result.Status != runner.Errored
	})
	ranks := map[*runner.Result]int{}
	for _, c := range r.Comparisons {
		for _, change := range c.Changes {
			if change.Kind == comparison.Worse || change.Kind == comparison.NewFailure {
				ranks[change.Result] = -1
			}
		}
	}
	slices.SortStableFunc(problems, func(a, b *runner.Result) int { return ranks[a] - ranks[b] })
	return problems
}

func formatCost(u runner.Usage) string {
	return strconv.FormatFloat(math.Round(u.Cost*1e6)/1e6, 'f', -1, 64)
}

func formatSeconds(s float64) string { return fmt.Sprintf("%.2fs", s) }
