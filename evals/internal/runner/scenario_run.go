package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/recording"
	"github.com/bridle/bridle/spec"
)

// ScenarioRun is one attempt at one scenario.
type ScenarioRun struct {
	*Environment
	Attempt
	scenario *evalfile.Scenario
	traffic  *recording.Traffic // nil unless recording or replaying

	store           journal.Store
	process         *process
	run             engine.Run                // the latest run, when it last finished or paused
	State           *journal.State            // the conversation at that time
	runs            []engine.Run              // each run, when it last finished or paused
	runIDs          map[*evalfile.Turn]string // of the run that each turn started
	simulatorInputs []string                  // see recording.NewSimulatorTranscript

	startMu        sync.Mutex // guards conversationID, and is held while a run starts
	conversationID string

	mu                      sync.Mutex // guards the following fields and Failures against the engine's goroutines
	currentTurn             *evalfile.Turn
	script                  scriptCursor
	requests                []*model.Request
	SentCalls               []SentCall
	toolFaults, modelFaults *faultInjector
	agentsWithOutage        map[*loadedAgent]bool
	sourceNeedingLogin      *spec.Source // a real source that the user has not signed in to
	answerCounts            map[*evalfile.Answer]int
	signedOut               map[string]bool
}

// RunScenario runs scenario once, with a new store.
func (e *Environment) RunScenario(ctx context.Context, scenario *evalfile.Scenario) *ScenarioRun {
	startTime := time.Now()
	sr := &ScenarioRun{
		Environment: e, scenario: scenario, Failures: []Failure{}, currentTurn: &evalfile.Turn{Line: scenario.Name.Position.Line},
		toolFaults: newFaultInjector(scenario.Faults), modelFaults: newFaultInjector(scenario.ModelFaults), agentsWithOutage: map[*loadedAgent]bool{},
		answerCounts: map[*evalfile.Answer]int{}, signedOut: map[string]bool{}, runIDs: map[*evalfile.Turn]string{},
	}
	for _, source := range scenario.SignedOut {
		sr.signedOut[source.Text] = true
	}
	if err := sr.runTurns(ctx); err != nil {
		sr.AddFailure(Failure{Check: "run", Expected: "the scenario to run", Actual: err.Error()})
	}
	for _, run := range sr.runs {
		sr.Usage = sr.Usage.addUsage(convertUsage(run.Usage))
	}
	sr.IsOutage = len(sr.Failures) > 0 && len(sr.agentsWithOutage) > 0
	if source := sr.sourceNeedingLogin; source != nil && len(sr.Failures) > 0 && !e.opts.Replay {
		command := shellquote.Join("bridle", "login", e.File.Agent.Text, source.Name, "--user", scenario.User.ID)
		if workspace := WithDefaultWorkspace(scenario.User).Workspace; workspace != "" {
			command += " --workspace " + shellquote.Join(workspace)
		}
		sr.Failures[0].Fix = "the user has not signed in to " + source.Name + ": give it stubs, or run " + command
	}
	if e.opts.Conversations {
		sr.Conversation = sr.listEntries()
	}
	if len(sr.Failures) > 0 || e.opts.Timelines {
		sr.Timeline = sr.BuildTimeline()
	}
	for i := range sr.Failures {
		sr.Failures[i].Actual = sr.redactSecrets(sr.Failures[i].Actual)
	}
	if e.opts.Record {
		e.recording.AddTraffic(sr.traffic, e.mergedSpec, sr.State)
	}
	sr.Seconds = time.Since(startTime).Seconds()
	return sr
}

func (sr *ScenarioRun) runTurns(ctx context.Context) (err error) {
	switch {
	case sr.opts.Record:
		sr.traffic = &recording.Traffic{Name: sr.scenario.Name.Text}
	case sr.opts.Replay:
		if sr.traffic, err = sr.recording.LoadTraffic(sr.scenario.Name.Text); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "bridle-eval-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if sr.store, err = bolt.Open(dir, bolt.Options{Key: journal.NewKey(), Exclusive: true, NoSync: true}); err != nil {
		return err
	}
	defer sr.store.Close()
	sr.startProcess(ctx)
	defer func() { sr.process.stopEngine() }()

	for _, turn := range sr.scenario.Turns {
		if err := sr.runTurn(ctx, turn); err != nil || len(sr.Failures) > 0 {
			return err
		}
	}
	if sr.scenario.Simulation != nil {
		if err := sr.simulateUser(ctx); err != nil || len(sr.Failures) > 0 {
			return err
		}
	}
	if sr.scenario.Expect != nil {
		if err := sr.checkConversation(ctx); err != nil || len(sr.Failures) > 0 {
			return err
		}
	}
	sr.checkFaultsInjected(sr.toolFaults)
	sr.checkFaultsInjected(sr.modelFaults)
	if sr.opts.Replay {
		if unconsumed := sr.traffic.DescribeUnconsumed(); unconsumed != "" {
			sr.AddFailure(Failure{Check: "replay", Expected: unconsumed, Actual: "the scenario ended before it", Fix: rerecordHint})
		}
	}
	return nil
}

func (sr *ScenarioRun) runTurn(ctx context.Context, turn *evalfile.Turn) error {
	from := sr.beginTurn(turn)
	if turn.Input != nil {
		if err := sr.sendMessage(ctx, turn); err != nil {
			sr.checkRejectedMessage(turn, err)
			return nil
		}
	}
	if err := sr.finishTurn(ctx, turn); err != nil || sr.hasReplayMismatch() {
		return err
	}
	if sr.checkExpectations(&turn.Expect, sr.collectObservations(from)) {
		sr.checkScriptConsumed()
	}
	if turn.Expect.Rubric != "" && len(sr.Failures) == 0 {
		return sr.gradeRubric(ctx, turn.Expect.Rubric, false)
	}
	return nil
}

// finishTurn applies the directives of turn, and loads the state in which they leave the conversation.
func (sr *ScenarioRun) finishTurn(ctx context.Context, turn *evalfile.Turn) error {
	err := sr.applyDirectives(ctx, turn)
	state, loadErr := journal.Load(ctx, sr.store, sr.run.Conversation)
	sr.State = state
	return errors.Join(err, loadErr)
}

// hasReplayMismatch reports whether a request differed from the recording. Any later failure would be a consequence.
func (sr *ScenarioRun) hasReplayMismatch() bool {
	return slices.ContainsFunc(sr.Failures, func(f Failure) bool { return f.Check == "replay" })
}

// checkConversation checks the scenario's own `expect`, on the last run with the answers, citations and usage of all runs.
func (sr *ScenarioRun) checkConversation(ctx context.Context) error {
	expect := *sr.scenario.Expect
	sr.beginTurn(&evalfile.Turn{Line: sr.scenario.Name.Position.Line, Expect: expect})
	if sr.Simulation == nil && expect.Error == "" {
		expect.Status = cmp.Or(expect.Status, string(sr.run.Status)) // the last turn has checked it
	}
	observed := sr.collectObservations(turnOffsets{isWholeConversation: true})
	var answers []string
	total := engine.Usage{}
	sr.run.Citations = nil
	for _, run := range sr.runs {
		answers, sr.run.Citations = append(answers, run.Output), append(sr.run.Citations, run.Citations...)
		total.Steps, total.ToolCalls, total.Cost = total.Steps+run.Usage.Steps, total.ToolCalls+run.Usage.ToolCalls, total.Cost+run.Usage.Cost
		total.InputTokens, total.OutputTokens = total.InputTokens+run.Usage.InputTokens, total.OutputTokens+run.Usage.OutputTokens
	}
	sr.run.Output, sr.run.Usage = strings.TrimSpace(strings.Join(answers, "\n\n")), total
	sr.checkExpectations(&expect, observed)
	if expect.Rubric != "" && len(sr.Failures) == 0 {
		return sr.gradeRubric(ctx, expect.Rubric, true)
	}
	return nil
}

// turnOffsets are the lengths of the logs when a turn started.
type turnOffsets struct {
	records, requests, sentCalls int
	isWholeConversation          bool
}

func (sr *ScenarioRun) beginTurn(turn *evalfile.Turn) turnOffsets {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	sr.currentTurn = turn
	isScripted := turn.Script != nil || turn.Input == nil && sr.script.steps != nil
	if turn.Input != nil || sr.run.Status != journal.Waiting {
		sr.script = scriptCursor{}
	}
	if isScripted {
		sr.script.steps = append(append([]evalfile.Step{}, sr.script.steps...), turn.Script...)
	}
	m := turnOffsets{requests: len(sr.requests), sentCalls: len(sr.SentCalls)}
	if sr.State != nil {
		m.records = len(sr.State.Records)
	}
	return m
}

// AddFailure records f, ignoring the duplicates that retries cause.
func (sr *ScenarioRun) AddFailure(f Failure) {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	f.Line = cmp.Or(f.Line, sr.currentTurn.Expect.Lines[f.Check], sr.currentTurn.Line)
	if !slices.Contains(sr.Failures, f) {
		sr.Failures = append(sr.Failures, f)
	}
}

func (sr *ScenarioRun) addFailuref(check, expected, format string, args ...any) {
	sr.AddFailure(Failure{Check: check, Expected: expected, Actual: fmt.Sprintf(format, args...)})
}

// redactSecrets keeps credentials and prepared values out of reports.
func (sr *ScenarioRun) redactSecrets(text string) string {
	if sr.State == nil {
		return text
	}
	return policy.Gate{Agent: sr.mergedSpec, State: sr.State}.RedactSecrets(text)
}
