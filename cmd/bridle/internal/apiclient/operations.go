package apiclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/maintenance"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/tool/memory"
	"github.com/bridle/bridle/spec"
)

// ExportAudit is audit.Export on the server's store.
func (c *Client) ExportAudit(ctx context.Context, filter audit.Filter, emit func(audit.Entry) error) error {
	return c.readResponse(ctx, request{path: "/v1/operator/audit?" + filter.EncodeQuery().Encode()}, func(body io.Reader) error {
		for decoder := json.NewDecoder(body); ; {
			var entry audit.Entry
			if err := decoder.Decode(&entry); err == io.EOF {
				return nil
			} else if err != nil {
				return fmt.Errorf("the audit export from %s was interrupted: %w", c.address.URL, err)
			}
			if err := emit(entry); err != nil {
				return err
			}
		}
	})
}

// ListRuns is engine.Engine.ListRuns on the server.
func (c *Client) ListRuns(ctx context.Context, filter audit.Filter, page audit.Page) (engine.RunPage, error) {
	query := filter.EncodeQuery()
	query.Set("sort", page.Sort)
	query.Set("cursor", page.Cursor)
	query.Set("limit", strconv.Itoa(page.Limit))
	return fetchJSON[engine.RunPage](ctx, c, request{path: "/v1/operator/runs?" + query.Encode()})
}

// ReportSpending is audit.ReportSpending on the server's store.
func (c *Client) ReportSpending(ctx context.Context, filter audit.Filter, grouping audit.Grouping) (audit.Report, error) {
	query := filter.EncodeQuery()
	query.Set("by", strings.Join(grouping, ","))
	return fetchJSON[audit.Report](ctx, c, request{path: "/v1/operator/spending?" + query.Encode()})
}

// WriteBackup writes a copy of the server's store.
func (c *Client) WriteBackup(ctx context.Context, w io.Writer) error {
	return c.readResponse(ctx, request{path: "/v1/operator/backup"}, func(body io.Reader) error {
		_, err := io.Copy(w, body)
		return err
	})
}

// EraseData is maintenance.Erase on the server's store.
func (c *Client) EraseData(ctx context.Context, erasure maintenance.Erasure) (maintenance.ErasureResult, error) {
	return fetchJSON[maintenance.ErasureResult](ctx, c, request{path: "/v1/operator/erase", body: erasure})
}

// ListMemories lists a user's notes.
func (c *Client) ListMemories(ctx context.Context, user spec.User) ([]memory.ScopedNote, error) {
	return fetchItems[memory.ScopedNote](ctx, c, request{path: "/v1/memories?workspace=" + url.QueryEscape(user.Workspace), user: &user})
}

// DeleteMemories deletes one of a user's notes with an agent, or all if id is empty.
func (c *Client) DeleteMemories(ctx context.Context, user spec.User, agent, id string) error {
	path := formatPath("/v1/memories/%s", agent)
	if id != "" {
		path += formatPath("/%s", id)
	}
	return c.callJSON(ctx, request{method: http.MethodDelete, path: path + "?workspace=" + url.QueryEscape(user.Workspace), user: &user}, nil)
}
