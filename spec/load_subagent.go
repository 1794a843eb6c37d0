package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxSubagentDepth is the maximum number of ancestors of a sub-agent.
const MaxSubagentDepth = 4

// Subagent is another agent file, offered as a tool.
type Subagent struct {
	Path        string
	Persona     string // empty: the first that is available to the user
	Description string
}

// readSubagentSource also loads the sub-agent's file, so that its errors are
// reported at load time and not during a run.
func (l *loader) readSubagentSource(o *object, s *Source, _ string) {
	file, persona := o.Get("agent"), o.Get("persona")
	s.Agent = &Subagent{Path: l.resolvePath(file.NonEmptyString()), Persona: persona.String()}
	if !file.IsValid() {
		return
	}
	if l.opts.OnInclude != nil {
		l.opts.OnInclude(s.Agent.Path)
	}
	ancestorPaths := append(slices.Clip(l.opts.ancestorPaths), l.agent.Path)
	info, err := os.Stat(s.Agent.Path)
	if err != nil || info.IsDir() {
		file.Fail("there is no such agent file", "the path is relative to this file's directory")
		return
	}
	if i := slices.IndexFunc(ancestorPaths, func(path string) bool { other, _ := os.Stat(path); return os.SameFile(info, other) }); i >= 0 {
		var names []string
		for _, path := range append(ancestorPaths[i:], s.Agent.Path) {
			names = append(names, filepath.Base(path))
		}
		file.Fail("agents call each other in a cycle: "+strings.Join(names, " → "), "")
		return
	}
	if len(ancestorPaths) > MaxSubagentDepth {
		file.Fail(fmt.Sprintf("sub-agents nest deeper than %d", MaxSubagentDepth), "")
		return
	}
	opts := l.opts
	opts.Model, opts.ancestorPaths = "", ancestorPaths
	child, err := Load(s.Agent.Path, opts)
	if problems, ok := errors.AsType[Problems](err); ok {
		for _, p := range problems {
			l.file.Add(p)
		}
		return
	}
	if s.Agent.Persona != "" && !slices.ContainsFunc(child.Personas, func(p *Persona) bool { return p.Name == s.Agent.Persona }) {
		persona.Fail("that agent has no such persona", "")
	}
	l.warnIfSubagentMasksMore(file, child)
	l.checkSubagentEmbeddingMask(file, child)
	s.Agent.Description = child.Description
	l.subagentVersions = append(l.subagentVersions, child.Version)
	l.agent.Secrets = append(l.agent.Secrets, child.Secrets...)
	l.agent.subagentModels = slices.Concat(l.agent.subagentModels, child.Models(), child.subagentModels)
}
