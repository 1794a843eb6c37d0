package chatsearch

import (
	"fmt"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxQueryBytes = 1000
	maxTerms      = 64 // the bits of a termSet

	// The extent of an excerpt, in characters from the start of its first term.
	excerptCharsBefore = 20
	excerptCharsAfter  = 120
)

// Query is a list of folded terms, each of which matches as a substring.
type Query []string

// termSet has one bit for each term of a Query.
type termSet uint64

func (s termSet) countTerms() int { return bits.OnesCount64(uint64(s)) }

// ParseQuery splits text at white space. Text in double quotes is one term.
func ParseQuery(text string) (query Query, err error) {
	if len(text) > maxQueryBytes {
		return nil, fmt.Errorf("the search query has %d bytes; the limit is %d", len(text), maxQueryBytes)
	}
	for i, segment := range strings.Split(foldText(normalizeText(text)), `"`) {
		if isQuoted := i%2 == 1; !isQuoted {
			query = append(query, strings.Fields(segment)...)
		} else if phrase := strings.TrimSpace(segment); phrase != "" {
			query = append(query, phrase)
		}
	}
	if len(query) > maxTerms {
		return nil, fmt.Errorf("the search query has %d terms; the limit is %d", len(query), maxTerms)
	}
	return query, nil
}

func (q Query) findTerms(folded string) (found termSet) {
	for i, term := range q {
		if strings.Contains(folded, term) {
			found |= 1 << i
		}
	}
	return found
}

// buildExcerpt returns the part of text around the first term that folded, its foldText, contains.
func (q Query) buildExcerpt(text, folded string) string {
	offset := len(folded)
	for _, term := range q {
		if index := strings.Index(folded, term); index >= 0 {
			offset = min(offset, index)
		}
	}
	characters, index := []rune(text), utf8.RuneCountInString(folded[:offset])
	start, end := max(index-excerptCharsBefore, 0), min(index+excerptCharsAfter, len(characters))
	prefix, suffix := string(characters[start:index]), ""
	if start > 0 {
		_, words, hasSpace := strings.Cut(prefix, " ")
		if hasSpace {
			prefix = words
		}
		prefix = "…" + prefix
	}
	if end < len(characters) {
		suffix = "…"
	}
	return prefix + string(characters[index:end]) + suffix
}

// normalizeText returns text in NFC, with each sequence of white space as one space.
func normalizeText(text string) string {
	return strings.Join(strings.Fields(norm.NFC.String(text)), " ")
}

// foldText removes letter case and diacritics. It maps each rune to one rune, so rune indexes are preserved.
func foldText(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf {
			decomposed := norm.NFD.PropertiesString(string(r)).Decomposition()
			base, size := utf8.DecodeRune(decomposed)
			// Only Combining Diacritical Marks: a Japanese voicing mark makes a different letter.
			if mark, _ := utf8.DecodeRune(decomposed[size:]); 0x300 <= mark && mark <= 0x36f {
				r = base
			}
			r = unicode.ToUpper(r) // unifies the two lower-case sigmas
		}
		return unicode.ToLower(r)
	}, text)
}
