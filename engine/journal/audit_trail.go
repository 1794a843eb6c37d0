package journal

import (
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// maxSpendEntries is the length of AuditRecord.Spending from which model calls
// of the same UTC day are merged, since each commit rewrites the run's record.
const maxSpendEntries = 32

// auditTrail derives audit records from State.Records. It is built on demand and
// incrementally, so a read-only fold does not pay for it.
type auditTrail struct {
	records  []*AuditRecord // runs and calls, in order of creation
	changes  []auditChange  // parallel to State.Records
	byID     map[string]*AuditRecord
	run      *AuditRecord // the latest
	runCount int
	granted  []string // tools approved for the rest of the conversation

	waitStart    time.Time     // zero unless the latest run waits for a person
	waitDuration time.Duration // of the latest run's finished waits
}

// auditChange holds the records that one event modified. Any may be nil.
type auditChange struct {
	run, call   *AuditRecord
	previousRun *AuditRecord // set by RunStarted, which clears its UnresolvedSince
}

// AuditTrail returns a record for every run and every call, reads included, in
// order of creation.
func (s *State) AuditTrail() []AuditRecord {
	trail := s.updateAuditTrail()
	records := make([]AuditRecord, len(trail.records))
	runIndex := 0
	for i, record := range trail.records {
		if record.Kind == AuditRun {
			records[i] = s.snapshotRunRecord(*record, s.Runs[runIndex])
			runIndex++
		} else {
			records[i] = snapshotCallRecord(*record, s.calls[record.ID])
		}
	}
	return records
}

// AuditChanges returns Commit.Audit for a commit of s.Records[after:].
func (s *State) AuditChanges(after int) (records []AuditRecord) {
	if slices.ContainsFunc(s.Records[after:], isTransfer) {
		after = 0 // every record has a new user
	}
	seen := map[*AuditRecord]bool{nil: true}
	for _, change := range s.updateAuditTrail().changes[after:] {
		if previous := change.previousRun; !seen[previous] && s.FindRun(previous.ID).isUnresolved() {
			records, seen[previous] = append(records, s.snapshotRunRecord(*previous, s.FindRun(previous.ID))), true
		}
		if !seen[change.run] {
			records = append(records, s.snapshotRunRecord(*change.run, s.FindRun(change.run.ID)))
		}
		if !seen[change.call] && isIndexed(change.call, s.calls[change.call.ID]) {
			call := snapshotCallRecord(*change.call, s.calls[change.call.ID])
			records = append(records, call)
			if len(call.Approvals) > 0 {
				records = append(records, s.buildInboxRecord(call))
			}
		}
		seen[change.run], seen[change.call] = true, true
		if change.call != nil { // the metrics of a detached call are in an earlier run
			if origin := s.audit.byID[s.calls[change.call.ID].OriginRun]; !seen[origin] {
				records, seen[origin] = append(records, s.snapshotRunRecord(*origin, s.FindRun(origin.ID))), true
			}
		}
	}
	return records
}

// isIndexed reports whether a call belongs in the AuditIndex.
func isIndexed(record *AuditRecord, call *Call) bool {
	return record.Write || len(record.Approvals) > 0 || call.Status == Denied
}

// BackfillAudit returns the records of a conversation that was stored before the
// AuditIndex existed. If events is nil or cannot be folded, it returns one
// Damaged record, so that reports can name the conversation that they omit.
func BackfillAudit(head Head, events [][]byte) []AuditRecord {
	if records, err := DecodeAll(events); err == nil && events != nil {
		if state, err := Fold(records); err == nil {
			return state.AuditChanges(0)
		}
	}
	return []AuditRecord{{
		Kind: AuditRun, ID: head.ID, Created: head.Created, Updated: head.Updated, Damaged: true,
		Agent: head.Agent, Persona: head.Persona, User: head.User, Workspace: head.Workspace,
	}}
}

func (s *State) snapshotRunRecord(record AuditRecord, run *Run) AuditRecord {
	s.addRunMetrics(&record.RunMetrics, run)
	record.Status, record.Error, record.Usage = string(run.Status), run.Error, run.Usage
	record.Spending, record.ToolErrors = slices.Clone(record.Spending), maps.Clone(record.ToolErrors)
	return record
}

func snapshotCallRecord(record AuditRecord, call *Call) AuditRecord {
	record.Status, record.Settled, record.Args = string(call.Status), call.Settlement, call.RedactedArgs
	record.Approvals, record.Sent, record.Quotas = slices.Clone(record.Approvals), slices.Clone(record.Sent), call.Quotas
	if call.LastAttempt != nil {
		record.Args = call.LastAttempt.VisibleArgs()
	} else if record.Args == nil && isEmbeddableJSON(call.ModelProposal.Args) {
		record.Args = []byte(call.ModelProposal.Args)
	}
	switch {
	case call.LastAttempt == nil || !call.LastAttempt.Write:
	case call.Status == Unknown, call.Status == Pending && call.HasUnconfirmedSend:
		record.Delivery = DeliveryUnknown
	case call.Status == Pending && call.Phase == InFlight:
		record.Delivery = DeliveryInFlight
	}
	return record
}

// isEmbeddableJSON reports whether text is JSON that stays within the decoder's
// depth limit as a field of another value.
func isEmbeddableJSON(text string) bool {
	return json.Valid([]byte(text)) && json.Valid([]byte("["+text+"]"))
}

func (s *State) updateAuditTrail() *auditTrail {
	if s.audit == nil {
		s.audit = &auditTrail{byID: map[string]*AuditRecord{}}
	}
	trail := s.audit
	for _, record := range s.Records[len(trail.changes):] {
		change := trail.applyRecord(s, record)
		for _, changed := range [...]*AuditRecord{change.run, change.call} {
			if changed != nil {
				changed.Updated = record.At
			}
		}
		trail.changes = append(trail.changes, change)
	}
	return trail
}

// applyRecord updates the trail with one of s.Records. s may be further ahead.
func (t *auditTrail) applyRecord(s *State, record Record) auditChange {
	var call, previousRun *AuditRecord
	switch e := record.Event.(type) {
	case *RunStarted:
		previousRun = t.run
		t.addRun(s, e, record.At)
	case *ModelReplied:
		for _, part := range e.Parts {
			if part.Call != nil {
				t.addCall(s.calls[part.Call.ID], record.At)
			}
		}
	case *ApprovalRequested:
		call = t.byID[e.Call]
		call.Write, call.Rule, call.Facts = e.Write, "approval", e.Facts
		call.Approvals = append(call.Approvals, AuditApproval{ID: e.ID, Args: e.RedactedArgs, Reason: e.Reason, Warning: e.Warning, Facts: e.Facts, Requested: record.At})
	case *ApprovalDecided:
		call = t.byID[s.approvals[e.ID].Call]
		t.recordDecision(call, e, record.At)
	case *ApprovalVoided:
		call = t.byID[s.approvals[e.ID].Call]
		call.Approvals[len(call.Approvals)-1].Voided = e.Reason
	case *CallStarted:
		call = t.byID[e.Call]
		call.Sent, call.Write, call.Facts = append(call.Sent, record.At), e.Write, e.Facts
		call.Rule = t.getAllowingRule(call)
	case *CallDenied:
		call = t.byID[e.Call]
		call.Rule, call.Facts = e.Rule, e.Facts
	case *CallsResumed:
		for _, id := range e.Calls {
			t.byID[id].Run = t.run.ID // its next event stores the record
		}
	case *CallDeferred:
		call = t.byID[e.Call]
	case *CallDelegated:
		call = t.byID[e.Call]
	case *QuestionsAsked:
		call = t.byID[e.Call]
	case *CallFinished:
		call = t.byID[e.Call]
		if e.Status == Errored {
			if t.run.ToolErrors == nil {
				t.run.ToolErrors = map[string]int{}
			}
			t.run.ToolErrors[call.Tool]++
		}
	case *FeedbackGiven:
		return auditChange{run: t.byID[e.Run]}
	case *ConversationTransferred:
		t.transferRecords(e.User)
		return auditChange{}
	case *ConversationRenamed:
		return auditChange{}
	case *CallSettled: // may follow later runs
		return auditChange{run: t.byID[t.byID[e.Call].Run], call: t.byID[e.Call]}
	}
	if model, bill := GetModelUsage(record.Event); bill != (ModelUsage{}) {
		t.addSpend(ModelSpend{record.At, model, bill})
	}
	t.measureTimes(record)
	return auditChange{t.run, call, previousRun}
}

func (t *auditTrail) addRun(s *State, e *RunStarted, at time.Time) {
	t.runCount++
	t.run = &AuditRecord{
		Kind: AuditRun, ID: s.Runs[t.runCount-1].ID, Created: at, Agent: s.Agent.Name, Persona: s.Runs[t.runCount-1].Persona,
		User: s.User.ID, UserName: e.User.DisplayName(), Roles: e.User.Roles, Workspace: s.User.Workspace,
	}
	if e.ParentChain != nil {
		t.run.Root = e.ParentChain.Root
	}
	t.records, t.byID[t.run.ID] = append(t.records, t.run), t.run
}

func (t *auditTrail) addCall(call *Call, at time.Time) {
	run := t.run
	record := &AuditRecord{
		Kind: AuditCall, ID: call.ID, Created: at, Updated: at, Run: run.ID, Tool: call.Tool, Root: run.Root, Agent: run.Agent,
		Persona: run.Persona, User: run.User, UserName: run.UserName, Roles: run.Roles, Workspace: run.Workspace,
	}
	t.records, t.byID[call.ID] = append(t.records, record), record
}

func (t *auditTrail) addSpend(spend ModelSpend) {
	const day = 24 * time.Hour
	if n := len(t.run.Spending); n >= maxSpendEntries {
		if last := &t.run.Spending[n-1]; last.At.Truncate(day).Equal(spend.At.Truncate(day)) {
			last.Usage.addUsage(spend.Usage)
			return
		}
	}
	t.run.Spending = append(t.run.Spending, spend)
}

func (t *auditTrail) recordDecision(call *AuditRecord, e *ApprovalDecided, at time.Time) {
	approval := &call.Approvals[len(call.Approvals)-1]
	approval.Decision = e.Verb()
	approval.By, approval.ByName = e.By.ID, e.By.DisplayName()
	approval.At, approval.Note, approval.InAdvance, approval.Always = at, e.Reason, e.InAdvance, e.Always
	if e.Always {
		t.granted = appendUnique(t.granted, call.Tool)
	}
}

func (t *auditTrail) getAllowingRule(call *AuditRecord) string {
	switch {
	case len(call.Approvals) > 0:
		return "approval"
	case slices.Contains(t.granted, call.Tool):
		return "always"
	case call.Write:
		return "auto"
	}
	return "persona"
}
