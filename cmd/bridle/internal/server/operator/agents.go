package operator

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bridle/bridle/cmd/bridle/internal/permissions"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// AgentFiles is the state of the files that the server was started with.
type AgentFiles struct {
	Cache *loader.AgentCache
	// ListScanErrors returns an error for each file of which no version is served. It may be nil.
	ListScanErrors func() []error
}

type agentStatus struct {
	Name         string                `json:"name"`
	Description  string                `json:"description,omitempty"`
	File         string                `json:"file"`
	Version      string                `json:"version"`
	RejectedEdit spec.Problems         `json:"rejected_edit,omitempty"` // why an earlier version of the file is served
	Problems     spec.Problems         `json:"problems,omitempty"`      // of the served version, given its sources' tools
	Personas     []permissions.Persona `json:"personas"`
	Sources      []componentHealth     `json:"sources"`
	Models       []componentHealth     `json:"models"`
}

func (h handler) listAgents(r *httpapi.Request) error {
	filter, err := h.restrictToCaller(r, audit.Filter{})
	if err != nil {
		return err
	}
	recentCalls, err := collectRecentCalls(r.Context(), h.store, filter)
	if err != nil {
		return err
	}
	caller := tool.Caller{User: httpapi.ExpandWorkspaces(r.User, "")[0], Token: r.Token}
	agents := h.Agents()
	statuses, errs := make([]agentStatus, len(agents)), make([]error, len(agents))
	var probes sync.WaitGroup
	for index, agent := range agents {
		probes.Go(func() { statuses[index], errs[index] = h.getAgentStatus(r.Context(), agent, caller, recentCalls) })
	}
	probes.Wait()
	unserved := spec.Problems{}
	if h.files.ListScanErrors != nil {
		unserved = append(unserved, convertToProblems(h.files.ListScanErrors()...)...)
	}
	return r.WriteResult(http.StatusOK, map[string]any{"items": statuses, "unserved": unserved}, errors.Join(errs...))
}

func (h handler) getAgentStatus(ctx context.Context, served httpapi.Agent, caller tool.Caller, recentCalls recentCallIndex) (agentStatus, error) {
	agent, err := h.files.Cache.Agent(served.Ref)
	if err != nil {
		return agentStatus{}, err
	}
	file := agent.Spec
	probe, err := probeAgent(ctx, agent, caller)
	if err != nil {
		return agentStatus{}, err
	}
	status := agentStatus{
		Name: file.Name, Description: file.Description, File: shortenPath(file.Path), Version: file.Version,
		RejectedEdit: convertToProblems(h.files.Cache.GetRejectedEdit(served.Ref)),
		Problems:     convertToProblems(agent.Verify(probe.listings, false).Err()),
		Sources:      recentCalls.annotateHealth(file.Name, sourceComponent, probe.sources),
		Models:       recentCalls.annotateHealth(file.Name, modelComponent, probe.models),
	}
	for _, persona := range file.Personas {
		status.Personas = append(status.Personas, permissions.Summarize(file, persona, policy.NewToolset(file, persona, probe.listings), probe.listings))
	}
	return status, nil
}

// convertToProblems omits warnings, and the source line of each problem, which may contain a secret.
func convertToProblems(errs ...error) (problems spec.Problems) {
	for _, err := range errs {
		if found, ok := errors.AsType[spec.Problems](err); ok {
			problems = append(problems, found...)
		} else if err != nil {
			problems = append(problems, spec.Problem{Message: err.Error()})
		}
	}
	for index := range problems {
		problems[index].File, problems[index].Source = shortenPath(problems[index].File), ""
	}
	return slices.DeleteFunc(problems, func(problem spec.Problem) bool { return problem.Warning })
}

// shortenPath returns the last two elements of path.
func shortenPath(path string) string {
	if path == "" {
		return ""
	}
	return filepath.ToSlash(filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path)))
}
