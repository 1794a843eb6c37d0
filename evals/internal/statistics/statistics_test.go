package statistics_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/bridle/bridle/evals/internal/statistics"
	"github.com/bridle/bridle/internal/testutil"
)

func newPair(passesBefore, sizeBefore, passesAfter, sizeAfter int) statistics.Pair {
	return statistics.Pair{Before: statistics.Sample{Passes: passesBefore, Size: sizeBefore}, After: statistics.Sample{Passes: passesAfter, Size: sizeAfter}}
}

func TestKnownValues(t *testing.T) {
	testutil.Equal(t, "interval of 8 in 10", fmt.Sprintf("%.4f", *statistics.Sample{Passes: 8, Size: 10}.ComputeInterval()), "{0.4902 0.9433}")
	testutil.Equal(t, "17/70", fmt.Sprintf("%.4f", newPair(3, 4, 1, 4).TestDrop()), "0.2429")
	testutil.Equal(t, "1/252", fmt.Sprintf("%.5f", newPair(5, 5, 0, 5).TestDrop()), "0.00397")
}

func TestOverallTestKeepsItsLevelAndFindsADrop(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	countAlarms := func(repeatCount int, factor float64) (alarmCount int) {
		for range 1000 {
			pairs := make([]statistics.Pair, 100/repeatCount)
			for i := range pairs {
				rate := 0.5 + random.Float64()/2
				pairs[i] = newPair(0, repeatCount, 0, repeatCount)
				for range repeatCount {
					if random.Float64() < rate {
						pairs[i].Before.Passes++
					}
					if random.Float64() < rate*factor {
						pairs[i].After.Passes++
					}
				}
			}
			if statistics.TestOverallDrop(pairs) <= 0.025 {
				alarmCount++
			}
		}
		return alarmCount
	}
	for _, repeatCount := range []int{1, 5} {
		if falseAlarms, detections := countAlarms(repeatCount, 1), countAlarms(repeatCount, 0.6); falseAlarms > 25 || detections < 950 {
			t.Errorf("with %d repeats: %d false alarms and %d detections in 1000 trials", repeatCount, falseAlarms, detections)
		}
	}
}
