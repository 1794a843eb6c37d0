package constrained

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/model/internal/schema"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
)

// parameter is the part of a subschema that the prompt and the grammar use. It is never
// stricter than the subschema, except that it allows no undeclared property beside declared ones.
type parameter struct {
	name, description string
	isRequired        bool
	isItem            bool         // of a list; set only while grounding
	types             []string     // empty means any
	enum              []any        // if not empty, it replaces types
	format            string       // of a string
	properties        []*parameter // required first, then in the order of declaration
	isOpen            bool         // it is an object that takes any key
	items             *parameter
	variants          []*parameter // of anyOf or oneOf, which replace all the constraints above
}

var (
	jsonTypes = []string{"string", "integer", "number", "boolean", "array", "object", "null"}
	// grammarFormats are the string formats that llama.cpp compiles.
	grammarFormats = []string{"date", "date-time"}
	// identifierSuffixes are the last words of parameters that name an existing record.
	identifierSuffixes = []string{"id", "ids", "uuid", "guid"}
)

// maxRestatementWords is how many words a description may add to a name, and still only restate it.
const maxRestatementWords = 2

// formatHintPattern matches the signs of a unit, a format, an example or a condition in a description.
var formatHintPattern = lazyregexp.New(`[^A-Za-z ]|.[A-Z]|\b(?i:in|as|or|if|no|not|only|must|format\w*|code|full|short|iso|lowercase|uppercase|absolute|relative)\b`)

// inlineDialect only has references inlined.
var inlineDialect schema.Dialect = func(map[string]any) {}

// parseParameters returns the object that a tool's input schema describes.
func parseParameters(raw json.RawMessage) *parameter {
	parsed, _ := jsonvalue.Parse(inlineDialect.AdaptInput(raw)) // AdaptInput returns valid JSON
	root := newParameter("", parsed, raw)
	extra := parsed.(map[string]any)["additionalProperties"]
	root.isOpen = len(root.properties) == 0 && extra != nil && extra != false
	return root
}

// newParameter converts subschema. source is the JSON of the whole schema, which has the order of its properties.
func newParameter(name string, subschema any, source []byte) *parameter {
	s, _ := subschema.(map[string]any)
	p := &parameter{name: name, enum: toList(s["enum"])}
	p.description, _ = s["description"].(string)
	p.format, _ = s["format"].(string)
	if value, ok := s["const"]; ok {
		p.enum = []any{value}
	}
	for _, name := range jsonTypes {
		if s["type"] == name || slices.Contains(toList(s["type"]), any(name)) {
			p.types = append(p.types, name)
		}
	}
	if items, ok := s["items"].(map[string]any); ok && s["prefixItems"] == nil {
		p.items = newParameter(name, items, source)
	}
	if slices.Equal(p.types, []string{"array"}) && p.enum != nil && !slices.ContainsFunc(p.enum, isList) {
		p.enum = nil // no array satisfies it
	}
	properties, _ := s["properties"].(map[string]any)
	positions := map[*parameter]int{}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property := newParameter(name, properties[name], source)
		property.isRequired = slices.Contains(toList(s["required"]), any(name))
		positions[property] = bytes.Index(source, []byte(encodeJSON(name)+":"))
		if !property.isRequired {
			positions[property] += len(source) + 1
		}
		p.properties = append(p.properties, property)
	}
	slices.SortStableFunc(p.properties, func(a, b *parameter) int { return cmp.Compare(positions[a], positions[b]) })
	if p.properties != nil && p.types == nil {
		p.types = []string{"object"}
	}
	p.isOpen = p.properties == nil
	if p.isOpen && p.enum == nil {
		for _, variant := range slices.Concat(toList(s["anyOf"]), toList(s["oneOf"])) {
			p.variants = append(p.variants, newParameter(name, variant, source))
		}
	}
	return p
}

func toList(value any) []any {
	if list, _ := value.([]any); len(list) > 0 {
		return list
	}
	return nil
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok
}

func (p *parameter) isClosedAndEmpty() bool { return len(p.properties) == 0 && !p.isOpen }

func (p *parameter) isIdentifier() bool {
	words := splitWords(p.name)
	return p.enum == nil && len(words) > 0 && slices.Contains(identifierSuffixes, words[len(words)-1])
}

// isBoolean reports whether p is a boolean, or an enum that spells one.
func (p *parameter) isBoolean() bool {
	return slices.Contains(p.types, "boolean") || slices.ContainsFunc(p.enum, func(choice any) bool { return strings.EqualFold(formatScalar(choice), "true") })
}

// hasCodedChoices reports whether p is an enum of short codes, such as es-ES, which share no word with a user's message.
func (p *parameter) hasCodedChoices() bool {
	return p.enum != nil && !slices.ContainsFunc(p.enum, func(choice any) bool {
		words := splitWords(formatScalar(choice))
		return len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return len(word) > 3 })
	})
}

func (p *parameter) isDate() bool {
	return p.format == "date" || p.format == "" && slices.Contains(splitWords(p.name), "date")
}

// hasOnlyTypes reports whether every type of p, other than null, is one of names.
func (p *parameter) hasOnlyTypes(names ...string) bool {
	return p.types != nil && !slices.ContainsFunc(p.types, func(name string) bool { return name != "null" && !slices.Contains(names, name) })
}

// resolveVariant returns the variant of p that describes value best, or p if it has none.
func (p *parameter) resolveVariant(value any) *parameter {
	object, _ := value.(map[string]any)
	for _, variant := range p.variants {
		lacksProperty := func(property *parameter) bool { return property.isRequired && object[property.name] == nil }
		if variant.properties != nil && object != nil && !slices.ContainsFunc(variant.properties, lacksProperty) ||
			variant.items != nil && isList(value) ||
			slices.ContainsFunc(variant.enum, func(choice any) bool { return encodeJSON(choice) == encodeJSON(value) }) {
			resolved := *variant
			resolved.isRequired, resolved.description = p.isRequired, cmp.Or(p.description, variant.description)
			return &resolved
		}
	}
	return p
}

// formatGrammarSchema returns a schema that Ollama and llama.cpp compile faithfully. They
// generate properties in the order of the JSON, required ones first, and read an empty
// schema as an object. Bounds and patterns are omitted: a grammar would change a value that
// violates them into another, such as 180000 into 18000, whereas the gate rejects it.
func (p *parameter) formatGrammarSchema() string {
	if p.enum != nil {
		return `{"enum":` + encodeJSON(p.enum) + `}`
	}
	var branches []string
	for _, variant := range p.variants {
		branches = append(branches, variant.formatGrammarSchema())
	}
	for _, name := range jsonTypes {
		if p.variants == nil && (p.types == nil || slices.Contains(p.types, name)) {
			branches = append(branches, p.formatTypeSchema(name))
		}
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return `{"anyOf":[` + strings.Join(branches, ",") + `]}`
}

func (p *parameter) formatTypeSchema(typeName string) string {
	switch {
	case typeName == "object" && !p.isOpen:
		var members, required []string
		for _, property := range p.properties {
			members = append(members, encodeJSON(property.name)+":"+property.formatGrammarSchema())
			if property.isRequired {
				required = append(required, property.name)
			}
		}
		return formatObjectSchema(strings.Join(members, ","), required...)
	case typeName == "array" && p.items != nil:
		return `{"type":"array","items":` + p.items.formatGrammarSchema() + `}`
	case typeName == "string" && slices.Contains(grammarFormats, p.format):
		return `{"type":"string","format":"` + p.format + `"}`
	}
	return `{"type":"` + typeName + `"}`
}

// formatObjectSchema returns the schema of an object. members is the JSON of its properties, without braces.
func formatObjectSchema(members string, required ...string) string {
	return `{"type":"object","properties":{` + members + `},"required":` + encodeJSON(append([]string{}, required...)) + `,"additionalProperties":false}`
}

// describeProperties returns a line for each property of p, at any depth. tool has the tool's name and description.
func (p *parameter) describeProperties(indent string, tool *source) string {
	var b strings.Builder
	for _, property := range p.properties {
		b.WriteString("\n" + indent + property.name)
		notes := slices.DeleteFunc([]string{property.describeType(), "optional"}, func(note string) bool {
			return note == "string" || note == "optional" && property.isRequired
		})
		if len(notes) > 0 {
			b.WriteString(" (" + strings.Join(notes, ", ") + ")")
		}
		b.WriteString(strings.TrimSuffix(": "+property.shortenDescription(tool), ": "))
		b.WriteString(property.describeProperties(indent+"  ", tool))
	}
	if p.items != nil {
		b.WriteString(p.items.describeProperties(indent, tool))
	}
	for _, variant := range p.variants {
		b.WriteString(variant.describeProperties(indent, tool))
	}
	return b.String()
}

// shortenDescription removes the later sentences that state a default, which a small model would copy.
// It returns "" if the remainder only restates the name of p and tool.
func (p *parameter) shortenDescription(tool *source) string {
	sentences := strings.SplitAfter(strings.TrimSpace(p.description), ". ")
	kept := slices.DeleteFunc(sentences[1:], func(sentence string) bool { return strings.Contains(strings.ToLower(sentence), "default") })
	text := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(sentences[0]+strings.Join(kept, "")), "The "), ".")
	name, words := newSource(p.name), listKeywords(text)
	newWords := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return name.hasWord(word) || tool.hasWord(word) })
	if len(newWords) <= maxRestatementWords && slices.ContainsFunc(words, name.hasWord) && !formatHintPattern().MatchString(text) {
		return ""
	}
	return text
}

func (p *parameter) listChoices() (choices []string) {
	for _, value := range p.enum {
		choices = append(choices, formatScalar(value))
	}
	return choices
}

func (p *parameter) describeType() string {
	choices := p.listChoices()
	for _, variant := range p.variants {
		choices = append(choices, variant.describeType())
	}
	switch {
	case choices != nil:
		return strings.Join(choices, "|")
	case p.items != nil:
		return "list of " + p.items.describeType()
	}
	return cmp.Or(p.format, strings.Join(p.types, "|"), "any")
}

// formatScalar returns a string unquoted, and any other value as JSON.
func formatScalar(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return encodeJSON(value)
}
