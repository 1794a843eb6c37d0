package spec

import (
	"cmp"
	"fmt"
	"slices"
)

func (l *loader) readGuards(v value) {
	named := map[string]bool{}
	for i, item := range v.List() {
		o := item.Object()
		name, tools := o.Get("name"), l.readRuleTools(o.Get("tools"))
		g := Guard{
			Name:    name.NonEmptyString(),
			Tools:   tools,
			Deny:    l.readCondition(o.Require("deny"), ruleScope, tools),
			Message: l.readCallTemplate(o.Get("message"), ruleScope, tools),
		}
		if named[g.Name] {
			name.Fail("another guard has this name", "")
		}
		named[g.Name] = true
		if g.Name == "" {
			g.Name = fmt.Sprintf("guard-%d", i+1)
		}
		l.agent.Guards = append(l.agent.Guards, g)
	}
}

func (l *loader) readApprovals(v value) {
	for i, item := range v.List() {
		o := item.Object()
		name, tools := o.Get("name"), l.readRuleTools(o.Require("tools"))
		rule := Approval{
			Name:        cmp.Or(name.NonEmptyString(), fmt.Sprintf("approval-%d", i+1)),
			IsNamed:     name.IsPresent(),
			ShowRequest: o.Get("show_request").Bool(),
			Tools:       tools,
			Auto:        l.readCondition(o.Get("auto"), ruleScope, tools),
			When:        l.readCondition(o.Get("when"), ruleScope, tools),
			By:          l.readCondition(o.Get("by"), approverScope, tools),
			Expires:     o.Get("expires").Duration(0),
		}
		if slices.ContainsFunc(l.agent.Approvals, func(other Approval) bool { return other.Name == rule.Name }) {
			name.Fail("another approval rule has this name", "")
		}
		if rule.By != nil {
			rule.ByFilter = compileApproverFilter(rule.By.String())
		}
		if rule.Auto == nil && rule.When == nil {
			rule.When, _ = compileExpr("true", scope{}.getTypes())
		}
		l.agent.Approvals = append(l.agent.Approvals, rule)
	}
}

// readRuleTools reads the tools that a guard or an approval applies to.
func (l *loader) readRuleTools(v value) Globs {
	if !v.IsPresent() {
		return Globs{"*"}
	}
	if len(v.OneOrMany()) == 0 {
		v.Fail("`tools` is empty, so this rule would never apply", `name some tools, or all of them with "*"`)
	}
	return l.readGlobs(v, true)
}
