package batch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/internal/testutil"
)

func TestThrottlePausesAndHalvesAfterARateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(8), time.Now()
		countSlots := func() (slotCount int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for throttle.acquireSlot(ctx) == nil {
				slotCount++
			}
			for range slotCount {
				throttle.releaseSlot()
			}
			return slotCount
		}
		throttle.pauseUntil(start.Add(3 * time.Second))
		throttle.pauseUntil(start.Add(2 * time.Second))
		testutil.NoError(t, throttle.acquireSlot(t.Context()))
		testutil.Equal(t, "the pause", time.Since(start), 3*time.Second)
		throttle.releaseSlot()
		testutil.Equal(t, "slots after the pause", countSlots(), 4)
		for range 10 {
			countSlots()
		}
		testutil.Equal(t, "slots after recovery", countSlots(), 8)
	})
}
