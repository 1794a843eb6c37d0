// Package runtext describes the state of a run in text, for clients that do not show Bridle's events.
package runtext

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// TokenExpired describes a run that waits for a current access token.
const TokenExpired = "Your access token has expired. The run resumes at your next request with a current one; sign in again if necessary."

// DecisionSchema is the form with which a person decides an approval, in AG-UI and in MCP.
var DecisionSchema = json.RawMessage(`{"type":"object","required":["approved"],"properties":{` +
	`"approved":{"type":"boolean","title":"Approve"},"reason":{"type":"string","title":"Reason"}}}`)

// LinkFunc says where a person decides approvalID or, if that is "", responds to run.
type LinkFunc func(run engine.Run, approvalID string) string

// DescribeWait says in Markdown what run waits for, and where. It quotes no
// argument and no tool output, which could imitate one of its links.
func DescribeWait(run engine.Run, buildLink LinkFunc) string {
	var lines []string
	for _, a := range run.Approvals {
		line := fmt.Sprintf("%s is waiting for approval. ", formatCode(a.Tool))
		if a.Delegated {
			line = fmt.Sprintf("%s is waiting for an approver whom the agent's rules name. ", formatCode(a.Tool))
		}
		if a.Warning != "" {
			line += a.Warning + " "
		}
		lines = append(lines, line+"Approve or reject it: "+buildLink(run, a.ID))
	}
	for _, q := range run.Questions {
		lines = append(lines, fmt.Sprintf("%s has a question. Answer it: %s", formatCode(q.Tool), buildLink(run, "")))
	}
	for _, c := range run.Connections {
		lines = append(lines, fmt.Sprintf("Sign in to %s: %s", formatCode(c.Source), cmp.Or(c.URL, buildLink(run, ""))))
	}
	if run.TokenExpired {
		lines = append(lines, TokenExpired)
	}
	return JoinParagraphs(lines...)
}

// DescribeEnd says why run stopped early and which writes took effect, since the model cannot be trusted to.
func DescribeEnd(run engine.Run) string {
	var sentences []string
	if run.Error != nil {
		sentences = append(sentences, fmt.Sprintf("The run stopped: %s.", strings.TrimSuffix(run.Error.Message, ".")))
	}
	for _, call := range run.Writes() {
		switch {
		case call.Status == journal.Unknown:
			sentences = append(sentences, formatCode(call.Tool)+" may or may not have taken effect; check before you ask again.")
		case call.Status == journal.OK && run.Error != nil:
			sentences = append(sentences, formatCode(call.Tool)+" had taken effect by then.")
		}
	}
	return strings.Join(sentences, " ")
}

// DescribeSources lists in Markdown the documents that the answer of run cites. It returns
// "" for an answer in JSON, which its client must still be able to parse.
func DescribeSources(run engine.Run) string {
	if len(run.Citations) == 0 || json.Valid([]byte(run.Output)) {
		return ""
	}
	text := "Sources:"
	for _, line := range run.FormatSources() {
		text += "\n- " + formatCode(line)
	}
	return text
}

// DescribeUnseenAttachments names in Markdown the files that the model was not shown. Like DescribeSources, it leaves an answer in JSON alone.
func DescribeUnseenAttachments(run engine.Run) string {
	if json.Valid([]byte(run.Output)) {
		return ""
	}
	return JoinParagraphs(run.DescribeUnseenAttachments(formatCode)...)
}

// DescribeApproval returns plain text for a client's own approval dialog.
func DescribeApproval(a engine.Approval) string {
	return JoinParagraphs(fmt.Sprintf("Allow %s? %s", a.Tool, a.Reason), a.Warning, a.Preview, "Arguments: "+string(a.Args), a.DescribeAttachments(), a.Link)
}

// LabelIncomplete marks the text of a failed model call, for a client that accepts only plain text.
func LabelIncomplete(text string) string {
	if text == "" {
		return ""
	}
	return "The reply is incomplete:\n" + text
}

// JoinParagraphs joins the non-empty texts with blank lines.
func JoinParagraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), "\n\n")
}

// formatCode returns name as a code span, so that it is not interpreted as Markdown.
func formatCode(name string) string {
	return "`" + strings.Join(strings.Fields(strings.ReplaceAll(name, "`", "'")), " ") + "`"
}
