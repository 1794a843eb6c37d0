package report

import (
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"

	"github.com/bridle/bridle/evals/internal/runner"
)

type counts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	Time     string `xml:"time,attr"`
}

type testSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	counts
	Suites []*testSuite `xml:"testsuite"`
}

type testSuite struct {
	Name string `xml:"name,attr"`
	counts
	Cases   []testCase `xml:"testcase"`
	seconds float64
}

type testCase struct {
	Name       string          `xml:"name,attr"`
	Class      string          `xml:"classname,attr"`
	File       string          `xml:"file,attr"`
	Line       int             `xml:"line,attr"`
	Time       string          `xml:"time,attr"`
	Properties []property      `xml:"properties>property"`
	Failure    *messageElement `xml:"failure"`
	Error      *messageElement `xml:"error"`
	Skipped    *messageElement `xml:"skipped"`
}

type property struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type messageElement struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// FormatJUnit returns XML with a suite for each file and model, and a case for each scenario.
func FormatJUnit(r *runner.Report) string {
	all := testSuites{Tests: len(r.Results), Failures: r.Failed, Errors: r.Errors, Skipped: r.Skipped, Time: formatJUnitTime(r.Seconds)}
	for _, result := range r.Results {
		name := result.File
		if len(r.Models) > 1 {
			name += " with " + result.Label()
		}
		if len(all.Suites) == 0 || all.Suites[len(all.Suites)-1].Name != name {
			all.Suites = append(all.Suites, &testSuite{Name: name})
		}
		all.Suites[len(all.Suites)-1].addCase(result)
	}
	data, _ := xml.MarshalIndent(all, "", "  ") // the types are fixed, and invalid characters are replaced
	return xml.Header + string(data) + "\n"
}

func (s *testSuite) addCase(r *runner.Result) {
	c := testCase{Name: r.Name, Class: s.Name, File: r.File, Line: r.Line, Time: formatJUnitTime(r.Seconds), Properties: []property{
		{"model", r.Model}, {"tokens", strconv.Itoa(r.Usage.Tokens())}, {"cost", formatCost(r.Usage)}, {"pass_rate", fmt.Sprint(r.PassRate)},
	}}
	if r.Variant != "" {
		c.Properties = append(c.Properties, property{"variant", r.Variant})
	}
	if r.IsSimulated() {
		c.Properties = append(c.Properties, property{"simulated-user", "true"}, property{"simulator_tokens", strconv.Itoa(r.Simulator.Tokens())}, property{"simulator_cost", formatCost(r.Simulator)})
	}
	if r.IsJudged() {
		c.Properties = append(c.Properties, property{"model-judged", "true"}, property{"judge_tokens", strconv.Itoa(r.Judge.Tokens())}, property{"judge_cost", formatCost(r.Judge)})
	}
	describeProblem := func() *messageElement {
		details := FormatDetails(r)
		first, _, _ := strings.Cut(details, "\n")
		return &messageElement{first + FormatNotes(r), details}
	}
	switch r.Status {
	case runner.Failed:
		c.Failure = describeProblem()
		s.Failures++
	case runner.Errored:
		c.Error = describeProblem()
		s.Errors++
	case runner.Skipped:
		c.Skipped = &messageElement{Message: "it runs only with its script"}
		s.Skipped++
	}
	s.seconds += r.Seconds
	s.Cases, s.Tests, s.Time = append(s.Cases, c), s.Tests+1, formatJUnitTime(s.seconds)
}

func formatJUnitTime(seconds float64) string { return fmt.Sprintf("%.3f", seconds) }
