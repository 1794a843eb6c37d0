// Package examples_test runs each example's conversations through the real engine, store and MCP client.
package examples_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/tool"
	httptool "github.com/bridle/bridle/engine/tool/http"
	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func loadAgent(t *testing.T, path string, env map[string]string) *engine.Agent {
	file, err := spec.Load(path, spec.Options{LookupEnv: func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}})
	testutil.NoError(t, err)
	if len(file.Warnings) > 0 {
		t.Error(file.Warnings)
	}
	provider, err := script.New(file.Model)
	testutil.NoError(t, err)
	agent := &engine.Agent{Spec: file, Sources: map[string]tool.Source{}, Models: map[*spec.Model]model.Provider{file.Model: provider}}
	for _, source := range file.Sources {
		if source.API != nil {
			agent.Sources[source.Name] = httptool.New(source, "")
		} else {
			agent.Sources[source.Name] = mcp.New(source, mcp.Options{})
		}
		t.Cleanup(func() { agent.Sources[source.Name].Close() })
	}
	return agent
}

// verifyAgent checks every name in the file against what the servers offer to user.
func verifyAgent(t *testing.T, agent *engine.Agent, user spec.User) {
	listings, failures := agent.ListTools(t.Context(), agent.Spec.Sources, tool.Caller{User: user})
	if problems := agent.Verify(listings, true); len(failures) > 0 || len(problems) > 0 {
		t.Fatal(failures, problems)
	}
}

// A chat is one user's conversation.
type chat struct {
	t      *testing.T
	engine *engine.Engine
	user   spec.User
	run    engine.Run
}

func newChat(t *testing.T, agent *engine.Agent, user spec.User) *chat {
	store := enginetest.NewStore(t)
	e := engine.New(engine.Options{Store: store, Agents: func(journal.AgentRef) (*engine.Agent, error) { return agent, nil }})
	t.Cleanup(func() { e.Shutdown(context.Background()) })
	return &chat{t: t, engine: e, user: user}
}

func (c *chat) waitForRun(run string, err error) *chat {
	c.t.Helper()
	testutil.NoError(c.t, err)
	c.run, err = c.engine.Wait(c.t.Context(), run)
	testutil.NoError(c.t, err)
	return c
}

func (c *chat) sendMessage(text string) *chat {
	c.t.Helper()
	run, err := c.engine.Start(c.t.Context(), engine.Message{
		Conversation: c.run.Conversation, User: c.user, Input: journal.Input{Text: text},
	})
	return c.waitForRun(run.ID, err)
}

func (c *chat) getApproval() engine.Approval {
	c.t.Helper()
	if len(c.run.Approvals) != 1 {
		c.t.Fatalf("expected one approval; actual: %+v", c.run)
	}
	return c.run.Approvals[0]
}

func (c *chat) approveAs(by spec.User) *chat {
	c.t.Helper()
	return c.waitForRun(c.engine.Decide(c.t.Context(), engine.Decision{Approval: c.getApproval().ID, Approve: true, By: by}))
}

func (c *chat) assertOutput(expected string) {
	c.t.Helper()
	if c.run.Status != journal.Completed || !strings.Contains(c.run.Output, expected) {
		c.t.Fatalf("expected an answer with %q; actual: %+v (error: %v)", expected, c.run, c.run.Error)
	}
}

func TestNotes(t *testing.T) {
	notes, user := t.TempDir(), spec.User{ID: "local"}
	testutil.NoError(t, os.CopyFS(notes, os.DirFS("notes/notes")))
	agent := loadAgent(t, "notes/agent.yaml", nil)
	args := agent.Spec.Sources[0].Stdio.Args
	args[len(args)-1] = notes
	verifyAgent(t, agent, user)

	c := newChat(t, agent, user)
	c.sendMessage("What notes do I have?").assertOutput("- On call (`on-call.md`)")
	c.sendMessage("When is the launch?").assertOutput("Tuesday 9 March")
	c.sendMessage("Where is the zebra?").assertOutput("say nothing about that")
	c.sendMessage("Add a note: the zebra is in the garden").approveAs(user).assertOutput("the-zebra-is-in-the-garden.md")
	c.sendMessage("Where is the zebra?").assertOutput("in the garden")
}
