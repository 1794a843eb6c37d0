// Package textmatch decides whether text that a person typed contains a string
// or a number as a whole value, in any language. A part of a word, an address
// or a number never matches, and a number has at most one reading.
package textmatch

import (
	"slices"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Text is a parsed message.
type Text struct {
	original   string
	normalized string
	numbers    []number // in order of position
}

// Parse prepares text for matching.
func Parse(text string) *Text {
	t := &Text{original: text, normalized: normalizeText(text)}
	t.numbers = scanNumbers(t.normalized, strings.Contains(text, "M") && upperCaseM().MatchString(text))
	return t
}

// Contains reports whether t has value, which is a string, an int or a float64.
// It is false for any other type.
func (t *Text) Contains(value any) bool {
	switch value := value.(type) {
	case string:
		return t.containsString(value)
	case int:
		return t.containsNumber(strconv.Itoa(value))
	case float64:
		return t.containsNumber(strconv.FormatFloat(value, 'f', -1, 64))
	}
	return false
}

// ListNumbers returns the numbers in t that have a single reading, in order of position.
func (t *Text) ListNumbers() (values []float64) {
	for _, n := range t.numbers {
		if value, err := strconv.ParseFloat(n.decimal, 64); err == nil {
			values = append(values, value)
		}
	}
	return values
}

func (t *Text) containsNumber(decimal string) bool {
	return slices.ContainsFunc(t.numbers, func(n number) bool { return trimFractionZeros(n.decimal) == decimal })
}

func (t *Text) containsString(value string) bool {
	phrase := normalizeText(value)
	if strings.TrimSpace(phrase) == "" {
		return false
	}
	// The server receives value as it is, so a look-alike or an invisible
	// character in it must have been typed.
	if strings.ContainsFunc(value, isVariant) && !strings.Contains(strings.Map(foldCase, t.original), strings.Map(foldCase, value)) &&
		!strings.Contains(norm.NFC.String(t.original), value) {
		return false
	}
	// A string keeps the digits of its fraction: version "1.1" is not "1.10".
	if slices.ContainsFunc(t.numbers, func(n number) bool {
		return n.decimal == phrase || !strings.Contains(phrase, ".") && trimFractionZeros(n.decimal) == phrase
	}) {
		return true
	}
	if noun, ok := strings.CutPrefix(phrase, "ال"); ok && t.containsPhrase("لل"+noun) { // the article after the preposition ل
		return true
	}
	return t.containsPhrase(phrase)
}

func (t *Text) containsPhrase(phrase string) bool {
	text := t.normalized
	for start := 0; ; start++ {
		offset := strings.Index(text[start:], phrase)
		if offset < 0 {
			return false
		}
		start += offset
		end := start + len(phrase)
		if !t.splitsNumber(start) && !t.splitsNumber(end) && isWordStart(text[:start], phrase) &&
			(isWordEnd(phrase, text[end:]) || hasCaseSuffix(phrase, text[end:])) {
			return true
		}
	}
}

// splitsNumber reports whether the byte offset is strictly inside a number.
func (t *Text) splitsNumber(offset int) bool {
	i := sort.Search(len(t.numbers), func(i int) bool { return t.numbers[i].end > offset })
	return i < len(t.numbers) && t.numbers[i].start < offset
}
