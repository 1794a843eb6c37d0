package compatible

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/model/internal/wire"
)

// serverMetadata is the union of the metadata responses of llama.cpp, vLLM and LM Studio.
type serverMetadata struct {
	// llama.cpp
	wire.LlamaCppProps
	Modalities           capabilities   `json:"modalities"`
	SlotCount            int            `json:"total_slots"`
	Template             string         `json:"chat_template"`
	TemplateCapabilities map[string]any `json:"chat_template_caps"`

	// vLLM, and LM Studio before 0.4
	Listed []struct {
		ID           string `json:"id"`
		Parent       string `json:"parent"` // of a LoRA adapter
		MaxWindow    int    `json:"max_model_len"`
		LoadedWindow int    `json:"loaded_context_length"`
	} `json:"data"`

	// LM Studio
	Installed []struct {
		Key          string       `json:"key"`
		Capabilities capabilities `json:"capabilities"`
		Instances    []struct {
			ID     string `json:"id"`
			Config struct {
				Window    int `json:"context_length"`
				SlotCount int `json:"parallel"`
			} `json:"config"`
		} `json:"loaded_instances"`
	} `json:"models"`
}

type capabilities struct {
	Vision *bool `json:"vision"`
}

func (a capabilities) lacksVision() bool { return a.Vision != nil && !*a.Vision }

// modelStatus is a server's metadata for one model.
type modelStatus struct {
	found     bool
	window    int // 0 if the model is not loaded
	slotCount int // 0 if unknown
	noImages  bool
	traits    modelTraits
}

// modelTraits is what `tool_calling: auto` depends on. Only llama.cpp reports it.
type modelTraits struct {
	noTools, canReason bool
	parameterCount     int64
}

func (f *serverMetadata) findModel(name string) modelStatus {
	for _, m := range f.Installed {
		s := modelStatus{found: isSameModel(m.Key, name), noImages: m.Capabilities.lacksVision()}
		for _, instance := range m.Instances {
			if window := instance.Config.Window; instance.ID == name {
				return modelStatus{found: true, window: window, slotCount: instance.Config.SlotCount, noImages: s.noImages}
			} else if s.window == 0 || window < s.window {
				s.window, s.slotCount = window, instance.Config.SlotCount
			}
		}
		if s.found {
			return s
		}
	}
	windows := map[string]int{}
	for _, m := range f.Listed { // a model comes before its adapters
		windows[m.ID] = cmp.Or(m.LoadedWindow, m.MaxWindow, windows[m.Parent])
		if isSameModel(m.ID, name) {
			return modelStatus{found: true, window: windows[m.ID]}
		}
	}
	return modelStatus{found: f.Settings.Window > 0, window: f.Settings.Window, slotCount: f.SlotCount, noImages: f.Modalities.lacksVision()}
}

// isSameModel allows name to omit the publisher or add a quantisation.
func isSameModel(listed, name string) bool {
	_, bare, _ := strings.Cut(listed, "/")
	plain, _, _ := strings.Cut(name, "@")
	return strings.EqualFold(listed, name) || strings.EqualFold(listed, plain) || strings.EqualFold(bare, plain)
}

// fetchStatus returns only transient errors. For a server without metadata, found is false.
func (p *provider) fetchStatus(ctx context.Context) (modelStatus, error) {
	for _, path := range p.metadataPaths {
		var f serverMetadata
		if err := p.FetchMetadata(ctx, path, &f); wire.IsTransient(err) {
			return modelStatus{}, err
		}
		if s := f.findModel(p.Model.Name); s.found {
			var err error
			s.traits, err = p.fetchTraits(ctx, &f)
			return s, err
		}
	}
	return modelStatus{}, nil
}

// fetchTraits completes the traits that props implies. It returns only transient errors.
func (p *provider) fetchTraits(ctx context.Context, props *serverMetadata) (modelTraits, error) {
	if p.parameterCountPath == "" || props.Template == "" {
		return modelTraits{}, nil
	}
	traits := modelTraits{
		noTools:   props.TemplateCapabilities["supports_tools"] == false && props.TemplateCapabilities["supports_tool_calls"] == false,
		canReason: strings.Contains(strings.ToLower(props.Template), "think"),
	}
	var listing struct { // not serverMetadata, since llama.cpp's `models` does not decode as LM Studio's
		Listed []struct {
			Meta struct {
				ParameterCount int64 `json:"n_params"`
			} `json:"meta"`
		} `json:"data"`
	}
	if err := p.FetchMetadata(ctx, p.parameterCountPath, &listing); wire.IsTransient(err) {
		return modelTraits{}, err
	}
	if len(listing.Listed) == 1 {
		traits.parameterCount = listing.Listed[0].Meta.ParameterCount
	}
	return traits, nil
}

// Describe fetches a local server's context window. An unreachable server is a
// warning and not an error: Stream will report it, and be retried.
func (p *provider) Describe(ctx context.Context) (model.Info, error) {
	if p.metadataPaths == nil || p.status.Load() != nil && !p.dynamicWindow {
		return p.cachedInfo(), nil
	}
	s, err := p.fetchStatus(ctx)
	if err == nil {
		p.status.Store(&s)
	}
	info := p.cachedInfo()
	if err != nil {
		info.Warnings = append(info.Warnings, err.Error())
	} else if p.dynamicWindow && !s.found && info.ContextWindow == 0 {
		info.Warnings = append(info.Warnings, "the server does not list this model, so its context window is not known; check the name, or set context_window")
	}
	return info, ctx.Err()
}

// cachedInfo sends no request.
func (p *provider) cachedInfo() model.Info {
	info := model.Info{ContextWindow: p.Model.ContextWindow, EnforcesSchema: p.enforcesSchema}
	if s := p.status.Load(); s != nil {
		info.NoTools, info.CanReason, info.ParameterCount = s.traits.noTools, s.traits.canReason, s.traits.parameterCount
		info.NoImages, info.SlotCount, info.ContextWindow = s.noImages, s.slotCount, wire.MinWindow(info.ContextWindow, s.window)
	}
	if p.URL.Port() == "11434" {
		info.Warnings = []string{fmt.Sprintf("%s seems to be served by Ollama, whose /v1 API cannot set the context window; write the model as ollama/%s", p.Model, p.Model.Name)}
	}
	return info
}

// checkWindow rejects a prompt whose middle LM Studio would drop. The reported token
// count is of the remainder, so only the estimate can detect that.
func (p *provider) checkWindow(req *model.Request, usage *model.Usage) error {
	s := p.status.Load()
	if s == nil || s.window == 0 || !model.ExceedsTokens(req, s.window) && (usage == nil || usage.PromptTokens()+usage.Output <= s.window) {
		return nil
	}
	return p.Errorf(model.Overflow, "the conversation and its answer take more than the %d tokens that the model is loaded with; load it with a larger context length, or send less", s.window)
}

// checkWindowAfterReply first fetches the window of a model that this request has loaded.
func (p *provider) checkWindowAfterReply(ctx context.Context, req *model.Request, usage *model.Usage) error {
	if s := p.status.Load(); s == nil || s.found && s.window == 0 {
		loaded, err := p.fetchStatus(ctx)
		if err != nil {
			return p.WrapError(ctx, err)
		}
		p.status.Store(&loaded)
	}
	return p.checkWindow(req, usage)
}
