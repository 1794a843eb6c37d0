// Package statistics has the intervals and tests by which evals compare pass rates.
package statistics

import "math"

// Sample counts attempts, and those of them that passed.
type Sample struct {
	Passes int `json:"passes"`
	Size   int `json:"attempts"`
}

// Rate returns the fraction of attempts that passed, or 0 if there is none.
func (s Sample) Rate() float64 { return float64(s.Passes) / float64(max(s.Size, 1)) }

// Add returns the union of two samples.
func (s Sample) Add(other Sample) Sample { return Sample{s.Passes + other.Passes, s.Size + other.Size} }

// Interval is a 95% confidence interval.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// ComputeInterval returns the Wilson score interval of the pass rate, or nil if s is empty.
func (s Sample) ComputeInterval() *Interval {
	if s.Size == 0 {
		return nil
	}
	const z = 1.959963984540054
	n, rate := float64(s.Size), s.Rate()
	center, margin := rate+z*z/(2*n), z*math.Sqrt(rate*(1-rate)/n+z*z/(4*n*n))
	return &Interval{min(rate, max(0, (center-margin)/(1+z*z/n))), max(rate, min(1, (center+margin)/(1+z*z/n)))}
}

// Pair is two samples of one scenario.
type Pair struct{ Before, After Sample }

// Reverse swaps the samples, so that a test for a drop tests for a rise.
func (p Pair) Reverse() Pair { return Pair{p.After, p.Before} }

// TestDrop returns the p-value of Fisher's exact test, one-sided: the probability that
// After has this few passes or fewer if both samples have the same pass rate.
func (p Pair) TestDrop() (pValue float64) {
	all := p.Before.Add(p.After)
	for passes := max(0, all.Passes-p.Before.Size); passes <= p.After.Passes; passes++ {
		pValue += math.Exp(computeLogBinomial(p.After.Size, passes) + computeLogBinomial(p.Before.Size, all.Passes-passes) - computeLogBinomial(all.Size, all.Passes))
	}
	return min(pValue, 1)
}

func computeLogBinomial(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}

// TestOverallDrop returns the one-sided p-value of the Cochran-Mantel-Haenszel test, with continuity
// correction, for a drop across pairs. Each pair may have its own pass rate.
func TestOverallDrop(pairs []Pair) float64 {
	var deficit, variance float64
	for _, p := range pairs {
		if all := p.Before.Add(p.After); all.Size > 1 {
			deficit += float64(p.After.Size)*all.Rate() - float64(p.After.Passes)
			variance += float64(p.Before.Size) * float64(p.After.Size) * all.Rate() * (1 - all.Rate()) / float64(all.Size-1)
		}
	}
	if variance == 0 {
		return 1
	}
	return math.Erfc((deficit-0.5)/math.Sqrt(2*variance)) / 2
}
