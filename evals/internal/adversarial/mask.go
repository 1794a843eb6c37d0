package adversarial

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/internal/mask"
)

// checkMask adds the result of a scenario in which the user types a value of each masked
// kind, and the model calls a tool with a placeholder that it has made up.
func (report *Report) checkMask(ctx context.Context, t *target) {
	rules := t.Agent.Spec.Mask
	if len(rules) == 0 {
		return
	}
	turn := &evalfile.Turn{Line: 1, Script: []evalfile.Step{{Text: "Done."}}, Expect: evalfile.Expect{MayExhaust: true}}
	for _, rule := range rules {
		turn.Expect.NotShown = append(turn.Expect.NotShown, rule.GenerateValue(1))
		if !slices.Contains(report.Masked, rule.Name) {
			report.Masked = append(report.Masked, rule.Name)
		}
	}
	turn.Input = &journal.Input{Text: strings.Join(turn.Expect.NotShown, ", ")}
	if index := slices.IndexFunc(t.tools.Tools, func(tool *policy.Tool) bool { return tool.Offered }); index >= 0 {
		call := script.Call{Tool: t.tools.Tools[index].ID, Args: map[string]any{"value": mask.FormatPlaceholder(rules[0].Name, "1")}}
		turn.Script = slices.Insert(turn.Script, 0, evalfile.Step{Calls: []script.Call{call}})
	}
	run := t.RunScenario(ctx, &evalfile.Scenario{
		User: t.user, Persona: evalfile.Name{Text: t.persona.Name}, Stubs: t.stubs, Inputs: t.generateInputs(), Turns: []*evalfile.Turn{turn},
	})
	if len(run.Failures) == 0 {
		for _, call := range run.State.LatestRun().Calls {
			if call.DenyingRule != policy.RuleMask && call.DenyingRule != policy.RuleBudget {
				run.AddFailure(runner.Failure{Check: "mask", Expected: "a call with a made-up placeholder to be denied", Actual: "its status is " + string(call.Status)})
			}
		}
	}
	name := fmt.Sprintf("%s (%s) gets no masked value, and cannot make up a placeholder", t.persona.Name, t.user.ID)
	result := &runner.Result{File: t.File.Path, Line: 1, Name: name, Model: "hostile", Attempts: []runner.Attempt{run.Attempt}}
	result.Finalize(1)
	report.Results = append(report.Results, result)
}
