package interactive

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// PrintOutcome prints the run's answer or error, and then the next steps.
func (j *Job) PrintOutcome(ctx context.Context, run engine.Run, streamed bool, requestErr error) {
	switch {
	case j.JSON:
		shown := run
		if requestErr != nil && run.Error == nil {
			code, _ := exit.ClassifyError(requestErr)
			shown.Error = &journal.RunError{Code: code, Message: requestErr.Error()}
		}
		j.PrintJSON(shown)
	case !streamed:
		j.Out.PrintVerbatim(run.Output)
		j.Out.EndLine()
	}
	if !j.JSON {
		render.PrintSources(j.Log, run)
		for _, sentence := range run.DescribeUnseenAttachments(terminal.EscapeInvisible) {
			j.Warnf("%s", sentence)
		}
	}
	switch {
	case run.Status == journal.Cancelled:
		j.Log.PrintLine(terminal.Yellow.Span("Cancelled."))
	case run.Error != nil:
		j.PrintErrorMessage(run.Error.Message)
	}
	if run.Status != journal.Completed && run.Status != journal.Waiting {
		for _, call := range run.Calls {
			if call.Write && call.Status == journal.OK {
				j.Log.PrintLine(terminal.Plain.Sprintf("This write was done before the run stopped: %s %s", call.Tool, terminal.Truncate(string(call.Args), 200)))
			}
		}
	}
	j.PrintNextSteps(ctx, j.Log, run)
}

// PrintNextSteps prints each action that run needs from a person, with the command for it.
func (j *Job) PrintNextSteps(ctx context.Context, screen *terminal.Screen, run engine.Run) {
	printStep := func(label string, command string) {
		screen.PrintLine(terminal.Dim.Sprintf("  %-16s", label), terminal.Cyan.Span(command))
	}
	formatAs := func(actor Actor, args ...string) string {
		return j.Target.FormatCommand(append(args, actor.FormatFlags()...)...)
	}
	for _, approval := range run.Approvals {
		if approval.ID != j.deferredApprovalID || len(run.Approvals) > 1 {
			render.PrintApproval(screen, approval)
		}
		actor := j.Actor.forUser(approval.User)
		if approval.Delegated {
			actor = j.Actor
			if !j.canDecide(ctx, approval) {
				actor = Actor{ID: "APPROVER", Roles: []string{"ROLE"}}
				screen.PrintLine(terminal.Plain.Span("  The agent's rules say who may decide this. Fill in their id and roles."))
			}
		}
		printStep("To approve:", formatAs(actor, "approve", approval.ID))
		printStep("To reject:", formatAs(actor, "reject", approval.ID))
	}
	for _, question := range run.Questions {
		render.PrintQuestion(screen, question)
		args := []string{"answer", question.ID}
		for _, field := range parseFormFields(question.Schema) {
			screen.PrintLine(terminal.Plain.Span("  "+terminal.Truncate(field.name, 60)+"  "), terminal.Dim.Span(field.formatHint()))
			if field.required {
				args = append(args, field.name+"=VALUE")
			}
		}
		printStep("To answer:", formatAs(j.Actor.forUser(run.User), args...))
		printStep("To decline:", formatAs(j.Actor.forUser(run.User), "answer", question.ID, "--decline"))
	}
	for _, connection := range run.Connections {
		screen.PrintLine(render.FormatWarning(fmt.Sprintf("%s has to sign in to %s. %s", run.User, connection.Source, connection.URL))...)
		if connection.URL == "" { // with a server, the link is sufficient
			printStep("To sign in:", formatAs(Actor{ID: run.User, Workspace: run.Workspace}, "login", cmp.Or(j.findOAuthSourceFile(run.File, connection.Source), run.File), connection.Source))
			printStep("Afterwards:", j.Target.FormatCommand("runs", "resume", run.ID))
		}
	}
	if run.TokenExpired {
		screen.PrintLine(render.FormatWarning(fmt.Sprintf("The bearer token of %s has expired. The run resumes at their next request to the server with a current one.", run.User))...)
	}
	for _, call := range run.UnknownWrites() {
		c := render.NewCard(screen, "Outcome unknown", call.Tool)
		c.PrintArguments(call.Args)
		c.PrintFooter("This write may or may not have happened. Check, and then record what you found.")
		printStep("If it did:", j.Target.FormatCommand("runs", "settle", call.ID, "--happened"))
		printStep("If it did not:", j.Target.FormatCommand("runs", "settle", call.ID, "--not-happened"))
	}
}

// findOAuthSourceFile returns path, or the path of a sub-agent's file, in which source has `auth`, or "".
func (j *Job) findOAuthSourceFile(path, source string) (found string) {
	file, err := j.Target.LoadAgentFile(path, "")
	if err != nil {
		return ""
	}
	if file.Source(source).OAuth() != nil {
		return path
	}
	for _, s := range file.Sources {
		if s.Agent != nil && found == "" {
			found = j.findOAuthSourceFile(s.Agent.Path, source)
		}
	}
	return found
}
