package driver

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/spec"
)

// PromptInputs is the data from which a step's request is built, before the
// engine adds its own text and built-in tools or compacts the history.
type PromptInputs struct {
	Instructions string // the agent's and the persona's, rendered
	Agent        *spec.Agent
	Tools        []*model.Tool // all tools of the persona
	State        *journal.State
	Masker       *mask.Masker // restores the reply; nil if nothing is masked
}

// PromptAnnotator is an optional interface of a model.Provider.
type PromptAnnotator interface {
	// AnnotatePrompt returns the Annotation of a step's request. It is called
	// with the conversation locked, and must not retain inputs.State.
	AnnotatePrompt(inputs PromptInputs) any
}

// stepRequest is a request for the next reply.
type stepRequest struct {
	model.Request
	info               model.Info
	queuedMessageCount int // how many of the run's queued messages it holds
	fixedTokens        int // estimated, of the instructions and tools
}

func (it *iteration) buildStepRequest(ctx context.Context, m *spec.Model) (*stepRequest, error) {
	provider, file := it.agent.Models[m], it.agent.Spec
	info, err := provider.Describe(ctx)
	if err != nil {
		return nil, err
	}
	if info.NoTools && len(it.tools.Offered) > 0 {
		return nil, &model.Error{Kind: model.InvalidRequest, Message: fmt.Sprintf(
			"this model cannot call tools, and the persona %q has %d; choose a model that can", it.persona.Name, len(it.tools.Offered))}
	}
	request := &stepRequest{info: info}
	err = it.writer.Update(func(l *conversation.Locked) error {
		state := l.State()
		env := it.newGate(state).BuildRunEnv()
		for _, instructions := range file.ListInstructions(it.persona) {
			text, err := instructions.Render(env)
			if err != nil {
				return newRunFailedError("bad_instructions", fmt.Errorf("the instructions cannot be filled in: %w", err))
			}
			request.System = strings.TrimSpace(request.System + "\n\n" + text)
		}
		window := it.newWindow(l, m, info)
		if err := it.loadAttachmentTexts(ctx, &window); err != nil {
			return err
		}
		if annotator, ok := provider.(PromptAnnotator); ok {
			request.Annotation = annotator.AnnotatePrompt(PromptInputs{Instructions: request.System, Agent: file, Tools: it.tools.Offered, State: state, Masker: it.masker})
		}
		if hint := it.newGate(state).DescribeOtherPersonas(); hint != "" {
			request.System = strings.TrimSpace(request.System + "\n\n" + hint)
		}
		request.Tools = window.SelectTools(it.tools.Offered, it.tools.OfferedTokenCount)
		addOutputSchema(file.Output, &request.Request)
		window.MaskDefinitions(&request.Request, func() []string { return file.ListStaticInstructions(it.persona) })
		request.System = appendDate(request.System, env.Now, file.Timezone)
		request.fixedTokens = model.EstimateTokens(&request.Request)
		it.scheduler.fixedPromptTokens.Store(personaKey{file.Name, it.persona.Name}, request.fixedTokens)
		request.Messages, request.Replies, request.queuedMessageCount = window.BuildMessages(), state.ReplyCount, len(state.LatestRun().QueuedMessages)
		return it.storeMaskedValues(l)
	})
	return request, err
}

func (it *iteration) newWindow(l *conversation.Locked, m *spec.Model, info model.Info) prompt.Window {
	it.masker = l.PromptCache().LoadMasker(l.State(), it.maskRules)
	return prompt.Window{State: l.State(), Agent: it.agent.Spec, Info: info, MaxOutputTokens: m.MaxOutputTokens, Cache: l.PromptCache(), AttachmentTexts: it.attachmentTexts}
}

// appendDate ends a system prompt with the date of instant in location (nil
// means UTC). It omits the time of day, so a provider's prompt cache stays valid
// until local midnight.
func appendDate(system string, instant time.Time, location *time.Location) string {
	location = cmp.Or(location, time.UTC)
	if system != "" {
		system += "\n\n"
	}
	return system + "Today is " + instant.In(location).Format("Monday, 2006-01-02") + " (" + location.String() + ")."
}
