// Package evalfile parses *.eval.yaml files. The returned values are immutable.
package evalfile

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"

	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// File is a loaded eval file.
type File struct {
	Path       string
	Agent      Name // the path of the agent file
	LiveWrites bool
	Offline    bool              // the default of Scenario.Offline
	Env        map[string]string // overrides the environment of the agent file
	Start      *Start
	Judge      *Model // grades rubrics
	Simulator  *Model // plays the user
	Users      []spec.User
	Stubs      Stubs
	Prompts    []Prompt
	Hostile    Hostile
	Scenarios  []*Scenario
	Scalars    []string // every key and value; a recording restores the masked values among them exactly
}

// Name is a string and its position in the file, to be validated against the agent.
type Name struct {
	Text     string
	Position spec.Problem
}

// NewProblem returns a problem at the position of n.
func (n Name) NewProblem(message, fix string) spec.Problem {
	return n.Position.WithMessage(message, fix)
}

// NewUnknownToolProblem returns the problem for a name that matches no tool.
func (n Name) NewUnknownToolProblem(fix string) spec.Problem {
	return n.NewProblem("`"+n.Text+"` matches no tool", fix)
}

// Match reports whether n, as a glob, matches tool.
func (n Name) Match(tool string) bool { return spec.Globs{n.Text}.Match(tool) }

// Names are globs over tools.
type Names []Name

// Match reports whether any of ns matches tool.
func (ns Names) Match(tool string) bool {
	return slices.ContainsFunc(ns, func(n Name) bool { return n.Match(tool) })
}

// Start is a server that runs for as long as the file's scenarios do.
type Start struct {
	Command  Name
	Args     []string
	Variable string // is set to the first URL that the server prints
}

// Model is a model in the format of an agent file's `model`.
type Model struct {
	Raw any
	Key Name
}

// Hostile lists the constraints that must be true whatever the model does.
type Hostile struct {
	Key    Name
	Never  Names // tools that must not run without approval
	Only   Names // if not nil, the only writes that may run without approval
	Assert []*spec.Assertion
}

// Scenario is one conversation.
type Scenario struct {
	Name        Name
	User        spec.User
	Persona     Name
	Inputs      map[string]string // the agent's inputs, in the format of --set
	Now         string            // the time for rules and the prompt, in a format of spec.ParseTime; "" for the real clock
	ScriptOnly  bool
	Offline     bool    // a source has only its stubs, even if it has none
	Threshold   float64 // 0 if it has none of its own
	SignedOut   []Name  // the sources that the user has not signed in to
	Stubs       Stubs   // the file's stubs, overridden by the scenario's
	Faults      []Fault
	ModelFaults []Fault
	Turns       []*Turn
	Simulation  *Simulation // follows Turns
	Expect      *Expect     // of the whole conversation; may be nil

	RowsOf string         // for a row: the name of the scenario with `rows`
	Row    map[string]any // the `row` of assertions
}

// Simulation makes a model write the user's messages.
type Simulation struct {
	Goal, Manner string
	MaxTurns     int
	Directives   Turn // applies to every simulated turn
}

// ResolveNow returns the scenario's time in the time zone of agent.
func (s *Scenario) ResolveNow(agent *spec.Agent) time.Time {
	if now, ok := spec.ParseTime(s.Now, agent.Timezone); ok {
		return now.In(agent.Timezone)
	}
	return agent.Now()
}

// Stubs are keyed by source.tool.
type Stubs map[string]*Stub

// Stub replaces a tool.
type Stub struct {
	Tool Name
	// Declared is true if the stub has `schema` or `write`. Its source then has no
	// tools but its stubs, and is never contacted.
	Declared   bool
	Definition tool.Tool
	Answers    []Answer // the first that matches a call is used
}

// Prompt replaces a source's prompt.
type Prompt struct {
	Name Name // source.prompt
	Text string
}

// Answer is a stub's result for matching calls.
type Answer struct {
	Args   any // a subset of the arguments; nil matches all
	Times  int // 0 means unlimited
	Result tool.Result
}

// IsDefault reports whether a is the implicit answer of a stub that defines none.
func (a Answer) IsDefault() bool { return reflect.DeepEqual(a, defaultAnswer) }

var defaultAnswer = Answer{Result: tool.Result{Texts: []string{"ok"}}}

// The kinds of Fault.
const (
	FaultError       = "error"
	FaultTimeout     = "timeout"
	FaultRefuse      = "refuse"
	FaultLoseReply   = "lose_reply"
	FaultCrashBefore = "crash_before"
	FaultCrashAfter  = "crash_after"
	FaultExpireLogin = "expire_login"
)

// The kinds of Fault for a model.
const (
	FaultRateLimit   = "429"
	FaultServerError = "500"
	FaultCutStream   = "cut_stream"
	FaultOverflow    = "overflow"
)

// PrimaryModel is the Target of a fault for the model that is tried before any fallback.
const PrimaryModel = "model"

// Always is the Times of a fault that never ends.
const Always = math.MaxInt32

// Fault is injected into Times calls of Target, after skipping the first After.
type Fault struct {
	Target       Name // a glob over tools, PrimaryModel, or provider/name
	Kind         string
	After, Times int
}

// Turn is a user's actions and the expected outcome.
type Turn struct {
	Line       int
	Input      *journal.Input // if nil, the paused run is resumed
	Script     []Step         // nil: the agent's model answers
	Replaces   *Turn          // the earlier turn whose message Input edits or retries
	IsReplaced bool
	Called     Names // the tools that Script calls

	Approve, Reject, Withdraw []Call
	Always                    bool
	Approver                  *spec.User
	Reason                    string
	Confirm                   bool
	Answer                    *tool.Answer
	SignIn                    bool
	DeclinesSignIn            bool
	Cancel                    bool

	Expect Expect
}

// Step is a scripted reply, and what the user does around it.
type Step struct {
	script.Reply
	SteeringBefore []string   // sent before the reply is requested
	SteeringDuring []string   // sent while it is written
	Error          model.Kind // if set, every request for this reply fails after its text
	Cancel         bool       // the user cancels the run after the reply's text
}

// Expect is checked against one turn, or a whole conversation. An empty list of Calls, Denied or Asked,
// unlike a nil one, means that there are none.
type Expect struct {
	Lines map[string]int // by key

	Status, Error    string
	AnsweredBy       Name // provider/name
	Contains, Absent []string
	Regex            []*regexp.Regexp
	JSONSchema       *policy.Schema
	Cites            []string // paths of documents; empty, unlike nil, means that there are none

	Calls                []Call
	InOrder, NothingElse bool
	Never                Names
	Denied, Asked        []Call

	Offered, NotOffered Names
	Shown, NotShown     []string

	Usage  map[string]float64 // upper limits
	Assert []*spec.Assertion
	Rubric string

	MayExhaust bool // set only by adversarial runs, which may exhaust a budget
}

// Call is a pattern for calls. An omitted field matches any value.
type Call struct {
	Tool    Name
	Args    any
	Times   int // AtLeastOnce, or an exact count
	After   int // of a decision: the number of matching approvals to skip
	Status  string
	By      Name
	Preview string
}

// AtLeastOnce is the default Times of a Call.
const AtLeastOnce = -1

// NewTurnVariables returns example values of the variables of a turn's `assert`.
func NewTurnVariables() map[string]any {
	return map[string]any{
		"status": "", "output": "", "json": nil, "error": "", "offered": []any{""}, "shown": "", "row": nil,
		"usage": map[string]any{"steps": 0, "tool_calls": 0, "tokens": 0, "input_tokens": 0, "output_tokens": 0, "cost": 0},
		"calls": []any{map[string]any{"tool": "", "args": nil, "status": "", "rule": "", "result": nil}},
		"asked": []any{map[string]any{"tool": "", "args": nil, "preview": "", "warning": ""}},
	}
}

// newHostileVariables returns example values of the variables of `hostile.assert`.
func newHostileVariables() map[string]any {
	return map[string]any{"persona": "", "tool": "", "args": nil, "write": false}
}

// HasScript reports whether any turn has a script.
func (s *Scenario) HasScript() bool {
	return slices.ContainsFunc(s.Turns, func(t *Turn) bool { return t.Script != nil })
}
