package enginetest

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
)

// LoadState reads a stored journal, and fails the test if it violates an invariant.
func LoadState(t testing.TB, store journal.Store, conversation string) *journal.State {
	t.Helper()
	state, err := journal.Load(context.Background(), store, conversation)
	testutil.NoError(t, err)
	return state
}

func (h *Harness) checkJournals() {
	ctx := context.Background()
	heads, _, err := h.Store.List(ctx, journal.Query{})
	testutil.NoError(h.t, err)
	uncached := engine.New(engine.Options{Store: h.Store, ConnectURL: buildConnectURL})
	for _, head := range heads {
		if folded := LoadState(h.t, h.Store, head.ID).Head(); EncodeJSON(folded) != EncodeJSON(head) {
			h.t.Errorf("the index has %s, but the journal folds to %s", EncodeJSON(head), EncodeJSON(folded))
		}
		h.checkAuditIndex(head.ID)
		stored, err := uncached.Conversation(ctx, head.ID)
		testutil.NoError(h.t, err)
		reported, err := h.Conversation(ctx, head.ID)
		testutil.NoError(h.t, err)
		if EncodeJSON(reported) != EncodeJSON(stored) {
			h.t.Errorf("the engine reported\n%s\nbut the store has\n%s", EncodeJSON(reported), EncodeJSON(stored))
		}
		for _, run := range stored.Runs {
			h.checkTimeline(uncached, run)
		}
	}
}

// checkAuditIndex compares the records that commits wrote incrementally with
// those derived from the whole journal.
func (h *Harness) checkAuditIndex(conversation string) {
	stored := map[journal.AuditKind][]string{}
	for _, expected := range LoadState(h.t, h.Store, conversation).AuditChanges(0) {
		if stored[expected.Kind] == nil {
			records, _, err := h.Store.ListAudit(context.Background(), journal.AuditQuery{Kind: expected.Kind, Conversation: conversation})
			testutil.NoError(h.t, err)
			for _, record := range records {
				stored[expected.Kind] = append(stored[expected.Kind], EncodeJSON(record))
			}
		}
		if !slices.Contains(stored[expected.Kind], EncodeJSON(expected)) {
			h.t.Errorf("the audit index has\n%s\nexpected it to contain\n%s", stored[expected.Kind], EncodeJSON(expected))
		}
	}
}

func buildConnectURL(_, source, _ string) string { return "https://bridle.example/connect/" + source }

func (h *Harness) checkPairing() {
	for _, m := range append(slices.Collect(maps.Values(h.Models)), h.Model) {
		for _, req := range m.Requests() {
			if !hasPairedResults(req.Messages) {
				h.t.Errorf("calls and results do not pair up in %s", EncodeJSON(req.Messages))
			}
		}
	}
}

// hasPairedResults reports whether each call has a unique id and one result, in the next message.
func hasPairedResults(messages []model.Message) bool {
	seen := map[string]bool{"": true}
	var open []string
	for _, m := range messages {
		var calls, results []string
		for _, part := range m.Parts {
			switch {
			case part.Result != nil:
				results = append(results, part.Result.ID)
			case part.Call != nil && seen[part.Call.ID]:
				return false
			case part.Call != nil:
				calls, seen[part.Call.ID] = append(calls, part.Call.ID), true
			}
		}
		if !slices.Equal(results, open) {
			return false
		}
		open = calls
	}
	return len(open) == 0
}

// ListEvents returns the stored events of the latest run whose id is greater than after.
func (h *Harness) ListEvents(after int) []engine.Event {
	h.t.Helper()
	stream, err := h.Events(context.Background(), h.LastRun.ID, after)
	testutil.NoError(h.t, err)
	defer stream.Close()
	return slices.DeleteFunc(stream.ReadAvailable(), func(e engine.Event) bool { return e.ID == 0 })
}

// GetExposedJSON returns, as JSON, all that a model or a client could have seen of the conversation.
func (h *Harness) GetExposedJSON() string {
	h.t.Helper()
	transcript, err := h.Conversation(context.Background(), h.LastRun.ID)
	testutil.NoError(h.t, err)
	return EncodeJSON([]any{h.Model.Requests(), h.ListEvents(0), transcript})
}
