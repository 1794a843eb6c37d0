package spec

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/bridle/bridle/internal/yamlfile"
)

type (
	// Problem is one error or warning in a file, with its position and a fix.
	Problem = yamlfile.Problem
	// Problems is the error that Load and Parse return. Its Err method is nil
	// if it contains only warnings.
	Problems = yamlfile.Problems

	value  = yamlfile.Value
	object = yamlfile.Object
)

// Options are what the command line adds to a file.
type Options struct {
	// Model replaces the agent's model and every persona's. A script's path in
	// it is relative to the working directory.
	Model string
	// DataDir is a directory that no stdio server may receive as an argument.
	DataDir string
	// LookupEnv looks up variables, before the .env beside the file. The default
	// is os.LookupEnv.
	LookupEnv func(string) (string, bool)
	// Builtins are the sources that the embedding program supplies, which a file
	// selects with `builtin: NAME`.
	Builtins []string

	// OnInclude, if set, is called with the path of each sub-agent's file before it is read.
	OnInclude func(path string)

	ancestorPaths []string // the files of the agents that have this one as a sub-agent
}

// Load reads an agent file. Its error is a Problems.
func Load(path string, opts Options) (*Agent, error) {
	data, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, opts)
}

// Parse is Load for a file that has been read already.
func Parse(path string, data []byte, opts Options) (*Agent, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, Problems{{File: path, Message: err.Error()}}
	}
	env, err := yamlfile.LoadEnvironment(path, opts.LookupEnv)
	if err != nil {
		return nil, err
	}
	l := &loader{agent: &Agent{Path: absolute}, file: yamlfile.Parse(path, data, env), env: env, opts: opts}
	l.file.Hint = suggestKeyFix
	if root := l.file.Root(); root.IsPresent() {
		l.readAgent(root.Object())
	}
	problems := l.file.Finish()
	if err := problems.Err(); err != nil {
		return nil, err
	}
	l.agent.Warnings = problems
	l.computeVersions(l.file.Root())
	return l.agent, nil
}

// loader builds an Agent. Each section of the file has a Go file of its own.
type loader struct {
	agent          *Agent
	file           *yamlfile.File
	env            yamlfile.Lookup
	opts           Options
	declaredModels []*Model // the file's `model` and its fallbacks, before any override
	// sourcesUnknown is set if `tools` is too malformed for globs to be checked.
	sourcesUnknown bool

	subagentVersions []string
}

func (l *loader) readAgent(root *object) {
	a := l.agent
	if version := root.Get("version"); version.IsPresent() && version.String() != "1" {
		version.Fail("this version of Bridle reads only `version: 1`", "")
	}
	a.Name = cmp.Or(root.Get("name").NonEmptyString(), getDefaultName(a.Path))
	a.Description = root.Get("description").String()
	a.Starters = root.Get("starters").Strings()
	a.Timezone = readTimezone(root.Get("timezone"), time.UTC)
	a.Model = l.readAgentModel(root)
	l.readContext(root.Get("context").Object())
	l.readInputs(root.Get("inputs"))
	l.readOutput(root.Get("output"))
	l.readMask(root.Get("mask"))
	l.readSources(root) // first, since globs are checked against their names
	l.readLookups(root.Get("lookups"))
	a.Instructions = l.readTemplate(root.Get("instructions"), personaScope)
	l.readVariants(root.Get("variants"))
	l.readPersonas(root.Get("personas"), l.readBudgets(root.Get("budgets"), defaultBudgets))
	l.readGuards(root.Get("guards"))
	l.readApprovals(root.Get("approvals"))
	l.readQuotas(root.Get("quotas"))
	l.readCallRules(root.Get("calls"))
	l.readTriggers(root.Get("triggers"))
	l.agent.Notify = l.readReceivers(root.Get("notify"), false)
}

func getDefaultName(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if directory := filepath.Dir(path); strings.EqualFold(name, "agent") && directory != filepath.Dir(directory) {
		return filepath.Base(directory)
	}
	return name
}

// resolvePath makes path absolute, relative to the agent file's directory.
func (l *loader) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(l.agent.Path), path)
}

// readNames reads one non-empty string or a list of them.
func readNames(v value) (names []string) {
	for _, item := range v.OneOrMany() {
		names = append(names, item.NonEmptyString())
	}
	return names
}
