package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// flushDelay is the maximum time for which an event stays buffered.
const flushDelay = 15 * time.Millisecond

// AppendBuffered adds events to the state, and stores them within flushDelay. Events
// with blobs are stored at once, because blobs are read only from the store.
func (l *Locked) AppendBuffered(events ...journal.Event) error {
	if err := l.applyEvents(events); err != nil {
		return err
	}
	if len(l.bufferedBlobs) > 0 {
		return l.Flush()
	}
	if l.flushTimer == nil {
		l.flushTimer = time.AfterFunc(flushDelay, func() {
			l.conversation.withLock(func(l *Locked) { _ = l.Flush() }) // the driver gets the same error at its next commit
		})
	}
	return nil
}

// AppendDurable adds events to the state, and returns once they are stored. If
// the store fails, they stay buffered for the next Flush.
func (l *Locked) AppendDurable(events ...journal.Event) error {
	return l.AppendDurableWithCharges(nil, events...)
}

// AppendDurableWithCharges is AppendDurable, with charges in the same commit.
func (l *Locked) AppendDurableWithCharges(charges []journal.Charge, events ...journal.Event) error {
	if err := l.applyEvents(events); err != nil {
		return err
	}
	l.bufferedCharges = append(l.bufferedCharges, charges...)
	return l.Flush()
}

// Flush stores the buffered events. If another process has appended, it loads those records and retries.
func (l *Locked) Flush() error { return l.AppendIfUnchanged(nil) }

// AppendIfUnchanged stores the buffered events, and then events and charges. If
// another process has appended, it loads those records, discards events and
// returns ErrStaleState.
func (l *Locked) AppendIfUnchanged(charges []journal.Charge, events ...journal.Event) error {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
	for {
		recordCount := len(l.state.Records)
		if err := l.applyEvents(events); err != nil {
			return err
		}
		err := l.commitRecords(charges)
		if err == nil {
			return nil
		}
		for _, record := range l.state.Records[recordCount:] {
			delete(l.bufferedBlobs, record.Event)
		}
		l.truncateState(recordCount)
		if !errors.Is(err, journal.ErrConflict) {
			return err
		}
		if err := l.Refresh(context.Background()); err != nil {
			return err
		}
		if len(events) > 0 {
			return ErrStaleState
		}
	}
}

// commitRecords stores every record that is not stored yet, in one commit.
func (l *Locked) commitRecords(charges []journal.Charge) error {
	if l.storedCount == len(l.state.Records) {
		return nil
	}
	commit, err := l.buildCommit(slices.Concat(l.bufferedCharges, charges))
	if err != nil {
		return err
	}
	opts := &l.cache.opts
	if opts.BeforeCommit != nil {
		if err := opts.BeforeCommit(l.state, commit.After); err != nil {
			return err
		}
	}
	if err := opts.Store.Append(context.Background(), commit); err != nil {
		return err
	}
	l.bufferedCharges, l.bufferedBlobs = nil, nil
	if opts.AfterCommit != nil {
		opts.AfterCommit(l.state, commit.After)
	}
	l.markStoredAndNotify(commit.Events)
	l.sendRelayBatches()
	l.notifyPeers(PeerMessage{Length: l.storedCount})
	return nil
}

func (l *Locked) buildCommit(charges []journal.Charge) (journal.Commit, error) {
	commit := journal.Commit{
		Head: l.state.Head(), After: l.storedCount, Charges: charges,
		Quotas: l.state.ListQuotaCharges(l.storedCount), Audit: l.state.AuditChanges(l.storedCount),
	}
	for _, record := range l.state.Records[l.storedCount:] {
		data, err := journal.Encode(record)
		if err != nil {
			return commit, err
		}
		commit.Events, commit.Blobs = append(commit.Events, data), append(commit.Blobs, l.bufferedBlobs[record.Event]...)
	}
	return commit, nil
}

// applyEvents folds all of events into the state, or none of them. It moves their files and images to l.bufferedBlobs.
func (l *Locked) applyEvents(events []journal.Event) error {
	records, at := slices.Clip(l.state.Records), journal.Now()
	for _, e := range events {
		e, blobs := journal.DetachBlobs(e)
		if err := l.state.Apply(journal.Record{At: at, Event: e}); err != nil {
			l.state, _ = journal.Fold(records) // these records were already applied without error
			return err
		}
		if blobs != nil {
			if l.bufferedBlobs == nil {
				l.bufferedBlobs = map[journal.Event][]journal.Blob{}
			}
			l.bufferedBlobs[e] = blobs
		}
	}
	return nil
}

func (l *Locked) truncateState(recordCount int) {
	if recordCount < len(l.state.Records) {
		l.state, _ = journal.Fold(l.state.Records[:recordCount]) // these records were already applied without error
	}
}

// Refresh loads what other processes have appended. If all of those are requests
// (journal.IsRequest), the buffered records are replayed after them. Otherwise another process
// has advanced the run, so the buffered records are discarded and the writer is fenced.
func (l *Locked) Refresh(ctx context.Context) error {
	encoded, err := l.cache.opts.Store.Read(ctx, l.id, l.storedCount)
	if errors.Is(err, journal.ErrNotFound) {
		l.resetState()
	}
	if err != nil || len(encoded) == 0 {
		return err
	}
	loaded, err := journal.DecodeAll(encoded)
	if err != nil {
		return fmt.Errorf("reading %s: %w", l.id, err)
	}
	buffered := slices.Clone(l.state.Records[l.storedCount:])
	if slices.ContainsFunc(loaded, func(r journal.Record) bool { return !journal.IsRequest(r.Event) }) {
		buffered, l.bufferedCharges, l.bufferedBlobs = nil, nil, nil
		l.fenceWriter()
	}
	l.live.shiftEventsAfter(l.storedCount, len(loaded))
	l.truncateState(l.storedCount)
	for _, record := range slices.Concat(loaded, buffered) {
		if err := l.state.Apply(record); err != nil {
			l.resetState()
			return fmt.Errorf("folding the journal of %s: %w: %w", l.id, journal.ErrDamaged, err)
		}
	}
	l.markStoredAndNotify(encoded)
	return nil
}

// fenceWriter makes every later operation of the current Writer fail, and drops
// the live events that followed its buffered records.
func (l *Locked) fenceWriter() {
	l.fencingToken++
	l.live.dropLocalEventsAfter(l.storedCount)
	if l.writer != nil {
		l.writer.hooks.OnFenced()
	}
}

func (l *Locked) resetState() {
	l.state, _ = journal.Fold(nil)
	l.storedCount, l.storedBytes, l.bufferedCharges, l.bufferedBlobs = 0, 0, nil, nil
	l.fencingToken++
	l.notifyWaiters()
}

// markStoredAndNotify counts the next records as stored, which makes them visible to subscribers.
func (l *Locked) markStoredAndNotify(encoded [][]byte) {
	l.storedCount += len(encoded)
	for _, data := range encoded {
		l.storedBytes += len(data)
	}
	if run := l.state.LatestRun(); l.writer != nil && run != nil && run.IsCancelRequested && run.ID == l.writer.runID {
		l.writer.hooks.OnCancelRequested()
	}
	l.notifyWaiters()
}
