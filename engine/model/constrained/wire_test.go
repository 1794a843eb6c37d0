package constrained_test

import (
	"net/http"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/compatible"
	"github.com/bridle/bridle/engine/model/constrained"
	"github.com/bridle/bridle/engine/model/modeltest"
	"github.com/bridle/bridle/engine/model/ollama"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

// firstToken is text, although a call is likely enough.
const firstToken = `[{"token":"The","logprob":-0.6,"top_logprobs":[{"token":"The","logprob":-0.6},{"token":"{\"","logprob":-0.9}]}]`

// callThroughServer expects a call from a server that responds with handlers in order, and returns the request bodies.
func callThroughServer(t *testing.T, protocol modeltest.Protocol, mode spec.ToolCalling, handlers ...http.HandlerFunc) []string {
	t.Helper()
	var mock *modeltest.Mock
	mock = protocol.Start(t, func(w http.ResponseWriter, r *http.Request) {
		if index := len(mock.RequestBodies()) - 1; index < len(handlers) {
			handlers[index](w, r)
		} else {
			modeltest.ServeFrames(protocol.Frames(modeltest.NewTextAnswer(`{"name": "get_order", "arguments": {"id": 71}}`))...)(w, r)
		}
	}, func(m *spec.Model) { m.ToolCalling, m.Temperature = mode, new(0.7) })
	reply, err := constrained.Wrap(mock.Provider, mock.Model).Stream(t.Context(), newRequest(shopTools[:1], "user: show 71"), func(model.Delta) {})
	testutil.NoError(t, err)
	testutil.Equal(t, "call", reply.Parts[0].Call, &model.Call{Name: "get_order", Args: `{"id":71}`})
	return mock.RequestBodies()
}

func TestOllamaIsConstrainedForASmallModel(t *testing.T) {
	protocol := modeltest.OllamaProtocol(ollama.New)
	protocol.Other = modeltest.ServeFrames(`{"capabilities":["completion","tools"],"model_info":{"general.parameter_count":1711376384}}`)
	bodies := callThroughServer(t, protocol, "", modeltest.ServeFrames(`{"message":{"content":"The"},"logprobs":`+firstToken+`,"done":true,"done_reason":"length"}`+"\n"))
	modeltest.AssertPhrases(t, bodies[0], `"logprobs":true`, `"num_predict":1,`, `"temperature":0`, "!0.7", `!"tools"`, `!"format"`)
	modeltest.AssertPhrases(t, bodies[1], `{"role":"assistant","content":"{\"name\": \"get_order\", \"arguments\": {\"id\":"}]`, `"stop":["\n"]`, `!"format"`)
	// The mock ignores the prefill, as some chat templates do.
	modeltest.AssertPhrases(t, bodies[2], `"format":{"type":"object","properties":{"name":`, `"repeat_penalty":1`, `!"assistant"`)
}

func TestLlamaCppIsConstrainedForASmallModelOrNoToolSupport(t *testing.T) {
	for _, metadata := range []string{`"models":[{"capabilities":["completion"]}],"data":[{"id":"other","meta":{"n_params":361821120}}]`, `"chat_template_caps":{"supports_tools":false,"supports_tool_calls":false}`} {
		protocol := modeltest.ChatProtocol("llamacpp", compatible.New)
		protocol.Other = modeltest.ServeFrames(`{"default_generation_settings":{"n_ctx":4096},"chat_template":"x",` + metadata + `}`)
		bodies := callThroughServer(t, protocol, "",
			modeltest.ServeFrames(`data: {"choices":[{"delta":{"content":"The"},"logprobs":{"content":`+firstToken+`},"finish_reason":"length"}]}`+"\n\n"))
		modeltest.AssertPhrases(t, bodies[0], `"logprobs":true`, `"max_tokens":1,`, `"enable_thinking":false`, "!0.7", `!"tools"`)
		modeltest.AssertPhrases(t, bodies[1], `"schema":{"type":"object","properties":{"name":`)
	}
}

func TestServerThatRejectsLogprobsIsNotAskedAgain(t *testing.T) {
	bodies := callThroughServer(t, modeltest.ChatProtocol("compatible", compatible.New), spec.ConstrainedToolCalling,
		modeltest.ServeStatus(http.StatusBadRequest, `{"error":{"message":"logprobs is not supported with this model"}}`))
	modeltest.AssertPhrases(t, bodies[1]+bodies[2], "!logprobs", "!reasoning", "json_schema")
}
