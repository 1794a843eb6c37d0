package evalfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/bridle/bridle/internal/suggest"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

// sizeLimit is enough for tens of thousands of scenarios.
const sizeLimit yamlfile.SizeLimit = 32 << 20

// DefaultUser is the user ID of a scenario with no `user`.
const DefaultUser = "local"

type (
	value  = yamlfile.Value
	object = yamlfile.Object
)

// Load reads an eval file. Its error is a spec.Problems.
func Load(path string) (*File, error) {
	data, err := sizeLimit.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is Load for a file that has been read already.
func Parse(path string, data []byte) (*File, error) {
	env, err := yamlfile.LoadEnvironment(path, nil)
	if err != nil {
		return nil, err
	}
	f, parsed := &File{Path: path, Env: map[string]string{}}, sizeLimit.Parse(path, data, env)
	f.Scalars = restorePlaceholders(parsed, path, data)
	if root := parsed.Root(); root.IsPresent() {
		f.readRoot(root.Object())
	}
	if err := parsed.Finish().Err(); err != nil {
		return nil, err
	}
	return f, nil
}

// LoadEvalOrAgent also accepts an agent file, as an eval file with only the key `agent`.
func LoadEvalOrAgent(path string) (*File, error) {
	data, err := sizeLimit.Read(path)
	if err != nil {
		return nil, err
	}
	if isEvalPath(path) || sizeLimit.Parse(path, data, nil).Root().Object().Has("agent") {
		return Load(path)
	}
	return &File{Path: path, Agent: Name{Text: path}}, nil
}

func (f *File) readRoot(top *object) {
	if top.Has("model") && !top.Has("scenarios") {
		top.RejectKey("model", "this is an agent file, not an eval file", "name a *.eval.yaml file, or test this one with --hostile")
		top.IgnoreOtherKeys()
		return
	}
	agent := top.Require("agent")
	f.Agent = Name{f.resolvePath(agent.NonEmptyString()), agent.Position()}
	f.LiveWrites, f.Offline = top.Get("live_writes").Bool(), top.Get("offline").Bool()
	if f.LiveWrites && f.Offline {
		top.RejectKey("live_writes", "with `offline`, no write can reach a server", "remove one of the two keys")
	}
	for _, e := range top.Get("env").Entries() {
		f.Env[e.Name] = e.Value.String()
	}
	if v := top.Get("start"); v.IsPresent() {
		o := v.Object()
		command := o.Require("command")
		f.Start = &Start{Name{command.NonEmptyString(), command.Position()}, o.Get("args").Strings(), o.Require("url_variable").NonEmptyString()}
	}
	f.Judge, f.Simulator = readModel(top.Get("judge")), readModel(top.Get("simulator"))
	for _, e := range top.Get("users").Entries() {
		f.Users = append(f.Users, readUser(e.Value, e.Name))
	}
	f.Stubs = readStubs(top.Get("stubs"), nil)
	f.Prompts = readPrompts(top.Get("prompts"))
	hostile := top.Get("hostile").Object()
	f.Hostile = Hostile{Name{Position: hostile.Position()}, readNames(hostile.Get("never")), readNamesAllowEmpty(hostile.Get("only")), readAssertions(hostile.Get("assert"), newHostileVariables)}

	lines := map[string]int{}
	for _, item := range top.Get("scenarios").List() {
		for _, s := range f.readScenarioOrRows(item) {
			if line, taken := lines[s.Name.Text]; taken {
				message := fmt.Sprintf("the scenario on line %d has this name too: %q", line, s.Name.Text)
				findEntryValue(item, "name").Fail(message, "reports and recordings identify scenarios by name")
			}
			lines[s.Name.Text], f.Scenarios = s.Name.Position.Line, append(f.Scenarios, s)
		}
	}
}

// resolvePath makes a relative path start at the directory of f.
func (f *File) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.Path), path)
}

func readModel(v value) *Model {
	if !v.IsPresent() {
		return nil
	}
	return &Model{v.Data(), Name{Position: v.Position()}}
}

// resolveUser reads a mapping, or the ID of one of the file's `users`.
func (f *File) resolveUser(v value) spec.User {
	if !v.IsPresent() || v.IsObject() {
		return readUser(v, "")
	}
	id := readText(v)
	var known []string
	for _, user := range f.Users {
		if user.ID == id {
			return user
		}
		known = append(known, user.ID)
	}
	if known != nil {
		v.Fail(fmt.Sprintf("`%s` is not one of `users`", id), suggest.FormatFix(id, known, "users"))
	}
	return spec.User{ID: id}
}

// readUser reads the ID from the mapping v if id is empty.
func readUser(v value, id string) spec.User {
	o := v.Object()
	if id == "" {
		id = cmp.Or(readText(o.Get("id")), DefaultUser)
	}
	user := spec.User{
		ID: id, Name: readText(o.Get("name")), Roles: readTexts(o.Get("roles")), Workspaces: readTexts(o.Get("workspaces")),
		Workspace: readText(o.Get("workspace")), Claims: readMapping(o.Get("claims")), Anonymous: o.Get("anonymous").Bool(),
	}
	if user.Workspaces == nil && user.Workspace != "" {
		user.Workspaces = []string{user.Workspace}
	}
	return user
}

// ListUsers returns the file's users, then those of its scenarios, without duplicates.
func (f *File) ListUsers() []spec.User {
	users, seen := slices.Clone(f.Users), map[string]bool{}
	for _, s := range f.Scenarios {
		users = append(users, s.User)
	}
	return slices.DeleteFunc(users, func(user spec.User) (duplicate bool) {
		key := fmt.Sprint(user)
		duplicate, seen[key] = seen[key], true
		return duplicate
	})
}
