// Package evals runs the scenarios of eval files through the real engine, policy
// gate and store, with only the model and the tools replaced. Its directory also
// holds the project's own suites.
package evals

import (
	"context"

	"github.com/bridle/bridle/evals/internal/adversarial"
	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/export"
	"github.com/bridle/bridle/evals/internal/permissiondiff"
	"github.com/bridle/bridle/evals/internal/report"
	"github.com/bridle/bridle/evals/internal/runner"
)

// These are documented where they are defined.
type (
	File              = evalfile.File
	Options           = runner.Options
	Report            = runner.Report
	Result            = runner.Result
	ComparedReport    = comparison.Report
	Status            = runner.Status
	AdversarialReport = adversarial.Report
	Exporter          = export.Exporter
	PermissionChange  = permissiondiff.Change
)

// These are documented where they are defined.
const (
	Passed              = runner.Passed
	Failed              = runner.Failed
	Errored             = runner.Errored
	DefaultParallel     = runner.DefaultParallel
	NoPermissionChanges = report.NoPermissionChanges
)

// ErrNoScenario means that no scenario was selected, which is never a pass.
var ErrNoScenario = runner.ErrNoScenario

// FindFiles replaces each directory in paths with the eval files under it.
func FindFiles(paths []string) ([]string, error) { return evalfile.Find(paths) }

// LoadFile reads an eval file. Its error is a spec.Problems.
func LoadFile(path string) (*File, error) { return evalfile.Load(path) }

// LoadEvalOrAgentFile also accepts an agent file, as an eval file with no scenarios.
func LoadEvalOrAgentFile(path string) (*File, error) { return evalfile.LoadEvalOrAgent(path) }

// Run runs the scenarios of files. A failed scenario is in the report, and is not an error.
func Run(ctx context.Context, files []*File, opts Options) (*Report, error) {
	return runner.Run(ctx, files, opts)
}

// LoadBaseline reads the JSON of an earlier Report. Its error is a spec.Problems.
func LoadBaseline(path string) (*Report, error) { return comparison.LoadBaseline(path) }

// RunAndCompare is Run, followed by a comparison of each model and variant with
// the first, and with baseline unless that is nil. It may repeat scenarios to confirm a drop.
func RunAndCompare(ctx context.Context, files []*File, opts Options, baseline *Report) (*ComparedReport, error) {
	report, err := runner.Run(ctx, files, opts)
	if err != nil {
		return nil, err
	}
	compared := comparison.CompareCandidates(report, opts)
	if baseline != nil {
		err = compared.CompareWithBaseline(ctx, baseline, files, opts)
	}
	return compared, err
}

// RunAdversarial calls a stub of every tool as every persona, as a compromised model would.
func RunAdversarial(ctx context.Context, files []*File, opts Options) (*AdversarialReport, error) {
	return adversarial.Run(ctx, files, opts)
}

// ComparePermissions returns what the agent file at newPath allows and that at oldPath did not.
func ComparePermissions(oldPath, newPath string) ([]PermissionChange, error) {
	return permissiondiff.Compare(oldPath, newPath)
}

// Formatters of results, documented in internal/report. A table's first row is its header.
var (
	FormatDetails             = report.FormatDetails
	FormatNotes               = report.FormatNotes
	FormatVerdict             = report.FormatVerdict
	FormatComparison          = report.FormatComparison
	FormatHTML                = report.FormatHTML
	BuildChangesTable         = report.BuildChangesTable
	FormatMarkdown            = report.FormatMarkdown
	FormatJUnit               = report.FormatJUnit
	FormatAdversarialSummary  = report.FormatAdversarialSummary
	FormatAdversarialMarkdown = report.FormatAdversarialMarkdown
	FormatPermissionChanges   = report.FormatPermissionChanges
	BuildTotalsTable          = report.BuildTotalsTable
	BuildComparisonTable      = report.BuildComparisonTable
	BuildExposureTable        = report.BuildExposureTable
)
