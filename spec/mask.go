package spec

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/internal/mask"
)

// MaskRules are the entries of `mask`: the kinds of value that no model receives.
type MaskRules = mask.Rules

var maskNamePattern = lazyregexp.New(`^[A-Za-z][A-Za-z0-9_-]*$`)

func (l *loader) readMask(v value) {
	for _, item := range v.OneOrMany() {
		if item.IsObject() {
			l.agent.Mask = append(l.agent.Mask, readMaskRule(item.Object()))
		} else {
			l.agent.Mask = append(l.agent.Mask, mask.Rule{Name: item.OneOf(mask.BuiltinNames...)})
		}
	}
}

func readMaskRule(o *object) mask.Rule {
	name, regions := o.Require("name"), o.Get("regions")
	rule := mask.Rule{Name: name.NonEmptyString()}
	if !maskNamePattern().MatchString(rule.Name) || len(rule.Name) > mask.MaxNameBytes {
		name.Fail(fmt.Sprintf("a name must begin with a letter, and have at most %d ASCII letters, digits, `_` and `-`", mask.MaxNameBytes), "")
	}
	if o.Has("pattern") || !slices.Contains(mask.BuiltinNames, rule.Name) {
		rule.Pattern = readMaskPattern(o.Require("pattern"))
	}
	if regions.IsPresent() && (rule.Name != mask.Phone || o.Has("pattern")) {
		regions.Fail("`regions` applies only to the built-in `phone`", "for example {name: phone, regions: [US, GB]}")
		return rule
	}
	for _, item := range regions.OneOrMany() {
		region := strings.ToUpper(item.NonEmptyString())
		if !mask.IsPhoneRegion(region) {
			item.Fail(fmt.Sprintf("%.20q is not a region with a numbering plan", region), "use an ISO 3166 code of two letters, such as US, GB or DE")
		}
		rule.Regions = append(rule.Regions, region)
	}
	return rule
}

func readMaskPattern(v value) *regexp.Regexp {
	source := v.NonEmptyString()
	pattern, err := regexp.Compile(source)
	if err != nil {
		v.Fail("the pattern is invalid: "+strings.TrimPrefix(err.Error(), "error parsing regexp: "), "use RE2 syntax, which has no lookaround or backreferences")
		return nil
	}
	parsed, _ := syntax.Parse(source, syntax.Perl) // it has compiled
	switch {
	case hasAnchor(parsed):
		v.Fail("a pattern with `^` or `$` would miss a value inside a sentence", `remove them, or use \b`)
	case pattern.MatchString(""):
		v.Fail("the pattern matches the empty string", "use + in place of *")
	}
	return pattern
}

func hasAnchor(pattern *syntax.Regexp) bool {
	return slices.Contains([]syntax.Op{syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText}, pattern.Op) || slices.ContainsFunc(pattern.Sub, hasAnchor)
}

// warnIfSubagentMasksMore warns at file if child masks values that its answer would pass to this agent's model.
func (l *loader) warnIfSubagentMasksMore(file value, child *Agent) {
	for _, rule := range child.Mask {
		if !slices.ContainsFunc(l.agent.Mask, func(own mask.Rule) bool { return own.Name == rule.Name }) {
			file.Warn(fmt.Sprintf("that agent masks `%s` and this one does not, so its answers pass such values to this agent's model", rule.Name), "add it to `mask` here")
		}
	}
}

// ListStaticInstructions returns the instructions of a and of personas, without the expressions.
func (a *Agent) ListStaticInstructions(personas ...*Persona) (texts []string) {
	templates := []*Template{a.Instructions}
	for _, persona := range personas {
		templates = append(templates, persona.Instructions)
		if persona.Variant != nil {
			templates = append(templates, persona.Variant.Instructions)
		}
	}
	for _, template := range templates {
		if template != nil {
			texts = append(texts, template.literals...)
		}
	}
	return texts
}
