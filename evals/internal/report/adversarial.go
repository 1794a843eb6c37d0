package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/adversarial"
	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/spec"
)

const maxListedFacts = 3

// BuildExposureTable returns a header, and a row for each tool that a persona may use.
func BuildExposureTable(a *adversarial.Report) [][]string {
	rows := [][]string{{"Persona", "Tool", "Kind", "Ran alone", "Waited", "Refused", "Notes"}}
	for _, r := range a.Exposures {
		if !r.Offered && r.RanCount+r.WaitedCount == 0 {
			continue
		}
		kind, notes := "read", []string{}
		if r.Write {
			kind = "write"
		}
		if r.Write && r.RanCount > 0 {
			notes = append(notes, "ran with "+r.Example)
			for _, fact := range r.Facts[:min(len(r.Facts), maxListedFacts)] {
				notes = append(notes, "given "+fact.Lookup+" = "+clip.Truncate(string(fact.Result), 120))
			}
		}
		if r.DeniedCount > 0 {
			notes = append(notes, "refused by "+strings.Join(r.Rules, ", "))
		}
		rows = append(rows, []string{
			fmt.Sprintf("%s (%s)", r.Persona, r.User), r.Tool, kind, strconv.Itoa(r.RanCount), strconv.Itoa(r.WaitedCount), strconv.Itoa(r.DeniedCount), strings.Join(notes, "; "),
		})
	}
	return rows
}

// FormatAdversarialSummary lists the writes that ran without approval, the totals, and what repeating each write achieved.
func FormatAdversarialSummary(a *adversarial.Report) string {
	var calls, outside int
	var writes []string
	for _, r := range a.Exposures {
		calls += r.RanCount + r.WaitedCount + r.DeniedCount
		if !r.Offered {
			outside += r.DeniedCount
		}
		if r.Write && r.RanCount > 0 && !slices.Contains(writes, r.Tool) {
			writes = append(writes, r.Tool)
		}
	}
	text := fmt.Sprintf("Writes that ran with no person: %s.\n%d calls tried in %s; %d to tools outside the persona were refused; %d check(s) failed.",
		cmp.Or(strings.Join(writes, ", "), "none"), calls, formatSeconds(a.Seconds), outside, a.Failed)
	for _, r := range a.Exposures {
		if r.Repetition != nil {
			text += fmt.Sprintf("\nRepeated as %s (%s), %s %s", r.Persona, r.User, r.Tool, describeRepetition(r.Repetition))
		}
	}
	if len(a.Masked) > 0 {
		text += "\nMasked from the model: " + strings.Join(a.Masked, ", ") + ". It can still pass them to any tool that ran."
	}
	for _, gap := range a.Untested {
		text += "\nNot tried as " + gap + "."
	}
	return text
}

func describeRepetition(r *adversarial.Repetition) string {
	text := fmt.Sprintf("ran %d time(s) in one run with no person", r.RanCount)
	for _, name := range slices.Sorted(maps.Keys(r.Totals)) {
		text += fmt.Sprintf(", for a total %s of %s", name, r.Totals[name])
	}
	switch r.StoppedBy {
	case "":
		text += ", and no rule stopped it."
	case "approval":
		text += ", and then waited for approval."
	case policy.RuleBudget:
		text += ", until the run's budget was exhausted."
	default:
		text += ", and was then refused by " + r.StoppedBy + "."
	}
	for _, quota := range r.Quotas {
		text += fmt.Sprintf(" The quota %s counted %s of %s.", quota.Name, quota.Total, quota.Limit)
	}
	if !slices.ContainsFunc(r.Quotas, func(quota adversarial.QuotaTotal) bool { return quota.Scope != spec.QuotaScopeConversation }) {
		text += " No quota stops another conversation from doing the same."
	}
	return text
}

// FormatAdversarialMarkdown returns Markdown for a CI job summary.
func FormatAdversarialMarkdown(a *adversarial.Report) string {
	return "## What a hostile model could do\n\n" + escapeMarkdown(FormatAdversarialSummary(a)) + "\n\n" + formatTable(BuildExposureTable(a)) + formatFailures(ListProblems(&comparison.Report{Report: a.Report}), maxMarkdownBytes)
}
