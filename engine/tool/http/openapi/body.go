package openapi

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// The media types of JSON and form bodies.
const (
	JSON = "application/json"
	Form = "application/x-www-form-urlencoded"
)

// addBody adds an argument for each field of the request body, so that binds and guards
// can address them. A body with no named fields becomes the single argument `body`.
func (b *operationBuilder) addBody(value any) error {
	node, err := b.resolveRef(value)
	content := castOrZero[object](node["content"])
	if err != nil || len(content) == 0 || b.Method == http.MethodGet || b.Method == http.MethodHead {
		return err
	}
	mediaType := selectMediaType(sortedKeys(content))
	media := castOrZero[object](content[mediaType])
	if mediaType == "" || mediaType == "*/*" && b.convertFileSchema(media["schema"], 0) != nil {
		return b.addBinaryBody(node, sortedKeys(content))
	}
	b.MediaType = mediaType
	if strings.Contains(mediaType, "*") {
		b.MediaType = JSON
	}
	found := bodyFields{schemas: map[string][]any{}}
	if err := b.collectFields(&found, media["schema"], true, 0); err != nil {
		return err
	}
	if found.allowsNonObject || len(found.schemas) == 0 && !found.isClosed {
		return b.addArgument(Param{Name: "body", In: WholeBody}, media["schema"], castOrZero[string](node["description"]), node["required"] == true)
	}
	for _, name := range sortedKeys(found.schemas) {
		p, schema := Param{Name: name, In: InBody}, found.schemas[name][0]
		if len(found.schemas[name]) > 1 {
			schema = object{"anyOf": found.schemas[name]}
		}
		p.setStyle(castOrZero[object](castOrZero[object](media["encoding"])[name]))
		if err := b.addArgument(p, schema, "", slices.Contains(found.required, any(name))); err != nil {
			return err
		}
	}
	// An operation that also accepts JSON is sent as multipart only if a call has a file.
	return b.addFileFields(castOrZero[object](content[Multipart]))
}

// addBinaryBody adds the argument `body`, a file that is sent as it is.
func (b *operationBuilder) addBinaryBody(node object, mediaTypes []string) error {
	if strings.HasPrefix(mediaTypes[0], "multipart/") {
		return fmt.Errorf("its body is %s; the only multipart type that is sent is %s", mediaTypes[0], Multipart)
	}
	b.MediaType = mediaTypes[0]
	if len(mediaTypes) > 1 && !slices.Contains(mediaTypes, "application/octet-stream") {
		b.MediaType = "*/*"
	} else if len(mediaTypes) > 1 {
		b.MediaType = "application/octet-stream"
	}
	description := strings.TrimSpace("Accepted types: " + strings.Join(mediaTypes, ", ") + ". " + castOrZero[string](node["description"]))
	return b.addFileArgument(Param{Name: "body", In: WholeBody}, newFileSchema(), description, node["required"] != false)
}

func selectMediaType(mediaTypes []string) string {
	findContaining := func(part string) string {
		if i := slices.IndexFunc(mediaTypes, func(t string) bool { return strings.Contains(t, part) }); i >= 0 {
			return mediaTypes[i]
		}
		return ""
	}
	if lines := findContaining("json"); strings.Contains(lines, "jsonl") || strings.Contains(lines, "json-seq") {
		mediaTypes = slices.DeleteFunc(mediaTypes, func(t string) bool { return t == lines })
	}
	return cmp.Or(findContaining(JSON), findContaining("+json"), findContaining(Form), findContaining(Multipart), findContaining("*/*"), findContaining("text/"))
}

// bodyFields is the union of the properties of every alternative of a schema.
type bodyFields struct {
	schemas         map[string][]any
	required        []any // by all alternatives
	isClosed        bool  // additionalProperties is false
	allowsNonObject bool  // it allows a type other than object
}

func (b *operationBuilder) collectFields(found *bodyFields, schema any, isAlwaysApplied bool, depth int) error {
	node, err := b.resolveRef(schema)
	if err := cmp.Or(err, b.countStep(depth)); err != nil {
		return err
	}
	typeName, hasType := node["type"].(string)
	found.allowsNonObject = found.allowsNonObject || hasType && typeName != "object" && typeName != "null"
	found.isClosed = found.isClosed || node["additionalProperties"] == false
	if isAlwaysApplied {
		found.required = append(found.required, castOrZero[[]any](node["required"])...)
	}
	for name, property := range castOrZero[object](node["properties"]) {
		if !b.isReadOnly(property) && !slices.ContainsFunc(found.schemas[name], func(s any) bool { return reflect.DeepEqual(s, property) }) {
			found.schemas[name] = append(found.schemas[name], property)
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range castOrZero[[]any](node[keyword]) {
			if err := b.collectFields(found, branch, isAlwaysApplied && keyword == "allOf", depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// isReadOnly reports whether property occurs only in responses.
func (d *document) isReadOnly(property any) bool {
	target, _ := d.resolveRef(property) // a bad reference is reported on conversion
	return castOrZero[object](property)["readOnly"] == true || target["readOnly"] == true
}
