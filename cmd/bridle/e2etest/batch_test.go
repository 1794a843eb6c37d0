//go:build unix

package e2etest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bridle/bridle/engine/model/modeltest"
	"github.com/bridle/bridle/internal/testutil"
)

func (p *project) newBatch(flags ...string) *process {
	return p.newBridle(append([]string{"batch", "agent.yaml", "rows.csv", "--output", "out.jsonl"}, flags...)...)
}

type batchResult struct {
	ID, Output json.RawMessage
	Status     string
	WaitingFor []string `json:"waiting_for"`
}

// expectResults compares each line of the output, as "ID STATUS OUTPUT", with a prefix.
func (p *project) expectResults(expected ...string) (results []batchResult) {
	p.Helper()
	var actual []string
	for line := range strings.Lines(p.readFile("out.jsonl")) {
		var r batchResult
		testutil.NoError(p, json.Unmarshal([]byte(line), &r))
		text := fmt.Sprintf("%s %s %s", r.ID, r.Status, r.Output)
		if index := len(actual); index < len(expected) && strings.HasPrefix(text, expected[index]) {
			text = expected[index]
		}
		results, actual = append(results, r), append(actual, text)
	}
	testutil.Equal(p, "results", actual, expected)
	return results
}

func TestBatchGivesEachRowAResultInOrder(t *testing.T) {
	p := newProject(t)
	p.writeFile("script.yaml", `rules: [{text: '{"echo": "{{ input }}"}'}]`)
	p.writeFile("agent.yaml", "model: script/script.yaml\ninputs: {count: {type: integer, default: 1}}\noutput: {type: object, properties: {echo: {type: string}}}")
	p.writeFile("rows.csv", "\ufeffID;Input;Count\r\na;<one>;2\r\n;;\r\nb;two;many\r\nc;three;\r\nc;three;\r\n")
	p.newBatch().expectExit(1).expectOutput("Row \"b\": line 4: the input `count` must be an integer", "4 rows: 3 completed, 1 failed")
	p.expectResults(`"a" completed {"echo":"<one>"}`, `"b" failed null`, `"c" completed {"echo":"three"}`, `"c" completed {"echo":"three"}`)

	p.writeFile("rows.csv", strings.Replace(p.readFile("rows.csv"), "many", "5", 1))
	p.newBatch().expectExit(0).expectOutput("4 completed (3 from an earlier invocation)")
	p.expectResults(`"a" completed`, `"b" completed {"echo":"two"}`, `"c" completed`, `"c" completed`)
}

func TestBatchRowNeedsAMessageOnlyIfAnotherHasOne(t *testing.T) {
	p := newShop(t, "inputs: {count: {type: integer}}")
	p.writeFile("rows.csv", "id,input,count\n1,hello,1\nTotal,,1\n")
	p.newBatch().expectExit(1).expectOutput("line 3: the message is empty")
	p.writeFile("rows.csv", "count\n1\n")
	p.newBatch("--output", "other.jsonl").expectExit(0)
}

func TestBatchResumesAfterAKillWithoutRepeatingAWrite(t *testing.T) {
	for _, deletesOutput := range []bool{false, true} {
		t.Run(fmt.Sprint("deletesOutput=", deletesOutput), func(t *testing.T) {
			p := newShop(t, "")
			p.writeFile("rows.csv", "id,input\n1,buy tea\n2,buy slowly\n3,buy jam\n")
			killed := p.newBatch("--parallel", "1", "--approve", "shop.buy").startProcess()
			testutil.WaitUntil(t, "the second write has arrived", func() bool { return strings.Contains(p.readFile("bought"), "slowly") })
			p.newBatch().expectExit(1).expectOutput("another batch is running")
			testutil.NoError(t, killed.Process.Kill())
			killed.expectExit(-1)
			p.writeFile("out.jsonl", p.readFile("out.jsonl")+`{"id":"2","sta`)
			if deletesOutput {
				testutil.NoError(t, os.Remove(filepath.Join(p.dir, "out.jsonl")))
			}

			p.newBatch("--data", "other").expectExit(2).expectOutput("started on another store")
			resumed := p.newBatch("--approve", "shop.buy").expectExit(5).expectOutput(`Row "2" needs a person`, "1 unknown write")
			p.expectResults(`"1" completed`, `"2" completed "Not done`, `"3" completed`)
			resumed.newPrintedCommand("If it did").expectExit(0)
			p.newBatch().expectExit(0)
			p.expectPurchases("tea", "slowly", "jam")
		})
	}
}

func TestBatchCollectsRowsThatWaitedForApproval(t *testing.T) {
	for _, usesServer := range []bool{false, true} {
		t.Run(fmt.Sprint("usesServer=", usesServer), func(t *testing.T) {
			p := newShop(t, "")
			if usesServer {
				p.startServer(nil, "agent.yaml")
			}
			p.writeFile("rows.csv", "id,input\n1,buy tea\n2,hello\n")
			p.newBatch().expectExit(3).expectOutput(`Row "1" needs a person`, "1 completed, 1 waiting")
			approval := p.expectResults(`"1" waiting null`, `"2" completed "You said: hello"`)[0].WaitingFor
			p.newBatch().expectExit(3)
			testutil.Equal(t, "the approval", p.expectResults(`"1" waiting`, `"2" completed`)[0].WaitingFor, approval)

			p.newBridle("approve", approval[0]).expectExit(0)
			p.newBatch().expectExit(0)
			p.expectResults(`"1" completed`, `"2" completed`)
			p.expectPurchases("tea")

			testutil.NoError(t, os.Remove(filepath.Join(p.dir, "out.jsonl")))
			p.newBatch("--approve", "shop.*").expectExit(0)
			p.expectPurchases("tea", "tea")
		})
	}
}

func TestBatchStopsInAnOutageAndRetriesOnlyRowsWithoutAWrite(t *testing.T) {
	p := newProject(t)
	var isRepaired atomic.Bool
	chat := modeltest.NewChatHandler(func(request *modeltest.ChatRequest) modeltest.Answer {
		if strings.Contains(fmt.Sprint(request.Last().Content), "buy") {
			return modeltest.NewCallAnswer("buy", `{"item":"tea"}`)
		}
		return modeltest.NewTextAnswer("Fine")
	})
	var requestCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && requestCount.Add(1) > 1 && !isRepaired.Load() {
			modeltest.ServeStatus(http.StatusUnauthorized, `{"error":{"message":"bad key"}}`)(w, r)
			return
		}
		chat.ServeHTTP(w, r)
	}))
	defer server.Close()
	p.writeFile("agent.yaml", "model: {name: compatible/m, base_url: '"+server.URL+"'}\n"+formatShopTools(p))
	p.writeFile("rows.csv", "input\nbuy\n"+strings.Repeat("hello\n", 12))
	p.newBatch("--parallel", "1", "--approve", "shop.buy").expectExit(1).expectOutput("10 failed, 3 not started", "the batch stopped")
	isRepaired.Store(true)
	p.newBatch("--approve", "shop.buy").expectExit(1).expectOutput("12 completed, 1 failed (1 from an earlier invocation)")
	p.expectPurchases("tea")
}

func TestBatchRefusesToLoseData(t *testing.T) {
	p := newShop(t, "")
	p.writeFile("rows.csv", "input,note\nhello,a\n")
	p.newBatch().expectExit(2).expectOutput("no row is valid", `"note" is set`)
	p.writeFile("rows.csv", "input\nhello\n")
	p.newBridle("batch", "agent.yaml", "rows.csv", "--output", "rows.csv").expectExit(2).expectOutput("is not overwritten")
	p.newBatch().expectExit(0)
	p.writeFile("rows.csv", "input\nchanged\n")
	p.newBatch().expectExit(2).expectOutput("whose row is not in rows.csv")
	p.expectResults(`null completed "You said: hello"`)
}
