package apiclient

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path/filepath"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

type object = map[string]any

// Start requires an agent that the server serves. A server from Dial may have
// its own copy of the file, so the agent is also matched by name.
func (c *Client) Start(ctx context.Context, m engine.Message) (engine.Run, error) {
	return c.StartOnce(ctx, "", m)
}

// StartOnce is Start, but returns the same run for the same key, unless that is empty.
func (c *Client) StartOnce(ctx context.Context, key string, m engine.Message) (engine.Run, error) {
	if c.isExplicit {
		m.Agent.Name = filepath.Base(m.Agent.Path)
		if file, err := spec.Load(m.Agent.Path, spec.Options{Model: m.Agent.Model}); err == nil {
			m.Agent.Name = file.Name
		}
	}
	job := apitypes.Job{Agent: m.Agent, Conversation: m.Conversation, Persona: m.Persona, Input: m.Input, Set: m.Set, Key: key}
	return fetchJSON[engine.Run](ctx, c, request{path: "/v1/operator/runs", user: &m.User, body: job})
}

// Decide records a decision.
func (c *Client) Decide(ctx context.Context, d engine.Decision) (run string, err error) {
	body := object{"decision": "reject", "reason": d.Reason, "always": d.Always, "in_advance": d.InAdvance}
	if d.Approve {
		body["decision"] = "approve"
	}
	return c.callForRunID(ctx, request{path: formatPath("/v1/approvals/%s", d.Approval), user: &d.By, body: body})
}

// Answer answers a tool's question.
func (c *Client) Answer(ctx context.Context, id string, user spec.User, answer tool.Answer) (run string, err error) {
	return c.callForRunID(ctx, request{path: formatPath("/v1/questions/%s", id), user: &user, body: answer})
}

// Settle records the outcome of a write whose outcome was unknown.
func (c *Client) Settle(ctx context.Context, settled journal.CallSettled) (run string, err error) {
	body := object{"happened": settled.Happened, "note": settled.Note}
	return c.callForRunID(ctx, request{path: formatPath("/v1/operator/calls/%s", settled.Call), user: &spec.User{ID: settled.By}, body: body})
}

// callForRunID returns the run that a request concerns, even if the request fails.
func (c *Client) callForRunID(ctx context.Context, r request) (run string, err error) {
	response, err := fetchJSON[struct{ Run string }](ctx, c, r)
	if problemErr, ok := errors.AsType[problemError](err); ok {
		return problemErr.runID, err
	}
	return response.Run, err
}

// Resume makes the server re-evaluate a run.
func (c *Client) Resume(ctx context.Context, run string) error {
	return c.callJSON(ctx, request{path: formatPath("/v1/operator/runs/%s/resume", run), body: object{}}, &engine.Run{})
}

// Cancel stops a run.
func (c *Client) Cancel(ctx context.Context, run string) error {
	return c.callJSON(ctx, request{path: formatPath("/v1/runs/%s/cancel", run), body: object{}}, &engine.Run{})
}

// Run returns the current state of a run.
func (c *Client) Run(ctx context.Context, id string) (engine.Run, error) {
	return fetchJSON[engine.Run](ctx, c, request{path: formatPath("/v1/runs/%s", id)})
}

// ExportEval returns a run as an eval file to be saved in dir, with notes on what it lacks.
func (c *Client) ExportEval(ctx context.Context, run, dir string) (file string, notes []string, err error) {
	response, err := fetchJSON[apitypes.ExportedEval](ctx, c, request{path: formatPath("/v1/operator/runs/%s/eval", run) + "?dir=" + url.QueryEscape(dir)})
	return response.File, response.Notes, err
}

// Conversation returns the transcript of the conversation that contains id.
func (c *Client) Conversation(ctx context.Context, id string) (engine.Conversation, error) {
	return fetchJSON[engine.Conversation](ctx, c, request{path: formatPath("/v1/conversations/%s", journal.GetConversationID(id))})
}

// Approvals lists those that approver may decide, or all if that is nil.
func (c *Client) Approvals(ctx context.Context, approver *spec.User, cursor string, limit int) (all []engine.Approval, next string, err error) {
	for next = cursor; ; {
		var batch apitypes.List[engine.Approval]
		err = c.callJSON(ctx, request{path: "/v1/approvals?limit=200&cursor=" + url.QueryEscape(next), user: approver}, &batch)
		all, next = append(all, batch.Items...), *cmp.Or(batch.Next, new(""))
		if err != nil || next == "" || limit > 0 && len(all) >= limit {
			return all, next, err
		}
	}
}

// Commands lists the prompts of the agent that params names.
func (c *Client) Commands(ctx context.Context, params engine.ConversationParams, _ string) ([]engine.Command, error) {
	query := url.Values{"persona": {params.Persona}, "workspace": {params.User.Workspace}}
	return fetchItems[engine.Command](ctx, c, request{path: formatPath("/v1/agents/%s/commands?", params.Agent.Name) + query.Encode(), user: &params.User})
}
