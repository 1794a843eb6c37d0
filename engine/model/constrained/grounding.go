package constrained

import (
	"cmp"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
)

// The least probability at which a value that is not in the conversation counts as inferred from it.
const (
	minTranslationProbability = 0.1  // of required text or a choice, if the user does not write English
	minVariationProbability   = 0.15 // of text that has only some of its words from the conversation
	minChoiceProbability      = 0.5  // of an enum or a boolean that is required, or whose parameter the user named
	minDescribedProbability   = 0.6  // of required text, if the user described the tool
	minInferredProbability    = 0.8
)

const minProseWords = 6

var (
	proseWordPattern      = lazyregexp.New(`^\pL[\pL\pM'’-]*\pP?$`)
	negativePrefixPattern = lazyregexp.New(`^(?:in|un|non|dis)(\w{4,})`)
	addressPattern        = lazyregexp.New(`^[^\s@]+@[^\s@]+$`)
	clauseSeparator       = lazyregexp.New(`[,;()\n]|\. | or `)
)

// arguments is what remains of a proposed call once its values are grounded.
type arguments struct {
	root    *parameter
	values  map[string]any
	missing []*parameter // required, and with no source
}

// grounder decides which values of one call have a source.
type grounder struct {
	tool          *model.Tool
	probabilities map[jsontext.Pointer]float64
	year          float64 // today's, or 0
	isEnglish     bool
	isUnrelated   bool   // the user wrote nothing about tool
	isDescribed   bool   // the latest message describes tool
	latestText    string // the user's

	user        *source  // the user's messages
	requested   *source  // those and the instructions
	established *source  // those and the results of earlier turns
	all         *source  // those, the turn's results and the answer to which the user replied
	results     []string // of the turn
	missing     []*parameter
}

func newGrounder(h *history, t *model.Tool) *grounder {
	g := &grounder{tool: t, user: h.user, isEnglish: h.isEnglish, isUnrelated: h.isUnrelated(t), isDescribed: h.describesTool(t), latestText: h.getLatestText()}
	instructions := h.instructions
	if match := dateLinePattern().FindStringSubmatch(instructions); match != nil {
		instructions, g.year = strings.ReplaceAll(instructions, match[0], ""), listNumbers(match[1])[0]
	}
	for _, earlier := range h.calls {
		// An error may quote an invented value, and a write's result must not feed its repetition.
		if !earlier.result.Failed && (!t.Write || earlier.Name != t.Name) {
			g.results = append(g.results, earlier.result.Text)
		}
	}
	g.requested = newSource(append(slices.Clone(h.userTexts), instructions)...)
	established := slices.Concat(h.userTexts, h.earlierResults, []string{instructions})
	all := append(slices.Clone(established), h.previousAnswer)
	for _, result := range g.results {
		all = append(all, flattenResult(result))
	}
	g.established, g.all = newSource(established...), newSource(all...)
	return g
}

// omitUnmentioned removes from p, at any depth, each optional property that could have no source.
// That shortens the prompt and the reply. It needs the English word lists, so it skips other languages.
func (g *grounder) omitUnmentioned(p *parameter) {
	if !g.isEnglish {
		return
	}
	p.properties = slices.DeleteFunc(p.properties, func(property *parameter) bool { return !property.isRequired && !g.mayBeGiven(property) })
	for _, property := range p.properties {
		g.omitUnmentioned(property)
	}
}

func (g *grounder) mayBeGiven(p *parameter) bool {
	hasNumbers := len(g.all.numbers) > 0 || g.user.hasQuantityWord()
	switch {
	case g.isNamed(p), p.hasCodedChoices():
		return true
	case p.enum != nil:
		return slices.ContainsFunc(p.enum, func(choice any) bool { return g.isStated(p, choice) })
	case p.hasOnlyTypes("boolean"):
		return false
	case p.hasOnlyTypes("integer", "number"):
		return hasNumbers || len(g.listDefinedCodes(p)) > 0
	case slices.Contains(grammarFormats, p.format) || p.isDate():
		return hasNumbers || slices.ContainsFunc(relativeDayWords, g.user.hasExactWord)
	}
	return true
}

// isNamed reports whether the user or the instructions have a word of the name of p. For a
// boolean, whose value has no word of its own, so may the user have a word of its description.
func (g *grounder) isNamed(p *parameter) bool {
	if slices.ContainsFunc(g.listTopicWords(p.name, ""), g.requested.hasWord) {
		return true
	}
	context := newSource(g.tool.Name, g.tool.Description)
	return p.isBoolean() && slices.ContainsFunc(listKeywords(p.description), func(word string) bool {
		opposite := negativePrefixPattern().ReplaceAllString(word, "$1") // a user who wants active items excludes inactive ones
		return len(word) > 3 && (g.user.hasWord(word) && !context.hasWord(word) || opposite != word && g.user.hasExactWord(opposite))
	})
}

// groundArguments omits each optional value that has no source, and lists each required one.
func (g *grounder) groundArguments(root *parameter, values map[string]any, probabilities map[jsontext.Pointer]float64) *arguments {
	g.probabilities = probabilities
	values = g.groundObject(root, values, argumentsPointer)
	return &arguments{root: root, values: values, missing: g.missing}
}

func (g *grounder) groundObject(p *parameter, object map[string]any, pointer jsontext.Pointer) map[string]any {
	properties := p.properties
	if p.isOpen {
		for _, name := range slices.Sorted(maps.Keys(object)) {
			properties = append(properties, &parameter{name: name, isOpen: true})
		}
	}
	grounded := map[string]any{}
	for _, property := range properties {
		value, isPresent := object[property.name]
		missingCount, hasSource := len(g.missing), false
		if isPresent && !g.reusesIdentifier(properties, property, object) && !g.repeatsArgument(property, value, grounded) {
			value, hasSource = g.groundValue(property, value, pointer.AppendToken(property.name))
		}
		switch isComplete := len(g.missing) == missingCount; {
		case hasSource && isComplete:
			grounded[property.name] = value
		case !property.isRequired:
			g.missing = g.missing[:missingCount]
		case isComplete:
			g.missing = append(g.missing, property)
		}
	}
	return grounded
}

// reusesIdentifier reports whether the value of p is a number that the user gave once, and that
// object also uses as another identifier, as in a refund of 64 for order 64.
func (g *grounder) reusesIdentifier(siblings []*parameter, p *parameter, object map[string]any) bool {
	number, isInteger := object[p.name].(int)
	if !isInteger || g.user.countNumber(float64(number)) != 1 || g.user.hasQuantityWord() && number == 1 {
		return false
	}
	index := slices.IndexFunc(siblings, func(sibling *parameter) bool { return sibling.isIdentifier() && object[sibling.name] == number })
	return index >= 0 && siblings[index] != p
}

// repeatsArgument reports whether value, of an optional p that the user did not name, has only terms of one of the earlier arguments.
func (g *grounder) repeatsArgument(p *parameter, value any, earlier map[string]any) bool {
	text, isString := value.(string)
	if !isString || p.isRequired || p.enum != nil || g.isNamed(p) || !g.isEnglish {
		return false
	}
	terms := " " + strings.Join(splitTerms(text), " ") + " "
	return strings.Count(" "+strings.Join(splitTerms(g.user.text), " ")+" ", terms) == 1 && slices.ContainsFunc(slices.Collect(maps.Values(earlier)), func(other any) bool {
		return strings.Contains(" "+strings.Join(splitTerms(formatScalar(other)), " ")+" ", terms)
	})
}

// groundValue returns value without the members and items that have no source, and whether the remainder has one.
func (g *grounder) groundValue(p *parameter, value any, pointer jsontext.Pointer) (_ any, hasSource bool) {
	p = p.resolveVariant(value)
	switch value := value.(type) {
	case nil:
		return nil, p.isRequired
	case map[string]any:
		grounded := g.groundObject(p, value, pointer)
		return grounded, p.isRequired || len(grounded) > 0
	case []any:
		return g.groundList(p, value, pointer)
	}
	if text, ok := value.(string); ok && (g.contradictsWrittenDate(text) || g.isImprobableVariation(p, text, pointer)) {
		return value, false
	}
	return value, g.isStated(p, value) || g.isInferred(p, value, pointer)
}

// groundList is groundValue for a list.
func (g *grounder) groundList(p *parameter, list []any, pointer jsontext.Pointer) (_ []any, hasSource bool) {
	item := *cmp.Or(p.items, &parameter{name: p.name, isOpen: true})
	item.isRequired, item.isItem, item.description = p.isRequired, true, p.description+"\n"+item.description
	isStatedString := func(element any) bool {
		_, isString := element.(string)
		return isString && g.isStated(&item, element)
	}
	// After the user's items, a model adds its own with a high probability.
	hasStatedString := g.isEnglish && !item.isIdentifier() && slices.ContainsFunc(list, isStatedString)
	grounded := []any{}
	for i, element := range list {
		if _, isString := element.(string); isString && hasStatedString && !isStatedString(element) {
			continue
		}
		if element, hasSource := g.groundValue(&item, element, pointer.AppendToken(strconv.Itoa(i))); hasSource {
			grounded = append(grounded, element)
		} else if p.isRequired { // a shorter list of numbers or records may misalign with another argument
			return nil, false
		}
	}
	return grounded, len(grounded) > 0 || p.isRequired
}

// isImprobableVariation reports whether text has a term that the conversation lacks, and was too improbable
// for a reformatting of the user's words. Such text is partly invented, as an extended path or command is.
func (g *grounder) isImprobableVariation(p *parameter, text string, pointer jsontext.Pointer) bool {
	probability, isKnown := g.probabilities[pointer]
	if !isKnown || probability >= minVariationProbability || !g.isEnglish || p.enum != nil || p.isItem ||
		p.isRequired && isProse(text) || isSearchText(p) && !g.tool.Write || dateTimePattern().MatchString(text) {
		return false
	}
	return g.hasUnstatedTerm(text)
}

func (g *grounder) hasUnstatedTerm(text string) bool {
	return slices.ContainsFunc(listKeywords(text), func(word string) bool { return !g.all.hasWord(word) }) ||
		slices.ContainsFunc(listNumbers(text), func(number float64) bool { return number != 0 && !g.all.hasDigitRun(number) })
}

// isProse reports whether text is long enough to be the model's own composition, such as an email's body.
func isProse(text string) bool {
	fields := strings.Fields(text)
	wordCount := len(slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return !proseWordPattern().MatchString(field) }))
	return wordCount >= minProseWords && 3*wordCount >= 2*len(fields)
}

// isStated reports whether the conversation has the scalar value.
func (g *grounder) isStated(p *parameter, value any) bool {
	text := formatScalar(value)
	switch _, isString := value.(string); {
	case value == true || value == false || p.isBoolean() && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		return g.isNamed(p)
	case text == "":
		return false
	case p.isRequired && len(p.enum) == 1, g.isDefinedForUserWord(p, text):
		return true
	case p.isIdentifier() || addressPattern().MatchString(text):
		return g.established.hasIdentifier(text) || slices.ContainsFunc(g.results, func(result string) bool { return g.canTakeIdentifier(result, text) })
	case !isString, p.enum != nil && numberPattern().FindString(text) == text:
		number, _ := strconv.ParseFloat(text, 64)
		return g.all.hasNumber(number) || g.user.impliesQuantity(number)
	case p.enum != nil: // results often list every choice
		return g.requested.hasIdentifier(text) || g.user.hasInitials(text) || slices.ContainsFunc(g.listTopicWords(text, p.name), g.user.hasWord)
	}
	return g.isStringStated(p, text)
}

// listSpecificWords returns the keywords of text that are in neither the tool's name nor parameterName.
func (g *grounder) listSpecificWords(text, parameterName string) []string {
	context := splitWords(g.tool.Name + " " + parameterName)
	return slices.DeleteFunc(listKeywords(text), func(word string) bool { return slices.Contains(context, word) })
}

// listTopicWords is listSpecificWords, or all keywords of text if none is specific.
func (g *grounder) listTopicWords(text, parameterName string) []string {
	if words := g.listSpecificWords(text, parameterName); len(words) > 0 {
		return words
	}
	return listKeywords(text)
}

func (g *grounder) isStringStated(p *parameter, text string) bool {
	if g.all.hasIdentifier(text) || g.user.hasInitials(text) {
		return true
	}
	if match := dateTimePattern().FindStringSubmatch(text); match != nil {
		return g.isDateTimeStated(match[2], match[3], match[4])
	}
	words, numbers := g.listSpecificWords(text, p.name), slices.DeleteFunc(listNumbers(text), func(number float64) bool { return number == 0 })
	if p.isRequired && (isProse(text) || len(splitWords(text))+len(numbers) == 0) {
		return true
	}
	wordCount := len(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !g.all.hasWord(word) }))
	numberCount := len(slices.DeleteFunc(slices.Clone(numbers), func(number float64) bool { return !g.all.hasNumber(number) }))
	if p.isRequired && len(words) > 0 {
		return wordCount > 0 || numberCount > 0
	}
	return wordCount+numberCount > 0 && 2*(wordCount+numberCount) >= len(words)+len(numbers)
}

// isDefinedForUserWord reports whether the description of p defines code as something that the user named, as "2 for express" does.
func (g *grounder) isDefinedForUserWord(p *parameter, code string) bool {
	clauses := clauseSeparator().Split(p.description, -1)
	if len(clauses) < 2 {
		return false
	}
	context := newSource(g.tool.Name, p.name, clauses[0])
	return slices.ContainsFunc(clauses[1:], func(clause string) bool {
		return newSource(clause).hasIdentifier(code) && slices.ContainsFunc(listKeywords(clause), func(word string) bool {
			return len(word) > 3 && g.user.hasExactWord(word) && !context.hasWord(word)
		})
	})
}

// listDefinedCodes returns the numbers for which isDefinedForUserWord is true.
func (g *grounder) listDefinedCodes(p *parameter) []float64 {
	return slices.DeleteFunc(listNumbers(p.description), func(code float64) bool { return !g.isDefinedForUserWord(p, encodeJSON(code)) })
}

// isInferred reports whether the model probably derived a scalar from the conversation, as it may CAD from "Canadian dollars".
func (g *grounder) isInferred(p *parameter, value any, pointer jsontext.Pointer) bool {
	probability, isKnown := g.probabilities[pointer]
	text, isString := value.(string)
	isChoice := p.enum != nil || value == true || value == false
	// A model copies an example or a default with a high probability.
	isCopied := !isChoice && newSource(g.tool.Description, p.description).hasIdentifier(formatScalar(value))
	switch {
	case isString && (text == "" || addressPattern().MatchString(text)), p.isIdentifier() && (g.isEnglish || !isCopied):
		return false
	case !g.isEnglish: // the value may be a translation, which no word list can check
		hasDigits := !p.isIdentifier() && !isChoice && len(listNumbers(formatScalar(value))) > 0
		if hasDigits && isCopied {
			return false
		}
		return !isKnown || probability >= minChoiceProbability || p.isRequired && !hasDigits && !isCopied && probability >= minTranslationProbability
	case isChoice && (p.isRequired || isKnown && g.isNamed(p)):
		return !isKnown || probability >= minChoiceProbability
	case isString && p.isRequired && !g.tool.Write && len(listNumbers(text)) == 0 && isSearchText(p):
		return true
	case isCopied || g.isUnrelated:
		return false
	case isString && p.isRequired && g.isDescribed:
		return probability >= minDescribedProbability
	}
	// A write's number is inferred only if it is required and small, like a count: a model's placeholders are round numbers such as 100.
	count, isInteger := value.(int)
	return probability >= minInferredProbability && (isString || !g.tool.Write || p.isRequired && isInteger && 0 <= count && count < 10)
}

// isSearchText reports whether p takes the model's own wording of a request.
func isSearchText(p *parameter) bool {
	return slices.ContainsFunc(splitWords(p.name), func(word string) bool {
		return slices.Contains([]string{"query", "q", "search", "keywords", "input"}, word)
	})
}

// canTakeIdentifier reports whether result, which the user has not seen, gives identifier. Among
// several records, a write may take only one that a word of the user's distinguishes.
func (g *grounder) canTakeIdentifier(result, identifier string) bool {
	if !newSource(flattenResult(result)).hasIdentifier(identifier) {
		return false
	}
	records := splitRecords(result)
	hasIdentifier := func(record *source) bool { return record.hasIdentifier(identifier) }
	if !g.tool.Write || len(records) < 2 || !slices.ContainsFunc(records, hasIdentifier) {
		return true
	}
	for _, word := range listKeywords(g.user.text) {
		matching := slices.DeleteFunc(slices.Clone(records), func(record *source) bool { return !record.hasWord(word) })
		if len(matching) > 0 && len(word) > 1 {
			records = matching
		}
	}
	return len(records) == 1 && hasIdentifier(records[0])
}

// splitRecords returns the items of the longest list in a JSON result that no list contains, or the lines of another result.
func splitRecords(result string) (records []*source) {
	parsed, err := jsonvalue.Parse([]byte(result))
	if err != nil {
		for line := range strings.Lines(result) {
			records = append(records, newSource(line))
		}
		return records
	}
	for _, item := range findLongestList(parsed) {
		var leaves []string
		for leaf := range jsonvalue.IterateLeaves(item) {
			leaves = append(leaves, formatScalar(leaf))
		}
		records = append(records, newSource(leaves...))
	}
	return records
}

func findLongestList(value any) (longest []any) {
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if list := findLongestList(object[key]); len(list) > len(longest) {
			longest = list
		}
	}
	if list, ok := value.([]any); ok {
		return list
	}
	return longest
}
