// Package policy makes the gate's decisions: which tools a persona has, what a
// call's arguments are, whether it may be sent, who must approve it, and which
// parts of its result are visible. It does no I/O.
package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// ConnectToolName is the name of the only tool of a source that the user has not signed in to.
const ConnectToolName = "connect"

// SignedOutListing is the placeholder listing of such a source.
var SignedOutListing = &tool.Listing{Tools: []tool.Tool{{
	Name: ConnectToolName, ReadOnly: true, Schema: []byte(`{"type":"object","properties":{}}`),
}}}

// Tool is a source's tool, with the agent file's rules for it.
type Tool struct {
	model.Tool
	Source          *spec.Source
	UnqualifiedName string
	Config          *spec.CallConfig
	OpenWorld       bool
	Offered         bool // the persona has it

	fullSchema, offeredSchema *Schema  // with and without the bound arguments
	boundArgs                 []string // sorted; only those that the schema declares
	preparedArgs              []string // those of boundArgs that read `prepared`
}

// Toolset is an immutable snapshot of one persona's tools.
type Toolset struct {
	Tools             []*Tool // offered or not; by source in file order, then by name
	Offered           []*model.Tool
	OfferedTokenCount int // of Offered, estimated
	builtins          map[string]*Tool
	byID              map[string]*Tool
	byName            map[string]*Tool
}

// NewToolset applies the rules of agent to listings, which is keyed by source name.
// Built-in tools keep their names.
func NewToolset(agent *spec.Agent, persona *spec.Persona, listings map[string]*tool.Listing, builtins ...*model.Tool) *Toolset {
	set := &Toolset{byID: map[string]*Tool{}, byName: map[string]*Tool{}, builtins: map[string]*Tool{}}
	for _, builtin := range builtins {
		t := &Tool{Tool: *builtin, Config: &spec.CallConfig{}, offeredSchema: NewSchema(builtin.Schema)}
		set.builtins[t.ID], set.byName[t.Name] = t, t
	}
	for _, source := range agent.Sources {
		listing := listings[source.Name]
		if listing == nil {
			continue
		}
		// Sorted, so that the prompt's prefix does not depend on the server's order.
		for _, listed := range slices.SortedFunc(slices.Values(listing.Tools), compareToolNames) {
			t := newTool(agent, source, listed)
			t.Offered = persona.Allows(t.ID)
			if listing == SignedOutListing {
				t.Offered, t.Write = true, false
				t.Description = "Asks the user to sign in to " + source.Name + ". Its tools become available afterwards."
			}
			set.Tools, set.byID[t.ID] = append(set.Tools, t), t
		}
	}
	set.hidePrepareTools(persona)
	set.assignNames()
	set.OfferedTokenCount = model.EstimateTokens(&model.Request{Tools: set.Offered})
	return set
}

func compareToolNames(a, b tool.Tool) int { return strings.Compare(a.Name, b.Name) }

// IsWrite classifies listed by source's `reads` and `writes`, and else by its ReadOnly annotation.
func IsWrite(source *spec.Source, listed tool.Tool) bool {
	return source.Writes.Match(listed.Name) || !listed.ReadOnly && !source.Reads.Match(listed.Name)
}

// isOpenWorld combines source's `open_world` with the annotations of listed.
func isOpenWorld(source *spec.Source, listed tool.Tool) bool {
	switch {
	case !source.HasOpenWorld:
		return listed.OpenWorld || listed.OpenWorldByDefault || source.OpenWorld.Match(listed.Name)
	case len(source.OpenWorld) == 0 && source.IsMCP():
		return false
	}
	return listed.OpenWorld || source.OpenWorld.Match(listed.Name)
}

func newTool(agent *spec.Agent, source *spec.Source, listed tool.Tool) *Tool {
	t := &Tool{Source: source, UnqualifiedName: listed.Name, fullSchema: NewSchema(listed.Schema)}
	t.ID = source.Name + "." + listed.Name
	t.Config = agent.Call(t.ID)
	t.Write = IsWrite(source, listed)
	t.OpenWorld = isOpenWorld(source, listed)
	t.bindAlternateSpellings()
	t.bindAliases()
	t.boundArgs = slices.DeleteFunc(slices.Sorted(maps.Keys(t.Config.Bind)), func(name string) bool { return !t.fullSchema.declaresArgument(name) })
	t.preparedArgs = slices.DeleteFunc(slices.Clone(t.boundArgs), func(name string) bool { return !t.Config.Bind[name].Reads("prepared") })
	t.offeredSchema = t.fullSchema.omitArguments(t.boundArgs)
	t.Description, t.Schema = cmp.Or(t.Config.Description, listed.Description), t.offeredSchema.raw
	return t
}

// bindAlternateSpellings applies a bind of userId to a tool that spells it user_id. The
// model's value for that is dropped, so the call would otherwise be sent with none.
func (t *Tool) bindAlternateSpellings() {
	for _, name := range slices.Sorted(maps.Keys(t.Config.Bind)) {
		if t.fullSchema.declaresArgument(name) {
			continue
		}
		for _, declared := range t.fullSchema.subschemas().listProperties() {
			if t.Config.Bind[declared] == nil && normalizeKey(declared) == normalizeKey(name) {
				t.Config.Bind[declared] = t.Config.Bind[name]
			}
		}
	}
}

// bindAliases applies each bind to the aliases of its argument that have no bind of their own.
func (t *Tool) bindAliases() {
	for name, expr := range maps.Clone(t.Config.Bind) {
		for _, alias := range t.Source.ListArgumentAliases(name) {
			if t.Config.Bind[alias] == nil && t.fullSchema.declaresArgument(name) && t.fullSchema.declaresArgument(alias) {
				t.Config.Bind[alias] = expr
			}
		}
	}
}

// SchemaError returns the compile error of the tool's schema, which denies every call.
func (t *Tool) SchemaError() error { return t.fullSchema.CompileError() }

// HidesPrepareTool reports whether t binds a value from its `prepare` tool, which the model is then not offered.
func (t *Tool) HidesPrepareTool() bool { return t.Config.Prepare != nil && len(t.preparedArgs) > 0 }

// hidePrepareTools keeps the model from fetching a value that it must not see.
func (set *Toolset) hidePrepareTools(persona *spec.Persona) {
	for _, t := range set.Tools {
		if !t.HidesPrepareTool() {
			continue
		}
		if prepare := set.FindInSameSource(t, t.Config.Prepare.Tool); prepare != nil && !slices.Contains(persona.Allow, prepare.ID) {
			prepare.Offered = false
		}
	}
}

const maxNameLength = 64

// assignNames assigns each tool a unique name that every provider accepts:
// its bare name, else source__tool, else that with a hash.
func (set *Toolset) assignNames() {
	plain := func(t *Tool) string { return t.UnqualifiedName }
	prefixed := func(t *Tool) string { return sanitizeName(t.Source.Name + "__" + t.UnqualifiedName) }
	hashed := func(t *Tool) string {
		name, sum := prefixed(t), sha256.Sum256([]byte(t.ID))
		return fmt.Sprintf("%s_%x", name[:min(len(name), maxNameLength-13)], sum[:6])
	}
	for _, candidate := range []func(*Tool) string{plain, prefixed, hashed} {
		toolsByName := map[string][]*Tool{}
		for _, t := range set.Tools {
			if t.Name == "" {
				name := candidate(t)
				toolsByName[name] = append(toolsByName[name], t)
			}
		}
		for name, tools := range toolsByName {
			if len(tools) == 1 && set.byName[name] == nil && len(name) <= maxNameLength && name == sanitizeName(name) {
				tools[0].Name, set.byName[name] = name, tools[0]
			}
		}
	}
	for _, t := range set.Tools {
		t.Offered = t.Offered && t.Name != ""
		if t.Offered {
			set.Offered = append(set.Offered, &t.Tool)
		}
	}
}

func sanitizeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

// ResolveName returns the id of the tool that the model calls name, or name if there is none.
func (set *Toolset) ResolveName(name string) string {
	if t := set.byName[name]; t != nil {
		return t.ID
	}
	return name
}

// FindByID returns the tool with this id, offered or not, or nil.
func (set *Toolset) FindByID(id string) *Tool { return set.byID[id] }

// FindBuiltin returns the built-in tool with this name, or nil. A persona with no
// other tools has only recall, which it is offered for attachments.
func (set *Toolset) FindBuiltin(name string) *Tool {
	if len(set.Offered) == 0 && name != recallTool {
		return nil
	}
	return set.builtins[name]
}

// FindInSameSource returns the tool named bare in t's source, or nil.
func (set *Toolset) FindInSameSource(t *Tool, bare string) *Tool {
	return set.byID[t.Source.Name+"."+bare]
}

// CanUseSource reports whether a persona could have any tool of a source. Only then
// does a run connect to it.
func CanUseSource(persona *spec.Persona, source string) bool {
	return persona.Allow.CanMatchSource(source) && !slices.Contains(persona.Deny, source+".*") && !slices.Contains(persona.Deny, "*")
}
