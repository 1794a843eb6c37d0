// Package replycache stores a model's replies in a directory, by request.
package replycache

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/spec"
)

// Key identifies a reply.
type Key struct {
	Model        *spec.Model
	Request      *model.Request
	AttemptIndex int    // each repeat has its own replies, so that it stays an independent sample
	IgnoredText  string // is left out of the system prompt
}

// Entry is the file for one Key, which may not exist.
type Entry struct {
	path string
	// placeholders are those of the request, in order of appearance. They are random
	// in each conversation, so the key and the stored reply have their indexes instead.
	placeholders []string
}

var (
	placeholderPattern = lazyregexp.New(`MASKED_[A-Z0-9]+_[2-9][A-Z0-9]{5}`)
	indexPattern       = lazyregexp.New(`MASKED_#\d+#`)
)

// FindEntry returns the entry of key in directory.
func FindEntry(directory string, key Key) (*Entry, error) {
	request, m := *key.Request, key.Model
	request.System, request.Messages = strings.Replace(request.System, key.IgnoredText, "", 1), withoutCallIDs(request.Messages)
	data, err := json.Marshal([]any{
		m.Provider, m.Name, m.BaseURL, m.OllamaHost, m.Temperature, m.MaxOutputTokens, m.ContextWindow, m.Reasoning, m.ToolCalling,
		key.AttemptIndex, request, request.AnswerSchema, request.ExpectsText,
	})
	if err != nil {
		return nil, err
	}
	entry, indexes := &Entry{}, map[string]int{}
	text := placeholderPattern().ReplaceAllStringFunc(string(data), func(placeholder string) string {
		if _, isKnown := indexes[placeholder]; !isKnown {
			indexes[placeholder], entry.placeholders = len(entry.placeholders), append(entry.placeholders, placeholder)
		}
		return placeholder[:strings.LastIndex(placeholder, "_")] + formatIndex(indexes[placeholder]) // its kind is part of the key
	})
	entry.path = filepath.Join(directory, fmt.Sprintf("%x.json", sha256.Sum256([]byte(text))))
	return entry, nil
}

func formatIndex(index int) string { return "MASKED_#" + strconv.Itoa(index) + "#" }

// withoutCallIDs returns a copy of messages without the ids that differ in each conversation.
func withoutCallIDs(messages []model.Message) []model.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Parts = slices.Clone(messages[i].Parts)
		for j := range messages[i].Parts {
			switch part := &messages[i].Parts[j]; {
			case part.Call != nil:
				part.Call = &model.Call{Name: part.Call.Name, Args: part.Call.Args}
			case part.Result != nil:
				part.Result = new(*part.Result)
				part.Result.ID = ""
			}
		}
	}
	return messages
}

// LoadReply returns the stored reply, or nil if there is none or it is corrupt.
func (e *Entry) LoadReply() *model.Reply {
	data, err := os.ReadFile(e.path)
	if err != nil {
		return nil
	}
	text := indexPattern().ReplaceAllStringFunc(string(data), func(reference string) string {
		if index, err := strconv.Atoi(strings.Trim(reference, "MASKED_#")); err == nil && index < len(e.placeholders) {
			return e.placeholders[index]
		}
		return reference
	})
	var reply model.Reply
	if json.Unmarshal([]byte(text), &reply) != nil || reply.Parts == nil && !reply.Truncated {
		return nil
	}
	return &reply
}

// StoreReply stores reply and returns it. If a concurrent request has stored a reply first,
// it returns that one, so that the conversation continues as it will the next time.
func (e *Entry) StoreReply(reply *model.Reply) (*model.Reply, error) {
	data, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	text := placeholderPattern().ReplaceAllStringFunc(string(data), func(placeholder string) string {
		if index := slices.Index(e.placeholders, placeholder); index >= 0 {
			return formatIndex(index)
		}
		return placeholder
	})
	file, err := os.CreateTemp(filepath.Dir(e.path), "*.tmp")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if err = os.Link(file.Name(), e.path); errors.Is(err, fs.ErrExist) {
		if earlier := e.LoadReply(); earlier != nil {
			return earlier, nil
		}
	}
	if err != nil { // the entry is corrupt, or the file system has no hard links
		err = os.Rename(file.Name(), e.path)
	}
	return reply, err
}
