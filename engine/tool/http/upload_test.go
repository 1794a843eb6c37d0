package http_test

import (
	"io"
	"mime"
	"mime/multipart"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
)

const uploadDocument = documentHeader + `
components:
  schemas:
    Fields: {properties: {scan: {type: string, format: binary}, title: {type: string}}}
paths:
  /form:
    post:
      requestBody:
        content:
          multipart/form-data:
            schema:
              required: [files]
              properties: {files: {type: array, items: {type: string, format: binary}}, tags: {type: array}, meta: {type: object}, note: {}}
  /either:
    post:
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Fields'}}
          multipart/form-data: {schema: {$ref: '#/components/schemas/Fields'}}
  /binary: {post: {requestBody: {content: {application/octet-stream: {}}}}}
  /any: {post: {requestBody: {content: {"*/*": {schema: {type: string, format: binary}}}}}}
`

// formatBody returns the type and content of a request's body, or of each of its parts.
func formatBody(request recordedRequest) string {
	mediaType, params, _ := mime.ParseMediaType(request.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" {
		return mediaType + " " + request.body
	}
	var parts []string
	reader := multipart.NewReader(strings.NewReader(request.body), params["boundary"])
	for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
		parts = append(parts, strings.Join([]string{part.FormName(), part.FileName(), part.Header.Get("Content-Type"), string(testutil.Must(io.ReadAll(part)))}, ","))
	}
	return strings.Join(parts, " | ")
}

func TestAttachmentIsSentAsTheOperationDeclares(t *testing.T) {
	server := startServer(t, nil)
	source := newSource(t, localEntry, server.URL, uploadDocument)
	files := tool.Files{"attachment://1": {Name: `"Zoë".pdf`, MIME: "application/pdf", Data: []byte("%PDF")}}
	const filePart = `,%22Zoë%22.pdf,application/pdf,%PDF`
	for _, c := range []struct{ name, args, expected string }{
		{"post_form", `{"files":["attachment://1","attachment://1"],"tags":[1,2],"meta":{"a":1},"note":null}`,
			`meta,,application/json,{"a":1} | tags,,,1 | tags,,,2 | files` + filePart + ` | files` + filePart},
		{"post_either", `{"title":"T"}`, `application/json {"title":"T"}`},
		{"post_either", `{"title":"attachment://1"}`, `application/json {"title":"JVBERg=="}`},
		{"post_either", `{"title":"T","scan":"attachment://1"}`, `title,,,T | scan` + filePart},
		{"post_binary", `{"body":"attachment://1"}`, `application/octet-stream %PDF`},
		{"post_any", `{"body":"attachment://1"}`, `application/pdf %PDF`},
	} {
		_, err := source.Call(t.Context(), tool.Call{Name: c.name, Args: []byte(c.args), Files: files, Write: true})
		testutil.NoError(t, err)
		testutil.Equal(t, c.name+" "+c.args, formatBody(server.takeRequests()[0]), c.expected)
	}
	for _, listed := range testutil.Must(source.List(t.Context(), tool.Caller{})).Tools {
		testutil.Contains(t, listed.Name, string(listed.Schema), tool.AttachmentPattern)
	}
}
