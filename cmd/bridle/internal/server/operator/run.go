package operator

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
)

const (
	// viewRecordInterval is the minimum time between two records of one operator viewing one run, which the console polls.
	viewRecordInterval = 10 * time.Minute
	maxRecentViews     = 4096
	maxListedActions   = 50
	maxNoteBytes       = 4096
)

// viewKey identifies an operator's views of a run.
type viewKey struct{ operator, run string }

// recordHandlerFunc receives the audit record of the run or call that the path names.
type recordHandlerFunc func(*httpapi.Request, journal.AuditRecord) error

// withAuditRecord calls handle if the path names a record of kind that the caller may see. Run is set in a run's record too.
func (h handler) withAuditRecord(kind journal.AuditKind, handle recordHandlerFunc) httpapi.HandlerFunc {
	return func(r *httpapi.Request) error {
		filter, err := h.restrictToCaller(r, audit.Filter{})
		if err != nil {
			return err
		}
		record, _, err := h.Engine.FindAuditRecord(r.Context(), kind, r.PathID())
		if err != nil {
			return err
		}
		if !filter.MatchesConversation(journal.Head{User: record.User, Workspace: record.Workspace}) {
			return fmt.Errorf("%.80q was %w", r.PathID(), engine.ErrNotFound)
		}
		if kind == journal.AuditRun {
			record.Run = record.ID
		}
		return handle(r, record)
	}
}

// recordAction adds the caller's action on subject to the audit trail. The operator token
// is exempt: its holder has the data directory, and can read the store without the server.
func (h handler) recordAction(r *httpapi.Request, subject journal.AuditRecord, name, detail string) error {
	if r.Operator {
		return nil
	}
	return audit.RecordAction(r.Context(), h.store, subject, journal.OperatorAction{Name: name, By: r.User.ID, ByName: r.User.DisplayName(), Detail: detail})
}

type listedAction struct {
	At time.Time `json:"at"`
	journal.OperatorAction
}

// inspectRun sends nothing unless the view is in the audit trail.
func (h handler) inspectRun(r *httpapi.Request, run journal.AuditRecord) error {
	key := viewKey{r.User.ID, run.ID}
	if recordedAt, _ := h.recentViews.Get(key); !r.Operator && time.Since(recordedAt) >= viewRecordInterval {
		if err := h.recordAction(r, run, "view_run", ""); err != nil {
			return err
		}
		h.recentViews.Add(key, time.Now())
	}
	details, err := h.Engine.InspectRun(r.Context(), run.ID)
	if err != nil {
		return err
	}
	removeSignInURLs(&details)
	records, _, err := h.store.ListAudit(r.Context(), journal.AuditQuery{
		Kind: journal.AuditAction, User: run.User, Conversation: run.Conversation(), Since: run.Created,
	})
	actions := []listedAction{}
	for _, record := range records {
		if record.Run == run.ID && len(actions) < maxListedActions {
			actions = append(actions, listedAction{record.Created, *record.Action})
		}
	}
	return r.WriteResult(http.StatusOK, struct {
		engine.RunDetails
		Actions []listedAction `json:"actions"`
	}{details, actions}, err)
}

// removeSignInURLs clears each Connection.URL, with which an account could be connected for the run's user.
func removeSignInURLs(details *engine.RunDetails) {
	runs := []engine.Run{details.Run}
	if details.Conversation != nil {
		runs = slices.Concat(runs, details.Conversation.Runs)
	}
	for _, run := range runs {
		for index := range run.Connections {
			run.Connections[index].URL = ""
		}
	}
}

func (h handler) cancelRun(r *httpapi.Request, run journal.AuditRecord) error {
	if !journal.Status(run.Status).Unfinished() {
		return fmt.Errorf("%w: %s has ended with the status %s", engine.ErrStateConflict, run.ID, run.Status)
	}
	if err := h.recordAction(r, run, "cancel_run", ""); err != nil { // first, since CancelRequested names no user
		return err
	}
	return r.WriteResult(http.StatusNoContent, nil, h.Engine.Cancel(r.Context(), run.ID))
}

// exportRun makes the file's agent path relative to `dir` for the operator token, and else to the agent's own directory.
func (h handler) exportRun(r *httpapi.Request, run journal.AuditRecord) error {
	directory := r.GetQuery("dir")
	if agent, isServed := h.LookupAgent(run.Agent); isServed && !r.Operator {
		directory = filepath.Dir(agent.Spec.Path)
	}
	file, notes, err := h.export(r.Context(), run.ID, directory)
	if err == nil {
		err = h.recordAction(r, run, "export_eval", "")
	}
	return r.WriteResult(http.StatusOK, apitypes.ExportedEval{File: file, Notes: notes}, err)
}

func (h handler) settleCall(r *httpapi.Request, call journal.AuditRecord) error {
	var body struct {
		Happened *bool
		Note     string
	}
	if err := r.DecodeBody(httpapi.MaxBodyBytes, &body); err != nil {
		return err
	}
	switch {
	case body.Happened == nil:
		return httpapi.Invalidf(`"happened" must be true or false`)
	case len(body.Note) > maxNoteBytes && !r.Operator:
		return httpapi.Invalidf(`"note" has %d bytes; the limit is %d`, len(body.Note), maxNoteBytes)
	}
	runID, err := h.Engine.Settle(r.Context(), journal.CallSettled{
		Call: call.ID, Happened: *body.Happened, By: r.User.ID, ByName: r.User.DisplayName(), Note: body.Note,
	})
	if err == nil && call.Settled == nil {
		err = h.recordAction(r, call, "settle_call", call.ID)
	}
	return r.WriteResult(http.StatusOK, map[string]string{"id": call.ID, "run": runID}, err)
}
