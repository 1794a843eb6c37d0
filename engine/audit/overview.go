package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
)

// rankingLength limits the rules, tools and users of an Overview.
const rankingLength = 10

// Overview has the figures of the runs that ListRuns returns for the same Filter.
type Overview struct {
	Total        Figures      `json:"total"`
	Days         []Figures    `json:"days"` // those that have runs, the oldest first
	DenyingRules []RankedName `json:"denying_rules"`
	FailingTools []RankedName `json:"failing_tools"`
	TopSpenders  []Spender    `json:"top_spenders"`
	Agents       []string     `json:"agents"`
	Variants     []string     `json:"variants"`
}

// Figures describe a set of runs, with their sub-agents.
type Figures struct {
	Day           string         `json:"day,omitempty"` // on which they started, in UTC
	Runs          int            `json:"runs"`
	Conversations int            `json:"conversations"` // whose first run is in the set
	Outcomes      OutcomeCounts  `json:"outcomes"`
	Feedback      FeedbackCounts `json:"feedback"`
	Abandoned     int            `json:"abandoned"`
	Cost          float64        `json:"cost"`
	InputTokens   int            `json:"input_tokens"`
	OutputTokens  int            `json:"output_tokens"`
	FirstText     Durations      `json:"first_text"`
	Answer        Durations      `json:"answer"` // of runs whose status is completed
	Approvals     ApprovalCounts `json:"approvals"`
}

// OutcomeCounts counts runs by Outcome.
type OutcomeCounts struct {
	Completed    int `json:"completed"`
	UnknownWrite int `json:"unknown_write"`
	Failed       int `json:"failed"`
	Exhausted    int `json:"exhausted"`
	Cancelled    int `json:"cancelled"`
	Waiting      int `json:"waiting"`
	Running      int `json:"running"`
}

func (c *OutcomeCounts) addOutcome(outcome Outcome) {
	switch journal.Status(outcome) {
	case journal.Completed:
		c.Completed++
	case journal.Failed:
		c.Failed++
	case journal.Exhausted:
		c.Exhausted++
	case journal.Cancelled:
		c.Cancelled++
	case journal.Waiting:
		c.Waiting++
	case journal.Running:
		c.Running++
	default:
		c.UnknownWrite++
	}
}

// FeedbackCounts counts runs by rating.
type FeedbackCounts struct {
	Up   int `json:"up"`
	Down int `json:"down"`
}

func (c *FeedbackCounts) addRating(rating journal.Rating) {
	switch rating {
	case journal.RatingUp:
		c.Up++
	case journal.RatingDown:
		c.Down++
	}
}

// ApprovalCounts counts the calls that needed approval, by journal.ApprovalState.
type ApprovalCounts struct {
	Requested int       `json:"requested"`
	Pending   int       `json:"pending"`
	Approved  int       `json:"approved"`
	Rejected  int       `json:"rejected"`
	Expired   int       `json:"expired"`
	Wait      Durations `json:"wait"`
}

func (c *ApprovalCounts) addState(state journal.ApprovalState) {
	c.Requested++
	switch state {
	case journal.ApprovalPending:
		c.Pending++
	case journal.ApprovalApproved:
		c.Approved++
	case journal.ApprovalRejected:
		c.Rejected++
	case journal.ApprovalExpired:
		c.Expired++
	}
}

// RankedName is a rule with the calls that it denied, or a tool with its failed calls.
type RankedName struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	Runs  int    `json:"runs"`
}

// Spender is what one user's runs used.
type Spender struct {
	User     string  `json:"user"`
	UserName string  `json:"user_name,omitempty"`
	Runs     int     `json:"runs"`
	Tokens   int     `json:"tokens"`
	Cost     float64 `json:"cost"`
}

// figuresBuilder accumulates Figures.
type figuresBuilder struct {
	figures                         Figures
	firstText, answer, approvalWait durationSample
}

// countRun updates all figures except the Durations.
func (f *Figures) countRun(run *runTree, usage journal.RunSpend) {
	f.Runs++
	if strings.HasSuffix(run.ID, "_1") { // an id ends in the run's number within its conversation
		f.Conversations++
	}
	if run.isAbandoned {
		f.Abandoned++
	}
	f.Outcomes.addOutcome(run.getOutcome())
	f.Feedback.addRating(run.Rating)
	f.Cost, f.InputTokens, f.OutputTokens = addCost(f.Cost, usage.Cost), f.InputTokens+usage.InputTokens, f.OutputTokens+usage.OutputTokens
	for _, approval := range run.Approvals {
		f.Approvals.addState(approval.State)
	}
}

func (b *figuresBuilder) addRun(run *runTree, usage journal.RunSpend) {
	b.figures.countRun(run, usage)
	b.firstText.addDuration(run.FirstTextMillis)
	if run.Status == journal.Completed {
		b.answer.addDuration(run.DurationMillis)
	}
	for _, approval := range run.Approvals {
		b.approvalWait.addDuration(approval.WaitMillis)
	}
}

func (b *figuresBuilder) buildFigures(day string) Figures {
	f := b.figures
	f.Day, f.FirstText, f.Answer, f.Approvals.Wait = day, b.firstText.summarizeSample(), b.answer.summarizeSample(), b.approvalWait.summarizeSample()
	return f
}

// ranking accumulates a RankedName for each name.
type ranking map[string]*RankedName

// addRun adds the counts of one run, which may repeat a name.
func (r ranking) addRun(counts []journal.NameCount) {
	for i, count := range counts {
		entry := getOrCreate(r, count.Name)
		entry.Name, entry.Count = count.Name, entry.Count+count.Count
		if !slices.ContainsFunc(counts[:i], func(earlier journal.NameCount) bool { return earlier.Name == count.Name }) {
			entry.Runs++
		}
	}
}

func (r ranking) listTop() []RankedName {
	return listTop(r, func(a, b *RankedName) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) }, func(name *RankedName) RankedName { return *name })
}

// listTop converts the first rankingLength of the sorted entries. Its result is never nil.
func listTop[Entry, Result any](entries map[string]*Entry, compare func(a, b *Entry) int, convert func(*Entry) Result) []Result {
	top, sorted := []Result{}, slices.SortedFunc(maps.Values(entries), compare)
	for _, entry := range sorted[:min(len(sorted), rankingLength)] {
		top = append(top, convert(entry))
	}
	return top
}

func getOrCreate[Key comparable, Value any](values map[Key]*Value, key Key) *Value {
	value := values[key]
	if value == nil {
		value = new(Value)
		values[key] = value
	}
	return value
}

// ReportOverview returns the Overview of the runs that f selects by their start.
func ReportOverview(ctx context.Context, store journal.Store, f Filter) (Overview, error) {
	type spenderBuilder struct {
		Spender
		displayName
	}
	var total figuresBuilder
	days, spenders, rules, tools := map[int64]*figuresBuilder{}, map[string]*spenderBuilder{}, ranking{}, ranking{}
	agents, variants := map[string]bool{}, map[string]bool{}
	err := f.scanRuns(ctx, store, func(run *runTree) {
		usage := run.sumSpending()
		total.figures.countRun(run, usage)
		getOrCreate(days, run.Created/microsPerDay).addRun(run, usage)
		rules.addRun(run.Denials)
		tools.addRun(run.ToolErrors)
		spender := getOrCreate(spenders, run.User)
		spender.User, spender.Runs = run.User, spender.Runs+1
		spender.Tokens, spender.Cost = spender.Tokens+usage.InputTokens+usage.OutputTokens, addCost(spender.Cost, usage.Cost)
		spender.addRun(run.RunSummary)
		if !agents[run.Agent] { // a read is faster than a write
			agents[run.Agent] = true
		}
		if run.Variant != "" && !variants[run.Variant] {
			variants[run.Variant] = true
		}
	})
	for _, day := range days {
		total.firstText, total.answer = append(total.firstText, day.firstText...), append(total.answer, day.answer...)
		total.approvalWait = append(total.approvalWait, day.approvalWait...)
	}
	overview := Overview{
		Total: total.buildFigures(""), Days: []Figures{}, DenyingRules: rules.listTop(), FailingTools: tools.listTop(),
		Agents: append([]string{}, slices.Sorted(maps.Keys(agents))...), Variants: append([]string{}, slices.Sorted(maps.Keys(variants))...),
	}
	overview.TopSpenders = listTop(spenders, func(a, b *spenderBuilder) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Tokens, a.Tokens), strings.Compare(a.User, b.User))
	}, func(b *spenderBuilder) Spender {
		b.UserName = b.name
		return b.Spender
	})
	for _, day := range slices.Sorted(maps.Keys(days)) {
		overview.Days = append(overview.Days, days[day].buildFigures(formatDay(day)))
	}
	return overview, err
}
