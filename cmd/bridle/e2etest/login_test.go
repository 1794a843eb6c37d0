//go:build unix

package e2etest

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"

	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/examples/hiring/oauth"
	"github.com/bridle/bridle/internal/testutil"
)

// newOAuthProject has an agent that lists the user's applications, once they have signed in.
func newOAuthProject(t *testing.T, auth string) (*project, *app.App) {
	p, application := newProject(t), app.New(app.Options{})
	server := httptest.NewServer(application)
	t.Cleanup(server.Close)
	p.writeFile("agent.yaml", "model: script/script.yaml\ntools:\n  hr:\n    url: "+server.URL+"/mcp\n    auth: "+auth+"\n")
	p.writeFile("script.yaml", `rules:
  - {result: hr.list_my_applications, text: Listed.}
  - {when: '"hr.connect" in tools', call: hr.connect}
  - {call: hr.list_my_applications}
`)
	return p, application
}

// waitForMatch waits until a process's output matches pattern.
func (p *project) waitForMatch(buffer *syncBuffer, pattern string) (match []string) {
	p.Helper()
	testutil.WaitUntil(p, pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(buffer.String())
		return match != nil
	})
	return match
}

func (p *project) expectExitWithOutput(c *process, code int, expected string) {
	p.Helper()
	c.expectExit(code)
	testutil.Contains(p, "output", c.stdout.String()+c.stderr.String(), expected)
}

// authorizeInBrowser completes the OAuth flow that login started, as user.
func (p *project) authorizeInBrowser(login *process, user string) {
	p.Helper()
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	open := func(address string) string {
		resp, err := browser.Get(address)
		testutil.NoError(p, err)
		defer resp.Body.Close()
		return resp.Request.URL.String()
	}
	back, err := oauth.Allow(open(p.waitForMatch(&login.stderr, `(http://\S+)\n`)[1]), user)
	testutil.NoError(p, err)
	open(back.String())
}

func TestWaitingJobPrintsLoginCommand(t *testing.T) {
	p, application := newOAuthProject(t, "oauth")
	ana := []string{"--user", "ana", "--workspace", "acme"}
	job := p.newBridle(append([]string{"run", "agent.yaml", "List"}, ana...)...).startProcess()
	p.expectExitWithOutput(job, 3, "To sign in:")
	login := p.newProcess("sh", "-c", p.waitForMatch(&job.stderr, `To sign in: +(.*)`)[1]).startProcess()
	p.authorizeInBrowser(login, "ana")
	p.expectExitWithOutput(login, 0, "ana is signed in to hr.")
	p.expectExitWithOutput(p.newBridle(append([]string{"check", "agent.yaml"}, ana...)...).startProcess(), 0, "list_my_applications")
	application.OAuth.Expire("")
	p.expectExitWithOutput(p.newProcess("sh", "-c", p.waitForMatch(&job.stderr, `Afterwards: +(.*)`)[1]).startProcess(), 0, "Listed.")

	p.expectExitWithOutput(p.newBridle("run", "agent.yaml", "List", "--user", "ben", "--workspace", "acme").startProcess(), 3, "ben has to sign in")
	p.expectExitWithOutput(p.newBridle(append([]string{"logout", "agent.yaml", "hr"}, ana...)...).startProcess(), 0, "signed out")
	p.expectExitWithOutput(p.newBridle(append([]string{"run", "agent.yaml", "List"}, ana...)...).startProcess(), 3, "ana has to sign in")
	if counts := application.OAuth.Counts(); counts.Revocations != 1 || counts.Refreshes != 1 {
		t.Errorf("the application counted %+v", counts)
	}
}

func TestLoginReportsErrors(t *testing.T) {
	p, _ := newOAuthProject(t, "oauth")
	p.expectExitWithOutput(p.newBridle("login", "agent.yaml", "hr", "--timeout", "1s").startProcess(), 1, "did not come back within 1s")
	p.expectExitWithOutput(p.newBridle("login", "agent.yaml", "crm").startProcess(), 2, `["hr"]`)
	p.expectExitWithOutput(p.newBridle("login", "agent.yaml", "hr", "--listen", ":0").startProcess(), 2, "on this machine")
}

func TestTheOperatorConnectsASharedSourceThroughARunningServer(t *testing.T) {
	p, application := newOAuthProject(t, "{oauth: {shared: true}}")
	server := p.newBridle("serve", "agent.yaml", "--listen", "127.0.0.1:0").startProcess()
	defer func() {
		testutil.NoError(p, server.Process.Signal(os.Interrupt))
		_ = server.Wait()
	}()
	p.waitForMatch(&server.stdout, "Serving")
	p.expectExitWithOutput(p.newBridle("run", "agent.yaml", "List", "--user", "ben").startProcess(), 3, "ben has to sign in")
	login := p.newBridle("login", "agent.yaml", "hr").startProcess()
	p.authorizeInBrowser(login, "ana")
	p.expectExitWithOutput(login, 0, "Every user is signed in")
	testutil.WaitUntil(p, "the waiting run has made its call", func() bool { return len(application.Calls()) == 1 })
	p.expectExitWithOutput(p.newBridle("logout", "agent.yaml", "hr").startProcess(), 0, "signed out")
	if counts := application.OAuth.Counts(); counts.Revocations != 1 {
		t.Errorf("the application counted %+v", counts)
	}
	p.writeFile("other.yaml", "name: other\n"+p.readFile("agent.yaml"))
	p.expectExitWithOutput(p.newBridle("login", "other.yaml", "hr").startProcess(), 1, "add this file to `bridle serve`")
}

func TestCheckSkipsAnOAuthSourceWhoseTokensAreUnavailable(t *testing.T) {
	p, _ := newOAuthProject(t, "oauth")
	p.newBridle("check", "agent.yaml", "--offline").expectExit(0)
	p.startServer(nil, "agent.yaml")
	p.newBridle("check", "agent.yaml").expectExit(0).expectOutput("needs a sign-in")
}

const oauthSuite = `agent: agent.yaml
scenarios: [{name: lists, user: {id: ana, workspace: acme}, turns: {say: List, expect: {calls: hr.list_my_applications}}}]`

func TestEvalsUseStoredSignIns(t *testing.T) {
	p, _ := newOAuthProject(t, "oauth")
	p.writeFile("a.eval.yaml", oauthSuite)
	p.newBridle("eval", ".").expectExit(1).expectOutput("bridle login agent.yaml hr --user ana --workspace acme")
	login := p.newBridle("login", "agent.yaml", "hr", "--user", "ana", "--workspace", "acme").startProcess()
	p.authorizeInBrowser(login, "ana")
	login.expectExit(0)
	p.newBridle("eval", ".", "--record").expectExit(0)
	p.newBridle("logout", "agent.yaml", "hr", "--user", "ana", "--workspace", "acme").expectExit(0)
	p.newBridle("eval", ".", "--replay").expectExit(0)

	waiting := p.newBridle("run", "agent.yaml", "List", "--json").expectExit(3).decodeRun()
	p.writeFile("a.eval.yaml", fmt.Sprint(p.newBridle("runs", "show", waiting.ID, "--as-eval").expectExit(0).expectOutput("signed_out: [hr]").Stdout))
	p.newBridle("eval", ".").expectExit(0)
}

func TestEvalsUseClientCredentials(t *testing.T) {
	p, _ := newOAuthProject(t, "{oauth: {grant: client_credentials, client_id: "+app.ServiceClient+", client_secret: "+app.DefaultKey+"}}")
	p.writeFile("a.eval.yaml", oauthSuite)
	p.newBridle("eval", ".").expectExit(0)
}
