package runner

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/spec"
)

// toolInterceptor is a tool.Source backed by stubs, the real source or a
// recording. It also injects faults.
type toolInterceptor struct {
	*ScenarioRun
	process *process
	spec    *spec.Source

	once    sync.Once
	stubbed *tool.Listing // nil unless stubs replace the source
}

// SentCall is a tool call that the engine sent.
type SentCall struct {
	tool.Call
	ToolID  string
	fault   string
	reached bool
	failed  bool
}

// List implements tool.Source. Errors are permanent, so a scenario does not wait for a server to recover.
func (s *toolInterceptor) List(ctx context.Context, caller tool.Caller) (*tool.Listing, error) {
	s.mu.Lock()
	signedOut := s.signedOut[s.spec.Name]
	s.mu.Unlock()
	if signedOut {
		return nil, tool.ErrSignIn
	}
	s.once.Do(func() {
		if replacesSource(s.scenario, s.spec) {
			s.stubbed = s.scenario.Stubs.BuildListing(s.spec.Name)
		}
	})
	if s.stubbed != nil {
		return s.stubbed, nil
	}
	listing, err := s.ListTools(ctx, s.spec, caller)
	if errors.Is(err, tool.ErrSignIn) {
		s.mu.Lock()
		s.sourceNeedingLogin = s.spec
		s.mu.Unlock()
	}
	if err != nil {
		return nil, tool.NewPermanentNotSentError(err)
	}
	return listing, nil
}

// Close implements tool.Source. The Environment closes the real source.
func (s *toolInterceptor) Close() error { return nil }

// Call implements tool.Source.
func (s *toolInterceptor) Call(ctx context.Context, call tool.Call) (*tool.Result, error) {
	if s.process.lifetime.Err() != nil {
		return nil, tool.NewPermanentNotSentError(errCrashed)
	}
	id := s.spec.Name + "." + call.Name
	if s.scenario.Stubs[id] == nil && !s.File.LiveWrites && !isInternalSource(s.spec) && s.isWrite(ctx, call) {
		s.AddFailure(Failure{
			Check: "stubs", Expected: "a stub for " + id + ", which is a write", Actual: "it has none, so the call was not sent",
			Fix: "add it to `stubs`, or let writes reach the real server with `live_writes: true`",
		})
		return nil, tool.NewPermanentNotSentError(errors.New("the eval has no stub for this write"))
	}
	a := SentCall{Call: call, ToolID: id}
	if len(call.Answers) == 0 && call.State == "" { // otherwise it continues a call that is already logged
		a.fault = s.takeNextFault(s.toolFaults, func(target evalfile.Name) bool { return target.Match(id) })
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.SentCalls = append(s.SentCalls, a)
		}()
	}
	result, err := s.callWithFault(ctx, &a)
	a.failed = err != nil || result.Failed
	return result, err
}

// isWrite also checks the listing, because the engine assumes that auxiliary calls such as `prepare` are reads.
func (s *toolInterceptor) isWrite(ctx context.Context, call tool.Call) bool {
	listing, err := s.ListTools(ctx, s.spec, call.Caller)
	return call.Write || err != nil || !slices.ContainsFunc(listing.Tools, func(t tool.Tool) bool {
		return t.Name == call.Name && !policy.IsWrite(s.spec, t)
	})
}

func (s *toolInterceptor) dispatchCall(ctx context.Context, a *SentCall) (*tool.Result, error) {
	a.reached = true
	if stub := s.scenario.Stubs[a.ToolID]; stub != nil {
		return s.answerFromStub(stub, a.Call)
	}
	if s.opts.Replay && !isInternalSource(s.spec) {
		result, err := s.traffic.ReplayResult(a.ToolID, a.Call, s.mergedSpec.Secrets)
		if s.reportMismatch(err) {
			return nil, tool.NewPermanentNotSentError(errors.New("the recording has no result for this call"))
		}
		return result, err
	}
	result, err := s.findSourceOwner(s.spec).withSources.Sources[s.spec.Name].Call(ctx, a.Call)
	if s.opts.Record && !isInternalSource(s.spec) {
		s.traffic.RecordCall(a.ToolID, a.Call, result, err)
	}
	return result, err
}

func (s *toolInterceptor) answerFromStub(stub *evalfile.Stub, call tool.Call) (*tool.Result, error) {
	args := policy.DecodeArgs(call.Args)
	s.mu.Lock()
	for i := range stub.Answers {
		if a := &stub.Answers[i]; MatchesArgs(a.Args, args) && (a.Times == 0 || s.answerCounts[a] < a.Times) {
			s.answerCounts[a]++
			s.mu.Unlock()
			result := a.Result
			result.Citable = s.spec.Knowledge != nil
			return &result, nil
		}
	}
	s.mu.Unlock()
	s.AddFailure(Failure{
		Line: stub.Tool.Position.Line, Check: "stubs", Expected: "an answer for every call of " + stub.Tool.Text,
		Actual: "no answer matches " + string(call.Args), Fix: "add one to `answers`, or a `result` for all other calls",
	})
	return nil, tool.NewPermanentNotSentError(errors.New("the eval's stub has no answer for this call"))
}
