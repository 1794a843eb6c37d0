package spec

import "strings"

// defaultPersonaName names the one persona of a file that declares none.
const defaultPersonaName = "default"

func (l *loader) readPersonas(v value, base parsedBudgets) {
	a := l.agent
	if !v.IsPresent() {
		a.Personas = []*Persona{{Name: defaultPersonaName, Allow: Globs{"*"}, Model: a.Model, Budgets: base.Budgets}}
		l.checkPrices(a.Model, base)
		l.addVariantsToPersona(a.Personas[0], base)
		return
	}
	for _, e := range v.Entries() {
		if strings.TrimSpace(e.Name) == "" || strings.Contains(e.Name, "/") {
			e.Key.Fail("a persona's name must be non-empty, without `/`", "")
		}
		a.Personas = append(a.Personas, l.readPersona(e.Name, e.Value.Object(), base))
	}
	if len(a.Personas) == 0 {
		v.Fail("`personas` is empty, so nobody could use the agent", "add one, or remove the key to give every signed-in user every tool")
	}
}

func (l *loader) readPersona(name string, o *object, base parsedBudgets) *Persona {
	anonymous, limits := o.Get("anonymous"), l.readBudgets(o.Get("budgets"), base)
	p := &Persona{
		Name:         name,
		Anonymous:    anonymous.Bool(),
		When:         l.readCondition(o.Get("when"), userScope, nil),
		Instructions: l.readTemplate(o.Get("instructions"), personaScope),
		Allow:        l.readGlobs(o.Get("allow"), false),
		Deny:         l.readGlobs(o.Get("deny"), true),
		Model:        l.agent.Model,
		Budgets:      limits.Budgets,
	}
	if v := o.Get("model"); v.IsPresent() {
		if own := l.readModel(v, l.agent.Model, true); l.opts.Model == "" {
			p.Model = own
		}
	}
	if p.Anonymous && p.Budgets.User.Per == 0 {
		anonymous.Fail("an anonymous persona needs a `user` budget, or anyone could spend without limit",
			"add `budgets: {user: {runs: 200}}`, which all anonymous callers share")
	}
	l.checkPrices(p.Model, limits)
	l.addVariantsToPersona(p, limits)
	return p
}
