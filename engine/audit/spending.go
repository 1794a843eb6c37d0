package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
)

// Group is the key of a Row. Fields that are not in the Grouping are empty.
type Group struct {
	Day       string `json:"day,omitempty"` // in UTC
	Agent     string `json:"agent,omitempty"`
	User      string `json:"user,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	Model     string `json:"model,omitempty"`
	Variant   string `json:"variant,omitempty"`
}

// groupFields are the names of the fields of Group, in order.
var groupFields = [...]string{"day", "agent", "user", "workspace", "model", "variant"}

const userFieldIndex = 2 // in groupFields

func (g *Group) listFields() [len(groupFields)]string {
	return [...]string{g.Day, g.Agent, g.User, g.Workspace, g.Model, g.Variant}
}

// GetField returns the field with a name from a Grouping.
func (g *Group) GetField(name string) string {
	return g.listFields()[slices.Index(groupFields[:], name)]
}

// Row is what a group spent.
type Row struct {
	Group
	UserName     string  `json:"user_name,omitempty"` // of Group.User
	Runs         int     `json:"runs"`                // that users started
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Cost         float64 `json:"cost"`
	Estimated    bool    `json:"estimated,omitempty"`
}

// Report is rows of spending, and the conversations that could not be counted.
type Report struct {
	Items   []Row    `json:"items"` // by cost and then tokens, descending
	Total   Row      `json:"total"`
	Damaged []string `json:"damaged,omitempty"`
}

// Grouping names fields of Group.
type Grouping []string

// ParseGrouping parses comma-separated field names. The default is day, agent and user.
func ParseGrouping(text string) (Grouping, error) {
	by := strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
	for _, name := range by {
		if !slices.Contains(groupFields[:], name) {
			return nil, fmt.Errorf("by: unknown field %.40q: expected one of %s", name, strings.Join(groupFields[:], ", "))
		}
	}
	if len(by) == 0 {
		by = []string{"day", "agent", "user"}
	}
	return by, nil
}

// Sort reorders Items by the fields of by if order is "group". "cost" and "" keep their order.
func (r Report) Sort(order string, by Grouping) error {
	if order == "group" {
		slices.SortFunc(r.Items, func(a, b Row) int { return by.compareGroups(&a.Group, &b.Group) })
	}
	return checkChoice("sort", order, []string{"cost", "group"})
}

func (by Grouping) compareGroups(a, b *Group) int {
	for _, name := range by {
		if order := strings.Compare(a.GetField(name), b.GetField(name)); order != 0 {
			return order
		}
	}
	return 0
}

// spendingBuilder accumulates a Report.
type spendingBuilder struct {
	rows      map[Group]map[*spendingUser]*Row // by a Group without its User, and then by the user
	damaged   []string
	period    period
	isGrouped [len(groupFields)]bool
	users     map[string]*spendingUser
	allUsers  spendingUser // replaces each user in rows, unless the Grouping has "user"
	days      map[int64]string
}

// spendingUser caches the row of a user's latest amount, which their next one usually shares.
type spendingUser struct {
	displayName
	id   string
	rank int // among all users, by id
	row  *Row
	key  spendingKey
}

// spendingKey is what determines the Group of one user's amount.
type spendingKey struct {
	day                              int64
	agent, workspace, model, variant string
}

func (b *spendingBuilder) getRow(user *spendingUser, key spendingKey) *Row {
	if b.days[key.day] == "" {
		b.days[key.day] = formatDay(key.day)
	}
	group := Group{b.days[key.day], key.agent, "", key.workspace, key.model, key.variant}
	for i, field := range [len(groupFields)]*string{&group.Day, &group.Agent, &group.User, &group.Workspace, &group.Model, &group.Variant} {
		if !b.isGrouped[i] {
			*field = ""
		}
	}
	if !b.isGrouped[userFieldIndex] {
		user = &b.allUsers
	}
	rowsByUser := b.rows[group]
	if rowsByUser == nil {
		rowsByUser = map[*spendingUser]*Row{}
		b.rows[group] = rowsByUser
	}
	return getOrCreate(rowsByUser, user)
}

func (b *spendingBuilder) addRun(run *journal.RunSummary, variant string) {
	if run.IsDamaged {
		if run.Updated >= b.period.since && run.Created < b.period.until {
			b.damaged = append(b.damaged, journal.GetConversationID(run.ID))
		}
		return
	}
	user := getOrCreate(b.users, run.User)
	user.addRun(run)
	if key := &user.key; key.agent != run.Agent || key.workspace != run.Workspace || key.variant != variant {
		key.agent, key.workspace, key.variant, user.row = run.Agent, run.Workspace, variant, nil
	}
	if run.Root == "" && b.period.includesTime(run.Created) {
		b.selectRow(user, run.Created, run.Model).Runs++
	}
	for i := range run.Spending {
		if spend := &run.Spending[i]; b.period.includesTime(spend.At) {
			b.selectRow(user, spend.At, spend.Model).addUsage(spend.InputTokens, spend.OutputTokens, spend.Cost, spend.Estimated)
		}
	}
}

// selectRow sets the day and the model of user.key, and returns that key's row.
func (b *spendingBuilder) selectRow(user *spendingUser, micros int64, model string) *Row {
	if day := micros / microsPerDay; user.row == nil || day != user.key.day || model != user.key.model {
		user.key.day, user.key.model = day, model
		user.row = b.getRow(user, user.key)
	}
	return user.row
}

// rankedRow is a Row with its sort key, which is faster to compare than the row's strings.
type rankedRow struct {
	cost                        float64
	tokens, groupRank, userRank int
	row                         *Row
}

func (b *spendingBuilder) buildReport() Report {
	for rank, id := range slices.Sorted(maps.Keys(b.users)) {
		b.users[id].id, b.users[id].rank = id, rank
	}
	rowCount := 0
	for _, rowsByUser := range b.rows {
		rowCount += len(rowsByUser)
	}
	rows := make([]rankedRow, 0, rowCount)
	for groupRank, group := range slices.SortedFunc(maps.Keys(b.rows), func(a, b Group) int { return Grouping(groupFields[:]).compareGroups(&a, &b) }) {
		for user, row := range b.rows[group] {
			row.Group, row.UserName = group, user.name
			row.User = user.id
			rows = append(rows, rankedRow{row.Cost, row.InputTokens + row.OutputTokens, groupRank, user.rank, row})
		}
	}
	slices.SortFunc(rows, func(a, b rankedRow) int {
		if a.cost != b.cost {
			return cmp.Compare(b.cost, a.cost)
		}
		return cmp.Or(b.tokens-a.tokens, a.groupRank-b.groupRank, a.userRank-b.userRank)
	})
	report := Report{Items: make([]Row, len(rows)), Damaged: slices.Compact(slices.Sorted(slices.Values(b.damaged)))}
	for i, ranked := range rows {
		row := ranked.row
		report.Items[i] = *row
		report.Total.Runs += row.Runs
		report.Total.addUsage(row.InputTokens, row.OutputTokens, row.Cost, row.Estimated)
	}
	return report
}

// ReportSpending sums the model calls in the run index. Each counts once, on its own day,
// for the agent or sub-agent that made it, and for the variant of the top-level run.
func ReportSpending(ctx context.Context, store journal.Store, f Filter, by Grouping) (Report, error) {
	b := spendingBuilder{period: f.getPeriod(), rows: map[Group]map[*spendingUser]*Row{}, days: map[int64]string{}, users: map[string]*spendingUser{}}
	for i, name := range groupFields {
		b.isGrouped[i] = slices.Contains(by, name)
	}
	err := f.scanRunTrees(ctx, store, func(tree *runTree) {
		if f.matchesAgent(tree.Agent) {
			b.addRun(tree.RunSummary, tree.Variant)
		}
		for _, run := range tree.subagentRuns {
			if f.matchesAgent(run.Agent) {
				b.addRun(run, tree.Variant)
			}
		}
	})
	return b.buildReport(), err
}

func (r *Row) addUsage(inputTokens, outputTokens int, cost float64, isEstimated bool) {
	r.InputTokens += inputTokens
	r.OutputTokens += outputTokens
	r.Cost = addCost(r.Cost, cost)
	r.Estimated = r.Estimated || isEstimated
}
