package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

const defaultTimeout = 2 * time.Minute

// A sourceKind is identified by its first key, which the other keys require.
type sourceKind struct {
	keys  []string
	types []string // the valid values of `type`
	read  func(l *loader, o *object, s *Source, transport string)
}

// sourceKinds is set in init, since loading a sub-agent refers back to it.
var sourceKinds []sourceKind

func init() {
	sourceKinds = []sourceKind{
		{[]string{"command", "args", "env", "pass_env", "cwd", "expose_secrets", "resources"}, []string{"stdio"}, (*loader).readStdioSource},
		{[]string{"url", "headers", "auth", "resources"}, []string{"http", "streamable-http", "streamable_http", "streamableHttp", "sse"}, (*loader).readRemoteSource},
		{[]string{"openapi", "base_url", "headers", "allow_slashes"}, nil, (*loader).readOpenAPISource},
		{[]string{"http", "headers", "allow_slashes"}, nil, (*loader).readHTTPSource},
		{[]string{"sql", "queries", "max_rows", "max_size"}, nil, (*loader).readSQLSource},
		{[]string{"skills", "env", "pass_env", "expose_secrets"}, nil, (*loader).readSkillsSource},
		{[]string{"knowledge", "embedding_model"}, nil, (*loader).readKnowledgeSource},
		{[]string{"agent", "persona"}, nil, (*loader).readSubagentSource},
		{[]string{"builtin", "shared", "auto_recall"}, nil, (*loader).readBuiltinSource},
	}
}

func (l *loader) readSources(root *object) {
	v := root.Get("tools")
	for _, e := range v.Entries() {
		if e.Name == "" || strings.ContainsAny(e.Name, ".*") || strings.ContainsFunc(e.Name, unicode.IsControl) {
			e.Key.Fail("a source's name must be non-empty, without `.` or `*`", "tools are named source.tool; use `_` or `-`")
		}
		if e.Name == "mcpServers" {
			e.Key.Fail("`mcpServers` is not a source", "drop this line, and put its entries directly under `tools`")
			l.sourcesUnknown = true
			continue
		}
		s := &Source{Name: e.Name}
		l.agent.Sources = append(l.agent.Sources, s)
		l.readSource(e.Key, e.Value.Object(), s)
	}
	if v.IsPresent() && !v.IsValid() || root.Has("mcpServers") {
		l.sourcesUnknown = true
	}
}

func (l *loader) readSource(name value, o *object, s *Source) {
	s.Reads = l.readBareGlobs(o.Get("reads"), s, false)
	s.Writes = l.readBareGlobs(o.Get("writes"), s, true)
	openWorld := o.Get("open_world")
	s.OpenWorld = l.readBareGlobs(openWorld, s, true)
	s.HasOpenWorld = openWorld.IsList() || len(s.OpenWorld) > 0
	s.Timeout = o.Get("timeout").Duration(defaultTimeout)
	s.StartTimeout = o.Get("start_timeout").Duration(defaultTimeout)
	s.MaxParallel = o.Get("max_parallel").PositiveInt(0)
	s.Optional = o.Get("optional").Bool()
	s.Title = o.Get("title").String()
	s.Trusted = o.Get("trusted").Bool()

	i := slices.IndexFunc(sourceKinds, func(k sourceKind) bool { return o.Has(k.keys[0]) })
	if i < 0 {
		reportMissingSourceKind(name, o)
		l.readAuth(o, &Remote{}) // to report its errors too
		if v := o.Get("embedding_model"); v.IsPresent() {
			l.readEmbeddingModel(v)
		}
		return
	}
	kind := sourceKinds[i]
	for _, other := range slices.Concat(sourceKinds[:i], sourceKinds[i+1:]) {
		for _, key := range other.keys {
			if !slices.Contains(kind.keys, key) {
				o.RejectKey(key, fmt.Sprintf("`%s` does not go with `%s`", key, kind.keys[0]), "a source can have only one kind")
			}
		}
	}
	if kind.types == nil {
		o.RejectKey("type", "`type` is only for MCP servers", "")
	}
	kind.read(l, o, s, o.Get("type").OneOf(kind.types...))
}

// reportMissingSourceKind reports a source that has no kind's first key, and marks all kinds' keys as known.
func reportMissingSourceKind(name value, o *object) {
	if o.IsValid() {
		name.Fail(fmt.Sprintf("the source %s needs `command`, `url`, `openapi`, `http`, `sql`, `skills`, `knowledge`, `agent` or `builtin`", name.Name()), "")
	}
	o.Get("type")
	for _, kind := range sourceKinds {
		for _, key := range kind.keys {
			o.Get(key)
		}
	}
}

func (l *loader) readRemoteSource(o *object, s *Source, transport string) {
	s.Remote = &Remote{URL: l.readURL(o.Get("url")), SSE: transport == "sse", Headers: l.readSourceHeaders(o.Get("headers"))}
	s.Resources = o.Get("resources").Bool()
	l.readAuth(o, s.Remote)
}

func (l *loader) readStdioSource(o *object, s *Source, _ string) {
	s.Stdio = &Stdio{Command: l.readCommand(o.Get("command")), Env: l.readChildEnv(o), Dir: l.resolvePath(o.Get("cwd").NonEmptyString())}
	s.Resources = o.Get("resources").Bool()
	exposed := o.Get("expose_secrets").Bool()
	for _, item := range o.Get("args").List() {
		arg := readUserIndependentString(item)
		s.Stdio.Args = append(s.Stdio.Args, arg)
		l.addArgumentSecrets(item, arg)
		if !exposed {
			l.checkExposure(item, arg, s.Stdio.Dir)
		}
	}
}

// readChildEnv reads the environment variables of a child process.
func (l *loader) readChildEnv(o *object) map[string]string {
	env := map[string]string{}
	for _, item := range o.Get("pass_env").OneOrMany() {
		name := validateVariableName(item, item.String())
		if text, set := l.env(name); set {
			env[name] = text
		}
	}
	for _, e := range o.Get("env").Entries() {
		env[validateVariableName(e.Key, e.Name)] = readUserIndependentString(e.Value)
	}
	l.addEnvSecrets(env)
	return env
}

// readCommand returns a bare name unchanged, for a PATH lookup, and makes a path absolute.
func (l *loader) readCommand(v value) string {
	command := v.NonEmptyString()
	program, _, spaced := strings.Cut(command, " ")
	isPath := func(s string) bool { return strings.ContainsAny(s, "/"+string(filepath.Separator)) }
	if spaced && !isPath(program) {
		if _, err := os.Stat(l.resolvePath(command)); err != nil {
			v.Fail("`command` must be only the program, since no shell splits it", "move the other words to `args`, as a list")
		}
	}
	if isPath(command) {
		return l.resolvePath(command)
	}
	return command
}

// readUserIndependentString reads a string for a process that all users share, and rejects per-user expressions.
func readUserIndependentString(v value) string {
	raw, _ := v.Raw("text")
	if _, sources, err := splitTemplate(raw); err == nil {
		for _, source := range sources {
			if e, _ := compileExpr(source, headerScope.getTypes()); e.Reads("user") || e.Reads("token") {
				v.Fail("a stdio server is one process for all users, so {{ "+source+" }} cannot be evaluated", "use `bind` under `calls`")
			}
		}
	}
	return v.String()
}

func validateVariableName(at value, name string) string {
	if name == "" || strings.ContainsAny(name, "=*\x00") {
		at.Fail("this is not a valid variable name", "write each name in full")
	}
	return name
}
