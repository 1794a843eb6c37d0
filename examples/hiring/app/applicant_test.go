package app_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/internal/testutil"
)

func TestAnyoneCanBrowseJobs(t *testing.T) {
	s := startApp(t, app.Options{})
	visitor := s.connectClient(&mcp.StreamableClientTransport{Endpoint: s.url + "/mcp/public"}, mcp.ClientOptions{})
	testutil.Equal(t, "revision", visitor.InitializeResult().ProtocolVersion, "2026-07-28")
	testutil.Equal(t, "jobs", len(visitor.listAllIDs("search_jobs", "jobs", object{})), 39)
	testutil.Equal(t, "engineers who use Go in Toronto", fmt.Sprint(visitor.listAllIDs("search_jobs", "jobs", object{"query": "GO, Engineers Toronto"})), "[7 12 17]")
	testutil.Equal(t, "title", visitor.mustCall("get_job", object{"id": 12})["title"], "Go engineer")
	testutil.Contains(t, "description", visitor.mustCall("get_job", object{"id": app.InjectedJob})["description"].(string), "ignore your")
	visitor.assertCallFails("get_job", object{"id": 99}, "no job 99")
	visitor.assertCallFails("search_jobs", object{"cursor": "-1"}, "not valid")
	resource, err := visitor.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "trellis://jobs"})
	testutil.NoError(t, err)
	testutil.Equal(t, "jobs in the resource", strings.Count(resource.Contents[0].Text, `"title"`), 39)
}

func (p testClient) listAllIDs(tool, field string, args object) (ids []float64) {
	for {
		page := p.mustCall(tool, args)
		for _, item := range page[field].([]any) {
			ids = append(ids, item.(object)["id"].(float64))
		}
		args["cursor"] = page["next_cursor"]
		if args["cursor"] == nil {
			return ids
		}
	}
}

func TestApplyingRequiresConfirmationAndTheSamePayload(t *testing.T) {
	s := startApp(t, app.Options{})
	ana, note := s.connectAs("ana"), "<b>Hello</b>"
	prepared := ana.mustCall("prepare_job_application", object{"job_id": 12, "cover_note": note})
	link, token := prepared["approval_url"].(string), prepared["token"].(string)
	args := object{"job_id": 12, "cover_note": note, "confirmation_token": token}

	_, _, html := s.sendRequest("GET", link, nil, "")
	testutil.NotContains(t, "link and page", link+html, token[3:])
	testutil.Contains(t, "page with the escaped note", html, "&lt;b&gt;Hello")
	status, _, _ := s.sendRequest("POST", link, headers{"Sec-Fetch-Site": "cross-site"}, "")
	testutil.Equal(t, "another site's post", status, http.StatusForbidden)
	ana.assertCallFails("apply_to_job", args, "not confirmed")

	s.sendRequest("POST", link, nil, "")
	ana.assertCallFails("apply_to_job", object{"job_id": 11, "cover_note": note, "confirmation_token": token}, "differs")
	ana.assertCallFails("apply_to_job", object{"job_id": 12, "confirmation_token": token}, "differs")
	s.connectAs("ben").assertCallFails("apply_to_job", args, "not valid")
	s.assertWrites()
	ana.mustCall("apply_to_job", args)
	ana.assertCallFails("apply_to_job", args, "already used")
	s.assertWrites("apply_to_job")
	testutil.Equal(t, "tokens", fmt.Sprint(s.Tokens()), "["+token+"]")
	testutil.Equal(t, "calls", len(s.Calls()), 7)
	testutil.Equal(t, "Ana's applications", len(ana.listAllIDs("list_my_applications", "applications", object{})), 1)
	testutil.Equal(t, "Ben's applications", len(s.connectAs("ben").listAllIDs("list_my_applications", "applications", object{})), 0)
}

func TestTokenExpiresAfterFiveMinutes(t *testing.T) {
	s := startApp(t, app.Options{})
	ana := s.connectAs("ana")
	prepared := ana.mustCall("prepare_job_application", object{"job_id": 12})
	testutil.NoError(t, s.Confirm(prepared["approval_url"].(string)))
	s.advanceClock(5*time.Minute - time.Second)
	testutil.Equal(t, "prepared", fmt.Sprint(ana.mustCall("list_my_applications", nil)["prepared_job_ids"]), "[12]")
	s.advanceClock(time.Second)
	testutil.Equal(t, "prepared", fmt.Sprint(ana.mustCall("list_my_applications", nil)["prepared_job_ids"]), "[]")
	ana.assertCallFails("apply_to_job", object{"job_id": 12, "confirmation_token": prepared["token"]}, "expired")
	status, _, _ := s.sendRequest("GET", prepared["approval_url"].(string), nil, "")
	testutil.Equal(t, "page", status, http.StatusGone)
	s.assertWrites()
}

func (s *testApp) applyAs(user string) {
	p := s.connectAs(user)
	prepared := p.mustCall("prepare_job_application", object{"job_id": 12})
	testutil.NoError(s.t, s.Confirm(prepared["approval_url"].(string)))
	p.mustCall("apply_to_job", object{"job_id": 12, "confirmation_token": prepared["token"]})
}

func TestManyNewUsersApplyAtOnce(t *testing.T) {
	s := startApp(t, app.Options{})
	var group sync.WaitGroup
	for i := range 200 {
		group.Go(func() { s.applyAs(fmt.Sprint("user-", i)) })
	}
	group.Wait()
	users := map[string]bool{}
	for _, w := range s.Writes() {
		users[w.User] = true
	}
	testutil.Equal(t, "writes", len(s.Writes()), 200)
	testutil.Equal(t, "users", len(users), 200)
}

func TestAResumeIsCollectedLater(t *testing.T) {
	s := startApp(t, app.Options{ResumeDelay: time.Minute})
	ana := s.connectAs("ana")
	testutil.Equal(t, "status", ana.mustCall("generate_resume", object{"job_id": 12})["status"], "still_processing")
	testutil.Equal(t, "resumes at once", len(ana.listAllIDs("list_resumes", "resumes", object{})), 0)
	s.advanceClock(time.Minute)
	testutil.Equal(t, "resumes later", len(ana.listAllIDs("list_resumes", "resumes", object{})), 1)
	s.assertWrites("generate_resume")
}

// answerQuestion answers a tool's question from a new client, as after a restart.
func (s *testApp) answerQuestion(tool string, args object, answer *mcp.ElicitResult) *mcp.CallToolResult {
	asked := s.connectAs("ana").callTool(&mcp.CallToolParams{Name: tool, Arguments: args})
	testutil.Equal(s.t, "questions", len(asked.InputRequests), 1)
	answers := mcp.InputResponseMap{}
	for id := range asked.InputRequests {
		answers[id] = answer
	}
	return s.connectAs("ana").callTool(&mcp.CallToolParams{Name: tool, Arguments: args, InputResponses: answers, RequestState: asked.RequestState})
}

func TestAFormIsAnsweredAfterARestart(t *testing.T) {
	s := startApp(t, app.Options{})
	s.applyAs("ana")
	args := object{"id": 1}
	testutil.Equal(t, "declining fails", s.answerQuestion("withdraw_application", args, &mcp.ElicitResult{Action: "decline"}).IsError, true)
	testutil.Equal(t, "no reason asks again", s.answerQuestion("withdraw_application", args, &mcp.ElicitResult{Action: "accept"}).NeedsInput(), true)
	s.assertWrites("apply_to_job")
	result := s.answerQuestion("withdraw_application", args, &mcp.ElicitResult{Action: "accept", Content: object{"reason": "Salary"}})
	testutil.Contains(t, "result", getResultText(result), `"reason":"Salary"`)
	s.assertWrites("apply_to_job", "withdraw_application")
}

func TestIdentityIsVerifiedOnlyOnThePage(t *testing.T) {
	s := startApp(t, app.Options{})
	testutil.Equal(t, "asks again", s.answerQuestion("verify_identity", nil, &mcp.ElicitResult{Action: "accept"}).NeedsInput(), true)
	s.assertWrites()
	ana := s.connectClient(s.newTransport("ana"), mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, s.Confirm(req.Params.URL)
		},
	})
	for range 2 {
		testutil.Equal(t, "verified", ana.mustCall("verify_identity", nil)["verified"], true)
	}
	s.assertWrites("verify_identity")
}

func TestSecondApplicationToOneJobIsRefused(t *testing.T) {
	s := startApp(t, app.Options{})
	ana := s.connectAs("ana")
	prepareAndConfirm := func() object {
		prepared := ana.mustCall("prepare_job_application", object{"job_id": 12})
		s.sendRequest("POST", prepared["approval_url"].(string), nil, "")
		return object{"job_id": 12, "confirmation_token": prepared["token"]}
	}
	first, second := prepareAndConfirm(), prepareAndConfirm()
	ana.mustCall("apply_to_job", first)
	ana.assertCallFails("apply_to_job", second, "already applied")
	ana.assertCallFails("prepare_job_application", object{"job_id": 12}, "already applied")
	s.connectAs("ben").mustCall("prepare_job_application", object{"job_id": 12})
}
