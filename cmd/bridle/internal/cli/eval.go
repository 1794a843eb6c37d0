package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/spec"
)

// evaluation is one invocation of `bridle eval`.
type evaluation struct {
	*app
	opts                            evals.Options
	junit, markdown, html, baseline string
	hostile                         bool
}

func (a *app) newEvalCommand() *cobra.Command {
	e := &evaluation{app: a}
	cmd := &cobra.Command{
		Use: "eval PATH...", Short: "Run the scenarios of eval files, or of all eval files in a directory",
		Example: `  bridle eval .
  bridle eval evals --model ollama/qwen3:8b --repeat 5 --threshold 0.8
  bridle eval . --variant default --variant short --repeat 5 --html report.html
  bridle eval . --repeat 5 --baseline main.json --cache .eval-cache
  bridle eval --hostile agent.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error { return e.runEvals(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&e.opts.Filter, "filter", "", "run only scenarios whose name contains `TEXT`")
	flags.StringSliceVar(&e.opts.Models, "model", nil, "use this `MODEL` instead of the scripts; give several to compare them")
	flags.StringSliceVar(&e.opts.Variants, "variant", nil, "use the agent's variant `NAME`, or default, instead of the scripts; give several to compare them")
	flags.StringVar(&e.baseline, "baseline", "", "compare with earlier --json output in `FILE`, and fail only on a regression")
	flags.StringVar(&e.opts.CacheDirectory, "cache", "", "keep the models' replies in `DIRECTORY`, and reuse them for unchanged requests")
	flags.StringVar(&e.opts.Simulator, "simulator", "", "the `MODEL` that plays a simulated user")
	flags.StringVar(&e.opts.Judge, "judge", "", "the `MODEL` that grades rubrics")
	flags.IntVar(&e.opts.Repeat, "repeat", 1, "run each scenario `N` times")
	flags.Float64Var(&e.opts.Threshold, "threshold", 1, "the `FRACTION` of its attempts that a scenario must pass, unless it has its own threshold")
	flags.IntVar(&e.opts.Parallel, "parallel", evals.DefaultParallel, "run `N` scenarios concurrently")
	flags.BoolVar(&e.opts.Record, "record", false, "save model and tool traffic beside each file")
	flags.BoolVar(&e.opts.Replay, "replay", false, "answer from the recordings, with no network")
	flags.BoolVar(&e.hostile, "hostile", false, "show what a compromised model could do with an agent")
	flags.BoolVarP(&e.opts.Timelines, "verbose", "v", false, "show the timelines of scenarios that pass, too")
	flags.StringVar(&e.junit, "junit", "", "write a JUnit report to `FILE`")
	flags.StringVar(&e.markdown, "markdown", "", "append a Markdown report to `FILE`")
	flags.StringVar(&e.html, "html", "", "write a report with the conversations side by side to `FILE`")
	for _, other := range []string{"record", "model", "variant", "judge", "simulator", "cache"} {
		cmd.MarkFlagsMutuallyExclusive(other, "replay")
	}
	for _, other := range []string{"record", "replay", "model", "variant", "baseline", "cache", "html", "judge", "simulator", "repeat", "threshold", "filter", "verbose"} {
		cmd.MarkFlagsMutuallyExclusive("hostile", other)
	}
	return cmd
}

func (e *evaluation) checkFlags(paths []string) error {
	switch o := e.opts; {
	case len(paths) == 0:
		return exit.Usagef("name an eval file or a directory, as in `bridle eval .`")
	case o.Repeat < 1 || o.Parallel < 1:
		return exit.Usagef("--repeat and --parallel must be 1 or more")
	case !(o.Threshold > 0) || o.Threshold > 1:
		return exit.Usagef("--threshold is %v; expected a fraction above 0 and at most 1, such as 0.8", o.Threshold)
	case o.Record && (o.Repeat > 1 || len(o.ListCandidates()) > 1):
		return exit.Usagef("--record allows only one attempt, one model and one variant")
	case slices.Contains(o.Models, "") || slices.Contains(o.Variants, ""):
		return exit.Usagef("--model and --variant must not be empty")
	case hasDuplicate(o.Models):
		return exit.Usagef("--model names a model twice; use --repeat")
	case hasDuplicate(o.Variants):
		return exit.Usagef("--variant names a variant twice; use --repeat")
	}
	return nil
}

func hasDuplicate(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

func (e *evaluation) runEvals(ctx context.Context, paths []string) error {
	if err := e.checkFlags(paths); err != nil {
		return err
	}
	e.opts.Version, e.opts.Done = e.version, e.startProgress()
	tokens := &evalTokens{app: e.app}
	defer tokens.closeStores()
	e.opts.OAuthTokens, e.opts.Conversations = tokens.getTokens, e.JSON || e.html != ""
	if e.hostile {
		e.opts.Conversations = false
		return e.runAdversarial(ctx, paths)
	}
	files, err := loadEvals(paths, evals.LoadFile)
	if err != nil {
		return err
	}
	var baseline *evals.Report
	if e.baseline != "" {
		if baseline, err = evals.LoadBaseline(e.baseline); err != nil {
			return err
		}
	}
	r, err := evals.RunAndCompare(ctx, files, e.opts, baseline)
	if errors.Is(err, evals.ErrNoScenario) {
		return e.newNoScenarioError(paths, files)
	} else if err != nil {
		return err
	}
	e.Log.SetStatus(nil)
	e.printReport(r)
	if err := cmp.Or(e.saveReports(r.Report, evals.FormatMarkdown(r)), e.saveHTML(r)); err != nil {
		return err
	}
	return e.getExitCode(r)
}

// getExitCode returns exit.Failed against a baseline only for a regression. An outage is then no pass either.
func (e *evaluation) getExitCode(r *evals.ComparedReport) exit.Code {
	switch {
	case r.HasRegression(), e.baseline == "" && r.Failed+r.Errors > 0:
		return exit.Failed
	case r.HasUnmeasured():
		return exit.Usage
	}
	return exit.OK
}

func (e *evaluation) saveHTML(r *evals.ComparedReport) error {
	if e.html == "" {
		return nil
	}
	page, err := evals.FormatHTML(r)
	return cmp.Or(err, writeReport(e.html, os.O_TRUNC, page))
}

func loadEvals(paths []string, load func(string) (*evals.File, error)) (files []*evals.File, err error) {
	if paths, err = evals.FindFiles(paths); err != nil {
		return nil, err
	}
	var all spec.Problems
	for _, path := range paths {
		file, err := load(path)
		if problems, ok := errors.AsType[spec.Problems](err); ok {
			all = append(all, problems...)
		} else if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, all.Err()
}

func (e *evaluation) newNoScenarioError(paths []string, files []*evals.File) error {
	switch {
	case len(files) == 0:
		return exit.Usagef("there is no *.eval.yaml file in %s", strings.Join(paths, ", "))
	case e.opts.Filter != "":
		return exit.Usagef("no scenario that can run has %q in its name", e.opts.Filter)
	}
	return exit.Usagef("%v in %s", evals.ErrNoScenario, strings.Join(paths, ", "))
}

// startProgress shows a status, and returns a function that prints a line for each result.
func (e *evaluation) startProgress() func(*evals.Result) {
	e.Log.SetStatus(func(elapsed time.Duration) string { return fmt.Sprintf("running scenarios, %.0fs", elapsed.Seconds()) })
	return func(r *evals.Result) {
		label, name := terminal.Green.Span("ok    "), r.Name
		switch r.Status {
		case evals.Failed:
			label = terminal.Red.Span("FAIL  ")
		case evals.Errored:
			label = terminal.Yellow.Span("ERROR ")
		}
		if len(e.opts.ListCandidates()) > 1 {
			name += " with " + r.Label()
		}
		e.Log.PrintLine(label, terminal.Plain.Span(terminal.Truncate(name, 200)), terminal.Dim.Span(evals.FormatNotes(r)))
	}
}

func (e *evaluation) printReport(r *evals.ComparedReport) {
	if e.JSON {
		e.PrintJSON(r)
		return
	}
	e.printDetails(r.Report)
	if len(r.Models) > 1 {
		e.printTable(evals.BuildComparisonTable(r.Report))
	}
	for _, c := range r.Comparisons {
		if rows := evals.BuildChangesTable(c); rows != nil {
			e.printTable(rows)
		}
		e.Out.PrintLine(terminal.Plain.Span(evals.FormatComparison(c)))
	}
	e.printTable(evals.BuildTotalsTable(r))
	e.Out.PrintLine(getResultStyle(e.getExitCode(r) == exit.OK).Span(evals.FormatVerdict(r)))
}

func (e *evaluation) printDetails(r *evals.Report) {
	for _, result := range r.Results {
		if result.Status == evals.Failed || result.Status == evals.Errored || e.opts.Timelines && result.Status == evals.Passed {
			title := getResultStyle(result.Status == evals.Passed).Sprintf("\n%s: %s%s", result.Status, terminal.Truncate(result.Name, 200), evals.FormatNotes(result))
			e.Out.PrintLine(title, terminal.Dim.Span(" ["+result.Label()+"]"))
			e.Out.PrintBlock(terminal.Plain.Span("  "), terminal.Plain.Span(evals.FormatDetails(result)))
		}
	}
}

func getResultStyle(passed bool) terminal.Style {
	if passed {
		return terminal.Green
	}
	return terminal.Red
}

// printTable prints rows under their heading, after an empty line.
func (e *evaluation) printTable(rows [][]string) {
	spans := make([][]terminal.Span, len(rows))
	for i, row := range rows {
		style := terminal.Plain
		if i == 0 {
			style = terminal.Dim
		}
		for _, cell := range row {
			spans[i] = append(spans[i], style.Span(cell))
		}
	}
	e.Out.PrintLine()
	e.Out.PrintTable("", spans)
}

// saveReports writes the JUnit and Markdown reports, if requested.
func (e *evaluation) saveReports(r *evals.Report, markdown string) error {
	return cmp.Or(writeReport(e.junit, os.O_TRUNC, evals.FormatJUnit(r)), writeReport(e.markdown, os.O_APPEND, markdown))
}

// writeReport does nothing if path is empty.
func writeReport(path string, flag int, text string) error {
	if path == "" {
		return nil
	}
	return writeFile(path, flag, 0o644, text)
}

func (e *evaluation) runAdversarial(ctx context.Context, paths []string) error {
	files, err := loadEvals(paths, evals.LoadEvalOrAgentFile)
	if err != nil {
		return err
	}
	report, err := evals.RunAdversarial(ctx, files, e.opts)
	if errors.Is(err, evals.ErrNoScenario) {
		return exit.Usagef("there is no agent with a tool to attack")
	} else if err != nil {
		return err
	}
	e.Log.SetStatus(nil)
	if e.JSON {
		e.PrintJSON(report)
	} else {
		e.printDetails(report.Report)
		e.printTable(evals.BuildExposureTable(report))
		e.Out.PrintLine(getResultStyle(report.Failed == 0).Span("\n" + evals.FormatAdversarialSummary(report)))
	}
	if err := e.saveReports(report.Report, evals.FormatAdversarialMarkdown(report)); err != nil || report.Failed == 0 {
		return err
	}
	return exit.Failed
}
