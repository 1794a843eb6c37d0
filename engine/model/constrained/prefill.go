package constrained

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// A server reads tokens several times faster than it generates them. If it supports a prefill,
// Bridle therefore writes the fixed part of a call, and the model generates only the remainder.

// formatCallStart returns the start of a call of t, up to the colon after "arguments".
func formatCallStart(t *model.Tool) string {
	return `{"name": ` + encodeJSON(t.Name) + `, "arguments":`
}

// draftCall returns the call that the model writes after a prefill, with no grammar. It may be invalid.
func (s *step) draftCall(ctx context.Context, t *model.Tool, root *parameter) (*model.Reply, error) {
	prefill := formatCallStart(t)
	if len(root.properties) > 0 && root.properties[0].isRequired {
		prefill += " {" + encodeJSON(root.properties[0].name) + ":"
	}
	return s.generateJSON(ctx, hiddenRequest{instruction: formatArgumentsInstruction(t, root), prefill: prefill})
}

// isCompleteCall reports whether draft is a JSON object, apart from the last brace, which a model often omits after a nested object.
func isCompleteCall(draft *model.Reply) bool {
	return parseObject(&model.Reply{Parts: append(slices.Clone(draft.Parts), model.Part{Text: "}"})}) != nil
}

// conformValue returns a drafted value as the grammar of p would have it, and whether that is possible.
// It adds or removes the quotes of a scalar, and omits an optional property that does not conform.
func (p *parameter) conformValue(value any) (_ any, ok bool) {
	if p.enum != nil {
		index := slices.IndexFunc(p.enum, func(choice any) bool { return formatScalar(choice) == formatScalar(value) })
		return p.enum[max(index, 0)], index >= 0
	}
	for _, variant := range p.variants {
		if conformed, ok := variant.conformValue(value); ok {
			return conformed, true
		}
	}
	allowsType := func(name string) bool { return p.variants == nil && (p.types == nil || slices.Contains(p.types, name)) }
	switch typed := value.(type) {
	case nil:
		return nil, allowsType("null")
	case map[string]any:
		conformed := maps.Clone(typed)
		for _, property := range p.properties {
			member, isPresent := typed[property.name]
			if conformed[property.name], ok = property.conformValue(member); ok && isPresent {
				continue
			} else if property.isRequired {
				return nil, false
			}
			delete(conformed, property.name)
		}
		return conformed, allowsType("object")
	case []any:
		conformed := slices.Clone(typed)
		for i, item := range typed {
			if conformed[i], ok = cmp.Or(p.items, &parameter{}).conformValue(item); !ok {
				return nil, false
			}
		}
		return conformed, allowsType("array")
	case string:
		if allowsType("string") {
			return value, !slices.Contains(grammarFormats, p.format) || dateTimePattern().MatchString(typed) && (p.format == "date") == (len(typed) == len(time.DateOnly))
		}
		if parsed, _ := jsonvalue.Parse([]byte(typed)); parsed != nil && formatScalar(parsed) == typed {
			return p.conformValue(parsed)
		}
		return nil, false
	}
	_, isInteger := value.(int)
	if _, isBoolean := value.(bool); isBoolean && allowsType("boolean") || !isBoolean && (allowsType("number") || isInteger && allowsType("integer")) {
		return value, true
	}
	return formatScalar(value), allowsType("string") && p.format == ""
}

// continuationSearch decodes greedily after a prefill, one token per request, and allows only
// the tokens that spell one of some continuations. Letter case is ignored.
type continuationSearch[T comparable] struct {
	instruction, prefill string
	// values has the value of each continuation. No continuation is a prefix of another.
	values map[string]T
	// stopsWhenUnique ends the search once one value remains, so the probability omits its other tokens.
	stopsWhenUnique bool
	minProbability  float64
}

// findValue returns the zero value if no continuation reaches minProbability through the tokens that the server reports.
func (c continuationSearch[T]) findValue(ctx context.Context, s *step) (none T, _ error) {
	remaining, written, probability := slices.Sorted(maps.Keys(c.values)), 0, 1.0
	for {
		reply, err := s.sendHiddenRequest(ctx, hiddenRequest{instruction: c.instruction, prefill: c.prefill + remaining[0][:written], maxTokens: 1})
		if err != nil || len(reply.Tokens) == 0 {
			return none, err
		}
		best, matches := model.Token{Logprob: math.Inf(-1)}, []string(nil)
		for _, token := range reply.Tokens[0].Alternatives {
			if spelled := filterContinuations(remaining, written, token.Text); len(spelled) > 0 && token.Logprob > best.Logprob {
				best, matches = token, spelled
			}
		}
		remaining, written, probability = matches, written+len(best.Text), probability*math.Exp(best.Logprob)
		if len(remaining) == 0 || probability < c.minProbability {
			return none, nil
		}
		value := c.values[remaining[0]]
		isUnique := !slices.ContainsFunc(remaining, func(other string) bool { return c.values[other] != value })
		if written >= len(remaining[0]) || isUnique && c.stopsWhenUnique {
			return value, nil
		}
	}
}

// filterContinuations returns the continuations that have token at offset, or that end within it.
func filterContinuations(continuations []string, offset int, token string) []string {
	return slices.DeleteFunc(slices.Clone(continuations), func(continuation string) bool {
		rest := continuation[min(offset, len(continuation)):]
		length := min(len(rest), len(token))
		return length == 0 || !strings.EqualFold(rest[:length], token[:length])
	})
}
