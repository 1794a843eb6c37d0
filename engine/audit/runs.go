package audit

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/bridle/bridle/engine/journal"
)

// RunOrders are the values of Page.Sort. All are descending, and the first is the default.
var RunOrders = []string{"newest", "cost", "duration", "first_text", "approval_wait"}

// Page selects a page of runs.
type Page struct {
	Sort   string
	Cursor string
	Limit  int // 0: all
}

// Validate fails if Sort is unknown. Its error starts with the name of the parameter.
func (p Page) Validate() error { return checkChoice("sort", p.Sort, RunOrders) }

// ListedRun is a run that a user started. UnknownWrites includes those of its sub-agents.
type ListedRun struct {
	*journal.RunSummary
	Usage       journal.RunSpend // includes its sub-agents
	IsAbandoned bool

	position runPosition
}

// runPosition is the sort key of a run, and the content of a cursor.
type runPosition struct {
	value   float64
	created int64
	id      string
}

// comparePositions orders positions descending. An id ends in a counter, so a longer one is later.
func comparePositions(a, b runPosition) int {
	if order := cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(b.created, a.created)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(len(b.id), len(a.id)), cmp.Compare(b.id, a.id))
}

func (p runPosition) encodeCursor() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%g %d %q", p.value, p.created, p.id))
}

func decodeCursor(cursor string) (p runPosition, err error) {
	text, _ := base64.RawURLEncoding.DecodeString(cursor) // an error leaves text incomplete
	if _, err := fmt.Sscanf(string(text), "%g %d %q", &p.value, &p.created, &p.id); err != nil {
		return p, journal.ErrCursor
	}
	return p, nil
}

func (t *runTree) getPosition(order string) runPosition {
	position := runPosition{created: t.Created, id: t.ID}
	switch order {
	case "cost":
		position.value = t.sumSpending().Cost
	case "duration":
		position.value = float64(t.DurationMillis)
	case "first_text":
		position.value = float64(t.FirstTextMillis)
	case "approval_wait":
		position.value = journal.NotMeasured
		for _, approval := range t.Approvals {
			position.value = max(position.value, float64(approval.WaitMillis))
		}
	}
	return position
}

// ListRuns returns a page of the runs that f selects by their start, the cursor of
// the next page, which is empty after the last, and the number of runs on all pages.
func ListRuns(ctx context.Context, store journal.Store, f Filter, page Page) (runs []ListedRun, next string, total int, err error) {
	var cursor, last *runPosition // the exclusive bounds of the page, as far as they are known
	if page.Cursor != "" {
		position, err := decodeCursor(page.Cursor)
		if err != nil {
			return nil, "", 0, err
		}
		cursor = &position
	}
	sortAndTruncate := func() {
		slices.SortFunc(runs, func(a, b ListedRun) int { return comparePositions(a.position, b.position) })
		if page.Limit > 0 && len(runs) > page.Limit {
			runs, last = runs[:page.Limit], new(runs[page.Limit-1].position)
		}
	}
	err = f.scanRuns(ctx, store, func(run *runTree) {
		total++
		position := run.getPosition(page.Sort)
		if cursor != nil && comparePositions(position, *cursor) <= 0 || last != nil && comparePositions(position, *last) > 0 {
			return
		}
		runs = append(runs, ListedRun{run.Clone(), run.sumSpending(), run.isAbandoned, position})
		if page.Limit > 0 && len(runs)/2 > page.Limit {
			sortAndTruncate()
		}
	})
	if sortAndTruncate(); last != nil {
		next = last.encodeCursor()
	}
	return runs, next, total, err
}
