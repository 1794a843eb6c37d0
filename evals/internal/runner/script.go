package runner

import (
	"context"
	"fmt"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/evals/internal/evalfile"
)

// scriptCursor tracks the script of the latest message. The reply depends only
// on the request, so a step that is repeated after a crash gets the same one.
type scriptCursor struct {
	steps          []evalfile.Step // a copy, from which steering messages are removed once sent
	started        bool
	baseReplyCount int // replies in the conversation when the script started
	consumedCount  int
}

// getStepIndex returns the index of the step that answers req. The caller must hold ScenarioRun.mu.
func (c *scriptCursor) getStepIndex(req *model.Request) int {
	if !c.started {
		c.started, c.baseReplyCount = true, req.Replies
	}
	return max(0, req.Replies-c.baseReplyCount)
}

func (s *modelInterceptor) isScripted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owner == s.Agent && !s.replacesScripts() && s.script.steps != nil
}

// findScriptStep returns the step that answers req, or the zero value.
func (s *modelInterceptor) findScriptStep(req *model.Request) evalfile.Step {
	if s.isScripted() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if index := s.script.getStepIndex(req); index < len(s.script.steps) {
			return s.script.steps[index]
		}
	}
	return evalfile.Step{}
}

func (s *modelInterceptor) streamScriptedReply(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	s.mu.Lock()
	index, steps := s.script.getStepIndex(req), s.script.steps
	s.script.consumedCount = index + 1
	s.mu.Unlock()
	if index >= len(steps) {
		s.AddFailure(Failure{
			Check: "script", Expected: fmt.Sprintf("at most %d model request(s)", len(steps)),
			Actual: "another request was made after the script was exhausted", Fix: "end the script with a `text` reply",
		})
		return nil, &model.Error{Kind: model.Blocked, Message: "the script has run out of replies"} // Blocked triggers no fallback
	}
	step := &steps[index]
	reply, err := script.Of(append(make([]script.Reply, req.Replies), step.Reply)...).Stream(ctx, req, emit)
	s.sendSteering(ctx, &step.SteeringDuring)
	switch {
	case err != nil:
	case step.Error != "":
		return nil, &model.Error{Kind: step.Error, Message: "the script fails this request", SkipsDelay: true}
	case step.Cancel:
		if err := s.process.Cancel(context.WithoutCancel(ctx), s.getRunID(ctx)); err != nil {
			return nil, err
		}
		<-ctx.Done()
		return nil, context.Cause(ctx)
	}
	return reply, err
}

// sendSteeringBeforeRequest sends the SteeringBefore of the next step. The engine must not have built its request yet.
func (s *modelInterceptor) sendSteeringBeforeRequest(ctx context.Context) {
	s.mu.Lock()
	c := s.script
	s.mu.Unlock()
	if c.consumedCount < len(c.steps) {
		s.sendSteering(ctx, &c.steps[c.consumedCount].SteeringBefore)
	}
}

// sendSteering sends messages to the current run, and clears them.
func (s *modelInterceptor) sendSteering(ctx context.Context, messages *[]string) {
	s.mu.Lock()
	texts := *messages
	*messages = nil
	s.mu.Unlock()
	for _, text := range texts {
		if err := s.process.Steer(ctx, s.getRunID(ctx), journal.Input{Text: text}); err != nil {
			s.addFailuref("steer", "the message to be accepted", "%v", err)
		}
	}
}

// getRunID returns the id of the current run, whose driver may call it before Engine.Start has returned.
func (s *modelInterceptor) getRunID(ctx context.Context) string {
	s.startMu.Lock()
	defer s.startMu.Unlock()
	conversation, _ := s.process.Conversation(ctx, s.conversationID) // the request with an empty id reports the error
	return conversation.Run
}

// checkScriptConsumed records a failure if the run completed with replies left in the script.
func (sr *ScenarioRun) checkScriptConsumed() {
	if c := sr.script; c.started && !sr.opts.Replay && c.consumedCount < len(c.steps) && sr.run.Status == journal.Completed {
		sr.addFailuref("script", fmt.Sprintf("all %d replies to be used", len(c.steps)), "the run completed after %d", c.consumedCount)
	}
}
