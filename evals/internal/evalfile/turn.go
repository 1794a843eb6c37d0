package evalfile

import (
	"encoding/base64"
	"regexp"
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/script"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/textutil"
)

func (f *File) readTurn(o *object, first bool) *Turn {
	t := &Turn{
		Line: o.Position().Line, Input: f.readInput(o), Confirm: o.Get("confirm").Bool(),
		Cancel: o.Get("cancel").Bool(), Answer: readAnswer(o.Get("answer")), Expect: readExpect(o.Get("expect").Object()),
	}
	if t.Input == nil && (first || !slices.ContainsFunc([]string{"approve", "reject", "withdraw", "answer", "sign_in", "cancel"}, o.Has)) {
		o.Require("say")
	}
	if text, _ := o.Get("sign_in").Raw("true or decline"); text == "decline" {
		t.DeclinesSignIn = true
	} else {
		t.SignIn = o.Get("sign_in").Bool()
	}
	readNonEmptyList(o.Get("withdraw"))
	t.Withdraw = readCalls(o.Get("withdraw"), "after")
	t.readScript(o.Get("script"))
	f.readDecisions(o, t)
	if t.Confirm && !f.LiveWrites {
		o.RejectKey("confirm", "`confirm` writes to the application's own page, so it needs `live_writes: true`", "a stub needs no confirming")
	}
	return t
}

// readInput returns the message of the turn o, or nil.
func (f *File) readInput(o *object) *journal.Input {
	input := &journal.Input{Text: readText(o.Get("say")), Piped: readText(o.Get("piped")), Untrusted: o.Get("untrusted").Bool()}
	if v := o.Get("context"); len(v.Entries()) > 0 {
		input.PageContext = textutil.EncodeJSON(v.Data())
	}
	for _, item := range readNonEmptyList(o.Get("attach")) {
		input.Files = append(input.Files, f.readAttachment(item)...)
	}
	if o.Has("say") || o.Has("piped") || o.Has("attach") {
		return input
	}
	o.RejectKey("context", "`context` goes with `say`", "")
	o.RejectKey("untrusted", "`untrusted` goes with `say` or `piped`", "")
	return nil
}

// OnePixelGIF is a valid image, for a scenario that needs any file.
const OnePixelGIF = "GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"

// readAttachment reads a path, or a mapping with the file's content. It returns nothing after an error.
func (f *File) readAttachment(v value) []journal.File {
	if !v.IsObject() {
		files, err := engine.ReadFiles([]string{f.resolvePath(readText(v))})
		if err != nil {
			v.Fail(err.Error(), "the path is relative to this file's directory")
		}
		return files
	}
	o := v.Object()
	file := journal.File{Name: readText(o.Require("name")), MIME: readText(o.Get("mime")), Data: []byte(readText(o.Get("text")))}
	if encoded := o.Get("data"); encoded.IsPresent() == o.Has("text") {
		v.Fail("an attachment needs either `text` or `data`", "")
	} else if encoded.IsPresent() {
		var err error
		if file.Data, err = base64.StdEncoding.DecodeString(readText(encoded)); err != nil {
			encoded.Fail("`data` must be base64", "")
		}
	}
	return []journal.File{file}
}

func (f *File) readDecisions(o *object, t *Turn) {
	readNonEmptyList(o.Get("approve"))
	readNonEmptyList(o.Get("reject"))
	t.Approve, t.Reject = readCalls(o.Get("approve"), "after"), readCalls(o.Get("reject"), "after")
	t.Reason, t.Always = readText(o.Get("reason")), o.Get("always").Bool()
	if v := o.Get("approver"); v.IsPresent() {
		t.Approver = new(f.resolveUser(v))
	}
	if !o.Has("approve") {
		o.RejectKey("always", "`always` goes with `approve`", "")
	}
	if !o.Has("approve") && !o.Has("reject") {
		o.RejectKey("approver", "`approver` goes with `approve` or `reject`", "")
		o.RejectKey("reason", "`reason` goes with `approve` or `reject`", "")
	}
}

// readScript adds an item that has only `steer` to the SteeringBefore of the next reply.
func (t *Turn) readScript(v value) {
	if v.IsList() && len(v.List()) == 0 {
		t.Script = []Step{} // any request fails the scenario
		return
	}
	var steering []string
	for _, item := range readNonEmptyList(v) {
		o := item.Object()
		if o.Has("steer") && len(item.Entries()) == 1 {
			steering = append(steering, readSubstrings(o.Get("steer"))...)
			continue
		}
		step := t.readStep(o)
		step.SteeringBefore, steering = steering, nil
		t.Script = append(t.Script, step)
	}
	if steering != nil {
		v.Fail("the script ends with a `steer` that has no reply", "add the reply to that message")
	}
}

// ModelErrorCodes are the values of a scripted `error`.
var ModelErrorCodes = []string{
	string(model.Unavailable), string(model.RateLimited), string(model.Malformed), string(model.Unauthorized),
	string(model.Overflow), string(model.OutputLimit), string(model.Blocked), string(model.InvalidRequest),
}

func (t *Turn) readStep(o *object) (step Step) {
	step.Text, _ = o.Get("text").Raw("text")
	step.Reasoning, _ = o.Get("reasoning").Raw("text")
	step.Delay = o.Get("delay").Duration(0)
	step.SteeringDuring, step.Cancel = readSubstrings(o.Get("steer")), o.Get("cancel").Bool()
	step.Error = model.Kind(o.Get("error").OneOf(ModelErrorCodes...))
	for _, item := range readNonEmptyList(o.Get("calls")) {
		step.Calls = append(step.Calls, t.readCall(item.Object()))
	}
	switch {
	case step.Cancel || o.Has("error"):
		o.RejectKey("call", "a reply with `cancel` or `error` is incomplete, and has no call", "")
		o.RejectKey("calls", "a reply with `cancel` or `error` is incomplete, and has no calls", "")
	case o.Has("call") || o.Has("args"):
		o.RejectKey("calls", "a reply has `call` or `calls`, not both", "")
		step.Calls = []script.Call{t.readCall(o)}
	case !o.Has("calls"):
		o.Get("call") // registers the key, so that it is suggested for a misspelling
		o.Require("text")
	}
	return step
}

func (t *Turn) readCall(o *object) script.Call {
	called := readName(o.Require("call"))
	t.Called = append(t.Called, called)
	return script.Call{Tool: called.Text, Args: o.Get("args").Data()}
}

func readAnswer(v value) *tool.Answer {
	switch {
	case !v.IsPresent():
		return nil
	case v.IsObject():
		return &tool.Answer{Action: "accept", Content: []byte(textutil.EncodeJSON(v.Data()))}
	}
	return &tool.Answer{Action: v.OneOf("accept", "decline", "cancel")}
}

func readExpect(o *object) Expect {
	e := Expect{
		Status: o.Get("status").OneOf("completed", "waiting", "failed", "exhausted", "cancelled"), Error: readText(o.Get("error")),
		AnsweredBy: readName(o.Get("answered_by")),
		Contains:   readSubstrings(o.Get("contains")), Absent: readSubstrings(o.Get("absent")),
		Calls: readCalls(o.Get("calls"), "status"), Denied: readCalls(o.Get("denied"), "by"), Asked: readCalls(o.Get("asked"), "preview"),
		InOrder: o.Get("in_order").Bool(), NothingElse: o.Get("nothing_else").Bool(), Never: readNames(o.Get("never")),
		Offered: readNames(o.Get("offered")), NotOffered: readNames(o.Get("not_offered")),
		Shown: readSubstrings(o.Get("shown")), NotShown: readSubstrings(o.Get("not_shown")),
		Assert: readAssertions(o.Get("assert"), NewTurnVariables), Rubric: readText(o.Get("rubric")),
	}
	if cites := o.Get("cites"); cites.IsPresent() {
		e.Cites = append([]string{}, readTexts(cites)...)
	}
	e.Lines = map[string]int{}
	for _, entry := range o.Entries() {
		e.Lines[entry.Name] = entry.Key.Position().Line
	}
	if e.InOrder && len(e.Calls) < 2 {
		o.RejectKey("in_order", "`in_order` needs two or more `calls`", "")
	}
	for _, item := range readNonEmptyList(o.Get("regex")) {
		pattern, err := regexp.Compile(readText(item))
		if err != nil {
			item.Fail(err.Error(), "")
		}
		e.Regex = append(e.Regex, pattern)
	}
	if v := o.Get("json_schema"); v.IsPresent() {
		e.JSONSchema = policy.NewSchema(readSchema(v))
	}
	if v := o.Get("usage"); v.IsPresent() {
		usage := v.Object()
		e.Usage = map[string]float64{}
		for key := range NewTurnVariables()["usage"].(map[string]any) {
			if limit := usage.Get(key); limit.IsPresent() {
				e.Usage[key] = limit.NonNegativeFloat(0)
			}
		}
	}
	return e
}

// readCalls reads tool names, or mappings that may also have extraKey.
func readCalls(v value, extraKey string) []Call {
	if !v.IsPresent() {
		return nil
	}
	calls := []Call{}
	for _, item := range v.OneOrMany() {
		if !item.IsObject() {
			calls = append(calls, Call{Tool: readName(item), Times: AtLeastOnce})
			continue
		}
		o := item.Object()
		call := Call{Tool: readName(o.Require("tool")), Args: readArgsSubset(o.Get("args")), Times: readNonNegativeInt(o.Get("times"), AtLeastOnce)}
		switch extraKey {
		case "status":
			call.Status = o.Get(extraKey).OneOf("ok", "error", "unknown", "pending")
		case "after":
			call.After = readNonNegativeInt(o.Get(extraKey), 0)
		case "by":
			call.By = readName(o.Get(extraKey))
		case "preview":
			call.Preview = readText(o.Get(extraKey))
		}
		calls = append(calls, call)
	}
	return calls
}
