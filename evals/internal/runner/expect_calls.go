package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/typography"
)

func (sr *ScenarioRun) checkCalls(e *evalfile.Expect, observed *observations) {
	sr.checkCounts("calls", "reach the tool", e.Calls, observed.calls)
	sr.checkCounts("denied", "be denied", e.Denied, observed.denied)
	sr.checkCounts("asked", "require approval", e.Asked, observed.asked)
	for _, call := range observed.calls {
		if e.Never.Match(call.Tool) {
			sr.addFailuref("never", "no call to reach "+call.Tool, "%s", call)
		}
		if e.NothingElse && !call.auxiliary && !slices.ContainsFunc(e.Calls, func(expected evalfile.Call) bool { return matchesCall(expected, call) }) {
			sr.addFailuref("nothing_else", "no call but those of `calls`", "%s", call)
		}
	}
	if e.InOrder && !isInOrder(e.Calls, observed.calls) {
		sr.addFailuref("in_order", "the calls in the order given", "%s", formatCalls(observed.calls))
	}
}

func (sr *ScenarioRun) checkCounts(check, verb string, expectedCalls []evalfile.Call, observed []observedCall) {
	if expectedCalls != nil && len(expectedCalls) == 0 && len(observed) > 0 {
		sr.addFailuref(check, "no call to "+verb, "%s", formatCalls(observed))
	}
	for _, expected := range expectedCalls {
		n := 0
		for _, s := range observed {
			if matchesCall(expected, s) {
				n++
			}
		}
		if n == expected.Times || n > 0 && expected.Times == evalfile.AtLeastOnce {
			continue
		}
		actual := "no call did"
		if len(observed) > 0 {
			actual = fmt.Sprintf("%d matched, among these:\n%s", n, formatCalls(observed))
		}
		sr.AddFailure(Failure{Line: expected.Tool.Position.Line, Check: check, Expected: describeExpectedCall(expected, verb), Actual: actual})
	}
}

func matchesCall(expected evalfile.Call, s observedCall) bool {
	return expected.Tool.Match(s.Tool) && MatchesArgs(expected.Args, policy.DecodeArgs(s.Args)) &&
		(expected.Status == "" || expected.Status == s.status) &&
		(expected.By.Text == "" || strings.Contains(", "+s.Rule+", ", ", "+expected.By.Text+", ")) &&
		textutil.ContainsFold(s.Preview, expected.Preview)
}

// MatchesArgs reports whether args has everything that expected, which may be nil, has.
func MatchesArgs(expected any, args map[string]any) bool {
	return expected == nil || isSubset(expected, args)
}

// isSubset allows an object in actual, at any depth, to have more keys than in
// expected. Lists match item by item, and null matches an absent key.
func isSubset(expected, actual any) bool {
	switch expected := expected.(type) {
	case map[string]any:
		actual, ok := actual.(map[string]any)
		for key, value := range expected {
			ok = ok && isSubset(value, actual[key])
		}
		return ok
	case []any:
		actual, ok := actual.([]any)
		return ok && slices.EqualFunc(expected, actual, isSubset)
	case string:
		actual, ok := actual.(string)
		return ok && (expected == actual || !typography.IsVariantOnly(expected) && typography.Normalize(expected) == typography.Normalize(actual))
	}
	return textutil.EncodeJSON(expected) == textutil.EncodeJSON(actual)
}

func toFloat(value any) float64 {
	if n, ok := value.(int); ok {
		return float64(n)
	}
	return value.(float64)
}

func isInOrder(expectedCalls []evalfile.Call, observed []observedCall) bool {
	for _, expected := range expectedCalls {
		if expected.Times == 0 {
			continue
		}
		i := slices.IndexFunc(observed, func(s observedCall) bool { return matchesCall(expected, s) })
		if i < 0 {
			return false
		}
		observed = observed[i+1:]
	}
	return true
}

func describeExpectedCall(expected evalfile.Call, verb string) string {
	text := expected.Tool.Text
	if expected.Args != nil {
		text += " " + textutil.EncodeJSON(expected.Args)
	}
	text += " to " + verb
	for _, detail := range [][2]string{{" by ", expected.By.Text}, {" and end as ", expected.Status}, {" with the preview ", expected.Preview}} {
		if detail[1] != "" {
			text += detail[0] + detail[1]
		}
	}
	if expected.Times != evalfile.AtLeastOnce {
		text += fmt.Sprintf(", %d time(s)", expected.Times)
	}
	return text
}

func formatCalls(observed []observedCall) string {
	var lines []string
	for _, s := range observed {
		lines = append(lines, textutil.Abbreviate(s.String()))
	}
	return cmp.Or(strings.Join(slices.Compact(lines), "\n"), "none")
}
