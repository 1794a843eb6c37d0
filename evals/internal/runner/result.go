package runner

import (
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/statistics"
)

// Report holds the results of a set of eval files.
type Report struct {
	Passed  int       `json:"passed"`
	Failed  int       `json:"failed"`
	Errors  int       `json:"errors"`
	Skipped int       `json:"skipped"`
	Seconds float64   `json:"seconds"`
	Models  []Summary `json:"models"`
	Results []*Result `json:"scenarios"` // by file, then candidate, then in file order
}

// Summary aggregates the results of one model and variant, or of the scripts.
type Summary struct {
	Model        string               `json:"model"`
	Variant      string               `json:"variant,omitempty"`
	Passed       int                  `json:"passed"`
	Failed       int                  `json:"failed"`
	Errors       int                  `json:"errors"`
	Skipped      int                  `json:"skipped"`
	PassRate     float64              `json:"pass_rate"`                    // over all attempts that had no outage
	Interval     *statistics.Interval `json:"pass_rate_interval,omitempty"` // nil unless a live model took part
	AttemptCount int                  `json:"attempts"`                     // those that had no outage
	// AllPassRate is pass^k: the fraction of scenarios that passed all of their RepeatCount attempts.
	AllPassRate float64 `json:"pass_all_repeats"`
	RepeatCount int     `json:"repeats"`
	Consumption
}

// Label returns the name of s in reports.
func (s Summary) Label() string { return formatLabel(s.Model, s.Variant) }

func formatLabel(model, variant string) string {
	if variant == "" {
		return model
	}
	return variant + " (" + model + ")"
}

// Status is the outcome of a scenario.
type Status string

// A scenario is Skipped if it is `script_only` and a live model replaces the scripts.
// It has the status Errored if an outage leaves it open whether it reaches its threshold.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Errored Status = "error"
	Skipped Status = "skipped"
)

// Result holds all attempts at one scenario with one candidate.
type Result struct {
	File      string               `json:"file"`
	Line      int                  `json:"line"`
	Name      string               `json:"name"`
	RowsOf    string               `json:"rows_of,omitempty"`
	Model     string               `json:"model"`
	Variant   string               `json:"variant,omitempty"`
	Status    Status               `json:"status"`
	PassRate  float64              `json:"pass_rate"`
	Interval  *statistics.Interval `json:"pass_rate_interval,omitempty"` // nil unless a live model took part
	Threshold float64              `json:"threshold,omitempty"`
	Attempts  []Attempt            `json:"attempts"`
	Consumption

	Scenario  *evalfile.Scenario `json:"-"`
	Candidate Candidate          `json:"-"`
}

// Label returns the name of the model and variant of r in reports.
func (r *Result) Label() string { return formatLabel(r.Model, r.Variant) }

// Attempt is one run of a scenario. It passed if it has no Failures.
type Attempt struct {
	Failures   []Failure          `json:"failures"`
	IsOutage   bool               `json:"outage,omitempty"` // it failed, and a model's provider was unavailable
	IsLive     bool               `json:"live,omitempty"`   // a live model took part, so another attempt may differ
	Simulation *SimulationOutcome `json:"simulated_user,omitempty"`
	Verdicts   []Verdict          `json:"model_judged,omitempty"`
	Timeline   []string           `json:"timeline,omitempty"` // kept if it failed, or Options.Timelines is set
	// Conversation is kept with Options.Conversations, for the first attempt of a result that passed and the first that did not.
	Conversation []Entry `json:"conversation,omitempty"`
	Consumption
}

// Entry is one event of a conversation.
type Entry struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// SimulationOutcome describes the user that a model played.
type SimulationOutcome struct {
	Model     string `json:"model"`
	TurnCount int    `json:"turns"`
	EndedBy   string `json:"ended_by"` // "user", "max_turns", or the status of the last run
}

// Failure is one failed check.
type Failure struct {
	Line     int    `json:"line"`
	Check    string `json:"check"` // the key in the eval file
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
	Fix      string `json:"fix,omitempty"`
}

// Verdict is the judge's grade for one rubric.
type Verdict struct {
	Judge  string `json:"judge"`
	Rubric string `json:"rubric"`
	Passed bool   `json:"passed"`
	Reason string `json:"reason"`
}

// Consumption is tokens, cost and time. The judge and the simulated user are counted separately.
type Consumption struct {
	Usage      Usage   `json:"usage"`
	Judge      Usage   `json:"judge_usage,omitzero"`
	Simulator  Usage   `json:"simulator_usage,omitzero"`
	Cached     Usage   `json:"cached_usage,omitzero"` // the part of the others that came from the cache, and was not paid for
	IsUnpriced bool    `json:"unpriced,omitempty"`    // Usage includes a model that has no `price`
	Seconds    float64 `json:"seconds"`
}

// Usage is the total of some model calls.
type Usage struct {
	Steps        int     `json:"steps"`
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Cost         float64 `json:"cost"`
}

// Tokens returns the sum of input and output tokens.
func (u Usage) Tokens() int { return u.InputTokens + u.OutputTokens }

func convertUsage(u engine.Usage) Usage { return Usage{u.Steps, u.InputTokens, u.OutputTokens, u.Cost} }

func (u Usage) addUsage(more Usage) Usage {
	return Usage{u.Steps + more.Steps, u.InputTokens + more.InputTokens, u.OutputTokens + more.OutputTokens, u.Cost + more.Cost}
}

// AddConsumption adds more to s.
func (s *Consumption) AddConsumption(more Consumption) {
	*s = Consumption{
		s.Usage.addUsage(more.Usage), s.Judge.addUsage(more.Judge), s.Simulator.addUsage(more.Simulator), s.Cached.addUsage(more.Cached),
		s.IsUnpriced || more.IsUnpriced, s.Seconds + more.Seconds,
	}
}

// GetPaidUsage returns the usage of all models, without what came from the cache.
func (s Consumption) GetPaidUsage() Usage {
	total := s.Usage.addUsage(s.Judge).addUsage(s.Simulator)
	return Usage{total.Steps - s.Cached.Steps, total.InputTokens - s.Cached.InputTokens, total.OutputTokens - s.Cached.OutputTokens, max(0, total.Cost-s.Cached.Cost)}
}

// HasPassed reports whether a has no failure.
func (a Attempt) HasPassed() bool { return len(a.Failures) == 0 }

func (r *Result) addAttempt(a Attempt) {
	if slices.ContainsFunc(r.Attempts, func(earlier Attempt) bool {
		return earlier.HasPassed() == a.HasPassed() && earlier.IsOutage == a.IsOutage
	}) {
		a.Conversation = nil
	}
	r.Attempts = append(r.Attempts, a)
}

// GetSample counts the attempts that had no outage, and those of them that passed.
func (r *Result) GetSample() (sample statistics.Sample) {
	for _, a := range r.Attempts {
		if !a.IsOutage {
			sample.Size++
		}
		if a.HasPassed() {
			sample.Passes++
		}
	}
	return sample
}

// FindRepresentativeAttempt returns the first attempt that failed, else the first with
// an outage if r has no verdict, else the first that passed. r must have an attempt.
func (r *Result) FindRepresentativeAttempt() Attempt {
	index := slices.IndexFunc(r.Attempts, func(a Attempt) bool { return !a.HasPassed() && a.IsOutage == (r.Status == Errored) })
	if index < 0 {
		index = slices.IndexFunc(r.Attempts, Attempt.HasPassed)
	}
	return r.Attempts[max(index, 0)]
}

// IsJudged reports whether a judge model contributed to the result.
func (r *Result) IsJudged() bool { return r.Judge.Steps > 0 }

// IsSimulated reports whether a model played the user.
func (r *Result) IsSimulated() bool {
	return slices.ContainsFunc(r.Attempts, func(a Attempt) bool { return a.Simulation != nil })
}

// IsLive reports whether a live model took part in any attempt.
func (r *Result) IsLive() bool {
	return slices.ContainsFunc(r.Attempts, func(a Attempt) bool { return a.IsLive })
}

// Finalize sums the attempts, and sets Status by comparing the pass rate with threshold.
func (r *Result) Finalize(threshold float64) {
	for _, a := range r.Attempts {
		r.AddConsumption(a.Consumption)
	}
	sample := r.GetSample()
	r.Status, r.PassRate = decideStatus(sample, len(r.Attempts), threshold), sample.Rate()
	if r.IsLive() {
		r.Interval = sample.ComputeInterval()
	}
}

// decideStatus returns Errored if the verdict depends on the attempts that sample lacks because of an outage.
func decideStatus(sample statistics.Sample, attemptCount int, threshold float64) Status {
	switch outageCount := attemptCount - sample.Size; {
	case float64(sample.Passes)/float64(attemptCount) >= threshold:
		return Passed
	case float64(sample.Passes+outageCount)/float64(attemptCount) >= threshold:
		return Errored
	}
	return Failed
}

// isPooled reports whether the status of r depends on the other rows of its scenario.
func (r *Result) isPooled() bool { return r.RowsOf != "" && r.Threshold < 1 && r.Status != Skipped }

// applyPooledThresholds applies the threshold of a scenario with `rows` to the attempts of all
// its rows together. A row fails only if they do.
func applyPooledThresholds(rows []*Result) {
	samples, attemptCounts := map[string]statistics.Sample{}, map[string]int{}
	for _, row := range rows {
		samples[row.RowsOf] = samples[row.RowsOf].Add(row.GetSample())
		attemptCounts[row.RowsOf] += len(row.Attempts)
	}
	for _, row := range rows {
		if status := decideStatus(samples[row.RowsOf], attemptCounts[row.RowsOf], row.Threshold); status == Passed || status == Errored && row.Status == Failed {
			row.Status = status
		}
	}
}

// ComputeTotals sets the counts and Models from Results.
func (r *Report) ComputeTotals() {
	var labels []string
	byLabel := map[string][]*Result{}
	for _, result := range r.Results {
		if byLabel[result.Label()] == nil {
			labels = append(labels, result.Label())
		}
		byLabel[result.Label()] = append(byLabel[result.Label()], result)
	}
	r.Models, r.Passed, r.Failed, r.Errors, r.Skipped = nil, 0, 0, 0, 0
	for _, label := range labels {
		s := summarizeResults(byLabel[label])
		r.Models, r.Passed, r.Failed, r.Errors, r.Skipped = append(r.Models, s), r.Passed+s.Passed, r.Failed+s.Failed, r.Errors+s.Errors, r.Skipped+s.Skipped
	}
}

func summarizeResults(results []*Result) Summary {
	s, counts := Summary{Model: results[0].Model, Variant: results[0].Variant}, map[Status]int{}
	var attempts, scenarios statistics.Sample
	for _, result := range results {
		sample := result.GetSample()
		counts[result.Status]++
		attempts, s.RepeatCount = attempts.Add(sample), max(s.RepeatCount, len(result.Attempts))
		if sample.Passes < sample.Size {
			scenarios.Size++
		} else if sample.Size > 0 && sample.Size == len(result.Attempts) { // after an outage, it is unknown whether all would have passed
			scenarios = scenarios.Add(statistics.Sample{Passes: 1, Size: 1})
		}
		s.AddConsumption(result.Consumption)
	}
	s.Passed, s.Failed, s.Errors, s.Skipped = counts[Passed], counts[Failed], counts[Errored], counts[Skipped]
	s.PassRate, s.AttemptCount, s.AllPassRate = attempts.Rate(), attempts.Size, scenarios.Rate()
	if slices.ContainsFunc(results, (*Result).IsLive) {
		s.Interval = attempts.ComputeInterval()
	}
	return s
}
