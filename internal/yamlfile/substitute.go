package yamlfile

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/bridle/bridle/internal/jsonvalue"
)

// Omit is the replacement that removes a list item or a mapping entry.
type Omit struct{}

// Substitute returns a copy of v, with the same positions, in which replace has been applied to each
// scalar other than a key. replace receives the scalar's text and the keys that lead to it from v.
// It returns a value in the representation of package jsonvalue, or Omit; nil keeps the scalar.
func (v Value) Substitute(replace func(text string, keys []string) any) Value {
	if v.node != nil {
		v.node = substituteNode(v.node, nil, replace)
	}
	return v
}

// substituteNode returns nil if node is omitted.
func substituteNode(node *yaml.Node, keys []string, replace func(text string, keys []string) any) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	copied := *node
	copied.Content = nil
	switch node.Kind {
	case yaml.ScalarNode:
		if replacement := replace(node.Value, keys); replacement != nil {
			return encodeNode(replacement, node)
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			if value := substituteNode(pair[1], append(slices.Clip(keys), pair[0].Value), replace); value != nil {
				copied.Content = append(copied.Content, new(*pair[0]), value)
			}
		}
	default:
		for _, child := range node.Content {
			if item := substituteNode(child, keys, replace); item != nil {
				copied.Content = append(copied.Content, item)
			}
		}
	}
	return &copied
}

// encodeNode returns value as a node at the position of original, or nil for Omit.
func encodeNode(value any, original *yaml.Node) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Style: yaml.DoubleQuotedStyle, Line: original.Line, Column: original.Column}
	switch value := value.(type) {
	case Omit:
		return nil
	case string:
		node.Tag, node.Value = "!!str", value
	case json.Number, int, float64:
		node.Tag, node.Value = "!!float", jsonvalue.EncodeToString(value)
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(value)
	case []any:
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
		for _, item := range value {
			node.Content = append(node.Content, encodeNode(item, original))
		}
	case map[string]any:
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, encodeNode(key, original), encodeNode(value[key], original))
		}
	}
	return node
}

// CountProblems returns the number of problems found so far in the file of v. Unknown and missing keys are found later, by Finish.
func (v Value) CountProblems() int { return len(v.file.problems) }
