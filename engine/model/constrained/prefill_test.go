package constrained_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
)

// newPrefillModel returns a small model whose reply is each of calls with its probability, in tokens of tokenBytes.
func newPrefillModel(tokenBytes int, calls map[string]float64) *fakeModel {
	predictToken := func(text string) (best model.Token) {
		weights, total := map[string]float64{}, 0.0
		for call, weight := range calls {
			if rest, ok := strings.CutPrefix(call, text); ok && rest != "" {
				weights[rest[:min(len(rest), tokenBytes)]] += weight
				total += weight
			}
		}
		for _, next := range slices.Sorted(maps.Keys(weights)) {
			token := model.Token{Text: next, Logprob: math.Log(weights[next] / total)}
			if best.Text == "" || token.Logprob > best.Logprob {
				best.Text, best.Logprob = token.Text, token.Logprob
			}
			best.Alternatives = append(best.Alternatives, token)
		}
		return best
	}
	return &fakeModel{info: model.Info{EnforcesSchema: true, SupportsPrefill: true, ParameterCount: 1e9}, respond: func(req *model.Request) *model.Reply {
		last := req.Messages[len(req.Messages)-1]
		switch {
		case req.Decoding == nil:
			return newTextReply("I cannot.")
		case req.Decoding.Schema != nil:
			return newTextReply("not JSON")
		case last.Role == model.User:
			return newDecisionReply(0.9)
		}
		prefill, text, tokens := model.JoinText(last.Parts), "", []model.Token(nil)
		for token := predictToken(prefill); token.Text != "" && len(tokens) < req.Decoding.MaxTokens; token = predictToken(prefill + text) {
			text, tokens = text+token.Text, append(tokens, token)
		}
		return &model.Reply{Parts: []model.Part{{Text: text}}, Tokens: tokens, Truncated: len(tokens) == req.Decoding.MaxTokens}
	}}
}

func formatCall(name, args string) string {
	return `{"name": "` + name + `", "arguments": ` + args + `}`
}

func TestArgumentsAreRepairedFromTheUsersValues(t *testing.T) {
	const (
		amount   = `"amount":{"type":"number"}`
		city     = `"city":{"type":"string","description":"Such as Oslo"}`
		date     = `"date":{"type":"string"}`
		items    = `"items":{"type":"array","items":{"type":"string"}}`
		carrier  = `"carrier_id":{"type":"integer","description":"The carrier: 1 for ship, 2 for airmail"}`
		longList = `"a1", "b2", "c3", "d4", "e5", "f6", "g7", "h8", "i9", "j10", "k11", "l12", "m13", "n14", "o15", "p16", "q17", "r18"`
	)
	type arguments = map[string]float64
	extended := arguments{`{"city": "dock 4"}`: 0.3}
	for _, letter := range "abcdefg" {
		extended[`{"city": "dock 4 && echo `+string(letter)+`"}`] = 0.1
	}
	for name, c := range map[string]struct {
		message, properties string // the first property is required
		proposals           arguments
		expected            string
	}{
		"a wrong number":             {"send the parcel for 50", amount, arguments{`{"amount": 100}`: 0.7, `{"amount": 50}`: 0.3}, `send_parcel {"amount":50}`},
		"a prefix of the number":     {"send the parcel 10", amount, arguments{`{"amount": 100}`: 1}, `What should I use for "amount"?`},
		"an improbable number":       {"send the parcel 7", amount, arguments{`{"amount": 100}`: 0.99, `{"amount": 7}`: 0.01}, `What should I use for "amount"?`},
		"a copied example":           {"send the parcel to Little Rock.", city, arguments{`{"city": "Oslo"}`: 0.9, `{"city": "Little Rock"}`: 0.1}, `send_parcel {"city":"Little Rock"}`},
		"an extended command":        {"send the parcel to dock, number 4", city, extended, `send_parcel {"city":"dock 4"}`},
		"a copied optional example":  {"send the parcel for 5 to Rome", amount + "," + city, arguments{`{"amount": 5, "city": "Oslo"}`: 0.7, `{"amount": 5, "city": "Rome"}`: 0.3}, `send_parcel {"amount":5,"city":"Rome"}`},
		"today's year":               {"send the parcel on 10 May 2031", date, arguments{`{"date": "2027-01-10"}`: 0.6, `{"date": "2031-05-10"}`: 0.4}, `send_parcel {"date":"2031-05-10"}`},
		"an omitted optional code":   {"send the parcel for 5 by airmail", amount + "," + carrier, arguments{`{"amount": 5}`: 0.9, `{"amount": 5, "carrier_id": 2}`: 0.1}, `send_parcel {"amount":5,"carrier_id":2}`},
		"a quoted number and a null": {"send the parcel for 5", amount + "," + city, arguments{`{"amount": "5", "city": null}`: 1}, `send_parcel {"amount":5}`},
		"a missing time":             {"send the parcel", `"sent_at":{"type":"string"}`, arguments{`{"sent_at": "2031-05-06T10:00:00Z"}`: 0.6, `{"sent_at": ""}`: 0.4}, `What should I use for "sent at" (a date and time)?`},
		"a missing choice":           {"send the parcel", `"size":{"enum":["small","medium","large"]}`, arguments{`{"size": "small"}`: 1, `{"size": "medium"}`: 1, `{"size": "large"}`: 1}, `What should I use for "size" (small, medium, large)?`},
		"added items":                {"send the parcel with tea", items, arguments{`{"items": ["tea", "milk"]}`: 1}, `send_parcel {"items":["tea"]}`},
		"a long list":                {"send the parcel with " + longList, items, arguments{`{"items": [` + longList + `]}`: 1}, `send_parcel {"items":[` + strings.ReplaceAll(longList, " ", "") + `]}`},
		"a loop":                     {"send the parcel for 5", amount + "," + items, arguments{`{"amount": 5, "items": [` + strings.Repeat(`"tea", `, 900): 1}, `send_parcel {"amount":5}`},
		"an unrelated request":       {"who won the cup?", city, arguments{`{"city": "Oslo"}`: 1}, "I cannot."},
	} {
		t.Run(name, func(t *testing.T) {
			calls := map[string]float64{}
			for args, probability := range c.proposals {
				calls[formatCall("send_parcel", args)] = probability
			}
			m, required := newPrefillModel(1, calls), strings.Split(c.properties, `"`)[1]
			actual := runStep(t, m, newRequest([]*model.Tool{newTool("send_parcel", "", true, c.properties, required)}, "user: "+c.message))
			testutil.Equal(t, "reply", actual, c.expected)
		})
	}
}

func TestArgumentIsRepairedUnderAGrammar(t *testing.T) {
	for probability, expected := range map[float64]string{0.3: `refund_order {"amount":50,"id":71}`, 0.001: questionText} {
		proposed := newCallReply("refund_order", `{"id": 71, "amount": 100}`)
		proposed.Tokens = []model.Token{{Text: proposed.Parts[0].Text}}
		repaired := newCallReply("refund_order", `{"amount": 50}`)
		repaired.Tokens = []model.Token{{Text: repaired.Parts[0].Text, Logprob: math.Log(probability)}}
		m := &fakeModel{replies: []*model.Reply{
			newDecisionReply(0.9), proposed, repaired, newTextReply(`{"question": "` + questionText + `"}`),
		}}
		testutil.Equal(t, "reply", runStep(t, m, newRequest(shopTools[3:], "user: refund 50 on order 71")), expected)
		testutil.Contains(t, "schema", string(m.requests[2].Decoding.Schema), `"amount":{"enum":[50]}`)
	}
}

func TestProseAfterAPrefillFallsBackToTheGrammar(t *testing.T) {
	prose := &model.Reply{Parts: []model.Part{{Text: "Certainly, I will"}}, Truncated: true}
	m := &fakeModel{info: model.Info{SupportsPrefill: true}, replies: []*model.Reply{newDecisionReply(0.9), prose, newCallReply("get_order", `{"id": 71}`)}}
	testutil.Equal(t, "call", runStep(t, m, newRequest(shopTools[:1], "user: show 71")), `get_order {"id":71}`)
}

func TestLoopUnderAGrammarEndsAtTheFirstLimit(t *testing.T) {
	var counting string
	for i := range 30 {
		counting += fmt.Sprintf(`{"row": %d}, `, 100+i)
	}
	for _, loop := range []string{strings.Repeat(`"tea", `, 30), counting, `"` + strings.Repeat("I am sorry for that. ", 9)} {
		m := newCallingModel(&model.Reply{Parts: []model.Part{{Text: `{"name": "save", "arguments": {"rows": [` + loop}}, Truncated: true})
		actual := runStep(t, m, newRequest([]*model.Tool{newTool("save", "", true, `"rows":{"type":"array"}`, "rows")}, "user: save the rows"))
		testutil.Equal(t, "reply and request count", fmt.Sprint(actual, len(m.requests)), fmt.Sprint(questionText, 3))
	}
}

func TestSelectionFindsTheMostProbableOfferedTool(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	names := []string{"get", "get_order", "get_orders", "getter", "list", "list_orders", "z"}
	for range 200 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		calls, tools := map[string]float64{formatCall("other", "{}"): 5}, []*model.Tool(nil)
		for i, name := range names[:2+random.IntN(5)] {
			calls[formatCall(name, "{}")] = math.Pow(0.1, float64(i))
			tools = append(tools, newTool(name, "", false, ""))
			tools[i].Name = "shop__" + name // as the engine names a tool whose own name has a dot
		}
		m := newPrefillModel(1+random.IntN(8), calls)
		testutil.Equal(t, "call", runStep(t, m, newRequest(tools, "user: go")), "shop__"+names[0]+" {}")
		testutil.NotContains(t, "prompt", renderPrompt(m.requests[0]), "shop__")
	}
}

func TestDescribedToolFollowsOneThatCannotBeFilled(t *testing.T) {
	tools := []*model.Tool{
		newTool("book_room", "Book a room.", true, `"hotel":{"type":"string"}`, "hotel"),
		newTool("rent_car", "Rent a car at an airport.", true, `"days":{"type":"integer"}`, "days"),
	}
	m := newPrefillModel(1, map[string]float64{formatCall("book_room", `{"hotel": ""}`): 0.7, formatCall("rent_car", `{"days": 3}`): 0.3})
	testutil.Equal(t, "call", runStep(t, m, newRequest(tools, "user: rent a car at the airport for 3 days")), `rent_car {"days":3}`)
}

func TestAnotherLanguageGetsTheModelsOwnWords(t *testing.T) {
	m := newCallingModel(newCallReply("refund_order", `{"id": 12, "amount": 5}`))
	m.info.ParameterCount = 1e9
	testutil.Equal(t, "question", runStep(t, m, newRequest(shopTools[3:], "user: Ich möchte eine Erstattung")), questionText)
	testutil.Contains(t, "prompt", renderPrompt(m.requests[len(m.requests)-1]), "Use my language.")

	m = &fakeModel{replies: []*model.Reply{newDecisionReply(0.15), newTextReply("Gut.")}}
	testutil.Equal(t, "refusal", runStep(t, m, newRequest(shopTools, "user: 71 ist falsch", "assistant: Stornieren?", "user: nein")), "Gut.")
}
