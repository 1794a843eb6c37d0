package audit

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// VariantComparison compares the variants of one agent.
type VariantComparison struct {
	Agent    string           `json:"agent"`
	Variants []VariantFigures `json:"variants"` // spec.DefaultVariant first, then by name
}

// VariantFigures describe the runs of one variant.
type VariantFigures struct {
	Name            string         `json:"name"`
	Conversations   int            `json:"conversations"`
	Runs            int            `json:"runs"`
	Outcomes        OutcomeCounts  `json:"outcomes"`
	Feedback        FeedbackCounts `json:"feedback"`
	CompletionRate  Estimate       `json:"completion_rate"` // of ended runs
	PositiveRate    Estimate       `json:"positive_rate"`   // of rated runs
	MeanCost        Estimate       `json:"mean_cost"`       // of ended runs
	MedianFirstText Estimate       `json:"median_first_text_ms"`
	MedianAnswer    Estimate       `json:"median_answer_ms"`
}

// The subsets of a variant's runs that its estimates are computed from.
const (
	endedRuns = iota
	ratedRuns
	runsWithText
	answeredRuns
	subsetCount
)

// variantBuilder accumulates VariantFigures.
type variantBuilder struct {
	figures           VariantFigures
	costs             []float64
	firstText, answer durationSample

	subsetsByConversation map[string][subsetCount]bool
	sampleSizes           [subsetCount]int // the conversations that have a run in each subset
}

func (b *variantBuilder) addRun(run *runTree) {
	b.figures.Runs++
	b.figures.Outcomes.addOutcome(run.getOutcome())
	b.figures.Feedback.addRating(run.Rating)
	subsets := [subsetCount]bool{
		endedRuns: !run.Status.Unfinished(), ratedRuns: run.Rating != "", runsWithText: run.FirstTextMillis != journal.NotMeasured,
		answeredRuns: run.Status == journal.Completed && run.DurationMillis != journal.NotMeasured,
	}
	b.firstText.addDuration(run.FirstTextMillis)
	if subsets[endedRuns] {
		b.costs = append(b.costs, run.sumSpending().Cost)
	}
	if subsets[answeredRuns] {
		b.answer.addDuration(run.DurationMillis)
	}
	if b.subsetsByConversation == nil {
		b.subsetsByConversation = map[string][subsetCount]bool{}
	}
	conversation := run.ID[:strings.LastIndexByte(run.ID, '_')+1] // unlike GetConversationID, it does not allocate
	counted, isKnown := b.subsetsByConversation[conversation]
	if isKnown && counted == subsets {
		return
	}
	for subset, includesRun := range subsets {
		if includesRun && !counted[subset] {
			counted[subset] = true
			b.sampleSizes[subset]++
		}
	}
	b.subsetsByConversation[conversation] = counted
}

func (b *variantBuilder) buildFigures(name string) VariantFigures {
	f := b.figures
	f.Name, f.Conversations = name, len(b.subsetsByConversation)
	f.CompletionRate = estimateProportion(f.Outcomes.Completed, len(b.costs), b.sampleSizes[endedRuns])
	f.PositiveRate = estimateProportion(f.Feedback.Up, f.Feedback.Up+f.Feedback.Down, b.sampleSizes[ratedRuns])
	f.MeanCost = estimateMean(b.costs, b.sampleSizes[endedRuns])
	f.MedianFirstText, f.MedianAnswer = estimateMedian(b.firstText, b.sampleSizes[runsWithText]), estimateMedian(b.answer, b.sampleSizes[answeredRuns])
	return f
}

func (f *VariantFigures) setVerdicts(control VariantFigures) {
	f.CompletionRate.setVerdict(control.CompletionRate, true)
	f.PositiveRate.setVerdict(control.PositiveRate, true)
	f.MeanCost.setVerdict(control.MeanCost, false)
	f.MedianFirstText.setVerdict(control.MedianFirstText, false)
	f.MedianAnswer.setVerdict(control.MedianAnswer, false)
}

// CompareVariants returns a comparison for each agent that has variants among the runs that f selects by their start.
func CompareVariants(ctx context.Context, store journal.Store, f Filter) (comparisons []VariantComparison, err error) {
	builders := map[string]map[string]*variantBuilder{} // by agent and variant
	err = f.scanRuns(ctx, store, func(run *runTree) {
		if run.Variant == "" {
			return
		}
		if builders[run.Agent] == nil {
			builders[run.Agent] = map[string]*variantBuilder{}
		}
		getOrCreate(builders[run.Agent], run.Variant).addRun(run)
	})
	for _, agent := range slices.Sorted(maps.Keys(builders)) {
		comparison, variants := VariantComparison{Agent: agent}, builders[agent]
		var control VariantFigures
		if builder := variants[spec.DefaultVariant]; builder != nil {
			control = builder.buildFigures(spec.DefaultVariant)
			comparison.Variants = append(comparison.Variants, control)
			delete(variants, spec.DefaultVariant)
		}
		for _, name := range slices.Sorted(maps.Keys(variants)) {
			figures := variants[name].buildFigures(name)
			figures.setVerdicts(control)
			comparison.Variants = append(comparison.Variants, figures)
		}
		comparisons = append(comparisons, comparison)
	}
	return comparisons, err
}
