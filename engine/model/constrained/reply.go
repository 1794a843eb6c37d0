package constrained

import (
	"encoding/json/jsontext"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// skipToObject removes what precedes a JSON object, such as a code fence, which llama.cpp's grammar allows.
func skipToObject(text string) string { return text[max(strings.IndexByte(text, '{'), 0):] }

// parseObject returns the first JSON object in the text of reply, or nil.
func parseObject(reply *model.Reply) map[string]any {
	source, _ := jsontext.NewDecoder(strings.NewReader(skipToObject(getAnswerText(reply))), jsontext.AllowDuplicateNames(true)).ReadValue()
	parsed, _ := jsonvalue.Parse(source) // either error leaves it nil
	object, _ := parsed.(map[string]any)
	return object
}

// isIncompleteJSON reports whether text is the start of a JSON value, with no syntax error so far.
func isIncompleteJSON(text string) bool {
	_, err := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true)).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

const argumentsPointer jsontext.Pointer = "/arguments"

// parseArguments returns the arguments of the call in reply. If that is truncated, it returns the complete ones.
func parseArguments(reply *model.Reply) map[string]any {
	values := map[string]any{}
	decoder := jsontext.NewDecoder(strings.NewReader(skipToObject(getAnswerText(reply))), jsontext.AllowDuplicateNames(true))
	for {
		token, err := decoder.ReadToken()
		if err != nil || decoder.StackDepth() == 0 {
			return values
		}
		if token.Kind() == '"' && decoder.StackPointer().Parent() == argumentsPointer {
			name := token.String()
			source, err := decoder.ReadValue()
			if err != nil {
				return values
			}
			values[name], _ = jsonvalue.Parse(source) // an error leaves it nil
		}
	}
}

// computeProbabilities returns the probability of each scalar in a JSON object: the product
// over the tokens that spell it. It is empty if the server reported no tokens.
func computeProbabilities(tokens []model.Token) map[jsontext.Pointer]float64 {
	var b strings.Builder
	ends := make([]int, len(tokens))
	for i, token := range tokens {
		b.WriteString(token.Text)
		ends[i] = b.Len()
	}
	text := skipToObject(b.String())
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	probabilities, index := map[jsontext.Pointer]float64{}, 0
	for {
		kind := decoder.PeekKind()
		if strings.ContainsRune("{}[]", rune(kind)) {
			if _, err := decoder.ReadToken(); err != nil {
				return probabilities
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return probabilities
		}
		end := b.Len() - len(text) + int(decoder.InputOffset())
		start := end - len(value)
		if kind == '"' { // a quote's token also decides what comes next
			start, end = start+1, end-1
		}
		for index < len(tokens) && ends[index] <= start {
			index++
		}
		var logprob float64
		for i := index; i < len(tokens) && ends[i]-len(tokens[i].Text) < end; i++ {
			logprob += tokens[i].Logprob
		}
		probabilities[decoder.StackPointer()] = math.Exp(logprob) // a value overwrites the entry of its key
	}
}
