// Package sample generates values for a JSON Schema: a typical value, and
// boundary values. It does not validate them, so some may not match the schema.
package sample

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/schemacheck"
)

const (
	maxDepth     = 6
	maxLength    = 1000
	maxPerKey    = 40
	maxMixed     = 40
	largeInteger = 1_000_000_000
)

// Generator generates values for the subschemas of Root.
type Generator struct {
	Root  any
	Hints []any // extra numbers and strings to try, such as the literals in rules
}

// GenerateValues returns values for schema, the typical one first.
func (g Generator) GenerateValues(schema any) []any { return g.generateAtDepth(schema, 0) }

func (g Generator) generateAtDepth(schema any, depth int) (all []any) {
	node, _ := schema.(map[string]any)
	if depth > maxDepth {
		return []any{nil}
	}
	if value, fixed := node["const"]; fixed {
		return []any{value}
	}
	if values, _ := node["enum"].([]any); len(values) > 0 {
		return values
	}
	if ref, ok := node["$ref"].(string); ok {
		return g.generateAtDepth(schemacheck.ResolveRef(g.Root, ref), depth+1)
	}
	all = append(all, asList(node["examples"])...)
	if value := node["default"]; value != nil {
		all = append(all, value)
	}
	for _, key := range []string{"anyOf", "oneOf", "allOf"} {
		for _, branch := range asList(node[key]) {
			all = append(all, g.generateAtDepth(branch, depth+1)...)
		}
	}
	kinds := asList(node["type"])
	if node["properties"] != nil {
		kinds = []any{"object"}
	} else if kinds == nil && all == nil {
		kinds = []any{"string", "number"}
	}
	var own []any
	for _, kind := range kinds {
		own = append(own, g.generateForType(kind, node, depth)...)
	}
	all = append(own, all...)
	if len(all) == 0 || slices.Contains(kinds, "null") {
		all = append(all, nil)
	}
	return all
}

func (g Generator) generateForType(kind any, node map[string]any, depth int) (all []any) {
	switch kind {
	case "boolean":
		return []any{false, true}
	case "integer", "number":
		return g.generateNumbers(node)
	case "string":
		return g.generateStrings(node)
	case "object":
		return g.generateObjects(node, depth)
	case "array":
		minimum, _ := node["minItems"].(int)
		for _, item := range g.generateAtDepth(node["items"], depth+1) {
			all = append(all, slices.Repeat([]any{item}, min(max(minimum, 1), maxPerKey)))
		}
		return append(all, []any{})
	}
	return nil
}

func (g Generator) generateNumbers(node map[string]any) []any {
	all := []any{1}
	for _, boundary := range slices.Concat([]any{node["minimum"], node["exclusiveMinimum"], node["maximum"], node["exclusiveMaximum"], node["multipleOf"]}, g.Hints) {
		switch boundary := boundary.(type) {
		case int:
			all = append(all, boundary, boundary+1, boundary-1)
		case float64:
			all = append(all, boundary, boundary+0.01, boundary-0.01)
		}
	}
	if minimum, ok := node["minimum"].(int); ok && minimum > 1 {
		all[0] = minimum
	}
	return append(all, 0, -1, largeInteger, -largeInteger)
}

func (g Generator) generateStrings(node map[string]any) []any {
	if node["pattern"] == tool.AttachmentPattern {
		return []any{tool.AttachmentScheme + "1"}
	}
	minimum, _ := node["minLength"].(int)
	typical := map[any]string{
		"date-time": "2030-01-01T00:00:00Z", "date": "2030-01-01", "time": "00:00:00Z", "email": "someone@example.com",
		"uri": "https://example.com/", "uuid": "00000000-0000-4000-8000-000000000000",
	}
	format, _ := node["format"].(string)
	all := []any{cmp.Or(typical[format], strings.Repeat("x", min(max(minimum, 1), maxLength))), ""}
	if maximum, ok := node["maxLength"].(int); ok {
		all = append(all, strings.Repeat("x", min(max(maximum, 0), maxLength)))
	}
	for _, hint := range g.Hints {
		if text, ok := hint.(string); ok {
			all = append(all, text, "x"+text, text+"x", strings.ToUpper(text))
		}
	}
	return all
}

// generateObjects varies one property at a time, and then several.
func (g Generator) generateObjects(node map[string]any, depth int) []any {
	properties, _ := node["properties"].(map[string]any)
	names := slices.Sorted(maps.Keys(properties))
	choices, typical := map[string][]any{}, map[string]any{}
	for _, name := range names {
		values := g.generateAtDepth(properties[name], depth+1)
		choices[name] = values[:min(len(values), maxPerKey)]
		if slices.Contains(asList(node["required"]), any(name)) {
			typical[name] = choices[name][0]
		}
	}
	all := []any{typical}
	for _, name := range names {
		for _, value := range choices[name] {
			changed := maps.Clone(typical)
			changed[name] = value
			all = append(all, changed)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := 0; i < maxMixed && len(names) > 1 && len(g.Hints) > 0; i++ {
		mixed := map[string]any{}
		for _, name := range names {
			mixed[name] = choices[name][random.IntN(len(choices[name]))]
		}
		all = append(all, mixed)
	}
	return all
}

func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}
