package constrained

import (
	"slices"
	"strings"
	"unicode"
)

// A text loops if it ends with minLoopCount repetitions of at most maxLoopPeriod terms, and these have minLoopTerms in all.
const (
	minLoopCount  = 3
	minLoopTerms  = 8
	maxLoopPeriod = 40
)

// splitTerms returns the runs of letters and the runs of digits in text.
func splitTerms(text string) []string { return termPattern().FindAllString(strings.ToLower(text), -1) }

// isLooping reports whether the truncated text ends with a repetition that conversation does not
// have. Numbers that conversation lacks count as equal, so that a counting list is a loop too.
func isLooping(text string, conversation *source) bool {
	terms := splitTerms(text)
	terms = terms[:max(len(terms)-1, 0)] // the last may be incomplete
	for i, term := range terms {
		if unicode.IsDigit(rune(term[0])) && !conversation.hasNumber(listNumbers(term)[0]) {
			terms[i] = "#"
		}
	}
	for period := 1; period <= maxLoopPeriod; period++ {
		length := max(minLoopTerms, minLoopCount*period)
		if length > len(terms) {
			break
		}
		if tail := terms[len(terms)-length:]; slices.Equal(tail[period:], tail[:length-period]) {
			return !strings.Contains(strings.Join(splitTerms(conversation.text), " "), strings.Join(tail, " "))
		}
	}
	return false
}
