package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
)

// Delete erases a conversation and those of its sub-agents, after cancelling its
// run. A damaged one can be erased too. Their audit records stay.
func (e *Engine) Delete(ctx context.Context, id string) error {
	return e.deleteConversation(ctx, id, "", time.Time{})
}

// Expire is Delete, but fails with ErrBusy if the conversation has an
// unfinished run, or was updated after idleSince.
func (e *Engine) Expire(ctx context.Context, id string, idleSince time.Time) error {
	return e.deleteConversation(ctx, id, "", idleSince)
}

// deleteConversation fails with ErrNotFound unless the conversation's parent is parentID.
func (e *Engine) deleteConversation(ctx context.Context, id, parentID string, idleSince time.Time) error {
	defer e.searcher.Evict(id)
	deletedChildCount := 0
	err := e.conversations.UpdateWithRetry(ctx, id, func(l *conversation.Locked) error {
		if l.ID() != id || l.State().Parent != parentID {
			return apierror.NewNotFound(id)
		}
		if head := l.State().Head(); !idleSince.IsZero() && (head.Status.Unfinished() || head.Updated.After(idleSince)) {
			return apierror.Newf(ErrBusy, "%s is in use", id)
		}
		if err := e.cancelAndAwaitRun(ctx, l); err != nil {
			return err
		}
		if deletedChildCount == len(l.State().Children) {
			return l.Delete(ctx)
		}
		childID := l.State().Children[deletedChildCount]
		deletedChildCount++
		// A sub-agent's conversation must not be locked after its parent's.
		err := l.WithoutLock(func() error { return e.deleteConversation(ctx, childID, id, time.Time{}) })
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		return conversation.ErrStaleState
	})
	if errors.Is(err, journal.ErrDamaged) && id == journal.GetConversationID(id) {
		return e.deleteDamagedConversation(ctx, id)
	}
	return err
}

// cancelAndAwaitRun returns nil once the conversation has no unfinished run, detached call or driver.
func (e *Engine) cancelAndAwaitRun(ctx context.Context, l *conversation.Locked) error {
	for run := l.State().LatestRun(); run != nil && (l.State().Head().Status.Unfinished() || l.HasWriter()); run = l.State().LatestRun() {
		if run.Status.Unfinished() && !run.IsCancelRequested {
			return cmp.Or(e.scheduler.AppendAndResumeRun(l, &journal.CancelRequested{}), conversation.ErrStaleState)
		}
		if !run.Status.Unfinished() && len(l.State().DetachedCalls()) > 0 {
			return cmp.Or(e.scheduler.AppendAndResumeRun(l, l.State().BuildCancelEvents()...), conversation.ErrStaleState)
		}
		if !l.HasWriter() {
			e.scheduler.EnsureDriverRunning(l)
		}
		if err := l.WaitForChange(ctx); err != nil {
			return err
		}
		if err := l.DriverErr(); err != nil {
			return err
		}
	}
	return nil
}

// deleteDamagedConversation finds the sub-agents by their heads, since the journal cannot be read.
func (e *Engine) deleteDamagedConversation(ctx context.Context, id string) error {
	heads, _, err := e.opts.Store.List(ctx, journal.Query{})
	for _, head := range heads {
		if head.Parent == id && err == nil {
			err = e.deleteConversation(ctx, head.ID, id, time.Time{})
		}
	}
	if err != nil {
		return err
	}
	return e.conversations.WithLock(id, func(l *conversation.Locked) error { return l.Delete(ctx) })
}
