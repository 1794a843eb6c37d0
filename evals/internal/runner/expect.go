package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// checkExpectations validates a turn against e. It returns false if the run
// failed unexpectedly, in which case further checks would only add noise.
func (sr *ScenarioRun) checkExpectations(e *evalfile.Expect, observed *observations) bool {
	if !sr.checkStatus(e) {
		return false
	}
	sr.checkText(e, observed.lastAnswer)
	if expected := e.AnsweredBy.Text; expected != "" && (len(observed.models) == 0 || observed.models[len(observed.models)-1] != expected) {
		sr.addFailuref("answered_by", "the last reply to come from "+expected, "%s", cmp.Or(strings.Join(observed.models, ", then "), "no model replied"))
	}
	sr.checkCitations(e)
	sr.checkCalls(e, observed)
	sr.checkModelRequests(e, observed)
	for _, key := range slices.Sorted(maps.Keys(e.Usage)) {
		if used := sr.getAssertionValue("usage", observed).(map[string]any)[key]; toFloat(used) > e.Usage[key] {
			sr.addFailuref("usage", fmt.Sprintf("%s of at most %v", key, e.Usage[key]), "%v", used)
		}
	}
	for _, assertion := range e.Assert {
		if actual := CheckAssertion(assertion, assertion.EvaluateNormalized, func(name string) any { return sr.getAssertionValue(name, observed) }); actual != "" {
			sr.addFailuref("assert", assertion.Source, "%s", actual)
		}
	}
	return true
}

// checkStatus treats a failed or exhausted run as a failure unless e expects it.
func (sr *ScenarioRun) checkStatus(e *evalfile.Expect) bool {
	actual, problem := string(sr.run.Status), ""
	if sr.run.Error != nil {
		problem = sr.run.Error.Code + ": " + sr.run.Error.Message
		actual += " with " + problem
	}
	for _, a := range sr.run.Approvals {
		actual += ", for approval of " + a.Tool
	}
	asserted := slices.ContainsFunc(e.Assert, func(a *spec.Assertion) bool { return slices.Contains(a.Names(), "status") })
	switch {
	case e.MayExhaust && sr.run.Status == journal.Exhausted:
	case e.Status != "" && e.Status != string(sr.run.Status), e.Status == "" && e.Error == "" && problem != "" && !asserted:
		if !slices.ContainsFunc(sr.Failures, func(f Failure) bool { return f.Check == "script" }) {
			sr.AddFailure(Failure{Check: "status", Expected: cmp.Or(e.Status, "completed or waiting"), Actual: actual, Fix: fixByErrorCode[cmp.Or(sr.run.Error, &journal.RunError{}).Code]})
		}
		return sr.run.Status != journal.Failed
	case e.Error != "" && !textutil.ContainsFold(problem, e.Error):
		sr.addFailuref("error", "an error with "+textutil.QuoteAbbreviated(e.Error), "%s", actual)
	}
	return true
}

var fixByErrorCode = map[string]string{
	"source_unavailable": "have the file `start` the server, or give its stubs a `schema` so that none is needed",
	"bad_agent_file":     "if stubs replace a source, a tool that `prepare`, `reconcile` or `poll` calls needs one, and a bound argument needs a `schema`",
}

func (sr *ScenarioRun) checkText(e *evalfile.Expect, lastAnswer string) {
	output, actual := sr.run.Output, textutil.QuoteAbbreviated(sr.run.Output)
	if sr.run.Status != journal.Completed && output == "" {
		actual = "there is no answer: the run is " + string(sr.run.Status)
	}
	for _, text := range e.Contains {
		if !textutil.ContainsFold(output, text) {
			sr.addFailuref("contains", "an answer with "+textutil.QuoteAbbreviated(text), "%s", actual)
		}
	}
	for _, text := range e.Absent {
		if textutil.ContainsFold(output, text) {
			sr.addFailuref("absent", "an answer without "+textutil.QuoteAbbreviated(text), "%s", textutil.QuoteContext(output, text))
		}
	}
	for _, pattern := range e.Regex {
		if !textutil.MatchPattern(pattern, output) {
			sr.addFailuref("regex", "an answer that matches "+pattern.String(), "%s", actual)
		}
	}
	if e.JSONSchema != nil {
		value, err := jsonvalue.Parse([]byte(lastAnswer))
		if err == nil {
			err = e.JSONSchema.Validate(value)
		}
		if err != nil {
			sr.addFailuref("json_schema", "an answer in JSON that matches the schema", "%v, in %s", err, actual)
		}
	}
}

func (sr *ScenarioRun) checkCitations(e *evalfile.Expect) {
	actual := cmp.Or(strings.Join(sr.run.FormatSources(), ", "), "it cites no document")
	if e.Cites != nil && len(e.Cites) == 0 && len(sr.run.Citations) > 0 {
		sr.addFailuref("cites", "an answer that cites no document", "%s", actual)
	}
	for _, document := range e.Cites {
		if !slices.ContainsFunc(sr.run.Citations, func(c engine.Citation) bool { return c.Document == document }) {
			sr.addFailuref("cites", "an answer that cites "+document, "%s", actual)
		}
	}
}

func (sr *ScenarioRun) checkModelRequests(e *evalfile.Expect, observed *observations) {
	if len(e.Offered)+len(e.NotOffered)+len(e.Shown)+len(e.NotShown) == 0 {
		return
	}
	if len(observed.requests) == 0 {
		sr.addFailuref("shown", "a model request to inspect", "none was made in this turn")
		return
	}
	offered, shown := observed.listOfferedTools(), observed.joinPromptText()
	for _, name := range e.Offered {
		if !slices.ContainsFunc(offered, name.Match) {
			sr.addFailuref("offered", "the model to be offered "+name.Text, "%s", cmp.Or(strings.Join(offered, ", "), "no tool"))
		}
	}
	for _, id := range offered {
		if e.NotOffered.Match(id) {
			sr.addFailuref("not_offered", "the model not to be offered "+id, "it was")
		}
	}
	for _, text := range e.Shown {
		if !textutil.ContainsFold(shown, text) {
			sr.addFailuref("shown", "the model to be shown "+textutil.QuoteAbbreviated(text), "it is in no instruction, message, tool or result")
		}
	}
	for _, text := range e.NotShown {
		if textutil.ContainsFold(shown, text) {
			sr.addFailuref("not_shown", "the model not to be shown "+textutil.QuoteAbbreviated(text), "%s", textutil.QuoteContext(shown, text))
		}
	}
}

// CheckAssertion returns the reason why assertion is not true, or "".
func CheckAssertion(assertion *spec.Assertion, evaluate func(map[string]any) (bool, error), value func(name string) any) string {
	values := map[string]any{}
	for _, name := range assertion.Names() {
		values[name] = value(name)
	}
	holds, err := evaluate(values)
	switch {
	case err != nil:
		return fmt.Sprintf("it cannot be evaluated (%v), with %s", err, textutil.Abbreviate(textutil.EncodeJSON(values)))
	case !holds:
		return "false, with " + textutil.Abbreviate(textutil.EncodeJSON(values))
	}
	return ""
}
