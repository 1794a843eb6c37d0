package engine

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/chatsearch"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// maxConcurrentSearchReads bounds the journals that one search reads at a time.
const maxConcurrentSearchReads = 4

// SearchResult is a conversation that matches a query. Match is zero if only its title does.
type SearchResult struct {
	journal.Head
	Match chatsearch.Match `json:"match,omitzero"`
}

// SearchConversations is Conversations, restricted to those whose title and messages together contain
// every word and quoted phrase of text, ignoring case and diacritics. Empty text matches all.
func (e *Engine) SearchConversations(ctx context.Context, user spec.User, text, cursor string, limit int) (results []SearchResult, nextCursor string, err error) {
	query, err := chatsearch.ParseQuery(text)
	if err != nil {
		return nil, "", apierror.Newf(ErrInvalid, "%v", err)
	}
	for {
		heads, nextCursor, err := e.Conversations(ctx, user, cursor, limit)
		if err != nil {
			return nil, "", err
		}
		matches, err := e.matchConversations(ctx, heads, query)
		if err != nil {
			return nil, "", err
		}
		if limit > 0 && len(results)+len(matches) > limit { // a cursor cannot point into a page of the store
			return results, cursor, nil
		}
		results, cursor = append(results, matches...), nextCursor
		if cursor == "" || len(results) == limit || len(query) == 0 {
			return results, cursor, nil
		}
	}
}

// matchConversations skips a conversation that is damaged or has just been deleted.
func (e *Engine) matchConversations(ctx context.Context, heads []journal.Head, query chatsearch.Query) ([]SearchResult, error) {
	results := make([]SearchResult, len(heads))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentSearchReads)
	for i, head := range heads {
		if len(query) == 0 {
			results[i].Head = head
			continue
		}
		group.Go(func() error {
			match, isMatch, err := e.searcher.MatchConversation(ctx, head, query)
			if isMatch {
				results[i] = SearchResult{head, match}
			}
			if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
				return ctx.Err()
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(results, func(result SearchResult) bool { return result.ID == "" }), err
}
