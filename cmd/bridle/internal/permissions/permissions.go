// Package permissions summarizes what each persona of an agent may do, for `bridle check` and the operator console.
package permissions

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// Persona lists the tools that a persona can call.
type Persona struct {
	Name      string   `json:"name"`
	When      string   `json:"when,omitempty"`
	Anonymous bool     `json:"anonymous,omitempty"`
	Model     string   `json:"model"`
	Tools     []Tool   `json:"tools"`
	Unlisted  []string `json:"unlisted,omitempty"` // sources that it may use, and whose tools are not known
	Allow     []string `json:"allow,omitempty"`    // the persona's patterns, which also apply to Unlisted
	Deny      []string `json:"deny,omitempty"`
	Masked    []string `json:"masked,omitempty"` // the entries of `mask`
}

// Tool is what the gate decides for the calls of one tool.
type Tool struct {
	Tool       string   `json:"tool"`
	Write      bool     `json:"write"`
	Approval   string   `json:"approval"` // "never", "always" or "sometimes"
	Conditions []string `json:"conditions,omitempty"`
	Guards     []string `json:"guards,omitempty"`
	Lookups    []string `json:"lookups,omitempty"` // that its rules call, each with its parameters and tool
	Quotas     []string `json:"quotas,omitempty"`  // each as its name and a description
	Agent      string   `json:"agent,omitempty"`   // a sub-agent's file, which defines its permissions
}

// Summarize describes persona, whose tools were built from listings.
func Summarize(file *spec.Agent, persona *spec.Persona, tools *policy.Toolset, listings map[string]*tool.Listing) Persona {
	r := Persona{Name: persona.Name, Anonymous: persona.Anonymous, Model: persona.Model.String(), Tools: []Tool{}, Allow: persona.Allow, Deny: persona.Deny}
	if persona.When != nil {
		r.When = persona.When.String()
	}
	for _, rule := range file.Mask {
		r.Masked = append(r.Masked, rule.String())
	}
	for _, source := range file.Sources {
		if listing := listings[source.Name]; (listing == nil || listing == policy.SignedOutListing) && policy.CanUseSource(persona, source.Name) {
			r.Unlisted = append(r.Unlisted, source.Name)
		}
	}
	for _, t := range tools.Tools {
		if t.Offered && !slices.Contains(r.Unlisted, t.Source.Name) && policy.CanUseSource(persona, t.Source.Name) {
			r.Tools = append(r.Tools, summarizeTool(file, t))
		}
	}
	return r
}

// summarizeTool summarizes what the gate decides for calls of t.
func summarizeTool(file *spec.Agent, t *policy.Tool) Tool {
	var autos, whens, approvers []string
	for _, rule := range file.Approvals {
		if rule.Tools.Match(t.ID) {
			autos, whens, approvers = appendCondition(autos, rule.Auto, t), appendCondition(whens, rule.When, t), appendCondition(approvers, rule.By, t)
		}
	}
	var quotas []string
	for _, quota := range file.Quotas {
		if !quota.Tools.Match(t.ID) {
			continue
		}
		counted := quota.Amount.String()
		if counted == "1" {
			counted = "calls"
		}
		quotas = append(quotas, quota.Name+": "+counted+" up to "+quota.FormatLimit())
		if quota.RequiresApproval {
			whens = append(whens, "past the quota "+quota.Name)
		}
	}
	canExfiltrate := !t.Write && t.OpenWorld && len(file.Sources) > 1
	autoApproved := slices.Contains(autos, "true") || !t.Write && !canExfiltrate

	r := Tool{Tool: t.ID, Write: t.Write, Approval: "sometimes", Quotas: quotas}
	if t.Source.Agent != nil {
		r.Agent = toRelativePath(t.Source.Agent.Path)
	}
	addConditions := func(label string, conditions []string) {
		for _, text := range conditions {
			r.Conditions = append(r.Conditions, label+text)
		}
	}
	switch {
	case slices.Contains(whens, "true") || t.Write && len(autos) == 0:
		r.Approval = "always"
	case autoApproved && len(whens) == 0:
		r.Approval, approvers = "never", nil
	case autoApproved:
		addConditions("asks if ", whens)
	default:
		if canExfiltrate {
			addConditions("asks ", []string{"once another source has been read"})
		}
		addConditions("free if ", autos)
		addConditions("asks if ", whens)
	}
	addConditions("approver: ", approvers)
	for _, lookup := range file.ListLookups(t.ID) {
		r.Lookups = append(r.Lookups, lookup.String())
	}
	for _, guard := range file.Guards {
		if guard.Tools.Match(t.ID) {
			r.Guards = append(r.Guards, guard.Name)
		}
	}
	return r
}

// appendCondition appends the source of e, unless e is nil or always false for t.
// If e is always true, it appends "true".
func appendCondition(texts []string, e *spec.Expr, t *policy.Tool) []string {
	if e == nil {
		return texts
	}
	if e.ReadsOnly("tool", "write", "tainted") {
		untainted, err1 := e.Bool(&spec.Env{Tool: t.ID, Write: t.Write})
		tainted, err2 := e.Bool(&spec.Env{Tool: t.ID, Write: t.Write, Tainted: true})
		switch constant := err1 == nil && err2 == nil && untainted == tainted; {
		case constant && untainted:
			return append(texts, "true")
		case constant:
			return texts
		}
	}
	return append(texts, e.String())
}

// toRelativePath returns path relative to the working directory, if possible.
func toRelativePath(path string) string {
	workingDirectory, _ := os.Getwd()
	if relative, err := filepath.Rel(workingDirectory, path); err == nil {
		return relative
	}
	return path
}
