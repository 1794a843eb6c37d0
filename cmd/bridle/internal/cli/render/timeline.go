package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
)

// PrintTimeline prints a summary of run and its events, and resumeCommand if it is running.
func (c *Console) PrintTimeline(run engine.Run, events []engine.Event, resumeCommand string) {
	newRow := func(name, value string) []terminal.Span {
		return []terminal.Span{terminal.Dim.Span(name), terminal.Plain.Span(value)}
	}
	user := run.User
	if run.Workspace != "" {
		user += " in " + run.Workspace
	}
	c.Out.PrintLine(terminal.Bold.Span(run.ID+"  "), FormatStatus(run))
	c.Out.PrintTable("", [][]terminal.Span{
		newRow("Agent", run.Agent+", as "+run.Persona), newRow("User", user), newRow("Conversation", run.Conversation),
		newRow("Started", run.CreatedAt.Local().Format(time.DateTime)), newRow("Used", formatUsage(run.Usage)),
	})
	c.Out.PrintLine()
	var rows [][]terminal.Span
	for _, ev := range events {
		if label, detail := formatTimelineRow(ev); label.Text != "" {
			rows = append(rows, []terminal.Span{
				terminal.Dim.Span(ev.At.Local().Format("15:04:05.000")), label, terminal.Plain.Span(terminal.Truncate(detail, 200)),
			})
		}
	}
	c.Out.PrintTable("", rows)
	if run.Output != "" {
		c.Out.PrintLine()
		c.Out.PrintBlock(terminal.Dim.Span("│ "), terminal.Plain.Span(run.Output))
	}
	PrintSources(c.Out, run)
	printIncompleteOutput(c.Out, run)
	if run.Status == journal.Running {
		c.Out.PrintLine(terminal.Dim.Span("\nIf its process has died: "), terminal.Cyan.Span(resumeCommand))
	}
}

func formatUsage(u engine.Usage) string {
	text := fmt.Sprintf("%s, %s, %d tokens in, %d out", FormatCount(u.Steps, "step"), FormatCount(u.ToolCalls, "tool call"), u.InputTokens, u.OutputTokens)
	if u.Cost > 0 {
		text += fmt.Sprintf(", cost %.4f", u.Cost)
	}
	if u.Estimated {
		text += " (estimated)"
	}
	return text
}

func formatTimelineRow(ev engine.Event) (label terminal.Span, detail string) {
	switch data := ev.Data.(type) {
	case engine.TranscriptEntry:
		if ev.Type != event.ModelReplied {
			return terminal.Bold.Span("user"), data.FormatWithPageContext()
		}
		for _, call := range data.Calls {
			detail += " → " + call.Tool
		}
		return terminal.Cyan.Span("model"), terminal.Truncate(data.Text, 120) + detail
	case engine.Call:
		switch data.Status {
		case journal.Pending:
			return terminal.Plain.Span("sent"), data.Tool + " " + string(data.Args)
		case journal.OK:
			return terminal.Green.Span("ok"), data.Tool + " " + data.Result
		}
		return terminal.Red.Span(string(data.Status)), data.Tool + " " + cmp.Or(data.Detail, data.Message)
	case engine.Approval:
		return terminal.Yellow.Span("approval"), data.Tool + " " + string(data.Args)
	case event.ApprovalDecidedData:
		return terminal.Yellow.Span("decided"), formatDecision(data)
	case event.ModelFailedData:
		return terminal.Red.Span("model failed"), data.Model + ": " + TrimModelPrefix(data.Model, data.Message)
	case event.ContextShrunkData:
		return terminal.Yellow.Span("shortened"), cmp.Or(terminal.Truncate(data.Summary, 120), "older results became digests")
	case event.CallDeferredData:
		return terminal.Yellow.Span(cmp.Or(string(data.Phase), "deferred")), data.Tool + " " + data.Reason
	case engine.Question:
		return terminal.Yellow.Span("question"), data.Tool + " " + data.Message
	case event.QuestionAnsweredData:
		return terminal.Yellow.Span("answered"), data.Action
	case engine.Connection:
		return terminal.Yellow.Span("sign-in"), data.Source
	case event.SourceData:
		return terminal.Plain.Span(string(ev.Type)), data.Source
	case event.RunWaitingData:
		return terminal.Dim.Span("waiting"), "until " + data.Until.Local().Format(time.DateTime)
	case engine.Run:
		if data.Error != nil {
			detail = data.Error.Message
		}
		return FormatStatus(data), detail
	}
	return label, ""
}

func formatDecision(d event.ApprovalDecidedData) string {
	parts := []string{d.Decision + " " + d.Tool}
	if d.By != "" {
		parts = append(parts, "by "+d.By)
	}
	if d.InAdvance {
		parts = append(parts, "in advance")
	}
	if d.Always {
		parts = append(parts, "for the rest of the conversation")
	}
	if d.Reason != "" {
		parts = append(parts, d.Reason)
	}
	return strings.Join(parts, ", ")
}

// FormatStatus returns the run's status in its colour.
func FormatStatus(run engine.Run) terminal.Span {
	return FormatOutcome(run.Status, len(run.UnknownWrites()))
}

// FormatOutcome is FormatStatus for a run with this status and number of unknown writes.
func FormatOutcome(status journal.Status, unknownWriteCount int) terminal.Span {
	text := string(status)
	switch {
	case unknownWriteCount > 0:
		return terminal.Yellow.Span(text + ", write unknown")
	case status == journal.Completed:
		return terminal.Green.Span(text)
	case status.Unfinished():
		return terminal.Yellow.Span(text)
	}
	return terminal.Red.Span(text)
}

// PrintSources lists the documents that the answer of run cites, if any.
func PrintSources(screen *terminal.Screen, run engine.Run) {
	for index, line := range run.FormatSources() {
		if index == 0 {
			screen.PrintLine(terminal.Dim.Span("Sources:"))
		}
		screen.PrintLine(terminal.Dim.Span("  " + terminal.Truncate(line, 300)))
	}
}
