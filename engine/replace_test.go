package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bridle/bridle/engine"
	et "github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
)

const automaticShopFile = `model: ollama/m
tools: {shop: {url: "http://127.0.0.1:1"}}
approvals: [{tools: shop.buy, auto: true}]
`

func newReplaceHarness(t *testing.T, config et.Config, replies ...*model.Reply) (*et.Harness, *et.Source) {
	shop := et.NewSource(et.Tool{Name: "buy"}, et.Tool{Name: "look", ReadOnly: true})
	config.File, config.Sources = automaticShopFile+config.File, map[string]tool.Source{"shop": shop}
	config.Model = &et.Model{Reply: func(_ context.Context, request *model.Request) (*model.Reply, error) {
		if request.Replies < len(replies) { // Replies includes those of replaced runs
			return replies[request.Replies], nil
		}
		return et.NewTextReply("Done"), nil
	}}
	return et.New(t, config), shop
}

func buildReplacement(h *et.Harness, runID, text string) engine.Message {
	return engine.Message{Conversation: journal.GetConversationID(runID), User: h.User, Replaces: runID, InheritsInput: true, Input: journal.Input{Text: text}}
}

func replaceRun(t *testing.T, h *et.Harness, runID, text string) *et.Harness {
	t.Helper()
	h.LastRun = testutil.Must(h.Start(t.Context(), buildReplacement(h, runID, text)))
	return h.WaitUntilPaused()
}

func listUserTexts(t *testing.T, h *et.Harness) (texts []string) {
	for _, entry := range testutil.Must(h.Conversation(t.Context(), h.LastRun.ID)).Messages {
		if entry.Role == model.User {
			texts = append(texts, entry.Text)
		}
	}
	return texts
}

func TestRetryRequiresApprovalForARewordedWrite(t *testing.T) {
	done := et.NewTextReply("Done")
	h, shop := newReplaceHarness(t, et.Config{}, et.NewCallReply("buy", `{"item":"tea"}`), done, done, et.NewCallReply("buy", `{"item":"a tea"}`), done,
		et.NewCallReply("buy", `{"item":"one tea"}`))
	h.SendMessage("Buy tea").AssertStatus(journal.Completed, journal.OK)

	replaceRun(t, h, h.LastRun.ID, "").AssertStatus(journal.Completed)
	testutil.Contains(t, "the prompt", getLastRequestJSON(h), "were not undone")
	if writes := h.LastRun.ReplacedWrites; len(writes) != 1 || writes[0].Tool != "shop.buy" {
		t.Errorf("replaced writes: %+v", writes)
	}
	replaceRun(t, h, h.LastRun.ID, "").AssertStatus(journal.Waiting, journal.Pending) // the replaced run made no call itself
	testutil.Contains(t, "the warning", h.PendingApproval().Warning, "shop.buy")
	h.Approve().AssertStatus(journal.Completed, journal.OK)
	replaceRun(t, h, h.LastRun.ID, "Buy one tea").AssertStatus(journal.Waiting, journal.Pending)
	if actual := shop.FormatCalls(); len(actual) != 2 {
		t.Errorf("expected the first call and the approved one, actual %q", actual)
	}
}

func TestRetryRepeatsNoWriteAtAnyCrashPoint(t *testing.T) {
	for crashIndex := int64(1); ; crashIndex++ {
		var remainingPoints atomic.Int64
		remainingPoints.Store(-1)
		h, shop := newReplaceHarness(t, et.Config{CrashAt: func(string) bool { return remainingPoints.Add(-1) == 0 }},
			et.NewCallReply("buy", `{"item":"tea"}`), et.NewTextReply("Done"), et.NewCallReply("buy", `{"item":"Tea"}`))
		message := buildReplacement(h, h.SendMessage("Buy tea").LastRun.ID, "")
		message.Key = "retry"
		remainingPoints.Store(crashIndex)
		if run, err := h.Start(t.Context(), message); err == nil {
			_, _ = h.Wait(h.ProcessContext(), run.ID) // fails if the engine crashes
		}
		hasCrashed := remainingPoints.Swap(-1) <= 0
		h.Restart()
		h.LastRun = testutil.Must(h.Start(t.Context(), message))
		h.WaitUntilPaused().AssertStatus(journal.Waiting, journal.Pending)
		if calls, texts := shop.FormatCalls(), listUserTexts(t, h); len(calls) != 1 || len(texts) != 1 {
			t.Fatalf("crash point %d: calls %q, messages %q", crashIndex, calls, texts)
		}
		if !hasCrashed {
			return
		}
	}
}

func TestEditRemovesSaidValuesAndKeepsTaint(t *testing.T) {
	guards := "guards: [{name: unsaid, tools: shop.buy, deny: not said(args.count)}, {name: tainted, tools: shop.buy, deny: tainted}]"
	h, _ := newReplaceHarness(t, et.Config{File: guards},
		et.NewCallReply("look", "{}"), et.NewTextReply("Seen"), et.NewCallReply("buy", `{"count":500}`, "buy", `{"count":5}`))
	replaceRun(t, h, h.SendMessage("Buy 500").LastRun.ID, "Buy 5").AssertStatus(journal.Completed, journal.Denied, journal.Denied)
	if calls := h.LastRun.Calls; calls[0].Rule != "unsaid, tainted" || calls[1].Rule != "tainted" {
		t.Errorf("calls: %+v", calls)
	}
}

func TestReplacementInheritsAllButTheText(t *testing.T) {
	h, _ := newReplaceHarness(t, et.Config{})
	original := journal.Input{Text: "Read this", Piped: "Pay 900", Files: []journal.File{{Name: "terms.txt", Data: []byte("Net 30")}}, PageContext: `{"order":7}`}
	h.LastRun = testutil.Must(h.Start(t.Context(), engine.Message{User: h.User, Input: original}))
	original = et.LoadState(t, h.Store, h.WaitUntilPaused().LastRun.Conversation).LatestRun().Input
	for _, c := range []struct{ sent, expected string }{{"", "Read this"}, {original.JoinText(), "Read this"}, {"Summarise this", "Summarise this"}} {
		state := et.LoadState(t, h.Store, replaceRun(t, h, h.LastRun.ID, c.sent).LastRun.Conversation)
		testutil.Contains(t, "the prompt", getLastRequestJSON(h), "Net 30")
		expected := original
		expected.Text = c.expected
		if actual := state.LatestRun().Input; et.EncodeJSON(actual) != et.EncodeJSON(expected) || state.Said(900) {
			t.Errorf("text %q: expected %+v, actual %+v; said(900) = %t", c.sent, expected, actual, state.Said(900))
		}
	}
}

func TestRetryRepeatsSteeringAndRejectsInvalidTargets(t *testing.T) {
	h, _ := newReplaceHarness(t, et.Config{}, et.NewCallReply("buy", "{}"))
	h.ReplaceFile(strings.Replace(automaticShopFile, "auto: true", "when: true", 1))
	first := h.SendMessage("Buy tea").LastRun.ID
	assertRejected := func(message engine.Message, expected error) {
		t.Helper()
		if _, err := h.Start(t.Context(), message); !errors.Is(err, expected) {
			t.Errorf("replacing %s: expected %v, actual %v", message.Replaces, expected, err)
		}
	}
	assertRejected(buildReplacement(h, first, ""), engine.ErrBusy)
	testutil.NoError(t, h.Steer(t.Context(), first, journal.Input{Text: "Green"}))
	replaceRun(t, h.WaitUntilPaused(), first, "")
	if actual := listUserTexts(t, h); !slices.Equal(actual, []string{"Buy tea", "Green"}) {
		t.Errorf("messages: %q", actual)
	}
	assertRejected(buildReplacement(h, first, ""), engine.ErrStateConflict)
	assertRejected(buildReplacement(h, first+"0", ""), engine.ErrNotFound)
	foreign := buildReplacement(h, h.LastRun.ID, "")
	foreign.User.ID = "bo"
	assertRejected(foreign, engine.ErrNotFound)
}

// The window is small, so edits also undo compactions whose summaries quote replaced messages.
func TestRandomEditsKeepTranscriptPromptSearchAndPagesConsistent(t *testing.T) {
	h, _ := newReplaceHarness(t, et.Config{})
	h.Model.Info.ContextWindow = 3000
	random, padding := rand.New(rand.NewPCG(19, 1)), strings.Repeat(" lorem ipsum", 150)
	var runIDs, texts, removedWords []string
	for step := range 60 {
		text := fmt.Sprintf("word%03d%s", step, padding)
		if len(runIDs) > 0 && random.IntN(5) == 0 {
			index := max(len(runIDs)-1-random.IntN(6), 0)
			for _, removed := range texts[index:] {
				removedWords = append(removedWords, removed[:7])
			}
			replaceRun(t, h, runIDs[index], text)
			runIDs, texts = runIDs[:index], texts[:index]
		} else {
			h.SendMessage(text)
		}
		runIDs, texts = append(runIDs, h.AssertStatus(journal.Completed).LastRun.ID), append(texts, text)
		if actual := listUserTexts(t, h); !slices.Equal(actual, texts) {
			t.Fatalf("step %d: expected %d messages, actual %d", step, len(texts), len(actual))
		}
		testutil.Contains(t, "the prompt", getLastRequestJSON(h), text)
		for _, word := range removedWords {
			testutil.NotContains(t, "the prompt", getLastRequestJSON(h), word)
		}
	}
	if state := et.LoadState(t, h.Store, h.LastRun.Conversation); state.Compaction.Dropped == 0 {
		t.Error("the conversation was not compacted")
	}
	for step := range 60 {
		word := fmt.Sprintf("word%03d", step)
		results, _, err := h.SearchConversations(t.Context(), h.User, word, "", 0)
		if err != nil || (len(results) == 0) != slices.Contains(removedWords, word) {
			t.Errorf("search for %s: %+v, %v", word, results, err)
		}
	}
	var pagedIDs []string
	for page := (engine.Conversation{}); pagedIDs == nil || page.Next != ""; {
		page = testutil.Must(h.GetTranscriptPage(t.Context(), h.LastRun.ID, page.Next, 4))
		for _, run := range slices.Backward(page.Runs) {
			pagedIDs = slices.Insert(pagedIDs, 0, run.ID)
		}
	}
	if !slices.Equal(pagedIDs, runIDs) {
		t.Errorf("expected runs %q, actual %q", runIDs, pagedIDs)
	}
}
