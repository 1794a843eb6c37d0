//go:build unix

package serve

import "testing"

func TestServerRefusesEmailWithoutSMTP(t *testing.T) {
	s := newBinaryFixture(t)
	s.runCommand(2, "`smtp.host`", "serve", s.WriteFile(t, "a.yaml", s.BuildTalkAgent("notify: {email: a@example.com}")), "--listen", "127.0.0.1:0")
}
