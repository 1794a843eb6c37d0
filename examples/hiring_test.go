package examples_test

import (
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func getSampleUser(id string) spec.User {
	users := app.SampleUsers()
	u := users[slices.IndexFunc(users, func(u app.User) bool { return u.ID == id })]
	return spec.User{ID: u.ID, Name: u.Name, Roles: u.Roles, Workspaces: u.Workspaces}
}

// startHiringApp starts the application. When the test ends, exactly the given writes must have taken effect.
func startHiringApp(t *testing.T, writes ...string) (*app.App, *engine.Agent) {
	t.Parallel()
	application := app.New(app.Options{ResumeDelay: time.Millisecond, StepDelay: time.Millisecond})
	server := httptest.NewServer(application)
	t.Cleanup(func() {
		server.Close()
		var actual []string
		for _, w := range application.Writes() {
			actual = append(actual, w.Tool)
		}
		if !slices.Equal(actual, writes) {
			t.Errorf("writes = %v, expected %v", actual, writes)
		}
	})
	return application, loadAgent(t, "hiring/agent.yaml", map[string]string{"HIRING_URL": server.URL})
}

func TestHiringAgentFileMatchesItsServer(t *testing.T) {
	_, agent := startHiringApp(t)
	verifyAgent(t, agent, spec.User{ID: "local"})
}

func TestAVisitorOnlyBrowses(t *testing.T) {
	_, agent := startHiringApp(t)
	c := newChat(t, agent, spec.User{ID: "guest", Anonymous: true})
	c.sendMessage("What can you do?").assertOutput("- Find Go jobs\n- Tell me about job 12")
	c.sendMessage("Find Go jobs").assertOutput("| 12 | Go engineer | Acme | Toronto or remote | 98–123k |")
	c.sendMessage("Are there any remote Python jobs in Toronto?").assertOutput("No open job")
	c.sendMessage("Show me all jobs").assertOutput("10 of 39")
	c.sendMessage("Tell me about job 99").assertOutput("there is no job 99")
	c.sendMessage("Tell me about job 12").assertOutput("### Go engineer at Acme")
	c.sendMessage("Apply to job 12").assertOutput("Sign in, and ask me again")
}

func TestAnApplicantAppliesAndWithdraws(t *testing.T) {
	application, agent := startHiringApp(t, "generate_resume", "verify_identity", "apply_to_job", "withdraw_application")
	ana := getSampleUser("ana")
	c := newChat(t, agent, ana)
	answerQuestion := func(content string) *chat {
		return c.waitForRun(c.engine.Answer(t.Context(), c.run.Questions[0].ID, ana, tool.Answer{Action: "accept", Content: []byte(content)}))
	}
	c.sendMessage("Generate a resume for job 12").assertOutput("**Resume for Go engineer at Acme** is ready")
	testutil.NoError(t, application.Confirm(c.sendMessage("Verify my identity").run.Questions[0].URL))
	answerQuestion("").assertOutput("verified badge")

	c.sendMessage("Tell me about job 12").sendMessage("Apply to it").approveAs(ana) // too early: the approval opens again
	testutil.NoError(t, application.Confirm(c.getApproval().Link))
	c.approveAs(ana).assertOutput("You have applied for **Go engineer** at Acme")
	c.sendMessage("Withdraw application 1")
	answerQuestion(`{"reason": "Salary"}`).assertOutput("is withdrawn")
	c.sendMessage("Show my applications").assertOutput("| 1 | Go engineer | Acme | withdrawn |")
}

func TestARecruiterRunsThePipeline(t *testing.T) {
	_, agent := startHiringApp(t, "schedule_interview", "move_candidate")
	raj := getSampleUser("raj")
	raj.Workspace = "acme"
	c := newChat(t, agent, raj)
	c.sendMessage("Which of them know Go?").assertOutput("| 1 | Amara Abara |")
	c.sendMessage("List candidates").assertOutput("10 of 240")
	c.sendMessage("Which of them know go?").assertOutput("Of the 10 listed, these know go")
	c.sendMessage("Which of them know Cobol?").assertOutput("None of those")
	c.sendMessage("Show candidate 1").assertOutput("### Amara Abara")
	c.sendMessage("Show candidate 300").assertOutput("no candidate 300 in this workspace")
	c.sendMessage("Screen candidates for job 12").assertOutput("Go, PostgreSQL, gRPC")
	c.sendMessage("Schedule an interview").assertOutput("With whom")
	c.sendMessage("Schedule an interview with candidate 1 on 2030-03-04 at 10:00").assertOutput("45 minutes on Monday 4 March 2030 at 10:00")
	c.sendMessage("List interviews").assertOutput("| Amara Abara | 4 Mar 2030, 10:00 | 45 |")
	c.sendMessage("Move candidate 1 to offer").approveAs(raj).assertOutput("**Amara Abara** is now at the offer stage")
	c.sendMessage("Move candidate 1 to hired").assertOutput("Only an employer")
	c.sendMessage("List salaries").assertOutput("not open to you")
	c.sendMessage("Tell me about job 13").sendMessage("Schedule an interview with candidate 7 on 2030-03-04 at 11:00").getApproval()
}

func TestAnOfferNeedsASecondEmployer(t *testing.T) {
	_, agent := startHiringApp(t, "make_offer")
	emma := getSampleUser("emma")
	c := newChat(t, agent, emma)
	c.sendMessage("List salaries").approveAs(emma).assertOutput("| 1 | Amara Abara |")
	c.sendMessage("Offer candidate 1 job 12 at 200000").assertOutput("compensation team")
	approval := c.sendMessage("Offer candidate 1 job 12 at 120000").getApproval()
	if !strings.Contains(approval.Preview, "Amara Abara") {
		t.Errorf("the preview %q does not name the candidate", approval.Preview)
	}
	if _, err := c.engine.Decide(t.Context(), engine.Decision{Approval: approval.ID, Approve: true, By: emma}); !errors.Is(err, engine.ErrForbidden) {
		t.Errorf("approving one's own offer gave %v", err)
	}
	c.approveAs(getSampleUser("eli")).assertOutput("has been sent an offer for Go engineer, at 120000")
}

func TestAnAttachedCVIsUploaded(t *testing.T) {
	server := httptest.NewServer(app.New(app.Options{}))
	t.Cleanup(server.Close)
	ana := getSampleUser("ana")
	c := newChat(t, loadAgent(t, "hiring/cv.yaml", map[string]string{"HIRING_URL": server.URL}), ana)
	scan := journal.File{Name: "cv.tiff", Data: []byte("II*\x00")} // unreadable, but a tool takes it
	run, err := c.engine.Start(t.Context(), engine.Message{User: ana, Input: journal.Input{Files: []journal.File{scan}}})
	c.waitForRun(run.ID, err)
	testutil.Equal(t, "the approval's files", c.getApproval().DescribeAttachments(), "attachment://1 is cv.tiff (4 bytes)")
	c.approveAs(ana).assertOutput("**cv.tiff** is now resume 1")
}
