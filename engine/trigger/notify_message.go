package trigger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/spec"
)

const (
	maxLineBytes = 200 // of a title, a name or a detail
	// userInputRequest is the requestID for a run that waits for its own user's answer or sign-in.
	userInputRequest = "input"
)

// message is a notification for a person, in plain text. Every field but link and linkLabel may contain users' text.
type message struct {
	requestID       string // an approval's id, userInputRequest, or "" if the run has finished
	title           string // one line
	body            string // a preview or an answer, of any length
	details         []string
	link, linkLabel string
}

// buildWaitingMessages returns a message for each request of run that was not yet pending in previous.
func (n *Notifier) buildWaitingMessages(run, previous engine.Run, receiver spec.Receiver, zone *time.Location) (messages []message) {
	for _, a := range listNewApprovals(run, previous) {
		if receiver.DelegatedOnly && !a.Delegated {
			continue
		}
		expiry := a.ExpiresAt.In(cmp.Or(zone, time.UTC)).Format("2 Jan 2006, 15:04 MST")
		messages = append(messages, message{
			requestID: a.ID, title: formatLine("Approval needed for " + cmp.Or(a.UserName, a.User)), body: escapeControls(cmp.Or(a.Preview, a.Tool)),
			details: append(describeRun(run), formatLines("Tool: "+a.Tool, a.Warning, "Expires: "+expiry)...),
			link:    n.buildLink("approval", a.ID), linkLabel: "Review the request",
		})
	}
	reported := listUserInputs(previous)
	if !receiver.DelegatedOnly && slices.ContainsFunc(listUserInputs(run), func(id string) bool { return !slices.Contains(reported, id) }) {
		m := n.buildRunMessage(run, "is waiting for an answer or a sign-in")
		m.requestID = userInputRequest
		messages = append(messages, m)
	}
	return messages
}

// listNewApprovals returns the approvals of run that previous did not have, or had before they were requested again.
func listNewApprovals(run, previous engine.Run) []engine.Approval {
	return slices.DeleteFunc(slices.Clone(run.Approvals), func(a engine.Approval) bool {
		return slices.ContainsFunc(previous.Approvals, func(old engine.Approval) bool { return old.ID == a.ID && old.ExpiresAt.Equal(a.ExpiresAt) })
	})
}

// listUserInputs returns an identifier for each answer or sign-in that run needs from its user.
func listUserInputs(run engine.Run) (ids []string) {
	for _, q := range run.Questions {
		ids = append(ids, q.ID)
	}
	for _, c := range run.Connections {
		ids = append(ids, run.ID+" source "+c.Source)
	}
	if run.TokenExpired {
		ids = append(ids, run.ID+" token")
	}
	return ids
}

func isRequestPending(run engine.Run, requestID string) bool {
	if requestID == userInputRequest {
		return len(listUserInputs(run)) > 0
	}
	return slices.ContainsFunc(run.Approvals, func(a engine.Approval) bool { return a.ID == requestID })
}

func (n *Notifier) buildFinishedMessage(run engine.Run, receiver spec.Receiver) message {
	outcomes := map[journal.Status]string{journal.Failed: "has failed", journal.Cancelled: "was stopped", journal.Exhausted: "has reached a limit"}
	m := n.buildRunMessage(run, cmp.Or(outcomes[run.Status], "has finished"))
	if receiver.Output {
		m.body = escapeControls(run.Output)
	}
	if run.Error != nil {
		m.details = append(m.details, fmt.Sprintf("Error: %s (%s)", run.Error.Code, run.ID))
	}
	if count := len(run.Approvals); count > 0 {
		m.details = append(m.details, fmt.Sprintf("Approvals still pending: %d", count))
	}
	if count := len(run.UnknownWrites()); count > 0 {
		m.details = append(m.details, fmt.Sprintf("Writes whose outcome is unknown: %d", count))
	}
	return m
}

func (n *Notifier) buildRunMessage(run engine.Run, predicate string) message {
	return message{
		title: formatLine(run.Agent + " " + predicate), details: describeRun(run),
		link: n.buildLink("conversation", run.Conversation), linkLabel: "Open the chat",
	}
}

func describeRun(run engine.Run) []string {
	details := formatLines("Requested by: "+cmp.Or(run.UserName, run.User), "Assistant: "+run.Agent)
	if run.Workspace != "" {
		details = append(details, formatLine("Workspace: "+run.Workspace))
	}
	return details
}

// formatText returns the body, the details and the link. It shortens the body so that they fit in maxBytes.
func (m message) formatText(maxBytes int) string {
	footer := strings.Join(m.details, "\n")
	if m.link != "" {
		footer += "\n\n" + m.linkLabel + ": " + m.link
	}
	body := m.body
	if strings.Contains(body, "\n") && m.requestID != "" { // so that a line of a preview cannot pass for a detail or the link
		body = "> " + strings.ReplaceAll(body, "\n", "\n> ")
	}
	return strings.TrimSpace(clip.Truncate(body, maxBytes-len(footer)-len("…\n\n")) + "\n\n" + footer)
}

// formatLines applies formatLine to each of texts that is not empty.
func formatLines(texts ...string) (lines []string) {
	for _, text := range texts {
		if text != "" {
			lines = append(lines, formatLine(text))
		}
	}
	return lines
}

// formatLine makes text safe in a header: one short line, with nothing that a reader would decode as an RFC 2047 word.
func formatLine(text string) string {
	line := escapeControls(strings.Join(strings.Fields(text), " "))
	return clip.Truncate(strings.ReplaceAll(line, "=?", "= ?"), maxLineBytes)
}

// escapeControls replaces each control or direction-changing character, except for line feeds and tabs, with its code.
func escapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range strings.ReplaceAll(strings.TrimSpace(text), "\r\n", "\n") {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			fmt.Fprintf(&escaped, "%U", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
