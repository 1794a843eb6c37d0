package server

import (
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func newReportsFixture(t *testing.T) fixture {
	keys := slices.Concat(apiKeyConfig.Keys, []auth.Key{newAPIKey("olga", "olga", "ops", "acme"), newAPIKey("otto", "otto", "ops", "globex")})
	return newFixture(t, &auth.Config{Keys: keys}, Options{Operators: Operators{Role: "ops"}})
}

func TestReportsShowOnlyTheOperatorsWorkspaces(t *testing.T) {
	f := newReportsFixture(t)
	emma := f.WithToken("emma")
	run := emma.WaitForStatus(emma.StartRun("talk", "=1+1").ID, journal.Completed)
	emma.Do("POST /v1/runs/"+run.ID+"/feedback", `{"rating":"down"}`)
	commit := journal.Commit{Head: journal.Head{ID: "conv_variant"}, Events: [][]byte{nil}, Audit: []journal.AuditRecord{{
		Kind: journal.AuditRun, ID: "run_variant_1", Created: run.CreatedAt, Updated: run.CreatedAt, Status: "failed", Agent: "talk", Workspace: "acme", Variant: "short",
	}}}
	testutil.NoError(t, f.server.Env.Engine.Vault().(journal.Store).Append(t.Context(), commit))
	for route, expected := range map[string]string{
		"runs?feedback=down": run.ID, "runs?workspace=acme&user=emma": run.ID, "overview?workspace=acme": `"down":1`, "variants?workspace=acme": `"short"`,
		"spending?format=csv&by=user&status=completed": "emma", "audit?format=csv&feedback=down": ",'=1+1,",
	} {
		route = "GET /v1/operator/" + route
		testutil.Contains(t, route, f.WithToken("olga").ExpectStatus(200, route, "").Body, expected)
		if body := f.WithToken("otto").ExpectStatus(200, route, "").Body; strings.Contains(body, expected) || strings.Contains(body, "talk") {
			t.Errorf("%s shows another workspace: %s", route, body)
		}
		emma.ExpectStatus(403, route, "")
	}
	if body := f.WithToken("olga").ExpectStatus(200, "GET /v1/operator/audit?format=csv&feedback=up", "").Body; strings.Contains(body, run.ID) {
		t.Errorf("the export ignores the filter: %s", body)
	}
}

func TestReportsNameAnInvalidParameter(t *testing.T) {
	olga := newReportsFixture(t).WithToken("olga")
	for route, expected := range map[string]string{
		"runs?status=done": "status: ", "runs?limit=201": "limit", "runs?limit=0": "limit", "runs?sort=oldest": "sort: ", "runs?cursor=x": "cursor",
		"overview?abandoned=yes": "abandoned: ", "variants?since=soon": "since: ", "spending?sort=name": "sort: ", "audit?format=xlsx": "format",
	} {
		testutil.Contains(t, route, olga.ExpectStatus(400, "GET /v1/operator/"+route, "").Body, expected)
	}
}
