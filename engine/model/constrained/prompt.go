package constrained

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/internal/wire"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/textmatch"
)

// callFormat precedes the tool list, so that it stays cached when the list changes.
const callFormat = `To use a tool, reply with one line of JSON: {"name": "tool_name", "arguments": {"argument": "value"}}
Include only arguments that the user gave. If no tool is needed or none fits, reply in plain text.`

// An instruction follows the last message, and is absent from later prompts.
const (
	decisionInstruction  = "If this needs a tool, reply with its JSON. Otherwise reply in plain text."
	textInstruction      = "Reply briefly in words, with no tool call."
	unrelatedInstruction = "No tool fits. Reply in one short sentence."
	languageInstruction  = " Use my language."
	resultInstruction    = "Now answer me from this result, briefly and in words."
	failureInstruction   = "That failed. Tell me so, and quote the whole error."
	outputInstruction    = "Now give the final answer as JSON."
	messageInstruction   = `Write your reply as {"message": "..."}`
)

// buildSystemPrompt lists each tool. Its parameters are described only once it is selected.
func buildSystemPrompt(instructions string, tools []*model.Tool) string {
	if len(tools) == 0 {
		return instructions
	}
	var b strings.Builder
	b.WriteString(instructions + "\n\n" + callFormat + "\n\nYou have access to the following tools:\n")
	for _, t := range tools {
		fmt.Fprintf(&b, "%s: %s\n", t.Name, strings.TrimSpace(t.Description))
	}
	return strings.TrimSpace(b.String())
}

func joinNames(parameters []*parameter) string {
	names := make([]string, len(parameters))
	for i, p := range parameters {
		names[i] = p.name
	}
	return strings.Join(names, ", ")
}

func formatArgumentsInstruction(t *model.Tool, root *parameter) string {
	return "Arguments:" + root.describeProperties("", newSource(t.Name, t.Description))
}

const maxListedChoices = 10 // in a question

// formatQuestion asks for the missing parameters by name. Told to ask for them, a small model mostly repeats the user's message.
func formatQuestion(missing []*parameter) string {
	names := make([]string, len(missing))
	for i, p := range missing {
		names[i] = `"` + strings.Join(textmatch.SplitWords(p.name, func(r rune) bool { return r != '_' }), " ") + `"`
		if words := splitWords(p.name); p.format == "date-time" || len(words) > 1 && words[len(words)-1] == "at" {
			names[i] += " (a date and time)"
		} else if 0 < len(p.enum) && len(p.enum) <= maxListedChoices {
			names[i] += " (" + strings.Join(p.listChoices(), ", ") + ")"
		}
	}
	return "What should I use for " + strings.Join(names, " and ") + "?"
}

func formatQuestionInstruction(missing []*parameter) string {
	return "First you need a detail from me. Write a question that asks me for the " + strings.ReplaceAll(joinNames(missing), "_", " ") + "."
}

func formatLookupInstruction(t *model.Tool, missing []*parameter) string {
	return fmt.Sprintf("%s needs %s. First use a tool that finds it.", t.Name, joinNames(missing))
}

// chooseDecisionInstruction returns none after a result, where a model needs no prompting to call again.
func (h *history) chooseDecisionInstruction() string {
	if len(h.calls) == 0 {
		return decisionInstruction
	}
	return ""
}

func (h *history) chooseAnswerInstruction() string {
	switch {
	case len(h.calls) == 0:
		return textInstruction
	case h.hasJustFailed():
		return failureInstruction
	}
	return resultInstruction
}

// adaptInstruction returns an instruction for text that the user reads. It is in English, which the model would imitate.
func (h *history) adaptInstruction(instruction string) string {
	if h.isEnglish {
		return instruction
	}
	return instruction + languageInstruction
}

// convertMessages writes calls and results as text, in alternating user and assistant
// messages, which every chat template renders.
func convertMessages(messages []model.Message) (converted []model.Message) {
	for _, m := range messages {
		for _, part := range m.Parts {
			switch {
			case part.Call != nil:
				converted = appendPart(converted, model.Assistant, model.Part{Text: formatCall(part.Call)})
			case part.Result != nil:
				converted = appendUserText(converted, "Result of "+wire.SanitizeToolName(part.Result.Name)+": "+wire.FormatResult(part.Result))
				for i := range part.Result.Images {
					converted = appendPart(converted, model.User, model.Part{Image: &part.Result.Images[i]})
				}
			case part.Text != "" || part.Image != nil:
				converted = appendPart(converted, m.Role, model.Part{Text: part.Text, Image: part.Image})
			}
		}
	}
	return converted
}

func appendUserText(messages []model.Message, text string) []model.Message {
	if text == "" {
		return messages
	}
	return appendPart(messages, model.User, model.Part{Text: text})
}

// appendPart extends the last message if it has role, without modifying its array of parts.
func appendPart(messages []model.Message, role model.Role, part model.Part) []model.Message {
	if len(messages) == 0 || messages[len(messages)-1].Role != role {
		return append(messages, model.Message{Role: role, Parts: []model.Part{part}})
	}
	if part.Text != "" {
		part.Text = "\n\n" + part.Text
	}
	last := &messages[len(messages)-1]
	last.Parts = append(slices.Clip(last.Parts), part)
	return messages
}

// formatCall spaces a call as callFormat does.
func formatCall(call *model.Call) string {
	value := jsontext.Value(`{"name":` + encodeJSON(wire.SanitizeToolName(call.Name)) + `,"arguments":` + wire.SanitizeArgs(call.Args) + `}`)
	_ = value.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // on an error, value is unchanged
	return string(value)
}

func encodeJSON(value any) string {
	data, _ := jsonvalue.Encode(value) // callers pass only strings and parsed JSON
	return string(data)
}
