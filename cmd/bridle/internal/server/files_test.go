package server

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/bridle/bridle/cmd/bridle/internal/servetest"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func buildFileMessage(name, content string) string {
	return fmt.Sprintf(`{"input":[{"type":"file","name":%q,"mime":"text/html","data":%q}]}`, name, base64.StdEncoding.EncodeToString([]byte(content)))
}

func TestFileIsServedOnlyToItsOwnerAndNeverAsAPage(t *testing.T) {
	f := newFixture(t, oidcConfig, Options{})
	ana := f.WithToken("ana")
	conversation, content := ana.OpenConversation("talk"), "<p>Hello</p><script>run()</script>"+strings.Repeat(" ", 2<<20)
	run := servetest.DecodeJSON[engine.Run](t, ana.ExpectStatus(202, "POST /v1/conversations/"+conversation+"/runs", buildFileMessage("pagé.html", content)).Body)
	testutil.Contains(t, "output", ana.WaitForStatus(run.ID, journal.Completed).Output, "Hello")
	transcript := servetest.DecodeJSON[engine.Conversation](t, ana.ExpectStatus(200, "GET /v1/conversations/"+conversation, "").Body)
	testutil.Equal(t, "title", transcript.Title, "pagé.html")

	route := "GET /v1/files/" + transcript.Messages[0].Attachments[0].ID
	response := ana.ExpectStatus(200, route, "")
	testutil.Equal(t, "the content is unchanged", response.Body == content, true)
	for name, expected := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename*=utf-8''pag%C3%A9.html",
		"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'",
	} {
		testutil.Equal(t, name, response.Header.Get(name), expected)
	}
	f.WithToken("rita").ExpectStatus(404, route, "")
	ana.ExpectStatus(404, route+"0", "")
	ana.ExpectStatus(204, "DELETE /v1/conversations/"+conversation, "")
	ana.ExpectStatus(404, route, "")
}

func TestFilePartsOfOtherProtocolsReachTheModel(t *testing.T) {
	f := newFixture(t, nil, Options{})
	const data = "T3NsbyxSb21lCjEsMgo=" // Oslo,Rome and 1,2
	for i, part := range []string{
		`{"type":"file","file":{"filename":"a.csv","file_data":"data:text/csv;base64,` + data + `"}}`,
		`{"type":"file","file":{"filename":"a.csv","file_data":"` + data + `"}}`,
		`{"type":"document","source":{"type":"data","value":"` + data + `","mimeType":"text/csv"}}`,
		`{"type":"document","source":{"type":"url","value":"data:text/plain;base64,` + data + `"},"metadata":{"filename":"a.csv"}}`,
		`{"type":"binary","mimeType":"text/csv","data":"` + data + `"}`,
	} {
		body := fmt.Sprintf(`{"model":"talk","threadId":"%d","runId":"1","messages":[{"id":"1","role":"user","content":[%s]}]}`, i, part)
		for _, route := range []string{"POST /v1/chat/completions", "POST /agui/talk"} {
			testutil.Contains(t, part, f.ExpectStatus(200, route, body).Body, `\"Oslo\":\"1\"`)
		}
	}
	const remoteFile = `{"model":"talk","messages":[{"role":"user","content":[{"type":"file","file":{"file_id":"file-1"}}]}]}`
	testutil.Contains(t, "error", f.ExpectStatus(400, "POST /v1/chat/completions", remoteFile).Body, "does not fetch")
}

// Together the bodies exceed the server's limit, so a reservation that was not released would block the later ones.
func TestRejectedLargeBodiesReleaseTheirMemory(t *testing.T) {
	f := newFixture(t, nil, Options{})
	route, body := "POST /v1/conversations/"+f.OpenConversation("talk")+"/runs", buildFileMessage("a.txt", strings.Repeat("\x00", 18<<20))
	var requests sync.WaitGroup
	for range 3 {
		requests.Go(func() {
			testutil.Contains(t, "error", f.Do(route, body).Body, "unreadable_file", "a.txt was not attached")
		})
	}
	requests.Wait()
}
