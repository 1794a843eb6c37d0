package engine

import (
	"context"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
)

const maxQueuedMessages = 20

// Steer adds a message to an unfinished run, which the model sees at its next step.
// What the run awaits from its user is dismissed: see journal.Run.BuildDismissEvents. Calls
// that await another person are detached, and stay pending.
func (e *Engine) Steer(ctx context.Context, runID string, input journal.Input) error {
	return e.SteerOnce(ctx, runID, "", input)
}

// SteerOnce is Steer with an idempotency key. If the run has this message under
// key already, it succeeds and stores nothing, even after the run has ended.
func (e *Engine) SteerOnce(ctx context.Context, runID, key string, input journal.Input) error {
	if err := validateInput(input); err != nil {
		return err
	}
	expanded, expandErr := e.expandSteering(ctx, runID, input)
	expanded, err := prepareAttachments(ctx, expanded, func() bool { return e.hasUploadTool(ctx, runID, "") })
	if err != nil {
		return err
	}
	input.Files = expanded.Files
	return e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		previous := run.SteeringByKey[key]
		switch {
		case isSameMessage(previous, input), key != "" && key == run.IdempotencyKey && isSameMessage(&run.Input, input):
			if run.Status == journal.Running {
				return e.scheduler.AppendAndResumeRun(l) // the process that stored the message may have crashed
			}
			return nil
		case previous != nil:
			return errKeyReused
		case expandErr != nil:
			return expandErr
		case !run.Status.Unfinished() || run.IsCancelRequested:
			return apierror.Newf(ErrStateConflict, "%s has ended; start a new run", runID)
		case len(run.QueuedMessages) >= maxQueuedMessages:
			return apierror.Newf(ErrBusy, "%s has %d messages waiting already", runID, maxQueuedMessages)
		}
		if err := e.scheduler.CheckUploadBudget(&run.RunStarted, l.State().Persona, expanded); err != nil {
			return err
		}
		events := []journal.Event{&journal.MessageAdded{Input: expanded, IdempotencyKey: key}}
		return e.scheduler.AppendAndResumeRun(l, append(events, run.BuildDismissEvents()...)...)
	})
}

// isSameMessage reports whether stored, which may be nil, is the message sent.
// Of a command only the text is compared, since its prompt adds to the rest.
func isSameMessage(stored *journal.Input, sent journal.Input) bool {
	return stored != nil && stored.Text == sent.Text && (stored.Command != "" || stored.Piped == sent.Piped && hasSameFiles(*stored, sent))
}

// hasSameFiles compares two results of prepareAttachments. An older journal's inline images are not compared.
func hasSameFiles(stored, sent journal.Input) bool {
	return len(stored.Images) > 0 || slices.EqualFunc(stored.Files, sent.Files, func(a, b journal.File) bool { return a.Blob == b.Blob })
}

// Cancel stops a run, once any write in flight has an outcome. It does nothing to
// a run that has ended.
func (e *Engine) Cancel(ctx context.Context, runID string) error {
	return e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		switch {
		case !run.Status.Unfinished():
			return nil
		case run.IsCancelRequested:
			return e.scheduler.AppendAndResumeRun(l)
		}
		return e.scheduler.AppendAndResumeRun(l, &journal.CancelRequested{})
	})
}

// Resume starts a driver for an unfinished run: after its process crashed, its file was
// edited, or its user signed in. If another process is driving it, the new driver waits for the claim.
func (e *Engine) Resume(ctx context.Context, runID string) error {
	return e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		if !run.Status.Unfinished() {
			return nil
		}
		return e.scheduler.AppendAndResumeRun(l)
	})
}
