package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/journal"
)

func TestOnlyOperatorsSeeAProvidersAddressAndError(t *testing.T) {
	const keyFragment = "sk-proj-ab***yz"
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"message":"Incorrect API key provided: `+keyFragment+`"}}`, http.StatusUnauthorized)
	}))
	t.Cleanup(provider.Close)
	f := newFixture(t, apiKeyConfig, Options{})
	f.addAgent(journal.AgentRef{Path: f.WriteFile(t, "broken.yaml", fmt.Sprintf("model: {name: openai/m, base_url: '%s', api_key: test-key}", provider.URL))})
	emma := f.WithToken("emma")
	run := emma.WaitForStatus(emma.StartRun("broken", "hello").ID, journal.Failed)

	mcpServer := httptest.NewServer(f.server) // the fixture expects only the events of the OpenAPI document
	t.Cleanup(mcpServer.Close)
	mcpClient := emma
	mcpClient.URL = mcpServer.URL
	const sessionlessVersion = "2026-07-28"
	const messages = `"messages":[{"id":"1","role":"user","content":"hello"}]`
	mcpCall := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ask","arguments":{"message":"hello"},"_meta":{` +
		`"io.modelcontextprotocol/protocolVersion":"` + sessionlessVersion + `","io.modelcontextprotocol/clientCapabilities":{}}}}`
	for name, body := range map[string]string{
		"run":           emma.Do("GET /v1/runs/"+run.ID, "").Body,
		"events":        emma.Do("GET /v1/runs/"+run.ID+"/events", "").Body,
		"transcript":    emma.Do("GET /v1/conversations/"+run.Conversation, "").Body,
		"cancel":        emma.Do("POST /v1/runs/"+run.ID+"/cancel", "").Body,
		"chat":          emma.Do("POST /v1/chat/completions", `{"model":"broken",`+messages+`}`).Body,
		"streamed chat": emma.Do("POST /v1/chat/completions", `{"model":"broken","stream":true,`+messages+`}`).Body,
		"AG-UI":         emma.Do("POST /agui/broken", `{"threadId":"t","runId":"r",`+messages+`}`).Body,
		"MCP": mcpClient.Do("POST /mcp/broken", mcpCall, "Content-Type", "application/json", "Accept", "application/json, text/event-stream",
			"Mcp-Protocol-Version", sessionlessVersion, "Mcp-Method", "tools/call", "Mcp-Name", "ask").Body,
	} {
		if strings.Contains(body, keyFragment) || strings.Contains(body, "127.0.0.1") || !strings.Contains(body, "(run run_") {
			t.Errorf("%s: expected a plain message with a run id, got %s", name, body)
		}
	}
	operator := f.WithToken(f.server.Env.Identity.OperatorToken())
	for _, path := range []string{"/v1/runs/" + run.ID, "/v1/operator/runs/" + run.ID + "/timeline", "/v1/operator/runs/" + run.ID} {
		if body := operator.ExpectStatus(http.StatusOK, "GET "+path, "").Body; !strings.Contains(body, keyFragment) {
			t.Errorf("%s: expected the provider's error, got %s", path, body)
		}
	}
}
