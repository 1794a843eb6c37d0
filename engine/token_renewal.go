package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/internal/bearer"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

const (
	maxTokenScans = 10_000
	// tokenScanTTL bounds how long a scan is trusted when other processes share the store.
	tokenScanTTL = time.Second
)

// tokenScan records that a token was offered to all unfinished runs of a user.
type tokenScan struct {
	tokenHash [sha256.Size]byte
	at        time.Time
}

// RenewTokens offers token, which the caller has verified as user's own, to each
// unfinished run of that user. A run that waits for a token resumes. It is cheap
// to call for every request.
func (e *Engine) RenewTokens(ctx context.Context, user spec.User, token string) error {
	scan := tokenScan{sha256.Sum256([]byte(token)), time.Now()}
	last, _ := e.tokenScans.Get(user.ID)
	if user.ID == "" || token == "" || last.tokenHash == scan.tokenHash && (!e.conversations.IsShared() || time.Since(last.at) < tokenScanTTL) {
		return nil
	}
	e.tokenScans.Add(user.ID, scan)
	heads, _, err := e.opts.Store.List(ctx, journal.Query{User: user.ID, Unfinished: true})
	for _, head := range heads {
		if head.Parent == "" {
			err = errors.Join(err, e.RenewToken(ctx, head.ID, user, token))
		}
	}
	if err != nil {
		e.tokenScans.Remove(user.ID)
	}
	return err
}

// RenewToken is RenewTokens for the conversation that contains id, and its
// sub-agents. It does nothing unless user owns that conversation.
func (e *Engine) RenewToken(ctx context.Context, id string, user spec.User, token string) error {
	var children []string
	renewInConversation := func(l *conversation.Locked) error {
		run := l.State().LatestRun()
		switch {
		case run == nil || !isOwner(l.State(), user) || !bearer.ShouldReplace(l.State(), token):
			return nil
		case run.TokenState.Awaited:
			return e.scheduler.AppendAndResumeRun(l, &journal.TokenRenewed{Token: token})
		}
		return l.AppendIfUnchanged(nil, &journal.TokenRenewed{Token: token})
	}
	err := e.conversations.UpdateWithRetry(ctx, id, func(l *conversation.Locked) error {
		if run := l.State().LatestRun(); run != nil && isOwner(l.State(), user) {
			for _, call := range slices.Concat(l.State().DetachedCalls(), run.PendingCalls()) {
				if call.Delegation != nil {
					children = append(children, call.Delegation.Conversation)
				}
			}
		}
		if len(children) > 0 {
			return nil
		}
		return renewInConversation(l)
	})
	if len(children) > 0 { // they go first, or the parent would resume and find them still waiting
		for _, child := range children {
			err = errors.Join(err, e.RenewToken(ctx, child, user, token))
		}
		err = errors.Join(err, e.conversations.UpdateWithRetry(ctx, id, renewInConversation))
	}
	if errors.Is(err, ErrNotFound) { // deleted, or a sub-agent that has not started
		return nil
	}
	return err
}
