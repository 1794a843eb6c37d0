package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrNoPersona means that the requested persona does not exist or is not
// available to the user, or that none is.
var ErrNoPersona = errors.New("no persona")

// Source returns the source of that name, or nil.
func (a *Agent) Source(name string) *Source {
	for _, s := range a.Sources {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// IsMCP reports whether the source is an MCP server.
func (s *Source) IsMCP() bool { return s.Stdio != nil || s.Remote != nil }

// PerUser reports whether the source receives the user's identity, so that
// sessions and tool lists must be isolated by user.
func (s *Source) PerUser() bool {
	auth := s.OAuth()
	return auth != nil && !auth.Shared || s.hasHeaderReading("user") || s.ReadsToken()
}

// ReadsToken reports whether a header of the source contains the caller's bearer token.
func (s *Source) ReadsToken() bool { return s.hasHeaderReading("token") }

func (s *Source) hasHeaderReading(name string) bool {
	for _, header := range s.Headers() {
		if header.Reads(name) {
			return true
		}
	}
	return false
}

// NeedsToken reports whether the agent's runs must store the caller's bearer
// token: for one of its sources, or for a sub-agent whose sources might read it.
func (a *Agent) NeedsToken() bool {
	return slices.ContainsFunc(a.Sources, func(s *Source) bool { return s.Agent != nil || s.ReadsToken() })
}

// Allows reports whether the persona may use a tool, named source.tool.
func (p *Persona) Allows(tool string) bool { return p.Allow.Match(tool) && !p.Deny.Match(tool) }

// ListAvailablePersonas returns the personas that are available to user, in file order.
func (a *Agent) ListAvailablePersonas(user User) []*Persona {
	env := &Env{User: user, Now: a.Now()}
	var available []*Persona
	for _, p := range a.Personas {
		if (p.Anonymous || !user.Anonymous) && (p.When == nil || p.When.IsTrue(env)) {
			available = append(available, p)
		}
	}
	return available
}

// Persona returns the named persona if it is available to user. If name is empty
// it returns the first available one, preferring those that are not anonymous.
func (a *Agent) Persona(name string, user User) (*Persona, error) {
	available := a.ListAvailablePersonas(user)
	for _, p := range available {
		if p.Name == name || name == "" && !p.Anonymous {
			return p, nil
		}
	}
	switch {
	case name != "":
		return nil, fmt.Errorf("%w named %q is open to user %q", ErrNoPersona, name, user.ID)
	case len(available) == 0:
		return nil, fmt.Errorf("%w is open to user %q", ErrNoPersona, user.ID)
	}
	return available[0], nil
}

// Call merges the rules that match a tool, named source.tool: in file order,
// the exact name last. It is never nil.
func (a *Agent) Call(tool string) *CallConfig {
	merged := &CallConfig{}
	for _, exact := range []bool{false, true} {
		for i := range a.Calls {
			if rule := &a.Calls[i]; rule.Tools.Match(tool) && slices.Contains(rule.Tools, tool) == exact {
				merged.mergeRule(rule)
			}
		}
	}
	return merged
}

func (c *CallConfig) mergeRule(rule *CallRule) {
	if c.Bind == nil {
		c.Bind = maps.Clone(rule.Bind)
	} else {
		maps.Copy(c.Bind, rule.Bind)
	}
	for _, field := range rule.Hide {
		if !slices.Contains(c.Hide, field) {
			c.Hide = append(c.Hide, field)
		}
	}
	c.Idempotent = rule.Idempotent || c.Idempotent && !rule.notIdempotent
	c.Description = cmp.Or(rule.Description, c.Description)
	c.Timeout = cmp.Or(rule.Timeout, c.Timeout)
	c.Preview = cmp.Or(rule.Preview, c.Preview)
	c.Prepare = cmp.Or(rule.Prepare, c.Prepare)
	c.Reconcile = cmp.Or(rule.Reconcile, c.Reconcile)
	c.Poll = cmp.Or(rule.Poll, c.Poll)
}

// Models returns every model that a run may call.
func (a *Agent) Models() (models []*Model) {
	for _, p := range a.ListPersonasWithVariants() {
		for _, m := range a.listModelChain(p.Model) {
			if !slices.Contains(models, m) {
				models = append(models, m)
			}
		}
	}
	return models
}

func (a *Agent) listModelChain(first *Model) []*Model {
	models := append([]*Model{first}, first.Fallbacks...)
	if a.Context.Summary != nil {
		models = append(models, a.Context.Summary)
	}
	return models
}
