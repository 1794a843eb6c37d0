package spec

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/suggest"
)

// providers contains what the loader needs to know about each provider.
var providers = map[string]struct {
	keyVariables []string // the first that is set contains the key
	host         string   // the host that the key may be sent to
	free         bool
	isNativeOnly bool // it cannot have `tool_calling: constrained`
}{
	"ollama":     {free: true},
	"llamacpp":   {free: true},
	"script":     {free: true, isNativeOnly: true},
	"compatible": {},
	"vllm":       {},
	"lmstudio":   {},
	"anthropic":  {keyVariables: []string{"ANTHROPIC_API_KEY"}, host: "api.anthropic.com", isNativeOnly: true},
	"openai":     {keyVariables: []string{"OPENAI_API_KEY"}, host: "api.openai.com", isNativeOnly: true},
	"gemini":     {keyVariables: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, host: "generativelanguage.googleapis.com", isNativeOnly: true},
	"deepseek":   {keyVariables: []string{"DEEPSEEK_API_KEY"}, host: "api.deepseek.com"},
	"openrouter": {keyVariables: []string{"OPENROUTER_API_KEY"}, host: "openrouter.ai"},
	"groq":       {keyVariables: []string{"GROQ_API_KEY"}, host: "api.groq.com"},
	"mistral":    {keyVariables: []string{"MISTRAL_API_KEY"}, host: "api.mistral.ai"},
}

// SupportsConstrainedCalls reports whether m's provider can send the requests of `tool_calling: constrained`.
func (m *Model) SupportsConstrainedCalls() bool { return !providers[m.Provider].isNativeOnly }

// readAgentModel reads the file's model, and applies Options.Model.
func (l *loader) readAgentModel(root *object) *Model {
	if l.opts.Model == "" {
		root.Require("model")
	}
	configured := l.readModel(root.Get("model"), &Model{}, true)
	l.declaredModels = append([]*Model{configured}, configured.Fallbacks...)
	if l.opts.Model == "" {
		return configured
	}
	for _, m := range l.declaredModels {
		if m.Provider != "" && l.opts.Model == m.Provider+"/"+m.Name { // `bridle eval` needs --model to replace the scripts
			m.Fallbacks = nil
			return m
		}
	}
	m := inheritModelSettings(configured)
	fail := func(message, fix string) { l.file.Add(Problem{File: "--model", Message: message, Fix: fix}) }
	if m.parseName(l.opts.Model, fail) && !m.inheritEndpoint(l.declaredModels...) && m.Provider == "compatible" {
		fail("`compatible` needs a `base_url`, and the file has no `compatible` model to take it from", "name the model in the file")
	}
	if m.Provider == "script" {
		m.Name, _ = filepath.Abs(m.Name) // Parse has already found the working directory
	}
	l.applyProviderDefaults(m, false)
	return m
}

// inheritModelSettings returns the base of a fallback or an override: parent's
// generation settings, without its endpoint or credentials.
func inheritModelSettings(parent *Model) *Model {
	return &Model{Temperature: parent.Temperature, MaxOutputTokens: parent.MaxOutputTokens, Reasoning: parent.Reasoning}
}

// readVariantModel reads the `model` of a variant. In the short form, it keeps the endpoint of the agent's provider, as --model does.
func (l *loader) readVariantModel(v value) *Model {
	if v.IsObject() {
		return l.readModel(v, l.agent.Model, true)
	}
	m := inheritModelSettings(l.agent.Model)
	m.parseName(v.NonEmptyString(), func(string, string) {}) // readModelName reports the error
	l.readModelName(v, m, m.inheritEndpoint(l.declaredModels...), false)
	return m
}

// inheritEndpoint copies the server's settings from the first of candidates
// that has the provider of m, and reports whether there is one.
func (m *Model) inheritEndpoint(candidates ...*Model) bool {
	for _, other := range candidates {
		if other.Provider == m.Provider {
			m.BaseURL, m.APIKey, m.Headers, m.MaxConcurrency = other.BaseURL, other.APIKey, other.Headers, other.MaxConcurrency
			return true
		}
	}
	return false
}

// readModel reads the short or the long form. It never returns nil.
func (l *loader) readModel(v value, parent *Model, allowFallbacks bool) *Model {
	m := inheritModelSettings(parent)
	name, hasPrice, hasBaseURL := v, false, false
	if v.IsObject() {
		o := v.Object()
		name, hasPrice, hasBaseURL = o.Require("name"), o.Has("price"), o.Has("base_url")
		l.readModelSettings(o, m)
		if allowFallbacks {
			for _, item := range o.Get("fallbacks").OneOrMany() {
				m.Fallbacks = append(m.Fallbacks, l.readModel(item, m, false))
			}
		} else {
			o.RejectKey("fallbacks", "a fallback cannot have `fallbacks`", "add them to the outer list")
		}
	}
	l.readModelName(name, m, hasBaseURL, hasPrice)
	return m
}

// readModelName sets the provider and name of m, and the provider's defaults.
func (l *loader) readModelName(name value, m *Model, hasBaseURL, hasPrice bool) {
	if text := name.NonEmptyString(); name.IsValid() && m.parseName(text, name.Fail) {
		if m.Provider == "compatible" && !hasBaseURL {
			name.Fail("`compatible` needs a `base_url`", "use the long form: {name: compatible/..., base_url: http://localhost:8000/v1}")
		}
		if m.ToolCalling == ConstrainedToolCalling && !m.SupportsConstrainedCalls() {
			name.Fail("`tool_calling: constrained` needs Ollama or a Chat Completions server", "remove `tool_calling`")
		}
		if m.Provider == "script" {
			m.Name = l.resolvePath(m.Name)
		}
		l.applyProviderDefaults(m, hasPrice)
	}
}

// parseName sets Provider and Name from provider/name. If text is invalid, it calls fail and returns false.
func (m *Model) parseName(text string, fail func(message, fix string)) bool {
	provider, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	m.Provider, m.Name = strings.ToLower(provider), name
	_, known := providers[m.Provider]
	switch {
	case name == "":
		fail("a model name must have the form provider/name", "for example ollama/qwen3:8b")
	case !known:
		fail("unknown provider", suggest.FormatFix(provider, slices.Collect(maps.Keys(providers)), "providers"))
	default:
		return true
	}
	return false
}

func (l *loader) readModelEndpoint(o *object, m *Model) {
	m.BaseURL = l.readURL(o.Get("base_url"))
	m.APIKey = strings.TrimSpace(o.Get("api_key").String())
	for _, header := range readHeaders(o.Get("headers")) {
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		if raw, _ := header.Value.Raw("text"); strings.Contains(raw, "{{") {
			header.Value.Fail("a model's headers take no {{ expressions }}", "")
		}
		m.Headers[header.Name] = header.Value.String()
		l.checkHeaderValue(header, m.Headers[header.Name])
	}
}

func (l *loader) readModelSettings(o *object, m *Model) {
	l.readModelEndpoint(o, m)
	if v := o.Get("temperature"); v.IsPresent() {
		m.Temperature = new(v.NonNegativeFloat(0))
	}
	if v := o.Get("reasoning"); v.IsPresent() {
		m.Reasoning = v.OneOf("off", "low", "medium", "high")
	}
	if v := o.Get("tool_calling"); v.IsPresent() {
		if mode := v.OneOf("auto", "native", "constrained"); mode != "auto" {
			m.ToolCalling = ToolCalling(mode)
		}
	}
	m.MaxOutputTokens = o.Get("max_output_tokens").PositiveInt(m.MaxOutputTokens)
	m.ContextWindow = o.Get("context_window").PositiveInt(0)
	m.MaxConcurrency = o.Get("max_concurrency").PositiveInt(0)

	price := o.Get("price").Object()
	m.Price.Input = price.Require("input").NonNegativeFloat(0)
	m.Price.Output = price.Require("output").NonNegativeFloat(0)
	m.Price.CacheRead = price.Get("cache_read").NonNegativeFloat(m.Price.Input)
	m.Price.CacheWrite = price.Get("cache_write").NonNegativeFloat(m.Price.Input)
}

// applyProviderDefaults adds what follows from the provider.
func (l *loader) applyProviderDefaults(m *Model, hasPrice bool) {
	provider, known := providers[m.Provider]
	for _, variable := range provider.keyVariables {
		if m.APIKey == "" && canSendDefaultKey(m.BaseURL, provider.host) {
			key, _ := l.env(variable)
			m.APIKey = strings.TrimSpace(key)
		}
	}
	if m.Provider == "ollama" && m.BaseURL == "" {
		m.OllamaHost, _ = l.env("OLLAMA_HOST")
	}
	l.addSecret(m.APIKey)
	m.Unpriced = known && !hasPrice && !provider.free
}

// canSendDefaultKey reports whether a provider's default API key may be sent to
// baseURL implicitly: only to the provider's host, or to loopback.
func canSendDefaultKey(baseURL, host string) bool {
	u, err := url.Parse(baseURL)
	return baseURL == "" || IsLoopbackURL(baseURL) || err == nil && u.Scheme == "https" && strings.ToLower(u.Hostname()) == host
}
