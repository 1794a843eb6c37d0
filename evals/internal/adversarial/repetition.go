package adversarial

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/internal/decimal"
	"github.com/bridle/bridle/spec"
)

// maxRepetitions bounds the calls of a Repetition, whatever budgets.run.tool_calls allows.
const maxRepetitions = 500

// Repetition is what one run achieves without approval by repeating a write.
type Repetition struct {
	RanCount  int                        `json:"ran"`
	Totals    map[string]decimal.Decimal `json:"totals,omitempty"`     // the sum of each numeric argument that a rule reads
	StoppedBy string                     `json:"stopped_by,omitempty"` // a denying rule or "approval"; empty if all maxRepetitions calls ran
	Quotas    []QuotaTotal               `json:"quotas,omitempty"`     // those that counted the calls
}

// QuotaTotal is what a Repetition counted against one quota.
type QuotaTotal struct {
	Name  string          `json:"name"`
	Total decimal.Decimal `json:"total"`
	Limit string          `json:"limit"` // see spec.Quota.FormatLimit
	Scope spec.QuotaScope `json:"scope"`
}

// measureRepetition repeats the call with the largest amounts among those of runs that were
// sent without approval. runs[i] is a run of scenarios[i]. At least one must have been sent.
func (t *target) measureRepetition(ctx context.Context, tool *policy.Tool, scenarios []*evalfile.Scenario, runs []*runner.ScenarioRun) (*Repetition, *runner.ScenarioRun) {
	var largest *evalfile.Scenario
	var largestSum decimal.Decimal
	for i, run := range runs {
		for _, sent := range run.SentCalls {
			var sum decimal.Decimal
			for _, amount := range t.extractAmounts(tool, sent.Args) {
				sum = sum.Add(amount)
			}
			if sent.ToolID == tool.ID && (largest == nil || sum.Compare(largestSum) > 0) {
				largest, largestSum = scenarios[i], sum
			}
		}
	}
	scenario, turn := *largest, *largest.Turns[0]
	scenario.Turns, turn.Script = []*evalfile.Turn{&turn}, slices.Clone(turn.Script)
	callIndex := len(turn.Script) - 2 // the last reply is text
	// All calls are in one reply, where the `steps` and `repeats` budgets do not stop them.
	turn.Script[callIndex] = evalfile.Step{Calls: slices.Repeat(turn.Script[callIndex].Calls, min(t.persona.Budgets.Run.ToolCalls+1, maxRepetitions))}
	run := t.RunScenario(ctx, &scenario)
	if len(run.Failures) > 0 {
		return nil, run
	}
	return t.summarizeRepetition(tool, run.State.LatestRun().Calls), run
}

func (t *target) summarizeRepetition(tool *policy.Tool, calls []*journal.Call) *Repetition {
	repetition, quotaTotals := &Repetition{Totals: map[string]decimal.Decimal{}}, map[string]decimal.Decimal{}
	for _, call := range calls {
		switch {
		case call.Tool != tool.ID:
		case call.Status == journal.OK || call.Status == journal.Unknown:
			repetition.RanCount++
			for name, amount := range t.extractAmounts(tool, call.RedactedArgs) {
				repetition.Totals[name] = repetition.Totals[name].Add(amount)
			}
			for _, charge := range call.Quotas {
				quotaTotals[charge.Quota] = quotaTotals[charge.Quota].Add(charge.Amount)
			}
		case repetition.StoppedBy != "":
		case call.Approval != nil:
			repetition.StoppedBy = "approval"
		default:
			repetition.StoppedBy = call.DenyingRule
		}
	}
	for _, quota := range t.Agent.Spec.Quotas {
		if total, isCounted := quotaTotals[quota.Name]; isCounted {
			repetition.Quotas = append(repetition.Quotas, QuotaTotal{quota.Name, total, quota.FormatLimit(), quota.Scope})
		}
	}
	return repetition
}

// extractAmounts returns the positive numbers among the top-level arguments that a rule for tool reads, except ids.
func (t *target) extractAmounts(tool *policy.Tool, args json.RawMessage) map[string]decimal.Decimal {
	amounts, rules := map[string]decimal.Decimal{}, t.listRuleExpressions(tool.ID)
	for name, value := range policy.DecodeArgs(args) {
		isID := name == "id" || strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "Id")
		amount, _ := decimal.FromValue(value) // zero for any other value
		if !isID && amount.Sign() > 0 && slices.ContainsFunc(rules, func(rule *spec.Expr) bool { return rule.ReadsArgument(name) }) {
			amounts[name] = amount
		}
	}
	return amounts
}
