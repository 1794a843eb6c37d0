// Package ollama is the provider for Ollama's native API, the only one of its APIs
// that can set the context window and disable silent truncation. It uses the types of
// package api but not api.Client, which reports success for a stream that ends early.
package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ollama/ollama/api"
	ollamamodel "github.com/ollama/ollama/types/model"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/internal/schema"
	"github.com/bridle/bridle/engine/model/internal/wire"
	"github.com/bridle/bridle/spec"
)

// defaultWindow caps the window if the agent file sets none: Ollama allocates all of it.
const defaultWindow = 16384

type provider struct {
	*wire.Endpoint
	tools wire.ToolEncoder
	info  atomic.Pointer[modelInfo]
}

// modelInfo is the server's metadata for the model.
type modelInfo struct {
	model.Info
	supportsLevels bool // `think` accepts a level as well as a boolean
}

// New returns the provider for an ollama/ model.
func New(m *spec.Model) (model.Provider, error) {
	p, err := newProvider(m)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func newProvider(m *spec.Model) (*provider, error) {
	u, origin, err := resolveURL(m)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m, err)
	}
	p := &provider{tools: wire.ToolEncoder{Dialect: schema.AdaptForOllama}}
	p.Endpoint = &wire.Endpoint{
		Model: m, URL: u, URLSource: origin, Client: wire.LocalTimeouts.NewClient(),
		UnreachableHint: "start Ollama with `ollama serve`", ErrorHint: p.chooseErrorHint,
		DefaultConcurrency: 1, // unless the server has OLLAMA_NUM_PARALLEL, which its API does not report
	}
	return p, nil
}

// fetchModelMetadata returns the server's metadata for the model name.
func (p *provider) fetchModelMetadata(ctx context.Context, name string) (metadata api.ShowResponse, err error) {
	body, _ := json.Marshal(api.ShowRequest{Model: name}) // a string always encodes
	err = p.FetchJSON(ctx, "api/show", body, &metadata)
	return metadata, err
}

func (p *provider) chooseErrorHint(status int, message string) string {
	switch {
	case status == http.StatusNotFound && strings.Contains(message, "model"):
		return "download it with `" + p.pullCommand() + "`"
	case isOutOfMemory(message):
		return memoryHint
	}
	return ""
}

func (p *provider) pullCommand() string { return "ollama pull " + p.Model.Name }

func (p *provider) isMissingModelError(err error) bool {
	return err != nil && strings.Contains(err.Error(), p.pullCommand())
}

func (p *provider) Describe(ctx context.Context) (model.Info, error) {
	m, err := p.loadInfo(ctx)
	if err != nil {
		return model.Info{}, err
	}
	return m.Info, nil
}

func (p *provider) loadInfo(ctx context.Context) (*modelInfo, error) {
	if m := p.info.Load(); m != nil {
		return m, nil
	}
	metadata, err := p.fetchModelMetadata(ctx, p.Model.Name)
	if err != nil {
		failure, ok := errors.AsType[*model.Error](err)
		if ctx.Err() != nil || ok && (failure.Kind != model.InvalidRequest || p.isMissingModelError(err)) {
			return nil, p.WrapError(ctx, err)
		}
		metadata = api.ShowResponse{} // a proxy may forward only the chat route
	}
	m := newModelInfo(&metadata, p.Model)
	p.info.Store(m)
	return m, nil
}

func newModelInfo(metadata *api.ShowResponse, configured *spec.Model) *modelInfo {
	lacks := func(c ollamamodel.Capability) bool {
		return metadata.Capabilities != nil && !slices.Contains(metadata.Capabilities, c)
	}
	maxWindow, _ := metadata.ModelInfo[fmt.Sprint(metadata.ModelInfo["general.architecture"], ".context_length")].(float64)
	parameterCount, _ := metadata.ModelInfo["general.parameter_count"].(float64)
	m := &modelInfo{
		ContextWindow: wire.MinWindow(cmp.Or(configured.ContextWindow, defaultWindow), int(maxWindow)),
		NoTools:       lacks("tools"), NoImages: lacks("vision"),
		EnforcesSchema: metadata.RemoteHost == "" && !strings.HasSuffix(configured.Name, "cloud"), // Ollama's cloud ignores `format`
		CanReason:      !lacks("thinking"), ParameterCount: int64(parameterCount),
		supportsLevels: metadata.Details.Family == "gptoss" || metadata.Thinking != nil && slices.Contains(metadata.Thinking.Values, any(configured.Reasoning)),
	}
	m.SupportsPrefill = m.EnforcesSchema
	if m.ContextWindow < configured.ContextWindow {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s supports at most %d tokens, so that is used instead of context_window", configured, m.ContextWindow))
	}
	if !m.CanReason && configured.Reasoning != "" && configured.Reasoning != "off" {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s cannot reason, so `reasoning` has no effect", configured))
	}
	return m
}

func (p *provider) Stream(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	m, err := p.loadInfo(ctx)
	if err != nil {
		return nil, err
	}
	if m.NoTools && len(req.Tools) > 0 {
		return nil, p.Errorf(model.InvalidRequest, "this model cannot call tools; choose one for which `ollama show` lists tools")
	}
	// EstimateTokens overestimates, so a borderline request is sent if the server rejects overflow itself.
	if size := model.EstimateTokens(req); size > 2*m.ContextWindow || size > m.ContextWindow && !p.rejectsOverflow(ctx) {
		return nil, p.newOverflowError(size, m)
	}
	r := &replyReader{provider: p, emit: emit}
	if err := p.PostPrompt(ctx, "api/chat", p.buildRequest(req, m), func(body io.Reader) error { return wire.ReadLines(body, r.handleLine) }); err != nil {
		return nil, err
	}
	return r.buildReply(m)
}

// rejectsOverflow reports whether the server is known to honour `truncate`.
// Older versions silently drop what exceeds the window.
func (p *provider) rejectsOverflow(ctx context.Context) bool {
	var server struct{ Version string }
	var major, minor int
	_ = p.FetchJSON(ctx, "api/version", nil, &server) // an unknown version counts as old
	_, _ = fmt.Sscanf(server.Version, "%d.%d", &major, &minor)
	return major > 0 || minor >= 13
}

func (p *provider) newOverflowError(size int, m *modelInfo) *model.Error {
	return p.Errorf(model.Overflow, "the conversation takes about %d tokens, and the context window of %d must hold the answer too; raise model.context_window, or send less", size, m.ContextWindow)
}

// EmbedTexts implements model.Embedder.
func (p *provider) EmbedTexts(ctx context.Context, texts []string) ([][]float32, error) {
	return p.FetchEmbeddings(ctx, "api/embed", texts)
}
