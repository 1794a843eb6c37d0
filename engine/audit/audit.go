// Package audit reads the audit index for an operator: what was done, and what it cost.
// It shows what the conversation's own user could see, and no more.
package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Filter selects what to report. Its zero value selects everything.
type Filter struct {
	Since, Until           time.Time // Until is exclusive
	User, Agent, Workspace string
	Workspaces             []string // that the reader may see; nil: all. "" selects the conversations that have none
	Criteria

	// LoadSpec returns the agent file whose `hide` rules apply to exported results, or nil. It is optional.
	LoadSpec func(journal.AgentRef) *spec.Agent

	runIDs map[string]bool // of the top-level runs that match Criteria; see resolveCriteria
}

func (f *Filter) matchesOwner(user, workspace string) bool {
	return (f.User == "" || user == f.User) && (f.Workspace == "" || workspace == f.Workspace) && (f.Workspaces == nil || slices.Contains(f.Workspaces, workspace))
}

func (f *Filter) matchesAgent(agent string) bool { return f.Agent == "" || agent == f.Agent }

// MatchesConversation reports whether the conversation h may contain a record that f selects.
func (f Filter) MatchesConversation(h journal.Head) bool {
	return f.matchesOwner(h.User, h.Workspace) && f.matchesAgent(h.Agent) && !h.Updated.Before(f.Since) && (f.Until.IsZero() || h.Created.Before(f.Until))
}

// resolveCriteria returns a copy of f whose matchesRecord applies f.Criteria.
func (f Filter) resolveCriteria(ctx context.Context, store journal.Store) (Filter, error) {
	if f.Criteria == (Criteria{}) {
		return f, nil
	}
	f.runIDs = map[string]bool{}
	anyTime := f // a recent record may belong to an old run
	anyTime.Since = time.Time{}
	return f, anyTime.scanRunTrees(ctx, store, func(run *runTree) { f.runIDs[run.ID] = true })
}

// matchesRecord reports whether f selects r, which must have been active in f's period.
func (f Filter) matchesRecord(r journal.AuditRecord) bool {
	return (f.runIDs == nil || f.runIDs[cmp.Or(r.Root, r.Run, r.ID)]) &&
		f.MatchesConversation(journal.Head{User: r.User, Agent: r.Agent, Workspace: r.Workspace, Created: r.Created, Updated: r.Updated})
}

// scanRecords visits the audit records of one kind that f selects, the newest first.
func (f Filter) scanRecords(ctx context.Context, store journal.Store, kind journal.AuditKind, visit func(journal.AuditRecord)) error {
	query := journal.AuditQuery{Kind: kind, Since: f.Since, Until: f.Until, User: f.User}
	return journal.ScanAudit(ctx, store, query, func(page []journal.AuditRecord) error {
		for _, record := range page {
			if f.matchesRecord(record) {
				visit(record)
			}
		}
		return nil
	})
}
