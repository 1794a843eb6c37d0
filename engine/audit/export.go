package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/decimal"
	"github.com/bridle/bridle/spec"
)

// readConcurrency overlaps database round trips, and leaves most of the connection pool to runs.
const readConcurrency = 4

// Entry is a line of the export: a run, one of its calls, an operator's action,
// or a conversation that cannot be read.
type Entry struct {
	Type         string    `json:"type"` // "run", "call", "action" or "damaged"
	At           time.Time `json:"at"`   // when it started
	Updated      time.Time `json:"updated"`
	Conversation string    `json:"conversation"`
	Deleted      bool      `json:"deleted,omitempty"` // the conversation, so there are no Inputs and no Result
	Run          string    `json:"run,omitempty"`
	Root         string    `json:"root,omitempty"` // of a sub-agent's run: the one that the user started
	Agent        string    `json:"agent"`
	Persona      string    `json:"persona"`
	User         string    `json:"user"`
	UserName     string    `json:"user_name,omitempty"`
	Roles        []string  `json:"roles,omitempty"`
	Workspace    string    `json:"workspace,omitempty"`
	Status       string    `json:"status,omitempty"`

	Inputs []string          `json:"inputs,omitempty"`
	Error  *journal.RunError `json:"error,omitempty"`
	Usage  *Usage            `json:"usage,omitempty"`

	AgentVersion  string           `json:"agent_version,omitempty"`
	Model         string           `json:"model,omitempty"`
	Variant       string           `json:"variant,omitempty"`
	UnknownWrites int              `json:"unknown_writes,omitempty"` // excludes sub-agents
	Feedback      journal.Feedback `json:"feedback,omitzero"`        // has no comment if Deleted

	Call      string                  `json:"call,omitempty"`
	Tool      string                  `json:"tool,omitempty"`
	Rule      string                  `json:"rule,omitempty"` // that denied it, or else allowed it
	Approvals []journal.AuditApproval `json:"approvals,omitempty"`
	Write     bool                    `json:"write,omitempty"`
	Args      json.RawMessage         `json:"args,omitempty"`
	Facts     []journal.Fact          `json:"facts,omitempty"` // the lookups on which Rule decided
	Sent      []time.Time             `json:"sent,omitempty"`
	Result    string                  `json:"result,omitempty"`
	Settled   *journal.CallSettled    `json:"settled,omitempty"`
	Quotas    []QuotaUse              `json:"quotas,omitempty"`

	Action *journal.OperatorAction `json:"action,omitempty"`
}

// QuotaUse is what a call counted against one quota.
type QuotaUse struct {
	Name     string          `json:"name"`
	Amount   decimal.Decimal `json:"amount"`
	Limit    decimal.Decimal `json:"limit"`
	Exceeded bool            `json:"exceeded,omitempty"` // a person approved the call past Limit
	Released bool            `json:"released,omitempty"` // the call did not take effect, so Amount no longer counts
}

// Usage is what a run and its sub-agents used.
type Usage struct {
	Steps        int     `json:"steps"`
	ToolCalls    int     `json:"tool_calls"`
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Cost         float64 `json:"cost"`
	Estimated    bool    `json:"estimated,omitempty"`
}

// Export emits the runs and calls that were active in the filter's period,
// by conversation, the oldest first. The audit index selects them. A journal
// that still exists adds the messages, results and reads. Operators' actions follow.
func Export(ctx context.Context, store journal.Store, f Filter, emit func(Entry) error) error {
	f, err := f.resolveCriteria(ctx, store)
	if err != nil {
		return err
	}
	runs, err := f.groupByConversation(ctx, store, journal.AuditRun)
	if err != nil {
		return err
	}
	// Only conversations without a journal need these.
	listCalls := sync.OnceValues(func() (recordGroups, error) { return f.groupByConversation(ctx, store, journal.AuditCall) })
	for batch := range slices.Chunk(runs.ids, readConcurrency) {
		var states [readConcurrency]*journal.State
		var loadErrs [readConcurrency]error
		var reads sync.WaitGroup
		for i, id := range batch {
			reads.Go(func() { states[i], loadErrs[i] = journal.Load(ctx, store, id) })
		}
		reads.Wait()
		for i, id := range batch {
			state, damaged := states[i], errors.Is(loadErrs[i], journal.ErrDamaged)
			if ctx.Err() != nil {
				return ctx.Err()
			} else if state == nil && !damaged && !errors.Is(loadErrs[i], journal.ErrNotFound) {
				return loadErrs[i]
			}
			var entries []Entry
			if records := runs.records[id]; !isInJournal(records[0], state) {
				calls, err := listCalls()
				if err != nil {
					return err
				}
				records = slices.DeleteFunc(slices.Concat(records, calls.records[id]), func(r journal.AuditRecord) bool { return isInJournal(r, state) })
				entries = buildIndexEntries(records, damaged)
			}
			for _, entry := range append(entries, f.buildJournalEntries(state)...) {
				if err := emit(entry); err != nil {
					return err
				}
			}
		}
	}
	return f.exportActions(ctx, store, emit)
}

// isInJournal is false if state is nil, or is a later conversation with the same id.
func isInJournal(record journal.AuditRecord, state *journal.State) bool {
	return state != nil && !record.Created.Before(state.Records[0].At)
}

// recordGroups holds audit records by conversation, the oldest first.
type recordGroups struct {
	ids     []string
	records map[string][]journal.AuditRecord
}

func (f Filter) groupByConversation(ctx context.Context, store journal.Store, kind journal.AuditKind) (recordGroups, error) {
	var all []journal.AuditRecord
	err := f.scanRecords(ctx, store, kind, func(record journal.AuditRecord) { all = append(all, record) })
	groups := recordGroups{records: map[string][]journal.AuditRecord{}}
	for _, record := range slices.Backward(all) {
		id := record.Conversation()
		if groups.records[id] == nil {
			groups.ids = append(groups.ids, id)
		}
		groups.records[id] = append(groups.records[id], record)
	}
	return groups, err
}

// buildIndexEntries converts the records of a conversation whose journal is
// damaged or deleted. Each run precedes its calls.
func buildIndexEntries(records []journal.AuditRecord, journalDamaged bool) (entries []Entry) {
	slices.SortStableFunc(records, compareRecords)
	if journalDamaged && !slices.ContainsFunc(records, func(r journal.AuditRecord) bool { return r.Damaged }) {
		first := records[0]
		entries = append(entries, newEntry(journal.AuditRecord{
			ID: first.ID, Created: first.Created, Updated: records[len(records)-1].Updated, Damaged: true,
			Agent: first.Agent, Persona: first.Persona, User: first.User, Workspace: first.Workspace,
		}))
	}
	for _, record := range records {
		entry := newEntry(record)
		entry.Deleted = !journalDamaged
		entries = append(entries, entry)
	}
	return entries
}

// compareRecords orders one conversation's records by time. Within a millisecond
// it uses their ids, which end in a counter.
func compareRecords(a, b journal.AuditRecord) int {
	compareIDs := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	return cmp.Or(a.Created.Compare(b.Created), compareIDs(cmp.Or(a.Run, a.ID), cmp.Or(b.Run, b.ID)), compareIDs(a.ID, b.ID))
}

func (f Filter) buildJournalEntries(state *journal.State) (entries []Entry) {
	if state == nil {
		return nil
	}
	runs := state.Runs
	var agent *spec.Agent
	if f.LoadSpec != nil && state.LatestRun() != nil {
		agent = f.LoadSpec(state.LatestRun().Agent)
	}
	for _, record := range state.AuditTrail() {
		entry := newEntry(record)
		if record.Kind == journal.AuditRun {
			entry.Inputs, entry.Feedback, runs = listInputs(state, runs[0]), runs[0].Feedback, runs[1:]
		} else if call := state.Call(record.ID); agent != nil {
			entry.Result, entry.Facts = policy.ApplyHide(agent, call).Text, policy.HideInFacts(agent, entry.Facts)
			for i := range entry.Approvals {
				entry.Approvals[i].Facts = policy.HideInFacts(agent, entry.Approvals[i].Facts)
			}
		} else {
			entry.Result = call.Result.Text
		}
		if f.matchesRecord(record) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// listInputs returns the message that started run, and those that steered it.
func listInputs(state *journal.State, run *journal.Run) []string {
	inputs := []string{run.Input.JoinText()}
	for _, record := range state.Records[run.StartRecordIndex:run.EndRecordIndex] {
		if added, ok := record.Event.(*journal.MessageAdded); ok {
			inputs = append(inputs, added.Input.JoinText())
		}
	}
	return inputs
}

func newEntry(r journal.AuditRecord) Entry {
	entry := Entry{
		Type: string(r.Kind), At: r.Created, Updated: r.Updated, Conversation: r.Conversation(), Run: r.Run, Root: r.Root,
		Agent: r.Agent, Persona: r.Persona, User: r.User, Roles: r.Roles, Workspace: r.Workspace, Status: r.Status, Error: r.Error,
		UserName: r.UserName, AgentVersion: r.AgentVersion, Model: r.Model, Variant: r.Variant, UnknownWrites: r.UnknownWrites, Feedback: journal.Feedback{Rating: r.Rating},
		Tool: r.Tool, Rule: r.Rule, Write: r.Write, Args: r.Args, Facts: r.Facts, Sent: r.Sent, Settled: r.Settled, Approvals: r.Approvals,
	}
	for _, c := range r.Quotas {
		entry.Quotas = append(entry.Quotas, QuotaUse{c.Quota, c.Amount, c.Limit, c.Approved, c.Released})
	}
	switch u := r.Usage; {
	case r.Damaged:
		entry.Type = "damaged"
	case r.Kind == journal.AuditRun:
		entry.Run, entry.Usage = r.ID, &Usage{u.Steps, u.ToolCalls, u.PromptTokens(), u.Output, u.Cost, u.Estimated}
	case r.Kind == journal.AuditAction:
		entry.Action, entry.Conversation = r.Action, getActionConversation(r)
	default:
		entry.Call = r.ID
	}
	return entry
}
