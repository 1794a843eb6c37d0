package journal

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// measureTimes updates the durations, and the delegations, of the latest run with record.
func (t *auditTrail) measureTimes(record Record) {
	if !t.waitStart.IsZero() {
		t.waitDuration, t.waitStart = t.waitDuration+max(record.At.Sub(t.waitStart), 0), time.Time{}
	}
	getElapsedMillis := func(at time.Time) *int { return new(int(max(at.Sub(t.run.Created)-t.waitDuration, 0).Milliseconds())) }
	switch e := record.Event.(type) {
	case *RunStarted:
		t.waitDuration = 0
	case *RunPaused:
		if e.AwaitingUser {
			t.waitStart = record.At
		}
	case *QuestionsAsked:
		t.waitStart = record.At
	case *ModelReplied:
		if t.run.FirstTextMillis == nil && e.OutputError == "" && strings.TrimSpace(e.Text()) != "" {
			t.run.FirstTextMillis = getElapsedMillis(cmp.Or(e.FirstTextAt, record.At))
		}
	case *CallDelegated: // the sub-agent's run has this run as its root, even if an earlier run proposed the call
		t.run.Delegations++
	case *RunFinished:
		t.run.DurationMillis = getElapsedMillis(record.At)
	}
}

// addRunMetrics sets the fields of metrics that derive from the current state of run.
func (s *State) addRunMetrics(metrics *RunMetrics, run *Run) {
	metrics.AgentVersion, metrics.Model, metrics.Variant, metrics.Rating = run.AgentVersion, run.Model, run.Agent.Variant, run.Feedback.Rating
	for _, call := range run.Calls {
		isOrigin := call.OriginRun == run.ID
		if call.Status == Unknown && call.LastAttempt != nil && call.LastAttempt.Write && (isOrigin || call.Run == run.ID) {
			metrics.UnknownWrites++ // both the run that proposed a detached call and the one that sent it list it
		}
		if !isOrigin { // a resumed call counts once
			continue
		}
		if call.Status == Denied {
			if metrics.Denials == nil {
				metrics.Denials = map[string]int{}
			}
			metrics.Denials[call.DenyingRule]++
		}
		if call.ApprovalCount > 0 {
			approvals := s.audit.byID[call.ID].Approvals
			metrics.RunApprovals = append(metrics.RunApprovals, summarizeApproval(approvals[len(approvals)-1], call))
		}
	}
	if run == s.LatestRun() && run.isUnresolved() {
		last := run.EndRecordIndex - 1
		for isAnnotation(s.Records[last].Event) { // the run's first record is RunStarted
			last--
		}
		metrics.UnresolvedSince = s.Records[last].At
	}
}

func summarizeApproval(approval AuditApproval, call *Call) RunApproval {
	summary := RunApproval{ApprovalExpired, NotMeasured}
	switch {
	case approval.Decision == "approve":
		summary.State = ApprovalApproved
	case approval.Decision != "": // a withdrawal counts as a rejection
		summary.State = ApprovalRejected
	case call.Status == Pending:
		summary.State = ApprovalPending
	}
	if approval.Decision != "" && !approval.InAdvance {
		summary.WaitMillis = int(max(approval.At.Sub(approval.Requested), 0).Milliseconds())
	}
	return summary
}

// isUnresolved reports whether the run's user lacks a satisfactory answer, and the next step is theirs.
func (r *Run) isUnresolved() bool {
	isForApprover := func(call *Call) bool {
		return call.Approval != nil && call.Approval.Delegated && call.Approval.Decision == nil
	}
	switch r.Status {
	case Running:
		return false
	case Waiting:
		return slices.ContainsFunc(r.PendingCalls(), func(call *Call) bool {
			return call.Approval != nil && call.Approval.Decision == nil && !isForApprover(call)
		}) ||
			len(r.PendingQuestions()) > 0 || len(r.Connections) > 0 || r.TokenState.Awaited
	case Completed:
		return r.Feedback.Rating == RatingDown || slices.ContainsFunc(r.Calls, func(call *Call) bool { return call.Status == Expired && !isForApprover(call) })
	}
	return true
}
