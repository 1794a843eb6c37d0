package constrained_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/schemacheck"
	"github.com/bridle/bridle/internal/testutil"
)

// groundValue returns the arguments that remain of {name: value}, or questionText. The server reports probability for value, unless that is 0.
func groundValue(t *testing.T, message, name, schema string, isRequired bool, value string, probability float64) string {
	t.Helper()
	tool := newTool("save", "Save it.", true, `"`+name+`":`+schema+`,"kind":{"const":"k"}`, map[bool]string{true: name, false: "kind"}[isRequired])
	start, end := `{"name": "save", "arguments": {"`+name+`": `, map[bool]string{true: "}}", false: `, "kind": "k"}}`}[isRequired]
	call := newTextReply(start + value + end)
	if probability > 0 {
		call.Tokens = []model.Token{{Text: start, Logprob: -9}, {Text: value, Logprob: math.Log(probability)}, {Text: end, Logprob: -9}}
	}
	m := newCallingModel(call)
	return strings.NewReplacer("save ", "", `"kind":"k",`, "", `,"kind":"k"`, "", `"kind":"k"`, "").Replace(runStep(t, m, newRequest([]*model.Tool{tool}, "user: "+message)))
}

func TestValuesNeedASource(t *testing.T) {
	const (
		integer, text, boolean = `{"type":"integer"}`, `{"type":"string"}`, `{"type":"boolean"}`
		dateTime               = `{"type":"string","description":"Such as 2031-05-06T10:00:00Z"}`
		speed                  = `{"enum":["slow","express"]}`
	)
	for _, c := range []struct {
		message, name, schema, value string
		probability                  float64
		hasSource                    bool
	}{
		{"order 71.", "id", integer, "71", 0, true},
		{"order twelve", "orderId", integer, "12", 0, true},
		{"order 712", "id", integer, "71", 0.99, false},
		{"the blue one", "id", integer, "1", 0.99, false},
		{"on 2031-05-12 at 12:30", "id", integer, "12", 0.99, false},
		{"any order", "id", integer, "9", 0.99, false}, // today is the 9th
		{"ticket AB-7", "ticket_id", text, `"AB-7"`, 0, true},
		{"mail ana@example.com", "to", text, `"ana@example.com"`, 0, true},
		{"mail ana at example", "to", text, `"ana@example.com"`, 0.99, false},
		{"pay $1.2M", "amount", integer, "1200000", 0, true},
		{"pay 120,000", "amount", integer, "120000", 0, true},
		{"pay 31 to them", "amount", integer, "100000", 0.5, false},
		{"half an hour", "minutes", integer, "30", 0, true},
		{"3 hours", "minutes", integer, "180", 0, true},
		{"a rate of 3%", "rate", `{"type":"number"}`, "0.03", 0, true},
		{"May 6, 2031 at 10", "starts_at", dateTime, `"2031-05-06T10:00:00Z"`, 0, true},
		{"tomorrow at 3pm", "starts_at", dateTime, `"2027-01-10T15:00:00Z"`, 0, true},
		{"for tomorrow", "starts_at", dateTime, `"2027-01-10T15:00:00Z"`, 0.3, false},
		{"meet the customer 10", "starts_at", dateTime, `"2031-05-06T10:00:00Z"`, 0.99, false},
		{"meet the customer 20", "starts_at", dateTime, `"2027-01-09T09:00:00Z"`, 0.3, false},
		{"on 6 May 2031", "starts_at", dateTime, `"2027-01-06T00:00:00Z"`, 0.99, false},
		{"on 2031.5.6", "starts_at", dateTime, `"2031-05-06"`, 0, true},
		{"the usual price", "amount", integer, "100", 0.99, false},
		{"the social security number", "column", text, `"ssn"`, 0, true},
		{"the hello text", "file", text, `"/home/me/hello.txt"`, 0.05, false},
		{"a 3-star room", "stars", `{"enum":["2","3"]}`, `"3"`, 0.1, true},
		{"at top speed", "speed", speed, `"express"`, 0.6, true},
		{"bitte fünf Stück", "amount", integer, "5", 0.6, true},
		{"我想在北京买", "city", text, `"Beijing"`, 0.6, true},
		{"par avion, s'il vous plaît", "speed", speed, `"express"`, 0, true},
		{"mit Luftpost", "method_id", `{"type":"integer","description":"The method: 1 for ship, 2 for airmail"}`, "2", 0.6, true},
		{"bitte die Bestellung", "id", integer, "12", 0.99, false},
		{"in new york", "state", text, `"NY"`, 0, true},
		{"save the path", "path", text, `"path_to_save"`, 0.5, false},
		{"to somewhere", "path", text, `"/one/very/long/and/invented/directory"`, 0.5, false},
		{"in Paris", "city", text, `"Paris, France"`, 0, true},
		{"我想在北京买", "city", text, `"北京"`, 0, true},
		{"save it in Canadian dollars", "currency", text, `"CAD"`, 0.9, true},
		{"to somewhere", "city", text, `"New York"`, 0.4, false},
		{"to somewhere", "city", `{"type":"string","description":"Such as Oslo"}`, `"Oslo"`, 0.99, false},
		{"somewhere", "city", text, `""`, 0.99, false},
		{"by express mail", "speed", speed, `"express"`, 0.1, true},
		{"as you like", "speed", speed, `"express"`, 0.4, false},
		{"wie immer", "speed", speed, `"express"`, 0.05, false},
		{"ein Termin mit Kunde 24", "starts_at", dateTime, `"2031-05-06T10:00:00Z"`, 0.99, false},
		{"flag 24 as done", "starts_at", dateTime, `"2027-01-09T09:00:00Z"`, 0.6, false},
		{"by airmail", "method_id", `{"type":"integer","description":"The method: 1 for ship, 2 for airmail"}`, "2", 0, true},
		{"as a gift", "is_gift", boolean, "true", 0.1, true},
		{"as you like", "is_gift", boolean, "true", 0.4, false},
		{"orders 3 and 4", "order_ids", `{"type":"array","items":{"type":"integer"}}`, "[3,4]", 0, true},
		{"my orders", "order_ids", `{"type":"array","items":{"type":"integer"}}`, "[3,4]", 0, false},
		{"customer 5", "owner", `{"properties":{"id":{"type":"integer"}},"required":["id"]}`, `{"id":5}`, 0, true},
		{"a customer", "owner", `{"anyOf":[{"properties":{"id":{"type":"integer"}},"required":["id"]},{"type":"null"}]}`, `{"id":5}`, 0, false},
	} {
		for isRequired, expected := range map[bool]string{true: questionText, false: "{}"} {
			if c.hasSource {
				expected = `{"` + c.name + `":` + c.value + `}`
			}
			actual := groundValue(t, c.message, c.name, c.schema, isRequired, c.value, c.probability)
			testutil.Equal(t, fmt.Sprintf("%s for %q (required: %v)", c.value, c.message, isRequired), actual, expected)
		}
	}
}

func TestIdentifierPassesOnlyIfTheUserGaveIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		given, proposed := random.IntN(30), random.IntN(30)
		message := fmt.Sprintf([]string{"order %d", "#%d, please", "(%d)", "%d.", "for 2031-05-06 10:15, number %d"}[random.IntN(5)], given)
		actual := groundValue(t, message, "id", `{"type":"integer"}`, true, fmt.Sprint(proposed), 1)
		testutil.Equal(t, fmt.Sprintf("%d passes for %q", proposed, message), actual != questionText, proposed == given)
	}
}

// requestArguments returns the request for the arguments of a tool with schema.
func requestArguments(t *testing.T, schema, message string) model.Request {
	m := newCallingModel(newCallReply("save", "{}"))
	runStep(t, m, newRequest([]*model.Tool{{Name: "save", Schema: []byte(schema)}}, "user: "+message))
	return m.requests[1]
}

func TestGrammarKeepsOrderAndOmitsBoundsAndUnmentionedOptions(t *testing.T) {
	req := requestArguments(t, `{"type":"object","required":["to","amount"],"$defs":{"day":{"type":"string","format":"date"}},"properties":{
		"note":{"type":"string","pattern":"\\w+","description":"Free text. Defaults to none."},"to":{"$ref":"#/$defs/day"},
		"amount":{"type":"integer","maximum":5},"urgent":{"type":"boolean"},"limit":{"type":"integer"},"size":{"enum":["small","large"]}}}`, "save the large parcel")
	testutil.Contains(t, "schema", string(req.Decoding.Schema), `"arguments":{"type":"object","properties":{"to":{"type":"string","format":"date"},`+
		`"amount":{"type":"integer"},"note":{"type":"string"},"size":{"enum":["small","large"]}},"required":["to","amount"],"additionalProperties":false}`)
	_, actual, _ := strings.Cut(renderPrompt(req), "Arguments:\n")
	testutil.Equal(t, "instruction", actual, "to (date)\namount (integer)\nnote (optional): Free text\nsize (small|large, optional)")
}

// generateSchema returns a random schema, which may be invalid, and a value that a lenient reading of it allows.
func generateSchema(random *rand.Rand, depth int) (schema, value string) {
	leaves := [][2]string{
		{`true`, `1`}, {`{}`, `"a"`}, {`{"type":"dict"}`, `{"a":1}`}, {`{"enum":[]}`, `2`}, {`{"const":null}`, `null`}, {`{"$ref":"#"}`, `{}`},
		{`{"$ref":"#/absent"}`, `[1]`}, {`{"type":["string","null"]}`, `null`}, {`{"type":"array"}`, `[]`}, {`{"type":"object"}`, `{"b":[]}`},
		{`{"type":"array","enum":["a"]}`, `["a"]`}, {`{"type":"number","description":7}`, `1.5`}, {`{"prefixItems":[{"type":"integer"}]}`, `[1]`},
	}
	if depth == 0 {
		leaf := leaves[random.IntN(len(leaves))]
		return leaf[0], leaf[1]
	}
	schema, value = generateSchema(random, depth-1)
	wrapper := [][2]string{
		{`{"type":"array","items":%s}`, `[%s]`}, {`{"properties":{"a\"b":%s},"required":["a\"b"]}`, `{"a\"b":%s}`},
		{`{"oneOf":[{"type":"null"},%s]}`, `%s`}, {`{"allOf":[%s]}`, `%s`},
	}[random.IntN(4)]
	return fmt.Sprintf(wrapper[0], schema), fmt.Sprintf(wrapper[1], value)
}

func TestGrammarAllowsWhatTheToolAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		schema, value := generateSchema(random, random.IntN(4))
		grammar := requestArguments(t, `{"type":"object","required":["x"],"properties":{"x":`+schema+`}}`, "go").Decoding.Schema
		testutil.NotContains(t, "grammar", string(grammar), "$ref", `:{}`, "oneOf", "allOf")
		compiled := testutil.Must(schemacheck.Compile(testutil.Must(jsonvalue.Parse(grammar)), false))
		if err := compiled.Validate(testutil.Must(jsonvalue.Parse([]byte(`{"name":"save","arguments":{"x":` + value + `}}`)))); err != nil {
			t.Fatalf("the grammar of %s rejects %s: %v", schema, value, err)
		}
	}
}
