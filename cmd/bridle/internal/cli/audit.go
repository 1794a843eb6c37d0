package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine/audit"
)

func getFlagName(parameter audit.FilterParameter) string {
	return strings.ReplaceAll(parameter.Name, "_", "-")
}

// registerFilterFlags adds the flags of an audit.Filter to cmd, and returns the function that reads them.
func registerFilterFlags(cmd *cobra.Command) (parseFilter func() (audit.Filter, error)) {
	flags := cmd.Flags()
	since := flags.String("since", "", "only from this `TIME`: a day in UTC (2030-01-31), a time (2030-01-31T09:00:00Z) or an age (7d)")
	until := flags.String("until", "", "only before this `TIME`")
	for _, parameter := range audit.FilterParameters {
		switch name := getFlagName(parameter); {
		case parameter.IsBoolean():
			flags.Bool(name, false, parameter.Usage)
		case parameter.Values != nil:
			flags.String(name, "", parameter.Usage+": "+strings.Join(parameter.Values, ", "))
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(parameter.Values, cobra.ShellCompDirectiveNoFileComp)))
		default:
			flags.String(name, "", parameter.Usage)
		}
	}
	return func() (audit.Filter, error) {
		query := url.Values{"since": {*since}, "until": {*until}}
		for _, parameter := range audit.FilterParameters {
			if flag := flags.Lookup(getFlagName(parameter)); flag.Changed {
				query.Set(parameter.Name, flag.Value.String())
			}
		}
		filter, err := audit.ParseFilter(query, time.Now())
		if err != nil {
			return filter, exit.Usagef("--%v", err)
		}
		return filter, nil
	}
}

// configureAuditCommand adds the filter's flags and --csv to cmd, and passes their values to body.
func (a *app) configureAuditCommand(cmd *cobra.Command, body func(ctx context.Context, b backend.Backend, f audit.Filter, asCSV bool) error) *cobra.Command {
	parseFilter, asCSV := registerFilterFlags(cmd), cmd.Flags().Bool("csv", false, "print CSV, for a spreadsheet")
	cmd.RunE = a.withExistingStore(func(ctx context.Context, b backend.Backend, _ []string) error {
		f, err := parseFilter()
		if err != nil {
			return err
		} else if *asCSV && a.JSON {
			return exit.Usagef("give either --csv or --json")
		}
		return body(ctx, b, f, *asCSV)
	})
	return cmd
}

func (a *app) newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "Export who asked, which rule decided, who approved and what was sent", Args: cobra.NoArgs,
		Long:    "Export the audit trail as JSON Lines: one line for each run, and one for each of its calls.",
		Example: "  bridle audit --since 7d --user ana > audit.jsonl",
	}
	return a.configureAuditCommand(cmd, func(ctx context.Context, b backend.Backend, f audit.Filter, asCSV bool) error {
		out, damaged := bufio.NewWriter(os.Stdout), []string(nil)
		csvWriter, flush := audit.NewEntryWriter(os.Stdout), out.Flush
		if asCSV {
			flush = csvWriter.Flush
		}
		err := b.ExportAudit(ctx, f, func(entry audit.Entry) error {
			if entry.Type == "damaged" {
				damaged = append(damaged, entry.Conversation)
			}
			if asCSV {
				return csvWriter.WriteEntry(entry)
			}
			line, err := json.Marshal(entry)
			if err == nil {
				_, err = out.WriteString(terminal.Sanitize(string(line)) + "\n")
			}
			return err
		})
		a.warnAboutDamaged(damaged)
		return errors.Join(err, flush())
	})
}

func (a *app) warnAboutDamaged(conversations []string) {
	if len(conversations) > 0 {
		a.Log.PrintLine(terminal.Yellow.Span("Skipped, because they are damaged: " + strings.Join(conversations, ", ")))
	}
}

func (a *app) newSpendingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "spending", Short: "Show tokens and cost by day, agent and user", Args: cobra.NoArgs,
		Example: "  bridle spending --since 30d --by user",
	}
	names := cmd.Flags().String("by", "day,agent,user", "group by these `FIELDS`, of day, agent, user, workspace, model and variant")
	order := cmd.Flags().String("sort", "cost", "list in this `ORDER`: cost, the highest first, or group, by the fields of --by")
	return a.configureAuditCommand(cmd, func(ctx context.Context, b backend.Backend, f audit.Filter, asCSV bool) error {
		by, err := audit.ParseGrouping(*names)
		if err != nil {
			return exit.Usagef("--%v", err)
		}
		report, err := b.ReportSpending(ctx, f, by)
		if err != nil {
			return err
		}
		if err := report.Sort(*order, by); err != nil {
			return exit.Usagef("--%v", err)
		}
		a.warnAboutDamaged(report.Damaged)
		if asCSV {
			return report.WriteCSV(os.Stdout, by)
		}
		if a.JSON {
			a.PrintJSON(report)
			return nil
		}
		render.PrintList(a.Console, report.Items, "Nothing was spent.", strings.ToUpper(strings.Join(by, " "))+" RUNS TOKENS-IN TOKENS-OUT COST", func(row audit.Row) (cells []terminal.Span) {
			for _, name := range by {
				cells = append(cells, terminal.Plain.Span(row.GetField(name)))
			}
			for _, value := range []any{row.Runs, row.InputTokens, row.OutputTokens, fmt.Sprintf("%.4f", row.Cost)} {
				cells = append(cells, terminal.Plain.Span(fmt.Sprint(value)))
			}
			return cells
		})
		if total := report.Total; len(report.Items) > 0 {
			note := ""
			if total.Estimated {
				note = " (partly estimated)"
			}
			a.Log.PrintLine(terminal.Dim.Sprintf("Total: %s, %d tokens in, %d out, cost %.4f%s", render.FormatCount(total.Runs, "run"), total.InputTokens, total.OutputTokens, total.Cost, note))
		}
		return nil
	})
}
