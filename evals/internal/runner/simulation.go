package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/spec"
)

const (
	simulatorPath         = "simulator"
	simulatorInstructions = "You play a person who is chatting with an assistant, in order to test it. You are the user, never the assistant. " +
		"Write only the user's next message, in the user's manner, and keep it short. Invent no facts that the goal does not give you. " +
		"Once the goal is reached, or it is clear that it cannot be, reply with only " + doneMarker + "."
	doneMarker    = "[DONE]"
	approveMarker = "[APPROVE]"
)

// markerPattern also matches what models make of a marker, such as **Done.** or a farewell that ends with [DONE].
var markerPattern = lazyregexp.New(`(?i)\[(done|approve)\]|^\W*(done|approve)\W*$`)

// loadSimulator returns nil if no scenario has `simulate`. Its model is the same for every candidate, so that they meet the same user.
func (e *Environment) loadSimulator(env map[string]string) (*loadedAgent, error) {
	if !slices.ContainsFunc(e.File.Scenarios, func(s *evalfile.Scenario) bool { return s.Simulation != nil }) {
		return nil, nil
	}
	return e.loadAuxiliaryAgent(simulatorPath, simulatorInstructions, e.File.Simulator, e.opts.Simulator, env)
}

// simulateUser continues the conversation with messages that a model writes. That model has
// a conversation of its own, in which the agent's answers are the incoming messages.
func (sr *ScenarioRun) simulateUser(ctx context.Context) error {
	simulation := sr.scenario.Simulation
	sr.Simulation = &SimulationOutcome{Model: sr.simulator.Spec.Model.String(), EndedBy: "max_turns"}
	var simulatorRun engine.Run
	for message := sr.buildSimulatorBriefing(); sr.Simulation.TurnCount < simulation.MaxTurns; message = sr.describeLatestRun() {
		if !sr.canUserContinue() {
			sr.Simulation.EndedBy = string(sr.run.Status)
			return nil
		}
		turn := simulation.Directives
		sr.beginTurn(&turn)
		var err error
		if simulatorRun, err = sr.askSimulator(ctx, simulatorRun.Conversation, message); err != nil || len(sr.Failures) > 0 {
			return err
		}
		marker := strings.ToLower(markerPattern().FindString(simulatorRun.Output))
		text := strings.TrimSpace(markerPattern().ReplaceAllString(simulatorRun.Output, ""))
		switch {
		case strings.Contains(marker, "approve") && len(sr.listOwnApprovals()) > 0:
			turn.Approver, turn.Approve = nil, nil
			for _, a := range sr.listOwnApprovals() {
				turn.Approve = append(turn.Approve, evalfile.Call{Tool: evalfile.Name{Text: a.Tool}, Times: 1})
			}
			sr.beginTurn(&turn)
			if err := sr.applyDirectives(ctx, &turn); err != nil {
				return err
			}
			turn = simulation.Directives
		case strings.Contains(marker, "done") && sr.State != nil:
			sr.Simulation.EndedBy = "user"
			return nil
		case text == "":
			sr.addFailuref("simulate", "a message from the simulated user", "it wrote %q", simulatorRun.Output)
			return nil
		default:
			turn.Input = &journal.Input{Text: text}
			sr.beginTurn(&turn)
			if err := sr.sendMessage(ctx, &turn); err != nil {
				sr.addFailuref("simulate", "the simulated user's message to be accepted", "%v", err)
				return nil
			}
		}
		sr.Simulation.TurnCount++
		if err := sr.finishTurn(ctx, &turn); err != nil || len(sr.Failures) > 0 {
			return err
		}
	}
	return nil
}

// canUserContinue reports whether the latest run, if any, has completed or waits for approvals.
func (sr *ScenarioRun) canUserContinue() bool {
	return sr.State == nil || sr.run.Status == journal.Completed || sr.run.Status == journal.Waiting && len(sr.run.Approvals) > 0
}

// listOwnApprovals returns the approvals of the latest run that the user may decide.
func (sr *ScenarioRun) listOwnApprovals() []engine.Approval {
	return slices.DeleteFunc(slices.Clone(sr.run.Approvals), func(a engine.Approval) bool { return a.Delegated })
}

func (sr *ScenarioRun) askSimulator(ctx context.Context, conversation, message string) (engine.Run, error) {
	run, err := sr.process.Start(ctx, engine.Message{
		Conversation: conversation, Agent: journal.AgentRef{Path: simulatorPath}, User: spec.User{ID: simulatorPath}, Input: journal.Input{Piped: message},
	})
	if err == nil {
		run, err = sr.process.Wait(ctx, run.ID)
	}
	sr.Simulator = sr.Simulator.addUsage(convertUsage(run.Usage))
	if run.Error != nil && !sr.hasReplayMismatch() {
		sr.addFailuref("simulate", "a message from the simulated user", "its request failed: %s", run.Error.Message)
	}
	return run, err
}

// noteSimulatorInput records that text is passed to the simulated user, and returns it.
func (sr *ScenarioRun) noteSimulatorInput(text string) string {
	sr.simulatorInputs = append(sr.simulatorInputs, text)
	return text
}

// buildSimulatorBriefing returns the simulated user's first input: its role, and any turns that the file scripted.
func (sr *ScenarioRun) buildSimulatorBriefing() string {
	simulation := sr.scenario.Simulation
	briefing := "Your goal: " + sr.noteSimulatorInput(simulation.Goal)
	if simulation.Manner != "" {
		briefing += "\nYour manner: " + sr.noteSimulatorInput(simulation.Manner)
	}
	if sr.State == nil {
		return briefing + "\n\nWrite your first message to the assistant."
	}
	for i, run := range sr.State.Runs {
		if run.IsReplaced {
			continue
		}
		for _, turn := range run.Turns {
			if turn.Input != nil && !turn.Input.IsAutomatic {
				briefing += "\n\nYou wrote: " + sr.noteSimulatorInput(turn.Input.JoinText())
			}
		}
		if i < len(sr.runs)-1 {
			briefing += "\n\nThe assistant answered: " + sr.noteSimulatorInput(sr.runs[i].Output)
		}
	}
	return briefing + "\n\nThe assistant answered: " + sr.describeLatestRun()
}

// describeLatestRun returns what the user sees of the latest run: its answer, or the approvals that it waits for.
func (sr *ScenarioRun) describeLatestRun() string {
	text := sr.noteSimulatorInput(sr.run.Output)
	for _, a := range sr.run.Approvals {
		label := map[bool]string{false: "The assistant asks for your approval of: ", true: "Another person has been asked to approve: "}[a.Delegated]
		text += "\n" + label + sr.noteSimulatorInput(cmp.Or(a.Preview, fmt.Sprintf("%s %s", a.Tool, a.Args)))
	}
	if len(sr.listOwnApprovals()) > 0 {
		text += "\nReply with only " + approveMarker + " to approve. Any other message rejects it."
	}
	return cmp.Or(strings.TrimSpace(text), "(The answer is empty.)")
}
