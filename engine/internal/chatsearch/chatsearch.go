// Package chatsearch finds text in conversations. It stores nothing: it decrypts
// journals on demand, and caches their messages in memory.
package chatsearch

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bridle/bridle/engine/journal"
)

const (
	maxCacheBytes      = 64 << 20
	entryOverheadBytes = 100 // estimated, for each conversation and each message
)

// Match is an excerpt of the message that best matches a query.
type Match struct {
	Run  string `json:"run"`
	Text string `json:"text"`
}

type message struct {
	journal.MessageText
	folded string // foldText(Text)
}

type cacheEntry struct {
	run       string // with updated, the version of the head that messages belong to
	updated   time.Time
	messages  []message
	byteCount int
}

// Searcher matches the conversations of a store. It is safe for concurrent use.
type Searcher struct {
	store journal.Store

	mu        sync.Mutex
	cache     *simplelru.LRU[string, cacheEntry]
	byteCount int
}

// New returns a Searcher with an empty cache.
func New(store journal.Store) *Searcher {
	s := &Searcher{store: store}
	s.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ string, entry cacheEntry) { s.byteCount -= entry.byteCount })
	return s
}

// MatchConversation reports whether every term of query occurs in the title or in a
// message. match is the latest message with the most terms, or zero if none has any.
func (s *Searcher) MatchConversation(ctx context.Context, head journal.Head, query Query) (match Match, isMatch bool, err error) {
	messages, err := s.loadMessages(ctx, head)
	if err != nil {
		return match, false, err
	}
	foundTerms := query.findTerms(foldText(normalizeText(head.Title)))
	var best message
	var bestTerms termSet
	for _, candidate := range slices.Backward(messages) {
		terms := query.findTerms(candidate.folded)
		foundTerms |= terms
		if terms.countTerms() > bestTerms.countTerms() {
			best, bestTerms = candidate, terms
		}
		if bestTerms.countTerms() == len(query) {
			break
		}
	}
	isMatch = foundTerms.countTerms() == len(query)
	if isMatch && bestTerms != 0 {
		match = Match{best.Run, query.buildExcerpt(best.Text, best.folded)}
	}
	return match, isMatch, nil
}

// Evict removes a conversation from the cache.
func (s *Searcher) Evict(conversationID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.Remove(conversationID)
}

func (s *Searcher) loadMessages(ctx context.Context, head journal.Head) ([]message, error) {
	s.mu.Lock()
	entry, ok := s.cache.Get(head.ID)
	s.mu.Unlock()
	if ok && entry.run == head.Run && entry.updated.Equal(head.Updated) {
		return entry.messages, nil
	}
	events, err := s.store.Read(ctx, head.ID, 0)
	if err != nil {
		return nil, err
	}
	texts, err := journal.ExtractMessageTexts(head.ID, events)
	if err != nil {
		return nil, err
	}
	entry = cacheEntry{head.Run, head.Updated, make([]message, len(texts)), entryOverheadBytes}
	for i, text := range texts {
		text.Text = normalizeText(text.Text)
		entry.messages[i] = message{text, foldText(text.Text)}
		entry.byteCount += 2*len(text.Text) + entryOverheadBytes
	}
	if !head.Status.Unfinished() { // two commits of an unfinished run can have the same time
		s.storeEntry(head.ID, entry)
	}
	return entry.messages, nil
}

func (s *Searcher) storeEntry(conversationID string, entry cacheEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.Remove(conversationID) // Add does not call the eviction callback for a value that it replaces
	s.cache.Add(conversationID, entry)
	for s.byteCount += entry.byteCount; s.byteCount > maxCacheBytes; {
		s.cache.RemoveOldest()
	}
}
