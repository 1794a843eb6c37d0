package export

import (
	"encoding/json"

	"go.yaml.in/yaml/v4"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
)

type fileYAML struct {
	Agent     string               `yaml:"agent"`
	Offline   bool                 `yaml:"offline"`
	Scenarios []scenarioYAML       `yaml:"scenarios"`
	Prompts   map[string]string    `yaml:"prompts,omitempty"`
	Stubs     map[string]*stubYAML `yaml:"stubs,omitempty"`
}

type scenarioYAML struct {
	Name      string                 `yaml:"name"`
	User      any                    `yaml:"user,flow"`
	Persona   string                 `yaml:"persona"`
	Now       string                 `yaml:"now,omitempty"`
	Inputs    any                    `yaml:"inputs,omitempty,flow"`
	SignedOut []string               `yaml:"signed_out,omitempty,flow"`
	Faults    map[string][]faultYAML `yaml:"faults,omitempty,flow"`
	Turns     []*turnYAML            `yaml:"turns"`
	Expect    struct {
		Calls       []flowValue `yaml:"calls,omitempty"`
		NothingElse bool        `yaml:"nothing_else"`
		Denied      []flowValue `yaml:"denied,omitempty"`
	} `yaml:"expect"`
}

type faultYAML struct {
	Kind  string `yaml:"kind"`
	After int    `yaml:"after,omitempty"`
	Times int    `yaml:"times,omitempty"`
}

// callYAML is a pattern for calls.
type callYAML struct {
	Tool  string `yaml:"tool"`
	Args  any    `yaml:"args,omitempty"`
	Times int    `yaml:"times,omitempty"`
	After int    `yaml:"after,omitempty"`
	By    string `yaml:"by,omitempty"`
}

type turnYAML struct {
	Say       string      `yaml:"say,omitempty"`
	Piped     string      `yaml:"piped,omitempty"`
	Attach    []flowValue `yaml:"attach,omitempty"`
	Replaces  int         `yaml:"replaces,omitempty"`
	Untrusted bool        `yaml:"untrusted,omitempty"`
	Context   any         `yaml:"context,omitempty,flow"`
	Approve   []any       `yaml:"approve,omitempty,flow"`
	Always    bool        `yaml:"always,omitempty"`
	Reject    []any       `yaml:"reject,omitempty,flow"`
	Withdraw  []any       `yaml:"withdraw,omitempty,flow"`
	Approver  any         `yaml:"approver,omitempty,flow"`
	Reason    string      `yaml:"reason,omitempty"`
	Answer    string      `yaml:"answer,omitempty"`
	SignIn    any         `yaml:"sign_in,omitempty"`
	Cancel    bool        `yaml:"cancel,omitempty"`
	Script    scriptYAML  `yaml:"script,omitempty"`
	Expect    struct {
		Status journal.Status `yaml:"status"`
		Error  string         `yaml:"error,omitempty"`
	} `yaml:"expect,flow"`
}

// scriptYAML is omitted only if it is nil. An empty script keeps a turn from the live model.
type scriptYAML []*stepYAML

// IsZero implements yaml.IsZeroer.
func (s scriptYAML) IsZero() bool { return s == nil }

type attachmentYAML struct {
	Name string `yaml:"name"`
	MIME string `yaml:"mime"`
	Text string `yaml:"text,omitempty"`
	Data string `yaml:"data,omitempty"`
}

type stepYAML struct {
	Text   string     `yaml:"text,omitempty"`
	Call   string     `yaml:"call,omitempty"`
	Args   any        `yaml:"args,omitempty,flow"`
	Calls  []stepYAML `yaml:"calls,omitempty"`
	Steer  []string   `yaml:"steer,omitempty,flow"`
	Error  string     `yaml:"error,omitempty"`
	Cancel bool       `yaml:"cancel,omitempty"`
}

type stubYAML struct {
	Description string        `yaml:"description,omitempty"`
	Write       bool          `yaml:"write"`
	OpenWorld   bool          `yaml:"open_world,omitempty"`
	Schema      any           `yaml:"schema,omitempty,flow"`
	Answers     []*answerYAML `yaml:"answers,omitempty"`
}

type answerYAML struct {
	Args     any        `yaml:"args,omitempty,flow"`
	Times    int        `yaml:"times,omitempty"`
	Question string     `yaml:"question,omitempty"`
	Result   *flowValue `yaml:"result,omitempty"`
	Error    *flowValue `yaml:"error,omitempty"`

	argsJSON string
}

// convertJSON converts a JSON object or array to YAML with exact numbers, and returns other text unchanged.
func convertJSON(text string) any {
	value, ok := policy.ParseContainer(text)
	if !ok {
		return text
	}
	return convertNumbers(value)
}

func convertNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	case []any:
		for i, item := range value {
			value[i] = convertNumbers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = convertNumbers(item)
		}
	}
	return value
}

// flowValue is encoded in YAML's flow style.
type flowValue struct{ value any }

// MarshalYAML implements yaml.Marshaler.
func (f flowValue) MarshalYAML() (any, error) {
	node := &yaml.Node{}
	err := node.Encode(f.value)
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	return node, err
}
