package audit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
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

const shopRules = `model: {name: ollama/m, price: {input: 250000, output: 500000}}
guards: [{name: cap, tools: shop.pay, deny: args.n < 0}]
approvals: [{tools: shop.lose, auto: true}, {tools: shop.pay, expires: 24h}, {tools: shop.refund, by: '"boss" in approver.roles', expires: 24h}]
tools:
  shop: {command: shop}
`

// trafficGenerator drives an engine at random. A message lists the tools that the model calls, in order.
type trafficGenerator struct {
	*enginetest.Harness
	t            *testing.T
	random       *rand.Rand
	advanceClock func(time.Duration)
	runs         []engine.Run // as started
	users        []spec.User  // of runs

	deletedJournals []*journal.State
	settledOrphans  map[string]bool // calls that were settled after their journal was deleted
}

func newTrafficGenerator(t *testing.T, store journal.Store, seed uint64, advanceClock func(time.Duration)) *trafficGenerator {
	var calls atomic.Int64
	streamReply := func(_ context.Context, request *model.Request, emit func(model.Delta)) (*model.Reply, error) {
		var steps []string
		for _, message := range request.Messages {
			if text := model.JoinText(message.Parts); strings.Contains(text, "do:") && message.Role == model.User {
				steps = strings.Fields(text[strings.LastIndex(text, "do:")+3:])
			} else if message.Role == model.Assistant && len(steps) > 0 {
				steps = steps[1:]
			}
		}
		callCount := int(calls.Add(1))
		advanceClock(time.Duration(callCount%7) * 100 * time.Millisecond)
		reply, arguments := enginetest.NewTextReply("done"), fmt.Sprintf(`{"n":%d}`, callCount)
		switch step := append(steps, "answer")[0]; step {
		case "answer":
			emit(model.Delta{Text: "done"})
			advanceClock(time.Duration(callCount%5) * time.Second)
		case "crash":
			return nil, &model.Error{Kind: model.InvalidRequest, Message: "invalid"}
		case "overpay":
			reply = enginetest.NewCallReply("pay", `{"n":-1}`)
		case "delegate":
			reply = enginetest.NewCallReply("helper", `{"input":"do: overpay break lose"}`)
		default:
			reply = enginetest.NewCallReply(step, arguments)
		}
		reply.Usage = &model.Usage{Input: 1 + callCount%9, Output: callCount % 4}
		return reply, nil
	}
	source := enginetest.NewSource(
		enginetest.Tool{Name: "look", ReadOnly: true}, enginetest.Tool{Name: "pay"},
		enginetest.Tool{Name: "refund", Handler: enginetest.ReturnError(errors.New("connection reset"))},
		enginetest.Tool{Name: "lose", Handler: enginetest.ReturnError(errors.New("connection reset"))},
		enginetest.Tool{Name: "break", ReadOnly: true, Handler: func(context.Context, tool.Call) (*tool.Result, error) {
			return &tool.Result{Texts: []string{"no"}, Failed: true}, nil
		}})
	harness := enginetest.New(t, enginetest.Config{
		File:       shopRules + "  helper: {agent: helper.yaml}\nvariants: {short: {percent: 50, instructions: Be brief.}}\nbudgets: {run: {steps: 7, tool_calls: 5}}",
		ExtraFiles: map[string]string{"helper.yaml": shopRules},
		Sources:    map[string]tool.Source{"shop": source}, Model: &enginetest.Model{StreamReply: streamReply}, Store: store,
	})
	return &trafficGenerator{Harness: harness, t: t, random: rand.New(rand.NewPCG(seed, 0)), advanceClock: advanceClock, settledOrphans: map[string]bool{}}
}

func chooseRandom[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

func (g *trafficGenerator) startRun(conversation string, user spec.User) {
	text := "do:"
	for range chooseRandom(g.random, 0, 1, 1, 2, 2, 7) {
		text += " " + chooseRandom(g.random, "look", "look", "break", "pay", "refund", "overpay", "lose", "crash", "delegate")
	}
	message := engine.Message{Conversation: conversation, User: user, Input: journal.Input{Text: text}}
	if conversation == "" {
		message.Agent.Variant = chooseRandom(g.random, "short", spec.DefaultVariant)
	}
	run, err := g.Start(g.t.Context(), message)
	if !errors.Is(err, engine.ErrBusy) {
		testutil.NoError(g.t, err)
		g.runs, g.users = append(g.runs, run), append(g.users, user)
	}
}

// performRandomAction acts on an earlier run, or starts a conversation, and waits until no run is running.
func (g *trafficGenerator) performRandomAction() {
	ctx := g.t.Context()
	g.waitUntilIdle() // an approval may have expired
	if len(g.runs) == 0 || g.random.IntN(4) == 0 {
		name, workspace := chooseRandom(g.random, "ana", "bo", "cy"), chooseRandom(g.random, "acme", "globex")
		g.startRun("", spec.User{ID: name, Name: strings.ToUpper(name), Workspaces: []string{workspace}})
	} else {
		index := len(g.runs) - 1 - g.random.IntN(min(len(g.runs), 8))
		if run, err := g.Run(ctx, g.runs[index].ID); err == nil {
			g.actOnRun(run, g.users[index])
		}
	}
	g.waitUntilIdle()
	g.advanceClock(chooseRandom(g.random, time.Second, time.Second, time.Minute, 20*time.Minute, 3*time.Hour))
}

func (g *trafficGenerator) waitUntilIdle() {
	for {
		heads, _, err := g.Store.List(g.t.Context(), journal.Query{Unfinished: true})
		testutil.NoError(g.t, err)
		index := slices.IndexFunc(heads, func(head journal.Head) bool { return head.Status == journal.Running })
		if index < 0 {
			return
		}
		testutil.Must(g.Wait(g.t.Context(), heads[index].Run))
	}
}

func (g *trafficGenerator) actOnRun(run engine.Run, user spec.User) {
	ctx := g.t.Context()
	switch choice := g.random.IntN(12); {
	case len(run.Approvals) > 0 && choice < 6:
		if run.Approvals[0].Delegated {
			user = spec.User{ID: "boss", Roles: []string{"boss"}, Workspaces: user.Workspaces}
		}
		testutil.Must(g.Decide(ctx, engine.Decision{Approval: run.Approvals[0].ID, Approve: choice < 4, By: user}))
	case run.Status.Unfinished():
		if choice == 6 {
			testutil.NoError(g.t, g.Cancel(ctx, run.ID))
		} else if choice > 8 { // it detaches a call that waits for an approver
			testutil.NoError(g.t, g.Steer(ctx, run.ID, journal.Input{Text: "do: look"}))
		}
	case len(run.UnknownWrites()) > 0 && choice < 3:
		testutil.Must(g.Settle(ctx, journal.CallSettled{Call: run.UnknownWrites()[0].ID, Happened: true}))
	case choice < 6:
		testutil.NoError(g.t, g.SetFeedback(ctx, run.ID, user, journal.Feedback{Rating: chooseRandom(g.random, journal.RatingUp, journal.RatingDown)}))
	case choice < 10:
		g.startRun(run.Conversation, user)
	default:
		g.deleteConversation(run, choice == 11)
	}
}

// deleteConversation keeps the journals for the independent count, unless it erases the audit records too.
func (g *trafficGenerator) deleteConversation(run engine.Run, erasesAudit bool) {
	ctx := g.t.Context()
	states := []*journal.State{enginetest.LoadState(g.t, g.Store, run.Conversation)}
	if states[0].LatestRun().Status.Unfinished() || len(states[0].DetachedCalls()) > 0 { // Delete would append events
		return
	}
	for _, child := range states[0].Children {
		states = append(states, enginetest.LoadState(g.t, g.Store, child))
	}
	testutil.NoError(g.t, g.Delete(ctx, run.Conversation))
	if erasesAudit {
		for _, state := range states {
			testutil.NoError(g.t, g.Store.DeleteAudit(ctx, state.AuditChanges(0)))
		}
		return
	}
	g.deletedJournals = append(g.deletedJournals, states...)
	if writes := run.UnknownWrites(); len(writes) > 0 && g.random.IntN(2) == 0 {
		testutil.Must(g.Settle(ctx, journal.CallSettled{Call: writes[0].ID, Happened: true}))
		g.settledOrphans[writes[0].ID] = true
	}
}

// checkReportsAgainstJournals generates traffic, and compares every report with a count from the journals.
func checkReportsAgainstJournals(t *testing.T, store journal.Store, seed uint64, advanceClock func(time.Duration)) (runs []countedRun) {
	g := newTrafficGenerator(t, store, seed, advanceClock)
	for round := range 3 {
		for range 70 {
			g.performRandomAction()
		}
		g.waitUntilIdle()
		if round == 1 {
			testutil.NoError(t, store.CompactRunIndex(t.Context()))
		}
		states := slices.Clone(g.deletedJournals)
		heads, _, err := store.List(t.Context(), journal.Query{})
		testutil.NoError(t, err)
		for _, head := range heads {
			states = append(states, enginetest.LoadState(t, store, head.ID))
		}
		runs = countRuns(states, g.settledOrphans)
		for range 15 {
			compareReports(t, g.Harness, runs, newRandomQuery(g.random, runs))
		}
		compareReports(t, g.Harness, runs, nil)
	}
	return runs
}

func TestReportsMatchACountFromTheJournals(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			for _, run := range checkReportsAgainstJournals(t, enginetest.NewStore(t), seed, func(duration time.Duration) { time.Sleep(duration) }) {
				for label := range run.labels {
					seen[label]++
				}
			}
		})
	}
	for _, label := range []string{
		"outcome=unknown_write", "outcome=failed", "outcome=exhausted", "outcome=cancelled", "outcome=waiting", "abandoned=true", "feedback=down",
		"approval=approved", "approval=rejected", "approval=expired", "approval=pending", "denied_by=cap", "failed_tool=shop.break", "sub-agent", "detached",
	} {
		if seen[label] == 0 {
			t.Errorf("no generated run has %s", label)
		}
	}
}
