package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// SignIn is a sign-in to a source that a run waits for.
type SignIn struct {
	Agent  string
	Source *spec.Source // nil if the file no longer has it
	User   spec.User
}

// GetPendingSignIn fails with ErrStateConflict unless the run waits for a sign-in to source.
func (e *Engine) GetPendingSignIn(ctx context.Context, runID, source string) (signIn SignIn, err error) {
	err = e.conversations.WithLockedRun(ctx, runID, func(_ *conversation.Locked, run *journal.Run) error {
		if !run.Status.Unfinished() || !slices.ContainsFunc(run.Connections, func(c journal.ConnectionRequired) bool {
			return c.Source == source && journal.Now().Before(c.ExpiresAt)
		}) {
			return apierror.Newf(ErrStateConflict, "the run no longer waits for this sign-in")
		}
		agent, err := e.opts.Agents(run.Agent)
		if err == nil {
			signIn = SignIn{run.Agent.Name, agent.Spec.Source(source), run.User}
		}
		return err
	})
	return signIn, err
}

// DeclineSignIn ends the wait of a run, or of its sub-agent, for a sign-in to source, and
// the model continues without it. It does nothing if the run has no such wait.
func (e *Engine) DeclineSignIn(ctx context.Context, runID, source string) error {
	var childID string
	err := e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		if slices.ContainsFunc(run.Connections, func(c journal.ConnectionRequired) bool { return c.Source == source }) {
			return e.scheduler.AppendAndResumeRun(l, &journal.ConnectionDeclined{Source: source})
		}
		for _, call := range run.PendingCalls() {
			if call.Delegation != nil && call.Delegation.Waiting {
				childID = call.Delegation.Conversation
			}
		}
		return nil
	})
	if err != nil || childID == "" {
		return err
	}
	childRunID, err := e.getLatestRunID(ctx, childID)
	if err != nil {
		return err
	}
	return e.DeclineSignIn(ctx, childRunID, source)
}

// ResumeAfterSignIn resumes the runs of userID, or of every user if that is empty,
// that wait for a sign-in. Running ones are included, since they may be about to wait.
func (e *Engine) ResumeAfterSignIn(ctx context.Context, userID string) error {
	var notifyErr error
	_, err := e.scanConversations(ctx, journal.Query{User: userID, Unfinished: true}, func(journal.Head) bool { return true }, func(l *conversation.Locked) {
		if run := l.State().LatestRun(); len(run.Connections) > 0 || l.HasWriter() || e.node != nil && run.Status == journal.Running {
			e.scheduler.EnsureDriverRunning(l)
			notifyErr = errors.Join(notifyErr, e.scheduler.NotifyParent(l))
		}
	})
	return errors.Join(err, notifyErr)
}
