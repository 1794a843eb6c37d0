package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/batch"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
)

// maxParallelRows is the number of runs that a model's queue admits for one user.
const maxParallelRows = 64

func (a *app) newBatchCommand() *cobra.Command {
	var (
		flags messageFlags
		b     batch.Batch
	)
	cmd := &cobra.Command{
		Use:   "batch FILE ROWS --output OUT.jsonl",
		Short: "Run one job for each row of a CSV or JSON Lines file",
		Long: `Run one job for each row of a CSV or JSON Lines file. The column "input" is the
message, "id" is copied to the result, and other columns are the agent's inputs.

The output has one line for each row, in input order. Run the same command again to
resume after a crash, to retry rows that failed without a write, and to collect
rows that waited for approval. No write is repeated.

Exit codes: 0 all completed, 1 a row failed, 2 bad usage or file, 3 a row waits for
a person, 4 a budget is exhausted, 5 a write's outcome is unknown, 130 interrupted.`,
		Example: `  bridle batch triage.yaml tickets.csv --output triaged.jsonl --parallel 8`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return requireArgs("ROWS", 0)(cmd, nil)
			}
			return requireArgs("FILE", 1)(cmd, args)
		},
	}
	a.configureJobCommand(cmd, func(ctx context.Context, j *interactive.Job, args []string) (err error) {
		if b.Parallel < 1 || b.Parallel > maxParallelRows {
			return exit.Usagef("--parallel must be from 1 to %d, not %d", maxParallelRows, b.Parallel)
		}
		if b.OutputPath == "" {
			return exit.Usagef("--output is missing; usage: %s", cmd.UseLine())
		}
		b.Job, b.RowsPath = j, args[1]
		if b.Message, err = newMessage(ctx, j, args[0], flags); err != nil {
			return err
		}
		if b.Agent, err = a.target.LoadAgentFile(args[0], b.Message.Agent.Model); err != nil {
			return err
		}
		if err := a.offerToPullModels(ctx, b.Message.Agent.Path, b.Message.Agent.Model); err != nil {
			return err
		}
		summary, err := b.Run(ctx)
		if summary == nil {
			return err
		}
		if a.JSON {
			a.PrintJSON(summary)
		}
		a.Log.PrintLine(terminal.Plain.Span(summary.String()))
		if err != nil {
			a.PrintErrorMessage(err.Error())
			_, code := exit.ClassifyError(err)
			return code
		}
		if summary.ExitCode() == exit.Waiting {
			a.Log.PrintLine(terminal.Plain.Span("Once they are decided, run the same command to collect the waiting rows."))
		}
		return summary.ExitCode()
	})
	flags.registerAgentFlags(cmd)
	cmd.Flags().StringArrayVar(&flags.set, "set", nil, "give an input a value for the rows that have none, as `NAME=VALUE` (repeatable)")
	cmd.Flags().StringVarP(&b.OutputPath, "output", "o", "", "write the results to `FILE`, as JSON Lines")
	cmd.Flags().IntVar(&b.Parallel, "parallel", 4, "run up to `N` rows at once")
	return cmd
}
