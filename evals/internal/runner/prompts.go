package runner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/evals/internal/recording"
	"github.com/bridle/bridle/evals/internal/textutil"
)

// ListPrompts implements tool.Prompter. It returns the file's prompts, then those of
// the real source unless stubs replace it.
func (s *toolInterceptor) ListPrompts(ctx context.Context, caller tool.Caller) (prompts []tool.Prompt, err error) {
	for _, stub := range s.File.Prompts {
		if name, ok := strings.CutPrefix(stub.Name.Text, s.spec.Name+"."); ok {
			prompts = append(prompts, tool.Prompt{Name: name})
		}
	}
	if replacesSource(s.scenario, s.spec) || !s.spec.IsMCP() {
		return prompts, nil
	}
	result, err := s.requestPrompt("", nil, func(prompter tool.Prompter) (*tool.Result, error) {
		listed, err := prompter.ListPrompts(ctx, caller)
		return &tool.Result{Structured: []byte(textutil.EncodeJSON(listed))}, err
	})
	var listed []tool.Prompt
	if err == nil {
		err = json.Unmarshal(result.Structured, &listed)
	}
	return append(prompts, slices.DeleteFunc(listed, func(prompt tool.Prompt) bool { return s.findPromptStub(prompt.Name) != "" })...), err
}

// ExpandPrompt implements tool.Prompter.
func (s *toolInterceptor) ExpandPrompt(ctx context.Context, caller tool.Caller, name string, args map[string]string) (*tool.Result, error) {
	if text := s.findPromptStub(name); text != "" {
		return &tool.Result{Texts: []string{text}}, nil
	}
	result, err := s.requestPrompt(name, args, func(prompter tool.Prompter) (*tool.Result, error) {
		return prompter.ExpandPrompt(ctx, caller, name, args)
	})
	if s.reportMismatch(err) {
		return nil, tool.NewPermanentNotSentError(errors.New("the recording does not hold this prompt"))
	}
	return result, err
}

func (s *toolInterceptor) findPromptStub(name string) string {
	for _, stub := range s.File.Prompts {
		if stub.Name.Text == s.spec.Name+"."+name {
			return stub.Text
		}
	}
	return ""
}

// requestPrompt gets the prompt name from the real source or the recording. An empty name lists all prompts.
func (s *toolInterceptor) requestPrompt(name string, args map[string]string, request func(tool.Prompter) (*tool.Result, error)) (*tool.Result, error) {
	id, call := recording.PromptPrefix+s.spec.Name+"."+name, tool.Call{Args: []byte(textutil.EncodeJSON(args))}
	if s.opts.Replay {
		return s.traffic.ReplayResult(id, call, s.mergedSpec.Secrets)
	}
	if err := s.findSourceOwner(s.spec).CheckSourceVariables(s.spec.Name); err != nil {
		return nil, tool.NewPermanentNotSentError(err)
	}
	result, err := request(s.findSourceOwner(s.spec).withSources.Sources[s.spec.Name].(tool.Prompter))
	if s.opts.Record {
		s.traffic.RecordCall(id, call, result, err)
	}
	return result, err
}
