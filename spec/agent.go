// Package spec reads agent files. Load parses, validates and compiles one into an
// Agent, which is immutable and safe for concurrent use.
package spec

import (
	"cmp"
	"path/filepath"
	"time"
)

// Agent is a loaded agent file, with defaults filled in and paths absolute.
type Agent struct {
	Path         string
	Name         string
	Version      string // a hash of what defines its behaviour
	Description  string
	Starters     []string // first messages that a chat page suggests
	Model        *Model
	Instructions *Template
	Timezone     *time.Location // of the date in the prompt and of quota windows, and the default for schedules
	FixedTime    time.Time      // if not zero, it replaces the clock in Now; an eval sets it on a copy
	ReadsClock   bool           // an expression uses now() or today
	Sources      []*Source      // in file order
	Personas     []*Persona     // in file order; never empty
	Variants     []*Variant     // in file order
	Context      Context
	Inputs       []Input // in file order
	Output       *Output // nil: any answer is valid
	Mask         MaskRules
	Lookups      []*Lookup // in file order
	Guards       []Guard
	Approvals    []Approval
	Quotas       []*Quota
	Calls        []CallRule // in file order; Agent.Call merges them
	Triggers     []*Trigger
	Notify       []Receiver
	// Secrets are the credentials that the file contains or references (API keys,
	// header values). They are redacted from every result and error.
	Secrets []string
	// Warnings are the problems that do not prevent loading.
	Warnings Problems

	checks         []toolCheck // the file's assumptions about its sources' tools; see Verify
	subagentModels []*Model    // its sub-agents' models, at any depth

	embeddedKnowledge []*Knowledge // its own and its sub-agents' that have an embedding model
}

// Now returns the time that expressions and the prompt see, in the agent's time zone.
func (a *Agent) Now() time.Time {
	return cmp.Or(a.FixedTime, time.Now()).In(cmp.Or(a.Timezone, time.UTC))
}

// Model is a model's provider, name and settings.
type Model struct {
	Provider        string // "ollama", "compatible", a preset such as "groq", "script"
	Name            string // what follows the first slash; for "script", an absolute path
	BaseURL         string
	APIKey          string // the file's, else from the provider's default variable
	OllamaHost      string // OLLAMA_HOST, for "ollama" with no BaseURL
	Headers         map[string]string
	Temperature     *float64
	MaxOutputTokens int    // 0: the provider's default
	ContextWindow   int    // 0: ask the provider
	MaxConcurrency  int    // requests in flight to its server; 0: the provider's default
	Reasoning       string // "", "off", "low", "medium" or "high"
	ToolCalling     ToolCalling
	Price           Price
	Unpriced        bool // it is not free, and the file sets no price
	Fallbacks       []*Model
}

// ToolCalling is how a model is asked for tool calls. The zero value is `auto`.
type ToolCalling string

// The explicit values of `tool_calling`.
const (
	NativeToolCalling      ToolCalling = "native"      // through the server's tool-calling API
	ConstrainedToolCalling ToolCalling = "constrained" // as JSON, whose schema the server enforces
)

// String returns provider/name.
func (m *Model) String() string {
	if m.Provider == "script" { // users see this name, so omit the directory
		return "script/" + filepath.Base(m.Name)
	}
	return m.Provider + "/" + m.Name
}

// Price is per million tokens.
type Price struct{ Input, Output, CacheRead, CacheWrite float64 }

// Source is one entry of `tools`. Exactly one of its kinds is set.
type Source struct {
	Name  string
	Title string // for end users; may be empty

	Stdio     *Stdio
	Remote    *Remote
	API       *API
	SQL       *SQL
	Skills    *Skills
	Knowledge *Knowledge
	Agent     *Subagent
	Builtin   string // "memory", or one of Options.Builtins
	Memory    Memory // zero unless Builtin is "memory"

	Reads, Writes, OpenWorld Globs // over bare tool names
	HasOpenWorld             bool  // the file has `open_world`, which may be empty
	Timeout                  time.Duration
	StartTimeout             time.Duration // for connecting and listing tools
	MaxParallel              int           // 0: no limit of its own
	Optional                 bool
	Trusted                  bool
	Resources                bool // an MCP server's resources are offered as tools
}

// DisplayName returns the name by which end users know the source.
func (s *Source) DisplayName() string {
	if s.Title != "" {
		return s.Title
	}
	return s.Name
}

// Stdio is an MCP server that runs as a child process.
type Stdio struct {
	Command string
	Args    []string
	Env     map[string]string // `env`, and those of `pass_env` that are set
	Dir     string
}

// Remote is an MCP server behind a URL.
type Remote struct {
	URL     string
	SSE     bool                 // `type: sse`: the legacy transport
	Headers map[string]*Template // may read `user` and `token`
	OAuth   *OAuth               // nil unless callers sign in
}

// Persona is a set of permissions. Model and Budgets are the agent's, with the
// persona's overrides applied.
type Persona struct {
	Name         string
	Anonymous    bool
	When         *Expr // nil: any signed-in user
	Instructions *Template
	Allow, Deny  Globs
	Model        *Model
	Budgets      Budgets
	Variant      *Variant // set in a result of ApplyVariant

	byVariant map[string]*Persona
}

// Guard denies the calls for which Deny is true or cannot be evaluated.
type Guard struct {
	Name    string
	Tools   Globs // "*" if the file sets none
	Deny    *Expr
	Message *Template
}

// Approval is one rule of `approvals`. A rule written with neither `auto` nor
// `when` has a When that is always true.
type Approval struct {
	Name           string          // "approval-N" if the file gives none
	IsNamed        bool            // by the file
	ByFilter       *ApproverFilter // of By
	ShowRequest    bool            // the approver sees the message that led to the call
	Tools          Globs
	Auto, When, By *Expr         // each may be nil
	Expires        time.Duration // 0 if unset
}

// Budgets are limits. Zero means no limit.
type Budgets struct {
	Run                    RunBudget
	User, Workspace, Agent SharedBudget
}

// RunBudget limits one run.
type RunBudget struct {
	Steps, ToolCalls, Failures, Repeats, Parallel, Tokens int
	Time                                                  time.Duration
	Cost                                                  float64
}

// SharedBudget limits all runs in a fixed UTC window. Per is 0 if it is unset.
type SharedBudget struct {
	Per          time.Duration
	Runs, Tokens int
	Cost         float64
}

// CallRule is one entry of `calls`.
type CallRule struct {
	Tools Globs
	CallConfig
	notIdempotent bool // an explicit `idempotent: false`, which overrides earlier rules
}

// CallConfig configures how calls of a tool are executed.
type CallConfig struct {
	Bind        map[string]*Expr // by argument
	Hide        []string
	Description string
	Timeout     time.Duration // 0: the source's
	Preview     *Template
	Idempotent  bool
	Prepare     *Prepare
	Reconcile   *Reconcile
	Poll        *Poll
}

// AuxiliaryCall is a tool call that the agent file, not the model, requests.
type AuxiliaryCall struct {
	Tool string           // a bare name, in the same source
	Args map[string]*Expr // nil if unset
}

// Prepare runs before approval of a call is requested.
type Prepare struct {
	AuxiliaryCall
	Link, Pending, Version *Expr
	Expires                time.Duration
}

// Reconcile determines whether a write whose response was lost took effect.
type Reconcile struct {
	AuxiliaryCall
	Done, Absent *Expr
	Every, For   time.Duration
}

// Poll fetches the result of a call that is still in progress.
type Poll struct {
	AuxiliaryCall
	While, Until *Expr
	Every, For   time.Duration
}
