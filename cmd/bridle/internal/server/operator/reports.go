package operator

import (
	"bufio"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"net/http"
	"strconv"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/clip"
)

// maxPageSize limits a page of runs, except for the holder of the operator token.
const maxPageSize = 200

func (h handler) listRuns(r *httpapi.Request, filter audit.Filter) error {
	limit, err := strconv.Atoi(cmp.Or(r.GetQuery("limit"), "50"))
	if err != nil || limit < 0 || !r.Operator && (limit == 0 || limit > maxPageSize) {
		return httpapi.Invalidf("limit must be an integer from 1 to %d, not %.40q", maxPageSize, r.GetQuery("limit"))
	}
	page := audit.Page{Sort: r.GetQuery("sort"), Cursor: r.GetQuery("cursor"), Limit: limit}
	if err := page.Validate(); err != nil {
		return httpapi.Invalidf("%v", err)
	}
	runs, err := h.Engine.ListRuns(r.Context(), filter, page)
	for _, run := range runs.Items {
		for i := range run.Connections {
			if !r.Operator {
				run.Connections[i].URL = "" // only the run's user may have it
			}
		}
	}
	return r.WriteResult(http.StatusOK, runs, err)
}

func (h handler) getOverview(r *httpapi.Request, filter audit.Filter) error {
	overview, err := audit.ReportOverview(r.Context(), h.store, filter)
	return r.WriteResult(http.StatusOK, overview, err)
}

func (h handler) compareVariants(r *httpapi.Request, filter audit.Filter) error {
	comparisons, err := audit.CompareVariants(r.Context(), h.store, filter)
	return httpapi.WriteList(r, comparisons, "", err)
}

// openCSVDownload returns the body of a response that a browser saves as fileName, or nil if the request is for JSON.
func openCSVDownload(r *httpapi.Request, fileName string) (*downloadWriter, error) {
	switch format := r.GetQuery("format"); format {
	case "", "json":
		return nil, nil
	case "csv":
		return &downloadWriter{request: r, contentType: "text/csv; charset=utf-8", fileName: fileName}, nil
	default:
		return nil, httpapi.Invalidf("format must be json or csv, not %.40q", format)
	}
}

// recordExport adds a download to the audit trail, where the operators of each workspace that it covers can see it.
func (h handler) recordExport(r *httpapi.Request, filter audit.Filter, name string) error {
	const maxQueryBytes = 1024
	if h.Identity.IsDisabled() { // the caller exports only their own runs
		return nil
	}
	workspaces := filter.Workspaces
	if workspaces == nil {
		workspaces = []string{""}
	}
	for _, workspace := range workspaces {
		if err := h.recordAction(r, journal.AuditRecord{Workspace: workspace}, name, clip.Truncate(r.URL.Query().Encode(), maxQueryBytes)); err != nil {
			return err
		}
	}
	return nil
}

func (h handler) exportAudit(r *httpapi.Request, filter audit.Filter) error {
	body, err := openCSVDownload(r, "audit.csv")
	if err != nil {
		return err
	}
	if err := h.recordExport(r, filter, "export_audit"); err != nil {
		return err
	}
	filter.LoadSpec = h.Engine.LoadSpec
	if body != nil {
		writer := audit.NewEntryWriter(body)
		if err = audit.Export(r.Context(), h.store, filter, writer.WriteEntry); err == nil {
			err = writer.Flush()
		}
		return body.finishResponse(err)
	}
	body = &downloadWriter{request: r, contentType: "application/x-ndjson"}
	encoder := json.NewEncoder(body)
	encoder.SetEscapeHTML(false)
	return body.finishResponse(audit.Export(r.Context(), h.store, filter, func(entry audit.Entry) error { return encoder.Encode(entry) }))
}

// writeLargeJSON is Request.WriteOK, but never holds the whole encoding of body in memory.
func writeLargeJSON(r *httpapi.Request, body any) error {
	const bufferSize = 64 << 10
	r.Writer.Header().Set("Content-Type", "application/json")
	buffer := bufio.NewWriterSize(r.Writer, bufferSize)
	_ = jsonv2.MarshalWrite(buffer, body, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false)) // fails only if the client has disconnected
	_ = buffer.Flush()
	return nil
}

func (h handler) getSpending(r *httpapi.Request, filter audit.Filter) error {
	body, err := openCSVDownload(r, "spending.csv")
	if err != nil {
		return err
	}
	grouping, err := audit.ParseGrouping(r.GetQuery("by"))
	if err != nil {
		return httpapi.Invalidf("%v", err)
	}
	report, err := audit.ReportSpending(r.Context(), h.store, filter, grouping)
	if err != nil {
		return err
	}
	if err := report.Sort(r.GetQuery("sort"), grouping); err != nil {
		return httpapi.Invalidf("%v", err)
	}
	if body == nil {
		return writeLargeJSON(r, &report)
	}
	if err := h.recordExport(r, filter, "export_spending"); err != nil {
		return err
	}
	return body.finishResponse(report.WriteCSV(body, grouping))
}
