package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/spec"
)

// Operation is one method of one path.
type Operation struct {
	Name, Description string
	Err               error // why it cannot be a tool, or nil

	Method    string
	Server    string // as declared; may be relative or empty
	Path      spec.Pattern
	Query     string // the part of the path after a `?`
	Params    []Param
	MediaType string // of the body; "" if there is none
	Schema    []byte // of the arguments

	fallbackName string // the name to use if the id is missing or not unique
}

// Param is the location of an argument in a request, and its serialization style.
type Param struct {
	Arg, Name string
	In        string
	Style     string
	Explode   bool
	IsFile    bool // its value is the reference of an attachment, or a list of them
}

// The locations of a Param.
const (
	InPath    = "path"
	InQuery   = "query"
	InHeader  = "header"
	InBody    = "body" // one field of it
	WholeBody = "whole"
)

// AsJSON is the Style of a parameter that has `content` instead of `schema`.
const AsJSON = "json"

// reservedHeaders are set by the protocol or by Bridle, or could change a request's meaning.
var reservedHeaders = []string{
	"Accept", "Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type", "Cookie", "Host", "Idempotency-Key",
	"Transfer-Encoding", "Upgrade", "X-HTTP-Method", "X-HTTP-Method-Override", "X-Method-Override",
}

// operationBuilder collects the arguments of one operation.
type operationBuilder struct {
	*document
	*Operation
	properties object
	required   []string
	refs       []string // that the properties use
}

func (d *document) buildOperation(method, path string, item, node object) *Operation {
	op := &Operation{
		Name: toIdentifier(castOrZero[string](node["operationId"])), fallbackName: toIdentifier(method + " " + path), Method: strings.ToUpper(method),
		Server: cmp.Or(getServerURL(node), getServerURL(item), getServerURL(d.root)),
	}
	summary, detail := strings.TrimSpace(castOrZero[string](node["summary"])), strings.TrimSpace(castOrZero[string](node["description"]))
	if strings.HasPrefix(detail, summary) {
		summary = ""
	}
	op.Description = cmp.Or(clip.Truncate(strings.TrimSpace(summary+"\n\n"+detail), 1000), op.Method+" "+path)
	d.stepCount = 0
	b := &operationBuilder{document: d, Operation: op, properties: object{}, required: []string{}}
	op.Err = b.addParameters(slices.Concat(castOrZero[[]any](node["parameters"]), castOrZero[[]any](item["parameters"])))
	if op.Err == nil {
		op.Err = cmp.Or(b.parsePath(path), b.addBody(node["requestBody"]), b.encodeSchema())
	}
	if method == "trace" {
		op.Err = errors.New("TRACE would echo the credentials")
	}
	return op
}

func getServerURL(node object) string {
	servers := castOrZero[[]any](node["servers"])
	if len(servers) == 0 {
		return ""
	}
	var pairs []string
	for name, variable := range castOrZero[object](castOrZero[object](servers[0])["variables"]) {
		pairs = append(pairs, "{"+name+"}", fmt.Sprint(castOrZero[object](variable)["default"]))
	}
	return strings.NewReplacer(pairs...).Replace(castOrZero[string](castOrZero[object](servers[0])["url"]))
}

// addParameters adds the parameters in list. The operation's come first, since they override its path's.
func (b *operationBuilder) addParameters(list []any) error {
	for _, in := range []string{InPath, InQuery, InHeader, "cookie"} { // on a name conflict, the earlier location keeps the name
		for _, entry := range list {
			node, err := b.resolveRef(entry)
			if err == nil && node["in"] == in {
				err = b.addParameter(Param{Name: castOrZero[string](node["name"]), In: in}, node)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *operationBuilder) addParameter(p Param, node object) error {
	hasSameName := func(name string) bool { return name == p.Name || p.In == InHeader && strings.EqualFold(name, p.Name) }
	required := node["required"] == true || p.In == InPath
	switch {
	case p.In == "cookie" && required && !slices.ContainsFunc(b.predefined.Headers, func(h string) bool { return strings.EqualFold(h, "Cookie") }):
		return fmt.Errorf("it needs the cookie %q; set Cookie under `headers`", p.Name)
	case p.In == "cookie", p.Name == "",
		p.In == InQuery && slices.Contains(b.predefined.Query, p.Name),
		p.In == InHeader && (!httpguts.ValidHeaderFieldName(p.Name) || slices.ContainsFunc(reservedHeaders, hasSameName) || slices.ContainsFunc(b.predefined.Headers, hasSameName)),
		slices.ContainsFunc(b.Params, func(other Param) bool { return other.In == p.In && hasSameName(other.Name) }):
		return nil
	}
	schema := node["schema"]
	p.setStyle(node)
	for mediaType, content := range castOrZero[object](node["content"]) { // it has one entry
		schema = castOrZero[object](content)["schema"]
		if strings.Contains(mediaType, "json") {
			p.Style, p.Explode = AsJSON, false
		}
	}
	return b.addArgument(p, schema, castOrZero[string](node["description"]), required)
}

func (p *Param) setStyle(node object) {
	p.Style = castOrZero[string](node["style"])
	if p.Style == "" && (p.In == InQuery || p.In == InBody) {
		p.Style = "form"
	}
	p.Explode = node["explode"] == true || node["explode"] == nil && p.Style == "form"
}

// addArgument adds an argument for p. On a name conflict, it prefixes the name with p.In.
func (b *operationBuilder) addArgument(p Param, schema any, description string, required bool) error {
	for p.Arg = p.Name; b.properties[p.Arg] != nil; {
		p.Arg = p.In + "_" + p.Arg
	}
	converted, err := b.convertArgument(schema, description)
	b.properties[p.Arg], b.Params = converted, append(b.Params, p)
	if required {
		b.required = append(b.required, p.Arg)
	}
	return err
}

// parsePath splits path at its parameters. It drops a fragment, which some documents
// use to give one path several operations.
func (b *operationBuilder) parsePath(path string) error {
	path, _, _ = strings.Cut(path, "#")
	path, b.Query, _ = strings.Cut(path, "?")
	if !strings.HasPrefix(path, "/") || strings.Contains(b.Query, "{") {
		return errors.New("its path does not begin with a slash, or has a parameter after a `?`")
	}
	if slices.Contains(strings.Split(strings.ReplaceAll(strings.ToLower(path), "%2e", "."), "/"), "..") {
		return errors.New("its path has a `..` segment, which could escape the base URL")
	}
	for path != "" {
		text, rest, found := strings.Cut(path, "{")
		b.Path = append(b.Path, spec.PatternPart{Text: (&url.URL{Path: unescapePath(text), RawPath: text}).EscapedPath()})
		if !found {
			break
		}
		var name string
		name, path, _ = strings.Cut(rest, "}")
		if !slices.ContainsFunc(b.Params, func(p Param) bool { return p.In == InPath && p.Name == name }) {
			return fmt.Errorf("its path parameter %q is not declared", name)
		}
		b.Path = append(b.Path, spec.PatternPart{Arg: name})
	}
	return nil
}

func unescapePath(text string) string {
	decoded, _ := url.PathUnescape(text)
	return cmp.Or(decoded, text)
}

// assignNames falls back to method and path for every operation with a duplicate id,
// so that no rule in the agent file silently matches another operation.
func assignNames(operations []*Operation) {
	for _, isLastPass := range []bool{false, true} {
		count := map[string]int{}
		for _, op := range operations {
			count[op.Name]++
		}
		for _, op := range operations {
			switch {
			case op.Name != "" && count[op.Name] == 1:
			case isLastPass:
				op.Err = errors.New("another operation has the same name; give each an operationId")
			default:
				op.Name = cmp.Or(op.fallbackName, op.Name)
			}
		}
	}
}

// toIdentifier joins the words of text with `_`.
func toIdentifier(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), "_")
}
