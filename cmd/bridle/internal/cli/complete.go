package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
)

// completionRunLimit is the number of recent runs whose ids are completed, besides the unfinished ones.
const completionRunLimit = 100

// idLister passes a run's ids of one kind to add.
type idLister func(run engine.Run, add func(id, description string))

func completeAgentFile(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

func (a *app) completeIDs(ids idLister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (found []cobra.Completion, _ cobra.ShellCompDirective) {
		seen := map[string]bool{}
		for _, run := range a.listRecentRuns(cmd.Context()) {
			ids(run, func(id, description string) {
				if strings.HasPrefix(id, prefix) && !seen[id] {
					seen[id], found = true, append(found, cobra.CompletionWithDesc(id, terminal.Sanitize(terminal.Truncate(description, 60))))
				}
			})
		}
		return found, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// listRecentRuns serves shell completion, so it creates no store and reports no error.
func (a *app) listRecentRuns(ctx context.Context) (runs []engine.Run) {
	if a.target.LoadSettings() != nil { // reload, since the flags are parsed only now
		return nil
	}
	dir, _ := a.target.GetDataDirectory()
	if _, err := os.Stat(dir); err != nil {
		return nil
	}
	b, err := a.openBackend()
	if err != nil {
		return nil
	}
	defer b.Close()
	unfinished, _ := b.ListRuns(ctx, audit.Filter{Unfinished: "true"}, audit.Page{})
	latest, _ := b.ListRuns(ctx, audit.Filter{}, audit.Page{Limit: completionRunLimit})
	for _, run := range slices.Concat(unfinished.Items, latest.Items) {
		if !run.IsDeleted || run.UnknownWriteCount > 0 {
			runs = append(runs, run.Run)
		}
	}
	return runs
}

func listRunIDs(onlyUnfinished bool) idLister {
	return func(run engine.Run, add func(id, description string)) {
		if !onlyUnfinished || run.Status.Unfinished() {
			add(run.ID, run.Agent+", "+string(run.Status))
		}
	}
}

func listConversationIDs(run engine.Run, add func(id, description string)) {
	add(run.Conversation, run.Agent)
}

func listApprovalIDs(run engine.Run, add func(id, description string)) {
	for _, approval := range run.Approvals {
		add(approval.ID, approval.Tool+" "+string(approval.Args))
	}
}

func listQuestionIDs(run engine.Run, add func(id, description string)) {
	for _, question := range run.Questions {
		add(question.ID, question.Message)
	}
}

func listUnknownCallIDs(run engine.Run, add func(id, description string)) {
	for _, call := range run.UnknownWrites() {
		add(call.ID, call.Tool+" "+string(call.Args))
	}
}
