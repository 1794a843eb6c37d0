package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/engine/journal"
)

// requireArgs requires the argument name and allows maxExtra more; -1 means any number.
func requireArgs(name string, maxExtra int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return exit.Usagef("%s is missing; usage: %s", name, cmd.UseLine())
		case maxExtra >= 0 && len(args) > 1+maxExtra:
			return exit.Usagef("unexpected argument %q; usage: %s", args[1+maxExtra], cmd.UseLine())
		}
		return nil
	}
}

func registerModelFlag(cmd *cobra.Command, model *string) {
	cmd.Flags().StringVar(model, "model", "", "use this `PROVIDER/NAME` instead of the file's model")
}

// messageFlags select the model, persona, conversation and inputs of a message.
type messageFlags struct {
	model, persona, variant, conversation string
	set                                   []string
}

// registerAgentFlags adds --model and --persona to cmd.
func (o *messageFlags) registerAgentFlags(cmd *cobra.Command) {
	registerModelFlag(cmd, &o.model)
	cmd.Flags().StringVar(&o.persona, "persona", "", "use the persona with this `NAME` (default: the first that matches the user)")
	cmd.ValidArgsFunction = completeAgentFile
}

// registerMessageFlags adds all of o's flags to cmd.
func (a *app) registerMessageFlags(cmd *cobra.Command, o *messageFlags) {
	o.registerAgentFlags(cmd)
	cmd.Flags().StringVar(&o.variant, "variant", "", "start the conversation in the variant with this `NAME`, or in \"default\" (default: a random one, by percent)")
	cmd.Flags().StringVar(&o.conversation, "conversation", "", "continue the conversation with this `ID`")
	cmd.Flags().StringArrayVar(&o.set, "set", nil, "give one of the file's inputs a value, as `NAME=VALUE` (repeatable)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("conversation", a.completeIDs(listConversationIDs)))
}

func parseInputs(pairs []string) (map[string]string, error) {
	set := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if _, twice := set[name]; twice || !found {
			return nil, exit.Usagef("--set takes NAME=VALUE, once for each name; %q is invalid", name)
		}
		set[name] = value
	}
	return set, nil
}

// newAgentRef makes paths absolute, since any process may resume the run.
func newAgentRef(file, model string) (ref journal.AgentRef, err error) {
	if ref.Model, err = resolveModelPath(model); err != nil {
		return ref, err
	}
	ref.Path, err = filepath.Abs(file)
	return ref, err
}

// resolveModelPath makes the path of a script absolute, and returns any other model unchanged.
func resolveModelPath(model string) (string, error) {
	provider, path, _ := strings.Cut(model, "/")
	if !strings.EqualFold(provider, "script") || path == "" {
		return model, nil
	}
	path, err := filepath.Abs(path)
	return "script/" + path, err
}
