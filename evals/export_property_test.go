package evals_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// randomAgent has a model and a source that cannot be reached, so an export passes only if it needs neither.
const randomAgent = `
model: {name: compatible/none, base_url: "${RANDOM_TEST_URL}"}
tools:
  shop: {url: "${RANDOM_TEST_URL}"}
  web: {url: "${RANDOM_TEST_URL}"}
personas:
  clerk: {allow: [shop.*, web.*], deny: shop.wipe}
budgets: {run: {steps: 6}}
guards:
  - {name: ceiling, tools: shop.refund, deny: args.amount > 500}
  - {name: quoted, tools: shop.note, deny: not said(args.text)}
approvals:
  - {tools: shop.refund, auto: args.amount <= 50}
  - {tools: shop.note, auto: true}
  - {tools: shop.discount, by: '"manager" in approver.roles'}
`

var (
	firstSeed         = flag.Uint64("first-seed", 0, "the seed of the first random conversation")
	conversationCount = flag.Int("conversations", 100, "the number of random conversations to export")

	customer = spec.User{ID: "ana", Roles: []string{"customer"}}
	manager  = spec.User{ID: "max", Roles: []string{"manager"}}

	// awkwardTexts need quoting in YAML, or look like syntax of an eval file.
	awkwardTexts = []string{"tea", "no", "007", "a: b # c", "two\nlines\n", "${HOME}", "{{ row.x }}", "- [x]", "!tag", "\"烏龍\"", " padded ", "null", "\ttab\n x", "{\"a\": 1}"}
)

// randomConversation is the user, the model and the source of one conversation.
type randomConversation struct {
	*engine.Engine
	t *testing.T

	mu     sync.Mutex // guards random and id
	random *rand.Rand
	id     string
}

func pickOne[T any](c *randomConversation, choices ...T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return choices[c.random.IntN(len(choices))]
}

func (c *randomConversation) hasChance(oneIn int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(oneIn) == 0
}

func (c *randomConversation) getConversation() engine.Conversation {
	return testutil.Must(c.Conversation(context.WithoutCancel(c.t.Context()), c.id))
}

func (c *randomConversation) steerSometimes(ctx context.Context, oneIn int) {
	if c.hasChance(oneIn) {
		_ = c.Steer(ctx, c.getConversation().Run, journal.Input{Text: pickOne(c, awkwardTexts...)}) // the run may have been cancelled
	}
}

func (c *randomConversation) Describe(ctx context.Context) (model.Info, error) {
	c.steerSometimes(ctx, 12)
	return model.Info{Scripted: true}, nil
}

func (c *randomConversation) generateCall() script.Call {
	return pickOne(c,
		script.Call{Tool: "shop.look", Args: pickOne[any](c, nil, map[string]any{"id": 1}, map[string]any{"id": 1, "full": true}, "{broken")},
		script.Call{Tool: "shop.refund", Args: map[string]any{"amount": pickOne[any](c, 10, 80, 90, 900, "many")}},
		script.Call{Tool: "shop.refund", Args: map[string]any{"amount": 80}},
		script.Call{Tool: "shop.discount", Args: map[string]any{"percent": pickOne(c, 5, 15, 25)}},
		script.Call{Tool: "shop.note", Args: map[string]any{"text": pickOne(c, "never said", "order"), "file": pickOne(c, "none", "attachment://1", "attachment://2")}},
		script.Call{Tool: pickOne(c, "shop.wipe", "shop.invented", "shop.confirm")},
	)
}

func (c *randomConversation) Stream(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	c.steerSometimes(ctx, 8)
	reply := script.Reply{Text: pickOne(c, awkwardTexts...)}
	switch {
	case c.hasChance(25):
		emit(model.Delta{Text: pickOne(c, "", "Half a")})
		return nil, &model.Error{Kind: pickOne(c, model.Blocked, model.Unauthorized, model.Unavailable), Message: "failed", SkipsDelay: true}
	case c.hasChance(25):
		testutil.NoError(c.t, c.Cancel(ctx, c.getConversation().Run))
		<-ctx.Done()
		return nil, context.Cause(ctx)
	case c.hasChance(15): // beside another source's read, whether it needs approval would depend on which ends first
		reply.Calls = []script.Call{{Tool: "web.fetch"}}
	case c.hasChance(2):
		reply.Text = pickOne(c, "", reply.Text)
		for range pickOne(c, 1, 1, 2, 3) {
			reply.Calls = append(reply.Calls, c.generateCall())
		}
	}
	return script.Of(append(make([]script.Reply, req.Replies), reply)...).Stream(ctx, req, emit)
}

type randomSource struct {
	*randomConversation
	listing *tool.Listing
}

func (s randomSource) List(context.Context, tool.Caller) (*tool.Listing, error) {
	return s.listing, nil
}

func (randomSource) Close() error { return nil }

func (s randomSource) Call(ctx context.Context, call tool.Call) (*tool.Result, error) {
	switch {
	case call.Name == "confirm" && len(call.Answers) == 0:
		questions := []tool.Question{{Key: "sure", Message: "Sure?", Schema: json.RawMessage(`{"type":"object"}`)}}
		return &tool.Result{Unfinished: &tool.Unfinished{State: "asked", Questions: questions}}, nil
	case !call.Write: // reads run concurrently, so their order must not select the random numbers
		choice := int(crc32.ChecksumIEEE(fmt.Append(call.Args[:len(call.Args):len(call.Args)], len(s.getConversation().Runs))) >> 8)
		return &tool.Result{Texts: []string{awkwardTexts[choice%len(awkwardTexts)]}, Failed: choice%5 == 0}, nil
	case call.Name == "note":
		s.steerSometimes(ctx, 3)
	case s.hasChance(6):
		return nil, &tool.Failure{Err: errors.New("the connection was reset")}
	}
	return &tool.Result{Texts: []string{pickOne(s.randomConversation, awkwardTexts...)}, Failed: s.hasChance(8)}, nil
}

// actOnce does one thing that a person can do while no run is advancing.
func (c *randomConversation) actOnce(ctx context.Context, conversation engine.Conversation) error {
	var approvals []engine.Approval
	var latest engine.Run
	for _, latest = range conversation.Runs {
		approvals = append(approvals, latest.Approvals...)
	}
	isWaiting := latest.Status == journal.Waiting
	input := pickOne(c, journal.Input{Text: "My order"}, journal.Input{Text: pickOne(c, awkwardTexts...)}, journal.Input{Piped: "An order"},
		journal.Input{Files: []journal.File{pickOne(c,
			journal.File{Name: "order.csv", Data: []byte("item\n" + pickOne(c, "tea", "cup"))}, journal.File{Name: "order.html", Data: []byte("<p>Tea</p>")},
			journal.File{Name: "photo.png", Data: []byte("\x89PNG\r\n\x1a\n" + pickOne(c, "a", "b"))},
		)}})
	switch {
	case len(approvals) > 0 && !c.hasChance(4):
		approval := pickOne(c, approvals...)
		decision := engine.Decision{Approval: approval.ID, Approve: !c.hasChance(3), By: customer, Reason: pickOne(c, "", "Because: no")}
		decision.Always = decision.Approve && approval.CanApproveForConversation && c.hasChance(4)
		if decision.Withdraw = !decision.Approve && c.hasChance(3); approval.Delegated && !decision.Withdraw {
			decision.By = manager
		}
		_, err := c.Decide(ctx, decision)
		return err
	case len(latest.Questions) > 0 && !c.hasChance(4):
		_, err := c.Answer(ctx, latest.Questions[0].ID, customer, tool.Answer{Action: pickOne(c, "accept", "decline")})
		return err
	case !isWaiting && len(approvals) == 0 && latest.ID != "" && c.hasChance(3):
		edit := engine.Message{Conversation: c.id, User: customer, Replaces: pickOne(c, conversation.Runs...).ID, InheritsInput: true, Input: journal.Input{Text: pickOne(c, "", "Edited")}}
		if _, err := c.Start(ctx, edit); !errors.Is(err, engine.ErrInvalid) { // a run that a decision started has no message
			return err
		}
	case isWaiting && c.hasChance(4):
		return c.Cancel(ctx, latest.ID)
	}
	_, err := c.Start(ctx, engine.Message{Conversation: c.id, User: customer, Input: input, MayDetach: c.hasChance(2)})
	if isWaiting && err != nil {
		return c.Steer(ctx, latest.ID, input)
	}
	return err
}

// waitUntilSettled returns the conversation once no run is advancing or about to start.
func (c *randomConversation) waitUntilSettled(store journal.Store) engine.Conversation {
	for {
		run := testutil.Must(c.Wait(c.t.Context(), c.getConversation().Run))
		state := testutil.Must(journal.Load(c.t.Context(), store, c.id))
		if state.LatestRun().ID == run.ID && (run.Status == journal.Waiting || len(state.ListDueCalls(journal.Now())) == 0) {
			return c.getConversation()
		}
	}
}

func TestExportsOfRandomConversationsPassOffline(t *testing.T) {
	path := writeFiles(t, "agent.yaml", randomAgent)
	file := testutil.Must(spec.Load(path, spec.Options{LookupEnv: func(string) (string, bool) { return "http://127.0.0.1:1", true }}))
	newTool := func(name, property string, isRead bool) tool.Tool {
		return tool.Tool{Name: name, ReadOnly: isRead, OpenWorld: name == "fetch", Schema: []byte(`{"type":"object","properties":{` + property + `}}`)}
	}
	shop := &tool.Listing{Tools: []tool.Tool{
		newTool("look", "", true), newTool("confirm", "", true), newTool("refund", `"amount":{"type":"integer"}`, false),
		newTool("discount", "", false), newTool("note", "", false), newTool("wipe", "", false),
	}}
	var allExports strings.Builder
	for seed := *firstSeed; seed < *firstSeed+uint64(*conversationCount); seed++ {
		c := &randomConversation{t: t, random: rand.New(rand.NewPCG(seed, 1))}
		agent := &engine.Agent{Spec: file, Models: map[*spec.Model]model.Provider{file.Model: c}, Sources: map[string]tool.Source{
			"shop": randomSource{c, shop}, "web": randomSource{c, &tool.Listing{Tools: []tool.Tool{newTool("fetch", "", true)}}},
		}}
		// Each has its own store, since a write with an unknown outcome affects other conversations.
		store := testutil.Must(bolt.Open(t.TempDir(), bolt.Options{NoSync: true, Exclusive: true}))
		exporter := evals.Exporter{Store: store, Agents: func(journal.AgentRef) (*engine.Agent, error) { return agent, nil }}
		c.Engine = engine.New(engine.Options{Store: store, Agents: exporter.Agents})
		c.id = testutil.Must(c.Open(t.Context(), engine.ConversationParams{User: customer})).ID
		conversation := c.getConversation()
		for range 1 + seed%8 {
			testutil.NoError(t, c.actOnce(t.Context(), conversation))
			conversation = c.waitUntilSettled(store)
		}
		run := pickOne(c, conversation.Run, conversation.Run, pickOne(c, conversation.Runs...).ID)
		text, notes, err := exporter.Export(t.Context(), run, filepath.Dir(path))
		testutil.NoError(t, err)
		c.Shutdown(t.Context())
		testutil.NoError(t, store.Close())

		allExports.WriteString(text)
		report, err := tryRunFile(t, writeFiles(t, "a.eval.yaml", text, "agent.yaml", randomAgent), evals.Options{})
		if err != nil {
			t.Errorf("seed %d: %v\n%s", seed, err, text)
		} else if report.Passed != 1 || slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "does not pass") }) {
			t.Errorf("seed %d: %q\n%s\n%s", seed, notes, evals.FormatDetails(report.Results[0]), text)
		}
	}
	for _, expected := range []string{"steer:", "status: waiting", "status: cancelled", "status: failed", "status: exhausted",
		"withdraw:", "approver:", "always:", "answer:", "lose_reply", "piped:", "attach:", "replaces:"} {
		if !strings.Contains(allExports.String(), expected) {
			t.Errorf("no export has %q", expected)
		}
	}
}
