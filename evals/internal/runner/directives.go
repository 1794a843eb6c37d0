package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/spec"
)

// directiveApplier applies a turn's `approve`, `reject`, `withdraw`, `answer`, `sign_in` and `cancel`
// for as long as the run pauses for one of them.
type directiveApplier struct {
	*ScenarioRun
	turn *evalfile.Turn

	handled          map[string]bool        // by approval ID
	decided          []observedCall         // the calls of those approvals
	skipCounts       map[*evalfile.Call]int // in the current pass over the pending approvals
	decisionCounts   map[*evalfile.Call]int
	answered         bool
	cancelled        bool
	hasHandledSignIn bool
}

// applyDirectives returns once the run has ended, or waits for something that turn does not provide.
func (sr *ScenarioRun) applyDirectives(ctx context.Context, turn *evalfile.Turn) error {
	u := &directiveApplier{ScenarioRun: sr, turn: turn, handled: map[string]bool{}, decisionCounts: map[*evalfile.Call]int{}}
	for {
		if err := sr.waitUntilSettled(ctx); err != nil {
			return err
		}
		acted, err := u.handleNextPause(ctx)
		if err != nil {
			return err
		}
		if !acted {
			if sr.Simulation == nil { // a simulated turn may need none of them
				u.checkDirectivesUsed()
			}
			return nil
		}
	}
}

// sendMessage starts a run or, as a chat does, steers the paused one.
func (sr *ScenarioRun) sendMessage(ctx context.Context, turn *evalfile.Turn) error {
	if sr.run.Status == journal.Waiting && !turn.IsReplaced && turn.Replaces == nil { // only a message that starts a run can be replaced
		return sr.process.Steer(ctx, sr.run.ID, *turn.Input)
	}
	sr.startMu.Lock()
	defer sr.startMu.Unlock()
	run, err := sr.process.Start(ctx, engine.Message{
		Conversation: sr.run.Conversation, Input: *turn.Input, Set: sr.scenario.Inputs, Replaces: sr.runIDs[turn.Replaces], MayDetach: true,
		Agent:   journal.AgentRef{Path: sr.Agent.Spec.Path, Variant: cmp.Or(sr.candidate.Variant, spec.DefaultVariant)},
		Persona: sr.scenario.Persona.Text, User: sr.scenario.User,
	})
	if err == nil {
		sr.run, sr.conversationID, sr.runIDs[turn] = run, run.Conversation, run.ID
	}
	return err
}

// checkRejectedMessage lets turn expect, with `error`, that its message is rejected.
// No run exists then, so only expectations about calls can also be checked.
func (sr *ScenarioRun) checkRejectedMessage(turn *evalfile.Turn, err error) {
	e := &turn.Expect
	if e.Error == "" || !textutil.ContainsFold(err.Error(), e.Error) {
		sr.addFailuref("say", "the message to be accepted", "%v", err)
		return
	}
	if turn != sr.scenario.Turns[len(sr.scenario.Turns)-1] || sr.scenario.Simulation != nil || sr.scenario.Expect != nil {
		sr.addFailuref("turns", "no turn, and no `expect` of the scenario, after a rejected message", "%v", err)
	}
	sr.checkCalls(e, &observations{})
	(&directiveApplier{ScenarioRun: sr, turn: turn}).checkDirectivesUsed()
	for _, key := range slices.Sorted(maps.Keys(e.Lines)) {
		if !slices.Contains([]string{"error", "calls", "in_order", "nothing_else", "never", "denied", "asked"}, key) {
			sr.addFailuref(key, "a run, to check `"+key+"` on", "the message was rejected: %v", err)
		}
	}
}

func (u *directiveApplier) handleNextPause(ctx context.Context) (acted bool, err error) {
	turn := u.turn
	transcript, err := u.process.Conversation(ctx, u.run.Conversation)
	if err != nil {
		return false, err
	}
	for _, run := range transcript.Runs { // it lacks replaced runs, which u.runs keeps
		if i := slices.IndexFunc(u.runs, func(known engine.Run) bool { return known.ID == run.ID }); i >= 0 {
			u.runs[i] = run
		} else {
			u.runs = append(u.runs, run)
		}
	}
	if transcript.Run != u.run.ID { // a detached call has started another run
		u.run.ID = transcript.Run
		return true, nil
	}
	var approvals []engine.Approval
	for _, run := range transcript.Runs { // an earlier run's call may be detached
		approvals = append(approvals, run.Approvals...)
	}
	u.skipCounts = map[*evalfile.Call]int{}
	for _, a := range approvals {
		// After an unknown outcome, approving the first call does not approve its retry.
		isRetry := a.Warning != "" && slices.ContainsFunc(u.decided, func(call observedCall) bool { return call.Tool == a.Tool })
		if u.handled[a.ID] {
			continue
		}
		if u.takeDecision(turn.Reject, a) {
			return true, u.decideApproval(ctx, a, engine.Decision{})
		}
		if u.takeDecision(turn.Withdraw, a) {
			return true, u.decideApproval(ctx, a, engine.Decision{Withdraw: true})
		}
		if !isRetry && u.takeDecision(turn.Approve, a) {
			return true, u.decideApproval(ctx, a, engine.Decision{Approve: true, Always: turn.Always})
		}
	}
	if len(u.run.Questions) > 0 && turn.Answer != nil && !u.answered {
		q := u.run.Questions[0]
		u.answered = true
		if err := u.postConfirmation(ctx, q.Tool, q.URL); err != nil {
			return false, err
		}
		_, err := u.process.Answer(ctx, q.ID, u.scenario.User, *turn.Answer)
		return true, err
	}
	if len(u.run.Connections) > 0 && turn.SignIn && !u.hasHandledSignIn {
		u.hasHandledSignIn = true
		u.mu.Lock()
		clear(u.signedOut)
		u.mu.Unlock()
		return true, u.process.Resume(ctx, u.run.ID)
	}
	if len(u.run.Connections) > 0 && turn.DeclinesSignIn && !u.hasHandledSignIn {
		u.hasHandledSignIn = true
		return true, u.process.DeclineSignIn(ctx, u.run.ID, u.run.Connections[0].Source)
	}
	if turn.Cancel && !u.cancelled && u.run.Status == journal.Waiting {
		u.cancelled = true
		return true, u.process.Cancel(ctx, u.run.ID)
	}
	return false, nil
}

// takeDecision reports whether one of patterns applies to a, and counts it against the pattern's `times`.
func (u *directiveApplier) takeDecision(patterns []evalfile.Call, a engine.Approval) bool {
	for i := range patterns {
		if pattern := &patterns[i]; u.decisionCounts[pattern] != pattern.Times && matchesCall(*pattern, observedCall{Tool: a.Tool, Args: a.Args}) {
			if u.skipCounts[pattern]++; u.skipCounts[pattern] > pattern.After {
				u.decisionCounts[pattern]++
				return true
			}
		}
	}
	return false
}

func (u *directiveApplier) decideApproval(ctx context.Context, a engine.Approval, decision engine.Decision) error {
	turn := u.turn
	u.handled[a.ID], u.decided = true, append(u.decided, observedCall{Tool: a.Tool, Args: a.Args})
	decision.Approval, decision.By, decision.Reason = a.ID, u.scenario.User, turn.Reason
	if turn.Approver != nil && !decision.Withdraw {
		decision.By = *turn.Approver
	}
	if decision.Approve {
		if err := u.postConfirmation(ctx, a.Tool, a.Link); err != nil {
			return err
		}
	}
	runID, err := u.process.Decide(ctx, decision)
	u.run.ID = cmp.Or(runID, u.run.ID)
	if !errors.Is(err, engine.ErrForbidden) && !errors.Is(err, engine.ErrNotFound) {
		return err
	}
	if turn.Expect.Status != string(journal.Waiting) {
		u.AddFailure(Failure{
			Check: "approve", Expected: decision.By.ID + " to decide " + a.Tool, Actual: "the agent's rules do not authorize this approver",
			Fix: "name another `approver`, or expect `status: waiting` if that is intended",
		})
	}
	return nil
}

// postConfirmation simulates confirming on the application's page, with a POST to link.
func (u *directiveApplier) postConfirmation(ctx context.Context, tool, link string) error {
	source := u.mergedSpec.Source(journal.GetSourceName(tool))
	if !u.turn.Confirm || link == "" || u.opts.Replay || u.scenario.Stubs[tool] != nil {
		return nil
	}
	if source.Remote == nil || !isSameOrigin(link, source.Remote.URL) {
		return fmt.Errorf("`confirm` requires a link with the same origin as source %s", source.Name)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, link, nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("confirm %s: the page returned %s", tool, response.Status)
	}
	return nil
}

func isSameOrigin(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && first.Scheme == second.Scheme && strings.EqualFold(first.Host, second.Host)
}

// checkDirectivesUsed records a failure for each directive of the turn that the run never paused for.
func (u *directiveApplier) checkDirectivesUsed() {
	checkDecided := func(check string, patterns []evalfile.Call) {
		for _, pattern := range patterns {
			if !slices.ContainsFunc(u.decided, func(call observedCall) bool { return matchesCall(pattern, call) }) {
				u.AddFailure(Failure{Line: pattern.Tool.Position.Line, Check: check, Expected: describeExpectedCall(pattern, "wait for approval"), Actual: "it never did"})
			}
		}
	}
	checkDecided("approve", u.turn.Approve)
	checkDecided("reject", u.turn.Reject)
	checkDecided("withdraw", u.turn.Withdraw)
	if u.turn.Answer != nil && !u.answered {
		u.addFailuref("answer", "a tool to ask a question", "none did")
	}
	if u.turn.Cancel && !u.cancelled {
		u.addFailuref("cancel", "a waiting run to cancel", "the run is %s", u.run.Status)
	}
	if (u.turn.SignIn || u.turn.DeclinesSignIn) && !u.hasHandledSignIn {
		u.addFailuref("sign_in", "the run to wait for a sign-in", "it never did")
	}
}
