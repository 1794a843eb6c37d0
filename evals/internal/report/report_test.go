package report_test

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/evals/internal/report"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/internal/testutil"
)

func newReportWithMarkup() *runner.Report {
	failure := runner.Failure{Line: 7, Check: "contains", Expected: "tea", Actual: "]]></failure>\x1b[2J\x00\n```\n# mine"}
	return &runner.Report{Failed: 1, Skipped: 1, Models: []runner.Summary{{Model: "script"}}, Results: []*runner.Result{
		{File: "a.eval.yaml", Name: "a | <img src=x>\nb", Model: "script", Status: runner.Failed, Attempts: []runner.Attempt{{}, {Failures: []runner.Failure{failure}}}},
		{File: "a.eval.yaml", Name: "other", Model: "script", Status: runner.Skipped},
	}}
}

func TestJUnitStaysWellFormed(t *testing.T) {
	var actual struct {
		Failures int `xml:"failures,attr"`
		Cases    []struct {
			Name    string    `xml:"name,attr"`
			Failure string    `xml:"failure"`
			Skipped *struct{} `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	testutil.NoError(t, xml.Unmarshal([]byte(report.FormatJUnit(newReportWithMarkup())), &actual))
	if actual.Failures != 1 || actual.Cases[0].Name != newReportWithMarkup().Results[0].Name || !strings.Contains(actual.Cases[0].Failure, "]]></failure>") || actual.Cases[1].Skipped == nil {
		t.Errorf("actual %+v", actual)
	}
}

func TestMarkdownEscapesUntrustedText(t *testing.T) {
	testutil.Contains(t, "Markdown", report.FormatMarkdown(&comparison.Report{Report: newReportWithMarkup()}), `| a \| \<img src=x\> b | failed (1 of 2) |`, "``````text\na.eval.yaml:7: contains")
}
