package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/driver"
	"github.com/bridle/bridle/engine/journal"
)

// inheritReplacedInput applies m.InheritsInput. isUnchanged means that input has the
// replaced message's text, so a command in it is expanded already.
func (e *Engine) inheritReplacedInput(ctx context.Context, m Message) (input journal.Input, isUnchanged bool, err error) {
	if m.Replaces == "" {
		return m.Input, false, nil
	}
	if m.Conversation == "" {
		return input, false, apierror.Newf(ErrInvalid, "a message that replaces a run must name its conversation")
	}
	err = e.conversations.View(ctx, m.Conversation, func(state *journal.State) error {
		run := state.FindRun(m.Replaces)
		if run == nil || !isOwner(state, m.User) {
			return apierror.NewNotFound(m.Replaces)
		}
		if input = run.Input; input.IsAutomatic {
			return apierror.Newf(ErrInvalid, "%s reports the outcome of an approval, and has no message to replace", run.ID)
		}
		return nil
	})
	if err != nil || !m.InheritsInput {
		return m.Input, false, err
	}
	input.PageContext = cmp.Or(m.Input.PageContext, input.PageContext)
	// A transcript shows JoinText. A client that sends it back must not turn Piped into text that `said` counts.
	if text := m.Input.Text; text == "" || text == input.Text || text == input.JoinText() {
		return input, true, nil
	}
	if input.Command != "" {
		input.Command, input.Piped = "", ""
	}
	input.Text = m.Input.Text
	return input, false, nil
}

// prepareReplacement adds to request what it takes from the runs that it replaces. That includes
// the tools that they wrote with, which then require approval whatever their arguments are.
func (e *Engine) prepareReplacement(state *journal.State, request *driver.RunRequest, repeatsSteering bool) error {
	replaced := state.ListRunsFrom(request.Replaces)
	if len(replaced) == 0 {
		return apierror.Newf(ErrStateConflict, "%s has been replaced already", request.Replaces)
	}
	tools := slices.Clone(request.Input.RepeatedTools)
	for _, run := range replaced {
		if slices.ContainsFunc(run.Calls, func(c *journal.Call) bool { return c.Status == journal.Pending }) {
			return apierror.Newf(ErrBusy, "%s has a call that waits for approval; withdraw it first", run.ID)
		}
		if slices.ContainsFunc(run.Calls, func(c *journal.Call) bool { return !slices.Contains(replaced, state.FindRun(c.OriginRun)) }) {
			return apierror.Newf(ErrInvalid, "%s has the outcome of an earlier request, which the model would forget; send a new message", run.ID)
		}
		rendered := e.renderer.RenderRun(state, run)
		for _, call := range slices.Concat(rendered.Writes(), rendered.ReplacedWrites) {
			tools = append(tools, call.Tool)
		}
	}
	slices.Sort(tools)
	request.Input.RepeatedTools, request.InitialEvents = slices.Compact(tools), nil
	for _, turn := range replaced[0].Turns[1:] {
		if repeatsSteering && turn.Input != nil && !turn.Input.IsAutomatic {
			request.InitialEvents = append(request.InitialEvents, &journal.MessageAdded{Input: *turn.Input})
		}
	}
	return nil
}
