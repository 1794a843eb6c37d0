// Package interactive follows a run from a terminal: prompts, chat, stdin and signals.
package interactive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// DefaultInput is the message of a job that is given only values for its inputs.
const DefaultInput = "Carry out your instructions."

// Job follows a run until it ends, or waits for someone who is not at this terminal.
type Job struct {
	*render.Console
	backend.Runner
	Target             *backend.Target
	Keyboard           *terminal.Keyboard // nil if there is nobody to prompt
	Actor              Actor
	ApproveGlobs       []string  // globs of the tools that are approved in advance
	Since              time.Time // earlier events are not shown again
	deferredApprovalID string    // an approval that was just shown and deferred
}

// FollowAndReport follows the run id and prints its outcome. requestErr is the
// error of the preceding request, if any; the exit code is then never 0.
func (j *Job) FollowAndReport(ctx context.Context, id string, requestErr error) error {
	if requestErr != nil {
		j.PrintErrorMessage(requestErr.Error())
		if err := j.Resume(ctx, id); err != nil {
			return err
		}
	}
	run, streamed, err := j.FollowRun(ctx, id)
	if err != nil {
		return err
	}
	code := exit.ForRun(run)
	if cause, ok := errors.AsType[exit.UsageError](context.Cause(ctx)); ok {
		j.PrintErrorMessage(cause.Error())
		requestErr, run.Error, code = cause, nil, exit.OK
	}
	j.PrintOutcome(context.WithoutCancel(ctx), run, streamed, requestErr)
	if requestErr != nil && code == exit.OK {
		_, code = exit.ClassifyError(requestErr)
	}
	return code
}

// FollowRun shows a run's progress and prompts for what it waits for. If ctx ends,
// it cancels the run. streamed reports whether the answer is already on the screen.
func (j *Job) FollowRun(ctx context.Context, id string) (run engine.Run, streamed bool, err error) {
	uncancellable := context.WithoutCancel(ctx)
	events, err := j.WatchRun(uncancellable, id)
	if err != nil {
		return run, false, err
	}
	defer events.Close()
	p := render.NewProgress(j.Console, j.Since)
	defer p.ClearStatus()
	handled := map[string]bool{}
	j.deferredApprovalID = ""
	for err == nil {
		if run, err = events.WaitUntilPaused(ctx, p.HandleEvent); err != nil {
			break
		}
		p.ClearStatus()
		var progressed bool
		if progressed, err = j.resolveNextWait(ctx, run, handled); err == nil && !progressed {
			return run, p.Streamed, nil
		}
	}
	if ctx.Err() != nil || errors.Is(err, terminal.ErrInterrupted) {
		p.ShowCancelling()
		if err = j.Cancel(uncancellable, id); err == nil {
			run, err = events.WaitUntilPaused(uncancellable, p.HandleEvent)
		}
	}
	if err != nil {
		err = fmt.Errorf("%w\nThe run is saved. To resume it: %s", err, j.Target.FormatCommand("runs", "resume", id))
	}
	return run, p.Streamed, err
}

// AwaitRun is FollowRun without progress, prompts or cancellation.
func (j *Job) AwaitRun(ctx context.Context, id string, onEvent func(engine.Event)) (run engine.Run, err error) {
	events, err := j.WatchRun(ctx, id)
	if err != nil {
		return run, err
	}
	defer events.Close()
	for handled, progressed := map[string]bool{}, true; progressed && err == nil; {
		if run, err = events.WaitUntilPaused(ctx, onEvent); err == nil {
			progressed, err = j.applyApproveGlobs(ctx, run, handled)
		}
	}
	return run, err
}

// resolveNextWait handles one pending approval or question of run, and reports
// whether it found any. handled holds the approvals that are not to be tried again.
func (j *Job) resolveNextWait(ctx context.Context, run engine.Run, handled map[string]bool) (progressed bool, err error) {
	if run.Status != journal.Waiting {
		return false, nil
	}
	if progressed, err = j.applyApproveGlobs(ctx, run, handled); progressed || j.Keyboard == nil {
		return progressed, err
	}
	user := j.Actor.ToUser(run.Workspace)
	for _, approval := range run.Approvals {
		if !handled[approval.ID] && j.canDecide(ctx, approval) {
			// A decided approval may reopen under the same id.
			return true, j.promptWhileWaiting(ctx, run, func(ctx context.Context) (err error) {
				handled[approval.ID], err = j.askApproval(ctx, approval, user)
				if handled[approval.ID] {
					j.deferredApprovalID = approval.ID
				}
				return err
			})
		}
	}
	if len(run.Questions) > 0 && run.User == user.ID {
		return true, j.promptWhileWaiting(ctx, run, func(ctx context.Context) error { return j.askQuestion(ctx, run.Questions[0], user) })
	}
	return false, nil
}

// applyApproveGlobs approves one pending call of run that j.ApproveGlobs matches, and reports whether it found any.
func (j *Job) applyApproveGlobs(ctx context.Context, run engine.Run, handled map[string]bool) (progressed bool, err error) {
	for _, approval := range run.Approvals {
		if spec.Globs(j.ApproveGlobs).Match(approval.Tool) && !handled["--approve "+approval.ID] {
			handled["--approve "+approval.ID] = true
			_, err := j.Decide(ctx, engine.Decision{Approval: approval.ID, Approve: true, By: j.Actor.ToUser(run.Workspace), InAdvance: true})
			if !errors.Is(err, engine.ErrForbidden) && !errors.Is(err, engine.ErrNotFound) {
				return true, j.resumeOnConflict(ctx, run.ID, err)
			}
			j.Warnf("--approve does not count for %s: %v", approval.Tool, err)
		}
	}
	return false, nil
}

func (j *Job) canDecide(ctx context.Context, approval engine.Approval) bool {
	if !approval.Delegated {
		return approval.User == j.Actor.ID
	}
	open, _, _ := j.Approvals(ctx, new(j.Actor.ToUser(approval.Workspace)), "", 0) // an error counts as no
	return slices.ContainsFunc(open, func(a engine.Approval) bool { return a.ID == approval.ID })
}

var errDecidedElsewhere = errors.New("that was decided elsewhere, or has expired")

// promptWhileWaiting calls ask, and cancels it if the run's pending approvals or questions change.
func (j *Job) promptWhileWaiting(ctx context.Context, run engine.Run, ask func(context.Context) error) error {
	promptCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for ticks := time.Tick(2 * backend.PollInterval); promptCtx.Err() == nil; <-ticks {
			current, err := j.Run(promptCtx, run.ID)
			if err == nil && !slices.Equal(backend.ListPendingIDs(current), backend.ListPendingIDs(run)) {
				stop(errDecidedElsewhere)
			}
		}
	}()
	j.Keyboard.DiscardTypeahead(ctx)
	j.deferredApprovalID = ""
	return j.resumeOnConflict(ctx, run.ID, ask(promptCtx))
}

// resumeOnConflict resumes run if err says that its state has changed, and otherwise returns err.
func (j *Job) resumeOnConflict(ctx context.Context, run string, err error) error {
	if !errors.Is(err, engine.ErrStateConflict) && !errors.Is(err, errDecidedElsewhere) {
		return err
	}
	j.Warnf("%v", err)
	return j.Resume(ctx, run)
}

// FindQuestion also finds a closed question, so that answering twice is harmless.
func (j *Job) FindQuestion(ctx context.Context, id string) (engine.Question, error) {
	conversation, err := j.Conversation(ctx, id)
	if err != nil {
		return engine.Question{}, err
	}
	for _, run := range slices.Backward(conversation.Runs) {
		events, err := backend.ReadEvents(ctx, j.Runner, run.ID)
		if err != nil {
			return engine.Question{}, err
		}
		for _, ev := range events {
			if question, ok := ev.Data.(engine.Question); ok && question.ID == id {
				return question, nil
			}
		}
	}
	return engine.Question{}, exit.Usagef("%q is not the id of a question", id)
}

// SubmitAndFollow calls send as the actor, in the workspace of the conversation
// that contains id. It then follows the run, even after a state conflict.
func (j *Job) SubmitAndFollow(ctx context.Context, id string, send func(spec.User) (run string, err error)) error {
	conversation, err := j.Target.FindConversation(ctx, j.Runner, id)
	if err != nil {
		return err
	}
	run, err := send(j.Actor.ToUser(conversation.Workspace))
	switch {
	case err == nil || errors.Is(err, engine.ErrStateConflict) && run != "":
		return j.FollowAndReport(ctx, run, err)
	case errors.Is(err, engine.ErrNotFound) && conversation.User != j.Actor.ID:
		return fmt.Errorf("%w\nThe run is for the user %q. Select the user with --user and --role", err, conversation.User)
	}
	return err
}
