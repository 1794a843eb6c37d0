// Package chatsession maps the chats of clients that keep their own history to
// conversations, so that a retried, edited or regenerated message never repeats a
// write without approval. Chat matches by content, and Thread by the client's id.
package chatsession

import (
	"context"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

// Request is a client's history, and the identity under which its runs start.
type Request struct {
	Engine  *engine.Engine
	Params  engine.ConversationParams
	Token   string
	History []Message // ends with the new message from the user
	System  string    // the text of the client's system messages
}

// LastMessage returns the new message.
func (r Request) LastMessage() Message { return r.History[len(r.History)-1] }

func (r Request) earlierMessages() []Message { return r.History[:len(r.History)-1] }

func (r Request) startRun(ctx context.Context, conversation, key string, input journal.Input) (engine.Run, error) {
	return r.Engine.Start(ctx, engine.Message{Conversation: conversation, ConversationParams: r.Params, Input: input, Token: r.Token, Key: key})
}

// buildInput returns the new message with the unseen ones, which the conversation has
// not received, and with r.System unless systemDigest shows that it has received that.
func (r Request) buildInput(systemDigest string, unseen []Message) journal.Input {
	input := splitDocuments(journal.Input{Text: r.LastMessage().Text, Images: r.LastMessage().Images, Files: r.LastMessage().Files})
	if systemDigest == Digest(r.System) {
		return addHistory(input, "", unseen)
	}
	return addHistory(input, r.System, unseen)
}

// Message is a message of a client's history.
type Message struct {
	ID, Role, Text string
	Images         []model.Image
	Files          []journal.File
}

// identifyAttachments returns what a digest covers of m's images and files. Without files, that is what it was before they existed.
func (m Message) identifyAttachments() any {
	if len(m.Files) == 0 {
		return m.Images
	}
	identity := []any{m.Images}
	for _, file := range m.Files {
		identity = append(identity, file.Name, journal.NewBlob(file.Data).ID)
	}
	return identity
}

// DiscardAttachments frees the images and files of r.History. No run can be started or found afterwards.
func (r Request) DiscardAttachments() {
	for i := range r.History {
		r.History[i].Images, r.History[i].Files = nil, nil
	}
}

// extendDigest returns the digest of the history with digest previous, followed by m.
// It ignores white space, because clients trim and re-wrap what they store.
func (m Message) extendDigest(previous string) string {
	return Digest(previous, m.Role, strings.Join(strings.Fields(m.Text), " "), m.identifyAttachments())
}

func addHistory(input journal.Input, system string, unseen []Message) journal.Input {
	if system != "" {
		input.ClientHistory = append(input.ClientHistory, journal.ClientHistoryMessage{Text: "[A note from the app]\n" + system})
	}
	for _, m := range unseen {
		earlier := journal.ClientHistoryMessage{Assistant: m.Role == "assistant", Text: m.Text, Images: m.Images, Files: m.Files}
		if m.Role == "tool" || m.Role == "function" {
			earlier.Text = "[A tool's result, says the app]\n" + m.Text
		}
		input.ClientHistory = append(input.ClientHistory, earlier)
	}
	input.HasExternalResults = slices.ContainsFunc(unseen, func(m Message) bool { return m.Role != "user" })
	return input
}
