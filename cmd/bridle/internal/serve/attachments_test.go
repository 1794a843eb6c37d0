package serve

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

// attachNote runs a job with an attachment of several chunks, and returns the attachment's route and content.
func attachNote(s binaryFixture) (route, content string) {
	content = strings.Repeat("The launch is on Tuesday.\n\n", 30_000)
	s.WriteFile(s.t, "note.txt", content)
	run := s.runJob(0, "run", "talk.yaml", "When?", "--attach", "note.txt", "--json")
	testutil.Contains(s.t, "the answer", run.Output, "The launch is on Tuesday.")
	return "GET /v1/files/file" + strings.TrimPrefix(run.ID, "run"), content
}

func TestAttachmentSurvivesBackupRestoreAndRekey(t *testing.T) {
	t.Parallel()
	s := newBinaryFixture(t)
	route, content := attachNote(s)
	s.runCommand(0, "", "store", "backup", "b.db")
	s.runCommand(0, "", "store", "restore", "b.db", "--replace")
	s.runCommand(0, "", "store", "rekey")
	if bytes.Contains(testutil.Must(os.ReadFile(filepath.Join(s.home, "data", "bridle.db"))), []byte("Tuesday")) {
		t.Error("the store contains the attachment in plain text")
	}
	p := s.startServer("serve", "talk.yaml")
	testutil.Equal(t, "the content is unchanged", p.ExpectStatus(200, route, "").Body == content, true)
	attachNote(s) // through the server
	s.runCommand(0, "Erased 2 conversations", "store", "erase", "--user", "local")
	p.ExpectStatus(404, route, "")
	p.signalAndWait(syscall.SIGTERM)
}
