// Package telemetry turns committed records into metrics, spans and log lines.
//
// It records only ids, times, counts, and names from an agent file or a tool
// listing. It never records text from a user, a model or a tool.
package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
)

// Telemetry is an engine.Observer.
type Telemetry struct {
	logger  *slog.Logger
	metrics *registry // nil in a job
	tracer  *tracer   // nil unless the OTEL_* variables ask for traces
}

// NewForServer keeps metrics, logs the end of each run, and exports traces if the
// environment enables them.
func NewForServer(logger *slog.Logger, version string) *Telemetry {
	return &Telemetry{logger, newRegistry(), newTracer(logger, version, "")}
}

// NewForJob only exports traces, under traceparent if that is not empty. The Observer
// is nil unless the environment enables them; flush exports the remaining spans.
func NewForJob(logger *slog.Logger, version, traceparent string) (_ engine.Observer, flush func()) {
	t := &Telemetry{logger: slog.New(slog.DiscardHandler), tracer: newTracer(logger, version, traceparent)}
	if t.tracer == nil {
		return nil, t.Close
	}
	return t, t.Close
}

// Close exports the remaining spans.
func (t *Telemetry) Close() {
	if t.tracer != nil {
		t.tracer.flushAndStop()
	}
}

// Trace implements engine.Observer.
func (t *Telemetry) Trace(ctx context.Context) *journal.Trace {
	if t.tracer == nil {
		return nil
	}
	header, _ := ctx.Value(traceparentKey{}).(string)
	return t.tracer.joinOrStartTrace(header)
}

// Committed implements engine.Observer.
func (t *Telemetry) Committed(s *journal.State, from int) {
	for i, record := range s.Records[from:] {
		switch e := record.Event.(type) {
		case *journal.RunStarted:
			t.metrics.addToCounter("bridle_runs_started_total", 1, "agent", s.Agent.Name)
		case *journal.RunFinished:
			t.recordRun(s, record.At)
		case *journal.CallDenied:
			t.metrics.addToCounter("bridle_denials_total", 1, "agent", s.Agent.Name, "rule", e.Rule)
			t.recordToolCall(s, s.Call(e.Call), from+i)
		case *journal.CallFinished:
			t.recordToolCall(s, s.Call(e.Call), from+i)
		case *journal.ApprovalRequested:
			t.metrics.addToCounter("bridle_approvals_total", 1, "agent", s.Agent.Name, "event", "requested")
		case *journal.ApprovalDecided:
			event := "rejected"
			if e.Approve {
				event = "approved"
			} else if e.Withdrawn {
				event = "withdrawn"
			}
			t.metrics.addToCounter("bridle_approvals_total", 1, "agent", s.Agent.Name, "event", event)
		default:
			if model, bill := journal.GetModelUsage(e); model != "" {
				t.recordModelCall(s, model, bill, from+i)
			}
		}
	}
}

func (t *Telemetry) recordRun(s *journal.State, at time.Time) {
	run, agent, code := s.LatestRun(), s.Agent.Name, ""
	if run.Error != nil {
		code = run.Error.Code
	}
	worked := run.ActiveDuration(at)
	t.metrics.addToCounter("bridle_runs_total", 1, "agent", agent, "status", string(run.Status))
	t.metrics.observeDuration("bridle_run_duration_seconds", worked, "agent", agent)
	line := []slog.Attr{slog.String("run", run.ID), slog.String("agent", agent), slog.String("status", string(run.Status)), slog.Int64("ms", worked.Milliseconds())}
	if run.Error != nil {
		line = append(line, slog.String("code", code), slog.String(detailKey, run.Error.Message))
	}
	if run.Trace != nil {
		line = append(line, slog.String("trace", run.Trace.ID))
	}
	t.logger.LogAttrs(context.Background(), slog.LevelInfo, "a run ended", line...)
	if t.tracer.isSampled(run) {
		t.tracer.enqueueSpan(newAgentSpan(s, at, code))
	}
}

func (t *Telemetry) recordModelCall(s *journal.State, model string, bill journal.ModelUsage, recordIndex int) {
	agent, status, end := s.Agent.Name, "ok", s.Records[recordIndex]
	if _, failed := end.Event.(*journal.ModelFailed); failed {
		status = "error"
	}
	before := recordIndex - 1 // the call began after the driver's previous record
	for journal.IsRequest(s.Records[before].Event) {
		before--
	}
	start := s.Records[before].At
	t.metrics.addToCounter("bridle_model_calls_total", 1, "agent", agent, "model", model, "status", status)
	t.metrics.observeDuration("bridle_model_duration_seconds", end.At.Sub(start), "model", model)
	t.metrics.addToCounter("bridle_tokens_total", float64(bill.PromptTokens()), "agent", agent, "model", model, "type", "input")
	t.metrics.addToCounter("bridle_tokens_total", float64(bill.Output), "agent", agent, "model", model, "type", "output")
	t.metrics.addToCounter("bridle_cost_total", bill.Cost, "agent", agent, "model", model)
	if t.tracer.isSampled(s.LatestRun()) {
		t.tracer.enqueueSpan(newChatSpan(s, recordIndex, start))
	}
}

func (t *Telemetry) recordToolCall(s *journal.State, call *journal.Call, recordIndex int) {
	name, start, end := getToolLabel(call), s.Records[recordIndex].At, s.Records[recordIndex].At
	sends := call.SendCount
	for _, record := range slices.Backward(s.Records[:recordIndex]) {
		if sends == 0 {
			break
		}
		if started, ok := record.Event.(*journal.CallStarted); ok && started.Call == call.ID {
			start, sends = record.At, sends-1
		}
	}
	t.metrics.addToCounter("bridle_tool_calls_total", 1, "agent", s.Agent.Name, "tool", name, "status", string(call.Status))
	if call.SendCount > 0 {
		t.metrics.observeDuration("bridle_tool_duration_seconds", end.Sub(start), "agent", s.Agent.Name, "tool", name)
	}
	if t.tracer.isSampled(s.LatestRun()) {
		t.tracer.enqueueSpan(newToolSpan(s, call, name, start, end))
	}
}

// getToolLabel returns the call's tool only if the gate found it. Any other name is
// text that the model made up.
func getToolLabel(call *journal.Call) string {
	if call.RedactedArgs != nil || call.Status == journal.OK || call.DenyingRule == policy.RuleSchema || call.DenyingRule == policy.RuleBind {
		return call.Tool
	}
	return "unknown"
}
