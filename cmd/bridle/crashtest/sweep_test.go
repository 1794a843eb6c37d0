package crashtest_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/examples/hiring/app"
	"github.com/bridle/bridle/internal/testutil"
	"github.com/bridle/bridle/spec"
)

func TestWriteIsAppliedOnceOrReportedAfterCrashAtAnyPoint(t *testing.T) {
	sweepCrashPoints(t, enginetest.NewStore, false)
}

// sweepCrashPoints crashes an engine in this process at every point of every flow, each attempt on an
// empty store from open. With twice, every crash is also followed by a second, at every later point.
func sweepCrashPoints(t *testing.T, open func(testing.TB) journal.Store, twice bool) {
	for _, flow := range listSweepFlows() {
		t.Run(flow.Tool+string(flow.FollowUp), func(t *testing.T) {
			t.Parallel()
			outcomes := map[journal.CallStatus]int{}
			// runAttempt reports whether the flow was long enough for all of the crashes.
			runAttempt := func(points ...int) (reached bool) {
				t.Run(fmt.Sprint(points), func(t *testing.T) {
					a := newAttempt(t, flow, open(t), points)
					outcomes[a.runToCompletion()]++
					reached = int(a.crashCount.Load()) == len(points)
				})
				return reached && !t.Failed()
			}
			for first := 1; runAttempt(first); first++ {
				for second := first + 1; twice && second <= first+maxRecoveryPoints && runAttempt(first, second); {
					second++
				}
			}
			t.Logf("outcomes: %v", outcomes)
			if outcomes[journal.OK] < 10 {
				t.Errorf("only %d attempts succeeded, expected at least 10", outcomes[journal.OK])
			}
		})
	}
}

// maxRecoveryPoints is how many points after a crash are tried for a second crash.
// It bounds the sweep of a reconcile that keeps polling.
const maxRecoveryPoints = 12

// attempt is one flow, with crashes at given points.
type attempt struct {
	*enginetest.Harness
	t           *testing.T
	flow        writeFlow
	application *app.App

	crashCount      atomic.Int32
	approved        bool
	hasSentFollowUp bool
	inFlight        bool // a crash left the write with no stored outcome
}

func newAttempt(t *testing.T, flow writeFlow, store journal.Store, points []int) *attempt {
	a := &attempt{t: t, flow: flow, application: app.New(app.Options{ResumeDelay: 30 * time.Millisecond})}
	server := httptest.NewServer(a.application)
	t.Cleanup(server.Close)
	text := addSweepQuota(buildAgentFile(t, server.URL), flow)
	file, err := spec.Parse("agent.yaml", []byte(text), spec.Options{})
	testutil.NoError(t, err)
	sources := map[string]tool.Source{}
	for _, source := range file.Sources {
		sources[source.Name] = mcp.New(source, mcp.Options{})
		t.Cleanup(func() { sources[source.Name].Close() })
	}
	var pointCount atomic.Int32
	a.Harness = enginetest.New(t, enginetest.Config{
		File: text, Sources: sources, Store: store, Model: enginetest.NewScriptedModel(enginetest.NewCallReply(flow.Tool, flow.Args)),
		CrashAt: func(point string) bool {
			shouldCrash := slices.Contains(points, int(pointCount.Add(1)))
			if shouldCrash {
				a.crashCount.Add(1)
				t.Log("crash", point)
			}
			return shouldCrash
		},
	})
	a.User = getSampleUser(flow.User)
	return a
}

// runToCompletion simulates the user, and restarts the engine after each crash.
func (a *attempt) runToCompletion() journal.CallStatus {
	t := a.t
	for a.LastRun.ID == "" || a.LastRun.Status.Unfinished() {
		err := a.performNextAction()
		if a.ProcessContext().Err() == nil {
			testutil.NoError(t, err)
			continue
		}
		a.LastRun = engine.Run{}
		heads, _, err := a.Store.List(t.Context(), journal.Query{})
		testutil.NoError(t, err)
		for _, head := range heads {
			a.LastRun = engine.Run{ID: head.Run, Status: journal.Running}
			a.inFlight = a.inFlight || slices.ContainsFunc(enginetest.LoadState(t, a.Store, head.ID).LatestRun().PendingCalls(), func(c *journal.Call) bool {
				return c.Phase == journal.InFlight
			})
		}
		a.Restart()
	}
	status, written := a.flow.assertOutcome(t, a.application, a.LastRun), len(a.application.Writes()) > 0
	if status != journal.OK && (!a.inFlight || written && a.flow.CanReconcile) {
		t.Errorf("the call should have succeeded, but is %s", enginetest.EncodeJSON(a.LastRun.Calls))
	}
	a.checkApproval()
	a.checkQuota(status)
	maxRequestCount := 2 + int(a.crashCount.Load())
	if a.flow.FollowUp != "" {
		maxRequestCount++
		if !a.LastRun.Calls[0].Sent || enginetest.LoadState(t, a.Store, a.LastRun.Conversation).ReplyCount != 3 {
			t.Errorf("expected replies to the request, the follow-up and the outcome; the last run is %s", enginetest.EncodeJSON(a.LastRun))
		}
	}
	if requestCount := len(a.Model.Requests()); requestCount > maxRequestCount {
		t.Errorf("the model received %d requests after %d crashes", requestCount, a.crashCount.Load())
	}
	assertNoTokens(t, a.application, a.GetExposedJSON())
	return status
}

// performNextAction performs the user's next action, and waits until the run pauses.
func (a *attempt) performNextAction() (err error) {
	ctx := a.ProcessContext()
	switch run := a.LastRun; {
	case run.ID == "":
		a.LastRun, err = a.Start(ctx, engine.Message{User: a.User, Input: journal.Input{Text: a.flow.Input}})
	case len(run.Approvals) > 0 && a.flow.FollowUp != "" && !a.hasSentFollowUp:
		err = a.sendFollowUp(ctx)
	case len(run.Approvals) > 0:
		a.checkApproval()
		a.approved = true
		a.confirmLink(run.Approvals[0].Link)
		_, err = a.Decide(ctx, engine.Decision{Approval: run.Approvals[0].ID, Approve: true, By: getSampleUser(a.flow.Approver)})
	case len(run.Questions) > 0:
		a.confirmLink(run.Questions[0].URL)
		_, err = a.Answer(ctx, run.Questions[0].ID, a.User, tool.Answer{Action: "accept"})
	}
	if err != nil {
		return err
	}
	a.LastRun, err = a.Wait(ctx, a.LastRun.ID)
	if err == nil && a.flow.FollowUp != "" {
		err = a.followDetachedCall(ctx)
	}
	return errors.Join(err, ctx.Err())
}

// addSweepQuota adds a quota that allows the flow's write once, so that a second reservation would deny it.
func addSweepQuota(file string, flow writeFlow) string {
	const key = "\nquotas:\n"
	before, after, _ := strings.Cut(file, key)
	return before + key + "  - {name: sweep, tools: hr." + flow.Tool + ", limit: 1, per: 36500d}\n" + after
}

// checkQuota checks that the store counts the write once, unless it certainly did not happen.
func (a *attempt) checkQuota(status journal.CallStatus) {
	call := enginetest.LoadState(a.t, a.Store, a.LastRun.Conversation).Call(a.LastRun.Calls[0].ID)
	if len(call.Quotas) == 0 {
		a.t.Fatalf("the call is %s, and reserved no quota", status)
	}
	expected := "0"
	if status == journal.OK || status == journal.Unknown {
		expected = "1"
	}
	account, err := a.Store.ReadQuotaAccount(a.t.Context(), call.Quotas[0].Account)
	testutil.NoError(a.t, err)
	testutil.Equal(a.t, "the quota's total", account.Total.String(), expected)
}

func (a *attempt) confirmLink(link string) {
	if link != "" {
		testutil.NoError(a.t, a.application.Confirm(link))
	}
}

func (a *attempt) checkApproval() {
	sent := slices.ContainsFunc(a.application.Calls(), func(e app.Entry) bool { return e.Tool == a.flow.Tool })
	if sent && a.flow.Approver != "" && !a.approved {
		a.t.Error("the write was sent before it was approved")
	}
}
