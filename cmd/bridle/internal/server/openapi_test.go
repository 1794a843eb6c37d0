package server

import (
	"bytes"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/schemas"
)

var oidcConfig = &auth.Config{Keys: apiKeyConfig.Keys, OIDC: &auth.OIDC{Issuer: "unused", ClientID: "unused"}}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	f := newFixture(t, oidcConfig, Options{})
	var described []string
	for path, methods := range servetest.DecodeJSON[struct{ Paths map[string]map[string]any }](t, f.ExpectStatus(200, "GET /openapi.json", "").Body).Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(described)
	served := slices.Sorted(maps.Keys(f.server.Routes))
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("-served +described:\n%s", diff)
	}
}

var (
	compilerMu sync.Mutex
	// loadStrictSchema forbids undescribed fields, which the published one allows so that the API may grow.
	loadStrictSchema = sync.OnceValue(func() *jsonschema.Compiler {
		strict := strings.ReplaceAll(schemas.OpenAPI, `"properties":`, `"unevaluatedProperties": false, "properties":`)
		document := testutil.Must(jsonschema.UnmarshalJSON(strings.NewReader(strict)))
		inlineBaseSchemas(document.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any))
		compiler := jsonschema.NewCompiler()
		if err := compiler.AddResource("urn:api", document); err != nil {
			panic(err)
		}
		return compiler
	})
	eventLines = regexp.MustCompile(`event: (.*)\ndata: (.*)\n`)
)

// inlineBaseSchemas copies the schemas that allOf names, since a strict base would reject the fields that its extension adds.
func inlineBaseSchemas(schemasByName map[string]any) {
	for _, value := range schemasByName {
		schema := value.(map[string]any)
		references, _ := schema["allOf"].([]any)
		for _, reference := range references {
			base := schemasByName[strings.TrimPrefix(reference.(map[string]any)["$ref"].(string), "#/components/schemas/")].(map[string]any)
			maps.Copy(schema["properties"].(map[string]any), base["properties"].(map[string]any))
			schema["required"] = slices.Concat(schema["required"].([]any), base["required"].([]any))
		}
		delete(schema, "allOf")
	}
}

type recorder struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (int, error) {
	if len(data) < 32<<10 {
		r.body.Write(data)
	}
	return r.ResponseWriter.Write(data)
}

func (r *recorder) validateResponse(t *testing.T, route string) {
	method, path, _ := strings.Cut(route, " ")
	switch contentType := r.Header().Get("Content-Type"); {
	case contentType == "application/problem+json":
		validateSchema(t, "components/schemas/Problem", r.body.String())
	case contentType == "application/json" && r.status >= http.StatusBadRequest:
		validateSchema(t, "components/schemas/OpenAIError", r.body.String())
	case contentType == "application/json" && r.status != 0 && r.body.Len() > 0:
		path = url.PathEscape(strings.ReplaceAll(path, "/", "~1"))
		validateSchema(t, "paths/"+path+"/"+strings.ToLower(method)+"/responses/"+strconv.Itoa(r.status)+"/content/application~1json/schema", r.body.String())
	case contentType == "text/event-stream":
		for _, ev := range eventLines.FindAllStringSubmatch(r.body.String(), -1) {
			validateSchema(t, "components/schemas/EventData/properties/"+ev[1], ev[2])
		}
	}
}

func validateSchema(t *testing.T, pointer, body string) {
	compilerMu.Lock()
	defer compilerMu.Unlock()
	schema, err := loadStrictSchema().Compile("urn:api#/" + pointer)
	if err == nil {
		err = schema.Validate(testutil.Must(jsonschema.UnmarshalJSON(strings.NewReader(body))))
	}
	if err != nil {
		t.Errorf("%v\n%s", err, body)
	}
}
