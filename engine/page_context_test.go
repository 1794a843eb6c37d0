package engine_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func TestPageContextIsMaskedTaintsAndIsNotSaid(t *testing.T) {
	m := newMaskedModel(enginetest.NewCallReply("find", `{"email":"{last}"}`, "send", `{"to":"{last}"}`), enginetest.NewTextReply("Done."))
	h, _ := newMaskHarness(t, maskFile+`
guards: [{tools: app.find, deny: not said(args.email)}]
approvals: [{tools: app.send, auto: not tainted}]
`, m, enginetest.Tool{Name: "find", ReadOnly: true}, enginetest.Tool{Name: "send"})
	input := journal.Input{Text: "Write to this customer", PageContext: `{"customer":"ana@shop.test","order":1042}`}
	h.LastRun = testutil.Must(h.Start(t.Context(), engine.Message{User: h.User, Input: input}))
	h.WaitUntilPaused().AssertStatus(journal.Waiting, journal.Denied, journal.Pending)
	assertSame(t, string(h.PendingApproval().Args), `{"to":"ana@shop.test"}`)
	h.Restart()
	h.Approve()
	assertNotSent(t, m, "ana@shop.test")
	requests := m.Requests()
	parts := requests[len(requests)-1].Messages[0].Parts
	if len(parts) != 2 || !strings.Contains(parts[0].Text, `"order":1042`) || parts[1].Text != input.Text {
		t.Errorf("the first message has the parts %+v", parts)
	}
}

func TestInvalidPageContextIsRejected(t *testing.T) {
	h, _ := newMaskHarness(t, maskFile, newMaskedModel(enginetest.NewTextReply("Done.")))
	for pageContext, expected := range map[string]error{
		`[1]`: engine.ErrInvalid, `{"a":`: engine.ErrInvalid,
		`{"a":"` + strings.Repeat("x", engine.MaxPageContext) + `"}`: engine.ErrTooLarge,
	} {
		if _, actual := h.Start(t.Context(), engine.Message{User: h.User, Input: journal.Input{Text: "hi", PageContext: pageContext}}); !errors.Is(actual, expected) {
			t.Errorf("%.20s: actual %v, expected %v", pageContext, actual, expected)
		}
	}
}
