package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine"
	et "github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestSearchMatchesTitlesAndMessagesOfTheUser(t *testing.T) {
	h, _ := newReplaceHarness(t, et.Config{}, et.NewCallReply("look", `{"code":"argument"}`), et.NewTextReply("The Cafe\u0301 opens at\nnine. 東京タワー ΟΔΟΣ"))
	h.SendMessage("When does it open?")
	assertExcerpt := func(user spec.User, query, expected string) {
		t.Helper()
		results, _, err := h.SearchConversations(t.Context(), user, query, "", 10)
		actual := "no result"
		if len(results) > 0 {
			actual = results[0].Match.Text
		}
		if err != nil || !strings.Contains(actual, expected) {
			t.Errorf("query %q: expected %q, actual %q, error %v", query, expected, actual, err)
		}
	}
	for query, expected := range map[string]string{
		"cafe": "The Café opens", "CAFÉ when": "Café", `"at nine"`: "at nine", "東京": "東京タワー", "οδος": "ΟΔΟΣ", "οδ": "…",
		`"nine at"`: "no result", "cafe closed": "no result", "argument": "no result", "ダワー": "no result", "holiday": "no result", ".*": "no result",
	} {
		assertExcerpt(h.User, query, expected)
	}
	assertExcerpt(spec.User{ID: "bo"}, "cafe", "no result")

	before := testutil.Must(h.Conversation(t.Context(), h.LastRun.ID)).Head
	if head := testutil.Must(h.Rename(t.Context(), before.ID, " Holiday\nplans ")); head.Title != "Holiday plans" || !head.Updated.Equal(before.Updated) {
		t.Errorf("head after renaming: %+v", head)
	}
	assertExcerpt(h.User, "holiday cafe", "Café")
	h.SendMessage("And on Sunday?")
	assertExcerpt(h.User, "sunday", "And on Sunday?")
	testutil.NoError(t, h.Delete(t.Context(), before.ID))
	assertExcerpt(h.User, "cafe", "no result")
	if _, _, err := h.SearchConversations(t.Context(), h.User, strings.Repeat("a ", 65), "", 10); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("65 terms: %v", err)
	}
}

// storeRandomConversations stores conversations of turnCount runs, each with a tool result of 2 KB and a reply of 100 words.
func storeRandomConversations(t testing.TB, store journal.Store, user spec.User, conversationCount, turnCount int) {
	random := rand.New(rand.NewPCG(19, 2))
	buildText := func(wordCount int) (text string) {
		for range wordCount {
			text += fmt.Sprintf("w%04d ", random.IntN(10_000))
		}
		return text
	}
	for range conversationCount {
		state, _ := journal.Fold(nil)
		var commit journal.Commit
		appendEvents := func(events ...journal.Event) {
			for _, event := range events {
				record := journal.Record{At: journal.Now(), Event: event}
				testutil.NoError(t, state.Apply(record))
				commit.Events = append(commit.Events, testutil.Must(journal.Encode(record)))
			}
		}
		appendEvents(&journal.ConversationOpened{ID: journal.NewID(journal.Now()), User: user})
		for range turnCount {
			callID := state.NextCallID(0)
			appendEvents(
				&journal.RunStarted{User: user, Input: journal.Input{Text: buildText(15)}},
				&journal.ModelReplied{Parts: []model.Part{{Call: &model.Call{ID: callID, Name: "look", Args: "{}"}}}, Tools: []string{"shop.look"}},
				&journal.CallStarted{Call: callID, Args: []byte("{}")},
				&journal.CallFinished{Call: callID, Status: journal.OK, Result: journal.Result{Text: strings.Repeat("x", 2000)}},
				&journal.ModelReplied{Parts: []model.Part{{Text: buildText(100)}}},
				&journal.RunFinished{Status: journal.Completed})
		}
		commit.Head = state.Head()
		testutil.NoError(t, store.Append(t.Context(), commit))
	}
}

func TestSearchPagesHaveEveryResultOnce(t *testing.T) {
	store, user := et.NewStore(t), spec.User{ID: "ana"}
	storeRandomConversations(t, store, user, 40, 1)
	searcher := engine.New(engine.Options{Store: store})
	expected, _, err := searcher.SearchConversations(t.Context(), user, "w001", "", 0)
	if err != nil || len(expected) < 2 || len(expected) == 40 {
		t.Fatalf("%d results, error %v", len(expected), err)
	}
	for limit := 1; limit < 10; limit++ {
		var actual, page []engine.SearchResult
		for cursor := ""; actual == nil || cursor != ""; actual = append(actual, page...) {
			if page, cursor, err = searcher.SearchConversations(t.Context(), user, "w001", cursor, limit); err != nil || len(page) > limit {
				t.Fatalf("limit %d: %d results, error %v", limit, len(page), err)
			}
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("limit %d: expected %d results, actual %d", limit, len(expected), len(actual))
		}
	}
}

// BenchmarkSearch searches for a word that no conversation has, which reads all of them.
func BenchmarkSearch(b *testing.B) {
	for _, conversationCount := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(conversationCount), func(b *testing.B) {
			store, user := et.NewStore(b), spec.User{ID: "ana"}
			storeRandomConversations(b, store, user, conversationCount, 10)
			var searcher *engine.Engine
			for _, cacheState := range []string{"cold", "warm"} {
				b.Run(cacheState, func(b *testing.B) {
					for b.Loop() {
						if cacheState == "cold" || searcher == nil {
							searcher = engine.New(engine.Options{Store: store})
						}
						_, _, err := searcher.SearchConversations(b.Context(), user, "w12345", "", 50)
						testutil.NoError(b, err)
					}
				})
			}
		})
	}
}
