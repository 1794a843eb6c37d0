package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// DefaultVariant names the control group: the conversations that no entry of `variants` is assigned to.
const DefaultVariant = "default"

// Variant is one entry of `variants`.
type Variant struct {
	Name         string
	Percent      float64   // of new conversations
	Instructions *Template // nil: the agent's
	Model        *Model    // nil: the agent's
	Version      string    // replaces Agent.Version
}

// ListVariantNames returns DefaultVariant and the name of each variant, or nil if the file has none.
func (a *Agent) ListVariantNames() (names []string) {
	for _, variant := range a.Variants {
		names = append(names, variant.Name)
	}
	if names == nil {
		return nil
	}
	return slices.Insert(names, 0, DefaultVariant)
}

// ChooseVariant returns the name of the variant whose share contains percentile,
// which is in [0, 100). It returns "" if the file has no variants.
func (a *Agent) ChooseVariant(percentile float64) string {
	if len(a.Variants) == 0 {
		return ""
	}
	for _, variant := range a.Variants {
		if percentile -= variant.Percent; percentile < 0 {
			return variant.Name
		}
	}
	return DefaultVariant
}

// ApplyVariant returns p with the model and instructions of the named variant, or
// p if the file has no such variant. Equal arguments give the same pointer.
func (p *Persona) ApplyVariant(name string) *Persona {
	if applied := p.byVariant[name]; applied != nil {
		return applied
	}
	return p
}

// ListPersonasWithVariants returns each persona, followed by the result of ApplyVariant for each variant.
func (a *Agent) ListPersonasWithVariants() (personas []*Persona) {
	for _, persona := range a.Personas {
		personas = append(personas, persona)
		for _, variant := range a.Variants {
			personas = append(personas, persona.ApplyVariant(variant.Name))
		}
	}
	return personas
}

// ListInstructions returns the parts of persona's system prompt. Each may be nil.
func (a *Agent) ListInstructions(persona *Persona) []*Template {
	if persona.Variant != nil && persona.Variant.Instructions != nil {
		return []*Template{persona.Variant.Instructions, persona.Instructions}
	}
	return []*Template{a.Instructions, persona.Instructions}
}

// GetVersion returns the version of the agent under persona's variant.
func (a *Agent) GetVersion(persona *Persona) string {
	if persona.Variant != nil {
		return persona.Variant.Version
	}
	return a.Version
}

// readVariants must precede readPersonas, which applies the variants.
func (l *loader) readVariants(v value) {
	const maxNameLength, percentTolerance = 64, 1e-9
	totalPercent := 0.0
	for _, e := range v.Entries() {
		o := e.Value.Object()
		percent := o.Require("percent")
		variant := &Variant{Name: e.Name, Percent: percent.NonNegativeFloat(0), Instructions: l.readTemplate(o.Get("instructions"), personaScope)}
		if model := o.Get("model"); model.IsPresent() {
			if own := l.readVariantModel(model); l.opts.Model == "" {
				variant.Model = own
			}
		}
		for _, key := range []string{"tools", "personas", "allow", "deny", "guards", "approvals", "quotas", "budgets", "calls", "lookups", "mask"} {
			o.RejectKey(key, "a variant cannot change rights", "it replaces only `instructions` and `model`")
		}
		switch {
		case e.Name == DefaultVariant:
			e.Key.Fail("`default` names the conversations that have no variant", "choose another name")
		case e.Name == "" || len(e.Name) > maxNameLength || strings.Trim(strings.ToLower(e.Name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
			e.Key.Fail(fmt.Sprintf("a variant's name must consist of 1 to %d letters, digits, `-`, `_` and `.`", maxNameLength), "")
		case o.IsValid() && !o.Has("instructions") && !o.Has("model"):
			e.Key.Fail("the variant changes nothing", "give it `instructions`, `model` or both")
		}
		if totalPercent += variant.Percent; totalPercent > 100+percentTolerance {
			percent.Fail(fmt.Sprintf("the `percent` values of the variants add up to %g, which is above 100", totalPercent), "")
		}
		l.agent.Variants = append(l.agent.Variants, variant)
	}
}

// addVariantsToPersona stores the results of p.ApplyVariant. A persona that has its own model keeps it.
func (l *loader) addVariantsToPersona(p *Persona, limits parsedBudgets) {
	byVariant := map[string]*Persona{}
	for _, variant := range l.agent.Variants {
		applied := *p
		applied.Variant, byVariant[variant.Name] = variant, &applied
		if variant.Model != nil && p.Model == l.agent.Model {
			applied.Model = variant.Model
			l.checkPrices(variant.Model, limits)
		}
	}
	if len(byVariant) > 0 {
		p.byVariant = byVariant
	}
}

// computeVersions hashes the parsed file, so comments and formatting have no effect. Variables are
// hashed unexpanded, so that rotating a secret has none either, except in instructions and model names.
func (l *loader) computeVersions(root value) {
	a := l.agent
	content, _ := root.Data().(map[string]any)
	variants, _ := content["variants"].(map[string]any)
	for _, key := range []string{"description", "starters", "triggers", "notify", "variants"} {
		delete(content, key)
	}
	computeHash := func(variant string) string {
		overrides, _ := variants[variant].(map[string]any)
		delete(overrides, "percent")
		parts := []any{content, overrides, l.subagentVersions}
		for _, persona := range a.Personas { // their order selects the default
			persona = persona.ApplyVariant(variant)
			parts = append(parts, persona.Name, persona.Model.String(), a.ListStaticInstructions(persona))
		}
		data, _ := json.Marshal(parts) // it sorts keys, and every value has a JSON type
		return fmt.Sprintf("%.6x", sha256.Sum256(data))
	}
	a.Version = computeHash("")
	for _, variant := range a.Variants {
		variant.Version = computeHash(variant.Name)
	}
}
