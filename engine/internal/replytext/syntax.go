package replytext

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/internal/literal"
)

// Model families differ mostly in the tokens around a call. The call itself has one of five forms:
//
//	{"name": "find", "arguments": {"q": "x"}}
//	find{"q": "x"}
//	find(q="x")
//	<find>{"q": "x"}</find>
//	<function=find><parameter=q>x</parameter></function>
var (
	wrapperPattern = lazyregexp.New(`^\s*(?:` + strings.Join([]string{
		`(?:<\|channel\|>)?commentary\b`, `<\|start\|>assistant`, `[\w.-]*<\|content_invoke_tool_json\|>`,
		`to=[\w.-]+<\|message\|>\s*<atem:function_calls>`, `function<｜tool▁sep｜>`,
		`<\|[\w/]+\|?>`, `<\w+\|>`, `<｜(?:tool▁call|end▁)[^<>]*>`, `</?｜DSML｜ ?\w*calls>`,
		`(?i:</?(?:\w+:)?(?:tool_?calls?|tools|function_calls?|s)>)`, `<(?:start|end)_function_call>`, `\[/?TOOL_CALLS\]`,
		"```\\w*", `Action:`, `functools\[`, `print\(`, `[\[\],;)]`,
	}, "|") + `)`)
	namePattern      = lazyregexp.New(`^(call:)?(?:to=)?(?:default_api\.|functions\.)?([\w.-]+)`)
	separatorPattern = lazyregexp.New(`^(?::\d+|\[CALL_ID\]\w+|\[ARGS\]|Action Input:|<｜tool▁sep｜>|<\|channel\|>\w+|<\|(?:constrain|message|tool_call_argument_begin)\|>|` + "```" + `|json|\s)*`)

	elementPattern      = lazyregexp.New(`^<(?:function=|(?:\w+:|｜DSML｜ ?)?invoke name=")([\w.:-]+)"?>`)
	nameTagPattern      = lazyregexp.New(`^<([\w.-]+)>\s*\{`)
	elementEndPattern   = lazyregexp.New(`^\s*</(?:\w+:|｜DSML｜ ?)?(?:function|invoke|tool_call)>`)
	parameterPattern    = lazyregexp.New(`^\s*<((?:\w+:|｜DSML｜ ?)?parameter)(?:=| name=")([^<>"]+)"?( string="\w+")?>`)
	keyValuePairPattern = lazyregexp.New(`^\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>`)
)

// callReader reads consecutive calls, and stops at prose or at a syntax error.
type callReader struct {
	literal.Reader
	calls    []*model.Call
	isBroken bool // a call began, and has a syntax error
	isData   bool // it read a JSON object that is not a call
}

func readCalls(text string) *callReader {
	r := &callReader{Rest: text}
	for {
		for r.readPattern(wrapperPattern()) != nil {
		}
		before := r.Rest
		if !r.readCall() {
			if !r.isBroken && !r.isData {
				r.Rest = before
			}
			return r
		}
	}
}

func (r *callReader) readPattern(pattern *regexp.Regexp) []string {
	groups := pattern.FindStringSubmatch(r.Rest)
	if groups != nil {
		r.Rest = r.Rest[len(groups[0]):]
	}
	return groups
}

func (r *callReader) readCall() bool {
	r.Rest, r.AllowsBareStrings = strings.TrimLeft(r.Rest, whiteSpace), false
	if strings.HasPrefix(r.Rest, "{") {
		return r.readJSONCall()
	}
	if groups := nameTagPattern().FindStringSubmatch(r.Rest); groups != nil {
		r.Rest = r.Rest[len(groups[0])-1:]
		args, ok := r.ReadValue()
		r.Rest = strings.TrimPrefix(strings.TrimLeft(r.Rest, whiteSpace), "</"+groups[1]+">")
		r.calls, r.isBroken = append(r.calls, &model.Call{Name: groups[1], Args: string(args)}), !ok
		return ok
	}
	var name string
	if groups := r.readPattern(elementPattern()); groups != nil {
		name, r.isBroken = groups[1], true
	} else if groups := r.readPattern(namePattern()); groups != nil {
		name, r.AllowsBareStrings = groups[2], groups[1] != ""
	} else {
		return false
	}
	var args []byte
	var ok bool
	if strings.HasPrefix(r.Rest, "(") {
		args, ok = r.ReadKeywordArgs()
	} else if r.readPattern(separatorPattern()); strings.HasPrefix(r.Rest, "{") {
		args, ok = r.ReadValue()
		r.readPattern(elementEndPattern())
	} else if r.isBroken || hasAnyPrefix(r.Rest, []string{"<arg_key>", "</tool_call>"}) {
		args, ok = r.readParameters()
	} else {
		return false
	}
	r.calls, r.isBroken = append(r.calls, &model.Call{Name: name, Args: string(args)}), !ok
	return ok
}

// readParameters reads XML elements. Their values are strings, which the gate converts to the schema's types.
func (r *callReader) readParameters() (args []byte, ok bool) {
	args = []byte("{")
	for r.readPattern(elementEndPattern()) == nil {
		var key, closer string
		var isJSON bool
		if groups := r.readPattern(parameterPattern()); groups != nil {
			key, closer, isJSON = groups[2], "</"+groups[1]+">", groups[3] == ` string="false"`
		} else if groups := r.readPattern(keyValuePairPattern()); groups != nil {
			key, closer = groups[1], "</arg_value>"
		} else {
			return nil, false
		}
		value, isClosed := r.ReadUntil(closer)
		if !isClosed {
			return nil, false
		}
		if len(args) > 1 {
			args = append(args, ',')
		}
		args = append(literal.AppendString(args, strings.TrimSpace(key)), ':')
		if isJSON && jsontext.Value(value).IsValid() {
			args = append(args, value...)
		} else if strings.HasPrefix(value, "\n") { // Qwen puts each tag on its own line
			args = literal.AppendString(args, strings.TrimSuffix(value[1:], "\n"))
		} else {
			args = literal.AppendString(args, value)
		}
	}
	return append(args, '}'), true
}

type jsonCall struct {
	Name       string         `json:"name"`
	ToolName   string         `json:"tool_name"`
	Tool       string         `json:"tool"`
	Arguments  jsontext.Value `json:"arguments"`
	Parameters jsontext.Value `json:"parameters"`
	Args       jsontext.Value `json:"args"`
	Function   *jsonCall      `json:"function"`
	ToolCalls  []jsonCall     `json:"tool_calls"`
	// Description distinguishes a tool's definition, which also has a name and parameters.
	Description jsontext.Value `json:"description"`
}

var jsonNamePattern = lazyregexp.New(`"(?:name|tool_name|tool)"\s*:\s*"([\w.-]+)"`)

func (r *callReader) readJSONCall() bool {
	source := r.Rest
	var object jsonCall
	if encoded, ok := r.ReadValue(); ok && json.Unmarshal(encoded, &object) == nil {
		r.isData = !r.addJSONCall(object)
		return !r.isData
	}
	if groups := jsonNamePattern().FindStringSubmatch(source[:min(len(source), maxLookahead)]); groups != nil {
		r.calls = append(r.calls, &model.Call{Name: groups[1]})
	}
	r.isBroken = true
	return false
}

func (r *callReader) addJSONCall(object jsonCall) (isCall bool) {
	if object.Function != nil {
		return r.addJSONCall(*object.Function)
	}
	for _, nested := range object.ToolCalls {
		isCall = r.addJSONCall(nested)
		if !isCall {
			return false
		}
	}
	name, args := cmp.Or(object.Name, object.ToolName, object.Tool), cmp.Or(string(object.Arguments), string(object.Parameters), string(object.Args))
	if name == "" || args == "" || object.Description != nil {
		return isCall
	}
	if strings.HasPrefix(args, `"`) { // Chat Completions encodes the object in a string
		_ = json.Unmarshal([]byte(args), &args) // it is a valid string
	}
	r.calls = append(r.calls, &model.Call{Name: name, Args: args})
	return true
}
