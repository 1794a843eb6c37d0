// Package tool defines the interface between the engine and tool sources, and
// classifies whether a failed call may have been executed.
//
// Results and questions are stored in the journal, so their JSON names are a
// stored format.
package tool

import (
	"context"
	"encoding/json"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

// Source is a set of tools, such as one MCP server. It is safe for concurrent
// use, connects on first use, and reconnects automatically.
type Source interface {
	// List returns the tools that caller may see. It is called before every
	// step, and returns the same pointer for as long as nothing has changed.
	List(ctx context.Context, caller Caller) (*Listing, error)

	// Call sends one request, once: the engine decides whether to retry. ctx
	// carries the timeout. Any response from the tool, its own errors
	// included, is a Result; everything else is a *Failure.
	Call(ctx context.Context, call Call) (*Result, error)

	// Close closes connections, stops child processes, and waits for them.
	Close() error
}

// Caller is the user on whose behalf a source is used.
type Caller struct {
	User     spec.User
	Token    string        // the caller's own bearer token, if any
	UserData UserDataStore // set by the engine
	// MaskText, if not nil, removes the values that the conversation masks from text that a source sends to a model.
	MaskText func(text string) string
}

// UserDataStore stores one encrypted value for one user of one agent in one
// workspace. An empty value is nil.
type UserDataStore interface {
	Read(ctx context.Context) ([]byte, error)
	// Update replaces the value atomically, unless change fails. It blocks other writers.
	Update(ctx context.Context, change func([]byte) ([]byte, error)) error
}

// ScopedUserDataStore is a user's data store, with the agent and workspace that it belongs to.
type ScopedUserDataStore struct {
	UserDataStore
	Agent, Workspace string
}

// Listing is an immutable snapshot of a source's tools.
type Listing struct {
	Tools    []Tool
	Warnings []string
	Partial  bool // the source has other tools too, so a rule that matches none of these is not an error
}

// Tool is a tool as its source describes it.
type Tool struct {
	Name         string
	Description  string
	Schema       json.RawMessage
	OutputSchema json.RawMessage // of its structured content; nil if it declares none
	ReadOnly     bool
	OpenWorld    bool // explicitly declared by the source
	// OpenWorldByDefault means that the source declares nothing, and its protocol then
	// assumes an open world. The agent file's `open_world` overrides that assumption.
	OpenWorldByDefault bool
}

// Call is one request to a tool.
type Call struct {
	Caller Caller
	Name   string
	Args   json.RawMessage // sent verbatim
	Files  Files           // the attachments whose references are strings in Args
	Write  bool
	OpID   string

	Traceparent string // W3C Trace Context; empty if the run is not traced

	// Answers and State continue a call whose Result had Questions.
	Answers map[string]Answer
	State   string

	// Progress, if not nil, receives progress notifications.
	Progress func(Progress)
	// Ask, if not nil, asks the user a question while the call stays open.
	Ask func(context.Context, Question) (Answer, error)
}

// Result is a tool's response.
type Result struct {
	Texts      []string        `json:"texts,omitempty"` // with a placeholder for each block that is neither text nor image
	Structured json.RawMessage `json:"structured,omitempty"`
	Images     []model.Image   `json:"images,omitempty"`
	Failed     bool            `json:"failed,omitempty"`

	// Citable marks the text as a JSON object whose "passages" an answer may cite. Each
	// has a "document", a "title" and a "text", and may have a "heading" and a "page".
	Citable bool `json:"citable,omitempty"`

	// Unauthorized marks a Failed result as an HTTP 401: the tool did not run.
	Unauthorized bool `json:"-"`

	// Unfinished is set, and no other field is, when the tool paused and must
	// be called again.
	Unfinished *Unfinished `json:"-"`
}

// Unfinished is what a tool needs before it can continue.
type Unfinished struct {
	Questions []Question // may be empty
	State     string     // opaque; returned in Call.State
	Task      *Task      // replaces the other fields: another agent's answer is the result
}

// Task is work for another agent.
type Task struct {
	Path    string `json:"path"`
	Persona string `json:"persona,omitempty"`
	Input   string `json:"input"`
}

// Question is a tool's request to the user: to fill in a form
// (Schema), or to visit a page (URL).
type Question struct {
	Key     string          `json:"key"` // of its answer in Call.Answers
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"schema,omitempty"`
	URL     string          `json:"url,omitempty"`
}

// Answer is the user's reply to a Question.
type Answer struct {
	Action  string          `json:"action"` // "accept", "decline" or "cancel"
	Content json.RawMessage `json:"content,omitempty"`
}

// Progress is a notification from a call that is still running.
type Progress struct {
	Done    float64 `json:"done"`
	Total   float64 `json:"total,omitempty"`
	Message string  `json:"message,omitempty"`
}

// WithDefaults returns an accepted answer with each omitted field set to its default in q.Schema.
func (q Question) WithDefaults(answer Answer) Answer {
	var form struct {
		Properties map[string]struct{ Default json.RawMessage }
	}
	content := map[string]json.RawMessage{}
	if answer.Action != "accept" || json.Unmarshal(q.Schema, &form) != nil ||
		len(answer.Content) > 0 && json.Unmarshal(answer.Content, &content) != nil || content == nil {
		return answer
	}
	for name, field := range form.Properties {
		if content[name] == nil && field.Default != nil && string(field.Default) != "null" {
			content[name] = field.Default
			answer.Content, _ = json.Marshal(content) // every value was just parsed
		}
	}
	return answer
}

// Prompter is a Source that also has prompts: message templates that a user invokes by name.
type Prompter interface {
	// ListPrompts returns the prompts that caller may see. The slice must not be modified.
	ListPrompts(ctx context.Context, caller Caller) ([]Prompt, error)

	// ExpandPrompt returns a prompt's text and images. A server error is a Result with Failed set.
	ExpandPrompt(ctx context.Context, caller Caller, name string, args map[string]string) (*Result, error)
}

// Prompt is a prompt as its source describes it.
type Prompt struct {
	Name        string           `json:"name"`
	Description string           `json:"description"`
	Arguments   []PromptArgument `json:"arguments,omitempty"`
}

// PromptArgument is a string parameter of a prompt.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
}
