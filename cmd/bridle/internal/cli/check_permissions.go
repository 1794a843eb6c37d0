package cli

import (
	"slices"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/permissions"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
)

func printPermissions(screen *terminal.Screen, r permissions.Persona) {
	audience := "any signed-in user"
	if r.Anonymous {
		audience = "anyone"
	}
	if r.When != "" {
		audience = "if " + terminal.Truncate(r.When, 200)
	}
	screen.PrintLine(terminal.Bold.Span(r.Name), terminal.Dim.Span(" · "+audience+" · "+r.Model))
	var rows [][]terminal.Span
	for _, group := range []struct {
		write    bool
		approval string
		label    terminal.Span
	}{
		{false, "never", terminal.Green.Span("reads")},
		{false, "sometimes", terminal.Green.Span("reads conditionally")},
		{false, "always", terminal.Yellow.Span("reads with approval")},
		{true, "always", terminal.Yellow.Span("writes with approval")},
		{true, "sometimes", terminal.Red.Span("writes conditionally")},
		{true, "never", terminal.Red.Span("writes freely")},
	} {
		for _, t := range r.Tools {
			if t.Write != group.write || t.Approval != group.approval {
				continue
			}
			notes := t.Conditions
			if len(t.Guards) > 0 {
				notes = append(slices.Clip(notes), "guards: "+strings.Join(t.Guards, ", "))
			}
			for _, lookup := range t.Lookups {
				notes = append(slices.Clip(notes), "lookup "+lookup)
			}
			for _, quota := range t.Quotas {
				notes = append(slices.Clip(notes), "quota "+quota)
			}
			row := []terminal.Span{group.label, terminal.Plain.Span(t.Tool)}
			if t.Agent != "" {
				row[0] = terminal.Yellow.Span(strings.Replace(group.label.Text, "reads", "delegates", 1))
				notes = append(slices.Clip(notes), "may read and write as "+t.Agent+" allows; check that file too")
			}
			for _, note := range notes {
				rows, row = append(rows, append(row, terminal.Dim.Span(note))), make([]terminal.Span, 2)
			}
			if len(notes) == 0 {
				rows = append(rows, row)
			}
		}
	}
	for _, source := range r.Unlisted {
		rows = append(rows, []terminal.Span{terminal.Yellow.Span("not known"), terminal.Plain.Span(source + ".*")})
	}
	if len(rows) == 0 {
		rows = append(rows, []terminal.Span{terminal.Dim.Span("no tools")})
	}
	screen.PrintTable("  ", rows)
	if len(r.Masked) > 0 {
		screen.PrintLine(terminal.Green.Span("  masked from the model: "), terminal.Plain.Span(strings.Join(r.Masked, ", ")))
	}
}
