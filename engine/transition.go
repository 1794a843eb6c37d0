package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
)

// ErrNotCommitted means that the record of a RunTransition is not in the journal yet.
var ErrNotCommitted = errors.New("the transition is not committed yet")

// RunTransition identifies the record with which a run ends, or begins to wait for
// a person. It is reported before it is stored, so that a crash cannot lose it. It
// may therefore never be stored: see Engine.RunAt. Its JSON keys are a stored format.
type RunTransition struct {
	Agent        journal.AgentRef `json:"agent"`
	Conversation string           `json:"conversation"`
	Record       int              `json:"record"` // its index
	At           time.Time        `json:"at"`
	Finished     bool             `json:"finished,omitempty"`
	Workspace    string           `json:"workspace,omitempty"`
	Receivers    []string         `json:"receivers,omitempty"` // see Message.Receivers

	// HasDetachedCalls means that the run ends while calls wait for an approver. It may never have paused for them.
	HasDetachedCalls bool `json:"has_detached_calls,omitempty"`
}

// reportTransitions passes the transitions in state.Records[from:] to OnTransition.
// A sub-agent has none, since its parent waits and ends for it.
func (e *Engine) reportTransitions(state *journal.State, from int) error {
	if e.opts.OnTransition == nil || state.Parent != "" {
		return nil
	}
	for i := from; i < len(state.Records); i++ {
		transition := RunTransition{Conversation: state.ID, Record: i, At: state.Records[i].At}
		var isTransition bool
		switch recorded := state.Records[i].Event.(type) {
		case *journal.RunFinished:
			isTransition, transition.Finished, transition.HasDetachedCalls = true, true, len(state.DetachedCalls()) > 0
		case *journal.RunPaused:
			isTransition = recorded.AwaitingUser
		case *journal.QuestionsAsked:
			isTransition = state.LatestRun().HasInFlightQuestion()
		}
		if isTransition {
			run := state.LatestRun()
			transition.Agent, transition.Workspace, transition.Receivers = run.Agent, run.User.Workspace, run.Receivers
			if err := e.opts.OnTransition(transition); err != nil {
				return err
			}
		}
	}
	return nil
}

// RunAt returns a run as it was at transition. It fails with ErrNotCommitted, or
// with ErrStateConflict if another record was stored at that index.
func (e *Engine) RunAt(ctx context.Context, transition RunTransition) (rendered Run, err error) {
	err = e.conversations.UpdateWithRetry(ctx, transition.Conversation, func(l *conversation.Locked) error {
		if err := l.Refresh(ctx); err != nil {
			return err
		}
		if l.StoredCount() <= transition.Record {
			return fmt.Errorf("%w: its record is %d, and the journal's length is %d", ErrNotCommitted, transition.Record, l.StoredCount())
		}
		state, err := journal.Fold(l.State().Records[:transition.Record+1])
		if err != nil {
			return err
		}
		run := state.LatestRun()
		if !state.Records[transition.Record].At.Equal(transition.At) || run == nil || run.Status == journal.Running || run.Status.Unfinished() == transition.Finished {
			return ErrStateConflict
		}
		rendered = e.renderer.RenderRun(state, run)
		return nil
	})
	return rendered, err
}

// RunBefore returns the conversation's latest run as it was when it last waited
// for a person before transition. If it never did, the result is the zero Run.
func (e *Engine) RunBefore(ctx context.Context, transition RunTransition) (rendered Run, err error) {
	err = e.conversations.UpdateWithRetry(ctx, transition.Conversation, func(l *conversation.Locked) error {
		records := l.State().Records
		for i := min(transition.Record, len(records)) - 1; i >= 0; i-- {
			if paused, ok := records[i].Event.(*journal.RunPaused); ok && paused.AwaitingUser {
				state, err := journal.Fold(records[:i+1])
				if err == nil {
					rendered = e.renderer.RenderRun(state, state.LatestRun())
				}
				return err
			}
		}
		return nil
	})
	return rendered, err
}
