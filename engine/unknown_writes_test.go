package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

const autoPayFile = "model: ollama/m\ntools: {bank: {command: x}}\napprovals: [{tools: bank.pay, auto: true}]\n"

var (
	anaAtAcme = spec.User{ID: "ana", Workspace: "acme", Workspaces: []string{"acme"}}
	boAtAcme  = spec.User{ID: "bo", Workspace: "acme", Workspaces: []string{"acme"}}
	loseReply = enginetest.ReturnError(&tool.Failure{Delivery: tool.MaybeSent, Err: errors.New("connection reset")})
)

// newPaymentConfig returns an agent that calls bank.pay once with args, without approval.
func newPaymentConfig(store journal.Store, args string, handler enginetest.Handler) enginetest.Config {
	return enginetest.Config{
		File: autoPayFile, Store: store, Model: enginetest.NewScriptedModel(enginetest.NewCallReply("pay", args)),
		Sources: map[string]tool.Source{"bank": enginetest.NewSource(enginetest.Tool{Name: "pay", Handler: handler})},
	}
}

func runPayment(t *testing.T, config enginetest.Config, user spec.User) *enginetest.Harness {
	h := enginetest.New(t, config)
	h.User = user
	return h.SendMessage("pay")
}

func TestSameWriteInAnotherConversationNeedsApprovalAfterAnUnknownOutcome(t *testing.T) {
	const firstArgs = `{"to":"x","amount":5,"note":"private"}`
	for name, c := range map[string]struct {
		args           string
		user           spec.User
		expectsWarning bool
	}{
		"same user":         {firstArgs, anaAtAcme, true},
		"other spelling":    {`{ "note":"private", "amount":5.0, "to":"\u0078", "tag":null }`, anaAtAcme, true},
		"colleague":         {`{"to":"x","amount":5}`, boAtAcme, true},
		"other arguments":   {`{"to":"x","amount":6,"note":"private"}`, anaAtAcme, false},
		"another workspace": {firstArgs, spec.User{ID: "ana", Workspace: "beta", Workspaces: []string{"beta"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			store := enginetest.NewStore(t)
			first := runPayment(t, newPaymentConfig(store, firstArgs, loseReply), anaAtAcme).AssertStatus(journal.Completed, journal.Unknown)
			testutil.NoError(t, first.Delete(t.Context(), first.LastRun.Conversation))

			second := runPayment(t, newPaymentConfig(store, c.args, nil), c.user)
			if !c.expectsWarning {
				second.AssertStatus(journal.Completed, journal.OK)
				return
			}
			approval := second.AssertStatus(journal.Waiting, journal.Pending).PendingApproval()
			if !strings.Contains(approval.Warning, "unknown outcome") || !approval.RequiresManualDecision || approval.CanApproveForConversation {
				t.Errorf("approval = %s, expected a warning", enginetest.EncodeJSON(approval))
			}
			if exposed := second.GetExposedJSON(); c.user.ID == "bo" && (strings.Contains(exposed, "private") || strings.Contains(exposed, first.LastRun.Conversation)) {
				t.Errorf("another user's call is exposed in %s", exposed)
			}
			second.Approve().AssertStatus(journal.Completed, journal.OK)
		})
	}
}

func TestArgumentsBoundToPerCallValuesDoNotHideADuplicate(t *testing.T) {
	store := enginetest.NewStore(t)
	newConfig := func() enginetest.Config {
		config := newPaymentConfig(store, `{"amount":5}`, loseReply)
		config.File += "calls: {bank.pay: {bind: {key: op.id, at: string(now().UnixNano()), account: user.id}}}\n"
		config.Sources["bank"] = enginetest.NewSource(enginetest.Tool{Name: "pay", Handler: loseReply, Schema: `{"type":"object","properties":{"amount":{},"key":{},"at":{},"account":{}}}`})
		return config
	}
	runPayment(t, newConfig(), anaAtAcme).AssertStatus(journal.Completed, journal.Unknown)
	runPayment(t, newConfig(), anaAtAcme).AssertStatus(journal.Waiting, journal.Pending)
	runPayment(t, newConfig(), boAtAcme).AssertStatus(journal.Completed, journal.Unknown) // another account
}

func TestApprovalIsVoidedIfTheSameWriteBecomesUnknownElsewhere(t *testing.T) {
	store := enginetest.NewStore(t)
	config := newPaymentConfig(store, `{"amount":5}`, nil)
	config.File = "model: ollama/m\ntools: {bank: {command: x}}"
	waiting := runPayment(t, config, boAtAcme)
	runPayment(t, newPaymentConfig(store, `{"amount":5}`, loseReply), anaAtAcme)
	if approval := waiting.Approve().AssertStatus(journal.Waiting, journal.Pending).PendingApproval(); approval.Warning == "" {
		t.Errorf("approval = %s, expected a warning", enginetest.EncodeJSON(approval))
	}
}

func TestUnknownWriteOfADeletedSubagentIsListedAndCanBeSettled(t *testing.T) {
	store := enginetest.NewStore(t)
	newConfig := func(handler enginetest.Handler) enginetest.Config {
		config := newPaymentConfig(store, `{"amount":5}`, handler)
		config.File, config.ExtraFiles = "model: ollama/parent\ntools: {clerk: {agent: clerk.yaml}}", map[string]string{"clerk.yaml": autoPayFile + "description: Pays."}
		config.Models = map[string]*enginetest.Model{"ollama/parent": enginetest.NewScriptedModel(enginetest.NewCallReply("clerk", `{"input":"pay"}`))}
		return config
	}
	first := runPayment(t, newConfig(loseReply), anaAtAcme)
	testutil.NoError(t, first.Delete(t.Context(), first.LastRun.Conversation))
	runs, err := first.Runs(t.Context(), journal.Query{})
	if err != nil || len(runs) != 1 || runs[0].ID != first.LastRun.ID || len(runs[0].UnknownWrites()) != 1 {
		t.Fatalf("runs = %s, error %v", enginetest.EncodeJSON(runs), err)
	}
	if approval := runPayment(t, newConfig(nil), boAtAcme).PendingApproval(); approval.Warning == "" {
		t.Errorf("approval = %s, expected a warning", enginetest.EncodeJSON(approval))
	}

	callID := runs[0].UnknownWrites()[0].ID
	for _, step := range []struct {
		settled  journal.CallSettled
		expected error
	}{
		{journal.CallSettled{Call: callID}, nil},
		{journal.CallSettled{Call: callID}, nil},
		{journal.CallSettled{Call: callID, Happened: true}, engine.ErrStateConflict},
		{journal.CallSettled{Call: callID + "0"}, engine.ErrNotFound},
	} {
		_, err := first.Settle(t.Context(), step.settled)
		testutil.ErrorIs(t, "Settle", err, step.expected)
	}
	runs, err = first.Runs(t.Context(), journal.Query{User: "ana"})
	testutil.NoError(t, err)
	testutil.Equal(t, "runs", runs, nil)
	runPayment(t, newConfig(nil), anaAtAcme).AssertStatus(journal.Completed, journal.OK, journal.OK)
}

func TestWriteInFlightCountsAsUnknownOnlyIfItsProcessIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := enginetest.NewStore(t)
		newConfig := func(handler enginetest.Handler) enginetest.Config {
			config := newPaymentConfig(store, `{"amount":5}`, handler)
			config.Poll = time.Second // as in a terminal command
			return config
		}
		config := newConfig(func(context.Context, tool.Call) (*tool.Result, error) {
			time.Sleep(time.Minute)
			return enginetest.NewTextResult("paid"), nil
		})
		config.CrashAt = func(point string) bool { return point == "after call of pay" }
		killed := enginetest.New(t, config).StartRun("pay")
		synctest.Wait()
		enginetest.New(t, newConfig(nil)).SendMessage("pay").AssertStatus(journal.Completed, journal.OK)

		time.Sleep(2 * time.Minute)
		killed.Shutdown(killed.ProcessContext()) // otherwise its retries take the claim for an instant
		enginetest.New(t, newConfig(nil)).SendMessage("pay").AssertStatus(journal.Waiting, journal.Pending)
		killed.Restart()
		killed.WaitUntilPaused().AssertStatus(journal.Completed, journal.Unknown)
	})
}

// failingStore fails as many appends as failureCount says.
type failingStore struct {
	journal.Store
	err          error
	failureCount atomic.Int32
}

func (s *failingStore) Append(ctx context.Context, c journal.Commit) error {
	if s.failureCount.Add(-1) >= 0 {
		return s.err
	}
	return s.Store.Append(ctx, c)
}

func TestWriteResultIsRetriedAfterATransientStoreError(t *testing.T) {
	for _, cause := range []error{journal.ErrFull, journal.ErrUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			store := &failingStore{Store: enginetest.NewStore(t), err: fmt.Errorf("commit: %w", cause)}
			config := newPaymentConfig(store, "{}", func(context.Context, tool.Call) (*tool.Result, error) {
				store.failureCount.Store(5)
				return enginetest.NewTextResult("paid"), nil
			})
			runPayment(t, config, anaAtAcme).AssertStatus(journal.Completed, journal.OK)
		})
	}
}
