package batch

import (
	"context"
	"sync"
	"time"
)

// throttle limits the rows in progress. After a rate-limit error, it starts no row until the
// retry and halves its limit, which then grows by one for each `limit` rows that finish.
type throttle struct {
	maxLimit int
	released chan struct{}

	mu          sync.Mutex
	limit       float64
	activeCount int
	pausedUntil time.Time
}

func newThrottle(maxLimit int) *throttle {
	return &throttle{maxLimit: maxLimit, limit: float64(maxLimit), released: make(chan struct{}, 1)}
}

// acquireSlot waits until a row may start. Only one goroutine may call it.
func (t *throttle) acquireSlot(ctx context.Context) error {
	for ctx.Err() == nil {
		t.mu.Lock()
		pause := time.Until(t.pausedUntil)
		if pause <= 0 && t.activeCount < int(t.limit) {
			t.activeCount++
			t.mu.Unlock()
			return nil
		}
		t.mu.Unlock()
		var resumed <-chan time.Time
		if pause > 0 {
			resumed = time.After(pause)
		}
		select {
		case <-resumed:
		case <-t.released:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (t *throttle) releaseSlot() {
	t.mu.Lock()
	t.activeCount--
	t.limit = min(t.limit+1/t.limit, float64(t.maxLimit))
	t.mu.Unlock()
	select {
	case t.released <- struct{}{}:
	default:
	}
}

// pauseUntil records a rate-limit error. Errors during one pause halve the limit once.
func (t *throttle) pauseUntil(retryAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.pausedUntil) {
		t.limit = max(t.limit/2, 1)
	}
	if retryAt.After(t.pausedUntil) {
		t.pausedUntil = retryAt
	}
}

func (t *throttle) getRemainingPause() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.pausedUntil)
}
