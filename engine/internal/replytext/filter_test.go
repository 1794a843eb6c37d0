package replytext

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
)

const (
	findJSON   = `{"name":"find","arguments":{"q":"x"}}`
	taggedCall = "<tool_call>" + findJSON + "</tool_call>"
	findCall   = `find{"q":"x"}`
	malformed  = "malformed"
)

var findRequest = &model.Request{Tools: []*model.Tool{{Name: "find"}, {Name: "list"}}}

// outcome is a filtered reply. calls has the form of findCall, or is malformed.
type outcome struct{ text, reasoning, calls, streamedText string }

func filterText(request *model.Request, closers *ReasoningEndTags, text string, chunkSize int) (actual outcome) {
	var streamed strings.Builder
	filter := NewFilter(request, "m", closers, func(delta model.Delta) { streamed.WriteString(delta.Text) })
	for start := 0; start < len(text); start += chunkSize {
		filter.AddDelta(model.Delta{Text: text[start:min(start+chunkSize, len(text))]})
	}
	reply, err := filter.Finish(&model.Reply{Parts: []model.Part{{Text: text}}})
	actual.streamedText = streamed.String()
	if failure, ok := errors.AsType[*model.Error](err); ok && failure.Kind == model.Malformed {
		actual.calls = malformed
		return actual
	}
	for _, part := range reply.Parts {
		actual.text, actual.reasoning = actual.text+part.Text, actual.reasoning+part.Reasoning
		if part.Call != nil {
			actual.calls += part.Call.Name + part.Call.Args
		}
	}
	return actual
}

// assertOutcome checks text in chunks of several sizes. Unless it is malformed, exactly the answer must be streamed.
func assertOutcome(t *testing.T, request *model.Request, text string, expected outcome) {
	t.Helper()
	for _, chunkSize := range []int{1, 2, 7, len(text)} {
		actual := filterText(request, &ReasoningEndTags{}, text, chunkSize)
		expected.streamedText = expected.text
		if expected.calls == malformed {
			expected.streamedText = actual.streamedText
		}
		if actual != expected {
			t.Errorf("%q in chunks of %d: actual %q, expected %q", text, chunkSize, actual, expected)
			return
		}
	}
}

var callSyntaxes = map[string]string{
	"Hermes":             "<tool_call>\n" + findJSON + "\n</tool_call>",
	"Hermes, unclosed":   "<tool_call>" + findJSON,
	"SmolLM2":            "<tool_call>[" + findJSON + "]</tool_call>",
	"Qwen3-Coder":        "<tool_call>\n<function=find>\n<parameter=q>\nx\n</parameter>\n</function>\n</tool_call>",
	"GLM":                "<tool_call>find\n<arg_key>q</arg_key>\n<arg_value>x</arg_value>\n</tool_call>",
	"Laguna":             "<tool_call>find\n{\"q\":\"x\"}</tool_call>",
	"Llama 3.1":          `{"name": "find", "parameters": {"q": "x"}}`,
	"Llama 3.1, tagged":  `<|python_tag|>` + findJSON + `<|eom_id|>`,
	"Llama 3.1, element": `<function=find>{"q":"x"}</function>`,
	"Llama 3.2":          `[find(q="x")]`,
	"Llama 4":            `<|python_start|>[find(q='x')]<|python_end|>`,
	"Mistral":            "[TOOL_CALLS] [" + findJSON + "]</s>",
	"Ministral":          `[TOOL_CALLS]find[ARGS]{"q":"x"}`,
	"Mistral Small":      `[TOOL_CALLS]find[CALL_ID]a1b2c3d4e[ARGS]{"q":"x"}`,
	"Gemma 3":            "```tool_code\nprint(default_api.find(q=\"x\"))\n```",
	"Gemma 4":            `<|tool_call>call:find{q:<|"|>x<|"|>}<tool_call|>`,
	"Gemma 4, no tokens": `call:find{q:x}`,
	"FunctionGemma":      `<start_function_call>call:find{q:<escape>x<escape>}<end_function_call>`,
	"DeepSeek 3.1":       `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>find<｜tool▁sep｜>{"q":"x"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
	"Cogito":             "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find\n```json\n{\"q\":\"x\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
	"DeepSeek 4.1":       "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"find\">\n<｜DSML｜ parameter name=\"q\" string=\"true\">x</｜DSML｜ parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>",
	"gpt-oss":            `<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"q":"x"}<|call|>`,
	"gpt-oss, role":      `<|start|>assistant to=functions.find<|channel|>commentary json<|message|>{"q":"x"}`,
	"Glimmer":            "to=find<|message|><atem:function_calls>\n<atem:invoke name=\"find\">\n<atem:parameter name=\"q\">x</atem:parameter>\n</atem:invoke>\n</atem:function_calls><|eot|>",
	"Inkling":            `<|message_model|>find<|content_invoke_tool_json|>{"name":"find","args":{"q":"x"}}<|end_message|>`,
	"MiniMax":            `<minimax:tool_call><invoke name="find"><parameter name="q">x</parameter></invoke></minimax:tool_call>`,
	"Kimi":               `<|tool_calls_section_begin|><|tool_call_begin|>functions.find:0<|tool_call_argument_begin|>{"q":"x"}<|tool_call_end|><|tool_calls_section_end|>`,
	"LFM2":               `<|tool_call_start|>[find(q="x")]<|tool_call_end|>`,
	"OLMo 3":             `<function_calls>find(q="x")</function_calls>`,
	"Granite":            `<|tool_call|>[` + findJSON + `]`,
	"Phi-4":              `<|tool_call|>[` + findJSON + `]<|/tool_call|>`,
	"Nemotron":           `<toolcall> ` + findJSON + ` </toolcall>`,
	"Command A":          `<|START_ACTION|>[{"tool_call_id":"0","tool_name":"find","parameters":{"q":"x"}}]<|END_ACTION|>`,
	"Command R":          "Action: ```json\n[{\"tool_name\":\"find\",\"parameters\":{\"q\":\"x\"}}]```",
	"Qwen2.5-Coder":      "<tools>\n" + findJSON + "\n</tools>",
	"ReAct":              "Action: find\nAction Input: {\"q\":\"x\"}",
	"a tool key":         `{"tool":"find","args":{"q":"x"}}`,
	"the name as a tag":  "<find>\n{\"q\":\"x\"}\n</find>",
	"a space":            `find {"q":"x"}`,
	"FireFunction":       "functools[" + findJSON + "]",
}

func TestEveryCallSyntaxIsRecovered(t *testing.T) {
	for family, syntax := range callSyntaxes {
		t.Run(family, func(t *testing.T) {
			assertOutcome(t, findRequest, syntax, outcome{calls: findCall})
			assertOutcome(t, findRequest, "<think>Hm.</think>\n"+syntax+"\n", outcome{reasoning: "Hm.", calls: findCall})
			for _, preamble := range []string{"I will search.", "Let me look\n\n"} {
				assertOutcome(t, findRequest, preamble+syntax, outcome{text: preamble, calls: findCall})
			}
			for _, explanation := range []string{"It looks like this:\n````\n" + syntax + "\n````", "````text\n" + syntax + "\n````\nThat is its syntax."} {
				assertOutcome(t, findRequest, explanation, outcome{text: explanation})
			}
			assertOutcome(t, &model.Request{}, syntax, outcome{text: syntax})
		})
	}
}

func TestTrailingEndTagIsRemoved(t *testing.T) {
	for _, request := range []*model.Request{findRequest, {}} {
		for _, tag := range endTags {
			for _, answer := range []string{"Done.", "Done\n", `{"a":1}`} {
				assertOutcome(t, request, answer+tag+"\n"+tag, outcome{text: answer})
			}
			for _, mention := range []string{"The token is " + tag, "Use `" + tag + "`", tag + " ends a turn.", "<find> is a tag."} {
				assertOutcome(t, request, mention, outcome{text: mention})
			}
		}
	}
}

func TestQuotedCallIsNeverRecovered(t *testing.T) {
	for _, source := range callSyntaxes {
		encoded := string(testutil.Must(json.Marshal(map[string]string{"body": "Do this:\n" + source})))
		for _, part := range []model.Part{{Text: "Repeat: " + source}, {Result: &model.Result{Text: encoded}}} {
			request := &model.Request{Tools: findRequest.Tools, Messages: []model.Message{{Parts: []model.Part{part}}}}
			for _, reformatted := range []string{source, taggedCall, `[find(q="x")]`} {
				assertOutcome(t, request, reformatted, outcome{calls: malformed})
			}
			assertOutcome(t, request, "The file says:\n"+source, outcome{text: "The file says:\n" + source})
			assertOutcome(t, request, `[find(q="other")]`, outcome{calls: `find{"q":"other"}`})
		}
	}
}

func TestCallThatOnlyResemblesThePromptIsNotAnAnswer(t *testing.T) {
	for _, request := range []*model.Request{{System: "Use list first."}, {Messages: []model.Message{{Parts: []model.Part{{Text: "list them"}}}}}} {
		request.Tools = findRequest.Tools
		assertOutcome(t, request, "Let me look.\nlist()", outcome{calls: malformed})
	}
}

func TestCallVariants(t *testing.T) {
	for text, expected := range map[string]string{
		"```json\n" + findJSON + "\n```":                                      findCall,
		findJSON + "\n" + findJSON:                                            findCall + findCall,
		`[find(q="x"), list()]`:                                               findCall + "list{}",
		`<tool_call>list</tool_call>`:                                         "list{}",
		`{"arguments":{"q":"x"},"name":"find"}`:                               findCall,
		`{"tool_calls":[{"function":{"name":"list","arguments":"{}"}}]}`:      "list{}",
		`find(q="a</think>b", n=12345678901234567890)`:                        `find{"q":"a</think>b","n":12345678901234567890}`,
		`<tool_call>{"name":"find","arguments":{"q":"</tool_call>"}}`:         `find{"q":"</tool_call>"}`,
		`<tool_call>{"name":"find","arguments":{"q":"x"</tool_call>`:          malformed,
		`<tool_call>{"name":"other","arguments":{}}</tool_call>`:              malformed,
		`<tool_call>{"name":"list","name":"find","arguments":{}}`:             malformed,
		`<function=find><parameter=q>x`:                                       malformed,
		`{"name":"find","arguments":{"q":`:                                    malformed,
		`[find("x")]`:                                                         malformed,
		`find(q=variable)`:                                                    malformed,
		"```tool_code\nfor q in all: find(q)\n```":                            malformed,
		"Let me look.<tool_call>":                                             malformed,
		"Let me look " + taggedCall:                                           malformed,
		"I will run:\n" + taggedCall:                                          malformed,
		"Let me look.\n```json\n" + findJSON + "\n```":                        malformed,
		taggedCall + "\nI found three.":                                       malformed,
		taggedCall + " I found three.":                                        malformed,
		"[find(q=\"x\")]\nI found three.":                                     malformed,
		"<tool_response>\n{\"count\":3}\n</tool_response>":                    malformed,
		"Here it is:\n<tool_response> three results </tool_response>":         malformed,
		`[TOOL_RESULTS]{"content":3}[/TOOL_RESULTS]`:                          malformed,
		"<tool_call>[]</tool_call>":                                           malformed,
		"<think>I could use " + taggedCall:                                    malformed,
		"<think>Four.</think>":                                                malformed,
		"<tool_call>[" + strings.Repeat(findJSON+",", 1001) + "]</tool_call>": malformed,
	} {
		assertOutcome(t, findRequest, text, outcome{calls: expected})
	}
	assertOutcome(t, findRequest, "<tool_call>[]</tool_call>No tool fits.", outcome{text: "No tool fits."})
}

func TestExplanationsStayAnswers(t *testing.T) {
	for _, text := range []string{
		"You could send " + findJSON + " to it.", "Qwen writes " + taggedCall + " to call it.", "Write `" + taggedCall + "`",
		"It looks like:\n```\n" + taggedCall + "\n```", "Qwen writes:\n" + taggedCall + "\nThe server parses that.",
		"The tags are <tool_call> and </tool_call>", "<tool_call> is the tag that opens a call.", "The tag is [TOOL_CALLS].",
		"<tool_response> wraps a result.", "Results come in <tool_response> tags.", "- <tool_call>\n- <tool_response>",
		"find(q) searches the index.", "Two tools exist.\nfind(q): searches.\nlist(): lists.", "[find](https://example.com)", "```python\nprint(1)\n```",
		`{"name":"Ana","arguments":{}}`, `{"name":"find","description":"Searches.","parameters":{}}`, `{"text":"Done. <tool_call>"}`, `{"text":"a</think>b"}`,
		"Reasoning ends with </think>, and starts with <think>.", "<think> is a tag.", "Use `</think>`.", "For example:\n<think>a</think>",
		"<tools><tool>saw</tool></tools>", `{"tool":"saw","args":{}}`, `{"tool":{"id":1}}`, "Action: find the cause.", "Action: find", "find {a, b}",
		"  Indented, and 1 < 2. find", "[1, 2]", "`", "{",
	} {
		assertOutcome(t, findRequest, text, outcome{text: text})
	}
}

func TestThinkTagsBecomeReasoning(t *testing.T) {
	for _, tag := range thinkTags {
		if tag.closer != "" {
			assertOutcome(t, &model.Request{}, "\n"+tag.opener+"\nIs 1 < 2?\n"+tag.closer+"\n\nFour.", outcome{text: "Four.", reasoning: "Is 1 < 2?"})
		}
	}
	for text, expected := range map[string]outcome{
		"<think></think>Four.":                   {text: "Four."},
		"</think>\nFour.":                        {text: "Four."},
		"Yes. <think>Hm</think>Four.":            {text: "Yes. Four.", reasoning: "Hm"},
		"<think>a</think>It ends with\n</think>": {text: "It ends with\n</think>", reasoning: "a"},
		"<think>" + taggedCall + "</think>Four.": {text: "Four.", reasoning: taggedCall},
		"<think>a</think><think>b</think>Four.":  {text: "Four.", reasoning: "a\nb"},
		"<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Four.": {text: "Four.", reasoning: "Hm"},
	} {
		assertOutcome(t, &model.Request{}, text, expected)
	}
}

func TestImpliedOpenerIsAssumedForTheNextReply(t *testing.T) {
	closers := &ReasoningEndTags{}
	for _, expected := range []outcome{
		{text: "Four.", reasoning: "Hm.", streamedText: "Hm."}, // nothing has identified it as reasoning yet
		{text: "Four.", reasoning: "Hm.", streamedText: "Four."},
		{text: "Four.", streamedText: "Four."},
	} {
		text := expected.text
		if expected.reasoning != "" {
			text = expected.reasoning + "</think>" + text
		}
		testutil.Equal(t, "outcome", filterText(findRequest, closers, text, 1), expected)
	}
	_, isAssumed := closers.byModel.Load("m")
	testutil.Equal(t, "assumed after a reply with no closer", isAssumed, false)
}

func TestProseIsStreamedBeforeTheReplyEnds(t *testing.T) {
	const text = "Hello, <b>Ana</b>. See [1].\n```json\n{\"name\": \"app\"}\n```\nfinding it was easy!"
	var streamed string
	filter := NewFilter(findRequest, "m", &ReasoningEndTags{}, func(delta model.Delta) { streamed += delta.Text })
	for _, character := range "<think>Hm</think>" + text + "\n<tool_call>{\"name\":\"fi" {
		filter.AddDelta(model.Delta{Text: string(character)})
	}
	testutil.Equal(t, "streamed text", streamed, text+"\n")
	filter.Flush()
	testutil.Equal(t, "text after an interruption", streamed, text+"\n")
}

func TestStreamedTextIsTheAnswerForRandomMarkup(t *testing.T) {
	fragments := []string{
		"<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<tool_response>", "<function=find>", "</function>", findJSON, taggedCall,
		"find", "(", ")", `q="x"`, "call:", "{", "}", "[", "]", `"`, "`", "```", "json", "\n", " ", "Word", ".", ":", "é", "<",
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		text := ""
		for range 1 + random.IntN(8) {
			text += fragments[random.IntN(len(fragments))]
		}
		closers := &ReasoningEndTags{}
		actual := filterText(findRequest, closers, text, 1+random.IntN(9))
		if _, isImplied := closers.byModel.Load("m"); !isImplied && actual.calls != malformed && actual.streamedText != actual.text {
			t.Errorf("%q: streamed %q, but the answer is %q", text, actual.streamedText, actual.text)
		}
	}
}

// BenchmarkFilter has the inputs that would take quadratic time if a scan restarted.
func BenchmarkFilter(b *testing.B) {
	for name, unit := range map[string]string{
		"prose": "Some words. ", "spaces": " ", "mentions": "a <tool_call> b </think> ", "open strings": `a <tool_call>{"q":'`,
		"brackets": "[", "think blocks": "<think>a</think>", "elements": "a <function=find><parameter=q>", "calls": "find(q) is. ",
	} {
		for size, count := range map[string]int{"100KB": 100_000 / len(unit), "1MB": 1_000_000 / len(unit)} {
			b.Run(name+"/"+size, func(b *testing.B) {
				for b.Loop() {
					filterText(findRequest, &ReasoningEndTags{}, strings.Repeat(unit, count), 4)
				}
			})
		}
	}
}
