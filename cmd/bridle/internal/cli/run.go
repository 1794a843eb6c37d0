package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/spec"
)

// acceptsInputs reports whether the agent has inputs, so that the message is
// optional. A file that does not load is reported when the run starts.
func (a *app) acceptsInputs(m engine.Message) bool {
	if len(m.Set) > 0 {
		return true
	}
	file, err := a.target.LoadAgentFile(m.Agent.Path, m.Agent.Model)
	return err == nil && len(file.Inputs) > 0
}

// newMessage returns a message that is complete except for Input.
func newMessage(ctx context.Context, j *interactive.Job, file string, flags messageFlags) (m engine.Message, err error) {
	if m.Set, err = parseInputs(flags.set); err != nil {
		return m, err
	}
	var conversation engine.Conversation
	if flags.conversation != "" {
		if conversation, err = j.Target.FindConversation(ctx, j.Runner, flags.conversation); err != nil {
			return m, err
		}
		if conversation.User != j.Actor.ID {
			return m, exit.Usagef("the conversation is with the user %q; name them with --user", conversation.User)
		}
	}
	m.Conversation, m.Persona, m.User = conversation.ID, flags.persona, j.Actor.ToUser(conversation.Workspace)
	if flags.variant != "" && flags.conversation != "" {
		return m, exit.Usagef("--variant cannot be combined with --conversation: a conversation keeps its variant")
	}
	m.Agent, err = newAgentRef(file, flags.model)
	m.Agent.Variant = flags.variant
	return m, err
}

func (a *app) newRunCommand() *cobra.Command {
	var flags messageFlags
	var attachmentPaths []string
	cmd := &cobra.Command{
		Use:   "run FILE [INPUT] [-]",
		Short: "Run one job",
		Long: `Run one job. The answer goes to stdout, and progress to stderr.

Input comes from the argument, from stdin, or from both. With an argument, stdin is
skipped if it sends nothing for 3 seconds; add - to wait with no timeout.

On a terminal, it prompts for approvals. Without one the run is saved, the command
that approves is printed, and the exit code is 3.

Exit codes: 0 completed, 1 failed, 2 bad usage or file, 3 waiting for a person,
4 budget exhausted, 5 a write's outcome is unknown, 130 cancelled.`,
		Example: `  bridle run agent.yaml "When is the launch?"
  bridle run agent.yaml "What is the notice period?" --attach contract.pdf
  git log -20 | bridle run agent.yaml "Save a summary" --approve notes.add_note`,
		Args: requireArgs("FILE", -1),
	}
	a.configureJobCommand(cmd, func(ctx context.Context, j *interactive.Job, args []string) error {
		m, err := newMessage(ctx, j, args[0], flags)
		if err != nil {
			return err
		}
		if _, err := os.Stat(args[0]); len(args) == 1 && a.target.Server == "" && errors.Is(err, fs.ErrNotExist) {
			// The argument may be the message, so report this before waiting for stdin.
			return spec.Problems{{File: args[0], Message: "there is no such file", Fix: `the agent file comes first, as in: bridle run agent.yaml "Hello"`}}
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		files, err := engine.ReadFiles(attachmentPaths)
		if err != nil {
			return exit.Usagef("--attach: %w", err)
		}
		optional := len(args) == 1 && (len(files) > 0 || a.acceptsInputs(m))
		if m.Input, err = j.ReadInput(ctx, args[1:], optional, cancel); err != nil {
			return err
		}
		m.Input.Files = files
		if optional && strings.TrimSpace(m.Input.JoinText()) == "" {
			m.Input.Piped = interactive.DefaultInput
		}
		if err := a.offerToPullModels(ctx, m.Agent.Path, m.Agent.Model); err != nil {
			return err
		}
		run, err := j.Start(ctx, m)
		if err != nil {
			return interactive.WithActorHint(err)
		}
		return j.FollowAndReport(ctx, run.ID, nil)
	})
	a.registerMessageFlags(cmd, &flags)
	cmd.Flags().StringArrayVar(&attachmentPaths, "attach", nil, "attach a document or an image at `PATH`; repeatable")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return exit.Usagef("%w\nIf the input begins with a dash, put -- before it", err)
	})
	return cmd
}

func (a *app) newChatCommand() *cobra.Command {
	var flags messageFlags
	cmd := &cobra.Command{
		Use:   "chat FILE",
		Short: "Talk to an agent in the terminal",
		Long: `Talk to an agent in the terminal. Type /help there for its commands.

Without a terminal, each line of stdin is a message, and the first run that does
not complete ends the chat with the exit code that "run" would give.`,
		Args: requireArgs("FILE", 0),
	}
	a.configureJobCommand(cmd, func(ctx context.Context, j *interactive.Job, args []string) error {
		message, err := newMessage(ctx, j, args[0], flags)
		if err != nil {
			return err
		}
		if err := a.offerToPullModels(ctx, message.Agent.Path, message.Agent.Model); err != nil {
			return err
		}
		return j.RunChat(ctx, a.signals, args[0], message)
	})
	a.registerMessageFlags(cmd, &flags)
	return cmd
}
