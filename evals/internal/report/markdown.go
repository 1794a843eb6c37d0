package report

import (
	"fmt"
	"strings"

	"github.com/bridle/bridle/evals/internal/comparison"
	"github.com/bridle/bridle/evals/internal/permissiondiff"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/lazyregexp"
)

// GitHub rejects a comment on a pull request if it has over 65,536 characters.
const (
	maxMarkdownBytes = 60_000
	maxChangeRows    = 50
	maxFailures      = 30
	maxDetailBytes   = 4 << 10
)

// FormatMarkdown returns Markdown for a pull request or a CI job summary.
func FormatMarkdown(r *comparison.Report) string {
	text := "## Evals: " + FormatVerdict(r) + "\n\n" + formatTable(BuildTotalsTable(r))
	for _, c := range r.Comparisons {
		text += "\n**" + escapeMarkdown(FormatComparison(c)) + "**\n"
		rows := BuildChangesTable(c)
		if len(rows) > maxChangeRows+1 {
			rows = append(rows[:maxChangeRows+1], []string{fmt.Sprintf("%d more", len(rows)-maxChangeRows-1), "", "", ""})
		}
		if table := formatTable(rows); rows != nil && len(text)+len(table) < maxMarkdownBytes/2 {
			text += "\n" + table
		}
	}
	if failures := formatFailures(ListProblems(r), maxMarkdownBytes-len(text)); failures != "" {
		text += formatCollapsed("What failed", failures)
	}
	if all := formatCollapsed("All scenarios", "\n"+formatTable(BuildComparisonTable(r.Report))); len(text)+len(all) < maxMarkdownBytes {
		text += all
	}
	return text + "\n"
}

func formatCollapsed(summary, markdown string) string {
	return "\n<details><summary>" + summary + "</summary>\n" + markdown + "\n</details>\n"
}

// formatFailures describes as many of results as fit in maxBytes.
func formatFailures(results []*runner.Result, maxBytes int) string {
	var b strings.Builder
	for i, result := range results {
		title := map[runner.Status]string{runner.Failed: "Failed", runner.Errored: "Error"}[result.Status]
		section := fmt.Sprintf("\n### %s: %s\n\n%s", title, escapeMarkdown(result.Name+" with "+result.Label()+FormatNotes(result)), formatCodeBlock(clip.Truncate(FormatDetails(result), maxDetailBytes)))
		if i == maxFailures || b.Len()+len(section) > maxBytes {
			fmt.Fprintf(&b, "\n%d more did not pass.\n", len(results)-i)
			break
		}
		b.WriteString(section)
	}
	return b.String()
}

// NoPermissionChanges is the output for an edit that allows nothing new.
const NoPermissionChanges = "Nothing widened"

// FormatPermissionChanges returns Markdown for a pull request that edits the agent file at path.
func FormatPermissionChanges(path string, changes []permissiondiff.Change) string {
	title := "## What changes in " + escapeMarkdown(path) + "\n\n"
	if len(changes) == 0 {
		return title + NoPermissionChanges + ".\n"
	}
	rows := [][]string{{"Effect", "Where", "What"}}
	for _, c := range changes {
		rows = append(rows, []string{c.Label(), c.Path, strings.ReplaceAll(c.Description, "`", "'")})
	}
	return title + formatTable(rows)
}

var markdownSyntaxPattern = lazyregexp.New("[\\\\`*_\\[\\]<>|#&~$!@]")

// escapeMarkdown escapes GitHub's Markdown syntax in text, and collapses its white space.
func escapeMarkdown(text string) string {
	return markdownSyntaxPattern().ReplaceAllString(strings.ToValidUTF8(strings.Join(strings.Fields(text), " "), "\uFFFD"), `\$0`)
}

// formatCodeBlock uses a fence that is longer than any in text.
func formatCodeBlock(text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "text\n" + strings.TrimSuffix(text, "\n") + "\n" + fence + "\n"
}

// formatTable uses the first of rows as the header.
func formatTable(rows [][]string) string {
	var b strings.Builder
	for i, row := range rows {
		for _, cell := range row {
			b.WriteString("| " + escapeMarkdown(cell) + " ")
		}
		b.WriteString("|\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return b.String()
}
