package constrained

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
)

const (
	// minRepairProbability is the least probability, with no constraint, of a value that replaces one with no source.
	minRepairProbability         = 0.02
	minOptionalRepairProbability = 0.1 // of an optional number or text, for which anything that the user wrote is a candidate
	maxMissingCount              = 2   // with more, the tool probably does not fit
	maxSpanWords                 = 5
	maxCandidateCount            = 500
)

var quotedSpanPattern = lazyregexp.New(`"([^"\n]+)"|“([^”\n]+)”|\B'([^'\n]+)'\B`)

// repairArguments has the model choose, among the values that the user gave, each argument that proposed lacks or that had
// no source. It stops at a required one that it cannot repair, since the user must then be asked anyway.
func (s *step) repairArguments(ctx context.Context, g *grounder, args *arguments, proposed map[string]any) error {
	isNested := func(p *parameter) bool { return !slices.Contains(args.root.properties, p) }
	if len(args.missing) > maxMissingCount || slices.ContainsFunc(args.missing, isNested) {
		return nil
	}
	for _, p := range args.root.properties {
		if _, isPresent := args.values[p.name]; isPresent {
			continue
		}
		value, err := s.selectValue(ctx, g.tool, args, p, g.listCandidates(p, proposed[p.name], args.values))
		if err != nil || value == nil && p.isRequired {
			return err
		}
		if value != nil {
			args.values[p.name], args.missing = value, slices.DeleteFunc(args.missing, func(other *parameter) bool { return other == p })
		}
	}
	return nil
}

// selectValue returns the model's choice for p among the scalar candidates, or nil if it is improbable.
func (s *step) selectValue(ctx context.Context, t *model.Tool, args *arguments, p *parameter, candidates []any) (any, error) {
	instruction, minProbability := formatArgumentsInstruction(t, args.root), minRepairProbability
	if !p.isRequired && p.enum == nil && !p.isIdentifier() {
		minProbability = minOptionalRepairProbability
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	if !s.info.SupportsPrefill {
		restricted := &parameter{types: []string{"object"}, properties: []*parameter{{name: p.name, isRequired: true, enum: candidates}}}
		reply, err := s.generateJSON(ctx, hiddenRequest{instruction: instruction, schema: formatCallSchema(t, restricted)})
		if err != nil {
			return nil, err
		}
		value := parseArguments(reply)[p.name]
		isCandidate := slices.ContainsFunc(candidates, func(candidate any) bool { return encodeJSON(candidate) == encodeJSON(value) })
		if !isCandidate || computeProbabilities(reply.Tokens)[argumentsPointer.AppendToken(p.name)] < minProbability {
			return nil, nil
		}
		return value, nil
	}
	search := continuationSearch[any]{instruction: instruction, prefill: formatCallStart(t) + " {", values: map[string]any{}, minProbability: minProbability}
	for _, earlier := range args.root.properties[:slices.Index(args.root.properties, p)] {
		if value, ok := args.values[earlier.name]; ok {
			search.prefill += encodeJSON(earlier.name) + ": " + encodeJSON(value) + ", "
		}
	}
	search.prefill += encodeJSON(p.name) + ":"
	for _, candidate := range candidates {
		if text := " " + encodeJSON(candidate); strings.HasSuffix(text, `"`) {
			search.values[text] = candidate
		} else { // a number needs its terminator
			search.values[text+","], search.values[text+"}"] = candidate, candidate
		}
	}
	return search.findValue(ctx, s)
}

// listCandidates returns the scalars in the user's messages that have a source as p, and that none of values has.
// For an optional p, the user must have named the value as its definition does, or the model must have proposed a value with no source.
func (g *grounder) listCandidates(p *parameter, proposed any, values map[string]any) []any {
	var candidates []any
	switch text, _ := proposed.(string); {
	case p.enum != nil:
		candidates = slices.DeleteFunc(slices.Clone(p.enum), func(choice any) bool {
			text := formatScalar(choice)
			return !p.isRequired && (!g.isNamed(p) || !g.user.hasIdentifier(text) || !strings.ContainsFunc(text, unicode.IsLetter))
		})
	case p.hasOnlyTypes("integer", "number"):
		numbers := g.listDefinedCodes(p)
		if !p.isRequired && !p.isIdentifier() {
			numbers = nil
		}
		if p.isRequired || proposed != nil && !p.isIdentifier() {
			numbers = append(numbers, g.user.listQuantities()...)
		}
		for _, number := range numbers {
			value, _ := jsonvalue.Parse([]byte(encodeJSON(number))) // an int if it has no fraction
			if _, isInteger := value.(int); isInteger || slices.Contains(p.types, "number") {
				candidates = append(candidates, value)
			}
		}
	case g.contradictsWrittenDate(text):
		for _, date := range g.listDates() {
			candidates = append(candidates, date+text[len(time.DateOnly):])
		}
	case (p.isRequired || text != "" && !p.isIdentifier()) && p.hasOnlyTypes("string") && p.format == "" && !p.isDate():
		candidates = append(g.listStatedPrefixes(text), listSpans(g.latestText)...)
	}
	excluded := map[string]bool{}
	for value := range jsonvalue.IterateLeaves(values) {
		excluded[strings.ToLower(formatScalar(value))] = true
	}
	candidates = slices.DeleteFunc(candidates, func(value any) bool {
		key := strings.ToLower(formatScalar(value))
		_, isObject := value.(map[string]any)
		isExcluded := excluded[key] || isObject || isList(value) || value == nil
		excluded[key] = true
		return isExcluded || !g.isStated(p, value) || p.isIdentifier() && !strings.ContainsFunc(key, unicode.IsDigit)
	})
	return candidates[:min(len(candidates), maxCandidateCount)]
}

// listStatedPrefixes returns the runs of words that begin text and have only terms of the conversation.
func (g *grounder) listStatedPrefixes(text string) (prefixes []any) {
	start := 0
	for word := range strings.SplitSeq(text, " ") {
		if g.hasUnstatedTerm(word) || len(splitTerms(word)) == 0 || len(prefixes) == maxSpanWords*2 {
			break
		}
		prefixes, start = append(prefixes, text[:start+len(word)]), start+len(word)+1
	}
	return prefixes
}

// listSpans returns the quoted passages of text, and then its short runs of words that neither begin nor end with a stop word.
func listSpans(text string) (spans []any) {
	for _, groups := range quotedSpanPattern().FindAllStringSubmatch(text, maxCandidateCount) {
		spans = append(spans, strings.Join(groups[1:], ""))
	}
	words := strings.Fields(text)
	isStopWord := func(word string) bool { return slices.Contains(stopWords, strings.ToLower(word)) }
	for length := 1; length <= maxSpanWords; length++ {
		for start := 0; start+length <= len(words) && len(spans) < maxCandidateCount; start++ {
			if run := words[start : start+length]; !isStopWord(run[0]) && !isStopWord(run[length-1]) {
				span := strings.Join(run, " ")
				spans = append(spans, strings.Trim(span, `.,;:!?"'()“”`), span)
			}
		}
	}
	return spans
}
