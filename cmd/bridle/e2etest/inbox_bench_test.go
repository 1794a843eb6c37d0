//go:build unix

package e2etest

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

const inboxSettings = `limits: {requests: 1000000, messages: 1000000}
auth:
  keys:
    - {key: the-requesters-key, user: {id: ana, workspaces: [acme]}}
    - {key: the-colleagues-key, user: {id: cole, workspaces: [acme]}}
    - {key: the-managers-key, user: {id: mia, roles: [manager], workspaces: [acme]}}
`

// BenchmarkInbox times an inbox through the binary, while more and more approvals of one workspace are pending.
func BenchmarkInbox(b *testing.B) { benchmarkInbox(b, func(*project) {}) }

func benchmarkInbox(b *testing.B, chooseStore func(*project)) {
	const callsPerRun = 10
	p := newProject(b)
	p.env = append(p.env, "BRIDLE_DATA="+filepath.Join(p.dir, ".data"))
	chooseStore(p)
	p.writeFile("settings.yaml", inboxSettings)
	p.writeFile("desk.script", "[{calls: ["+strings.Repeat("{call: s.pay},", callsPerRun)+"]}, {text: Done.}]")
	p.writeFile("desk.yaml", `model: script/desk.script
tools: {s: {http: {pay: {description: Pays., method: POST, url: "http://127.0.0.1:1"}}}}
approvals: [{tools: s.pay, by: '"manager" in approver.roles && approver.id != user.id'}]
`)
	server := p.newBridle("serve", "desk.yaml", "--config", "settings.yaml", "--listen", "127.0.0.1:0").startProcess()
	testutil.WaitUntil(b, "the server prints its address", func() bool { return strings.HasSuffix(server.stdout.String(), "\n") })
	_, url, _ := strings.Cut(strings.TrimSpace(server.stdout.String()), " at ")
	requester, pendingCount := servetest.Client{T: b, URL: url, Token: "the-requesters-key"}, 0
	for _, size := range []int{50, 5000} {
		var runID string
		for ; pendingCount < size; pendingCount += callsPerRun {
			runID = requester.StartRun("desk", "pay").ID
		}
		requester.WaitForStatus(runID, journal.Waiting)
		for _, viewer := range []string{"colleague", "manager"} {
			b.Run(fmt.Sprintf("%s/%d", viewer, size), func(b *testing.B) {
				var durations []time.Duration
				for b.Loop() {
					start := time.Now()
					requester.WithToken("the-"+viewer+"s-key").ExpectStatus(http.StatusOK, "GET /v1/approvals", "")
					durations = append(durations, time.Since(start))
				}
				slices.Sort(durations)
				b.ReportMetric(durations[len(durations)/2].Seconds()*1000, "median-ms")
			})
		}
	}
}
