package batch

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

const (
	// maxListedErrors is how many failed rows are printed. The output file has them all.
	maxListedErrors = 20
	// logInterval is how often progress is printed without a terminal.
	logInterval = 30 * time.Second
)

// showProgress shows a progress bar until stop is called.
func (b *Batch) showProgress(ctx context.Context) (stop func()) {
	log, startedAt := b.Job.Log, time.Now()
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		interval := logInterval
		if log.IsTerminal() {
			interval = 100 * time.Millisecond
		}
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				if text := b.formatProgress(ctx, time.Since(startedAt)); log.IsTerminal() {
					log.SetStatus(func(time.Duration) string { return text })
				} else {
					log.PrintLine(terminal.Plain.Span(text))
				}
			case <-stopped:
				log.SetStatus(nil)
				return
			}
		}
	}()
	return func() {
		close(stopped)
		<-done
	}
}

func (b *Batch) formatProgress(ctx context.Context, elapsed time.Duration) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.summary
	text := fmt.Sprintf("%s %d of %s", render.FormatProgressBar(float64(s.doneCount)/float64(max(s.RowCount, 1))), s.doneCount, render.FormatCount(s.RowCount, "row"))
	text += s.formatUsage()
	switch pause, runCount := b.throttle.getRemainingPause(), s.doneCount-s.KeptCount; {
	case ctx.Err() != nil:
		return "Stopping after the rows in progress. Ctrl-C exits now, which is safe"
	case pause > 0:
		text += " · rate limited for " + render.FormatDuration(max(pause, time.Second))
	case runCount >= b.Parallel:
		text += " · " + render.FormatDuration(elapsed/time.Duration(runCount)*time.Duration(s.RowCount-s.doneCount)) + " left"
	}
	return text
}

func (s *Summary) formatUsage() string {
	text := " · " + render.FormatCount(s.InputTokens+s.OutputTokens, "token")
	if s.Cost > 0 {
		text += fmt.Sprintf(" · cost %.4f", s.Cost)
	}
	return text
}

// String returns the totals on one line.
func (s *Summary) String() string {
	var counts []string
	for _, status := range []journal.Status{journal.Completed, journal.Waiting, journal.Failed, journal.Exhausted, journal.Cancelled, notStarted} {
		if s.Statuses[status] > 0 {
			counts = append(counts, fmt.Sprint(s.Statuses[status], " ", strings.ReplaceAll(string(status), "_", " ")))
		}
	}
	text := strings.TrimSuffix(render.FormatCount(s.RowCount, "row")+": "+strings.Join(counts, ", "), ": ")
	if s.KeptCount > 0 {
		text += fmt.Sprintf(" (%d from an earlier invocation)", s.KeptCount)
	}
	if s.UnknownWriteCount > 0 {
		text += " · " + render.FormatCount(s.UnknownWriteCount, "unknown write")
	}
	return text + s.formatUsage()
}

func (r row) formatLabel() string {
	if r.id == nil {
		return fmt.Sprintf("The row on line %d", r.line)
	}
	return "Row " + terminal.Truncate(string(r.id), 60)
}

func (b *Batch) printErrorLocked(r row, res result) {
	if res.Error == nil {
		return
	}
	switch b.listedCount++; {
	case b.listedCount <= maxListedErrors:
		b.Job.Warnf("%s: %s", r.formatLabel(), terminal.Truncate(res.Error.Message, 300))
	case b.listedCount == maxListedErrors+1:
		b.Job.Warnf("Further errors are only in %s", b.OutputPath)
	}
}

// printRunIfUnresolved prints what run needs from a person, if anything.
func (b *Batch) printRunIfUnresolved(ctx context.Context, r row, run engine.Run) {
	if run.Status != journal.Waiting && len(run.UnknownWrites()) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Job.Log.PrintLine(terminal.Yellow.Span(r.formatLabel() + " needs a person:"))
	b.Job.PrintNextSteps(ctx, b.Job.Log, run)
}
