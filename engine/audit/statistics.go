package audit

import (
	"iter"
	"math"
	"math/bits"

	"github.com/bridle/bridle/engine/journal"
)

// Durations summarizes a sample, with percentiles by nearest rank.
type Durations struct {
	Count        int `json:"count"`
	MedianMillis int `json:"median_ms"`
	P95Millis    int `json:"p95_ms"`
}

// durationSample holds milliseconds in chunks, so growing it or merging two copies no values.
type durationSample [][]int

func (s *durationSample) addDuration(millis int) {
	const chunkSize = 256
	if millis == journal.NotMeasured {
		return
	}
	if len(*s) == 0 || len((*s)[len(*s)-1]) == chunkSize {
		*s = append(*s, make([]int, 0, chunkSize))
	}
	chunk := &(*s)[len(*s)-1]
	*chunk = append(*chunk, millis)
}

func (s durationSample) countValues() (count int) {
	for _, chunk := range s {
		count += len(chunk)
	}
	return count
}

func (s durationSample) summarizeSample() Durations {
	if len(s) == 0 {
		return Durations{}
	}
	return Durations{s.countValues(), s.selectQuantile(0.5), s.selectQuantile(0.95)}
}

// selectQuantile returns a quantile by nearest rank, in linear time. Each round
// counts the values in equal ranges, and keeps those in the range that contains the rank.
func (s durationSample) selectQuantile(quantile float64) int {
	const roundingTolerance, rangeBits = 1e-9, 8
	count := s.countValues()
	rank := min(max(int(math.Ceil(quantile*float64(count)-roundingTolerance))-1, 0), count-1)
	for {
		lowest, highest := math.MaxInt, math.MinInt
		for value := range s.iterateValues() {
			lowest, highest = min(lowest, value), max(highest, value)
		}
		if lowest == highest {
			return lowest
		}
		shift := max(bits.Len(uint(highest-lowest))-rangeBits, 0)
		var counts [1 << rangeBits]int
		for value := range s.iterateValues() {
			counts[(value-lowest)>>shift]++
		}
		selected := 0
		for ; rank >= counts[selected]; selected++ {
			rank -= counts[selected]
		}
		remaining := make([]int, 0, counts[selected])
		for value := range s.iterateValues() {
			if (value-lowest)>>shift == selected {
				remaining = append(remaining, value)
			}
		}
		s = durationSample{remaining}
	}
}

func (s durationSample) iterateValues() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, chunk := range s {
			for _, value := range chunk {
				if !yield(value) {
					return
				}
			}
		}
	}
}

// z95 is the 0.975 quantile of the standard normal distribution.
const z95 = 1.959964

// Estimate is a statistic with its 95% confidence interval. Variants are assigned to conversations,
// whose runs are not independent, so the interval takes the number of conversations as the sample size.
type Estimate struct {
	Count   int      `json:"count"`           // of runs
	Value   *float64 `json:"value,omitempty"` // nil if Count is 0
	Low     *float64 `json:"low,omitempty"`   // nil, like High, if the sample is too small
	High    *float64 `json:"high,omitempty"`
	Verdict string   `json:"verdict,omitempty"` // "better" or "worse" than the control group; see setVerdict

	sampleSize int
}

// estimateProportion uses the Wilson score interval.
func estimateProportion(successes, count, sampleSize int) Estimate {
	if count == 0 {
		return Estimate{}
	}
	p, n := float64(successes)/float64(count), float64(sampleSize)
	center, margin, scale := p+z95*z95/(2*n), z95*math.Sqrt(p*(1-p)/n+z95*z95/(4*n*n)), 1+z95*z95/n
	return Estimate{Count: count, Value: &p, Low: new(min(max((center-margin)/scale, 0), p)), High: new(max(min((center+margin)/scale, 1), p)), sampleSize: sampleSize}
}

// estimateMean uses Student's t interval. values must not be negative.
func estimateMean(values []float64, sampleSize int) Estimate {
	if len(values) == 0 {
		return Estimate{}
	}
	var sum, squaredDeviations float64
	for _, value := range values {
		sum = addCost(sum, value)
	}
	mean := addCost(0, sum/float64(len(values)))
	estimate := Estimate{Count: len(values), Value: &mean, sampleSize: sampleSize}
	if sampleSize < 2 {
		return estimate
	}
	for _, value := range values {
		squaredDeviations += (value - mean) * (value - mean)
	}
	margin := getTQuantile(sampleSize-1) * math.Sqrt(squaredDeviations/float64(len(values)-1)/float64(sampleSize))
	estimate.Low, estimate.High = new(max(mean-margin, 0)), new(mean+margin)
	return estimate
}

// getTQuantile returns the 0.975 quantile of Student's t distribution, to within 0.2%.
func getTQuantile(degreesOfFreedom int) float64 {
	if exact := [...]float64{12.706, 4.303, 3.182, 2.776}; degreesOfFreedom <= len(exact) {
		return exact[degreesOfFreedom-1]
	}
	n := float64(degreesOfFreedom)
	return z95 + 2.3723/n + 2.8225/(n*n) + 2.5558/(n*n*n) // the Cornish-Fisher expansion
}

// estimateMedian uses order statistics, so it assumes no distribution.
func estimateMedian(sample durationSample, sampleSize int) Estimate {
	const minSampleSize = 6 // the range of fewer values covers the median with a probability below 95%
	if len(sample) == 0 {
		return Estimate{}
	}
	selectQuantile := func(quantile float64) *float64 { return new(float64(sample.selectQuantile(quantile))) }
	estimate := Estimate{Count: sample.countValues(), Value: selectQuantile(0.5), sampleSize: sampleSize}
	if n := float64(sampleSize); sampleSize >= minSampleSize {
		margin := (z95*math.Sqrt(n) + 1) / (2 * n) // with a continuity correction
		estimate.Low, estimate.High = selectQuantile(0.5-margin), selectQuantile(0.5+margin)
	}
	return estimate
}

// minVerdictSampleSize is the number of conversations that each side of a verdict needs.
const minVerdictSampleSize = 30

// setVerdict sets Verdict if the intervals of e and control are disjoint.
func (e *Estimate) setVerdict(control Estimate, isHigherBetter bool) {
	if min(e.sampleSize, control.sampleSize) < minVerdictSampleSize {
		return
	}
	switch isHigher, isLower := *e.Low > *control.High, *e.High < *control.Low; {
	case !isHigher && !isLower:
	case isHigher == isHigherBetter:
		e.Verdict = "better"
	default:
		e.Verdict = "worse"
	}
}
