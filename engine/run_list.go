package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/clip"
)

// ListedRun is a run as an operator's list shows it.
type ListedRun struct {
	Run
	Outcome           audit.Outcome `json:"outcome"`
	Input             string        `json:"input"`          // the start of the user's message
	UnknownWriteCount int           `json:"unknown_writes"` // includes those of its sub-agents
	IsAbandoned       bool          `json:"abandoned,omitempty"`
	IsDeleted         bool          `json:"deleted,omitempty"`       // or damaged, so its only calls are unknown writes
	FirstTextMillis   *int          `json:"first_text_ms,omitempty"` // see journal.RunMetrics
	DurationMillis    *int          `json:"duration_ms,omitempty"`
}

// RunPage is a page of runs.
type RunPage struct {
	Items []ListedRun `json:"items"`
	Next  *string     `json:"next"` // the cursor of the next page; nil on the last
	Total int         `json:"total"`
}

// ListRuns is audit.ListRuns, with what the journals of the page's runs add.
func (e *Engine) ListRuns(ctx context.Context, filter audit.Filter, page audit.Page) (RunPage, error) {
	const readConcurrency = 4 // overlaps database round trips
	summaries, next, total, err := audit.ListRuns(ctx, e.opts.Store, filter, page)
	if err != nil {
		return RunPage{}, err
	}
	result := RunPage{Items: make([]ListedRun, len(summaries)), Total: total}
	if next != "" {
		result.Next = &next
	}
	listOrphanedRuns := sync.OnceValues(func() ([]Run, error) { return e.listOrphanedRuns(ctx, filter.User) })
	var reads errgroup.Group
	reads.SetLimit(readConcurrency)
	for i, summary := range summaries {
		reads.Go(func() (err error) {
			result.Items[i], err = e.renderListedRun(ctx, summary, listOrphanedRuns)
			return err
		})
	}
	return result, reads.Wait()
}

func (e *Engine) renderListedRun(ctx context.Context, summary audit.ListedRun, listOrphanedRuns func() ([]Run, error)) (ListedRun, error) {
	const maxInputBytes = 200
	getMeasured := func(millis int) *int {
		if millis == journal.NotMeasured {
			return nil
		}
		return &millis
	}
	listed := ListedRun{
		Run: renderRunSummary(summary), UnknownWriteCount: summary.UnknownWrites, IsAbandoned: summary.IsAbandoned, IsDeleted: true,
		FirstTextMillis: getMeasured(summary.FirstTextMillis), DurationMillis: getMeasured(summary.DurationMillis),
	}
	err := e.conversations.WithLockedRun(ctx, summary.ID, func(l *conversation.Locked, run *journal.Run) error {
		if l.State().HasAuditRecord(journal.AuditRecord{ID: summary.ID, Created: listed.CreatedAt}) {
			listed.Run, listed.Input, listed.IsDeleted = l.RenderRun(run), clip.Truncate(run.Input.JoinText(), maxInputBytes), false
		}
		return nil
	})
	if errors.Is(err, journal.ErrUnavailable) || errors.Is(err, journal.ErrClosed) || ctx.Err() != nil {
		return listed, errors.Join(err, ctx.Err())
	} else if err != nil && !errors.Is(err, ErrNotFound) { // it must not fail the list
		e.opts.Logger.Error("cannot read a conversation", "conversation", listed.Conversation, "error", err)
	}
	listed.Outcome = audit.GetOutcome(listed.Status, summary.UnknownWrites)
	if !listed.IsDeleted || summary.UnknownWrites == 0 {
		return listed, nil
	}
	orphaned, err := listOrphanedRuns()
	if i := slices.IndexFunc(orphaned, func(run Run) bool { return run.ID == listed.ID && run.CreatedAt.Equal(listed.CreatedAt) }); i >= 0 {
		listed.Calls, listed.Error, listed.Persona = orphaned[i].Calls, orphaned[i].Error, orphaned[i].Persona
	}
	return listed, err
}

func renderRunSummary(summary audit.ListedRun) Run {
	run := Run{
		ID: summary.ID, Conversation: journal.GetConversationID(summary.ID), Agent: summary.Agent, AgentVersion: summary.AgentVersion,
		Model: summary.Model, Variant: summary.Variant, User: summary.User, UserName: summary.UserName, Workspace: summary.Workspace,
		Status: summary.Status, Feedback: journal.Feedback{Rating: summary.Rating},
		Usage:     Usage{InputTokens: summary.Usage.InputTokens, OutputTokens: summary.Usage.OutputTokens, Cost: summary.Usage.Cost},
		CreatedAt: time.UnixMicro(summary.Created).UTC(), UpdatedAt: time.UnixMicro(summary.Updated).UTC(),
		Calls: []Call{}, Approvals: []Approval{}, Questions: []Question{}, Connections: []Connection{},
	}
	if summary.ErrorCode != "" {
		run.Error = &journal.RunError{Code: summary.ErrorCode}
	}
	return run
}
