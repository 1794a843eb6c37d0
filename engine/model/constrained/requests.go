package constrained

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/internal/replytext"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/lazyregexp"
)

const (
	defaultMaxTokens = 1024
	// initialJSONTokens is enough for most calls.
	initialJSONTokens = 96
	// continuationTokens is how many tokens a prefilled reply grows between checks for a loop.
	continuationTokens = 32
	// firstKeyTokens is enough to reach the end of an object's first key.
	firstKeyTokens = 8
)

// callPrefixes begin a call in the requested format, or in one that a model was trained on.
var callPrefixes = []string{"{", "[{", "```", "<tool", "<|tool", "[TOOL", "<|python"}

var toolNamePattern = lazyregexp.New(`"name"\s*:\s*"([\w-]+)"`)

// hiddenRequest asks for a reply that the user does not see.
type hiddenRequest struct {
	instruction string
	schema      string // may be empty
	prefill     string // the start of the reply, which then ends with its line; may be empty
	maxTokens   int    // 0 means the output limit
}

// sendRequest makes one request, with instruction and prefill at the end of the prefix, and adds its usage to the step's.
func (s *step) sendRequest(ctx context.Context, instruction, prefill string, req model.Request, emit func(model.Delta)) (*model.Reply, error) {
	req.System, req.Messages = s.prefix.System, appendUserText(slices.Clone(s.prefix.Messages), instruction)
	if prefill != "" {
		req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Parts: []model.Part{{Text: prefill}}})
	}
	reply, err := s.native.Stream(ctx, &req, emit)
	if err == nil {
		s.addUsage(*cmp.Or(reply.Usage, &model.Usage{Input: model.EstimateTokens(&req), Output: model.EstimateParts(reply.Parts)}))
	} else if failure, ok := errors.AsType[*model.Error](err); ok && failure.Usage != nil {
		s.addUsage(*failure.Usage)
	}
	return reply, err
}

// addUsage adds the usage of one request. A self-hosted server evaluates the shared prefix once, so there
// the step's prompt is as long as its longest request's. Any other server may bill each prompt in full.
func (s *step) addUsage(usage model.Usage) {
	if s.info.EnforcesSchema && s.usage.PromptTokens() > 0 {
		usage = model.Usage{Input: max(usage.PromptTokens()-s.usage.PromptTokens(), 0), Output: usage.Output}
	}
	s.usage.Input += usage.Input
	s.usage.CacheRead += usage.CacheRead
	s.usage.CacheWrite += usage.CacheWrite
	s.usage.Output += usage.Output
}

func (s *step) getOutputLimit() int { return cmp.Or(s.model.MaxOutputTokens, defaultMaxTokens) }

func (s *step) sendHiddenRequest(ctx context.Context, r hiddenRequest) (*model.Reply, error) {
	decoding := &model.Decoding{MaxTokens: cmp.Or(r.maxTokens, s.getOutputLimit())}
	if r.schema != "" {
		decoding.Schema = json.RawMessage(r.schema)
	}
	if r.prefill != "" && r.maxTokens != 1 {
		decoding.Stop = []string{"\n"}
	}
	return s.sendRequest(ctx, r.instruction, r.prefill, model.Request{Decoding: decoding}, func(d model.Delta) {
		s.emit(model.Delta{ToolCall: d.Text + d.Reasoning})
	})
}

// generateJSON returns the reply to r, including its prefill. A grammar bounds neither a string nor an
// array, so a long reply takes several requests. The reply is Truncated only if the model is looping.
func (s *step) generateJSON(ctx context.Context, r hiddenRequest) (*model.Reply, error) {
	tokens, remainingTokens := []model.Token{{Text: r.prefill}}, s.getOutputLimit()
	for limit := initialJSONTokens; ; {
		r.maxTokens = min(limit, remainingTokens)
		reply, err := s.sendHiddenRequest(ctx, r)
		if err != nil {
			return nil, err
		}
		text := r.prefill + model.JoinText(reply.Parts)
		whole := &model.Reply{Parts: []model.Part{{Text: text}}, Truncated: reply.Truncated}
		if reply.Tokens != nil {
			whole.Tokens = slices.Concat(tokens, reply.Tokens)
		}
		switch {
		case r.prefill != "" && !isIncompleteJSON(text): // more tokens cannot improve it
			whole.Truncated = false
			return whole, nil
		case !reply.Truncated || isLooping(text, s.history.conversation):
			return whole, nil
		case r.maxTokens == remainingTokens:
			return nil, &model.Error{Kind: model.OutputLimit, Message: fmt.Sprintf(
				"the model's reply was truncated at %d tokens; raise model.max_output_tokens, or ask for less", s.getOutputLimit())}
		case r.prefill != "":
			r.prefill, tokens, remainingTokens, limit = text, append(tokens, reply.Tokens...), remainingTokens-r.maxTokens, continuationTokens
		default: // the next request starts again
			limit *= 8
		}
	}
}

// estimateCallProbability returns the probability that an unconstrained reply would begin
// as a call. If the server reports no log probabilities, that is 0 or 1.
func (s *step) estimateCallProbability(ctx context.Context, instruction string) (float64, error) {
	isAnswerJSON, maxTokens := s.request.AnswerSchema != nil, 1
	if isAnswerJSON {
		maxTokens = firstKeyTokens
	}
	reply, err := s.sendHiddenRequest(ctx, hiddenRequest{instruction: instruction, maxTokens: maxTokens})
	if err == nil && reply.Truncated && getAnswerText(reply) == "" { // white space, or reasoning that cannot be disabled
		if reply, err = s.sendHiddenRequest(ctx, hiddenRequest{instruction: instruction}); err == nil {
			reply.Tokens = nil
		}
	}
	if err != nil {
		return 0, err
	}
	text := getAnswerText(reply)
	switch {
	case isAnswerJSON && strings.ContainsAny(text, "{[") && !strings.Contains(text, `"name"`):
		return 0, nil
	case len(reply.Tokens) > 0 && len(reply.Tokens[0].Alternatives) > 0:
		var probability float64
		for _, token := range reply.Tokens[0].Alternatives {
			if beginsCall(token.Text) {
				probability += math.Exp(token.Logprob)
			}
		}
		return probability, nil
	case beginsCall(text):
		return 1, nil
	}
	return 0, nil
}

func beginsCall(text string) bool {
	text = strings.TrimSpace(text)
	return slices.ContainsFunc(callPrefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// getAnswerText returns the text of reply after any reasoning that the server left in it.
func getAnswerText(reply *model.Reply) string {
	return strings.TrimSpace(replytext.RemoveReasoning(model.JoinText(reply.Parts)))
}

// selectTool returns the model's choice among candidates, or nil if a server that
// does not enforce the schema let it choose none of them.
func (s *step) selectTool(ctx context.Context, candidates []*model.Tool, instruction string) (*model.Tool, error) {
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	names := make([]string, len(candidates))
	search := continuationSearch[*model.Tool]{instruction: instruction, prefill: `{"name": "`, values: map[string]*model.Tool{}, stopsWhenUnique: true}
	for i, t := range candidates {
		names[i], search.values[t.Name+`"`] = t.Name, t
	}
	if s.info.SupportsPrefill {
		if t, err := search.findValue(ctx, s); t != nil || err != nil {
			return t, err
		}
	}
	reply, err := s.generateJSON(ctx, hiddenRequest{instruction: instruction, schema: formatObjectSchema(`"name":{"enum":`+encodeJSON(names)+`}`, "name")})
	if err != nil {
		return nil, err
	}
	if match := toolNamePattern().FindStringSubmatch(getAnswerText(reply)); match != nil && slices.Contains(names, match[1]) {
		return candidates[slices.Index(names, match[1])], nil
	}
	return nil, nil
}

// fillArguments has the model write a call of t, and grounds its arguments.
func (s *step) fillArguments(ctx context.Context, t *model.Tool) (*arguments, error) {
	g, root := newGrounder(s.history, t), parseParameters(t.Schema)
	g.omitUnmentioned(root)
	if root.isClosedAndEmpty() {
		return &arguments{root: root, values: map[string]any{}}, nil
	}
	values, tokens, err := s.generateArguments(ctx, t, root)
	if err != nil {
		return nil, err
	}
	args := g.groundArguments(root, values, computeProbabilities(tokens))
	// A repair needs probabilities. A repeated tool's arguments imitate the earlier call, and are not worth one.
	if tokens == nil || s.history.hasCalled(t) || g.isUnrelated {
		return args, nil
	}
	return args, s.repairArguments(ctx, g, args, values)
}

// generateArguments returns the arguments of a call of t, and the call's tokens. If the model loops, they are incomplete.
func (s *step) generateArguments(ctx context.Context, t *model.Tool, root *parameter) (map[string]any, []model.Token, error) {
	if s.info.SupportsPrefill {
		draft, err := s.draftCall(ctx, t, root)
		if err != nil {
			return nil, nil, err
		}
		values := parseArguments(draft)
		if draft.Truncated {
			return values, draft.Tokens, nil
		}
		conformed, _ := root.conformValue(values)
		if values, ok := conformed.(map[string]any); ok && isCompleteCall(draft) {
			return values, draft.Tokens, nil
		}
	}
	reply, err := s.generateJSON(ctx, hiddenRequest{instruction: formatArgumentsInstruction(t, root), schema: formatCallSchema(t, root)})
	if err != nil {
		return nil, nil, err
	}
	call := parseObject(reply)
	if _, ok := call["arguments"].(map[string]any); !reply.Truncated && (!ok || call["name"] != t.Name) {
		return nil, nil, newSchemaError()
	}
	return parseArguments(reply), reply.Tokens, nil
}

// formatCallSchema describes the whole call, since a model fills arguments better in the format that the prompt shows.
func formatCallSchema(t *model.Tool, root *parameter) string {
	return formatObjectSchema(`"name":{"enum":[`+encodeJSON(t.Name)+`]},"arguments":`+root.formatGrammarSchema(), "name", "arguments")
}

// requestAnswer streams a text reply.
func (s *step) requestAnswer(ctx context.Context, instruction string) (*model.Reply, error) {
	output := s.request.AnswerSchema
	if output == nil {
		output = s.request.Output
	}
	reply, err := s.sendRequest(ctx, instruction, "", model.Request{Output: output}, s.emit)
	if err == nil {
		reply.IsAnswer = true
	}
	return reply, err
}

// requestTextField returns the string at key of a constrained object as a text reply.
func (s *step) requestTextField(ctx context.Context, instruction, key string) (*model.Reply, error) {
	reply, err := s.generateJSON(ctx, hiddenRequest{instruction: instruction, schema: formatObjectSchema(encodeJSON(key)+`:{"type":"string"}`, key)})
	if err != nil {
		return nil, err
	}
	text, ok := parseObject(reply)[key].(string)
	switch {
	case reply.Truncated:
		return nil, &model.Error{Kind: model.Malformed, Message: "the model's reply is an endless repetition"}
	case !ok:
		return nil, newSchemaError()
	}
	return s.emitAnswer(text), nil
}

func (s *step) emitAnswer(text string) *model.Reply {
	s.emit(model.Delta{Text: text})
	return &model.Reply{Parts: []model.Part{{Text: text}}, IsAnswer: true}
}

func newSchemaError() error {
	return &model.Error{Kind: model.Malformed, Message: "the reply does not satisfy the request's JSON Schema, so the server does not enforce one; " +
		"use a server that does, or set model.tool_calling to native"}
}
