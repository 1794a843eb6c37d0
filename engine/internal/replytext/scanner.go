package replytext

import (
	"strings"
	"unicode/utf8"

	"github.com/bridle/bridle/engine/model"
)

// The markup of the parsers and templates in Ollama's library.
var (
	// callTags open a call, anywhere in a line.
	callTags = []string{
		"<tool_call>", "<tool_calls>", "<toolcall>", "<TOOLCALL>", "<seed:tool_call>", "<minimax:tool_call>", "<function=", "<function_call",
		"<atem:function_calls>", "<start_function_call>", "<|tool_call", "<|python_tag|>", "<|python_start|>", "<|START_ACTION|>",
		"<|action_start|>", "<|channel|>commentary", "<|start|>assistant", "<|message_model|>", "<|content_invoke_tool",
		"<｜tool▁call", "<｜DSML｜", "[TOOL_CALLS]",
	}
	// callKeywords open a call at the start of a line or a sentence.
	callKeywords = []string{"```tool_code", "```tool_call", "```tool_output", "Action: ```json", "functools[", "to=functions.", "commentary to=functions."}
	// endTags end a turn. A server leaves one in the text if its template does not match the model's vocabulary.
	endTags = []string{"<|im_end|>", "<|eot_id|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>", "<|return|>", "<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>"}
	// resultTags enclose a tool's result in a prompt.
	resultTags = []string{
		"<tool_response>", "</tool_response>", "<tool_result>", "<|tool_response", "<|START_TOOL_RESULT|>", "<start_function_response>",
		"<function_results>", "<｜tool▁output", "[TOOL_RESULTS]",
	}
)

const whiteSpace = " \t\r\n"

// position is where an offset is in the prose before it.
type position int

const (
	atStart       position = iota
	afterSentence          // or after a line
	afterColon
	afterWord // with no space between
	inSentence
)

func getPosition(before string) position {
	trimmed := strings.TrimRight(before, whiteSpace)
	last, _ := utf8.DecodeLastRuneInString(trimmed)
	switch gap := before[len(trimmed):]; {
	case trimmed == "":
		return atStart
	case last == ':' || last == '：':
		return afterColon
	case strings.ContainsRune(".!?…。！？", last) || strings.Contains(gap, "\n"):
		return afterSentence
	case gap == "" && !strings.ContainsRune(`"'“‘(*_/`, last):
		return afterWord
	}
	return inSentence
}

// scanner finds the offsets at which markup may start, outside Markdown code. Its text may grow between calls.
type scanner struct {
	tools        []*model.Tool
	offset       int
	resumeOffset int // markup before it is ignored
	fenceLength  int // of the open code block, or 0
	inCodeSpan   bool
}

const (
	maxLookahead   = 200 // bytes, enough for any opener and a tool's name
	maxFenceLength = 16
)

// findMarkup advances offset to the next markup, and reports whether there is any.
// Unless isComplete, it also stops where more text could make markup.
func (s *scanner) findMarkup(text string, isComplete bool) bool {
	for s.offset < len(text) {
		rest := text[s.offset:]
		if s.fenceLength == 0 && !s.inCodeSpan && s.offset >= s.resumeOffset {
			m := matcher{rest: rest[:min(len(rest), maxLookahead)]}
			if s.matchMarkup(&m, text[:s.offset]) {
				return true
			}
			if m.needsMore && !isComplete && len(rest) < maxLookahead {
				return false
			}
		}
		length := 1
		switch rest[0] {
		case '\n':
			s.inCodeSpan = false
		case '`':
			for length < min(len(rest), maxFenceLength) && rest[length] == '`' {
				length++
			}
			if length == len(rest) && !isComplete {
				return false
			}
			s.applyBackticks(length)
		}
		s.offset += length
	}
	return false
}

func (s *scanner) applyBackticks(count int) {
	switch {
	case s.fenceLength > count:
	case s.fenceLength > 0:
		s.fenceLength = 0
	case count >= len("```") && !s.inCodeSpan:
		s.fenceLength = count
	default:
		s.inCodeSpan = !s.inCodeSpan
	}
}

func (s *scanner) matchMarkup(m *matcher, before string) bool {
	first := m.rest[0]
	if first == '<' || first == '[' {
		if m.matchThinkTag() || m.skipAny(endTags...) || len(s.tools) > 0 && (m.skipAny(callTags...) || m.skipAny(resultTags...)) {
			return true
		}
	}
	if len(s.tools) == 0 || first <= ' ' || first >= utf8.RuneSelf || before != "" && isLetter(before[len(before)-1]) {
		return false
	}
	where := getPosition(before)
	return where <= afterColon && s.matchUntaggedCall(m, where)
}

func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

// matchUntaggedCall matches a keyword, a fenced call, JSON that starts the text, or a call of an offered tool.
func (s *scanner) matchUntaggedCall(m *matcher, where position) bool {
	if m.skipAny(callKeywords...) || m.skipAny("```json", "```python", "```xml", "```") && m.skipAny(callTags...) {
		return true
	}
	m.skipAny("<tools>")
	m.skipAny("[")
	if m.skipAny("{") && (where == atStart || !m.skipAny(`"name"`, `"tool_name"`, `"tool"`) || !m.skipAny(":") || !m.skipAny(`"`)) {
		return where == atStart
	}
	m.skipAny("print(", "Action:")
	isElement := m.skipAny("<")
	m.skipAny("call:", "to=", "default_api.", "functions.")
	for _, t := range s.tools {
		afterName := *m
		isMatch := afterName.skipAny(t.Name) && (!isElement || afterName.skipAny(">") && afterName.hasPrefix("{"))
		hasArgs := isMatch && (afterName.rest != "" && strings.Contains(`({["<`, afterName.rest[:1]) || afterName.skipAny(`{"`, "Action Input:"))
		m.needsMore = afterName.needsMore
		if hasArgs {
			return true
		}
	}
	return false
}

// matcher consumes prefixes of a text that may be incomplete.
type matcher struct {
	rest      string
	needsMore bool // a prefix failed to match only because the text ended
}

// skipAny consumes white space, and then the first of prefixes that follows it.
func (m *matcher) skipAny(prefixes ...string) (found bool) {
	m.rest = strings.TrimLeft(m.rest, whiteSpace)
	for _, prefix := range prefixes {
		m.rest, found = strings.CutPrefix(m.rest, prefix)
		if found {
			return true
		}
		m.needsMore = m.needsMore || strings.HasPrefix(prefix, m.rest)
	}
	return false
}

// hasPrefix is skipAny for one prefix, but consumes only the white space.
func (m *matcher) hasPrefix(prefix string) bool {
	after := *m
	found := after.skipAny(prefix)
	m.rest, m.needsMore = strings.TrimLeft(m.rest, whiteSpace), after.needsMore
	return found
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return (&matcher{rest: text}).skipAny(prefixes...)
}
