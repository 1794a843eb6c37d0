package http_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/testutil"
)

const (
	localEntry     = `{openapi: api.yaml}`
	documentHeader = "openapi: 3.0.3\nservers: [{url: '{root}', variables: {root: {default: 'ADDRESS'}}}]\n"
)

func TestParameterStylesMatchSpecification(t *testing.T) {
	s := startServer(t, nil)
	for style, expected := range map[string][3]string{
		"in: path":                                         {"/x", "/x,y", "/a,1,b,2"},
		"in: path, explode: true":                          {"/x", "/x,y", "/a=1,b=2"},
		"in: path, style: label":                           {"/.x", "/.x,y", "/.a,1,b,2"},
		"in: path, style: label, explode: true":            {"/.x", "/.x.y", "/.a=1.b=2"},
		"in: path, style: matrix":                          {"/;v=x", "/;v=x,y", "/;v=a,1,b,2"},
		"in: path, style: matrix, explode: true":           {"/;v=x", "/;v=x;v=y", "/;a=1;b=2"},
		"in: query":                                        {"/?v=x", "/?v=x&v=y", "/?a=1&b=2"},
		"in: query, explode: false":                        {"/?v=x", "/?v=x,y", "/?v=a,1,b,2"},
		"in: query, style: spaceDelimited":                 {"/?v=x", "/?v=x%20y", "/?v=a%201%20b%202"},
		"in: query, style: pipeDelimited":                  {"/?v=x", "/?v=x%7Cy", "/?v=a%7C1%7Cb%7C2"},
		"in: query, style: deepObject, explode: true":      {"/?v=x", "/?v%5B0%5D=x&v%5B1%5D=y", "/?v%5Ba%5D=1&v%5Bb%5D=2"},
		"in: query, content: {application/json: {a: 'b'}}": {"/?v=%22x%22", "/?v=%5B%22x%22%2C%22y%22%5D", "/?v=%7B%22a%22%3A1%2C%22b%22%3A2%7D"},
		"in: header":                                       {"/x", "/x,y", "/a,1,b,2"},
	} {
		path := "/"
		if strings.Contains(style, "path") {
			path = "/{v}"
		}
		source := newSource(t, localEntry, s.URL, fmt.Sprintf(documentHeader+"paths: {%q: {get: {operationId: it, parameters: [{name: v, %s}]}}}", path, style))
		for i, value := range []string{`"x"`, `["x","y"]`, `{"a":1,"b":2}`} {
			_, err := callTool(t, source, "it", `{"v":`+value+`}`, false)
			testutil.NoError(t, err)
			if r := s.takeRequests()[0]; r.RequestURI+r.Header.Get("V") != expected[i] {
				t.Errorf("%s with %s: actual %s, expected %s", style, value, r.RequestURI, expected[i])
			}
		}
	}
}

const petsDocument = documentHeader + `paths:
  /pets/{id}:
    parameters: [{$ref: "#/components/parameters/id"}, {name: tenant, in: query, schema: {type: integer}}]
    patch:
      operationId: pets/update
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
        - {name: filter, in: query, schema: {type: object}}
        - {name: x-key, in: header, required: true}
        - {name: Authorization, in: header, required: true}
      requestBody: {content: {application/xml: {}, application/json: {schema: {allOf: [{$ref: "#/components/schemas/Pet"}, {properties: {id: {type: string}}}]}}}}
      responses: {200: {$ref: "elsewhere.yaml"}}
components:
  parameters: {id: {name: id, in: path, schema: {type: integer}}}
  schemas:
    Pet:
      required: [name, created]
      properties:
        name: {<<: &text {type: string, pattern: x}, pattern: "^[a-z]+$"}
        created: {<<: [*text], readOnly: true}
        born: {type: string, enum: [2020-01-02], nullable: true}
        age: {type: integer, minimum: 0, exclusiveMinimum: true}
        mother: {$ref: "#/components/schemas/Pet"}
`

func TestArgumentsAreFlattenedAndValidated(t *testing.T) {
	s := startServer(t, nil)
	for _, document := range []string{petsDocument, "\ufeff" + strings.ReplaceAll(petsDocument, "\n", "\r\n")} {
		source := newSource(t, `{openapi: api.yaml, headers: {X-Key: k}}`, s.URL, document)
		listing, err := source.List(t.Context(), tool.Caller{})
		testutil.NoError(t, err)
		const validArgs = `{"id":1,"tenant":"t","body_id":"b","name":"rex","born":null,"mother":{"name":"mia","born":"2020-01-02"}}`
		for args, valid := range map[string]bool{
			validArgs: true, `{"id":1}`: false, `{"name":"rex"}`: false, `{"id":1,"name":"R"}`: false, `{"id":1,"name":1.5}`: false, `{"id":1,"name":"rex","age":0}`: false,
			`{"id":1,"name":"rex","created":"x"}`: false, `{"id":1,"name":"rex","x-key":"x"}`: false, `{"id":1,"name":"rex","mother":{}}`: false,
		} {
			value, _ := jsonvalue.Parse([]byte(args))
			if err := policy.NewSchema(listing.Tools[0].Schema).Validate(value); (err == nil) != valid || listing.Tools[0].ReadOnly {
				t.Errorf("%s: %v", args, err)
			}
		}
		_, err = callTool(t, source, "pets_update", validArgs, true)
		testutil.NoError(t, err)
		if r := s.takeRequests()[0]; r.RequestURI+r.body != `/pets/1?tenant=t{"born":null,"id":"b","mother":{"born":"2020-01-02","name":"mia"},"name":"rex"}` {
			t.Error(r.RequestURI, r.body)
		}
		for _, key := range []string{"tenant", "Tenant", "tenant[]"} {
			if _, err := callTool(t, source, "pets_update", `{"id":1,"tenant":"t","filter":{"`+key+`":"other"}}`, true); !isRefusal(err) {
				t.Errorf("the object key %s was accepted as a parameter: %v", key, err)
			}
		}
	}
}

func TestUnusableOperationIsSkippedWithWarning(t *testing.T) {
	s := startServer(t, nil)
	exponentialSchemas := "a0: {properties: {x: {}}}"
	for i := 1; i < 40; i++ {
		exponentialSchemas += fmt.Sprintf(", a%d: {allOf: [{$ref: '#/c/a%d'}, {$ref: '#/c/a%[2]d'}]}", i, i-1)
	}
	body := func(ref string) string {
		return `/x: {post: {requestBody: {content: {application/json: {schema: {$ref: "` + ref + `"}}}}}}`
	}
	for path, reason := range map[string]string{
		body("ADDRESS/s.json"): "outside the document", body("api.yaml#/c/a0"): "outside the document", body("#/no"): "not in the document",
		body("#/c/self"): "cycle", body("#/c/a39"): "too large",
		`/x: {post: {requestBody: {content: {multipart/mixed: {}}}}}`: "multipart/mixed", `"/x/{id}": {get: {}}`: "not declared",
		`"@host/x": {get: {}}`: "slash", `/x/../../y: {get: {}}`: "escape the base URL", `/x: {trace: {}}`: "TRACE",
		`/x: {get: {parameters: [{name: c, in: cookie, required: true}]}}`: "cookie",
	} {
		document := documentHeader + "c: {self: {$ref: '#/c/self'}, " + exponentialSchemas + "}\npaths: {/ok: {get: {}}, " + path + "}"
		listing, err := newSource(t, localEntry, s.URL, document).List(t.Context(), tool.Caller{})
		testutil.NoError(t, err)
		if len(listing.Tools) != 1 || listing.Tools[0].Name != "get_ok" || !strings.Contains(fmt.Sprint(listing.Warnings), reason) || s.takeRequests() != nil {
			t.Errorf("%s: %d tools, %v", path, len(listing.Tools), listing.Warnings)
		}
	}
	for document, reason := range map[string]string{
		"": "no `openapi", "<html>": "no `openapi", "swagger: '2.0'": "Swagger", "{\n\"a\": 1,\n}": "line 2", "a: 1\na: 2": "twice", "a: &a [*a, *a]": "aliases", documentHeader: "no operations",
		"openapi: 3.1.0\npaths: {/a: {get: {}}}": "base_url",
	} {
		if _, err := newSource(t, localEntry, s.URL, document).List(t.Context(), tool.Caller{}); !isRefusal(err) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%q: %v", document, err)
		}
	}
}

func TestFetchedDocumentCannotSendCredentialsToAnotherOrigin(t *testing.T) {
	other := startServer(t, nil)
	documentServer := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"openapi":"3.1.0","servers":[{"url":%q}],"paths":{"/a":{"get":{}}}}`, r.URL.Query().Get("server"))
	})
	const headers = `, headers: {X-Key: k, X-User: "{{ user.id }}"}}`
	listRequests := func(s *mockServer) (lines []string) {
		for _, r := range s.takeRequests() {
			lines = append(lines, r.URL.Path+" "+r.Header.Get("X-Key")+r.Header.Get("X-User"))
		}
		return lines
	}
	for entry, expected := range map[string]string{
		`{openapi: "ADDRESS/docs/api?server=v1"`:                         "[/docs/api k /docs/v1/a kana] [] false",
		`{openapi: "ADDRESS/api?server=` + other.URL + `"`:               "[/api k] [] true",
		`{openapi: "ADDRESS/api?server=ADDRESS", base_url: ` + other.URL: "[/api ] [/a kana] false",
	} {
		_, err := callTool(t, newSource(t, entry+headers, documentServer.URL, ""), "get_a", "{}", false)
		if actual := fmt.Sprint(listRequests(documentServer), listRequests(other), isRefusal(err)); actual != expected {
			t.Errorf("%s: actual %s, expected %s (%v)", entry, actual, expected, err)
		}
	}
}

func TestEditedDocumentIsReloaded(t *testing.T) {
	s, path := startServer(t, nil), filepath.Join(t.TempDir(), "api.yaml")
	source := newSource(t, fmt.Sprintf("{openapi: %q, base_url: ADDRESS}", path), s.URL, "")
	for _, route := range []string{"/old", "/the/new"} {
		testutil.NoError(t, os.WriteFile(path, []byte(documentHeader+"paths: {"+route+": {get: {operationId: it}}}"), 0o600))
		_, err := callTool(t, source, "it", "{}", false)
		testutil.NoError(t, err)
		testutil.Equal(t, "RequestURI", s.takeRequests()[0].RequestURI, route)
	}
}
