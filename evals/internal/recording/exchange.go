package recording

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/textutil"
)

// exchange is a request to a model or a tool, and its response.
type exchange struct {
	// A model request is the first PrefixLines lines of the previous one, then Request.
	PrefixLines int    `yaml:"kept_lines,omitempty"`
	Request     string `yaml:"request,omitempty"`
	Summary     bool   `yaml:"summary,omitempty"` // a request for a summary, which has no Request
	Reply       []part `yaml:"reply,omitempty"`
	Truncated   bool   `yaml:"cut,omitempty"`
	Usage       *usage `yaml:"usage,omitempty,flow"`

	Tool   string  `yaml:"tool,omitempty"`
	Args   string  `yaml:"args,omitempty"`
	Result *result `yaml:"result,omitempty"`

	Failure failure `yaml:"failure,omitempty"`

	fullRequest   string       // to a model or a tool
	raw           *tool.Result // the result before redaction
	calledByModel bool         // if so, only the tool's own `hide` applies
	consumed      bool
}

type usage struct {
	Input      int `yaml:"input"`
	CacheRead  int `yaml:"cache_read,omitempty"`
	CacheWrite int `yaml:"cache_write,omitempty"`
	Output     int `yaml:"output"`
}

type part struct {
	Text      string `yaml:"text,omitempty"`
	Reasoning string `yaml:"reasoning,omitempty"`
	Call      string `yaml:"call,omitempty"`
	Args      string `yaml:"args,omitempty"`
}

type result struct {
	Texts      []string    `yaml:"texts,omitempty"`
	Structured string      `yaml:"structured,omitempty"` // sameAsText, or JSON
	Images     [][2]string `yaml:"images,omitempty"`     // type and base64
	Failed     bool        `yaml:"failed,omitempty"`
	Citable    bool        `yaml:"citable,omitempty"`
	Unfinished bool        `yaml:"unfinished,omitempty"`
	Questions  []question  `yaml:"questions,omitempty"`
}

const sameAsText = "as the text"

type question struct {
	Key     string `yaml:"key"`
	Message string `yaml:"message"`
	Schema  string `yaml:"schema,omitempty"`
	URL     string `yaml:"url,omitempty"`
}

type failure struct {
	Message   string `yaml:"message"`
	Kind      string `yaml:"kind,omitempty"` // set for a model error
	NotSent   bool   `yaml:"not_sent,omitempty"`
	Permanent bool   `yaml:"permanent,omitempty"`
	SignIn    bool   `yaml:"sign_in,omitempty"`
}

func newFailure(err error) failure {
	if err == nil {
		return failure{}
	}
	if e, ok := errors.AsType[*model.Error](err); ok {
		return failure{Message: e.Message, Kind: string(e.Kind)}
	}
	f := tool.ClassifyError(err)
	return failure{Message: err.Error(), NotSent: f.Delivery == tool.NotSent, Permanent: f.Permanent, SignIn: errors.Is(err, tool.ErrSignIn)}
}

func (f failure) toToolError() error {
	if f == (failure{}) {
		return nil
	}
	err := &tool.Failure{Permanent: f.Permanent, Err: errors.New(f.Message)}
	if f.NotSent {
		err.Delivery = tool.NotSent
	}
	if f.SignIn {
		err.Err = tool.ErrSignIn
	}
	return err
}

// renderArgs formats the arguments of call, replacing its op.id, which differs in every run.
func renderArgs(call tool.Call) string {
	args := string(call.Args)
	if call.OpID != "" {
		args = strings.ReplaceAll(args, call.OpID, "[op.id]")
	}
	if len(call.Answers) > 0 {
		args += " answering " + textutil.EncodeJSON(call.Answers)
	}
	return args
}

func (e *exchange) toReply() (*model.Reply, error) {
	if e.Failure != (failure{}) {
		return nil, &model.Error{Kind: model.Kind(e.Failure.Kind), Message: e.Failure.Message, SkipsDelay: true}
	}
	reply := &model.Reply{Truncated: e.Truncated, Usage: (*model.Usage)(e.Usage)}
	for _, p := range e.Reply {
		replayed := model.Part{Text: p.Text, Reasoning: p.Reasoning}
		if p.Call != "" || p.Args != "" {
			replayed.Call = &model.Call{Name: p.Call, Args: p.Args}
		}
		reply.Parts = append(reply.Parts, replayed)
	}
	return reply, nil
}

func newResult(r *tool.Result) *result {
	recorded := &result{Texts: r.Texts, Structured: string(r.Structured), Failed: r.Failed, Citable: r.Citable, Unfinished: r.Unfinished != nil}
	if len(r.Texts) == 1 && r.Texts[0] == recorded.Structured && recorded.Structured != "" {
		recorded.Structured = sameAsText
	}
	for _, image := range r.Images {
		recorded.Images = append(recorded.Images, [2]string{image.MIME, base64.StdEncoding.EncodeToString(image.Data)})
	}
	if r.Unfinished != nil {
		for _, q := range r.Unfinished.Questions {
			recorded.Questions = append(recorded.Questions, question{q.Key, q.Message, string(q.Schema), q.URL})
		}
	}
	return recorded
}

func (r *result) toToolResult() (*tool.Result, error) {
	replayed := &tool.Result{Texts: r.Texts, Structured: toBytesOrNil(r.Structured), Failed: r.Failed, Citable: r.Citable}
	if r.Structured == sameAsText {
		replayed.Structured = []byte(strings.Join(r.Texts, ""))
	}
	for _, image := range r.Images {
		data, err := base64.StdEncoding.DecodeString(image[1])
		if err != nil {
			return nil, err
		}
		replayed.Images = append(replayed.Images, model.Image{MIME: image[0], Data: data})
	}
	if r.Unfinished {
		replayed.Unfinished = &tool.Unfinished{State: "recorded"}
		for _, q := range r.Questions {
			replayed.Unfinished.Questions = append(replayed.Unfinished.Questions, tool.Question{Key: q.Key, Message: q.Message, Schema: toBytesOrNil(q.Schema), URL: q.URL})
		}
	}
	return replayed, nil
}

func toBytesOrNil(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}
