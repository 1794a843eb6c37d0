//go:build real && unix

package serve

import (
	"crypto/rand"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

func newSchema(t *testing.T) string {
	return realtest.PostgresURL(t) + "&search_path=t_" + strings.ToLower(rand.Text())
}

// writeClusterSettings writes the settings of a cluster.
func (s binaryFixture) writeClusterSettings(url, more string) string {
	return s.WriteFile(s.t, ".settings", "store: '"+url+"'\nkey: "+journal.NewKey()+"\n"+more)
}

func (s binaryFixture) startNode(settings string, agents ...string) serverProcess {
	s.t.Helper()
	p := s.startServer(append([]string{"serve", "--config", settings, "--data", s.t.TempDir()}, agents...)...)
	s.t.Cleanup(func() {
		if log := p.readLog(); s.t.Failed() {
			s.t.Log(log[max(0, len(log)-2000):])
		}
	})
	return p
}

func joinTextDeltas(t *testing.T, events []servetest.Event) (text string) {
	for _, ev := range events {
		if event.Type(ev.Type) == event.TextDelta {
			text += servetest.DecodeJSON[event.DeltaData](t, ev.Data).Text
		}
	}
	return text
}

func TestRealAReaderOnAnotherNodeGetsTheWholeReplyLive(t *testing.T) {
	s := newBinaryFixture(t)
	settings := s.writeClusterSettings(newSchema(t), "")
	a, b := s.startNode(settings, "talk.yaml"), s.startNode(settings, "talk.yaml")
	message := "hold " + strings.Repeat("é", 20_000)
	run := a.StartRun("talk", message)
	a.OpenEvents(run.ID).ReadUntil(string(event.TextDelta))

	late := b.OpenEvents(run.ID)
	events := late.ReadUntil(string(event.TextDelta)) // while the model is held
	s.ReleaseModel()
	if actual := joinTextDeltas(t, append(events, late.ReadUntil("run.finished")...)); actual != "You said "+message {
		t.Errorf("the reader got %d bytes: %.40q", len(actual), actual)
	}

	next := b.ExpectStatus(http.StatusAccepted, "POST /v1/conversations/"+run.Conversation+"/runs", `{"input":"again"}`)
	a.WaitForStatus(servetest.DecodeJSON[engine.Run](t, next.Body).ID, journal.Completed)
	b.ExpectStatus(http.StatusNoContent, "DELETE /v1/conversations/"+run.Conversation, "")
	a.ExpectStatus(http.StatusNotFound, "GET /v1/runs/"+run.ID, "")
}

func TestRealRateLimitsHoldAcrossNodes(t *testing.T) {
	s, key := newBinaryFixture(t), rand.Text()+rand.Text()
	settings := s.writeClusterSettings(newSchema(t), "limits: {messages: 2}\nauth: {keys: [{key: "+key+", user: {id: ana}}]}")
	a, b := s.startNode(settings, "talk.yaml").WithToken(key), s.startNode(settings, "talk.yaml").WithToken(key)
	conversation := b.OpenConversation("talk")
	a.StartRun("talk", "one")
	a.StartRun("talk", "two")
	time.Sleep(2 * time.Second) // asking b sooner would use up its own count
	b.ExpectStatus(http.StatusTooManyRequests, "POST /v1/conversations/"+conversation+"/runs", `{"input":"three"}`)
}

func TestRealTwelveConversationsOnThreeNodesNeverPassAQuota(t *testing.T) {
	s := newBinaryFixture(t)
	refundCount, settings := s.writeRefundAgent(), s.writeClusterSettings(newSchema(t), "")
	runTwelveConversations(s.startNode(settings, "shop.yaml"), s.startNode(settings, "shop.yaml"), s.startNode(settings, "shop.yaml"))
	testutil.Equal(t, "the count of refunds", refundCount.Load(), 25)
}

func TestRealAWaitingRunSurvivesTheMoveAndCommandsWorkBesideANode(t *testing.T) {
	s := newBinaryFixture(t)
	ana := []string{"--user", "ana", "--role", "applicant", "--json"}
	out, _ := s.newCommand(slices.Concat([]string{"run", "hiring/agent.yaml", "Apply to job 12"}, ana)...).Output()
	run := servetest.DecodeJSON[engine.Run](t, string(out))
	settings := s.writeClusterSettings(newSchema(t), "")
	fileRoute, content := attachNote(s)
	s.runCommand(0, "Conversations: 2", "store", "migrate", "--config", settings)
	s.runCommand(0, "already", "store", "migrate", "--config", settings)
	s.runCommand(1, "moved to PostgreSQL", "runs")

	node := s.startNode(settings, "hiring/agent.yaml")
	testutil.Equal(t, "the attachment is unchanged", node.ExpectStatus(200, fileRoute, "").Body == content, true)
	s.runCommand(0, run.Approvals[0].ID, "approvals", "--config", settings)
	if link := run.Approvals[0].Link; link != "" {
		if err := s.App.Confirm(link); err != nil {
			t.Fatal(err)
		}
	}
	s.runCommand(0, "completed", slices.Concat([]string{"approve", run.Approvals[0].ID, "--config", settings}, ana)...)
	s.runCommand(0, "apply_to_job", "runs", "show", run.ID, "--config", settings)
	s.runCommand(0, "You said hello", "run", "talk.yaml", "hello", "--config", settings)
	if code, writes := node.signalAndWait(syscall.SIGTERM), s.App.Writes(); code != 0 || len(writes) != 1 {
		t.Errorf("the node exited with %d, after the writes %+v", code, writes)
	}
}

func TestRealADumpMadeWhileServingRestores(t *testing.T) {
	s, from, to := newBinaryFixture(t), realtest.StartPostgres(t), realtest.StartPostgres(t)
	settings := s.writeClusterSettings(from.URL, "")
	node := s.startNode(settings, "talk.yaml")
	run := node.WaitForStatus(node.StartRun("talk", "remember").ID, journal.Completed)
	from.CopyTo(to)
	text, _ := os.ReadFile(settings)
	restored := s.startNode(s.WriteFile(t, ".restored", strings.Replace(string(text), from.URL, to.URL, 1)), "talk.yaml")
	if actual := restored.WaitForStatus(run.ID, journal.Completed).Output; actual != "You said remember" {
		t.Error(actual)
	}
	restored.WaitForStatus(restored.StartRun("talk", "more").ID, journal.Completed)
}
