package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/spec"
)

// faultInjector counts the calls that each of its faults has matched.
type faultInjector struct {
	faults      []evalfile.Fault
	matchCounts []int
}

func newFaultInjector(faults []evalfile.Fault) *faultInjector {
	return &faultInjector{faults, make([]int, len(faults))}
}

// takeNextFault counts a call, and returns the kind of fault to inject, or "".
func (sr *ScenarioRun) takeNextFault(injector *faultInjector, isTarget func(evalfile.Name) bool) string {
	sr.mu.Lock()
	defer sr.mu.Unlock()
	for i, fault := range injector.faults {
		if isTarget(fault.Target) && injector.matchCounts[i]-fault.After < fault.Times {
			injector.matchCounts[i]++
			if injector.matchCounts[i] > fault.After {
				return fault.Kind
			}
		}
	}
	return ""
}

// modelErrorByFault has what a provider returns for each kind of model fault.
var modelErrorByFault = map[string]model.Error{
	evalfile.FaultRateLimit:   {Kind: model.RateLimited, Message: "429 Too Many Requests"},
	evalfile.FaultServerError: {Kind: model.Unavailable, Message: "500 Internal Server Error"},
	evalfile.FaultCutStream:   {Kind: model.Unavailable, Message: "the stream ended before the reply was complete"},
	evalfile.FaultOverflow:    {Kind: model.Overflow, Message: "the request is longer than the context window"},
}

// injectModelFault returns the error of the fault that applies to this request, or nil.
func (s *modelInterceptor) injectModelFault(req *model.Request, emit func(model.Delta)) error {
	isFallback := slices.ContainsFunc(s.owner.Spec.Models(), func(m *spec.Model) bool { return slices.Contains(m.Fallbacks, s.spec) })
	kind := s.takeNextFault(s.modelFaults, func(target evalfile.Name) bool {
		return target.Text == s.spec.String() || target.Text == evalfile.PrimaryModel && !isFallback
	})
	if kind == "" {
		return nil
	}
	if kind == evalfile.FaultCutStream {
		text := []rune(cmp.Or(s.findScriptStep(req).Text, "This reply is incomplete."))
		emit(model.Delta{Text: string(text[:(len(text)+1)/2])})
	}
	err := modelErrorByFault[kind]
	err.Message, err.SkipsDelay = err.Message+" (injected)", true
	return &err
}

// callWithFault dispatches a, injecting a.fault before or after the dispatch.
func (s *toolInterceptor) callWithFault(ctx context.Context, a *SentCall) (*tool.Result, error) {
	switch a.fault {
	case evalfile.FaultError:
		a.reached = true
		return &tool.Result{Texts: []string{`{"error":"internal error"}`}, Failed: true}, nil
	case evalfile.FaultTimeout: // the engine does not retry a read that timed out
		a.reached = true
		return nil, &tool.Failure{Permanent: !a.Write, Err: errors.New("there was no answer in time")}
	case evalfile.FaultRefuse:
		return nil, &tool.Failure{Delivery: tool.NotSent, Err: errors.New("the connection was refused")}
	case evalfile.FaultExpireLogin:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.signedOut[s.spec.Name] = true
		return nil, &tool.Failure{Delivery: tool.NotSent, Err: tool.ErrSignIn}
	case evalfile.FaultCrashBefore:
		s.process.crash()
		return nil, errCrashed
	}
	result, err := s.dispatchCall(ctx, a)
	switch a.fault {
	case evalfile.FaultLoseReply:
		return nil, &tool.Failure{Err: errors.New("the connection was reset")}
	case evalfile.FaultCrashAfter:
		s.process.crash()
		return nil, errCrashed
	}
	return result, err
}

// checkFaultsInjected records a failure for each fault that was never injected, and so not tested.
func (sr *ScenarioRun) checkFaultsInjected(injector *faultInjector) {
	for i, fault := range injector.faults {
		if injector.matchCounts[i] <= fault.After {
			sr.AddFailure(Failure{
				Line: fault.Target.Position.Line, Check: "faults", Expected: fmt.Sprintf("%s to be injected into call %d of %s", fault.Kind, fault.After+1, fault.Target.Text),
				Actual: fmt.Sprintf("it was never used: %d call(s) were made", injector.matchCounts[i]),
			})
		}
	}
}
