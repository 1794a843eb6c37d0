package crashtest_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/examples/hiring"
	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// writeFlow is a request that leads to one write.
type writeFlow struct {
	Tool, Args     string
	Input          string        // the user message that makes the example's script propose that call
	User, Approver string        // no Approver: the write is automatic
	AsksQuestion   bool          // the application asks the user a question
	CanReconcile   bool          // the agent file can reconcile a write whose response was lost
	FollowUp       followUpRoute // empty: the user sends no other message
}

// writeFlows are the example's writes.
var writeFlows = []writeFlow{
	{Tool: "apply_to_job", Args: `{"job_id":12}`, Input: "Apply to job 12", User: "ana", Approver: "ana", CanReconcile: true},
	{Tool: "schedule_interview", Args: `{"candidate_id":1,"starts_at":"2030-03-04T10:00:00Z"}`,
		Input: "Schedule an interview with candidate 1 on 2030-03-04 at 10:00", User: "rita", CanReconcile: true},
	{Tool: "move_candidate", Args: `{"id":1,"stage":"offer"}`, Input: "Move candidate 1 to offer", User: "rita", Approver: "rita", CanReconcile: true},
	{Tool: "make_offer", Args: `{"candidate_id":1,"job_id":12,"salary":120000}`, Input: "Offer candidate 1 job 12 at 120000", User: "emma", Approver: "eli"},
	{Tool: "generate_resume", Args: `{}`, Input: "Generate a resume", User: "ana"},
	{Tool: "verify_identity", Args: `{}`, Input: "Verify my identity", User: "ana", AsksQuestion: true},
}

// getSampleUser returns the application's sample user with this id.
func getSampleUser(id string) spec.User {
	users := app.SampleUsers()
	u := users[slices.IndexFunc(users, func(u app.User) bool { return u.ID == id })]
	return spec.User{ID: u.ID, Name: u.Name, Roles: u.Roles, Workspaces: u.Workspaces}
}

// buildAgentFile returns the example's agent file for an application at url, with shorter
// poll intervals.
func buildAgentFile(t testing.TB, url string) string {
	file, err := fs.ReadFile(hiring.Files, "agent.yaml")
	testutil.NoError(t, err)
	return strings.NewReplacer("${HIRING_URL:-http://127.0.0.1:8090}", url, "every: 1s", "every: 20ms", "for: 10s", "for: 300ms").Replace(string(file))
}

// assertOutcome validates a finished run against the application's log: the write is logged
// once if the call succeeded, never if it failed, and at most once if its outcome
// is unknown. It returns the status of the call.
func (f writeFlow) assertOutcome(t testing.TB, application *app.App, run engine.Run) journal.CallStatus {
	t.Helper()
	if run.Status != journal.Completed || len(run.Calls) != 1 || run.Calls[0].Tool != "hr."+f.Tool {
		t.Fatalf("expected a completed run with one call of %s, but the run is %s", f.Tool, enginetest.EncodeJSON(run))
	}
	status, writes := run.Calls[0].Status, application.Writes()
	if len(writes) > 1 || status != journal.Unknown && (status == journal.OK) != (len(writes) == 1) {
		t.Errorf("the application logged %s, but the run says %s", enginetest.EncodeJSON(writes), enginetest.EncodeJSON(run.Calls))
	}
	return status
}

// assertNoTokens fails the test if text contains a confirmation token.
func assertNoTokens(t testing.TB, application *app.App, text string) {
	t.Helper()
	testutil.NotContains(t, "the exposed text", text, application.Tokens()...)
}
