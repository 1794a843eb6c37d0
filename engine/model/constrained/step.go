package constrained

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine/model"
)

// The least probability that the model's own reply would be a call, for which one is made.
// A small model imitates its earlier replies: after a text reply it understates the need for
// a call, and after a call it overstates it.
const (
	minFirstCallProbability    = 0.25 // in reply to the user
	minAnsweredCallProbability = 0.1  // once the user has answered the model's question
	minRepeatedToolProbability = 0.5  // of a tool that the turn has called, with other arguments
	minFurtherToolProbability  = 0.8  // of another tool, which the user's message does not name
)

const (
	maxProposals   = 3 // per step
	maxFailedCalls = 2 // per tool and turn
	// minDescribingWords is how many words a message shares with a tool's definition if it describes that tool.
	minDescribingWords = 3
)

// errUnrelated means that the model chose a tool that it cannot fill, and that the user wrote nothing about.
var errUnrelated = errors.New("the selected tool is unrelated to the conversation")

// step produces one reply.
type step struct {
	*provider
	info      *model.Info
	request   *model.Request    // with short tool names
	fullNames map[string]string // by short name
	emit      func(model.Delta)
	history   *history
	prefix    model.Request // shared by all of the step's requests
	usage     model.Usage
}

func newStep(p *provider, info *model.Info, original *model.Request, emit func(model.Delta)) *step {
	req, fullNames := shortenToolNames(original)
	if req.HasReminder { // it refers to native tool calling
		req.Messages = req.Messages[:len(req.Messages)-1]
	}
	return &step{
		provider: p, info: info, request: req, fullNames: fullNames, emit: emit, history: newHistory(req.System, req.Messages, req.Tools),
		prefix: model.Request{System: buildSystemPrompt(req.System, req.Tools), Messages: convertMessages(req.Messages)},
	}
}

// generateReply returns a reply or an error that carries the usage of all the step's requests.
func (s *step) generateReply(ctx context.Context) (*model.Reply, error) {
	reply, err := s.buildReply(ctx)
	if s.usage == (model.Usage{}) {
		return reply, err
	}
	if err == nil {
		reply.Usage = &s.usage
	} else if failure, ok := errors.AsType[*model.Error](err); ok {
		failure.Usage = &s.usage
	}
	return reply, err
}

func (s *step) buildReply(ctx context.Context) (*model.Reply, error) {
	if len(s.request.Tools) == 0 || s.request.ExpectsText {
		return s.requestAnswer(ctx, "")
	}
	h := s.history
	call, missing, err := s.proposeCall(ctx)
	instruction := h.chooseAnswerInstruction()
	if errors.Is(err, errUnrelated) {
		instruction, err = unrelatedInstruction, nil
	}
	switch {
	case err != nil:
		return nil, err
	case call != nil:
		call.Name = cmp.Or(s.fullNames[call.Name], call.Name)
		return &model.Reply{Parts: []model.Part{{Call: call}}}, nil
	case s.request.AnswerSchema != nil:
		return s.requestAnswer(ctx, outputInstruction)
	case len(missing) > 0 && h.isEnglish && isSmallModel(s.info):
		return s.emitAnswer(formatQuestion(missing)), nil
	case len(missing) > 0:
		return s.requestTextField(ctx, h.adaptInstruction(formatQuestionInstruction(missing)), "question")
	case s.request.HasReminder: // the malformed reply may have been this answer, written as a call
		return s.requestTextField(ctx, h.adaptInstruction(instruction)+"\n"+messageInstruction, "message")
	}
	return s.requestAnswer(ctx, h.adaptInstruction(instruction))
}

// proposeCall returns the next call. Otherwise it returns the parameters to ask the user for, or neither.
func (s *step) proposeCall(ctx context.Context) (_ *model.Call, missing []*parameter, err error) {
	h := s.history
	instruction, hasActed := h.chooseDecisionInstruction(), h.hasActed(s.request.Tools)
	probability := 1.0
	if len(h.calls) == 0 && isSmallModel(s.info) && slices.ContainsFunc(s.request.Tools, h.describesTool) {
		instruction = "" // a small model then almost always decides on a call, so asking only costs time
	} else if probability, err = s.estimateCallProbability(ctx, instruction); err != nil {
		return nil, nil, err
	}
	isWarranted := func(t *model.Tool) bool {
		switch {
		case len(missing) > 0: // the candidates are lookups
			return true
		case !hasActed && h.answersQuestion():
			return probability >= minAnsweredCallProbability
		case !hasActed:
			return probability >= minFirstCallProbability
		case h.hasCalled(t):
			return probability >= minRepeatedToolProbability
		}
		return probability >= minFurtherToolProbability && (!t.Write || !h.hasJustFailed()) || h.namesTool(t)
	}
	candidates := slices.DeleteFunc(slices.Clone(s.request.Tools), func(t *model.Tool) bool { return h.countFailures(t) >= maxFailedCalls })
	for i := 0; i < maxProposals && slices.ContainsFunc(candidates, isWarranted); i++ {
		t, err := s.selectTool(ctx, candidates, instruction)
		if err != nil || t == nil {
			return nil, missing, err
		}
		candidates = slices.DeleteFunc(candidates, func(other *model.Tool) bool { return other == t })
		if !isWarranted(t) {
			if !h.hasCalled(t) { // the model prefers another new tool, so a named noun is too little
				candidates = slices.DeleteFunc(candidates, func(other *model.Tool) bool { return !h.namesAction(other) })
			}
			continue
		}
		args, err := s.fillArguments(ctx, t)
		switch {
		case err != nil:
			return nil, nil, err
		case len(args.missing) == 0 && !h.isDuplicate(t, args):
			return &model.Call{Name: t.Name, Args: encodeJSON(args.values)}, nil, nil
		case h.hasCalled(t): // the model imitated its earlier call, so only a tool that the user named may follow
			probability = 0
		case len(missing) > 0, hasActed && !t.Write:
			return nil, missing, nil
		case !hasActed && i == 0 && len(h.listBetterMatches(t, candidates)) > 0:
			candidates = h.listBetterMatches(t, candidates)
		case !slices.ContainsFunc(args.missing, func(p *parameter) bool { return !p.isIdentifier() }):
			missing, instruction = args.missing, formatLookupInstruction(t, args.missing)
			candidates = slices.DeleteFunc(candidates, func(other *model.Tool) bool { return !h.canLookUp(other, t, missing) })
		case !hasActed && len(args.values) == 0 && h.isUnrelated(t):
			return nil, nil, errUnrelated
		default:
			return nil, args.missing, nil
		}
	}
	return nil, missing, nil
}
