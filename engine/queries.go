package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Run returns a snapshot of a run.
func (e *Engine) Run(ctx context.Context, runID string) (rendered Run, err error) {
	err = e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		rendered = l.RenderRun(run)
		return nil
	})
	return rendered, err
}

// FindRunByKey returns the run that was started with this Message.Key in the
// conversation that contains id, or ErrNotFound.
func (e *Engine) FindRunByKey(ctx context.Context, id, key string) (rendered Run, err error) {
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		run := state.FindRunByKey(key)
		if run == nil {
			return apierror.NewNotFound(key)
		}
		rendered = e.renderer.RenderRun(state, run)
		return nil
	})
	return rendered, err
}

// Conversation is a transcript.
type Conversation struct {
	journal.Head
	Messages []TranscriptEntry `json:"messages"`
	Runs     []Run             `json:"runs"`
	Next     string            `json:"next,omitempty"` // the cursor of the preceding page
}

// RedactForUser returns the transcript without the error details that are for operators.
func (c Conversation) RedactForUser() Conversation {
	c.Runs, c.Messages = slices.Clone(c.Runs), slices.Clone(c.Messages)
	for i, run := range c.Runs {
		c.Runs[i] = run.RedactForUser()
	}
	for i, entry := range c.Messages {
		c.Messages[i] = entry.RedactForUser()
	}
	return c
}

// Conversation returns the transcript of the conversation that contains id.
func (e *Engine) Conversation(ctx context.Context, id string) (Conversation, error) {
	return e.GetTranscriptPage(ctx, id, "", 0)
}

// GetTranscriptPage is Conversation for the last limit runs (0 for all) before cursor, which is empty or a Conversation.Next.
func (e *Engine) GetTranscriptPage(ctx context.Context, id, cursor string, limit int) (transcript Conversation, err error) {
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		runs := state.Branch
		if cursor != "" {
			cursorRun := state.FindRun(cursor)
			if cursorRun == nil {
				return journal.ErrCursor
			}
			runs = cursorRun.Previous.ListBranch()
		}
		transcript = Conversation{Head: state.Head(), Runs: []Run{}}
		if limit > 0 && len(runs) > limit {
			runs = runs[len(runs)-limit:]
			transcript.Next = runs[0].ID
		}
		transcript.Messages = e.renderer.RenderTranscript(state, runs)
		for _, run := range runs {
			transcript.Runs = append(transcript.Runs, e.renderer.RenderRun(state, run))
		}
		return nil
	})
	return transcript, err
}

// Conversations lists the user's own, the most recently updated first. A page
// may be short and still have a next one.
func (e *Engine) Conversations(ctx context.Context, user spec.User, cursor string, limit int) (heads []journal.Head, nextCursor string, err error) {
	heads, nextCursor, err = e.opts.Store.List(ctx, journal.Query{User: user.ID, Cursor: cursor, Limit: limit})
	return slices.DeleteFunc(heads, func(h journal.Head) bool {
		return h.Parent != "" || h.User != user.ID || !isWorkspaceMember(user, h.Workspace)
	}), nextCursor, err
}

// Runs lists the latest runs of the conversations that query selects, newest first.
// A run of a deleted conversation is included while it has an unknown write.
func (e *Engine) Runs(ctx context.Context, query journal.Query) (runs []Run, err error) {
	_, err = e.scanConversations(ctx, query, func(h journal.Head) bool { return h.Parent == "" }, func(l *conversation.Locked) {
		for _, run := range l.State().Runs {
			if !query.Unfinished || run.Status.Unfinished() {
				runs = append(runs, l.RenderRun(run))
			}
		}
	})
	if err == nil && !query.Unfinished {
		var orphaned []Run
		orphaned, err = e.listOrphanedRuns(ctx, query.User)
		runs = append(runs, orphaned...)
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	if query.Limit > 0 {
		runs = runs[:min(len(runs), query.Limit)]
	}
	return runs, err
}

// ListWrittenTools returns the sorted names of the tools with a sent or pending write
// in the conversation that contains id, and those of State.ListToolsWithDuplicateRisk. Pass them as
// Input.RepeatedTools when regenerating a reply.
func (e *Engine) ListWrittenTools(ctx context.Context, id string) (tools []string, err error) {
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		tools = state.ListToolsWithDuplicateRisk()
		for _, run := range state.Runs {
			for _, call := range e.renderer.RenderRun(state, run).Writes() {
				tools = append(tools, call.Tool)
			}
		}
		return nil
	})
	slices.Sort(tools)
	return slices.Compact(tools), err
}

// scanConversations visits those of a page of conversations that isSelected accepts.
// One that cannot be read is logged and skipped, so that it does not fail the others.
func (e *Engine) scanConversations(ctx context.Context, query journal.Query, isSelected func(journal.Head) bool, visit func(*conversation.Locked)) (nextCursor string, err error) {
	heads, nextCursor, err := e.opts.Store.List(ctx, query)
	for _, head := range heads {
		if !isSelected(head) {
			continue
		}
		err := e.conversations.UpdateWithRetry(ctx, head.ID, func(l *conversation.Locked) error {
			visit(l)
			return nil
		})
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			e.opts.Logger.Error("cannot read a conversation", "conversation", head.ID, "error", err)
		}
	}
	return nextCursor, err
}
