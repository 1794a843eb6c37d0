package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

const managerApprovesPay = `approvals: [{tools: shop.pay, by: '"manager" in approver.roles'}]` + "\n"

var managerMia = spec.User{ID: "mia", Name: "Mia Chen", Roles: []string{"manager"}}

// newCommandModel returns a model that proposes the calls that a message lists as
// "name args; name args", quotes results, and answers any other message with "noted".
func newCommandModel() *enginetest.Model {
	return &enginetest.Model{Reply: func(_ context.Context, request *model.Request) (*model.Reply, error) {
		last := request.Messages[len(request.Messages)-1]
		if last.Role == model.ToolResults {
			return enginetest.NewTextReply("result: " + last.Parts[0].Result.Text), nil
		}
		var namesAndArgs []string
		for command := range strings.SplitSeq(model.JoinText(last.Parts), "; ") {
			if name, args, _ := strings.Cut(command, " "); strings.HasPrefix(args, "{") {
				namesAndArgs = append(namesAndArgs, name, args)
			}
		}
		if len(namesAndArgs) == 0 {
			return enginetest.NewTextReply("noted"), nil
		}
		return enginetest.NewCallReply(namesAndArgs...), nil
	}}
}

// sendAsChat sends text as the REST API does, and waits until the engine is idle.
func sendAsChat(t *testing.T, h *enginetest.Harness, text string) {
	t.Helper()
	run, err := h.Start(t.Context(), engine.Message{Conversation: h.LastRun.Conversation, User: h.User, Input: journal.Input{Text: text}, MayDetach: true})
	testutil.NoError(t, err)
	h.LastRun = run
	loadLatestRun(t, h)
}

func steerLatestRun(t *testing.T, h *enginetest.Harness, text string) {
	t.Helper()
	testutil.NoError(t, h.Steer(t.Context(), h.LastRun.ID, journal.Input{Text: text}))
	loadLatestRun(t, h)
}

// loadLatestRun waits until the engine is idle, and sets h.LastRun to the conversation's latest run.
func loadLatestRun(t *testing.T, h *enginetest.Harness) *enginetest.Harness {
	t.Helper()
	synctest.Wait()
	runs := testutil.Must(h.Conversation(t.Context(), h.LastRun.Conversation)).Runs
	h.LastRun = runs[len(runs)-1]
	return h
}

func listInbox(t *testing.T, h *enginetest.Harness, approver spec.User) []engine.Approval {
	t.Helper()
	approvals, _, err := h.Approvals(t.Context(), &approver, "", 0)
	testutil.NoError(t, err)
	return approvals
}

func decideAndLoad(t *testing.T, h *enginetest.Harness, d engine.Decision) *enginetest.Harness {
	t.Helper()
	runID, err := h.Decide(t.Context(), d)
	testutil.NoError(t, err)
	testutil.Equal(t, "the run that Decide returns", runID, loadLatestRun(t, h).LastRun.ID)
	return h
}

// newDetachedHarness returns a conversation whose payment waits for a manager, and whose runs have ended.
func newDetachedHarness(t *testing.T) (*enginetest.Harness, *enginetest.Source, engine.Decision) {
	t.Helper()
	h, source := newShopHarness(t, managerApprovesPay, newCommandModel(), enginetest.ReturnText("paid"), nil, enginetest.Tool{Name: "ship"})
	approval := h.SendMessage(payOneCall).PendingApproval()
	sendAsChat(t, h, "any news?")
	return h, source, engine.Decision{Approval: approval.ID, Approve: true, By: managerMia}
}

func TestAMessageLeavesADelegatedApprovalPending(t *testing.T) {
	for name, send := range map[string]func(*testing.T, *enginetest.Harness, string){"new run": sendAsChat, "steering": steerLatestRun} {
		runWithFakeClock(t, name, func(t *testing.T) {
			h, source := newShopHarness(t, managerApprovesPay, newCommandModel(), enginetest.ReturnText("paid"), nil)
			approval := h.SendMessage(payOneCall).PendingApproval()
			send(t, h, "any news?")
			testutil.Equal(t, "the answer", h.LastRun.Output, "noted")
			testutil.Contains(t, "the prompt", getLastRequestJSON(h), "Pending: nothing has been done yet")
			testutil.Equal(t, "the inbox's length", len(listInbox(t, h, managerMia)), 1)

			sendAsChat(t, h, payOneCall)
			h.AssertStatus(journal.Completed, journal.Denied)
			h.Restart()
			decideAndLoad(t, h, engine.Decision{Approval: approval.ID, Approve: true, By: managerMia, Reason: "Fine."}).AssertStatus(journal.Completed, journal.OK)
			testutil.Equal(t, "the answer", h.LastRun.Output, "result: paid")
			testutil.Equal(t, "the decision", h.LastRun.Calls[0].Decision.ByName+": "+h.LastRun.Calls[0].Decision.Reason, "Mia Chen: Fine.")
			assertReceivedCalls(t, source, payOneCall)
		})
	}
}

func TestOutcomesOfADetachedCall(t *testing.T) {
	runWithFakeClock(t, "rejected", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		decision.Approve, decision.Reason = false, "Too much."
		decideAndLoad(t, h, decision).AssertStatus(journal.Completed, journal.Rejected)
		testutil.Contains(t, "the answer", h.LastRun.Output, "Too much.")
		assertReceivedCalls(t, source)
	})
	runWithFakeClock(t, "withdrawn", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		assertDecideError(t, h, engine.Decision{Approval: decision.Approval, Withdraw: true, By: managerMia}, engine.ErrNotFound)
		decideAndLoad(t, h, engine.Decision{Approval: decision.Approval, Withdraw: true, By: h.User}).AssertStatus(journal.Completed, journal.Withdrawn)
		assertDecideError(t, h, decision, engine.ErrStateConflict)
		assertReceivedCalls(t, source)
	})
	runWithFakeClock(t, "expired after a restart", func(t *testing.T) {
		h, _, decision := newDetachedHarness(t)
		h.Restart()
		advanceClock(time.Hour + time.Second)
		loadLatestRun(t, h).AssertStatus(journal.Completed, journal.Expired)
		assertDecideError(t, h, decision, engine.ErrStateConflict)
	})
	runWithFakeClock(t, "denied by a guard that was added meanwhile", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		h.ReplaceFile(baseFile + managerApprovesPay + "guards: [{tools: shop.pay, deny: args.n == 1}]\n")
		decideAndLoad(t, h, decision).AssertStatus(journal.Completed, journal.Denied)
		assertReceivedCalls(t, source)
	})
	runWithFakeClock(t, "approved while the user's own approval waits", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		sendAsChat(t, h, "ship {}")
		decideAndLoad(t, h, decision).AssertStatus(journal.Waiting, journal.Pending, journal.OK)
		h.Approve().AssertStatus(journal.Completed, journal.OK, journal.OK)
		assertReceivedCalls(t, source, payOneCall, "ship {}")
	})
	runWithFakeClock(t, "approved while a second request waits", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		sendAsChat(t, h, "pay "+argsTwo)
		testutil.Contains(t, "the warning", h.PendingApproval().Warning, "Another call of shop.pay")
		decideAndLoad(t, h, decision).AssertStatus(journal.Completed, journal.Pending, journal.OK)
		testutil.Equal(t, "the answer", h.LastRun.Output, "result: paid")
		testutil.Equal(t, "the inbox's length", len(listInbox(t, h, managerMia)), 1)
		assertReceivedCalls(t, source, payOneCall)
	})
	runWithFakeClock(t, "approved while the model proposes it again", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		h.Model.Reply = delayModel(time.Second, newCommandModel()).Reply
		sendAsChat(t, h, payOneCall)
		decideAndLoad(t, h, decision)
		advanceClock(time.Minute)
		loadLatestRun(t, h).AssertStatus(journal.Completed, journal.Denied, journal.OK)
		assertReceivedCalls(t, source, payOneCall)
	})
	runWithFakeClock(t, "an edit would remove its outcome", func(t *testing.T) {
		h, _, decision := newDetachedHarness(t)
		edit := engine.Message{Conversation: h.LastRun.Conversation, User: h.User, Replaces: h.LastRun.ID, Input: journal.Input{Text: "news?"}}
		decideAndLoad(t, h, decision)
		_, err := h.Start(t.Context(), edit)
		testutil.ErrorIs(t, "the edit", err, engine.ErrInvalid)
	})
	runWithFakeClock(t, "its conversation is deleted", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		testutil.NoError(t, h.Delete(t.Context(), h.LastRun.Conversation))
		assertDecideError(t, h, decision, engine.ErrNotFound)
		assertReceivedCalls(t, source)
	})
	runWithFakeClock(t, "its store is restored", func(t *testing.T) {
		h, source, decision := newDetachedHarness(t)
		testutil.NoError(t, journal.CancelRestoredRun(t.Context(), h.Store, h.LastRun.Conversation))
		h.Restart()
		loadLatestRun(t, h).AssertStatus(journal.Cancelled, journal.Denied)
		assertDecideError(t, h, decision, engine.ErrStateConflict)
		assertReceivedCalls(t, source)
	})
}

func TestDetachedCallsOfOneReplyKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, source := newShopHarness(t, managerApprovesPay, newCommandModel(), nil, nil)
		approvals := h.SendMessage(payOneCall + "; pay " + argsTwo + "; look {}").LastRun.Approvals
		sendAsChat(t, h, "any news?")
		decideAndLoad(t, h, engine.Decision{Approval: approvals[1].ID, Approve: true, By: managerMia})
		assertReceivedCalls(t, source)
		decideAndLoad(t, h, engine.Decision{Approval: approvals[0].ID, Approve: true, By: managerMia})
		assertReceivedCalls(t, source, payOneCall, "pay "+argsTwo, "look {}")
	})
}

func TestTheFoldRejectsEventsOfADetachedCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _, decision := newDetachedHarness(t)
		state := enginetest.LoadState(t, h.Store, h.LastRun.Conversation)
		approval := state.Approval(decision.Approval)
		started := &journal.CallStarted{Call: approval.Call, Args: approval.Args, Write: true}
		resumed, approved := &journal.CallsResumed{Calls: []string{approval.Call}}, &journal.ApprovalDecided{ID: approval.ID, Approve: true}
		for name, events := range map[string][]journal.Event{
			"sent while detached": {approved, started}, "sent without a decision": {resumed, started}, "resumed twice": {resumed, resumed},
			"detached once sent": {approved, resumed, started, &journal.CallsDetached{Calls: resumed.Calls}},
		} {
			records := append(slices.Clone(state.Records), journal.Record{Event: &journal.RunStarted{}})
			for _, event := range events {
				records = append(records, journal.Record{Event: event})
			}
			testutil.Must(journal.Fold(records[:len(records)-1]))
			if _, err := journal.Fold(records); err == nil {
				t.Errorf("%s: the fold accepted it", name)
			}
		}
	})
}

func TestASignInCanBeDeclined(t *testing.T) {
	for name, decline := range map[string]func(*testing.T, *enginetest.Harness){
		"by request": func(t *testing.T, h *enginetest.Harness) {
			testutil.NoError(t, h.DeclineSignIn(t.Context(), h.LastRun.ID, "shop"))
		},
		"by a message": func(t *testing.T, h *enginetest.Harness) { steerLatestRun(t, h, "never mind") },
	} {
		runWithFakeClock(t, name, func(t *testing.T) {
			h, source := newShopHarness(t, "", newCommandModel(), nil, nil)
			source.SignedOut.Store(true)
			testutil.Equal(t, "the sign-in count", len(h.SendMessage("shop.connect {}").LastRun.Connections), 1)
			decline(t, h)
			loadLatestRun(t, h).AssertStatus(journal.Completed, journal.Rejected)
			testutil.Equal(t, "the next run's sign-in count", len(h.SendMessage("shop.connect {}").LastRun.Connections), 1)
		})
	}
}

const clerkFile = "name: clerk\nmodel: ollama/m\ntools:\n  shop: {command: shop}\n" + managerApprovesPay

// Random messages, decisions, waits and crashes, with direct calls and a sub-agent's. A payment is
// sent at most once and only if approved, and the model is finally given every outcome.
func TestDetachedCallsUnderRandomEvents(t *testing.T) {
	var resumedCount int
	for seed := range uint64(60) {
		runWithFakeClock(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 19))
			var mu sync.Mutex
			var pointsUntilCrash atomic.Int64
			isApproved, sendCounts := map[string]bool{}, map[string]int{}
			source := enginetest.NewSource(enginetest.Tool{Name: "ship"}, enginetest.Tool{Name: "pay", Schema: paySchema, Handler: func(_ context.Context, call tool.Call) (*tool.Result, error) {
				mu.Lock()
				defer mu.Unlock()
				if sendCounts[string(call.Args)]++; sendCounts[string(call.Args)] > 1 || !isApproved[string(call.Args)] {
					t.Errorf("%s was sent %d times; approved=%v", call.Args, sendCounts[string(call.Args)], isApproved[string(call.Args)])
				}
				return enginetest.NewTextResult("paid " + string(call.Args)), nil
			}})
			h := enginetest.New(t, enginetest.Config{
				File: baseFile + "  clerk: {agent: clerk.yaml}\n" + managerApprovesPay, ExtraFiles: map[string]string{"clerk.yaml": clerkFile},
				Model: delayModel(time.Second, newCommandModel()), Sources: map[string]tool.Source{"shop": source},
				CrashAt: func(string) bool { return pointsUntilCrash.Add(-1) == 0 },
			})
			ctx, id := t.Context(), h.SendMessage("hello").LastRun.Conversation
			for step := range 30 {
				pay := fmt.Sprintf(`pay {"n":%d}`, 2*step)
				inbox, _, _ := h.Approvals(ctx, nil, "", 0)
				switch action := random.IntN(10); {
				case action < 5: // errors are expected: the engine may have crashed, or the run ended
					input := journal.Input{Text: []string{
						"any news?", pay, pay + fmt.Sprintf(`; pay {"n":%d}`, 2*step+1), "ship {}", fmt.Sprintf(`clerk {"input":%q}`, pay),
					}[random.IntN(5)]}
					if _, err := h.Start(ctx, engine.Message{Conversation: id, User: h.User, Input: input, MayDetach: random.IntN(2) == 0}); err != nil {
						transcript, _ := h.Conversation(ctx, id)
						_ = h.Steer(ctx, transcript.Run, input)
					}
				case action < 8 && len(inbox) > 0:
					approval := inbox[random.IntN(len(inbox))]
					decision := engine.Decision{Approval: approval.ID, Approve: random.IntN(3) > 0, By: managerMia}
					if decision.Withdraw = !decision.Approve && random.IntN(2) == 0; decision.Withdraw || !approval.Delegated {
						decision.By = h.User
					}
					mu.Lock()
					isApproved[string(approval.Args)] = isApproved[string(approval.Args)] || decision.Approve
					mu.Unlock()
					_, _ = h.Decide(ctx, decision)
				case action == 8:
					pointsUntilCrash.Store(1 + random.Int64N(12))
				default:
					advanceClock(25 * time.Minute)
				}
				advanceClock([]time.Duration{0, 10 * time.Second}[random.IntN(2)])
				if h.ProcessContext().Err() != nil {
					h.Restart()
				}
			}
			pointsUntilCrash.Store(0)
			h.Restart()
			advanceClock(24 * time.Hour)
			h.LastRun = engine.Run{Conversation: id}
			h.SendMessage("goodbye")

			state, prompt := enginetest.LoadState(t, h.Store, id), getLastRequestJSON(h)
			testutil.Equal(t, "the number of detached calls", len(state.DetachedCalls()), 0)
			for _, run := range state.Runs {
				testutil.Equal(t, "the status of "+run.ID, run.Status, journal.Completed)
				for _, call := range run.Calls {
					if call.WasDetached {
						resumedCount++
						testutil.Contains(t, "the last prompt", prompt, call.ModelProposal.ID)
					}
					if call.Status == journal.OK && call.Tool == "shop.pay" {
						testutil.Equal(t, "the send count of "+call.ID, sendCounts[string(call.LastAttempt.Args)], 1)
					}
					if call.Status == journal.Pending || call.Tool == "shop.pay" && call.Status == journal.Denied {
						t.Errorf("%s is %s: %s", call.ID, call.Status, call.Result.Text)
					}
				}
			}
		})
	}
	if resumedCount < 100 {
		t.Errorf("only %d calls were detached", resumedCount)
	}
}

func TestASubagentsDelegatedApprovalStaysPending(t *testing.T) {
	const task = `clerk {"input":"pay {\"n\":1}"}`
	for name, send := range map[string]func(*testing.T, *enginetest.Harness, string){"new run": sendAsChat, "steering": steerLatestRun} {
		runWithFakeClock(t, name, func(t *testing.T) {
			source := enginetest.NewSource(enginetest.Tool{Name: "pay", Schema: paySchema, Handler: enginetest.ReturnText("paid")})
			h := enginetest.New(t, enginetest.Config{
				File: "model: ollama/m\ntools:\n  clerk: {agent: clerk.yaml}\n", ExtraFiles: map[string]string{"clerk.yaml": clerkFile},
				Model: newCommandModel(), Sources: map[string]tool.Source{"shop": source},
			})
			approval := h.SendMessage(task).PendingApproval()
			send(t, h, "any news?")
			testutil.Equal(t, "the answer", h.LastRun.Output, "noted")
			sendAsChat(t, h, task)
			h.AssertStatus(journal.Completed, journal.Denied).Restart()
			decideAndLoad(t, h, engine.Decision{Approval: approval.ID, Approve: true, By: managerMia})
			testutil.Equal(t, "the answer", h.LastRun.Output, "result: result: paid")
			assertReceivedCalls(t, source, payOneCall)
		})
	}
}

func TestAnApprovalNamesItsRule(t *testing.T) {
	for rules, expected := range map[string]string{
		"[]":                                    "||It can change something.",
		"[{tools: shop.pay, auto: args.n > 5}]": "approval-1||An approval rule asks for a person.",
		"[{tools: shop.look}, {name: Large payments, tools: shop.pay, when: args.n > 0, show_request: true}]": "Large payments|" + payOneCall + "|The rule “Large payments” asks for a person.",
	} {
		h, _ := newShopHarness(t, "approvals: "+rules+"\n", newCommandModel(), nil, nil)
		approval := h.SendMessage(payOneCall).PendingApproval()
		testutil.Equal(t, "the approval under "+rules, approval.Rule+"|"+approval.Request+"|"+approval.Reason, expected)
	}
}
