package spec_test

import (
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestTriggerReceiversGetTheAnswerByDefault(t *testing.T) {
	agent := testutil.Must(spec.Parse("agent.yaml", []byte(`model: ollama/m
notify: {url: "https://a.example/services/x", format: slack}
triggers: [{cron: "@daily", input: x, notify: [{email: [a@a.example, B <b@a.example>]}, {email: c@a.example, output: false}]}]`), spec.Options{}))
	receivers := agent.Triggers[0].Notify
	if len(receivers) != 3 || !receivers[0].Output || !receivers[1].Output || receivers[2].Output || agent.Notify[0].Output || !agent.SendsEmail() {
		t.Errorf("the agent has %+v, and its trigger %+v", agent.Notify, receivers)
	}
}

func TestInvalidReceiversAreRejected(t *testing.T) {
	for text, expected := range map[string]string{
		`{url: "https://a.example", format: teams}`:            "slack",
		`{url: "https://a.example", format: slack, secret: x}`: "does not go with",
		`{url: "https://a.example", format: slack, token: x}`:  "only for",
		`{url: "https://a.example/", format: ntfy}`:            "topic",
		`{email: a@a.example, url: "https://a.example"}`:       "does not go with",
		`{email: "a@a.example, b@a.example"}`:                  "must be an address",
		`{email: "a@a.example\nBcc: b@a.example"}`:             "must be an address",
		`{email: []}`:                          "empty",
		`{email: [a@a.example, a@a.example]}`:  "twice",
		`{email: a@a.example, workspaces: []}`: "empty",
	} {
		if _, err := spec.Parse("agent.yaml", []byte("model: ollama/m\nnotify: "+text), spec.Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected %q, actual %v", text, expected, err)
		}
	}
}
