package server

import (
	"regexp"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestEveryRouteIsolatesUsersAndWorkspaces(t *testing.T) {
	f := newFixture(t, oidcConfig, Options{})
	emma, eli, operator := f.WithToken("emma"), f.WithToken("eli"), f.WithToken(f.server.Env.Identity.OperatorToken())
	run := emma.WaitForStatus(emma.StartRun("hiring", "Offer candidate 1 job 12 at 120000").ID, journal.Waiting)
	approval, ana := run.Approvals[0], f.WithToken("ana")
	questionRun := ana.WaitForStatus(ana.StartRun("hiring", "Verify my identity").ID, journal.Waiting)
	const message, anySuccess, skipped = `{"input":"hello"}`, 0, "-"

	// status is what another user gets; anySuccess is a 2xx response that contains none of the owner's data.
	cases := map[string]struct {
		id, body string
		status   int
	}{
		"GET /healthz": {}, "GET /readyz": {}, "GET /openapi.json": {}, "GET /v1/me": {}, "GET /v1/agents": {},
		"GET /v1/conversations": {}, "GET /v1/approvals": {}, "POST /auth/logout": {},
		"GET /auth/login":                      {id: skipped}, // reads no identity; package auth tests it with a provider
		"GET /auth/callback":                   {status: 401},
		"POST /v1/conversations":               {"", `{"agent":"hiring","workspace":"initech"}`, 404},
		"GET /v1/conversations/{id}":           {run.Conversation, "", 404},
		"DELETE /v1/conversations/{id}":        {run.Conversation, "", 404},
		"POST /v1/conversations/{id}/runs":     {run.Conversation, message, 404},
		"GET /v1/files/{id}":                   {"file" + run.ID[len("run"):], "", 404}, // files_test.go tries a file that exists
		"GET /v1/runs/{id}":                    {run.ID, "", 404},
		"GET /v1/runs/{id}/events":             {run.ID, "", 404},
		"PATCH /v1/conversations/{id}":         {run.Conversation, `{"title":"Offer"}`, 404},
		"POST /v1/runs/{id}/feedback":          {run.ID, `{"rating":"up"}`, 404},
		"DELETE /v1/runs/{id}/feedback":        {run.ID, "", 404},
		"POST /v1/conversations/{id}/transfer": {run.Conversation, `{"guest_token":"emma"}`, 404},
		"POST /v1/runs/{id}/cancel":            {run.ID, "", 404},
		"POST /v1/runs/{id}/messages":          {run.ID, message, 404},
		"GET /v1/approvals/{id}":               {approval.ID, "", 404},
		"POST /v1/approvals/{id}":              {approval.ID, `{"decision":"approve"}`, 404},
		"POST /v1/questions/{id}":              {questionRun.Questions[0].ID, `{"action":"decline"}`, 404},
		"GET /v1/agents/{agent}/commands":      {"linked", "", 403},
		"GET /v1/memories":                     {},
		"DELETE /v1/memories/{agent}":          {id: "hiring"},
		"DELETE /v1/memories/{agent}/{id}":     {"hiring/note_1", "", 404},
		"POST /hooks/{agent}/{name}":           {"hiring/none", "{}", 404},
		"GET /v1/connections":                  {}, "GET /oauth/client.json": {},
		"POST /v1/connections":                    {"", `{"code":"AAAA-AAAA-AAAA"}`, 404}, // package oauth tries another user's code
		"POST /v1/connections/{agent}/{source}":   {"linked/hr", "", 404},
		"DELETE /v1/connections/{agent}/{source}": {"linked/hr", "", 404},
		"GET /oauth/connect/{ticket}":             {run.ID, "", 410}, // a run's id is not a ticket
		"GET /oauth/callback":                     {status: 400},
		"GET /v1/models":                          {},
		"POST /v1/chat/completions":               {body: `{"model":"hiring","messages":[{"role":"user","content":"hello"}]}`},
		"POST /agui/{agent}":                      {"hiring", `{"threadId":"` + run.Conversation + `","runId":"1","resume":[{"interruptId":"` + approval.ID + `","status":"cancelled"}]}`, 404},
		"POST /mcp/{agent}":                       {"hiring?workspace=initech", "{}", 404}, // mcp_test.go tries others' runs and sessions
		"DELETE /mcp/{agent}":                     {"hiring?workspace=initech", "", 404},
		"GET /v1/operator/runs":                   {status: 403},
		"POST /v1/operator/runs":                  {status: 403},
		"GET /v1/operator/runs/{id}/timeline":     {run.ID, "", 403},
		"GET /v1/operator/runs/{id}/eval":         {run.ID, "", 403},
		"POST /v1/operator/runs/{id}/resume":      {run.ID, "", 403},
		"POST /v1/operator/calls/{id}":            {approval.Call, `{"happened":true}`, 403},

		"GET /v1/operator/runs/{id}": {run.ID, "", 403}, "POST /v1/operator/runs/{id}/cancel": {run.ID, "", 403}, "GET /v1/operator/agents": {status: 403},
		"DELETE /v1/runs/{id}/connections/{source}": {run.ID + "/connections/hr", "", 404},

		"GET /metrics": {status: 403}, "GET /v1/operator/audit": {status: 403}, "GET /v1/operator/spending": {status: 403},
		"GET /v1/operator/overview": {status: 403}, "GET /v1/operator/variants": {status: 403},
		"GET /v1/operator/backup": {status: 403}, "POST /v1/operator/erase": {"", `{"user":"emma"}`, 403},
	}
	emmaData := f.server.Env.Engine.UserData("hiring", spec.User{ID: "emma", Workspace: "acme"})
	testutil.NoError(t, emmaData.Update(t.Context(), func([]byte) ([]byte, error) { return []byte(`[{"id":"note_1","text":"` + run.ID + `"}]`), nil }))
	anonymous := servetest.DecodeJSON[struct{ Token string }](t, f.ExpectStatus(201, "POST /v1/conversations", "").Body).Token
	for name, access := range f.server.Routes {
		c, ok := cases[name]
		if !ok {
			t.Errorf("%s has no case", name)
		}
		if !ok || c.id == skipped {
			continue
		}
		name = regexp.MustCompile(`\{.*\}`).ReplaceAllString(name, c.id)
		for _, otherUser := range []string{"rita", "gus", "emma-moved", anonymous} {
			reply := f.WithToken(otherUser).Do(name, c.body)
			leaks := strings.Contains(reply.Body, `"agent":"linked"`) ||
				strings.Contains(reply.Body, run.Conversation[5:]) || strings.Contains(reply.Body, questionRun.Conversation[5:])
			if leaks || c.status == anySuccess && reply.Status >= 300 || c.status != anySuccess && reply.Status != c.status {
				t.Errorf("%s as %s: %d %s", name, otherUser, reply.Status, reply.Body)
			}
		}
		if access == httpapi.Authenticated || access == httpapi.OperatorOnly {
			f.ExpectStatus(401, name, c.body)
			f.WithToken("rita").ExpectStatus(401, name, c.body, "Bridle-User", `{"id":"emma","workspaces":["acme"]}`)
		}
	}
	if current := emma.WaitForStatus(run.ID, journal.Waiting); !current.UpdatedAt.Equal(run.UpdatedAt) || len(f.App.Writes()) > 0 {
		t.Fatalf("another user changed the run: %+v", current)
	}

	// The same ids work for the users who are entitled to them.
	for c, routes := range map[servetest.Client][]string{
		emma:     {"GET /v1/memories", "GET /v1/conversations", "GET /v1/conversations/" + run.Conversation},
		eli:      {"GET /v1/approvals", "GET /v1/approvals/" + approval.ID},
		operator: {"GET /v1/approvals", "GET /v1/operator/runs", "GET /v1/operator/runs/" + run.ID + "/timeline?follow=true"},
	} {
		for _, route := range routes {
			testutil.Contains(t, route, c.ExpectStatus(200, route, "").Body, run.ID)
		}
	}
	emma.ExpectStatus(200, "POST /v1/connections/linked/hr", "")
	if body := emma.ExpectStatus(200, "GET /v1/connections", "").Body; !strings.Contains(body, `"agent":"linked"`) {
		t.Errorf("unexpected body: %v", body)
	}
	ana.ExpectStatus(200, "POST /v1/questions/"+questionRun.Questions[0].ID, `{"action":"decline"}`)
	eli.ExpectStatus(404, "GET /v1/runs/"+run.ID, "")
	emma.ExpectStatus(403, "POST /v1/approvals/"+approval.ID, `{"decision":"approve"}`)
	eli.ExpectStatus(200, "POST /v1/approvals/"+approval.ID, `{"decision":"approve"}`)
	eli.ExpectStatus(200, "POST /v1/approvals/"+approval.ID, `{"decision":"approve"}`)
	eli.ExpectStatus(409, "POST /v1/approvals/"+approval.ID, `{"decision":"reject"}`)
	emma.OpenEvents(run.ID).ReadUntil("run.finished")
	if len(f.App.Writes()) != 1 {
		t.Errorf("writes: %v", f.App.Writes())
	}
	emma.ExpectStatus(204, "DELETE /v1/conversations/"+run.Conversation, "")
	emma.ExpectStatus(404, "GET /v1/runs/"+run.ID, "")
}

func TestUnauthenticatedCallerRequiresAnAnonymousPersona(t *testing.T) {
	f := newFixture(t, apiKeyConfig, Options{})
	const hello = `{"model":"hiring","messages":[{"role":"user","content":"hello"}]}`
	f.WithToken("emma").ExpectStatus(200, "POST /v1/chat/completions", hello)
	f.ExpectStatus(200, "POST /v1/chat/completions", hello)
	if body := f.ExpectStatus(200, "GET /v1/models", "").Body; !strings.Contains(body, `"hiring"`) || strings.Contains(body, "talk") {
		t.Errorf("unexpected body: %v", body)
	}
	if body := f.ExpectStatus(200, "GET /v1/conversations", "").Body; strings.Contains(body, "conv_") {
		t.Errorf("unexpected body: %v", body)
	}
	f.ExpectStatus(401, "POST /v1/chat/completions", strings.Replace(hello, "hiring", "talk", 1))

	privateAgents := f.server.Env.Agents()[1:]
	f.server.Env.Agents = func() []Agent { return privateAgents }
	for _, route := range []string{"GET /v1/models", "GET /v1/conversations", "GET /v1/approvals", "POST /v1/chat/completions"} {
		f.ExpectStatus(401, route, "")
	}
}
