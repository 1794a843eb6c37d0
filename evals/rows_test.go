package evals_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/evals"
	"github.com/bridle/bridle/internal/testutil"
)

const rowScenario = `scenarios:
- name: refund
  rows: ROWS
  turns:
  - say: "Refund {{ row.amount }} for {{ row.item }}"
    script: [{call: shop.refund, args: {amount: "{{ row.amount }}", code: "{{ string(row.amount) }}"}}, {text: "Done: {{ row.item }}"}]
    expect:
      contains: "{{ row.expected }}"
      regex: "^Done: {{ row.item }}$"
      assert: calls[0].args.amount == row.amount && calls[0].args.code == string(row.amount)
`

func listStatuses(report *evals.Report) (statuses []string) {
	for _, result := range report.Results {
		statuses = append(statuses, result.Name+" "+string(result.Status))
	}
	return statuses
}

func TestScenarioRunsForEachRow(t *testing.T) {
	for name, rows := range map[string]string{
		"clean.csv": "id,amount,item,expected\na,10,tea (green),green\nb,20,\"${HOME}, {{ row.id }}: #\",\nc,30,cup,saucer\n",
		"saved.csv": "\ufeffID;Amount;Item;Expected\r\na;10;tea (green);green\r\n;;;\r\nb;20;${HOME}, {{ row.id }}: #;\r\nc;30;cup;saucer\r\n",
		"rows.jsonl": `{"id":"a","amount":10,"item":"tea (green)","expected":["tea","green"]}` + "\n" + `{"id":"b","amount":20,"item":"${HOME}, {{ row.id }}: #"}` + "\n" +
			`{"id":"c","amount":30,"item":"cup","expected":"saucer"}`,
	} {
		path := writeShopEval(t, strings.Replace(rowScenario, "ROWS", name, 1), name, rows)
		testutil.Equal(t, name, listStatuses(runFile(t, path, evals.Options{})), []string{"refund [a] passed", "refund [b] passed", "refund [c] failed"})
		testutil.Equal(t, "failed with a threshold of 0.6", runFile(t, path, evals.Options{Threshold: 0.6}).Failed, 0)
		testutil.Equal(t, "failed with a threshold of 0.7", runFile(t, path, evals.Options{Threshold: 0.7}).Failed, 1)
	}
}

func TestInvalidRowsNameTheCause(t *testing.T) {
	const scenario = `scenarios: [{name: a, rows: r.csv, turns: {say: "{{ row.question }}", script: {text: Hi}, expect: {contains: "{{ row.answer }}"}}}]`
	for rows, expected := range map[string]string{
		"question,answer\n":                      "has no rows",
		"question,answers\nHi,Hi\n":              "did you mean `answers`",
		"question,answer\nHi,Hi\n,Hi\n":          "the row on line 3",
		"question,answer\nHi,Hi\nHi,\n":          "line 3 of this file leaves the scenario with no expectation",
		"id,question,answer\n1,Hi,Hi\n1,Hi,Hi\n": `has this name too: "a [1]"`,
		"question,answer\nHi,Hi,extra\n":         "line 2",
	} {
		_, err := tryRunFile(t, writeShopEval(t, scenario, "r.csv", rows), evals.Options{})
		testutil.Contains(t, "error", fmt.Sprint(err), expected)
	}
	_, err := tryRunFile(t, writeShopEval(t, strings.Replace(scenario, "contains", "assert", 1), "r.csv", "question,answer\nHi,Hi"), evals.Options{})
	testutil.Contains(t, "error", fmt.Sprint(err), "without braces")
}
