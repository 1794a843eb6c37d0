package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
)

func (a *app) newRunsCommand() *cobra.Command {
	var page audit.Page
	cmd := &cobra.Command{
		Use: "runs", Short: "List, show, resume and cancel runs", Args: cobra.NoArgs,
		Example: "  bridle runs --since 7d --status failed\n  bridle runs --unknown-write",
	}
	cmd.Flags().IntVar(&page.Limit, "limit", 50, "list the first `N` runs; 0 lists all")
	cmd.Flags().StringVar(&page.Sort, "sort", "newest", "list in this descending `ORDER`: "+strings.Join(audit.RunOrders, ", "))
	parseFilter := registerFilterFlags(cmd)
	cmd.RunE = a.withBackend(func(ctx context.Context, b backend.Backend, _ []string) error {
		filter, err := parseFilter()
		if err != nil {
			return err
		} else if page.Limit < 0 {
			return exit.Usagef("--limit cannot be negative")
		} else if err := page.Validate(); err != nil {
			return exit.Usagef("--%v", err)
		}
		runs, err := b.ListRuns(ctx, filter, page)
		if err != nil {
			return err
		}
		render.PrintList(a.Console, runs.Items, "There are no runs.", "ID STATUS AGENT USER CALLS UPDATED COST NOTES", formatRunRow)
		if runs.Next != nil && !cmd.Flags().Changed("limit") {
			a.Log.PrintLine(terminal.Dim.Sprintf("These are %d of %d; --limit 0 lists all.", len(runs.Items), runs.Total))
		}
		return nil
	})
	cmd.AddCommand(a.newShowCommand(), a.newResumeCommand(), a.newCancelCommand(), a.newSettleCommand())
	return cmd
}

func formatRunRow(run engine.ListedRun) []terminal.Span {
	var notes []string
	if run.Variant != "" {
		notes = append(notes, "variant "+run.Variant)
	}
	if run.Feedback.Rating != "" {
		notes = append(notes, "rated "+string(run.Feedback.Rating))
	}
	if run.IsAbandoned {
		notes = append(notes, "abandoned")
	}
	if run.IsDeleted {
		notes = append(notes, "deleted")
	}
	return []terminal.Span{
		terminal.Cyan.Span(run.ID), render.FormatOutcome(run.Status, run.UnknownWriteCount), terminal.Plain.Span(run.Agent), terminal.Plain.Span(run.User),
		terminal.Plain.Sprintf("%d", len(run.Calls)), terminal.Plain.Span(render.FormatDuration(time.Since(run.UpdatedAt)) + " ago"),
		terminal.Plain.Sprintf("%.4f", run.Usage.Cost), terminal.Dim.Span(strings.Join(notes, ", ")),
	}
}

func (a *app) newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume ID", Short: "Resume a run that is waiting, or whose process died",
		Args: requireArgs("ID", 0), ValidArgsFunction: a.completeIDs(listRunIDs(true)),
	}
	return a.configureJobCommand(cmd, func(ctx context.Context, j *interactive.Job, args []string) error {
		run, err := a.target.FindRun(ctx, j.Runner, args[0])
		if err == nil {
			err = j.Resume(ctx, run.ID)
		}
		if err != nil {
			return err
		}
		return j.FollowAndReport(ctx, run.ID, nil)
	})
}

func (a *app) newCancelCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cancel ID", Short: "Cancel a run, once any write in flight is settled",
		Args: requireArgs("ID", 0), ValidArgsFunction: a.completeIDs(listRunIDs(true)),
		RunE: a.withBackend(func(ctx context.Context, b backend.Backend, args []string) error {
			j := a.newJob(b, interactive.Actor{ID: interactive.DefaultUser})
			j.Since = time.Now()
			run, err := a.target.FindRun(ctx, b, args[0])
			if err == nil {
				err = b.Cancel(ctx, run.ID)
			}
			if err == nil {
				run, _, err = j.FollowRun(ctx, run.ID)
			}
			if err != nil {
				return err
			}
			if run.Status != journal.Cancelled {
				a.Log.PrintLine(terminal.Plain.Sprintf("The run had ended already: it is %s.", run.Status))
			}
			j.PrintOutcome(ctx, run, true, nil)
			if len(run.UnknownWrites()) > 0 {
				return exit.UnknownWrite
			}
			return nil
		}),
	}
}

func (a *app) newSettleCommand() *cobra.Command {
	var settled journal.CallSettled
	var notHappened bool
	cmd := &cobra.Command{
		Use: "settle CALL --happened|--not-happened", Short: "Record the actual outcome of a write whose outcome is unknown",
		Args: requireArgs("CALL", 0), ValidArgsFunction: a.completeIDs(listUnknownCallIDs),
		RunE: a.withBackend(func(ctx context.Context, b backend.Backend, args []string) error {
			settled.Call = args[0]
			if settled.Happened == notHappened {
				return exit.Usagef("give either --happened or --not-happened")
			}
			id, err := b.Settle(ctx, settled)
			if errors.Is(err, engine.ErrNotFound) {
				_, findErr := a.target.FindConversation(ctx, b, settled.Call) // its error names the data directory
				return cmp.Or(findErr, err)
			} else if err != nil {
				return err
			}
			var run any
			run, err = b.Run(ctx, id)
			if errors.Is(err, engine.ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
				run, err = map[string]string{"id": id}, nil // only its audit record remains
			}
			if err == nil && a.JSON {
				a.PrintJSON(run)
			}
			outcome := "happened"
			if notHappened {
				outcome = "did not happen"
			}
			a.Log.PrintLine(terminal.Green.Span("✓ "), terminal.Plain.Sprintf("Recorded that %s %s.", settled.Call, outcome))
			return err
		}),
	}
	cmd.Flags().BoolVar(&settled.Happened, "happened", false, "the write took effect")
	cmd.Flags().BoolVar(&notHappened, "not-happened", false, "the write did not take effect")
	cmd.Flags().StringVar(&settled.Note, "note", "", "record how you know, in this `TEXT`")
	cmd.Flags().StringVar(&settled.By, "user", interactive.DefaultUser, "record it under this `ID`")
	return cmd
}

func (a *app) newShowCommand() *cobra.Command {
	var asEval bool
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a run as a timeline",
		Long: "Show a run as a timeline. With --json: the run, and its whole events under `events`.",
		Args: requireArgs("ID", 0), ValidArgsFunction: a.completeIDs(listRunIDs(false)),
		RunE: a.withBackend(func(ctx context.Context, b backend.Backend, args []string) error {
			run, err := a.target.FindRun(ctx, b, args[0])
			if err != nil {
				return err
			}
			if asEval {
				return a.printAsEval(ctx, b, run)
			}
			events, err := backend.ReadEvents(ctx, b, run.ID)
			if err != nil {
				return err
			}
			if a.JSON {
				a.PrintJSON(struct {
					engine.Run
					Events []engine.Event `json:"events"`
				}{run, events})
				return nil
			}
			a.PrintTimeline(run, events, a.target.FormatCommand("runs", "resume", run.ID))
			a.newJob(b, interactive.Actor{ID: run.User}).PrintNextSteps(ctx, a.Out, run)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asEval, "as-eval", false, "print an eval file that replays the run")
	return cmd
}

// printAsEval prints an eval file whose paths are relative to the working directory.
func (a *app) printAsEval(ctx context.Context, b backend.Backend, run engine.Run) error {
	workingDirectory, _ := os.Getwd() // on failure, the file names its agent by absolute path
	file, notes, err := b.ExportEval(ctx, run.ID, workingDirectory)
	if err != nil {
		return err
	}
	a.Out.PrintVerbatim(file)
	for _, note := range notes {
		a.Warnf("%s", note)
	}
	return nil
}
