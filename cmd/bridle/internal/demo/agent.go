package demo

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/bridle/bridle/examples/hiring"
)

//go:embed help
var helpArticles embed.FS

// fileEdit replaces every match of pattern in one of the example's files. replacement may contain $0.
type fileEdit struct{ file, pattern, replacement string }

// exampleEdits are what the demo adds to the example: a sign-in for each user in place
// of the service key, and a citation and a refusal that a visitor can see with one click.
var exampleEdits = []fileEdit{
	{"agent.yaml", `^    headers:.*\n(      .*\n)+`, "    auth: {oauth: {login_hint: '{{ user.id }}'}}\n"},
	{"agent.yaml", `^tools:\n`, "$0  help: {knowledge: ./help, trusted: true}\n"},
	{"agent.yaml", `^    allow: jobs\.\*`, "    allow: [jobs.*]"},
	{"agent.yaml", `^    allow: \[`, "${0}help.*, "},
	{"agent.yaml", `^    allow:\n`, "$0      - help.*\n"},
	{"agent.yaml", `^starters: \[[^,]+, [^,]+,`, `$0 "How long do you keep my data?", Find jobs for people under 30,`},
	{"agent.yaml", `^guards:\n`, `$0  - name: fair-hiring
    tools: jobs.search_jobs
    deny: (args.query ?? "") matches "(?i)\\b((wo)?m[ae]n|(fe)?males?|young|(under|over) \\d\\d)\\b"
    message: Trellis does not filter jobs by age or gender.
`},
	{"script.yaml", `^rules:\n`, `$0  - result: help.search
    when: "!failed && len(result.passages) > 0"
    text: "{{ result.passages[0].text }}"
  - result: jobs.search_jobs
    when: failed && text contains "age or gender"
    text: I can search by skill or city instead, as in "Find Python jobs in Berlin".
  - user: '(?i)\b(my data|privacy|who sees|twice|expect a reply)\b'
    call: help.search
    args: {query: "{{ input }}"}
`},
}

// writeExampleFiles writes the example as the demo serves it, and returns the agent file's path.
func writeExampleFiles(directory string) (string, error) {
	directory = filepath.Join(directory, "hiring") // the directory's name is the agent's
	if err := errors.Join(os.CopyFS(directory, hiring.Files), os.CopyFS(directory, helpArticles)); err != nil {
		return "", err
	}
	for _, edit := range exampleEdits {
		path, pattern := filepath.Join(directory, edit.file), regexp.MustCompile("(?m)"+edit.pattern)
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if !pattern.Match(text) {
			return "", fmt.Errorf("the example's %s has no match for %s", edit.file, edit.pattern)
		}
		if err := os.WriteFile(path, pattern.ReplaceAll(text, []byte(edit.replacement)), 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(directory, "agent.yaml"), nil
}
