package spec

import (
	"slices"
	"strings"
	"sync"

	"github.com/bridle/bridle/schemas"
)

// foreignKeyHints maps "section.key" from other tools' configuration formats to a fix.
var foreignKeyHints = map[string]string{
	".mcpServers":       "call it `tools`",
	".mcp_servers":      "call it `tools`",
	".servers":          "call it `tools`",
	".toolsets":         "call it `tools`",
	".system":           "call it `instructions`",
	".prompt":           "call it `instructions`",
	".system_prompt":    "call it `instructions`",
	".roles":            "call it `personas`",
	".limits":           "call it `budgets`",
	"model.provider":    "put it in the name, as in `name: ollama/qwen3:8b`",
	"model.model":       "call it `name`",
	"model.url":         "call it `base_url`",
	"model.max_tokens":  "call it `max_output_tokens`",
	"model.num_ctx":     "call it `context_window`",
	"tools.transport":   "call it `type`",
	"tools.serverUrl":   "call it `url`",
	"tools.disabled":    "remove this key, or the whole entry",
	"tools.envFile":     "the .env beside this file is read; name its variables in `pass_env`",
	"tools.autoApprove": "add a rule with `auto: true` under `approvals`",
	"tools.alwaysAllow": "add a rule with `auto: true` under `approvals`",
	"personas.tools":    "call it `allow`",
	"guards.when":       "call it `deny`",
	"guards.if":         "call it `deny`",
}

// suggestKeyFix returns a fix for a key that is unknown in section, or "".
func suggestKeyFix(section []string, key string) string {
	topSection := ""
	if len(section) > 0 {
		topSection = section[0]
	}
	if fix, foreign := foreignKeyHints[topSection+"."+key]; foreign && len(section) <= 2 {
		return fix
	}
	if locations := findKeyLocations(key); len(locations) > 0 {
		return "it belongs " + strings.Join(locations, " or ")
	}
	return ""
}

var getAgentSections = sync.OnceValue(func() []schemas.Section { return schemas.Sections(schemas.Agent) })

// findKeyLocations describes the sections in which the schema defines key.
func findKeyLocations(key string) (locations []string) {
	for _, section := range getAgentSections() {
		// A persona or variant repeats `model` and `budgets`; their top-level location is enough.
		repeated := len(section.Path) > 2 && (section.Path[0] == "personas" || section.Path[0] == "variants")
		switch {
		case repeated || slices.Contains(section.Path, "fallbacks") || !slices.Contains(section.Keys, key):
		case len(section.Path) == 0:
			locations = append(locations, "at the top level")
		default:
			locations = append(locations, "under `"+strings.ReplaceAll(strings.Join(section.Path, "."), ".[]", "")+"`")
		}
	}
	return locations
}
