package server

import (
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

func TestOperatorRoleIsScopedToWorkspacesUnlessAllWorkspaces(t *testing.T) {
	for name, allWorkspaces := range map[string]bool{"own": false, "all": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, &auth.Config{Keys: slices.Concat(apiKeyConfig.Keys, []auth.Key{
				newAPIKey("olga", "olga", "ops", "acme"), newAPIKey("otto", "otto", "ops", "globex"), {Key: "nowhere", User: spec.User{ID: "nia", Roles: []string{"ops"}}},
			})}, Options{Operators: Operators{Role: "ops", AllWorkspaces: allWorkspaces}})
			emma := f.WithToken("emma")
			run := emma.WaitForStatus(emma.StartRun("talk", "<script>alert(1)</script>").ID, journal.Completed)
			for _, route := range []string{"/v1/operator/audit", "/v1/operator/spending", "/v1/operator/runs", "/v1/operator/runs/" + run.ID} {
				for key, isVisible := range map[string]bool{"olga": true, "otto": allWorkspaces, "nowhere": allWorkspaces} {
					reply, status := f.WithToken(key).Do("GET "+route, ""), 200
					if !isVisible && strings.Contains(route, run.ID) {
						status = 404
					}
					if reply.Status != status || strings.Contains(reply.Body, "emma") != isVisible {
						t.Errorf("%s as %s: %d %s", route, key, reply.Status, reply.Body)
					}
				}
			}
			f.WithToken("olga").ExpectStatus(403, "GET /v1/operator/backup", "")
			f.WithToken("olga").ExpectStatus(403, "POST /v1/operator/erase", `{"user":"emma"}`)
			f.WithToken("olga").ExpectStatus(400, "GET /v1/operator/audit?since=soon", "")
		})
	}
}
