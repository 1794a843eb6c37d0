// Package batch runs an agent once for each row of a file.
//
// Each run is started with engine.StartOnce, under a key made of the batch's id
// and the row's content, so an invocation after a crash finds the same runs.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// maxConsecutiveOutages is how many rows in sequence may fail with one of outageKinds before the batch stops.
const maxConsecutiveOutages = 10

var outageKinds = []model.Kind{model.Unavailable, model.RateLimited, model.Unauthorized}

// Batch is one invocation. It is used once.
type Batch struct {
	Job                  *interactive.Job
	Agent                *spec.Agent
	Message              engine.Message // what all rows share
	RowsPath, OutputPath string
	Parallel             int

	hasMessages bool // some row has an `input`, so a row without one is invalid
	state       *state
	throttle    *throttle
	stop        context.CancelCauseFunc // starts no more rows

	mu          sync.Mutex
	output      *outputFile
	spans       []span // of each row's result, in input order
	summary     Summary
	outageCount int
	listedCount int   // of rows that were printed
	err         error // the first that left a row without a result
}

// Run gives each row a result. If ctx ends, it waits for the rows in progress, and starts no others.
// With a summary, the error is why rows were not started.
func (b *Batch) Run(ctx context.Context) (summary *Summary, err error) {
	if info, err := os.Stat(b.OutputPath); err == nil && !info.Mode().IsRegular() {
		return nil, exit.Usagef("--output must be a regular file, and %s is not", b.OutputPath)
	}
	storeLocation, err := b.Job.Target.GetStoreLocation()
	if err != nil {
		return nil, err
	}
	if b.state, err = lockState(b.OutputPath+".state", hashValues(storeLocation)); err != nil {
		return nil, err
	}
	defer func() { b.state.releaseLock(err == nil && summary.Statuses[journal.Waiting] == 0) }()
	if b.output, err = openOutput(b.OutputPath); err != nil {
		return nil, err
	}
	defer b.output.file.Close()
	b.summary.Statuses = map[journal.Status]int{}
	if b.summary.RowCount, err = b.checkRows(b.output); err != nil {
		return nil, err
	}
	if err := b.state.recordInvocation(); err != nil {
		return nil, err
	}

	ctx, b.stop = context.WithCancelCause(ctx)
	defer b.stop(nil)
	b.throttle = newThrottle(b.Parallel)
	stopProgress := b.showProgress(ctx)
	err = b.runRows(ctx)
	stopProgress()
	if err := cmp.Or(err, b.err); err != nil {
		return nil, err
	}
	if err := b.output.replaceWithLines(b.spans); err != nil {
		return nil, err
	}
	return &b.summary, context.Cause(ctx)
}

func (b *Batch) runRows(ctx context.Context) error {
	var inProgress sync.WaitGroup
	defer inProgress.Wait()
	b.spans = make([]span, b.summary.RowCount)
	index := -1
	for r, err := range b.readRows() {
		if index++; err != nil || index == len(b.spans) {
			return cmp.Or(err, errRowsChanged)
		}
		previous := result{ID: r.id, Key: r.key, Status: notStarted}
		previousSpan, hasPrevious := b.output.previous[r.key]
		if hasPrevious {
			if previous, err = b.output.readResult(previousSpan); err != nil {
				return err
			}
		}
		switch {
		case r.err != nil && previous.canRunAgain():
			b.recordResult(index, r, newInvalidResult(r, r.err))
		case (previous.canRunAgain() || previous.canChange()) && b.throttle.acquireSlot(ctx) == nil:
			index := index
			inProgress.Go(func() {
				defer b.throttle.releaseSlot()
				b.runRow(context.WithoutCancel(ctx), index, r, previous)
			})
		case hasPrevious:
			b.keepResult(index, previousSpan, previous)
		default:
			b.recordResult(index, r, previous)
		}
	}
	if index+1 < len(b.spans) {
		return errRowsChanged
	}
	return nil
}

var errRowsChanged = errors.New("the file of rows changed while the batch ran; run the command again")

func (b *Batch) runRow(ctx context.Context, index int, r row, previous result) {
	run, err := b.findOrStartRun(ctx, r, previous)
	if err == nil {
		run, err = b.Job.AwaitRun(ctx, run.ID, b.handleEvent)
	}
	switch {
	case err == nil:
		b.recordResult(index, r, b.newRunResult(r, run))
		b.printRunIfUnresolved(ctx, r, run)
	case run.ID == "" && (errors.Is(err, engine.ErrInvalid) || errors.Is(err, engine.ErrTooLarge)):
		b.recordResult(index, r, newInvalidResult(r, err))
	default:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.abortLocked(interactive.WithActorHint(err))
	}
}

// findOrStartRun returns the run of r, and makes sure that it has a driver. Each invocation
// may add one attempt, if the earlier ones failed without a write.
func (b *Batch) findOrStartRun(ctx context.Context, r row, previous result) (run engine.Run, err error) {
	if previous.canChange() {
		if run, err = b.Job.Target.FindRun(ctx, b.Job, previous.Run); err != nil {
			return run, err
		}
		return run, b.Job.Resume(ctx, run.ID)
	}
	for attempt := 1; attempt <= b.state.InvocationCount; attempt++ {
		run, err = b.Job.StartOnce(ctx, fmt.Sprintf("batch %s %x %d", b.state.ID, r.key, attempt), r.message)
		if err != nil || !b.newRunResult(r, run).canRunAgain() {
			break
		}
	}
	if err == nil && b.state.InvocationCount > 1 {
		err = b.Job.Resume(ctx, run.ID)
	}
	return run, err
}

func (b *Batch) handleEvent(e engine.Event) {
	if retrying, ok := e.Data.(event.ModelRetryingData); ok && retrying.Code == model.RateLimited {
		b.throttle.pauseUntil(retrying.At)
	}
}

func (b *Batch) keepResult(index int, s span, res result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spans[index] = s
	b.summary.KeptCount++
	b.summary.addResult(res)
}

func (b *Batch) recordResult(index int, r row, res result) {
	line, err := jsonvalue.Encode(res)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil && res.Status == notStarted {
		return
	}
	if err == nil {
		b.spans[index], err = b.output.appendLine(line)
	}
	if err != nil {
		b.abortLocked(err)
	}
	b.summary.addResult(res)
	b.printErrorLocked(r, res)
	if res.Error != nil && slices.Contains(outageKinds, model.Kind(res.Error.Code)) {
		if b.outageCount++; b.outageCount == maxConsecutiveOutages {
			b.stop(fmt.Errorf("the batch stopped, since the model failed for %d rows in sequence; run the same command to continue", maxConsecutiveOutages))
		}
	} else if res.Run != "" {
		b.outageCount = 0
	}
}

func (b *Batch) abortLocked(err error) {
	b.err = cmp.Or(b.err, err)
	b.stop(err)
}
