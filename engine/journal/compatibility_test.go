package journal_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bridle/bridle/engine"
	et "github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/memory"
	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// The stores in testdata represent users' stores, and are never regenerated. They
// are created and opened on synctest's clock, so nothing in them expires.
var addStoreName = flag.String("add", "", "add a store of this name to testdata/stores")

const (
	storesKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	shopFile  = `model: ollama/m
tools: {shop: {url: "http://127.0.0.1:1"}, notes: {url: "http://127.0.0.1:1"}}
approvals: [{tools: notes.save, auto: true}]
budgets: {user: {per: 24h, runs: 10, tokens: 100000}}`
)

func openStore(t *testing.T, dir string) *bolt.Store {
	store, err := bolt.Open(dir, bolt.Options{Key: storesKey, Exclusive: true, NoSync: true})
	testutil.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func newShopHarness(t *testing.T, store journal.Store) (*et.Harness, *et.Source) {
	shop := et.NewSource(et.Tool{Name: "buy"})
	script := et.NewScriptedModel(et.NewCallReply("save", `{"text":"Likes tea"}`), et.NewCallReply("buy", `{"item":"tea"}`))
	return et.New(t, et.Config{File: shopFile, Store: store, Model: script, Sources: map[string]tool.Source{"shop": shop, "notes": memory.New()}}), shop
}

func readTranscripts(t *testing.T, store journal.Store) (all []engine.Conversation) {
	heads, _, err := store.List(t.Context(), journal.Query{})
	testutil.NoError(t, err)
	for _, head := range heads {
		conversation, err := engine.New(engine.Options{Store: store}).Conversation(t.Context(), head.ID)
		testutil.NoError(t, err)
		all = append(all, conversation)
	}
	return all
}

func TestStoresOfEarlierVersionsOpenAndResume(t *testing.T) {
	if *addStoreName != "" {
		synctest.Test(t, addStore)
	}
	seen := map[string]bool{}
	directories, _ := filepath.Glob("testdata/stores/*")
	for _, directory := range directories {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			testutil.NoError(t, os.CopyFS(dir, os.DirFS(directory)))
			store := openStore(t, dir)
			expected, err := os.ReadFile(filepath.Join(dir, "transcripts.json"))
			testutil.NoError(t, err)
			all := readTranscripts(t, store)
			assertJSONSuperset(t, []byte(et.EncodeJSON(all)), expected)
			for _, conversation := range all {
				events, err := store.Read(t.Context(), conversation.ID, 0)
				testutil.NoError(t, err)
				for _, stored := range events {
					record, _ := journal.Decode(stored) // the transcript was made of it
					seen[record.Event.Type()] = true
					assertJSONSuperset(t, []byte(et.EncodeJSON(record.Event)), bytes.SplitN(stored, []byte(" "), 3)[2])
				}
			}
			assertRunResumes(t, store, all[len(all)-1].Runs[0])
		})
	}
	for _, kind := range journal.EventTypes {
		if !seen[kind.Type()] {
			t.Errorf("no store holds a %s: see the end of docs/store.md", kind.Type())
		}
	}
}

// assertJSONSuperset allows actual to have more fields than expected, and no other difference.
func assertJSONSuperset(t *testing.T, actual, expected []byte) {
	var actualValue, expectedValue any
	testutil.NoError(t, json.Unmarshal(actual, &actualValue))
	testutil.NoError(t, json.Unmarshal(expected, &expectedValue))
	added := cmp.FilterPath(func(path cmp.Path) bool {
		field, ok := path.Last().(cmp.MapIndex)
		old, _ := path.Last().Values()
		return ok && field.Key().IsValid() && !old.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(expectedValue, actualValue, added); diff != "" {
		t.Errorf("-stored +read:\n%s", diff)
	}
}

func assertRunResumes(t *testing.T, store journal.Store, waiting engine.Run) {
	harness, shop := newShopHarness(t, store)
	notes, err := memory.List(t.Context(), harness.UserData(waiting.Agent, harness.User))
	if err != nil || len(notes) != 1 || notes[0].Text != "Likes tea" {
		t.Errorf("notes: %+v, %v", notes, err)
	}
	file, err := spec.Parse("test.yaml", []byte(shopFile), spec.Options{})
	testutil.NoError(t, err)
	persona, err := file.Persona("", harness.User)
	testutil.NoError(t, err)
	spent, err := store.Spent(t.Context(), policy.BuildCharges(waiting.Agent, persona.Budgets, harness.User, journal.Amount{Runs: 1}, time.Now())[0].Account)
	if expected := (journal.Amount{Runs: 1, Tokens: waiting.Usage.InputTokens + waiting.Usage.OutputTokens}); err != nil || spent != expected || expected.Tokens == 0 {
		t.Errorf("spent %+v, not %+v: %v", spent, expected, err)
	}
	harness.LastRun = waiting
	harness.Approve().AssertStatus(journal.Completed, journal.OK, journal.OK)
	if strings.Join(shop.FormatCalls(), "") != `buy {"item":"tea"}` {
		t.Errorf("sent %q", shop.FormatCalls())
	}
}

func addStore(t *testing.T) {
	store := openStore(t, t.TempDir())
	harness, _ := newShopHarness(t, store)
	harness.SendMessage("Buy me tea").AssertStatus(journal.Waiting, journal.OK, journal.Pending)

	state, _ := journal.Fold(nil)
	var commit journal.Commit
	for i, event := range buildRemainingEvents() {
		record := journal.Record{At: time.Now().Add(time.Duration(i+1) * time.Second).UTC(), Event: event}
		testutil.NoError(t, state.Apply(record))
		data, err := journal.Encode(record)
		testutil.NoError(t, err)
		commit.Head, commit.Events = state.Head(), append(commit.Events, data)
	}
	commit.Audit = state.AuditChanges(0)
	testutil.NoError(t, store.Append(t.Context(), commit))

	var backup bytes.Buffer
	directory := filepath.Join("testdata/stores", *addStoreName)
	text, _ := json.MarshalIndent(readTranscripts(t, store), "", " ")
	testutil.NoError(t, store.Backup(&backup))
	testutil.NoError(t, os.Mkdir(directory, 0o755))
	testutil.NoError(t, os.WriteFile(filepath.Join(directory, "bridle.db"), backup.Bytes(), 0o644))
	testutil.NoError(t, os.WriteFile(filepath.Join(directory, "transcripts.json"), append(text, '\n'), 0o644))
}

// buildRemainingEvents returns a journal with the event types that the shop's run lacks.
func buildRemainingEvents() []journal.Event {
	const denied, write, delegated, detached = "call_all_1", "call_all_2", "call_all_3", "call_all_4"
	user, agent := spec.User{ID: "bo", Roles: []string{"buyer"}, Workspace: "north", Anonymous: true}, journal.AgentRef{Name: "all", Path: "all.yaml"}
	args, later := json.RawMessage(`{"n":1}`), time.Now().Add(time.Hour).UTC()
	bill := journal.ModelUsage{Input: 10, CacheRead: 20, CacheWrite: 30, Output: 5, Cost: 0.25}
	call := func(id string) model.Part {
		return model.Part{Call: &model.Call{ID: id, Name: "tool", Args: string(args)}}
	}
	return []journal.Event{
		&journal.ConversationOpened{ID: "conv_all", Agent: agent, Persona: "buyer", User: user},
		&journal.RunStarted{Agent: agent, User: user, Token: "first-token", IdempotencyKey: "key", Inputs: args, Input: journal.Input{Text: "Do it all", Piped: "data"}, Trace: &journal.Trace{ID: strings.Repeat("a", 32), Sampled: true}},
		&journal.NotesRecalled{Source: "memory", Notes: []string{"Prefers tea"}, Trusted: true},
		&journal.ConnectionRequired{Source: "shop", ExpiresAt: later},
		&journal.RunPaused{Until: later, AwaitingUser: true},
		&journal.RunResumed{},
		&journal.TokenRejected{Token: "first-token"},
		&journal.RunPaused{Until: later, AwaitingUser: true, TokenExpired: true},
		&journal.TokenRenewed{Token: "second-token"},
		&journal.ConnectionMade{Source: "shop"},
		&journal.ModelFailed{Model: "ollama/m", Message: "overloaded", Usage: bill},
		&journal.ModelReplied{Model: "ollama/m", Usage: bill, Parts: []model.Part{{Reasoning: "Hm"}, {Text: "On it"}, call(denied), call(write), call(delegated)}, Tools: []string{"shop.rob", "shop.buy", "helper.ask"}},
		&journal.CallDenied{Call: denied, Rule: "honesty", Message: "No.", RedactedArgs: args},
		&journal.CallPrepared{Call: write, Result: journal.RawResult{Text: "quote", Structured: args}, Secrets: []string{"token"}},
		&journal.ApprovalRequested{ID: "apr_all_1", Call: write, Args: args, RedactedArgs: args, Write: true, Reason: "It can change something.", Preview: "Buy", ExpiresAt: later},
		&journal.ApprovalVoided{ID: "apr_all_1", Reason: "the price changed"},
		&journal.ApprovalRequested{ID: "apr_all_2", Call: write, Args: args, RedactedArgs: args, Write: true, Reason: "The price changed.", ExpiresAt: later, CanApproveForConversation: true},
		&journal.ApprovalDecided{ID: "apr_all_2", Approve: true, By: user, Always: true},
		&journal.CallStarted{Call: write, Args: args, Write: true, StateBeforeCall: map[journal.Phase]*journal.RawResult{journal.Reconciling: {Text: "none"}}},
		&journal.QuestionsAsked{Call: write, IDs: []string{"que_all_1"}, Questions: []tool.Question{{Key: "sure", Message: "Sure?"}}, IsCallInFlight: true, ExpiresAt: later},
		&journal.QuestionAnswered{ID: "que_all_1", Answer: tool.Answer{Action: "accept", Content: args}},
		&journal.CallDeferred{Call: write, Phase: journal.Reconciling, Until: later, Reason: "no reply", HasUnconfirmedSend: true},
		&journal.CallFinished{Call: write, Status: journal.Unknown, Result: journal.Result{Text: "The reply was lost."}},
		&journal.CallStarted{Call: delegated, Args: args},
		&journal.CallDelegated{Call: delegated, Task: tool.Task{Path: "helper.yaml", Input: "Help"}},
		&journal.SubagentRelayed{Call: delegated, ID: 1, Kind: "connection.made", Data: json.RawMessage(`{"source":"shop"}`)},
		&journal.SubagentRequestReceived{},
		&journal.QueueWaited{Duration: time.Second},
		&journal.ValuesMasked{Values: []mask.Value{{Placeholder: "MASKED_PHONE_7K3QX2", Kind: mask.Phone, Text: "+1 415 555 2671", Canonical: "+14155552671", Key: "4155552671"}}},
		&journal.SubagentPaused{Call: delegated, Usage: journal.Usage{Steps: 1, ModelUsage: bill}, Report: json.RawMessage(`{"agent":"helper","status":"completed"}`)},
		&journal.CallFinished{Call: delegated, Status: journal.OK, Result: journal.Result{Text: "Helped", Data: args}, FromTool: true, Trusted: true},
		&journal.ContextShrunk{Boundary: journal.CompactionBoundary{Digested: 1, Dropped: 1, Summary: "So far"}, Model: "ollama/m", Usage: bill},
		&journal.MessageAdded{Input: journal.Input{Text: "Stop"}, IdempotencyKey: "steering-key"},
		&journal.CancelRequested{},
		&journal.RunFinished{Status: journal.Cancelled, Error: &journal.RunError{Code: "cancelled", Message: "the run was cancelled"}},
		&journal.CallSettled{Call: write, Happened: true, By: "olga", Note: "It is on the bill."},
		&journal.FeedbackGiven{Run: "run_all_1", Feedback: journal.Feedback{Rating: journal.RatingDown, Comment: "Too slow."}},
		&journal.ConversationRenamed{Title: "Everything"},
		&journal.ConversationTransferred{User: spec.User{ID: "cy"}, Persona: "buyer"},
		&journal.RunStarted{Agent: agent, User: user, Input: journal.Input{Text: "Buy more"}},
		&journal.ModelReplied{Model: "ollama/m", Parts: []model.Part{call(detached)}, Tools: []string{"shop.buy"}},
		&journal.ConnectionRequired{Source: "mail", ExpiresAt: later},
		&journal.ConnectionDeclined{Source: "mail"},
		&journal.ApprovalRequested{ID: "apr_all_3", Call: detached, Args: args, RedactedArgs: args, Write: true, Rule: "large", Condition: "args.n > 0", Request: "Buy more", Delegated: true, ExpiresAt: later},
		&journal.CallsDetached{Calls: []string{detached}},
		&journal.RunFinished{Status: journal.Completed},
		&journal.ApprovalDecided{ID: "apr_all_3", Withdrawn: true, By: user},
		&journal.RunStarted{Agent: agent, User: user, Input: journal.Input{IsAutomatic: true}},
		&journal.CallsResumed{Calls: []string{detached}},
		&journal.CallFinished{Call: detached, Status: journal.Withdrawn},
		&journal.RunFinished{Status: journal.Cancelled, Error: &journal.RunError{Code: "cancelled", Message: "the run was cancelled"}},
	}
}
