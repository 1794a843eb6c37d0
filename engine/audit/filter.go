package audit

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// Criteria select runs that users started, each with the runs of its sub-agents. An
// empty field selects all. FilterParameters lists the values of the others.
type Criteria struct {
	Status, Outcome, UnknownWrite, Unfinished, Abandoned string
	Feedback, Approval, DeniedBy, FailedTool             string
	Variant, AgentVersion, Model                         string
}

// FilterParameter is a query parameter, and a flag, that sets a field of a Filter.
type FilterParameter struct {
	Name   string
	Usage  string   // of the flag
	Values []string // nil: any text

	getField func(*Filter) *string
}

// IsBoolean reports whether the values are "true" and "false".
func (p FilterParameter) IsBoolean() bool { return slices.Equal(p.Values, booleans) }

var (
	booleans = []string{"true", "false"}
	statuses = []string{"running", "waiting", "completed", "failed", "cancelled", "exhausted"}
)

// FilterParameters are the parameters of ParseFilter, besides since and until.
var FilterParameters = []FilterParameter{
	{"user", "only for the user with this `ID`", nil, func(f *Filter) *string { return &f.User }},
	{"agent", "only for the agent with this `NAME`", nil, func(f *Filter) *string { return &f.Agent }},
	{"workspace", "only in the workspace with this `NAME`", nil, func(f *Filter) *string { return &f.Workspace }},
	{"status", "only runs with this `STATUS`", statuses, func(f *Filter) *string { return &f.Status }},
	{"outcome", "only runs with this `OUTCOME`", append([]string{string(UnknownWrite)}, statuses...), func(f *Filter) *string { return &f.Outcome }},
	{"unknown_write", "only runs with a write whose outcome is unknown", booleans, func(f *Filter) *string { return &f.UnknownWrite }},
	{"unfinished", "only runs that are running or waiting", booleans, func(f *Filter) *string { return &f.Unfinished }},
	{"abandoned", "only the last runs of abandoned conversations", booleans, func(f *Filter) *string { return &f.Abandoned }},
	{"feedback", "only runs with this `RATING`", []string{"up", "down", "any", "none"}, func(f *Filter) *string { return &f.Feedback }},
	{"approval", "only runs with an approval in this `STATE`", []string{"any", "pending", "approved", "rejected", "expired"}, func(f *Filter) *string { return &f.Approval }},
	{"denied_by", "only runs in which this `RULE` denied a call", nil, func(f *Filter) *string { return &f.DeniedBy }},
	{"failed_tool", "only runs in which a call of this `TOOL` failed", nil, func(f *Filter) *string { return &f.FailedTool }},
	{"variant", "only runs in the variant with this `NAME`", nil, func(f *Filter) *string { return &f.Variant }},
	{"agent_version", "only runs of the agent version with this `HASH`", nil, func(f *Filter) *string { return &f.AgentVersion }},
	{"model", "only runs of this `PROVIDER/NAME`", nil, func(f *Filter) *string { return &f.Model }},
}

// ParseFilter reads since, until and FilterParameters. Its error starts with the name of a parameter.
func ParseFilter(query url.Values, now time.Time) (f Filter, err error) {
	for _, parameter := range FilterParameters {
		*parameter.getField(&f) = query.Get(parameter.Name)
	}
	for _, parameter := range FilterParameters {
		if err := checkChoice(parameter.Name, query.Get(parameter.Name), parameter.Values); err != nil {
			return f, err
		}
	}
	if f.Since, err = parseTime(strings.TrimSpace(query.Get("since")), now); err != nil {
		return f, fmt.Errorf("since: %w", err)
	}
	if f.Until, err = parseTime(strings.TrimSpace(query.Get("until")), now); err != nil {
		return f, fmt.Errorf("until: %w", err)
	}
	return f, nil
}

// checkChoice accepts a value that is empty or in choices, and any value if choices is nil.
func checkChoice(parameter, value string, choices []string) error {
	if value == "" || choices == nil || slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s: invalid value %.40q: expected one of %s", parameter, value, strings.Join(choices, ", "))
}

func parseTime(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return at, nil
		}
	}
	text = strings.ToLower(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("invalid time %.40q: give a day (2030-01-31), a time (2030-01-31T09:00:00Z) or an age (24h, 7d)", text)
}

// EncodeQuery is the inverse of ParseFilter.
func (f Filter) EncodeQuery() url.Values {
	query := url.Values{}
	for _, parameter := range FilterParameters {
		if value := *parameter.getField(&f); value != "" {
			query.Set(parameter.Name, value)
		}
	}
	for name, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			query.Set(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

func (c *Criteria) matchesRun(run *runTree) bool {
	matchesText := func(expected, actual string) bool { return expected == "" || expected == actual }
	matchesBoolean := func(expected string, actual bool) bool { return expected == "" || actual == (expected == "true") }
	hasName := func(name string, counts []journal.NameCount) bool {
		return name == "" || slices.ContainsFunc(counts, func(count journal.NameCount) bool { return count.Name == name })
	}
	hasApproval := func(approval journal.RunApproval) bool {
		return c.Approval == "any" || c.Approval == string(approval.State)
	}
	return matchesText(c.Status, string(run.Status)) && matchesText(c.Outcome, string(run.getOutcome())) &&
		matchesBoolean(c.UnknownWrite, run.UnknownWrites > 0) && matchesBoolean(c.Unfinished, run.Status.Unfinished()) &&
		matchesBoolean(c.Abandoned, run.isAbandoned) &&
		(matchesText(c.Feedback, string(run.Rating)) || c.Feedback == "any" && run.Rating != "" || c.Feedback == "none" && run.Rating == "") &&
		(c.Approval == "" || slices.ContainsFunc(run.Approvals, hasApproval)) &&
		hasName(c.DeniedBy, run.Denials) && hasName(c.FailedTool, run.ToolErrors) &&
		matchesText(c.Variant, run.Variant) && matchesText(c.AgentVersion, run.AgentVersion) && matchesText(c.Model, run.Model)
}
