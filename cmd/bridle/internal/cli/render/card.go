package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
)

// Card frames text from a tool or model, so that it cannot be mistaken for Bridle's own.
type Card struct{ screen *terminal.Screen }

// NewCard prints the header of a card.
func NewCard(screen *terminal.Screen, title, tool string) Card {
	screen.PrintLine()
	screen.PrintLine(terminal.Yellow.Span("╭─ "+title+": "), terminal.Bold.Span(terminal.EscapeInvisible(terminal.Truncate(tool, 200))))
	return Card{screen}
}

func (c Card) printText(style terminal.Style, label, text string) {
	if text != "" {
		c.screen.PrintBlock(terminal.Yellow.Span("│ "), style.Span(label+terminal.EscapeInvisible(text)))
	}
}

// PrintArguments prints args in full, whatever their length.
func (c Card) PrintArguments(args json.RawMessage) {
	var indented bytes.Buffer
	if json.Indent(&indented, args, "", "  ") == nil {
		args = indented.Bytes()
	}
	c.printText(terminal.Plain, "", string(args))
}

// PrintFooter ends the card.
func (c Card) PrintFooter(note string) {
	c.screen.PrintLine(terminal.Yellow.Span("╰─ "), terminal.Dim.Span(note))
}

// PrintApproval prints the card of a pending approval.
func PrintApproval(screen *terminal.Screen, approval engine.Approval) {
	c := NewCard(screen, "Approval needed", approval.Tool)
	c.printText(terminal.Bold, "", approval.Preview)
	c.PrintArguments(approval.Args)
	c.printText(terminal.Bold, "", approval.DescribeAttachments())
	if approval.Delegated {
		c.printText(terminal.Plain, "Asked by ", cmp.Or(approval.UserName, approval.User))
		c.printText(terminal.Plain, "Their message: ", approval.Request)
	}
	c.printText(terminal.Cyan, "Confirm it here first: ", approval.Link)
	c.printText(terminal.Red, "Warning: ", approval.Warning)
	c.PrintFooter(terminal.Truncate(approval.Reason, 300) + " " + formatExpiry(approval.ExpiresAt))
}

// PrintQuestion prints the card of a tool's question.
func PrintQuestion(screen *terminal.Screen, question engine.Question) {
	c := NewCard(screen, "A tool asks", question.Tool)
	c.printText(terminal.Plain, "", question.Message)
	c.printText(terminal.Cyan, "Open this page: ", question.URL)
	c.PrintFooter(formatExpiry(question.ExpiresAt))
}

func formatExpiry(at time.Time) string {
	if time.Until(at) <= 0 {
		return "It has expired."
	}
	return "Expires in " + FormatDuration(time.Until(at)) + "."
}
