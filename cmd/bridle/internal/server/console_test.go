package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

const offerMessage = "Offer candidate 1 job 12 at 120000"

// newConsoleFixture has the operators olga, of acme, and otto, of globex. The reply to every make_offer call is lost.
func newConsoleFixture(t *testing.T) (f fixture, application *httptest.Server) {
	keys := slices.Concat(apiKeyConfig.Keys, []auth.Key{newAPIKey("olga", "olga", "ops", "acme"), newAPIKey("otto", "otto", "ops", "globex")})
	f = newFixture(t, &auth.Config{Keys: keys}, Options{Operators: Operators{Role: "ops"}})
	application = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte(`"make_offer"`)) {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.App.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { closeServer(application) })
	f.WriteFile(t, "hiring/.env", "HIRING_URL="+application.URL)
	return f, application
}

func closeServer(server *httptest.Server) {
	_ = server.Listener.Close() // so that no client reconnects; fails if it is closed already
	server.CloseClientConnections()
	server.Close()
}

// listActions returns the operators' actions in the audit trail, sorted.
func listActions(t *testing.T, f fixture) (actions []string) {
	for line := range strings.Lines(f.WithToken(f.server.Env.Identity.OperatorToken()).ExpectStatus(200, "GET /v1/operator/audit", "").Body) {
		if entry := servetest.DecodeJSON[audit.Entry](t, line); entry.Type == "action" {
			actions = append(actions, fmt.Sprint(entry.Action.By, " ", entry.Action.Name, " ", entry.User, " ", entry.Run))
		}
	}
	slices.Sort(actions)
	return actions
}

func TestOperatorActionsAreScopedToWorkspacesAndAudited(t *testing.T) {
	f, _ := newConsoleFixture(t)
	emma, olga := f.WithToken("emma"), f.WithToken("olga")
	lost := emma.WaitForStatus(emma.StartRun("hiring", offerMessage).ID, journal.Waiting)
	f.WithToken("eli").ExpectStatus(200, "POST /v1/approvals/"+lost.Approvals[0].ID, `{"decision":"approve"}`)
	callID := emma.WaitForStatus(lost.ID, journal.Completed).UnknownWrites()[0].ID
	waiting := emma.WaitForStatus(emma.StartRun("hiring", offerMessage).ID, journal.Waiting)
	requests := []struct {
		route, body, expected string
		status                int
	}{
		{"GET /v1/operator/runs/" + lost.ID, "", `"lookup":"job"`, 200},
		{"GET /v1/operator/runs/" + lost.ID + "/eval?dir=/", "", `agent: agent.yaml\n`, 200},
		{"POST /v1/operator/calls/" + callID, `{"happened":true,"note":"Seen in Trellis"}`, lost.ID, 200},
		{"POST /v1/operator/calls/" + callID, `{"happened":true}`, lost.ID, 200},
		{"POST /v1/operator/calls/" + callID, `{"happened":false}`, "not unknown", 409},
		{"GET /v1/operator/runs/" + lost.ID, "", `"note":"Seen in Trellis"`, 200},
		{"POST /v1/operator/runs/" + waiting.ID + "/cancel", "", "", 204},
		{"POST /v1/operator/runs/" + lost.ID + "/cancel", "", "has ended", 409},
		{"GET /v1/operator/runs/" + callID, "", "not found", 404},
	}
	for _, request := range requests {
		f.WithToken("otto").ExpectStatus(404, request.route, request.body)
		emma.ExpectStatus(403, request.route, request.body)
	}
	testutil.Equal(t, "the actions", listActions(t, f), nil)
	for _, request := range requests {
		testutil.Contains(t, request.route, olga.ExpectStatus(request.status, request.route, request.body).Body, request.expected)
	}
	emma.WaitForStatus(waiting.ID, journal.Cancelled)
	olga.ExpectStatus(200, "GET /v1/operator/audit?user=emma", "")
	testutil.Equal(t, "the actions", listActions(t, f), []string{
		"olga cancel_run emma " + waiting.ID, "olga export_audit  ", "olga export_eval emma " + lost.ID, "olga settle_call emma " + lost.ID, "olga view_run emma " + lost.ID,
	})

	emma.ExpectStatus(204, "DELETE /v1/conversations/"+lost.Conversation, "")
	f.WithToken("otto").ExpectStatus(404, requests[0].route, "")
	details := servetest.DecodeJSON[engine.RunDetails](t, olga.ExpectStatus(200, requests[0].route, "").Body)
	if details.Conversation != nil || len(details.Steps) != 2 || details.Steps[1].Settled.Note != "Seen in Trellis" {
		t.Errorf("after deletion: %+v", details)
	}
	f.WithToken(f.server.Env.Identity.OperatorToken()).ExpectStatus(200, "POST /v1/operator/erase", `{"user":"emma"}`)
	testutil.Equal(t, "the actions after erasure", listActions(t, f), []string{"olga export_audit  "})
}

func TestAReplacedRunIsShownWithItsOwnMessages(t *testing.T) {
	f, _ := newConsoleFixture(t)
	emma := f.WithToken("emma")
	first := emma.WaitForStatus(emma.StartRun("talk", "first draft").ID, journal.Completed)
	emma.ExpectStatus(202, "POST /v1/conversations/"+first.Conversation+"/runs", `{"input":"second draft","replaces":"`+first.ID+`"}`)
	details := servetest.DecodeJSON[engine.RunDetails](t, f.WithToken("olga").ExpectStatus(200, "GET /v1/operator/runs/"+first.ID, "").Body)
	testutil.Equal(t, "the first message", details.Conversation.Messages[0].Text, "first draft")
}

func TestOnlyOperatorsAreGivenTheConsolePath(t *testing.T) {
	f, _ := newConsoleFixture(t)
	for key, expected := range map[string]string{"olga": "/operator", "emma": "", "": ""} {
		testutil.Equal(t, key, servetest.DecodeJSON[struct{ Console string }](t, f.WithToken(key).ExpectStatus(200, "GET /v1/me", "").Body).Console, expected)
	}
}

func TestAgentHealthBypassesCachesAndCountsOnlyTheOperatorsWorkspaces(t *testing.T) {
	f, application := newConsoleFixture(t)
	emma := f.WithToken("emma")
	emma.WaitForStatus(emma.StartRun("hiring", "Find Go jobs").ID, journal.Completed)
	type health struct {
		Name, Status string
		CallCount    int `json:"recent_calls"`
	}
	getJobsHealth := func(key string) health {
		body := f.WithToken(key).ExpectStatus(200, "GET /v1/operator/agents", "").Body
		return servetest.DecodeJSON[struct{ Items []struct{ Sources []health } }](t, body).Items[0].Sources[0]
	}
	testutil.Equal(t, "olga's view", getJobsHealth("olga"), health{"jobs", "ok", 1})
	testutil.Equal(t, "otto's view", getJobsHealth("otto"), health{"jobs", "ok", 0})
	closeServer(application)
	testutil.Equal(t, "the view with the source down", getJobsHealth("olga"), health{"jobs", "unavailable", 1})
}
