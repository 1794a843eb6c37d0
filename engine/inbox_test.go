package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func listAllInboxPages(t *testing.T, h *enginetest.Harness, q engine.InboxQuery) (approvals []engine.Approval) {
	t.Helper()
	for {
		page, next, err := h.ListInbox(t.Context(), q)
		testutil.NoError(t, err)
		if approvals, q.Cursor = append(approvals, page...), next; next == "" {
			return approvals
		}
	}
}

// startConversationAs sends text in a new conversation of user.
func startConversationAs(h *enginetest.Harness, user spec.User, text string) *enginetest.Harness {
	h.User, h.LastRun = user, engine.Run{}
	return h.SendMessage(text)
}

func TestTheInboxHistoryHasEachOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := newShopHarness(t, managerApprovesPay, newCommandModel(), enginetest.HandleInSequence(returnOK, failWithText("no funds"), resetConnection), nil)
		ana := spec.User{ID: "ana", Name: "Ana Duarte"}
		approve := engine.Decision{Approve: true, By: managerMia}
		for i, decision := range []engine.Decision{approve, approve, approve, {By: managerMia, Reason: "Too much."}, {Withdraw: true, By: ana}} {
			decision.Approval = startConversationAs(h, ana, fmt.Sprintf(`pay {"n":%d}`, i)).PendingApproval().ID
			h.DecideAndWait(decision)
			advanceClock(time.Second)
		}
		testutil.NoError(t, h.Cancel(t.Context(), startConversationAs(h, ana, payOneCall).LastRun.ID))
		advanceClock(time.Second)
		startConversationAs(h, ana, payOneCall)
		advanceClock(2 * time.Hour)

		describeHistory := func(approver spec.User) (lines []string) {
			for _, a := range slices.Backward(listAllInboxPages(t, h, engine.InboxQuery{Approver: approver, Closed: true, Limit: 2})) {
				testutil.Equal(t, "the entry by id", enginetest.EncodeJSON(testutil.Must(h.GetClosedApproval(t.Context(), a.ID, approver))), enginetest.EncodeJSON(a))
				_, err := h.GetClosedApproval(t.Context(), a.ID, spec.User{ID: "cole"})
				testutil.ErrorIs(t, "a colleague's request", err, engine.ErrNotFound)
				lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(a.Outcome.Status, a.Outcome.CallStatus, a.Outcome.ByName, a.Outcome.Reason)), " "))
			}
			return lines
		}
		expected := []string{
			"approved ok Mia Chen", "approved error Mia Chen", "approved unknown Mia Chen", "rejected rejected Mia Chen Too much.",
			"withdrawn withdrawn Ana Duarte", "withdrawn denied", "expired expired",
		}
		testutil.Equal(t, "the decider's history", describeHistory(managerMia), expected)
		testutil.Equal(t, "another manager's history", describeHistory(spec.User{ID: "max", Roles: managerMia.Roles}), expected)
		testutil.Equal(t, "the length of the requester's history", len(describeHistory(ana)), 0)
	})
}

// The inbox equals the approvals that Engine.Approval allows one by one, also after the rules are edited.
func TestTheInboxMatchesTheByRules(t *testing.T) {
	rules := []string{
		managerApprovesPay,
		`approvals: [{tools: shop.pay, by: 'approver.id == user.claims.manager || "admin" in approver.roles'}]`,
		`approvals: [{tools: shop.pay, when: args.n > 1, by: '"manager" in approver.roles && approver.id != user.id'}, {tools: shop.pay, when: args.n < 3, by: 'args.key in approver.roles'}]`,
	}
	for seed := range uint64(6) {
		runWithFakeClock(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 20))
			choose := func(values ...string) string { return values[random.IntN(len(values))] }
			var users []spec.User
			for i := range 8 {
				users = append(users, spec.User{
					ID: fmt.Sprint("u", i), Roles: []string{choose("manager", "admin", "clerk")},
					Workspaces: [][]string{nil, {"acme"}, {"acme", "globex"}}[random.IntN(3)], Claims: map[string]any{"manager": fmt.Sprint("u", random.IntN(3))},
				})
			}
			h, _ := newShopHarness(t, rules[seed%3], newCommandModel(), nil, nil, enginetest.Tool{Name: "ship"})
			var all []engine.Approval
			for range 20 {
				user := users[random.IntN(len(users))]
				if len(user.Workspaces) > 0 {
					user.Workspace = choose(user.Workspaces...)
				}
				text := fmt.Sprintf(`pay {"n":%d,"key":%q}`, random.IntN(4), choose("manager", "clerk")) + choose("", "; ship {}")
				all = append(all, startConversationAs(h, user, text).LastRun.Approvals...)
				advanceClock(time.Duration(random.IntN(2)) * time.Millisecond)
			}
			for _, rule := range []string{rules[seed%3], rules[seed%2]} {
				h.ReplaceFile(baseFile + rule)
				for _, user := range users {
					q := engine.InboxQuery{Approver: user, Workspace: choose("", "acme", "globex"), Limit: random.IntN(4)}
					var expected, actual []string
					for _, a := range all {
						if _, err := h.Approval(t.Context(), a.ID, user); err == nil && (q.Workspace == "" || a.Workspace == "" || a.Workspace == q.Workspace) {
							expected = append(expected, a.ID)
						}
					}
					for _, a := range listAllInboxPages(t, h, q) {
						actual = append(actual, a.ID)
					}
					testutil.Equal(t, "the inbox of "+user.ID, slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected)))
				}
			}
		})
	}
}

// recordCountingStore counts the heads and audit records that it returns.
type recordCountingStore struct {
	journal.Store
	count atomic.Int64
}

func (s *recordCountingStore) List(ctx context.Context, q journal.Query) ([]journal.Head, string, error) {
	heads, next, err := s.Store.List(ctx, q)
	s.count.Add(int64(len(heads)))
	return heads, next, err
}

func (s *recordCountingStore) ListAudit(ctx context.Context, q journal.AuditQuery) ([]journal.AuditRecord, string, error) {
	records, next, err := s.Store.ListAudit(ctx, q)
	s.count.Add(int64(len(records)))
	return records, next, err
}

func TestAnEmptyInboxReadsNoApproval(t *testing.T) {
	for _, by := range []string{`"manager" in approver.roles && approver.id != user.id`, `approver.id == user.claims.manager`} {
		store := &recordCountingStore{Store: enginetest.NewStore(t)}
		h := enginetest.New(t, enginetest.Config{
			File: baseFile + "approvals: [{tools: shop.pay, by: '" + by + "'}]", Store: store, Model: newCommandModel(),
			Sources: map[string]tool.Source{"shop": enginetest.NewSource(enginetest.Tool{Name: "pay"}, enginetest.Tool{Name: "ship"})},
		})
		for i := range 5 {
			startConversationAs(h, spec.User{ID: fmt.Sprint("u", i), Claims: map[string]any{"manager": "mia"}}, "pay {}; ship {}")
		}
		store.count.Store(0)
		testutil.Equal(t, "the length of a colleague's inbox", len(listInbox(t, h, spec.User{ID: "cole"})), 0)
		testutil.Equal(t, "the number of records read", store.count.Load(), 0)
		testutil.Equal(t, "the length of the manager's inbox", len(listInbox(t, h, managerMia)), 5)
	}
}
