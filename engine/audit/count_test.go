package audit_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

// countedRun is what the events of a run, and of its sub-agents, say. It is derived without the audit trail.
type countedRun struct {
	id, conversation, user, variant string
	isFirst                         bool
	started                         time.Time
	labels                          map[string]int // "parameter=value" of each filter that selects it, with a number of calls
	firstText, answer, waits        []int          // milliseconds
	bills                           []journal.ModelSpend
}

// countRuns returns the top-level runs, the newest first.
func countRuns(states []*journal.State, settledOrphans map[string]bool) (runs []countedRun) {
	byID := map[string]*countedRun{}
	for _, state := range states {
		for index, run := range state.Runs {
			id := run.ID
			if run.ParentChain != nil {
				id = run.ParentChain.Root
			}
			if byID[id] == nil {
				byID[id] = &countedRun{id: id, labels: map[string]int{}}
			}
			byID[id].addCalls(state, run, settledOrphans)
			if run.ParentChain == nil {
				byID[id].addTopLevelRun(state, index)
			} else {
				byID[id].labels["sub-agent"]++
			}
		}
	}
	for _, run := range byID {
		outcome := "unknown_write"
		if run.labels["unknown_write=true"] == 0 {
			run.labels["unknown_write=false"]++
			outcome = run.getLabel("status")
		}
		run.labels["outcome="+outcome]++
		runs = append(runs, *run)
	}
	slices.SortFunc(runs, func(a, b countedRun) int {
		return cmp.Or(b.started.Compare(a.started), cmp.Compare(len(b.id), len(a.id)), cmp.Compare(b.id, a.id))
	})
	return runs
}

func (c *countedRun) getLabel(parameter string) string {
	for label := range c.labels {
		if value, found := strings.CutPrefix(label, parameter+"="); found {
			return value
		}
	}
	return ""
}

func (c *countedRun) addCalls(state *journal.State, run *journal.Run, settledOrphans map[string]bool) {
	for _, record := range state.Records[run.StartRecordIndex:run.EndRecordIndex] {
		switch e := record.Event.(type) {
		case *journal.ModelReplied:
			c.bills = append(c.bills, journal.ModelSpend{At: record.At, Usage: e.Usage})
		case *journal.CallFinished:
			if e.Status == journal.Errored {
				c.labels["failed_tool="+state.Call(e.Call).Tool]++
			}
		case *journal.CallsDetached:
			c.labels["detached"]++
		}
	}
	lastRequests := map[string]int{}                                   // by call: an index in state.Records
	for offset, record := range state.Records[run.StartRecordIndex:] { // a detached call continues in a later run
		switch e := record.Event.(type) {
		case *journal.CallDenied:
			if state.Call(e.Call).OriginRun == run.ID {
				c.labels["denied_by="+e.Rule]++
			}
		case *journal.ApprovalRequested:
			if state.Call(e.Call).OriginRun == run.ID {
				lastRequests[e.Call] = run.StartRecordIndex + offset
			}
		case *journal.CallFinished:
			if call := state.Call(e.Call); call.Status == journal.Unknown && !settledOrphans[e.Call] && (call.OriginRun == run.ID || call.Run == run.ID) {
				c.labels["unknown_write=true"]++
			}
		}
	}
	for _, index := range lastRequests {
		c.addApproval(state, index)
	}
}

func (c *countedRun) addApproval(state *journal.State, requestIndex int) {
	request, requestedAt := state.Records[requestIndex].Event.(*journal.ApprovalRequested), state.Records[requestIndex].At
	label := map[bool]string{true: "approval=pending", false: "approval=expired"}[state.Call(request.Call).Status == journal.Pending]
	for _, record := range state.Records[requestIndex:] {
		if decision, ok := record.Event.(*journal.ApprovalDecided); ok && decision.ID == request.ID {
			label = map[bool]string{true: "approval=approved", false: "approval=rejected"}[decision.Approve]
			c.waits = append(c.waits, int(record.At.Sub(requestedAt).Milliseconds()))
		}
	}
	c.labels[label]++
	c.labels["approval=any"]++
}

func (c *countedRun) addTopLevelRun(state *journal.State, index int) {
	run := state.Runs[index]
	records := slices.DeleteFunc(slices.Clone(state.Records[run.StartRecordIndex:run.EndRecordIndex]), func(record journal.Record) bool {
		_, isFeedback := record.Event.(*journal.FeedbackGiven)
		return isFeedback
	})
	c.conversation, c.user, c.variant, c.isFirst, c.started = state.ID, state.User.ID, state.Agent.Variant, index == 0, records[0].At
	clockStart, isUnresolved := c.started, run.Status != journal.Completed && !run.Status.Unfinished()
	for i, record := range records {
		switch e := record.Event.(type) {
		case *journal.RunPaused:
			if e.AwaitingUser && i+1 < len(records) {
				clockStart = clockStart.Add(records[i+1].At.Sub(record.At))
			}
		case *journal.ModelReplied:
			if e.Text() != "" && c.firstText == nil {
				c.firstText = []int{int(e.FirstTextAt.Sub(clockStart).Milliseconds())}
			}
		case *journal.RunFinished:
			if e.Status == journal.Completed {
				c.answer = []int{int(record.At.Sub(clockStart).Milliseconds())}
			}
		case *journal.ApprovalRequested:
			status := state.Call(e.Call).Status
			isUnresolved = isUnresolved || !e.Delegated && (status == journal.Pending || status == journal.Expired && run.Status == journal.Completed)
		}
	}
	rating := cmp.Or(string(run.Feedback.Rating), "none")
	isAbandoned := (isUnresolved || rating == "down") && index == len(state.Runs)-1 && time.Since(records[len(records)-1].At) >= 30*time.Minute
	for _, label := range []string{
		"status=" + string(run.Status), "feedback=" + rating, "user=" + c.user, "workspace=" + state.User.Workspace, "variant=" + c.variant,
		"abandoned=" + strconv.FormatBool(isAbandoned), "agent_version=" + run.AgentVersion,
	} {
		c.labels[label]++
	}
}

// newRandomQuery takes its values from one of runs, so that it seldom selects none.
func newRandomQuery(random *rand.Rand, runs []countedRun) url.Values {
	query, labels := url.Values{}, slices.Sorted(maps.Keys(chooseRandom(random, runs...).labels))
	for range random.IntN(3) {
		if name, value, isFilter := strings.Cut(chooseRandom(random, labels...), "="); isFilter {
			query.Set(name, value)
		}
	}
	for _, name := range []string{"since", "until"} {
		if random.IntN(3) == 0 {
			query.Set(name, chooseRandom(random, runs...).started.Format(time.RFC3339Nano))
		}
	}
	return query
}

func summarizeDurations(millis []int) audit.Durations {
	if slices.Sort(millis); len(millis) == 0 {
		return audit.Durations{}
	}
	return audit.Durations{Count: len(millis), MedianMillis: millis[(len(millis)-1)/2], P95Millis: millis[(len(millis)*95+99)/100-1]}
}

func countFigures(day string, runs []countedRun) audit.Figures {
	f, labels := audit.Figures{Day: day, Runs: len(runs)}, map[string]int{}
	var firstText, answer, waits []int
	for _, run := range runs {
		for label, count := range run.labels {
			labels[label] += count
		}
		if run.isFirst {
			f.Conversations++
		}
		for _, bill := range run.bills {
			f.Cost, f.InputTokens, f.OutputTokens = f.Cost+bill.Usage.Cost, f.InputTokens+bill.Usage.Input, f.OutputTokens+bill.Usage.Output
		}
		firstText, answer, waits = append(firstText, run.firstText...), append(answer, run.answer...), append(waits, run.waits...)
	}
	f.Outcomes = audit.OutcomeCounts{
		Completed: labels["outcome=completed"], UnknownWrite: labels["outcome=unknown_write"], Failed: labels["outcome=failed"],
		Exhausted: labels["outcome=exhausted"], Cancelled: labels["outcome=cancelled"], Waiting: labels["outcome=waiting"], Running: labels["outcome=running"],
	}
	f.Approvals = audit.ApprovalCounts{
		Requested: labels["approval=any"], Pending: labels["approval=pending"], Approved: labels["approval=approved"],
		Rejected: labels["approval=rejected"], Expired: labels["approval=expired"], Wait: summarizeDurations(waits),
	}
	f.Feedback, f.Abandoned = audit.FeedbackCounts{Up: labels["feedback=up"], Down: labels["feedback=down"]}, labels["abandoned=true"]
	f.FirstText, f.Answer = summarizeDurations(firstText), summarizeDurations(answer)
	return f
}

func rankLabels(parameter string, runs []countedRun) []audit.RankedName {
	byName := map[string]audit.RankedName{}
	for _, run := range runs {
		for label, count := range run.labels {
			if name, found := strings.CutPrefix(label, parameter+"="); found {
				byName[name] = audit.RankedName{Name: name, Count: byName[name].Count + count, Runs: byName[name].Runs + 1}
			}
		}
	}
	ranked := slices.AppendSeq([]audit.RankedName{}, maps.Values(byName))
	slices.SortFunc(ranked, func(a, b audit.RankedName) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	return ranked
}

func groupRuns(runs []countedRun, getKey func(countedRun) string) (keys []string, groups map[string][]countedRun) {
	groups = map[string][]countedRun{}
	for _, run := range runs {
		groups[getKey(run)] = append(groups[getKey(run)], run)
	}
	return slices.Sorted(maps.Keys(groups)), groups
}

// compareReports checks each report for query. Prices are multiples of 0.25, so sums are exact.
func compareReports(t *testing.T, h *enginetest.Harness, runs []countedRun, query url.Values) {
	t.Helper()
	filter, name := testutil.Must(audit.ParseFilter(query, time.Now())), query.Encode()
	isInPeriod := func(at time.Time) bool {
		return !at.Before(filter.Since) && (filter.Until.IsZero() || at.Before(filter.Until))
	}
	runs = slices.DeleteFunc(slices.Clone(runs), func(run countedRun) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(query)), func(key string) bool {
			return key != "since" && key != "until" && run.labels[key+"="+query.Get(key)] == 0
		})
	})

	expectedCosts, actualCosts := map[audit.Group]float64{}, map[audit.Group]float64{}
	for _, run := range runs {
		for _, bill := range run.bills {
			if isInPeriod(bill.At) {
				expectedCosts[audit.Group{Day: bill.At.Format(time.DateOnly), User: run.user, Variant: run.variant}] += bill.Usage.Cost
			}
		}
	}
	spending := testutil.Must(audit.ReportSpending(t.Context(), h.Store, filter, audit.Grouping{"day", "user", "variant"}))
	for _, row := range spending.Items {
		if row.Cost > 0 {
			actualCosts[row.Group] = row.Cost
		}
	}
	testutil.Equal(t, name+": spending", actualCosts, expectedCosts)
	testutil.Equal(t, name+": sorted by cost", slices.IsSortedFunc(spending.Items, func(a, b audit.Row) int { return cmp.Compare(b.Cost, a.Cost) }), true)

	runs = slices.DeleteFunc(runs, func(run countedRun) bool { return !isInPeriod(run.started) })
	testutil.Equal(t, name+": runs started", spending.Total.Runs, len(runs))
	compareOverview(t, name, testutil.Must(audit.ReportOverview(t.Context(), h.Store, filter)), runs)
	compareVariants(t, name, testutil.Must(audit.CompareVariants(t.Context(), h.Store, filter)), runs)

	var expectedRows, actualRows []string
	for _, run := range runs {
		expectedRows = append(expectedRows, run.id+" "+run.getLabel("outcome"))
	}
	for page := (audit.Page{Limit: 7}); ; {
		listed := testutil.Must(h.ListRuns(t.Context(), filter, page))
		testutil.Equal(t, name+": total", listed.Total, len(runs))
		for _, run := range listed.Items {
			actualRows = append(actualRows, run.ID+" "+string(run.Outcome))
		}
		if listed.Next == nil {
			break
		}
		page.Cursor = *listed.Next
	}
	testutil.Equal(t, name+": rows", actualRows, expectedRows)
}

func compareOverview(t *testing.T, name string, actual audit.Overview, runs []countedRun) {
	t.Helper()
	expected := audit.Overview{
		Total: countFigures("", runs), Days: []audit.Figures{}, TopSpenders: []audit.Spender{}, Agents: []string{},
		DenyingRules: rankLabels("denied_by", runs), FailingTools: rankLabels("failed_tool", runs),
	}
	days, byDay := groupRuns(runs, func(run countedRun) string { return run.started.Format(time.DateOnly) })
	for _, day := range days {
		expected.Days, expected.Agents = append(expected.Days, countFigures(day, byDay[day])), []string{"test"}
	}
	users, byUser := groupRuns(runs, func(run countedRun) string { return run.user })
	for _, user := range users {
		f := countFigures("", byUser[user])
		expected.TopSpenders = append(expected.TopSpenders, audit.Spender{User: user, UserName: strings.ToUpper(user), Runs: f.Runs, Tokens: f.InputTokens + f.OutputTokens, Cost: f.Cost})
	}
	slices.SortStableFunc(expected.TopSpenders, func(a, b audit.Spender) int { return cmp.Or(cmp.Compare(b.Cost, a.Cost), b.Tokens-a.Tokens) })
	variants, _ := groupRuns(runs, func(run countedRun) string { return run.variant })
	expected.Variants = append([]string{}, variants...)
	testutil.Equal(t, name+": overview", actual, expected)
}

func compareVariants(t *testing.T, name string, comparisons []audit.VariantComparison, runs []countedRun) {
	t.Helper()
	variants, byVariant := groupRuns(runs, func(run countedRun) string { return run.variant })
	testutil.Equal(t, name+": comparisons", len(comparisons), min(len(variants), 1))
	for i, variant := range variants {
		actual, expected := comparisons[0].Variants[i], countFigures("", byVariant[variant])
		conversations, _ := groupRuns(byVariant[variant], func(run countedRun) string { return run.conversation })
		testutil.Equal(t, name+": "+variant,
			[]any{actual.Name, actual.Runs, actual.Conversations, actual.Outcomes, actual.Feedback, actual.MedianAnswer.Count, *cmp.Or(actual.MedianAnswer.Value, new(0.0))},
			[]any{variant, expected.Runs, len(conversations), expected.Outcomes, expected.Feedback, expected.Answer.Count, float64(expected.Answer.MedianMillis)})
	}
}
