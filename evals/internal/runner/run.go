// Package runner runs the scenarios of eval files through the real engine, policy
// gate and store. Only the model and the tool sources are intercepted.
//
// An Environment is one file's agent and servers. A ScenarioRun is one attempt
// at a scenario in that environment, with its own store.
package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/spec"

	"golang.org/x/sync/errgroup"

	"github.com/bridle/bridle/engine/modelqueue"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
)

// Options configure Run. The zero value runs every script once.
type Options struct {
	Models         []string // each replaces the scripts
	Variants       []string // each replaces the scripts, and is combined with each of Models
	Judge          string   // overrides the judge of each file
	Simulator      string   // overrides the simulator of each file
	Filter         string   // a case-insensitive substring of the scenario name
	Repeat         int
	Threshold      float64 // the fraction of attempts that must pass, in a scenario without its own; default 1
	Parallel       int
	Record         bool
	Replay         bool
	CacheDirectory string // if set, replies of live models are stored there and reused
	Timelines      bool   // also keep the timelines of attempts that pass
	Conversations  bool   // keep Attempt.Conversation
	Version        string

	// OAuthTokens returns the tokens of a source with `auth`. If it is nil, nobody is signed in.
	OAuthTokens func(*spec.Source) mcp.Tokens

	// Done is called with each result when it completes. Calls are serialized.
	Done func(*Result)

	// Select, if set, restricts the run to the scenarios for which it returns true.
	Select func(*evalfile.Scenario, Candidate) bool
	// FirstAttemptIndex is the number of attempts that an earlier run has made.
	FirstAttemptIndex int

	modelQueues *modelqueue.Registry // shared by all scenarios; set by New
}

// Candidate is what a comparison varies. Any other value than the zero value replaces the scripts.
type Candidate struct{ Model, Variant string }

// ListCandidates returns each combination of Models and Variants.
func (o Options) ListCandidates() (candidates []Candidate) {
	orDefault := func(names []string) []string { return append(slices.Clip(names), "")[:max(len(names), 1)] }
	for _, model := range orDefault(o.Models) {
		for _, variant := range orDefault(o.Variants) {
			candidates = append(candidates, Candidate{model, variant})
		}
	}
	return candidates
}

// DefaultParallel is the default number of concurrent scenarios.
const DefaultParallel = 8

// ErrNoScenario means that no scenario was selected, which is never a pass.
var ErrNoScenario = errors.New("there is no scenario to run")

// Runner holds the options and the concurrency limit that all files share.
type Runner struct {
	Options
	semaphore chan struct{}
	mu        sync.Mutex
}

// New applies the defaults to opts.
func New(opts Options) *Runner {
	opts.Repeat, opts.Threshold, opts.Parallel = max(opts.Repeat, 1), cmp.Or(opts.Threshold, 1), cmp.Or(opts.Parallel, DefaultParallel)
	opts.modelQueues = &modelqueue.Registry{}
	return &Runner{Options: opts, semaphore: make(chan struct{}, opts.Parallel)}
}

// Run runs the scenarios of files. A failed scenario is in the report; an error
// means that a file is invalid (spec.Problems) or that nothing could be run.
func Run(ctx context.Context, files []*evalfile.File, opts Options) (*Report, error) {
	r, startTime := New(opts), time.Now()
	if r.CacheDirectory != "" {
		if err := os.MkdirAll(r.CacheDirectory, 0o700); err != nil {
			return nil, err
		}
	}
	if err := validateVariants(files, r.Variants); err != nil {
		return nil, err
	}
	results := make([][]*Result, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.Parallel)
	for i, file := range files {
		group.Go(func() error {
			for _, candidate := range r.ListCandidates() {
				more, err := r.runFile(ctx, file, candidate)
				if err != nil {
					return err
				}
				results[i] = append(results[i], more...)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := &Report{Results: slices.Concat(results...), Seconds: time.Since(startTime).Seconds()}
	report.ComputeTotals()
	if report.Passed+report.Failed+report.Errors == 0 {
		return nil, ErrNoScenario
	}
	return report, nil
}

// runFile opens a new Environment for each iteration, so that none sees what the
// previous one wrote to a server that the file starts.
func (r *Runner) runFile(ctx context.Context, file *evalfile.File, candidate Candidate) (results []*Result, err error) {
	scenarios := slices.DeleteFunc(slices.Clone(file.Scenarios), func(s *evalfile.Scenario) bool {
		return !textutil.ContainsFold(s.Name.Text, r.Filter) || r.Select != nil && !r.Select(s, candidate)
	})
	if len(scenarios) == 0 {
		return nil, nil
	}
	for _, s := range scenarios {
		results = append(results, &Result{
			File: file.Path, Line: s.Name.Position.Line, Name: s.Name.Text, RowsOf: s.RowsOf, Attempts: []Attempt{},
			Threshold: cmp.Or(s.Threshold, r.Threshold), Scenario: s, Candidate: candidate,
		})
	}
	for i := range r.Repeat {
		if err := r.runIteration(ctx, file, candidate, i, scenarios, results); err != nil {
			return nil, err
		}
	}
	pooled := slices.DeleteFunc(slices.Clone(results), func(result *Result) bool { return !result.isPooled() })
	applyPooledThresholds(pooled)
	for _, result := range pooled {
		r.reportResult(result)
	}
	return results, nil
}

func (r *Runner) runIteration(ctx context.Context, file *evalfile.File, candidate Candidate, index int, scenarios []*evalfile.Scenario, results []*Result) error {
	env, err := OpenEnvironment(ctx, file, candidate, r.Options)
	if err != nil {
		return err
	}
	defer env.Close()
	env.attemptIndex = r.FirstAttemptIndex + index
	if err := env.validateNames(ctx, scenarios); err != nil {
		return err
	}
	r.ForEach(ctx, len(scenarios), func(i int) {
		result := results[i]
		result.Model, result.Variant = env.getModelLabel(scenarios[i]), env.candidate.Variant
		if env.skipsScenario(scenarios[i]) {
			result.Status = Skipped
			return
		}
		result.addAttempt(env.RunScenario(ctx, scenarios[i]).Attempt)
		if len(result.Attempts) == r.Repeat && ctx.Err() == nil {
			result.Finalize(result.Threshold)
			if !result.isPooled() {
				r.reportResult(result)
			}
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.Record {
		return env.recording.Save(file)
	}
	return nil
}

// ForEach calls fn(0) to fn(n-1) within the concurrency limit, and waits for all.
func (r *Runner) ForEach(ctx context.Context, n int, fn func(int)) {
	var group sync.WaitGroup
	for i := 0; i < n && ctx.Err() == nil; i++ {
		r.semaphore <- struct{}{}
		group.Go(func() {
			defer func() { <-r.semaphore }()
			fn(i)
		})
	}
	group.Wait()
}

func (r *Runner) reportResult(result *Result) {
	if r.Done != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Done(result)
	}
}
