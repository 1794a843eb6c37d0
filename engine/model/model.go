// Package model defines the engine's interface to language models:
// provider-neutral messages, one error type, and one retry policy.
//
// Messages are stored in the journal, so their JSON names are a stored format.
package model

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
)

// Provider is the client of one model. It is safe for concurrent use, connects
// lazily, and never retries: see Retry.
type Provider interface {
	// Describe returns the model's capabilities. It is called before every
	// request, so a provider that fetches them caches the result.
	Describe(ctx context.Context) (Info, error)

	// Stream sends one request and passes text to emit as it arrives, on the
	// calling goroutine. It returns a Reply only if the provider marked the
	// reply as complete; otherwise an *Error, or the context's error.
	Stream(ctx context.Context, req *Request, emit func(Delta)) (*Reply, error)
}

// ServerLocator is an optional interface of a Provider whose model runs on a server.
type ServerLocator interface {
	LocateServer() Server
}

// Server identifies where a model runs.
type Server struct {
	Address            string // equal for all models of one server
	DefaultConcurrency int    // the default of max_concurrency until Info.SlotCount is known; 0 means no limit
}

// Info describes a model. The zero value means no known restrictions.
type Info struct {
	ContextWindow int // in tokens
	SlotCount     int // how many requests the server processes at once; 0 if it does not say
	NoTools       bool
	Scripted      bool // its replies are predefined, so it is sent no auxiliary requests
	NoImages      bool
	Warnings      []string // about the configuration, for the operator

	EnforcesSchema  bool // the server is known to enforce Decoding.Schema
	SupportsPrefill bool // the server continues a last Assistant message, and its reply omits that text
	CanReason       bool
	ParameterCount  int64 // 0 if the server does not say
}

// Request is one model call. A provider must not modify it.
type Request struct {
	System   string
	Messages []Message
	Replies  int     // the conversation's reply count, if Messages may omit some
	Tools    []*Tool // the same pointers from call to call, so encodings can be cached
	// Output is a JSON Schema for the answer, which a provider enforces as far as it can.
	Output json.RawMessage
	// AnswerSchema is the schema that Output would be if there were no Tools.
	AnswerSchema json.RawMessage `json:"-"`
	// Decoding is set only by package constrained, in a request with no Tools and no Output.
	Decoding *Decoding `json:"-"`
	// ExpectsText means that Tools are present only to keep the prompt's prefix unchanged.
	ExpectsText bool `json:"-"`
	// HasReminder means that the last message is not the user's, but asks for a retry after a malformed reply.
	HasReminder bool `json:"-"`
	// Annotation is the value from the provider's engine.PromptAnnotator, if it is
	// one. It is nil in a request for a summary, and is never sent to a model.
	Annotation any `json:"-"`
}

// Decoding asks for a reply that a program reads: one generated at temperature 0, with
// no repetition penalty and no reasoning, and with Reply.Tokens if the server can report them.
type Decoding struct {
	Schema    json.RawMessage // sent unchanged, since its key order matters; may be nil
	MaxTokens int             // replaces max_output_tokens
	Stop      []string        // sequences that end the reply; set only with a prefill
}

// AlternativeCount is how many of the most likely tokens a provider requests for each Token.
const AlternativeCount = 10

// Token is a generated token, in the format that Ollama and Chat Completions share.
type Token struct {
	Text         string  `json:"token"`
	Logprob      float64 `json:"logprob"`
	Alternatives []Token `json:"top_logprobs"`
}

// Tool is a tool definition as it is sent to the model.
type Tool struct {
	ID          string // source.tool; never sent to a real model
	Name        string // matches ^[A-Za-z_][A-Za-z0-9_-]{0,63}$
	Description string
	Schema      json.RawMessage // the server's input schema, without bound arguments
	Write       bool            `json:"-"` // it is not read-only
}

// Role identifies the author of a message.
type Role string

// A ToolResults message directly follows each Assistant message that has
// calls, and contains one result for each, in the same order.
const (
	User        Role = "user"
	Assistant   Role = "assistant"
	ToolResults Role = "tool"
)

// Message is one turn of a conversation.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
	// From is the provider/name of the model that wrote an Assistant message.
	// Opaque data is valid only for that model.
	From string `json:"from,omitempty"`
}

// Part is one block of a message. At most one field other than Opaque is set.
type Part struct {
	Text      string  `json:"text,omitempty"`
	Reasoning string  `json:"reasoning,omitempty"`
	Image     *Image  `json:"image,omitempty"`
	Call      *Call   `json:"call,omitempty"`
	Result    *Result `json:"result,omitempty"`
	// Opaque is data that must be sent back to the provider unchanged, such as a signature.
	Opaque json.RawMessage `json:"opaque,omitempty"`
	// IsAutomatic marks text in a user's message that the engine added.
	IsAutomatic bool `json:"-"`
}

// Image is an image from a user or a tool.
type Image struct {
	MIME string `json:"mime"`
	Data []byte `json:"data,omitempty"`

	// Blob and Size replace Data in a journal. The engine sets Data again before it calls a Provider.
	Blob string `json:"blob,omitempty"`
	Size int    `json:"size,omitempty"`
	// OnOmitted, if not nil, is called by a Provider that does not send the image.
	OnOmitted func() `json:"-"`
}

// Base64 returns Data in standard base64.
func (i Image) Base64() string { return base64.StdEncoding.EncodeToString(i.Data) }

// DataURL returns the image as a data: URL.
func (i Image) DataURL() string {
	var url strings.Builder
	url.Grow(len("data:;base64,") + len(i.MIME) + base64.StdEncoding.EncodedLen(len(i.Data)))
	url.WriteString("data:" + i.MIME + ";base64,")
	encoder := base64.NewEncoder(base64.StdEncoding, &url)
	_, _ = encoder.Write(i.Data) // a strings.Builder never fails
	_ = encoder.Close()
	return url.String()
}

// ImageTypes are the MIME types accepted from users and tools. A provider may support fewer.
var ImageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// Call is a tool call that a model proposes.
type Call struct {
	ID         string `json:"id"`                    // set by the engine; unique in the conversation
	ProviderID string `json:"provider_id,omitempty"` // may be empty, duplicated or invalid for another provider
	Name       string `json:"name"`
	Args       string `json:"args"` // exactly as the model wrote them; may not be JSON
}

// Result is the outcome of the Call with the same ID.
type Result struct {
	ID     string  `json:"id"`
	Name   string  `json:"name"`
	Text   string  `json:"text"`
	Images []Image `json:"images,omitempty"`
	Failed bool    `json:"failed,omitempty"`

	Encoded *EncodedText `json:"-"` // may be nil
}

// EncodedText caches the JSON encoding of a text that many prompts repeat. See wire.encodePrompt for the measured saving.
type EncodedText struct {
	Text string
	JSON json.RawMessage
}

// Delta is an increment of a streaming reply.
type Delta struct {
	Text, Reasoning string
	ToolCall        string // part of a tool call's name or arguments; counted against budgets, never shown
}

// Reply is a model's complete response.
type Reply struct {
	Parts     []Part
	Truncated bool    // truncated by the output limit
	Usage     *Usage  // nil if the provider reported none
	Tokens    []Token // only for a request with Decoding
	IsAnswer  bool    // the provider decided against a call, so none may be recovered from the text
}

// Usage counts tokens in buckets that do not overlap, each with its own price.
type Usage struct {
	Input      int `json:"input,omitempty"`
	CacheRead  int `json:"cache_read,omitempty"`
	CacheWrite int `json:"cache_write,omitempty"`
	Output     int `json:"output,omitempty"` // reasoning included
}

// PromptTokens returns all input tokens, cached or not.
func (u Usage) PromptTokens() int { return u.Input + u.CacheRead + u.CacheWrite }

// JoinText concatenates the text parts.
func JoinText(parts []Part) (text string) {
	for _, p := range parts {
		text += p.Text
	}
	return text
}
