package openapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/tool"
)

// Multipart is the media type of a form with files.
const Multipart = "multipart/form-data"

const fileDescription = "The reference of a file that the user attached, such as " + tool.AttachmentScheme + "1."

// convertFileSchema returns the schema of references that replaces schema, or nil if that is not a file or a list of files.
func (b *operationBuilder) convertFileSchema(schema any, depth int) object {
	node, err := b.resolveRef(schema)
	if cmp.Or(err, b.countStep(depth)) != nil { // it is reported on conversion
		return nil
	}
	if node["format"] == "binary" || node["type"] == "file" || node["contentMediaType"] != nil && node["contentEncoding"] == nil {
		return newFileSchema()
	}
	if items, isList := node["items"]; isList {
		if converted := b.convertFileSchema(items, depth+1); converted != nil {
			return object{"type": "array", "items": converted}
		}
	}
	for _, branch := range slices.Concat(castOrZero[[]any](node["allOf"]), castOrZero[[]any](node["anyOf"]), castOrZero[[]any](node["oneOf"])) {
		if converted := b.convertFileSchema(branch, depth+1); converted != nil {
			return converted
		}
	}
	return nil
}

func newFileSchema() object { return object{"type": "string", "pattern": tool.AttachmentPattern} }

// addFileArgument adds p as an argument with fileSchema, in place of one for the same field of a JSON or form body.
func (b *operationBuilder) addFileArgument(p Param, fileSchema object, description string, required bool) error {
	if i := slices.IndexFunc(b.Params, func(other Param) bool { return other.In == p.In && other.Name == p.Name }); i >= 0 {
		replacedArg := b.Params[i].Arg
		delete(b.properties, replacedArg)
		b.Params, b.required = slices.Delete(b.Params, i, i+1), slices.DeleteFunc(b.required, func(arg string) bool { return arg == replacedArg })
	}
	p.IsFile = true
	return b.addArgument(p, fileSchema, strings.TrimSpace(fileDescription+" "+description), required)
}

// addFileFields adds the fields of a multipart body that are files.
func (b *operationBuilder) addFileFields(media object) error {
	found := bodyFields{schemas: map[string][]any{}}
	if err := b.collectFields(&found, media["schema"], true, 0); err != nil {
		return err
	}
	for _, name := range sortedKeys(found.schemas) {
		fileSchema := b.convertFileSchema(object{"anyOf": found.schemas[name]}, 0)
		if fileSchema == nil {
			continue
		}
		description := castOrZero[string](castOrZero[object](found.schemas[name][0])["description"])
		if err := b.addFileArgument(Param{Name: name, In: InBody}, fileSchema, description, slices.Contains(found.required, any(name))); err != nil {
			return err
		}
	}
	return nil
}
