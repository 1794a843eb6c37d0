//go:build unix

package e2etest

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

func TestReportFlagsWorkLocallyAndThroughAServer(t *testing.T) {
	p := newProject(t)
	p.writeFile("script.yaml", "rules: [{user: '^hi', text: Noted.}]") // any other message fails its run
	p.writeFile("agent.yaml", "model: {name: script/script.yaml, price: {input: 1, output: 1}}\nvariants: {short: {percent: 0, instructions: Be brief.}}")
	expensiveID := p.newJob("hi"+strings.Repeat(" word", 400), "--json", "--user", "zoe").expectExit(0).decodeRun().ID
	variantID := p.newJob("hi", "--json", "--user", "=ana", "--variant", "short").expectExit(0).decodeRun().ID
	failedID := p.newJob("bye", "--json", "--user", "=ana").expectExit(1).decodeRun().ID

	runCommand := func(command string, exitCode int) *process {
		return p.newBridle(strings.Fields(command)...).expectExit(exitCode)
	}
	checkReports := func() {
		for flags, expected := range map[string][]string{
			"":                              {failedID, variantID, expensiveID},
			"--sort cost --limit 2":         {expensiveID, variantID},
			"--variant short":               {variantID},
			"--status failed --since 1d":    {failedID},
			"--user zoe --unfinished=false": {expensiveID},
			"--unknown-write":               nil,
		} {
			actual := regexp.MustCompile(`run_\w+`).FindAllString(runCommand("runs "+flags, 0).stdout.String(), -1)
			if !slices.Equal(actual, expected) {
				t.Errorf("runs %s listed %q, expected %q", flags, actual, expected)
			}
		}
		for flags, expected := range map[string]string{
			"--by user":                    "user zoe '=ana",
			"--by user --sort group":       "user '=ana zoe",
			"--by variant --variant short": "variant short",
			"--by user --until 2020-01-01": "user",
			"--by user --outcome failed":   "user '=ana",
		} {
			var firstColumn []string
			for _, row := range testutil.Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(runCommand("spending --csv "+flags, 0).stdout.String(), "\ufeff"))).ReadAll()) {
				firstColumn = append(firstColumn, row[0])
			}
			testutil.Equal(t, "spending --csv "+flags, strings.Join(firstColumn, " "), expected)
		}
		runCommand("runs --status done", 2).expectOutput(`--status: invalid value "done"`)
		runCommand("spending --sort name", 2).expectOutput(`--sort: invalid value "name"`)
	}
	checkReports()
	p.startServer(nil, "agent.yaml")
	checkReports()
}
