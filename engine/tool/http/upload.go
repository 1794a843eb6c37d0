package http

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/http/openapi"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// isMultipart reports whether the request for args has a multipart body.
func (op *operation) isMultipart(args map[string]any, mediaType string) bool {
	return strings.HasPrefix(mediaType, openapi.Multipart) ||
		slices.ContainsFunc(op.params, func(p openapi.Param) bool { return p.IsFile && p.In == openapi.InBody && args[p.Arg] != nil })
}

// encodeMultipart writes one part for each field, or for each item of a list, and objects as JSON.
// Files come last, because servers that stream an upload need its other fields first.
func encodeMultipart(fields map[string]any, files tool.Files) (body []byte, contentType string) {
	var buffer bytes.Buffer
	writer := multipart.NewWriter(&buffer)
	writePart := func(disposition, mediaType string, content []byte) {
		header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
		if mediaType != "" {
			header.Set("Content-Type", mediaType)
		}
		part, _ := writer.CreatePart(header) // a bytes.Buffer never fails
		_, _ = part.Write(content)
	}
	for _, isFilePass := range []bool{false, true} {
		for _, name := range sortedKeys(fields) {
			values, isList := fields[name].([]any)
			if !isList {
				values = []any{fields[name]}
			}
			for _, value := range values {
				disposition := fmt.Sprintf(`form-data; name="%s"`, formNameEscaper.Replace(name))
				_, isObject := value.(map[string]any)
				switch file, isFile := files.Find(value); {
				case value == nil || isFile != isFilePass:
				case isFile:
					writePart(fmt.Sprintf(`%s; filename="%s"`, disposition, formNameEscaper.Replace(file.Name)), file.MIME, file.Data)
				case isObject:
					writePart(disposition, openapi.JSON, []byte(jsonvalue.EncodeToString(files.ReplaceWithBase64(value))))
				default:
					writePart(disposition, "", []byte(formatValue(value)))
				}
			}
		}
	}
	_ = writer.Close()
	return buffer.Bytes(), writer.FormDataContentType()
}

// formNameEscaper escapes a field's or a file's name as the HTML standard does.
var formNameEscaper = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A")
