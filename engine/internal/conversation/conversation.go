// Package conversation keeps journals in memory, and owns their locks.
//
// A Cache holds at most one copy of each conversation in the process. Its state
// is reachable only through a *Locked, which is valid only inside the callback
// that receives it, so no caller takes or releases a lock itself. A run's driver
// goes through a Writer, which fails once another process has advanced the run.
//
// There are three ways to append:
//
//   - AppendBuffered is for a fact that can be reproduced, such as the result of a
//     read. The state has it at once, and the store within flushDelay.
//   - AppendDurable is for a fact that must not be lost, such as the result of a
//     write. It waits for the store, and is ordered after any concurrent request.
//   - AppendIfUnchanged is for a decision, such as to send a write. It waits for
//     the store, and fails with ErrStaleState if the journal has changed.
//
// Subscribers see a journal event only once it is stored. Live events, such as
// text deltas, are never stored.
//
// A sub-agent's conversation may be locked before its parent's, never after.
package conversation

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/prompt"
)

var (
	// ErrStaleState means that the journal changed after a decision was made
	// from it. The caller reads the state again and repeats the decision.
	ErrStaleState = errors.New("the conversation changed during the operation")
	// ErrFenced means that another process has advanced the run.
	ErrFenced = errors.New("another process took over the run")
)

// conversation is one journal and its lock.
type conversation struct {
	entry cacheEntry // guarded by Cache.mu

	mu     sync.Mutex
	locked Locked
}

// withLock calls fn with the lock held.
func (c *conversation) withLock(fn func(*Locked)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn(&c.locked)
}

// Locked is a conversation whose lock the caller holds. Neither it nor its State
// may be retained after the callback that received it returns.
type Locked struct {
	id           string
	cache        *Cache
	conversation *conversation

	state           *journal.State
	storedCount     int                              // how many of state.Records are in the store
	storedBytes     int                              // their encoded size
	bufferedCharges []journal.Charge                 // to be committed with the buffered records
	bufferedBlobs   map[journal.Event][]journal.Blob // of the records that are not stored yet
	flushTimer      *time.Timer
	fencingToken    int // incremented whenever another process is seen advancing the run
	promptCache     prompt.Cache

	writer              *Writer
	newRunID            string // of a run that this process has started and not yet given a writer
	driverErr           error  // why the last driver stopped, if it failed
	awaitingAnswerCount int    // calls kept open until the user answers a question

	live            liveBuffer
	changeSignal    chan struct{} // created by the first waiter, closed by notifyWaiters
	subscriberCount int
	relayReceiver   relayReceiver
}

// ID returns the conversation's id.
func (l *Locked) ID() string { return l.id }

// State returns the fold of the stored and buffered records.
func (l *Locked) State() *journal.State { return l.state }

// StoredCount returns how many of the state's records are in the store.
func (l *Locked) StoredCount() int { return l.storedCount }

// PromptCache returns the conversation's cache of rendered results.
func (l *Locked) PromptCache() *prompt.Cache { return &l.promptCache }

// RenderRun returns a client's snapshot of run.
func (l *Locked) RenderRun(run *journal.Run) event.Run {
	return l.cache.opts.Renderer.RenderRun(l.state, run)
}

// Delete removes the conversation from the store.
func (l *Locked) Delete(ctx context.Context) error {
	err := l.cache.opts.Store.Delete(ctx, l.id)
	if err == nil || errors.Is(err, journal.ErrNotFound) {
		l.notifyPeers(PeerMessage{Deleted: true})
		l.resetState()
	}
	return err
}

// WithoutLock releases the lock while fn runs. The state may change meanwhile.
func (l *Locked) WithoutLock(fn func() error) error {
	l.conversation.mu.Unlock()
	defer l.conversation.mu.Lock()
	return fn()
}

// WaitForChange releases the lock until the conversation changes or ctx ends.
func (l *Locked) WaitForChange(ctx context.Context) error {
	if l.changeSignal == nil {
		l.changeSignal = make(chan struct{})
	}
	changed := l.changeSignal
	var poll <-chan time.Time
	if interval := l.cache.opts.PollInterval; interval > 0 {
		poll = time.After(interval)
	}
	l.conversation.mu.Unlock()
	select {
	case <-changed:
		l.conversation.mu.Lock()
		return nil
	case <-poll:
		l.conversation.mu.Lock()
		return l.Refresh(ctx)
	case <-ctx.Done():
		l.conversation.mu.Lock()
		return context.Cause(ctx)
	}
}

// notifyWaiters makes all live events readable, and ends every WaitForChange.
func (l *Locked) notifyWaiters() {
	l.live.unnotifiedCount = 0
	if l.changeSignal != nil {
		close(l.changeSignal)
		l.changeSignal = nil
	}
}
