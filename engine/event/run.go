package event

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

// Run is a snapshot of a run.
type Run struct {
	ID           string            `json:"id"`
	Conversation string            `json:"conversation"`
	Agent        string            `json:"agent"`
	File         string            `json:"-"`                       // the agent file's path, which a server's users must not see
	AgentVersion string            `json:"agent_version,omitempty"` // see spec.Agent.Version
	Model        string            `json:"model,omitempty"`         // of the latest reply, or else the persona's
	Variant      string            `json:"variant,omitempty"`
	Persona      string            `json:"persona"`
	User         string            `json:"user"`
	UserName     string            `json:"user_name,omitempty"` // see spec.User.DisplayName
	Workspace    string            `json:"workspace,omitempty"`
	Status       journal.Status    `json:"status"`
	Output       string            `json:"output"`
	Error        *journal.RunError `json:"error"`
	Usage        Usage             `json:"usage"`
	Calls        []Call            `json:"calls"`
	Approvals    []Approval        `json:"approvals"`               // pending
	Questions    []Question        `json:"questions"`               // unanswered
	Connections  []Connection      `json:"connections"`             // the sign-ins that it waits for
	TokenExpired bool              `json:"token_expired,omitempty"` // it waits for a request with a current token of its user
	CreatedAt    time.Time         `json:"created_at"`
	UpdatedAt    time.Time         `json:"updated_at"`

	// IncompleteOutput is the text of the reply that was in progress when the run
	// was cancelled, failed or was exhausted. Output is then empty.
	IncompleteOutput string `json:"incomplete_output,omitempty"`

	// UnseenAttachments are the files of the run's messages that the model could not be shown.
	UnseenAttachments []Attachment `json:"unseen_attachments,omitempty"`

	// Citations are the sources of Output, grouped by document.
	Citations []Citation `json:"citations,omitempty"`

	Feedback journal.Feedback `json:"feedback,omitzero"`

	Previous       string `json:"previous,omitempty"`        // the run before it in the transcript
	Replaces       string `json:"replaces,omitempty"`        // the run that it edits or retries
	IsReplaced     bool   `json:"replaced,omitempty"`        // it is no longer in the transcript
	ReplacedWrites []Call `json:"replaced_writes,omitempty"` // sent by the runs that it replaced, and not undone
}

// Writes returns the writes that the run has sent, or may yet send.
func (r Run) Writes() []Call {
	return slices.DeleteFunc(slices.Clone(r.Calls), func(c Call) bool { return !c.Write || !c.Sent && c.Status != journal.Pending })
}

// UnknownWrites returns the writes whose outcome is unknown.
func (r Run) UnknownWrites() (calls []Call) {
	for _, call := range r.Calls {
		if call.Write && call.Status == journal.Unknown {
			calls = append(calls, call)
		}
	}
	return calls
}

// Usage is what a run has used. InputTokens includes the cached ones.
type Usage struct {
	Steps            int     `json:"steps"`
	ToolCalls        int     `json:"tool_calls"`
	InputTokens      int     `json:"input_tokens"`
	OutputTokens     int     `json:"output_tokens"`
	CacheReadTokens  int     `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int     `json:"cache_write_tokens,omitempty"`
	Cost             float64 `json:"cost"`
	Estimated        bool    `json:"estimated,omitempty"`
}

// TranscriptEntry is a message from the user, or a reply from the model with its calls.
type TranscriptEntry struct {
	Run         string          `json:"run"`
	Role        model.Role      `json:"role"`
	Text        string          `json:"text"`
	TypedText   string          `json:"typed_text,omitempty"` // the part of Text that the user typed, if there is another part
	Reasoning   string          `json:"reasoning,omitempty"`
	Images      []model.Image   `json:"images,omitempty"` // only in messages that were stored before attachments existed
	Attachments []Attachment    `json:"attachments,omitempty"`
	Context     json.RawMessage `json:"context,omitempty"` // see journal.Input.PageContext
	Calls       []Call          `json:"calls,omitempty"`
	Incomplete  bool            `json:"incomplete,omitempty"` // the model call failed after streaming Text
}

// FormatWithPageContext returns Text followed by Attachments and Context, for timelines.
func (e TranscriptEntry) FormatWithPageContext() string {
	for _, attachment := range e.Attachments {
		e.Text += "\n[Attached] " + attachment.String()
	}
	return journal.Input{Text: e.Text, PageContext: string(e.Context)}.FormatWithPageContext()
}

// Call is a tool call.
type Call struct {
	ID      string             `json:"id"`
	Tool    string             `json:"tool"`
	Args    json.RawMessage    `json:"args"`
	Status  journal.CallStatus `json:"status"`
	Agent   string             `json:"agent,omitempty"` // the sub-agent that made it
	Write   bool               `json:"write,omitempty"`
	Sent    bool               `json:"sent,omitempty"` // it passed the gate and went to the tool
	Rule    string             `json:"rule,omitempty"` // the rule that denied it
	Remedy  journal.Remedy     `json:"remedy,omitzero"`
	Message string             `json:"message,omitempty"` // what the model was told, unless Status is ok
	Detail  string             `json:"detail,omitempty"`  // the full error, if Message omits internal details; see Run.RedactForUser
	Result  string             `json:"result,omitempty"`  // what the model was told if Status is ok; in events and transcripts only

	Detached bool                 `json:"detached,omitempty"` // the conversation continued while it waited for an approver; a later entry has its outcome
	Decision *ApprovalDecidedData `json:"decision,omitempty"` // of its latest approval
	Preview  string               `json:"preview,omitempty"`  // of its latest approval, if that has a `by` rule
}

// Approval is a call that waits for a person's decision.
type Approval struct {
	ID                        string          `json:"id"`
	Run                       string          `json:"run"`
	Call                      string          `json:"call"`
	Agent                     string          `json:"agent"`
	User                      string          `json:"user"` // the requester
	UserName                  string          `json:"user_name,omitempty"`
	Workspace                 string          `json:"workspace,omitempty"`
	Tool                      string          `json:"tool"`
	Args                      json.RawMessage `json:"args"`
	Reason                    string          `json:"reason"`
	Rule                      string          `json:"rule,omitempty"`        // the name of the approval rule that asked
	Condition                 string          `json:"condition,omitempty"`   // that rule's expression; in an approver's inbox only
	Request                   string          `json:"request,omitempty"`     // the user's message, under `show_request`
	Attachments               []Attachment    `json:"attachments,omitempty"` // that Args refer to
	Preview                   string          `json:"preview,omitempty"`
	Link                      string          `json:"link,omitempty"`
	Warning                   string          `json:"warning,omitempty"`
	ExpiresAt                 time.Time       `json:"expires_at"`
	Delegated                 bool            `json:"delegated,omitempty"` // a `by` rule selects the approver
	RequiresManualDecision    bool            `json:"in_person,omitempty"` // --approve does not apply
	CanApproveForConversation bool            `json:"grantable,omitempty"` // it may be approved for the rest of the conversation

	Outcome *ApprovalOutcome `json:"outcome,omitempty"` // in an inbox's history only
}

// ApprovalOutcome says how an approval was closed, and what then became of its call.
type ApprovalOutcome struct {
	Status     string             `json:"status"` // approved, rejected, withdrawn, expired, or cancelled by a rule or a failed run
	By         string             `json:"by,omitempty"`
	ByName     string             `json:"by_name,omitempty"`
	Reason     string             `json:"reason,omitempty"`
	At         time.Time          `json:"at"`
	CallStatus journal.CallStatus `json:"call_status"`
}

// Question is a tool's request that the user fill in a form (Schema) or visit a page (URL).
type Question struct {
	ID        string          `json:"id"`
	Call      string          `json:"call"`
	Tool      string          `json:"tool"`
	Message   string          `json:"message"`
	Schema    json.RawMessage `json:"schema,omitempty"`
	URL       string          `json:"url,omitempty"`
	ExpiresAt time.Time       `json:"expires_at"`
}

// Connection is a source that the user has to sign in to.
type Connection struct {
	Source string `json:"source"`
	URL    string `json:"url"`
}
