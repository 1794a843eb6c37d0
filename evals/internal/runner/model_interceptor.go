package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/recording"
	"github.com/bridle/bridle/evals/internal/replycache"
	"github.com/bridle/bridle/spec"
)

const rerecordHint = "if the change is intended, run again with --record"

// modelInterceptor is a model.Provider backed by the script, a live model or a recording.
type modelInterceptor struct {
	*ScenarioRun
	process *process
	spec    *spec.Model
	owner   *loadedAgent
}

func (s *modelInterceptor) getLiveProvider() (model.Provider, error) {
	agent, err := s.owner.loadModels()
	if err != nil {
		return nil, &model.Error{Kind: model.Unauthorized, Message: err.Error()}
	}
	return agent.Models[s.spec], nil
}

// Describe implements model.Provider.
func (s *modelInterceptor) Describe(ctx context.Context) (info model.Info, err error) {
	if s.isScripted() {
		s.sendSteeringBeforeRequest(ctx)
	}
	switch {
	case s.isScripted():
		return model.Info{ContextWindow: s.spec.ContextWindow, Scripted: true}, nil
	case s.opts.Replay:
		return s.recording.ReplayModelInfo(s.spec), nil
	}
	provider, err := s.getLiveProvider()
	if err == nil {
		info, err = provider.Describe(ctx)
	}
	if err != nil {
		s.trackOutage(err)
	} else if s.opts.Record {
		s.recording.RecordModelInfo(s.spec, info)
	}
	return info, err
}

// AnnotatePrompt implements engine.PromptAnnotator.
func (s *modelInterceptor) AnnotatePrompt(inputs engine.PromptInputs) any {
	if s.traffic == nil {
		return nil
	}
	s.traffic.SetMasker(inputs.Masker)
	if s.owner == s.judge {
		return recording.NewJudgeTranscript(inputs.State.LatestRun().Input.JoinText())
	}
	if s.owner == s.simulator {
		return recording.NewSimulatorTranscript(s.simulatorInputs)
	}
	return recording.NewTranscript(inputs)
}

// Stream implements model.Provider.
func (s *modelInterceptor) Stream(ctx context.Context, req *model.Request, emit func(model.Delta)) (reply *model.Reply, err error) {
	if s.process.lifetime.Err() != nil {
		return nil, errCrashed
	}
	if s.owner == s.Agent {
		s.mu.Lock()
		s.requests = append(s.requests, req)
		s.mu.Unlock()
		if err := s.injectModelFault(req, emit); err != nil {
			return nil, err
		}
	}
	switch {
	case s.isScripted() && s.scenario.HasScriptedAction(): // a recording holds only replies
		return s.streamScriptedReply(ctx, req, emit)
	case s.opts.Replay:
		reply, err = s.traffic.ReplayReply(req, s.mergedSpec.Secrets, s.process.restarted)
		if s.reportMismatch(err) {
			return nil, &model.Error{Kind: model.Blocked, Message: "the recording has no reply to this request"}
		}
		s.trackOutage(err)
		return reply, err
	case s.isScripted():
		reply, err = s.streamScriptedReply(ctx, req, emit)
	default:
		reply, err = s.streamLiveReply(ctx, req, emit)
		s.trackOutage(err)
	}
	if s.opts.Record {
		s.traffic.RecordReply(req, reply, err)
	}
	return reply, err
}

// streamLiveReply asks the live model, unless the cache has its reply.
func (s *modelInterceptor) streamLiveReply(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	provider, err := s.getLiveProvider()
	if err != nil {
		return nil, err
	}
	if s.spec.Provider == "script" {
		return provider.Stream(ctx, req, emit)
	}
	s.mu.Lock()
	s.IsLive, s.IsUnpriced = true, s.IsUnpriced || s.spec.Unpriced && s.owner == s.Agent
	s.mu.Unlock()
	if s.opts.CacheDirectory == "" {
		return provider.Stream(ctx, req, emit)
	}
	key := replycache.Key{Model: s.spec, Request: req, AttemptIndex: s.attemptIndex}
	if s.scenario.Now == "" { // otherwise every entry would expire at midnight
		key.IgnoredText = s.owner.Spec.Now().Format("Monday, 2006-01-02")
	}
	entry, err := replycache.FindEntry(s.opts.CacheDirectory, key)
	if err != nil {
		return nil, err
	}
	if reply := entry.LoadReply(); reply != nil {
		emit(model.Delta{Text: model.JoinText(reply.Parts)}) // of a truncated reply, only streamed text is kept
		usage := policy.PriceUsage(s.spec.Price, *cmp.Or(reply.Usage, &model.Usage{}))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Cached = s.Cached.addUsage(Usage{1, usage.PromptTokens(), usage.Output, usage.Cost})
		return reply, nil
	}
	reply, err := provider.Stream(ctx, req, emit)
	if err != nil {
		return nil, err
	}
	if reply, err = entry.StoreReply(reply); err != nil {
		return nil, &model.Error{Kind: model.Unauthorized, Message: "the reply cannot be cached: " + err.Error()}
	}
	return reply, nil
}

// trackOutage notes whether the provider of s.owner was unavailable for its latest request.
func (s *modelInterceptor) trackOutage(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.agentsWithOutage, s.owner)
	} else if e, ok := errors.AsType[*model.Error](err); ok && slices.Contains([]model.Kind{model.Unavailable, model.RateLimited, model.Unauthorized}, e.Kind) {
		s.agentsWithOutage[s.owner] = true
	}
}

// reportMismatch reports whether err is a recording.MismatchError, and records it if it is the first failure.
func (sr *ScenarioRun) reportMismatch(err error) bool {
	mismatch, ok := errors.AsType[*recording.MismatchError](err)
	if ok {
		sr.mu.Lock()
		first := len(sr.Failures) == 0
		sr.mu.Unlock()
		if first {
			sr.AddFailure(Failure{Check: "replay", Expected: mismatch.Expected, Actual: mismatch.Diff, Fix: rerecordHint})
		}
	}
	return ok
}
