package ollama

import (
	"encoding/json"
	"slices"

	"github.com/ollama/ollama/api"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/internal/schema"
	"github.com/bridle/bridle/engine/model/internal/wire"
)

// request replaces the fields of api.ChatRequest that lose data: api.Tools drops
// schema keywords, and api.ToolCall rounds large integers in arguments.
type request struct {
	Messages []message         `json:"messages"`
	Tools    []json.RawMessage `json:"tools,omitempty"`
	api.ChatRequest
}

type message struct {
	messageFields
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

// messageFields is api.Message without its UnmarshalJSON method, which message would inherit.
type messageFields api.Message

type toolCall struct {
	ID       string   `json:"id,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Index     int             `json:"index"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (p *provider) buildRequest(req *model.Request, m *modelInfo) *request {
	r := &request{
		Model: p.Model.Name, Tools: p.tools.Encode(req.Tools), Think: m.thinkValue(p.Model.Reasoning),
		Stream: new(true), Truncate: new(false), Shift: new(false), Options: map[string]any{"num_ctx": m.ContextWindow},
	}
	if p.Model.MaxOutputTokens != 0 {
		r.Options["num_predict"] = p.Model.MaxOutputTokens
	}
	if p.Model.Temperature != nil {
		r.Options["temperature"] = *p.Model.Temperature
	}
	if req.Output != nil {
		r.Format = schema.Dialect(schema.AdaptForGrammar).AdaptOutput(req.Output)
	}
	if d := req.Decoding; d != nil {
		r.Format, r.Think, r.Logprobs, r.TopLogprobs = d.Schema, m.thinkValue("off"), true, model.AlternativeCount
		r.Options["num_predict"], r.Options["temperature"], r.Options["repeat_penalty"] = d.MaxTokens, 0, 1
		if d.Stop != nil {
			r.Options["stop"] = d.Stop
		}
	}
	if req.System != "" {
		r.Messages = append(r.Messages, message{Role: "system", Content: req.System})
	}
	var ids wire.CallIDs
	for _, source := range req.Messages {
		switch source.Role {
		case model.User:
			r.Messages = append(r.Messages, m.attachImages(message{Role: "user", Content: model.JoinText(source.Parts)}, wire.CollectImages(source.Parts)))
		case model.Assistant:
			if converted := convertAssistantMessage(source.Parts, &ids); converted.Content != "" || converted.ToolCalls != nil {
				r.Messages = append(r.Messages, converted)
			}
		case model.ToolResults:
			for _, part := range source.Parts {
				if result := part.Result; result != nil {
					answer := message{Role: "tool", Content: wire.FormatResult(result), ToolName: result.Name, ToolCallID: ids.Lookup(result)}
					r.Messages = append(r.Messages, m.attachImages(answer, result.Images))
				}
			}
		}
	}
	return r
}

func convertAssistantMessage(parts []model.Part, ids *wire.CallIDs) message {
	converted := message{Role: "assistant", Content: model.JoinText(parts)}
	for _, part := range parts {
		converted.Thinking += part.Reasoning
		if call := part.Call; call != nil {
			f := function{Index: len(converted.ToolCalls), Name: call.Name, Arguments: json.RawMessage(wire.SanitizeArgs(call.Args))}
			converted.ToolCalls = append(converted.ToolCalls, toolCall{ID: ids.Assign(call), Function: f})
		}
	}
	return converted
}

// attachImages adds images to target, with a placeholder for each that the model does not support.
func (m *modelInfo) attachImages(target message, images []model.Image) message {
	for i, image := range images {
		if m.NoImages || !slices.Contains(imageTypes, image.MIME) {
			target.Content += wire.DescribeOmittedImages(images[i : i+1])
		} else {
			target.Images = append(target.Images, image.Data)
		}
	}
	return target
}

// imageTypes are the MIME types that Ollama decodes. Any other fails the request.
var imageTypes = []string{"image/png", "image/jpeg", "image/webp"}

func (m *modelInfo) thinkValue(reasoning string) *api.ThinkValue {
	switch {
	case reasoning == "" || !m.CanReason:
		return nil
	case reasoning != "off" && m.supportsLevels:
		return &api.ThinkValue{Value: reasoning}
	}
	return &api.ThinkValue{Value: reasoning != "off"}
}
