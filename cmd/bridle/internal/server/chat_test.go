package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func sendAndComplete(c servetest.Client, conversationID, body string) engine.Run {
	started := servetest.DecodeJSON[engine.Run](c.T, c.ExpectStatus(202, "POST /v1/conversations/"+conversationID+"/runs", body).Body)
	return c.WaitForStatus(started.ID, journal.Completed)
}

func TestRenameSearchFeedbackAndReplaceRoutes(t *testing.T) {
	f := newFixture(t, apiKeyConfig, Options{})
	ana := f.WithToken("ana")
	id := ana.OpenConversation("hiring")
	first, path := sendAndComplete(ana, id, `{"input":"Find Go jobs"}`), "/v1/conversations/"+id
	feedbackPath := "/v1/runs/" + first.ID + "/feedback"
	for _, c := range []struct {
		status                int
		route, body, expected string
	}{
		{200, "PATCH " + path, `{"title":"Job hunt"}`, `"title":"Job hunt"`},
		{400, "PATCH " + path, `{"title":" "}`, "1 to 200"},
		{400, "PATCH " + path, `{"title":"` + strings.Repeat("é", 201) + `"}`, "not 201"},
		{200, "GET /v1/conversations?q=HUNT+matching", "", `"run":"` + first.ID + `","text":"Showing`},
		{200, "GET /v1/conversations?q=absent", "", `"items":[]`},
		{200, "POST " + feedbackPath, `{"rating":"up"}`, `"feedback":{"rating":"up"}`},
		{200, "POST " + feedbackPath, `{"rating":"down","comment":"Too few"}`, "Too few"},
		{400, "POST " + feedbackPath, `{"rating":"meh"}`, "up or down"},
		{400, "POST " + feedbackPath, `{}`, "up or down"},
		{400, "POST " + feedbackPath, `{"rating":"up","comment":"` + strings.Repeat("a", 4001) + `"}`, "4000"},
		{200, "GET " + path, "", `"feedback":{"rating":"down","comment":"Too few"}`},
		{204, "DELETE " + feedbackPath, "", ""},
		{404, "POST " + path + "/runs", `{"replaces":"run_other_1"}`, "not_found"},
		{400, "POST /v1/runs/" + first.ID + "/messages", `{"input":"a","replaces":"b"}`, "replaces"},
		{400, "GET " + path + "?cursor=unknown", "", "cursor"},
	} {
		testutil.Contains(t, c.route, ana.ExpectStatus(c.status, c.route, c.body).Body, c.expected)
	}
	testutil.NotContains(t, "the run", ana.ExpectStatus(200, "GET /v1/runs/"+first.ID, "").Body, "feedback")
	f.WithToken(f.server.Env.Identity.OperatorToken()).ExpectStatus(404, "POST "+feedbackPath, `{"rating":"up"}`)

	retried := sendAndComplete(ana, id, fmt.Sprintf(`{"replaces":%q}`, first.ID))
	if retried.Output != first.Output || retried.Replaces != first.ID {
		t.Errorf("retried run: %+v", retried)
	}
	ana.ExpectStatus(409, "POST "+path+"/runs", fmt.Sprintf(`{"replaces":%q}`, first.ID))
	sendAndComplete(ana, id, fmt.Sprintf(`{"replaces":%q,"input":"Tell me about job 12"}`, retried.ID))
	testutil.NotContains(t, "the transcript", ana.ExpectStatus(200, "GET "+path+"?limit=5", "").Body, "Find Go jobs")
}

func TestGuestIsToldToSignInAndTransfersTheConversation(t *testing.T) {
	f := newFixture(t, apiKeyConfig, Options{})
	createGuest := func() struct{ ID, Token string } {
		return servetest.DecodeJSON[struct{ ID, Token string }](t, f.ExpectStatus(201, "POST /v1/conversations", `{"agent":"hiring"}`).Body)
	}
	created, other := createGuest(), createGuest()
	guest, ana, path := f.WithToken(created.Token), f.WithToken("ana"), "/v1/conversations/"+created.ID
	denied := sendAndComplete(guest, created.ID, `{"input":"Apply to job 12"}`)
	if call := denied.Calls[0]; !call.Remedy.SignIn || strings.Contains(call.Message, "no tool named") {
		t.Errorf("denied call: %+v", call)
	}

	route, body := "POST "+path+"/transfer", fmt.Sprintf(`{"guest_token":%q}`, created.Token)
	ana.ExpectStatus(404, route, fmt.Sprintf(`{"guest_token":%q}`, other.Token))
	f.WithToken(other.Token).ExpectStatus(403, route, body)
	for range 2 {
		testutil.Contains(t, "the head", ana.ExpectStatus(200, route, body).Body, `"persona":"applicant","workspace":"acme","user":"ana"`)
	}
	f.WithToken("emma").ExpectStatus(404, route, body)
	guest.ExpectStatus(404, "GET "+path, "")
	testutil.NotContains(t, "the guest's list", guest.ExpectStatus(200, "GET /v1/conversations", "").Body, created.ID)
	testutil.Contains(t, "the user's list", ana.ExpectStatus(200, "GET /v1/conversations", "").Body, created.ID)
	operator := f.WithToken(f.server.Env.Identity.OperatorToken())
	testutil.Contains(t, "the user's audit records", operator.ExpectStatus(200, "GET /v1/operator/audit?user=ana", "").Body, denied.Calls[0].ID)

	retried := servetest.DecodeJSON[engine.Run](t, ana.ExpectStatus(202, "POST "+path+"/runs", fmt.Sprintf(`{"replaces":%q}`, denied.ID)).Body)
	if run := ana.WaitForStatus(retried.ID, journal.Waiting); run.Approvals[0].Tool != "hr.apply_to_job" {
		t.Errorf("retried run: %+v", run)
	}
}

func TestDenialNamesOnlyAPersonaOfTheUser(t *testing.T) {
	both := auth.Key{Key: "both", User: spec.User{ID: "emma", Roles: []string{"recruiter", "employer"}, Workspaces: []string{"acme"}}}
	f := newFixture(t, &auth.Config{Keys: append([]auth.Key{both}, apiKeyConfig.Keys...)}, Options{})
	for key, expected := range map[string]journal.Remedy{"both": {Persona: "employer"}, "rita": {}} {
		client := f.WithToken(key)
		run := sendAndComplete(client, client.OpenConversation("hiring"), `{"input":"Offer candidate 1 job 12 at 120000"}`)
		if actual := run.Calls[0].Remedy; actual != expected {
			t.Errorf("%s: expected %+v, actual %+v", key, expected, actual)
		}
	}
}
