package loader

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/modelqueue"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

// renameGracePeriod is how long a file may be absent while an editor saves it by renaming.
const renameGracePeriod = 100 * time.Millisecond

// AgentCache caches agents, and reloads each when its files change. It is safe for concurrent use.
type AgentCache struct {
	opts Options

	mu      sync.RWMutex
	entries map[cacheKey]*cacheEntry
	// retired is the sources that edits replaced. A step that still references
	// one may reopen it, so Close must reach it until it is garbage collected.
	retired []weak.Pointer[lazySource]
	closed  bool

	indexesOnLoad bool // see StartIndexing
}

type cacheKey struct{ path, model string }

// cacheEntry is immutable.
type cacheEntry struct {
	agent *engine.Agent // the last valid version, or nil
	err   error
	// rejectedEdit is the error that Options.KeepLastGood withholds from err.
	rejectedEdit error
	files        map[string]fs.FileInfo // what it was read from; nil for a file that was absent
}

// NewAgentCache returns an empty AgentCache.
func NewAgentCache(opts Options) *AgentCache {
	opts.Queues = cmp.Or(opts.Queues, &modelqueue.Registry{})
	return &AgentCache{opts: opts, entries: map[cacheKey]*cacheEntry{}}
}

// Agent serves as engine.Options.Agents. It reads ref's Path and Model, and
// returns the same pointer until the file, its .env, its script or a sub-agent's
// file changes. An invalid file's error is a spec.Problems; a missing one's is also
// engine.ErrNoAgent.
func (l *AgentCache) Agent(ref journal.AgentRef) (*engine.Agent, error) {
	k := cacheKey{ref.Path, ref.Model}
	l.mu.RLock()
	e := l.entries[k]
	l.mu.RUnlock()
	if e == nil || e.isStale() {
		if e != nil && statFile(k.path) == nil {
			time.Sleep(renameGracePeriod) // without l.mu, which every step of every agent needs
		}
		e = l.reloadEntry(k)
	}
	if e.err != nil {
		return nil, e.err
	}
	return e.agent, nil
}

// GetRejectedEdit returns why Agent returns an earlier version of ref's file, or nil. See Options.KeepLastGood.
func (l *AgentCache) GetRejectedEdit(ref journal.AgentRef) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if e := l.entries[cacheKey{ref.Path, ref.Model}]; e != nil {
		return e.rejectedEdit
	}
	return nil
}

func (e *cacheEntry) isStale() bool {
	for path, previous := range e.files {
		current := statFile(path)
		if (current == nil) != (previous == nil) ||
			current != nil && (!os.SameFile(current, previous) || current.Size() != previous.Size() || current.Mode() != previous.Mode() || !current.ModTime().Equal(previous.ModTime())) {
			return true
		}
	}
	return false
}

func statFile(path string) fs.FileInfo {
	info, _ := os.Stat(path) // spec.Load reports the error
	return info
}

func (l *AgentCache) reloadEntry(k cacheKey) *cacheEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.entries[k]
	switch {
	case l.closed:
		return &cacheEntry{err: engine.ErrClosed}
	case old == nil:
		old = &cacheEntry{}
	case !old.isStale():
		return old
	}
	e := l.loadEntry(k)
	switch {
	case e.err != nil:
		e.agent = old.agent
		if old.agent != nil && l.opts.KeepLastGood && !errors.Is(e.err, engine.ErrNoAgent) {
			if l.opts.Logger != nil {
				l.opts.Logger.Error("the edited agent file is invalid; keeping the previous version", "file", k.path, "error", e.err)
			}
			e.rejectedEdit, e.err = e.err, nil
		}
	case old.agent != nil:
		l.transferSources(old.agent, e.agent)
		removeConcurrencyLimits(old.agent)
	}
	if l.indexesOnLoad {
		e.openKnowledgeSources()
	}
	l.entries[k] = e
	return e
}

// StartIndexing makes the `knowledge` sources of every agent, loaded now or later, index their documents
// before first use. Call it once the store has created Options.DataDir.
func (l *AgentCache) StartIndexing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.indexesOnLoad = true
	for _, e := range l.entries {
		e.openKnowledgeSources()
	}
}

func (e *cacheEntry) openKnowledgeSources() {
	if e.agent == nil {
		return
	}
	for _, source := range e.agent.Spec.Sources {
		if source.Knowledge != nil {
			_, _ = e.agent.Sources[source.Name].List(context.Background(), tool.Caller{}) // a run reports the error
		}
	}
}

// loadEntry stats each file before it is read, so that no edit is missed.
func (l *AgentCache) loadEntry(k cacheKey) *cacheEntry {
	e := &cacheEntry{files: map[string]fs.FileInfo{}}
	watchFile := func(agentFile string) {
		for _, path := range []string{agentFile, yamlfile.DotEnvPath(agentFile)} {
			if _, seen := e.files[path]; !seen {
				e.files[path] = statFile(path)
			}
		}
	}
	watchFile(k.path)
	file, err := spec.Load(k.path, spec.Options{Model: k.model, DataDir: l.opts.DataDir, OnInclude: watchFile})
	if err != nil {
		e.err = err
		if _, statErr := os.Stat(k.path); errors.Is(statErr, fs.ErrNotExist) {
			e.err = missingFileError{err}
		}
		return e
	}
	for _, m := range file.Models() {
		if m.Provider == "script" {
			e.files[m.Name] = statFile(m.Name)
		}
	}
	e.agent, e.err = BuildAgent(file, l.opts)
	return e
}

type missingFileError struct{ error }

func (m missingFileError) Unwrap() []error { return []error{m.error, engine.ErrNoAgent} }

// Prune removes the entries of deleted files, and closes their sources once idle.
func (l *AgentCache) Prune() {
	l.mu.RLock()
	deleted := maps.Clone(l.entries)
	l.mu.RUnlock()
	maps.DeleteFunc(deleted, func(k cacheKey, e *cacheEntry) bool { return e.agent == nil || statFile(k.path) != nil })
	if len(deleted) == 0 {
		return
	}
	time.Sleep(renameGracePeriod)
	l.mu.Lock()
	defer l.mu.Unlock()
	for k, e := range deleted {
		if l.entries[k] == e && statFile(k.path) == nil {
			l.transferSources(e.agent, &engine.Agent{Spec: &spec.Agent{}})
			removeConcurrencyLimits(e.agent)
			delete(l.entries, k)
		}
	}
}

// transferSources moves the sources with unchanged settings from old to next, and retires the rest.
func (l *AgentCache) transferSources(old, next *engine.Agent) {
	l.retired = slices.DeleteFunc(l.retired, func(pointer weak.Pointer[lazySource]) bool { return pointer.Value() == nil })
	for name, source := range old.Sources {
		if now := next.Spec.Source(name); now != nil && hasSameSettings(*old.Spec.Source(name), *now) {
			next.Sources[name] = source
			continue
		}
		source.(*lazySource).retireSource()
		l.retired = append(l.retired, weak.Make(source.(*lazySource)))
	}
}

// hasSameSettings compares headers by their text, since compiled templates are never equal.
func hasSameSettings(a, b spec.Source) bool {
	if !maps.EqualFunc(a.Headers(), b.Headers(), (*spec.Template).Equal) {
		return false
	}
	if a.Remote != nil && b.Remote != nil {
		a.Remote, b.Remote = new(*a.Remote), new(*b.Remote)
		a.Remote.Headers, b.Remote.Headers = nil, nil
	}
	if a.API != nil && b.API != nil {
		a.API, b.API = new(*a.API), new(*b.API)
		a.API.Headers, b.API.Headers = nil, nil
	}
	return reflect.DeepEqual(a, b)
}

// Close closes every source, even one with a call in flight: shut the engine
// down first.
func (l *AgentCache) Close() error {
	l.mu.Lock()
	var sources []tool.Source
	for _, pointer := range l.retired {
		if source := pointer.Value(); source != nil {
			sources = append(sources, source)
		}
	}
	for _, e := range l.entries {
		if e.agent != nil {
			sources = slices.AppendSeq(sources, maps.Values(e.agent.Sources))
		}
	}
	l.entries, l.retired, l.closed = nil, nil, true
	l.mu.Unlock()
	return closeSources(sources)
}
