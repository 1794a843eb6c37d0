package recording

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/internal/redact"
	"github.com/bridle/bridle/spec"
)

// Transcript identifies a model request by what the agent file, the user, the
// tools and the model contributed to it. It is built from the journal, so it
// does not depend on the engine's wording, built-in tools, compaction or date.
type Transcript struct {
	entries      []entry
	isStructured bool // the agent has an `output` schema
}

// entry is one labelled item of a Transcript.
type entry struct {
	label, text string
	resultSize  int // of a tool's result in bytes, before normalization
}

const (
	labelSystem    = "system"
	labelOutput    = "output"
	labelTool      = "tool"
	labelUser      = "user"
	labelFile      = "file"
	labelAssistant = "assistant"
	labelCall      = "call"
	labelResult    = "result"
	labelError     = "error"
	labelOutcome   = "outcome"   // a result that the engine wrote
	labelSimulator = "simulator" // an input of the simulated user
	labelRubric    = "rubric"    // the input of the judge

	outcomeBuiltin = "built-in tool"
	outcomeResumed = "detached calls resumed"
	outcomeGuard   = "denied by a guard"
)

// NewTranscript returns the transcript of an agent's request.
func NewTranscript(inputs engine.PromptInputs) *Transcript {
	t := &Transcript{isStructured: inputs.Agent.Output != nil}
	t.addEntry(labelSystem, inputs.Instructions)
	if output := inputs.Agent.Output; output != nil {
		t.addEntry(labelOutput, string(output.Schema))
	}
	for _, tool := range inputs.Tools {
		if source := inputs.Agent.Source(journal.GetSourceName(tool.ID)); source != nil && source.Builtin == spec.MemoryBuiltin {
			t.addEntry(labelTool, tool.Name) // its description and schema are the engine's
			continue
		}
		t.addEntry(labelTool, fmt.Sprintf("%s (description %.3x, schema %.3x)", tool.Name, sha256.Sum256([]byte(tool.Description)), sha256.Sum256(tool.Schema)))
	}
	fromTool := map[string]bool{}
	for _, record := range inputs.State.Records {
		if finished, ok := record.Event.(*journal.CallFinished); ok {
			fromTool[finished.Call] = finished.FromTool
		}
	}
	for _, run := range inputs.State.Branch {
		for _, turn := range run.Turns {
			if turn.Input != nil {
				t.addInput(*turn.Input)
				continue
			}
			if turn.Reply.Incomplete { // a recording holds no streamed text, so replay cannot reproduce it
				continue
			}
			t.addReply(turn.Reply.Parts)
			for _, call := range turn.Calls {
				t.addResult(call, fromTool[call.ID])
			}
		}
	}
	for _, input := range inputs.State.LatestRun().QueuedMessages {
		t.addInput(input)
	}
	return t
}

// NewJudgeTranscript returns the transcript of a request to the judge, whose
// message is a JSON object with the keys rubric and conversation.
func NewJudgeTranscript(message string) *Transcript {
	value, _ := jsonvalue.Parse([]byte(message)) // invalid JSON results in an empty rubric
	fields, _ := value.(map[string]any)
	rubric, _ := fields["rubric"].(string)
	events, _ := fields["conversation"].([]any)
	t := &Transcript{}
	t.addEntry(labelRubric, rubric)
	// Results are omitted: they contain the engine's wording, and the agent's own requests cover them.
	for _, event := range events {
		event, _ := event.(map[string]any)
		for _, kind := range []string{"user", "model", "asked", "question", "answer", "run"} {
			text, present := event[kind].(string)
			if kind == "asked" { // "tool: reason. preview"; the reason is the engine's
				_, text, _ = strings.Cut(text, ". ")
			}
			if present && (kind != "model" || !strings.HasPrefix(text, "failed: ")) {
				t.addEntry(kind, text)
			}
		}
	}
	return t
}

// NewSimulatorTranscript returns the transcript of a request to a simulated user, from the
// texts that the eval file and the conversation contributed to it.
func NewSimulatorTranscript(texts []string) *Transcript {
	t := &Transcript{}
	for _, text := range texts {
		t.addEntry(labelSimulator, text)
	}
	return t
}

func (t *Transcript) addEntry(label, text string) {
	t.entries = append(t.entries, entry{label: label, text: trimLineEnds(text)})
}

func (t *Transcript) addInput(input journal.Input) {
	if input.IsAutomatic {
		t.addEntry(labelOutcome, outcomeResumed)
		return
	}
	t.addEntry(labelUser, input.FormatWithPageContext())
	for _, file := range input.Files {
		t.addEntry(labelFile, fmt.Sprintf("%s (content %.6s)", file.Name, file.Blob))
	}
}

func (t *Transcript) addReply(parts []model.Part) {
	for _, part := range parts {
		if part.Call != nil {
			t.addEntry(labelCall, part.Call.Name+" "+part.Call.Args)
		} else if part.Text != "" {
			t.addEntry(labelAssistant, part.Text)
		}
	}
}

func (t *Transcript) addResult(call *journal.Call, fromTool bool) {
	if !fromTool {
		t.addEntry(labelOutcome, describeOutcome(call))
		return
	}
	label := labelResult
	if call.Status != journal.OK {
		label = labelError
	}
	t.entries = append(t.entries, entry{label, normalizeResult(call.Result.Text), len(call.Result.Text)})
}

// describeOutcome reduces a result that the engine wrote to its status, plus
// the message of a guard or the reason for a rejection.
func describeOutcome(call *journal.Call) string {
	switch {
	case call.Status == journal.Denied && call.DenyingRule == policy.RulePersona:
		return "denied by " + call.DenyingRule
	case !strings.Contains(call.Tool, "."):
		return outcomeBuiltin
	case call.Status == journal.Denied && slices.Contains([]string{policy.RuleSchema, policy.RuleBind}, call.DenyingRule):
		return "denied by " + call.DenyingRule
	case call.Status == journal.Denied && strings.HasPrefix(call.Result.Text, guardPrefix):
		return outcomeGuard + extractAuthoredText(call.Result.Text)
	case call.Status == journal.Rejected:
		return string(call.Status) + extractAuthoredText(call.Result.Text)
	}
	return string(call.Status)
}

// guardPrefix starts the result of a call that a guard denied.
const guardPrefix = "The call was refused and nothing was done. "

// engineWording matches the text that the engine puts around a guard's message
// or an approver's reason. When that text is reworded, add the new form here and
// keep the old one, which version 1 recordings contain.
var engineWording = lazyregexp.New(`^` + regexp.QuoteMeta(guardPrefix) + `|The rule "[^\n]*?" forbids it\.|(?s: \(The rule could not be checked: .*?\.\))` +
	`|^A person rejected this call, [^.]*\. [^.]*\.(?: Their reason: (?:The user sent a new message instead\.$)?)?`)

// extractAuthoredText returns ": " and the part of text that the engine did not write, or "".
func extractAuthoredText(text string) string {
	text = strings.TrimSpace(engineWording().ReplaceAllString(text, ""))
	if text != "" {
		return ": " + trimLineEnds(text)
	}
	return ""
}

// normalizeResult removes differences in JSON white space, escapes and key order.
func normalizeResult(text string) string {
	if value, ok := policy.ParseContainer(text); ok {
		return textutil.EncodeJSON(value)
	}
	return trimLineEnds(text)
}

// trimLineEnds removes trailing spaces, which would make YAML quote the whole request.
func trimLineEnds(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n")
}

// redactEntries returns the entries with every secret replaced.
func (t *Transcript) redactEntries(secrets []string) []entry {
	entries := slices.Clone(t.entries)
	for i := range entries {
		entries[i].text = redact.Secrets(entries[i].text, secrets)
	}
	return entries
}

// formatEntries writes "label: text" for each entry, indenting continuation lines.
func formatEntries(entries []entry) string {
	var b strings.Builder
	for _, e := range entries {
		b.WriteString(trimLineEnds(e.label+": "+strings.ReplaceAll(e.text, "\n", "\n  ")) + "\n")
	}
	return b.String()
}
