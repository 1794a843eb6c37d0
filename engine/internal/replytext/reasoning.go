package replytext

import "strings"

// thinkTag delimits reasoning. One with no closer is a header of the answer, which is dropped.
type thinkTag struct{ opener, closer string }

var thinkTags = []thinkTag{
	{"<think>", "</think>"},
	{"[THINK]", "[/THINK]"},
	{"<thinking>", "</thinking>"},
	{"<thought>", "</thought>"},
	{"<seed:think>", "</seed:think>"},
	{"<|channel>thought", "<channel|>"},
	{"<|START_THINKING|>", "<|END_THINKING|>"},
	{"<|begin_of_thought|>", "<|end_of_thought|>"},
	{"<|channel|>analysis<|message|>", "<|end|>"},
	{"<|channel|>final<|message|>", ""},
	{"<|start|>assistant<|channel|>final<|message|>", ""},
}

func (m *matcher) skipThinkOpener() (thinkTag, bool) {
	for _, tag := range thinkTags {
		if m.skipAny(tag.opener) {
			return tag, true
		}
	}
	return thinkTag{}, false
}

func (m *matcher) skipThinkCloser() bool {
	for _, tag := range thinkTags {
		if tag.closer != "" && tag.closer != "<|end|>" && m.skipAny(tag.closer) { // <|end|> also ends other messages
			return true
		}
	}
	return false
}

func (m *matcher) matchThinkTag() bool {
	_, isOpener := m.skipThinkOpener()
	return isOpener || m.skipThinkCloser()
}

// splitText is a reply's text without its think tags.
type splitText struct {
	answer, reasoning string
	// impliedCloser ended reasoning that had no opener, because the prompt ended with that.
	impliedCloser string
}

// RemoveReasoning returns text without its think tags and what they enclose.
func RemoveReasoning(text string) string { return splitReasoning(text, true).answer }

// splitReasoning separates reasoning from text, and removes trailing endTags. It keeps tags that the prose mentions.
// If allowsImpliedOpener, a closer with no opener ends reasoning that began with text.
func splitReasoning(text string, allowsImpliedOpener bool) (split splitText) {
	var answer strings.Builder
	var thoughts []string
	s := scanner{}
	for s.findMarkup(text, true) {
		before, m := text[:s.offset], matcher{rest: text[s.offset:]}
		where := getPosition(before)
		s.resumeOffset = s.offset + 1
		if m.skipAny(endTags...) {
			for m.skipAny(endTags...) {
			}
			if m.rest == "" && where != inSentence && where != afterColon {
				text = before
			}
			s.resumeOffset = len(text) - len(m.rest)
			continue
		}
		if tag, isOpener := m.skipThinkOpener(); isOpener {
			allowsImpliedOpener = false
			if where == inSentence || where == afterColon || isInsideValue(before) {
				continue
			}
			thought, rest, isClosed := strings.Cut(m.rest, tag.closer)
			if !isClosed && (where != atStart || strings.HasPrefix(thought, " ")) {
				break
			}
			if where != atStart {
				answer.WriteString(before)
			}
			thoughts, m.rest = append(thoughts, thought), rest
		} else if m.skipThinkCloser(); where == atStart || allowsImpliedOpener && where != inSentence && !isInsideValue(before) {
			thoughts = append(thoughts, before)
			if allowsImpliedOpener {
				split.impliedCloser = text[s.offset : len(text)-len(m.rest)]
			}
		} else {
			continue
		}
		text, s, allowsImpliedOpener = strings.TrimLeft(m.rest, whiteSpace), scanner{}, false
	}
	split.answer, split.reasoning = answer.String()+text, strings.TrimSpace(strings.Join(thoughts, "\n"))
	return split
}

const maxLookbehind = 1024

// isInsideValue reports whether before ends inside a JSON document or a call's arguments, where a tag is data.
func isInsideValue(before string) bool {
	head, tail := before[:min(len(before), maxLookahead)], before[max(len(before)-maxLookbehind, 0):]
	line := tail[strings.LastIndexByte(tail, '\n')+1:]
	return hasAnyPrefix(head, []string{"{", "[{", `["`}) || hasAnyPrefix(head, callTags) ||
		strings.ContainsAny(line, "{(") && (strings.Count(line, `"`)-strings.Count(line, `\"`))%2 == 1 ||
		strings.LastIndex(tail, "<parameter=") > strings.LastIndex(tail, "</parameter>")
}
