//go:build real && unix

package serve

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/realtest"
	"github.com/bridle/bridle/internal/testutil"
)

const (
	notifyAgent = `model: script/notify-script.yaml
tools: {shop: {builtin: memory}}
approvals: [{tools: shop.*, when: true, by: '"manager" in approver.roles'}]
calls: {shop.*: {preview: "Refund {{ args.query }}"}}
triggers: [{webhook: incident, secret: "` + hookSecret + `", input: briefing, notify: RECEIVER}]
notify: [{<<: RECEIVER, events: waiting}]`
	notifyScript = `rules:
  - {user: ^briefing, text: "Good morning. {{ repeat('日本語 ', 2000) }}"}
  - {result: "*", text: Done.}
  - calls: [{call: shop.search, args: {query: "order 1\r\nBcc: eve@example.com\r\n.\r\nend"}}, {call: shop.search, args: {query: order 2}}]`
	notifySettings = `public_url: https://chat.example
auth: {keys: [{key: zoe, user: {id: u-1, name: "Zoë\r\nBcc: eve@example.com"}}, {key: max, user: {id: max, roles: [manager]}}]}
`
)

// receivedMessage is a message as the receiving server reports it.
type receivedMessage struct{ title, text string }

func findFreeAddress() string {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func startProgramAndWaitForAddress(t *testing.T, address, variable string, args ...string) {
	cmd := exec.CommandContext(t.Context(), realtest.RequireEnv(t, variable), args...)
	cmd.Env = []string{"TMPDIR=" + t.TempDir()}
	testutil.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testutil.WaitUntil(t, address+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// checkNotifications requests two approvals before startReceiver, so that they arrive in a
// retry. It then decides one, which pauses the run again, and starts a trigger.
func checkNotifications(t *testing.T, s binaryFixture, receiver, settings string, startReceiver func(), listMessages func() []receivedMessage) {
	s.WriteFile(t, "notify-script.yaml", notifyScript)
	s.WriteFile(t, "triggers.yaml", strings.ReplaceAll(notifyAgent, "RECEIVER", receiver))
	p := s.startServer("serve", "triggers.yaml", "--config", s.WriteFile(t, "settings.yaml", notifySettings+settings))
	zoe := p.WithToken("zoe")
	run := zoe.WaitForStatus(zoe.StartRun("triggers", "refund").ID, journal.Waiting)
	testutil.WaitUntil(t, "an attempt has failed", func() bool { return strings.Contains(p.readLog(), "connection refused") })
	startReceiver()
	testutil.WaitUntil(t, "both requests have arrived", func() bool { return len(listMessages()) >= 2 })
	p.WithToken("max").ExpectStatus(200, "POST /v1/approvals/"+run.Approvals[0].ID, `{"decision":"approve"}`)
	zoe.WaitForStatus(run.ID, journal.Waiting)
	p.deliverWebhook(202, "one", "today")
	testutil.WaitUntil(t, "the answer has arrived", func() bool { return strings.Contains(fmt.Sprint(listMessages()), "Good morning") })

	messages := listMessages()
	testutil.Equal(t, "message count", len(messages), 3)
	for _, m := range messages {
		switch {
		case strings.Contains(m.text, "Good morning"):
			testutil.Equal(t, "title", m.title, "triggers has finished")
			testutil.Contains(t, "answer", m.text, "日本語 日本語", "https://chat.example/#conversation=")
			continue
		case strings.Contains(m.text, "order 1"):
			testutil.Contains(t, "request", m.text, "> Bcc: eve@example.com", "> end", "https://chat.example/#approval="+run.Approvals[0].ID)
		default:
			testutil.Contains(t, "request", m.text, "Refund order 2", "https://chat.example/#approval="+run.Approvals[1].ID)
		}
		testutil.Equal(t, "title", m.title, "Approval needed for Zoë Bcc: eve@example.com")
	}
}

func TestRealSMTPServerReceivesRequestsAndAnswers(t *testing.T) {
	tlsServer := httptest.NewTLSServer(nil) // for its certificate, which is valid for 127.0.0.1
	tlsServer.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testutil.Must(x509.MarshalPKCS8PrivateKey(tlsServer.TLS.Certificates[0].PrivateKey))})
	for mode, flag := range map[string]string{"none": "--smtp-auth-allow-insecure", "starttls": "--smtp-require-starttls", "implicit": "--smtp-require-tls"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s, smtpAddress, apiAddress := newBinaryFixture(t), findFreeAddress(), findFreeAddress()
			certificatePath := s.WriteFile(t, "cert.pem", string(certificate))
			s.env = []string{"SSL_CERT_FILE=" + certificatePath, "BRIDLE_SMTP_PASSWORD=a-password"}
			_, port, _ := net.SplitHostPort(smtpAddress)
			settings := fmt.Sprintf("smtp: {host: 127.0.0.1, port: %s, tls: %s, username: bot, from: Shop <bot@example.com>}", port, mode)
			api := servetest.Client{T: t, URL: "http://" + apiAddress}
			checkNotifications(t, s, "{email: managers@example.com}", settings, func() {
				startProgramAndWaitForAddress(t, apiAddress, "BRIDLE_TEST_MAILPIT", "--listen", apiAddress, "--smtp", smtpAddress, flag,
					"--smtp-auth-file", s.WriteFile(t, "users", "bot:a-password"), "--smtp-tls-cert", certificatePath, "--smtp-tls-key", s.WriteFile(t, "key.pem", string(key)),
					"--disable-version-check", "--smtp-disable-rdns")
			}, func() (messages []receivedMessage) {
				type email struct {
					ID, Subject, Text string
					To, Cc, Bcc       []struct{ Address string }
				}
				for _, summary := range servetest.DecodeJSON[struct{ Messages []email }](t, api.ExpectStatus(200, "GET /api/v1/messages", "").Body).Messages {
					actual := servetest.DecodeJSON[email](t, api.ExpectStatus(200, "GET /api/v1/message/"+summary.ID, "").Body)
					testutil.Equal(t, "recipients", fmt.Sprint(actual.To, actual.Cc, actual.Bcc), "[{managers@example.com}] [] []")
					messages = append(messages, receivedMessage{actual.Subject, actual.Text})
				}
				return messages
			})
		})
	}
}

func TestRealNtfyReceivesRequestsAndAnswers(t *testing.T) {
	const token = "tk_0123456789abcdefghijklmnopqrs"
	s, address := newBinaryFixture(t), findFreeAddress()
	api := servetest.Client{T: t, URL: "http://" + address, Token: token}
	checkNotifications(t, s, fmt.Sprintf("{url: '%s/approvals', format: ntfy, token: %s}", api.URL, token), "", func() {
		startProgramAndWaitForAddress(t, address, "BRIDLE_TEST_NTFY", "serve", "--config", s.WriteFile(t, "ntfy.yml", "{}"), "--listen-http", address,
			"--visitor-request-limit-exempt-hosts", "127.0.0.1", "--auth-file", t.TempDir()+"/users.db", "--auth-default-access", "deny-all",
			"--auth-users", "bot:$2a$10$"+strings.Repeat("a", 53)+":admin", "--auth-tokens", "bot:"+token)
	}, func() (messages []receivedMessage) {
		for line := range strings.Lines(api.ExpectStatus(200, "GET /approvals/json?poll=1", "").Body) {
			var actual struct{ Title, Message, Click string }
			testutil.NoError(t, json.Unmarshal([]byte(line), &actual))
			if actual.Click == "" || !strings.HasSuffix(actual.Message, actual.Click) {
				t.Fatalf("unexpected link in %s", line)
			}
			messages = append(messages, receivedMessage{actual.Title, actual.Message})
		}
		return messages
	})
}
