package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/server"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/internal/retry"
	"github.com/bridle/bridle/spec"
)

// rescanInterval is how often directories are scanned for new files. An edit to a served
// file applies from the next request.
const rescanInterval = 500 * time.Millisecond

// catalog tracks which agents are served. The library keeps each one current.
type catalog struct {
	paths        []string // the command's arguments
	settingsPath string   // never taken for an agent file
	model        string
	library      *loader.AgentCache
	served       atomic.Pointer[[]journal.AgentRef]
	scanErrors   atomic.Pointer[[]error] // of the latest scan

	scanMu           sync.Mutex           // so that a slow scan cannot undo a later one
	isAgentByVersion map[fileVersion]bool // cached results of looksLikeAgentFile, which may parse a large OpenAPI document
}

// loadInitialAgents fails unless every agent file is valid, and there is at least one.
func (c *catalog) loadInitialAgents() error {
	c.served.Store(&[]journal.AgentRef{})
	if err := c.scanFiles(); err != nil {
		return err
	}
	if len(*c.served.Load()) == 0 {
		return spec.Problems{{File: c.paths[0], Message: "there is no agent file here", Fix: "`bridle init` writes one"}}
	}
	return nil
}

// scanFiles serves every valid file. If two have the same name, the one already served keeps it.
func (c *catalog) scanFiles() error {
	c.scanMu.Lock()
	defer c.scanMu.Unlock()
	before, isAgentByVersion := *c.served.Load(), map[fileVersion]bool{}
	isAgentFile := func(path string) bool {
		v := statFileVersion(path)
		isAgent, known := c.isAgentByVersion[v]
		isAgentByVersion[v] = isAgent || !known && looksLikeAgentFile(path)
		return isAgentByVersion[v]
	}
	var found []journal.AgentRef
	var problems []error
	for _, file := range c.findFiles() {
		ref := journal.AgentRef{Path: file.path, Model: c.model}
		if agent, err := c.library.Agent(ref); err == nil {
			ref.Name = agent.Spec.Name
			found = append(found, ref)
		} else if file.isNamed || isAgentFile(file.path) {
			problems = append(problems, err)
		}
	}
	c.isAgentByVersion = isAgentByVersion
	var served []journal.AgentRef
	for _, ref := range slices.Concat(before, found) {
		if !slices.Contains(found, ref) || slices.Contains(served, ref) {
			continue
		}
		if conflicting, taken := findRefByName(served, ref.Name); taken {
			problems = append(problems, spec.Problems{{
				File: ref.Path, Message: fmt.Sprintf("%s is also named %q", conflicting.Path, ref.Name), Fix: "give one of them another `name`",
			}})
			continue
		}
		served = append(served, ref)
	}
	c.served.Store(&served)
	c.scanErrors.Store(&problems)
	return errors.Join(problems...)
}

// listScanErrors implements server.AgentFiles.ListScanErrors.
func (c *catalog) listScanErrors() []error { return *c.scanErrors.Load() }

func findRefByName(refs []journal.AgentRef, name string) (journal.AgentRef, bool) {
	if i := slices.IndexFunc(refs, func(r journal.AgentRef) bool { return r.Name == name }); i >= 0 {
		return refs[i], true
	}
	return journal.AgentRef{}, false
}

// watchFiles scans until ctx ends, and logs what changes.
func (c *catalog) watchFiles(ctx context.Context, logger *slog.Logger) {
	for logged := ""; retry.Sleep(ctx, rescanInterval) == nil; {
		before := c.listNames()
		err := c.scanFiles()
		if text := fmt.Sprint(err); text != logged {
			logged = text
			if err != nil {
				logger.Error("a file cannot be served", "error", err)
			}
		}
		if now := c.listNames(); !slices.Equal(now, before) {
			logger.Info("the agents have changed", "agents", now)
		}
		c.library.Prune()
	}
}

func (c *catalog) listNames() (names []string) {
	for _, ref := range *c.served.Load() {
		names = append(names, ref.Name)
	}
	return names
}

// listAgents implements server.Options.Agents.
func (c *catalog) listAgents() (agents []server.Agent) {
	for _, ref := range *c.served.Load() {
		if agent, err := c.library.Agent(ref); err == nil && agent.Spec.Name == ref.Name {
			agents = append(agents, server.Agent{Ref: ref, Spec: agent.Spec})
		}
	}
	return agents
}

// listSpecs implements the schedules' list of agents.
func (c *catalog) listSpecs() map[journal.AgentRef]*spec.Agent {
	specs := map[journal.AgentRef]*spec.Agent{}
	for _, agent := range c.listAgents() {
		specs[agent.Ref] = agent.Spec
	}
	return specs
}

// loadAgent implements engine.Options.Agents. It looks agents up by name, so files may
// move. A job's run of an agent that is not served continues with its own file.
func (c *catalog) loadAgent(ref journal.AgentRef) (*engine.Agent, error) {
	agent, err := c.library.Agent(c.resolveRef(ref))
	if errors.Is(err, engine.ErrNoAgent) { // that fails the run, so scan first in case the file has just moved
		_ = c.scanFiles() // watchFiles logs the error
		return c.library.Agent(c.resolveRef(ref))
	}
	return agent, err
}

func (c *catalog) resolveRef(ref journal.AgentRef) journal.AgentRef {
	if served, ok := findRefByName(*c.served.Load(), ref.Name); ok {
		ref.Path, ref.Model = served.Path, cmp.Or(ref.Model, served.Model)
	}
	return ref
}
