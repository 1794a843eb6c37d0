// Package cli implements the commands of bridle. See docs/commands.md.
package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
)

// app is the state that all commands share.
type app struct {
	*render.Console
	version  string
	target   backend.Target
	keyboard *terminal.Keyboard // nil if there is nobody to prompt
	signals  *interactive.Signals

	offeredModels   []string // missing models whose download was offered
	argsParsed      bool
	relaysQuestions bool // the command has no keyboard, but forwards questions to a person
}

// Execute runs the command in os.Args and returns the exit code.
func Execute(version string) int {
	a := &app{version: version, Console: &render.Console{Out: terminal.NewScreen(os.Stdout), Log: terminal.NewScreen(os.Stderr)}}
	a.keyboard = terminal.NewKeyboard(os.Stdin, a.Log)
	a.signals = interactive.WatchSignals(a.exitImmediately)
	ctx, _ := a.signals.NewContext(context.Background())

	cmd, err := a.newRootCommand().ExecuteContextC(ctx)
	if err != nil && !a.argsParsed {
		a.JSON = a.JSON || slices.Contains(os.Args[1:], "--json") // parsing may have stopped before the flag
		err = exit.Usagef("%s\nSee `%s --help`", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	return a.reportExit(ctx, err)
}

func (a *app) newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "bridle",
		Short: "Run AI agents from YAML files, under rules that the model cannot change",
		Example: `  bridle init
  bridle check agent.yaml
  bridle run agent.yaml "What do my notes say?"`,
		Version:       a.version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			a.argsParsed = true
			return a.target.LoadSettings()
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.target.Flags.Data, "data", "", "store runs in `DIR` (default $BRIDLE_DATA, else one for each working directory)")
	flags.StringVar(&a.target.Flags.Config, "config", "", "read settings from `FILE` (default $BRIDLE_CONFIG)")
	flags.StringVar(&a.target.Server, "server", "", "use the server at `URL`, with the operator token in $BRIDLE_TOKEN")
	flags.BoolVar(&a.JSON, "json", false, "print the result, or the error, as JSON")
	cobra.CheckErr(root.MarkPersistentFlagDirname("data"))
	root.AddCommand(
		a.newDemoCommand(), a.newServeCommand(), a.newMCPCommand(),
		a.newInitCommand(), a.newCheckCommand(), a.newRunCommand(), a.newBatchCommand(), a.newChatCommand(), a.newEvalCommand(),
		a.newApprovalsCommand(), a.newApproveCommand(), a.newRejectCommand(), a.newAnswerCommand(), a.newRunsCommand(),
		a.newLoginCommand(), a.newLogoutCommand(),
		a.newAuditCommand(), a.newSpendingCommand(), a.newStoreCommand(), a.newMemoryCommand(),
	)
	return root
}

func (a *app) openBackend() (backend.Backend, error) {
	return a.target.Open(backend.LocalOptions{Version: a.version, Unattended: a.keyboard == nil && !a.relaysQuestions, Log: a.Log})
}

// withBackend returns a cobra RunE that opens a backend for body.
func (a *app) withBackend(body func(context.Context, backend.Backend, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		b, err := a.openBackend()
		if err != nil {
			return err
		}
		defer b.Close()
		return body(cmd.Context(), b, args)
	}
}

// newJob returns a job that shows the events from now on.
func (a *app) newJob(b backend.Runner, actor interactive.Actor) *interactive.Job {
	return &interactive.Job{Console: a.Console, Runner: b, Target: &a.target, Keyboard: a.keyboard, Actor: actor, Since: time.Now().Truncate(time.Millisecond)}
}

// configureJobCommand adds the flags of a job to cmd, and passes the job to body.
func (a *app) configureJobCommand(cmd *cobra.Command, body func(context.Context, *interactive.Job, []string) error) *cobra.Command {
	var actor interactive.Actor
	actor.RegisterFlags(cmd)
	globs := cmd.Flags().StringArray("approve", nil, "approve calls of the tools that match `GLOB`, as the user (repeatable)")
	cmd.RunE = a.withBackend(func(ctx context.Context, b backend.Backend, args []string) error {
		j := a.newJob(b, actor)
		j.ApproveGlobs = *globs
		return body(ctx, j, args)
	})
	return cmd
}

// reportExit prints err, unless it is an exit.Code, and returns the exit code.
func (a *app) reportExit(ctx context.Context, err error) int {
	a.Log.SetStatus(nil)
	code, reported := errors.AsType[exit.Code](err)
	if err != nil && !reported {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		code = a.PrintError(err)
	}
	if err := a.Out.Err(); err != nil {
		a.PrintErrorMessage("the output could not be written: " + err.Error())
		code = max(code, exit.Failed)
	}
	return int(code)
}

// exitImmediately is as safe as a crash: the journal records what was in flight,
// and each stdio server's process group terminates itself after this process exits.
func (a *app) exitImmediately() {
	if a.keyboard != nil {
		a.keyboard.Restore()
	}
	a.Log.SetStatus(nil)
	a.Log.PrintLine(terminal.Yellow.Span("Exited immediately. "), terminal.Plain.Span("A write in flight may or may not have happened; find its run with: "+a.target.FormatCommand("runs", "--unfinished")))
	os.Exit(int(exit.Cancelled))
}
