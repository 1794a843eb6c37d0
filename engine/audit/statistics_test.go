package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

func formatEstimate(e Estimate) string {
	if e.Low == nil {
		return fmt.Sprintf("%.3f", *e.Value)
	}
	return fmt.Sprintf("%.3f %.3f %.3f", *e.Low, *e.Value, *e.High)
}

func TestEstimatesHaveTheExpectedIntervals(t *testing.T) {
	oneToHundred := make([]int, 100)
	for i := range oneToHundred {
		oneToHundred[i] = 100 - i
	}
	for expected, estimate := range map[string]Estimate{
		"0.722 1.000 1.000":    estimateProportion(10, 10, 10),
		"0.404 0.500 0.596":    estimateProportion(50, 100, 100),
		"0.237 0.500 0.763":    estimateProportion(50, 100, 10), // ten runs in each conversation
		"1.037 3.000 4.963":    estimateMean([]float64{1, 2, 3, 4, 5}, 5),
		"1.500":                estimateMean([]float64{1, 2}, 1),
		"40.000 50.000 61.000": estimateMedian(durationSample{oneToHundred}, 100),
		"2.000":                estimateMedian(durationSample{{3, 1}, {2}}, 3),
	} {
		testutil.Equal(t, "the estimate", formatEstimate(estimate), expected)
	}
}

func TestAVerdictNeedsDisjointIntervalsAndEnoughConversations(t *testing.T) {
	for _, c := range []struct {
		successes, controlSuccesses, count int
		expected                           string
	}{{10, 0, 10, ""}, {55, 45, 100, ""}, {70, 40, 100, "better"}, {40, 70, 100, "worse"}} {
		estimate := estimateProportion(c.successes, c.count, c.count)
		estimate.setVerdict(estimateProportion(c.controlSuccesses, c.count, c.count), true)
		testutil.Equal(t, fmt.Sprint(c), estimate.Verdict, c.expected)
	}
}

func TestSelectQuantileAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		sample, valueCount, percent := make([]int, 1+random.IntN(60)), 1<<random.IntN(30), 1+random.IntN(100)
		for i := range sample {
			sample[i] = random.IntN(valueCount)
		}
		expected := slices.Sorted(slices.Values(sample))[(len(sample)*percent+99)/100-1]
		testutil.Equal(t, fmt.Sprint(percent, sample), durationSample(slices.Collect(slices.Chunk(sample, 7))).selectQuantile(float64(percent)/100), expected)
	}
}
