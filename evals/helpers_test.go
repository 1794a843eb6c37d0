package evals_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/report"
	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/internal/testutil"
)

// shopAgent needs variables that are never set, so it works only with stubs.
const shopAgent = `
model: {name: compatible/none, base_url: "${SHOP_TEST_MODEL_URL}", api_key: "${SHOP_TEST_KEY}"}
instructions: Sell tea.
tools:
  shop: {url: "${SHOP_TEST_URL}", headers: {Authorization: "Bearer ${SHOP_TEST_KEY}"}}
personas:
  clerk: {allow: shop.*, deny: shop.wipe}
guards:
  - {name: ceiling, tools: shop.refund, deny: args.amount > 500}
approvals:
  - {tools: shop.refund, auto: args.amount <= 50}
calls:
  shop.look: {hide: cost}
  shop.refund: {preview: "Refund {{ args.amount }}"}
`

const shopStubs = `
agent: agent.yaml
stubs:
  shop.look: {schema: {type: object}, result: {name: oolong, cost: 31337}}
  shop.wipe: {write: true}
  shop.refund:
    schema: {type: object, properties: {amount: {type: integer}}, required: [amount]}
    write: true
`

// writeFiles writes alternating names and contents to a temporary directory, and returns the first path.
func writeFiles(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		testutil.NoError(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600))
	}
	return filepath.Join(dir, files[0])
}

func writeShopEval(t testing.TB, rest string, more ...string) string {
	return writeFiles(t, append([]string{"a.eval.yaml", shopStubs + rest, "agent.yaml", shopAgent}, more...)...)
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testutil.NoError(t, err)
	return string(data)
}

func tryRunFile(t testing.TB, path string, opts evals.Options) (*evals.Report, error) {
	file, err := evalfile.Load(path)
	if err != nil {
		return nil, err
	}
	return evals.Run(t.Context(), []*evalfile.File{file}, opts)
}

func runFile(t testing.TB, path string, opts evals.Options) *evals.Report {
	t.Helper()
	r, err := tryRunFile(t, path, opts)
	testutil.NoError(t, err)
	return r
}

func assertPassed(t testing.TB, r *evals.Report) {
	t.Helper()
	for _, result := range r.Results {
		if result.Status == evals.Failed || result.Status == evals.Errored {
			t.Errorf("%s failed:\n%s", result.Name, report.FormatDetails(result))
		}
	}
}

// assertFailed checks that the first scenario failed at check, with texts in its details.
func assertFailed(t testing.TB, r *evals.Report, check string, texts ...string) {
	t.Helper()
	result := r.Results[0]
	if result.Status != evals.Failed && result.Status != evals.Errored || result.Attempts[0].Failures[0].Check != check {
		t.Fatalf("expected a failure of %s, actual status %s:\n%s", check, result.Status, report.FormatDetails(result))
	}
	testutil.Contains(t, "output", report.FormatDetails(result), texts...)
}

func startHiringServer(t testing.TB) (*app.App, *httptest.Server) {
	application := app.New(app.Options{ResumeDelay: time.Nanosecond})
	server := httptest.NewServer(application)
	t.Cleanup(server.Close)
	return application, server
}

// writeHiringEval writes an eval file for the hiring agent on a server.
func writeHiringEval(t testing.TB, url, rest string) string {
	return writeFiles(t, "a.eval.yaml", "agent: agent.yaml\nenv: {HIRING_URL: "+url+"}\n"+rest,
		"agent.yaml", readFile(t, "../examples/hiring/agent.yaml"), "script.yaml", readFile(t, "../examples/hiring/script.yaml"))
}
