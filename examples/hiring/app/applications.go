package app

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/examples/hiring/internal/page"
)

type application struct {
	ID        int       `json:"id"`
	JobID     int       `json:"job_id"`
	JobTitle  string    `json:"job_title"`
	Company   string    `json:"company"`
	Status    string    `json:"status" jsonschema:"submitted or withdrawn"`
	Reason    string    `json:"reason,omitempty" jsonschema:"why it was withdrawn"`
	AppliedAt time.Time `json:"applied_at"`
}

func (a *App) addApplicationTools(s *mcp.Server) {
	addTool(a, s, newAdditiveTool("prepare_job_application", "Prepare an application",
		"Step 1 of applying. Sends nothing to the employer. Returns a short-lived token, and a link at which the user confirms."), a.prepareApplication)
	addTool(a, s, newAdditiveTool("apply_to_job", "Apply to a job",
		"Send the user's application for a job to the employer. It works once the user has confirmed it on Trellis."), a.applyToJob)
	addTool(a, s, newReadTool("list_my_applications", "List my applications", "List the user's applications, oldest first."), a.listApplications)
	addTool(a, s, newDestructiveTool("withdraw_application", "Withdraw an application",
		"Withdraw one of the user's applications. Trellis asks the user for the reason itself."), a.withdrawApplication)
}

type applicationArgs struct {
	JobID     int    `json:"job_id" jsonschema:"the job's id, from search_jobs"`
	CoverNote string `json:"cover_note,omitempty" jsonschema:"a few sentences for the employer"`
}

type preparedApplication struct {
	Token       string    `json:"token" jsonschema:"pass to apply_to_job as confirmation_token"`
	ApprovalURL string    `json:"approval_url" jsonschema:"where the user confirms"`
	ExpiresAt   time.Time `json:"expires_at"`
	JobTitle    string    `json:"job_title"`
	Company     string    `json:"company"`
}

func (a *App) prepareApplication(c *toolCall, in applicationArgs) (preparedApplication, error) {
	j, err := a.findJob(in.JobID)
	if err := cmp.Or(err, a.checkNotApplied(c.user, in.JobID)); err != nil {
		return preparedApplication{}, err
	}
	pending := a.newConfirmation(c, in, page.Page{
		Title: "Confirm your application", Text: "Your assistant prepared this. Nothing is sent unless you confirm.",
		Facts: []page.Fact{
			{Label: "Applicant", Value: c.user.Name}, {Label: "Job", Value: j.Title},
			{Label: "Company", Value: j.Company + ", " + j.Location}, {Label: "Cover note", Value: cmp.Or(in.CoverNote, "None")},
		},
	})
	return preparedApplication{pending.token, pending.link, pending.expires, j.Title, j.Company}, nil
}

// checkNotApplied fails if u has an application for the job that is not withdrawn.
func (a *App) checkNotApplied(u User, jobID int) error {
	for _, sent := range a.getProfile(u).applications {
		if sent.JobID == jobID && sent.Status == "submitted" {
			return fmt.Errorf("you have already applied for %s at %s; it is application %d", sent.JobTitle, sent.Company, sent.ID)
		}
	}
	return nil
}

type applyArgs struct {
	applicationArgs
	ConfirmationToken string `json:"confirmation_token" jsonschema:"from prepare_job_application, called with the same job_id and cover_note"`
}

func (a *App) applyToJob(c *toolCall, in applyArgs) (application, error) {
	pending := a.byToken[in.ConfirmationToken]
	switch {
	case pending == nil || pending.user != c.user.ID || pending.payload.JobID == 0:
		return application{}, errors.New("the confirmation token is not valid; call prepare_job_application first")
	case pending.used:
		return application{}, errors.New("the confirmation token was already used; see list_my_applications")
	case !pending.isPending(a.currentTime()):
		return application{}, errors.New("the confirmation token has expired and nothing was sent; prepare the application again")
	case pending.payload != in.applicationArgs:
		return application{}, errors.New("job_id or cover_note differs from what was prepared; prepare the application again")
	case !pending.confirmed:
		return application{}, fmt.Errorf("the application is not confirmed yet; the user must confirm it at %s", pending.link)
	}
	if err := a.checkNotApplied(c.user, in.JobID); err != nil { // two may have been prepared
		return application{}, err
	}
	pending.used = true
	j, profile := a.jobs[in.JobID-1], a.getProfile(c.user)
	sent := application{ID: len(profile.applications) + 1, JobID: j.ID, JobTitle: j.Title, Company: j.Company, Status: "submitted", AppliedAt: a.currentTime()}
	profile.applications = append(profile.applications, sent)
	a.logWrite(c)
	return sent, nil
}

type applicationList struct {
	Applications   []application `json:"applications"`
	PreparedJobIDs []int         `json:"prepared_job_ids" jsonschema:"jobs with a prepared application that can still be sent"`
}

func (a *App) listApplications(c *toolCall, _ struct{}) (applicationList, error) {
	profile := a.getProfile(c.user)
	list := applicationList{cloneItems(profile.applications), []int{}}
	for _, pending := range profile.confirmations {
		if pending.payload.JobID != 0 && pending.isPending(a.currentTime()) {
			list.PreparedJobIDs = append(list.PreparedJobIDs, pending.payload.JobID)
		}
	}
	return list, nil
}

type withdrawArgs struct {
	ID int `json:"id" jsonschema:"the application's id, from list_my_applications"`
}

func (a *App) withdrawApplication(c *toolCall, in withdrawArgs) (application, error) {
	applications := a.getProfile(c.user).applications
	if in.ID < 1 || in.ID > len(applications) || applications[in.ID-1].Status != "submitted" {
		return application{}, fmt.Errorf("you have no submitted application %d; see list_my_applications", in.ID)
	}
	sent, answer := &applications[in.ID-1], c.getAnswer()
	if answer != nil && answer.Action != "accept" {
		return application{}, errors.New("the user chose not to withdraw; nothing changed")
	}
	if answer != nil {
		sent.Reason, _ = answer.Content["reason"].(string)
	}
	if sent.Reason == "" {
		c.question = &mcp.ElicitParams{
			Mode: "form", Message: fmt.Sprintf("Why are you withdrawing from %s at %s?", sent.JobTitle, sent.Company),
			RequestedSchema: &jsonschema.Schema{Type: "object", Required: []string{"reason"}, Properties: map[string]*jsonschema.Schema{
				"reason": {Type: "string", Title: "Reason", Enum: []any{"Took another job", "Salary", "Location", "Other"}},
			}},
		}
		return application{}, nil
	}
	sent.Status = "withdrawn"
	a.logWrite(c)
	return *sent, nil
}
