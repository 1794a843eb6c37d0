package prompt

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/bridle/bridle/internal/jsonvalue"
)

const maxTerms = 12 // conditions, or words to search for

// filterItems returns the items that meet every condition in where and contain every word
// in search. Whole words are preferred: "Go" matches "Django" only if no item has "Go".
func filterItems(items []item, search, where string) ([]item, error) {
	conditions, err := parseWhere(where)
	if err != nil {
		return nil, err
	}
	for _, c := range conditions {
		if !slices.ContainsFunc(items, func(it item) bool { return isContainer(it.value) }) && len(items) > 0 {
			return nil, errors.New("this has no fields for `where`; use `search`")
		}
		if err := checkFields(items, []string{c.field}); err != nil {
			return nil, err
		}
	}
	items = selectItems(items, func(it item) bool {
		return !slices.ContainsFunc(conditions, func(c condition) bool { return !c.matchesRecord(it.value) })
	})
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(search, `"`, " ")))
	if len(words) > maxTerms {
		return nil, fmt.Errorf("search for at most %d words", maxTerms)
	}
	if len(words) == 0 {
		return items, nil
	}
	selectMatching := func(has func(text, word string) bool) []item {
		return selectItems(items, func(it item) bool {
			text := it.buildSearchText()
			return !slices.ContainsFunc(words, func(word string) bool { return !has(text, word) })
		})
	}
	if found := selectMatching(hasWord); len(found) > 0 {
		return found, nil
	}
	return selectMatching(strings.Contains), nil
}

func selectItems(items []item, predicate func(item) bool) []item {
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool { return !predicate(it) })
}

// buildSearchText returns the item's key and values, in lower case.
func (it item) buildSearchText() string {
	var b strings.Builder
	if key, ok := it.key.(string); ok {
		b.WriteString(key + "\n")
	}
	for leaf := range jsonvalue.IterateLeaves(it.value) {
		b.WriteString(formatValue(leaf) + "\n")
	}
	return strings.ToLower(b.String())
}

func formatValue(leaf any) string {
	if text, ok := leaf.(string); ok {
		return text
	}
	return encodeJSON(leaf)
}

func hasWord(text, word string) bool {
	for from := 0; from <= len(text); from++ {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return false
		}
		from += i
		before, _ := utf8.DecodeLastRuneInString(text[:from])
		after, _ := utf8.DecodeRuneInString(text[from+len(word):])
		if !isWordRune(before) && !isWordRune(after) {
			return true
		}
	}
	return false
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

type condition struct {
	field, operator string
	values          []string // in lower case; any one may match
}

var wherePatterns = sync.OnceValue(func() (s struct{ condition, quoted, and, or, comma *regexp.Regexp }) {
	s.condition = regexp.MustCompile(`(?is)^\s*("[^"]+"|[^\s<>=!:][^<>=!:]*?)\s*(>=|<=|!=|==|=|>|<|:|\s(?:contains|includes|has|is not|is|in)\s)\s*(.+?)\s*$`)
	s.quoted = regexp.MustCompile(`"[^"]*"|\B'[^']*'\B`) // not from O'Brien to D'Arcy
	s.and = regexp.MustCompile(`(?i)\s+and\s+|&&`)
	s.or = regexp.MustCompile(`(?i)\s+or\s+|\|\|`)
	s.comma = regexp.MustCompile(`,`)
	return s
})

var operatorAliases = map[string]string{"==": "=", ":": "=", "is": "=", "in": "=", "is not": "!=", "includes": "contains", "has": "contains"}

func parseWhere(where string) (conditions []condition, err error) {
	if strings.TrimSpace(where) == "" {
		return nil, nil
	}
	errSyntax := errors.New("write `where` as: field = value and field > number. It takes =, !=, <, <=, >, >=, contains, and field = a or b")
	for _, text := range splitUnquoted(where, wherePatterns().and) {
		m := wherePatterns().condition.FindStringSubmatch(text)
		if m == nil {
			return nil, errSyntax
		}
		written := strings.ToLower(strings.TrimSpace(m[2]))
		c := condition{field: strings.Trim(m[1], "\"'`"), operator: cmp.Or(operatorAliases[written], written)}
		values := splitUnquoted(m[3], wherePatterns().or)
		if written == "in" {
			values = splitUnquoted(strings.Trim(m[3], "[]()"), wherePatterns().comma)
		}
		for i, value := range values {
			if repeated := wherePatterns().condition.FindStringSubmatch(value); i > 0 && repeated != nil && repeated[2] != ":" && (repeated[1] == m[1] || !strings.Contains(repeated[1], " ")) {
				value = repeated[3]
				if repeated[1] != m[1] || repeated[2] != m[2] {
					return nil, errSyntax
				}
			}
			c.values = append(c.values, strings.ToLower(strings.Trim(strings.TrimSpace(value), `"'`)))
		}
		conditions = append(conditions, c)
		if len(conditions) > maxTerms || len(c.values) > 10*maxTerms {
			return nil, fmt.Errorf("`where` takes at most %d conditions", maxTerms)
		}
	}
	return conditions, nil
}

// splitUnquoted splits text at each separator that is outside quotes.
func splitUnquoted(text string, separator *regexp.Regexp) (parts []string) {
	masked := wherePatterns().quoted.ReplaceAllStringFunc(text, func(q string) string { return strings.Repeat("_", len(q)) })
	from := 0
	for _, at := range separator.FindAllStringIndex(masked, -1) {
		parts, from = append(parts, text[from:at[0]]), at[1]
	}
	return append(parts, text[from:])
}

// matchesRecord is true for a list if any of its values matches; for !=, if all do.
func (c condition) matchesRecord(record any) bool {
	value, _ := resolvePath(record, c.field)
	for leaf := range jsonvalue.IterateLeaves(value) {
		if slices.ContainsFunc(c.values, func(expected string) bool { return c.matchesValue(leaf, expected) }) {
			return c.operator != "!="
		}
	}
	return c.operator == "!="
}

func (c condition) matchesValue(leaf any, expected string) bool {
	text := strings.ToLower(formatValue(leaf))
	switch c.operator {
	case "=", "!=":
		return text == expected
	case "contains":
		return hasWord(text, expected)
	}
	order := strings.Compare(text, expected) // correct for ISO dates
	if limit, err := strconv.ParseFloat(expected, 64); err == nil {
		number, err := strconv.ParseFloat(text, 64)
		if err == nil {
			order = cmp.Compare(number, limit)
		} else if _, isText := leaf.(string); !isText || len(expected) != 4 { // but a year may be compared with a date
			return false
		}
	}
	return leaf != nil && (order == 0 && len(c.operator) == 2 || order < 0 && c.operator[0] == '<' || order > 0 && c.operator[0] == '>')
}
