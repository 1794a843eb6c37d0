// Package operator serves the routes that end users may not call: those for
// terminal commands, and audit, spending, maintenance, metrics and the console.
package operator

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
)

// ExportFunc converts a run to an eval file that will be saved in directory; see evals.Exporter.
type ExportFunc func(ctx context.Context, runID, directory string) (file string, notes []string, err error)

type handler struct {
	*httpapi.Env
	store       journal.Store
	export      ExportFunc
	metrics     http.HandlerFunc
	permissions Permissions
	files       AgentFiles
	recentViews *lru.Cache[viewKey, time.Time] // when each view was last recorded
}

// Register adds the package's routes to router. Terminal commands need them because
// they cannot open the store while a server has locked it.
func Register(router *httpapi.Router, store journal.Store, export ExportFunc, metrics http.HandlerFunc, permissions Permissions, files AgentFiles) {
	recentViews, _ := lru.New[viewKey, time.Time](maxRecentViews) // fails only for a size below 1
	h := handler{router.Env, store, export, metrics, permissions, files, recentViews}
	router.Env.CanUseConsole = func(r *httpapi.Request) bool {
		_, err := h.restrictToCaller(r, audit.Filter{})
		return err == nil
	}
	router.Handle("GET /v1/operator/runs", httpapi.Authenticated, h.withAuditFilter(h.listRuns))
	router.Handle("POST /v1/operator/runs", httpapi.OperatorOnly, h.startJob)
	router.Handle("GET /v1/operator/runs/{id}/timeline", httpapi.OperatorOnly, h.streamTimeline)
	router.Handle("GET /v1/operator/runs/{id}", httpapi.Authenticated, h.withAuditRecord(journal.AuditRun, h.inspectRun))
	router.Handle("GET /v1/operator/runs/{id}/eval", httpapi.Authenticated, h.withAuditRecord(journal.AuditRun, h.exportRun))
	router.Handle("POST /v1/operator/runs/{id}/cancel", httpapi.Authenticated, h.withAuditRecord(journal.AuditRun, h.cancelRun))
	router.Handle("POST /v1/operator/runs/{id}/resume", httpapi.OperatorOnly, h.resumeRun)
	router.Handle("POST /v1/operator/calls/{id}", httpapi.Authenticated, h.withAuditRecord(journal.AuditCall, h.settleCall))
	router.Handle("GET /v1/operator/agents", httpapi.Authenticated, h.listAgents)
	router.Handle("GET /metrics", httpapi.Public, h.getMetrics)
	router.Handle("GET /v1/operator/overview", httpapi.Authenticated, h.withAuditFilter(h.getOverview))
	router.Handle("GET /v1/operator/variants", httpapi.Authenticated, h.withAuditFilter(h.compareVariants))
	router.Handle("GET /v1/operator/audit", httpapi.Authenticated, h.withAuditFilter(h.exportAudit))
	router.Handle("GET /v1/operator/spending", httpapi.Authenticated, h.withAuditFilter(h.getSpending))
	router.Handle("GET /v1/operator/backup", httpapi.OperatorOnly, h.downloadBackup)
	router.Handle("POST /v1/operator/erase", httpapi.OperatorOnly, h.eraseData)
}

func (h handler) startJob(r *httpapi.Request) error {
	var job apitypes.Job
	if err := r.DecodeBody(httpapi.MaxMessageBodyBytes, &job); err != nil {
		return err
	}
	ref, err := h.findServedAgent(job.Agent)
	if err != nil {
		return err
	}
	ref.Model, ref.Variant = cmp.Or(job.Agent.Model, ref.Model), job.Agent.Variant
	message := engine.Message{Conversation: job.Conversation, Agent: ref, Persona: job.Persona, User: r.User, Input: job.Input, Set: job.Set}
	var run engine.Run
	switch {
	case job.Key == "":
		run, err = h.Engine.Start(r.Context(), message)
	case job.Conversation == "":
		run, err = h.Engine.StartOnce(r.Context(), job.Key, message)
	default:
		err = httpapi.Invalidf(`"key" starts a new conversation, so "conversation" must be omitted`)
	}
	if err == nil {
		r.SetRunHeader(run.ID)
	}
	return r.WriteRun(http.StatusAccepted, run, err)
}

func (h handler) findServedAgent(requested journal.AgentRef) (journal.AgentRef, error) {
	requestedFile, _ := os.Stat(requested.Path)
	for _, agent := range h.Agents() {
		if servedFile, _ := os.Stat(agent.Ref.Path); os.SameFile(requestedFile, servedFile) || agent.Spec.Name == requested.Name {
			return agent.Ref, nil
		}
	}
	return requested, httpapi.Invalidf("the running server does not serve %s; add it to `bridle serve`, or pass a different --data to this command", requested.Path)
}

func (h handler) resumeRun(r *httpapi.Request) error {
	return r.WriteCurrentRun(http.StatusAccepted, h.Engine.Resume(r.Context(), r.PathID()))
}

// streamTimeline writes the events so far as JSON lines. With `follow`, it continues
// until the run ends or waits for a person, which the events alone do not show.
func (h handler) streamTimeline(r *httpapi.Request) error {
	events, err := r.OpenEvents(r.PathID())
	if err != nil {
		return err
	}
	defer events.Close()
	httpapi.SetStreamHeaders(r.Writer, "application/x-ndjson")
	encoder, controller := r.NewEncoder(), http.NewResponseController(r.Writer)
	sendLine := func(line apitypes.TimelineLine) {
		_, _ = encoder.Encode(line), controller.Flush() // a disconnection cancels the context
	}
	sendEvent := func(ev engine.Event) { sendLine(apitypes.TimelineLine{Event: &ev}) }
	if r.GetQuery("follow") != "true" {
		for _, ev := range events.ReadAvailable() {
			sendEvent(ev)
		}
		return nil
	}
	ctx, cancel := h.WithShutdownCancel(r.Context())
	defer cancel()
	sendHeartbeat := func() { sendLine(apitypes.TimelineLine{}) }
	sendHeartbeat()
	if run, err := h.WaitWithHeartbeat(ctx, events, sendEvent, sendHeartbeat); err == nil {
		sendLine(apitypes.TimelineLine{PausedRun: &run})
	} else if ctx.Err() == nil { // otherwise the client has disconnected, or will reconnect
		sendLine(apitypes.TimelineLine{Problem: r.ReportError(err)})
	}
	return nil
}
