package http

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/http/openapi"
	"github.com/bridle/bridle/engine/tool/internal/web"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// operation is a tool, and the mapping from its arguments to a request.
type operation struct {
	tool.Tool
	method    string
	url       spec.Pattern
	params    []openapi.Param
	mediaType string // of the body; "" if there is none

	// These are set only for an `http` entry.
	declared spec.DeclaredTool
	headers  map[string]spec.Pattern
	body     any
}

func newEndpointOperation(e *spec.Endpoint) *operation {
	op := &operation{
		Name: e.Name, Description: e.Description, Schema: e.Schema(), OpenWorld: strings.Contains(e.URL.Origin(), spec.PlaceholderMarker),
		method: e.Method, url: e.URL, declared: e.DeclaredTool, headers: e.Headers, body: e.Body,
	}
	in := openapi.InQuery
	if e.Body == nil && slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, e.Method) {
		in = openapi.InBody
	}
	for _, name := range e.UnreferencedParams {
		op.params = append(op.params, openapi.Param{Arg: name, Name: name, In: in, Style: "form", Explode: true})
	}
	if pattern, _ := e.Body.(spec.Pattern); len(pattern) > 0 {
		op.mediaType = "text/plain; charset=utf-8"
	} else if e.Body != nil || in == openapi.InBody && len(e.UnreferencedParams) > 0 {
		op.mediaType = openapi.JSON
	}
	return op
}

// buildRequest builds the HTTP request for the JSON arguments in data.
func (op *operation) buildRequest(data []byte, files tool.Files, allowSlashes []string) (r web.Request, err error) {
	args, err := op.declared.ParseArguments(data)
	if err != nil {
		return r, err
	}
	r.Method = op.method
	if r.URL, err = op.buildURL(args, allowSlashes); err != nil {
		return r, err
	}
	if r.Header, err = op.buildHeader(args); err != nil || op.mediaType == "" {
		return r, err
	}
	var contentType string
	r.Body, contentType, err = op.encodeBody(args, files, cmp.Or(r.Header.Get("Content-Type"), op.mediaType))
	r.Header.Set("Content-Type", contentType)
	return r, err
}

func (op *operation) buildHeader(args map[string]any) (http.Header, error) {
	header := http.Header{"Accept": {"application/json, */*;q=0.8"}}
	for name, pattern := range op.headers {
		if value, ok := renderTemplate(pattern, args); ok {
			header.Set(name, formatValue(value))
		}
	}
	for _, p := range op.params {
		if p.In == openapi.InHeader && args[p.Arg] != nil {
			header.Set(p.Name, serializeParam(p, args[p.Arg], keepVerbatim))
		}
	}
	for name, values := range header {
		if err := web.CheckHeaderValue(name, values[0]); err != nil {
			return nil, err
		}
	}
	return header, nil
}

// encodeBody sends a file as a part of a multipart body, as the whole body, or else in base64.
func (op *operation) encodeBody(args map[string]any, files tool.Files, mediaType string) (data []byte, contentType string, err error) {
	body, hasBody := renderTemplate(op.body, args)
	if op.body == nil {
		body, hasBody = op.collectBody(args)
	}
	fields, isObject := body.(map[string]any)
	file, isFile := files.Find(body)
	isForm := strings.HasPrefix(mediaType, openapi.Form)
	switch {
	case !hasBody:
	case isObject && op.isMultipart(args, mediaType):
		data, mediaType = encodeMultipart(fields, files)
	case isFile && strings.Contains(mediaType, "*"):
		data, mediaType = file.Data, file.MIME
	case strings.Contains(mediaType, "json"):
		data, err = jsonvalue.Encode(files.ReplaceWithBase64(body))
	case isObject && isForm:
		var form string
		files.ReplaceWithBase64(fields)
		form, err = encodeForm(op.listFormParams(fields), fields, nil)
		data = []byte(form)
	case isForm || strings.HasPrefix(mediaType, openapi.Multipart):
		err = fmt.Errorf("a body of the type %s must be an object", mediaType)
	case isFile:
		data = file.Data
	default:
		data = []byte(formatValue(body))
	}
	return data, mediaType, err
}

// collectBody returns the body built from args, and whether there is one.
func (op *operation) collectBody(args map[string]any) (body any, isPresent bool) {
	fields := map[string]any{}
	for _, p := range op.params {
		value, isPresent := args[p.Arg]
		if p.In == openapi.WholeBody {
			return value, isPresent
		}
		if p.In == openapi.InBody && isPresent {
			fields[p.Name] = value
		}
	}
	return fields, true
}

// listFormParams returns a Param, with its style, for each field of a form body.
func (op *operation) listFormParams(fields map[string]any) (params []openapi.Param) {
	for _, p := range op.params {
		if p.In == openapi.InBody {
			p.Arg = p.Name
			params = append(params, p)
		}
	}
	if params == nil {
		for _, name := range sortedKeys(fields) {
			params = append(params, openapi.Param{Arg: name, Name: name, Style: "form", Explode: true})
		}
	}
	return params
}

// renderTemplate substitutes args into template. A string that is a single placeholder takes
// the argument's type. One that needs a missing argument is omitted, and ok is false.
func renderTemplate(template any, args map[string]any) (value any, ok bool) {
	switch template := template.(type) {
	case map[string]any:
		object := map[string]any{}
		for key, item := range template {
			if value, ok := renderTemplate(item, args); ok {
				object[key] = value
			}
		}
		return object, true
	case []any:
		list := []any{}
		for _, item := range template {
			if value, ok := renderTemplate(item, args); ok {
				list = append(list, value)
			}
		}
		return list, true
	case spec.Pattern:
		var b strings.Builder
		for _, piece := range template {
			value, ok = args[piece.Arg]
			if piece.Arg == "" {
				value = piece.Text
			} else if !ok || len(template) == 1 {
				return value, ok
			}
			b.WriteString(formatValue(value))
		}
		return b.String(), true
	}
	return template, true
}
