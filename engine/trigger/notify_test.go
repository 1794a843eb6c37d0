package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/jobs"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestUsersTextStaysTextWithinEachServiceLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"<!channel>", "<https://a.example|x>", "&", "&amp;", ";", "\n", "\r\n", "\x00", "\u202e", "=?utf-8?q?x?=", "é", "日本", " ", "word"}
	generateText := func() string {
		var text strings.Builder
		for range 1 + random.IntN([]int{5, 300, 4000}[random.IntN(3)]) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		return "x" + text.String()
	}
	n := &Notifier{PublicURL: "https://chat.example"}
	for range 200 {
		name := generateText()
		run := engine.Run{Agent: "shop", UserName: name, Workspace: generateText(), Approvals: []engine.Approval{
			{ID: "apr_1", UserName: name, Tool: generateText(), Preview: generateText(), Warning: generateText()},
		}}
		m := n.buildWaitingMessages(run, engine.Run{}, spec.Receiver{}, nil)[0]
		text := m.formatText(maxNtfyMessageBytes)
		if len(text) > maxNtfyMessageBytes || !utf8.ValidString(text) || !strings.HasSuffix(text, "/#approval=apr_1") || strings.ContainsAny(text, "\r\x00\u202e") {
			t.Fatalf("the text has %d bytes: %q", len(text), text)
		}
		if strings.Contains(m.title, "\n") || strings.Contains(m.title, "=?") {
			t.Fatalf("the title is %q", m.title)
		}
		var payload struct {
			Text   string
			Blocks []struct {
				Type string
				Text struct{ Type, Text string }
			}
		}
		testutil.NoError(t, json.Unmarshal(encodeSlackMessage(m), &payload))
		if len(payload.Text) > 4000 || strings.ContainsAny(payload.Text, "<>") {
			t.Fatalf("`text` is %q", payload.Text)
		}
		var body string
		for _, block := range payload.Blocks[:len(payload.Blocks)-2] { // the last two have the details and the link
			actual, limit := block.Text.Text, map[string]int{"header": 150, "section": 3000}[block.Type]
			if block.Text.Type != "plain_text" || actual == "" || len(actual) > limit || actual != escapeSlackText(html.UnescapeString(actual)) {
				t.Fatalf("the %s block has %q", block.Type, actual)
			}
			if block.Type == "section" {
				body += html.UnescapeString(actual)
			}
		}
		actual, isTruncated := strings.CutSuffix(strings.ReplaceAll(body, "\n", ""), "…")
		if expected := strings.ReplaceAll(m.body, "\n", ""); !strings.HasPrefix(expected, actual) || !isTruncated && actual != expected {
			t.Fatalf("actual %q, expected %q", actual, expected)
		}
	}
}

func TestOnlyNewRequestsAreReported(t *testing.T) {
	reported, renewed := engine.Approval{ID: "apr_1", Delegated: true}, engine.Approval{ID: "apr_2", Delegated: true}
	previous := engine.Run{Approvals: []engine.Approval{reported, renewed}}
	renewed.ExpiresAt = time.Unix(1, 0)
	run := engine.Run{Approvals: []engine.Approval{reported, renewed, {ID: "apr_3"}}, Questions: []engine.Question{{ID: "qst_1"}}}
	for delegatedOnly, expected := range map[bool]string{false: "apr_2 apr_3 input ", true: "apr_2 "} {
		var actual string
		for _, m := range new(Notifier).buildWaitingMessages(run, previous, spec.Receiver{DelegatedOnly: delegatedOnly}, nil) {
			actual += m.requestID + " "
		}
		if actual != expected {
			t.Errorf("delegated %t: actual %q, expected %q", delegatedOnly, actual, expected)
		}
	}
}

func (s *triggerFixture) newNotifier() *Notifier {
	n := &Notifier{Queue: jobs.NewLocal(s.store, discardLogger), Agents: s.loadAgent, Logger: discardLogger}
	n.Engine = s.newEngine(n.EnqueueNotifications)
	return n
}

func (s *triggerFixture) finishRunAndDeliver(m engine.Message) error {
	n := s.newNotifier()
	run := testutil.Must(n.Engine.Start(s.t.Context(), m))
	testutil.Must(n.Engine.Wait(s.t.Context(), run.ID))
	return s.attemptJobs(n)
}

// attemptJobs makes one attempt at each pending job, and returns their errors.
func (s *triggerFixture) attemptJobs(n *Notifier) (errs error) {
	for _, pending := range testutil.Must(jobs.ListPending(s.t.Context(), s.store)) {
		errs = errors.Join(errs, n.deliverNotification(s.t.Context(), pending.Job))
	}
	return errs
}

func TestAnswerGoesOnlyToTheReceiversOfItsTrigger(t *testing.T) {
	var bodies sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, isDuplicate := bodies.LoadOrStore(r.URL.Path, string(testutil.Must(io.ReadAll(r.Body)))); isDuplicate {
			t.Errorf("%s was notified twice", r.URL.Path)
		}
	}))
	defer server.Close()
	s := newTriggerFixture(t, strings.ReplaceAll(`
notify:
  - {url: "URL/everyone", format: ntfy}
  - {url: "URL/first", format: slack}
  - {url: "URL/acme", format: ntfy, workspaces: acme}
  - {url: "URL/globex", format: ntfy, workspaces: globex}
triggers:
  - {cron: "@daily", input: x, user: {id: bot, workspace: acme}, notify: {url: "URL/first", format: slack}}
  - {cron: "@daily", input: x, user: {id: bot, workspace: acme}, notify: {url: "URL/second", format: slack}}`, "URL", server.URL))
	testutil.NoError(t, s.finishRunAndDeliver(newMessage(journal.AgentRef{}, s.agent.Spec.Triggers[0], journal.Input{Text: "x"})))
	for path, expected := range map[string]string{"/first": "answer", "/everyone": "status", "/acme": "status", "/second": "", "/globex": ""} {
		var actual string
		if body, ok := bodies.Load(path); ok {
			actual = map[bool]string{true: "answer", false: "status"}[strings.Contains(body.(string), "done")]
		}
		if actual != expected {
			t.Errorf("%s: actual %q, expected %q", path, actual, expected)
		}
	}
}

func TestSlackErrorsAreRetriedOnlyIfTransient(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "30")
		http.Error(w, "some_code", testutil.Must(strconv.Atoi(r.URL.Path[1:])))
	}))
	defer server.Close()
	for status, expected := range map[string]string{"400": "", "404": "", "410": "", "429": "postponed by 30s", "500": "status 500"} {
		s := newTriggerFixture(t, `notify: {url: "`+server.URL+"/"+status+`", format: slack}`)
		err := s.finishRunAndDeliver(engine.Message{User: spec.User{ID: "ana"}, Input: journal.Input{Text: "hi"}})
		if (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("status %s: actual %v, expected %q", status, err, expected)
		}
	}
}

func TestIncompleteSMTPSettingsAreRejected(t *testing.T) {
	for settings, expected := range map[SMTP]string{
		{Host: "mail.example"}: "`from`",
		{Host: "mail.example", From: "a@a.example", Username: "a"}:                            "`password`",
		{Host: "mail.example", From: "a@a.example", Username: "a", Password: "b", TLS: NoTLS}: "tls: none",
	} {
		if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%+v: actual %v, expected %q", settings, err, expected)
		}
	}
}

func TestApprovalIsReportedOnceWhetherOrNotItsRunPauses(t *testing.T) {
	for _, pausesFirst := range []bool{false, true} {
		var requestCount atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requestCount.Add(1) }))
		defer server.Close()
		s := newTriggerFixture(t, strings.ReplaceAll(`
tools: {shop: {url: "URL/mcp"}}
approvals: [{tools: shop.refund, by: '"manager" in approver.roles'}]
notify: [{url: "URL/slack", format: slack, events: waiting}, {url: "URL/hook", secret: sixteen-or-more-bytes, events: waiting}]`, "URL", server.URL))
		modelCalled, released := make(chan struct{}), make(chan struct{})
		s.agent.Sources = map[string]tool.Source{"shop": enginetest.NewSource(enginetest.Tool{Name: "refund"})}
		s.agent.Models[s.agent.Spec.Model] = &enginetest.Model{StreamReply: func(_ context.Context, request *model.Request, _ func(model.Delta)) (*model.Reply, error) {
			if request.Replies > 0 {
				return enginetest.NewTextReply("Not yet."), nil
			}
			close(modelCalled)
			<-released
			return enginetest.NewCallReply("refund", "{}"), nil
		}}
		n := s.newNotifier()
		run := testutil.Must(n.Engine.Start(t.Context(), engine.Message{User: spec.User{ID: "ana"}, Input: journal.Input{Text: "refund"}}))
		<-modelCalled
		if pausesFirst {
			close(released)
			testutil.Must(n.Engine.Wait(t.Context(), run.ID))
		}
		testutil.NoError(t, n.Engine.Steer(t.Context(), run.ID, journal.Input{Text: "any news?"}))
		if !pausesFirst {
			close(released)
		}
		testutil.Equal(t, "pending approvals", len(testutil.Must(n.Engine.Wait(t.Context(), run.ID)).Approvals), 1)
		testutil.NoError(t, s.attemptJobs(n))
		testutil.Equal(t, "notifications", requestCount.Load(), 2)
	}
}
