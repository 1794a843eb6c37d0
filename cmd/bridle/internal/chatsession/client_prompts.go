package chatsession

import (
	"cmp"
	"context"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/lazyregexp"
)

// Chat clients send text of their own in the role "user": documents that they
// have retrieved, and prompts for background tasks. This file detects both
// by their markup where they have any, since the wording changes between releases.

var (
	// documentStart matches where inserted documents begin: Open WebUI's retrieved
	// sources and list of attachments, and LibreChat's file context.
	documentStart = lazyregexp.New("<context>|<source id=|<source_id>|<attached_files>|Attached document\\(s\\):\\s*```")
	// appendedToolOutput matches a tool result that Open WebUI 0.6 adds after the user's text.
	appendedToolOutput = lazyregexp.New("\nTool `[^`\n]*` Output: ")

	// taskPrompt matches a request for a title, tags, a search query, a summary, a
	// merge of answers, or the like. A match ends before the quoted chat begins.
	taskPrompt = lazyregexp.New(`(?s)` + strings.Join([]string{
		// Open WebUI
		`^### Task:.*?<(chat_history|text)>|(^|\n)<chat_history>\n`,
		`^### Task:\s*Summarize the conversation history|### Messages Being Compacted:`,
		`^You have been provided with a set of responses from various models`,
		`^Your task is to reflect the speaker's likely facial expression`,
		`^Review the completed conversation turn and decide whether long-term memory`,
		// LibreChat
		`^.{0,300}?5-word-or-less title for the conversation`,
		`^Analyze this conversation and provide:\s*1\. The detected language`,
		`write me a checkpoint of everything so far|Hold on again\W+update your checkpoint`,
		`^# Current Chat:`,
	}, "|"))

	// continueRequest matches a message that only asks for the outcome of a wait.
	continueRequest = lazyregexp.New(`(?i)^(\b(i|i've|have|it|it's|is|that|that's|and|so|now|just|please|thanks|thank|you|ok|okay|yes|done|go|on|ahead|` +
		`carry|continue|proceed|resume|approve|approved|rejected|answered|signed|in|status|well)\b|[\pP\s])+$`)
)

// IsContinueRequest reports whether the new message only asks for the outcome of a wait.
func (r Request) IsContinueRequest() bool { return continueRequest().MatchString(r.LastMessage().Text) }

// StartClientTask starts a run without tools in a new conversation, which no chat will match.
func (r Request) StartClientTask(ctx context.Context) (engine.Run, error) {
	input := journal.Input{Piped: r.LastMessage().Text, Images: r.LastMessage().Images, Files: r.LastMessage().Files, NoTools: true}
	return r.Engine.Start(ctx, engine.Message{ConversationParams: r.Params, Input: addHistory(input, r.System, r.earlierMessages())})
}

// IsClientTask reports whether the new message is a client's background task.
// It quotes the chat, so with tools it could repeat a write.
func (r Request) IsClientTask() bool {
	text := r.LastMessage().Text
	if strings.HasPrefix(r.System, "Available Tools:") && (strings.HasPrefix(text, "History:\n") || strings.HasPrefix(text, "Query: ")) {
		return true // Open WebUI chooses among its own tools
	}
	if document := documentStart().FindStringIndex(text); document != nil {
		text = text[:document[0]] // a document may contain anything
	}
	return taskPrompt().MatchString(text)
}

// splitDocuments moves the documents that a client has inserted out of input.Text,
// so that they taint the conversation and do not count for `said`. Clients put
// them first, so the user typed only what follows the last closing delimiter.
func splitDocuments(input journal.Input) journal.Input {
	text, end := input.Text, len(input.Text)
	if !appendedToolOutput().MatchString(text) {
		if !documentStart().MatchString(text) {
			return input
		}
		end = findDocumentsEnd(text)
	}
	input.Text, input.Piped = strings.TrimSpace(text[end:]), text[:end]
	input.PipedFirst, input.Untrusted = true, true
	return input
}

// findDocumentsEnd returns the index after the last closing delimiter, which no
// document can forge, or len(text) if a document is not closed.
func findDocumentsEnd(text string) (end int) {
	for opening, closing := range map[string]string{
		"<context>": "</context>", "<source id=": "</source>", "<attached_files>": "</attached_files>", "Attached document(s):": "\n```",
	} {
		start := strings.LastIndex(text, opening)
		if start < 0 {
			continue
		}
		index := strings.LastIndex(text, closing)
		if index <= start+len(opening) {
			return len(text)
		}
		end = max(end, index+len(closing))
	}
	return cmp.Or(end, len(text))
}
