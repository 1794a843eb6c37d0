package report

import (
	_ "embed"
	"html/template"
	"slices"
	"strings"

	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/evals/internal/runner"
)

//go:embed report.html
var pageTemplate string

type htmlPage struct {
	Verdict     string
	HasFailed   bool
	Totals      [][]string
	Comparisons []htmlComparison
	Scenarios   []*htmlScenario
}

type htmlComparison struct {
	Summary string
	Rows    [][]string
}

// htmlScenario has a column for each result of one scenario, after those of the baseline.
type htmlScenario struct {
	File, Name string
	Change     comparison.Kind // the first in comparison.Kinds that any comparison found
	IsOpen     bool
	Columns    []htmlColumn
}

type htmlColumn struct {
	*runner.Result
	Title, Notes, Cost, Time string
	Shown                    []runner.Attempt // those with a conversation, the representative one first
}

// maxOpenScenarios is the number of scenarios that the page shows expanded.
const maxOpenScenarios = 10

// FormatHTML returns a page with no script and no external resource, which shows each scenario's conversations side by side.
func FormatHTML(r *comparison.Report) (string, error) {
	page := htmlPage{Verdict: FormatVerdict(r), HasFailed: r.HasRegression() || r.HasUnmeasured() || r.Baseline == nil && r.Failed+r.Errors > 0, Totals: BuildTotalsTable(r)}
	scenarios := map[[2]string]*htmlScenario{}
	for _, result := range r.Results {
		key := [2]string{result.File, result.Name}
		if scenarios[key] == nil {
			scenarios[key] = &htmlScenario{File: result.File, Name: result.Name, Change: comparison.Same}
			page.Scenarios = append(page.Scenarios, scenarios[key])
		}
		scenarios[key].Columns = append(scenarios[key].Columns, newHTMLColumn(result.Label(), result))
	}
	for _, c := range r.Comparisons {
		page.Comparisons = append(page.Comparisons, htmlComparison{FormatComparison(c), BuildChangesTable(c)})
		for _, change := range c.Changes {
			if change.Result != nil {
				scenarios[[2]string{change.File, change.Name}].addChange(change, c.IsBaseline)
			}
		}
	}
	slices.SortStableFunc(page.Scenarios, func(a, b *htmlScenario) int { return a.getRank() - b.getRank() })
	for i, s := range page.Scenarios {
		s.IsOpen = i < maxOpenScenarios && (s.Change != comparison.Same || s.hasProblem())
	}
	var b strings.Builder
	err := template.Must(template.New("").Parse(pageTemplate)).Execute(&b, page)
	return b.String(), err
}

func newHTMLColumn(title string, result *runner.Result) htmlColumn {
	column := htmlColumn{Result: result, Title: title, Notes: FormatNotes(result), Cost: formatCost(result.Usage), Time: formatSeconds(result.Seconds)}
	if len(result.Attempts) == 0 {
		return column
	}
	first := result.FindRepresentativeAttempt()
	column.Shown = []runner.Attempt{first}
	for _, a := range result.Attempts {
		if a.Conversation != nil && a.HasPassed() != first.HasPassed() {
			column.Shown = append(column.Shown, a)
		}
	}
	return column
}

func (s *htmlScenario) addChange(change *comparison.Change, isBaseline bool) {
	if slices.Index(comparison.Kinds, change.Kind) < slices.Index(comparison.Kinds, s.Change) {
		s.Change = change.Kind
	}
	if reference := change.Reference; isBaseline && reference != nil && !slices.ContainsFunc(s.Columns, func(c htmlColumn) bool { return c.Result == reference }) {
		index := slices.IndexFunc(s.Columns, func(c htmlColumn) bool { return c.Scenario != nil }) // a baseline's results have none
		s.Columns = slices.Insert(s.Columns, max(index, 0), newHTMLColumn("baseline: "+reference.Label(), reference))
	}
}

func (s *htmlScenario) hasProblem() bool {
	return slices.ContainsFunc(s.Columns, func(c htmlColumn) bool { return c.Status == runner.Failed || c.Status == runner.Errored })
}

// getRank orders scenarios by their change, and then puts those that did not pass first.
func (s *htmlScenario) getRank() int {
	rank := 2 * slices.Index(comparison.Kinds, s.Change)
	if s.hasProblem() {
		rank--
	}
	return rank
}
