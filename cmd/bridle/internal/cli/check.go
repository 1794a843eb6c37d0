package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/render"
	"github.com/bridle/bridle/cmd/bridle/internal/permissions"
	"github.com/bridle/bridle/cmd/bridle/internal/terminal"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/loader"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// describeTimeout limits the request for a model's capabilities.
const describeTimeout = 20 * time.Second

// checkResult is the result of `check` for one file.
type checkResult struct {
	File     string                `json:"file"`
	Agent    string                `json:"agent,omitempty"`
	OK       bool                  `json:"ok"`
	Problems spec.Problems         `json:"problems"`
	Personas []permissions.Persona `json:"personas"`

	exitCode exit.Code
}

type checker struct {
	*app
	offline bool
	model   string
	actor   interactive.Actor

	// The flags of `check --against`.
	oldPath, markdownPath string
	failOnWidening        bool
}

func (a *app) newCheckCommand() *cobra.Command {
	c := &checker{app: a}
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate agent files, and show what each persona can do",
		Long: `Validate agent files against their servers and models, and show what each persona
can read, write with approval, and write freely. No tool is called.

A source that is told who the user is lists its tools for --user, --role and --workspace.

Exit codes: 0 valid, 1 a server or model cannot be used, 2 an error in a file.`,
		Args:              requireArgs("FILE", -1),
		ValidArgsFunction: completeAgentFile,
		RunE: func(cmd *cobra.Command, files []string) error {
			switch {
			case cmd.Flags().Changed("against"):
				return c.compareAgentFiles(files)
			case c.markdownPath != "" || c.failOnWidening:
				return exit.Usagef("--markdown and --fail-on-widening require --against")
			}
			return c.checkFiles(cmd.Context(), files)
		},
	}
	cmd.Flags().BoolVar(&c.offline, "offline", false, "start no server and connect to nothing")
	cmd.Flags().StringVar(&c.model, "model", "", "check this `PROVIDER/NAME` instead of the file's model")
	c.actor.RegisterFlags(cmd)
	cmd.Flags().StringVar(&c.oldPath, "against", "", "only show what the file allows that the file `OLD` did not; connects to nothing")
	cmd.Flags().StringVar(&c.markdownPath, "markdown", "", "with --against, append a Markdown report to `FILE`")
	cmd.Flags().BoolVar(&c.failOnWidening, "fail-on-widening", false, "with --against, exit 1 if anything may widen")
	cmd.MarkFlagsMutuallyExclusive("against", "model")
	return cmd
}

func (c *checker) checkFiles(ctx context.Context, files []string) error {
	var results []*checkResult
	worst := exit.OK
	for i, file := range files {
		if !c.offline {
			if err := c.offerToPullModels(ctx, file, c.model); err != nil {
				return err
			}
		}
		c.Log.SetStatus(func(elapsed time.Duration) string { return "Checking " + file + " " + render.FormatSeconds(elapsed) })
		result := c.checkFile(ctx, file)
		c.Log.SetStatus(nil)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		result.OK, worst, results = result.exitCode == exit.OK, max(worst, result.exitCode), append(results, result)
		if c.JSON {
			continue
		}
		if i > 0 {
			c.Out.PrintLine()
		}
		c.printCheckResult(result)
	}
	if c.JSON {
		c.PrintJSON(render.NewPage(results))
	}
	return worst
}

func (c *checker) checkFile(ctx context.Context, path string) *checkResult {
	result := &checkResult{File: path, Problems: spec.Problems{}, Personas: []permissions.Persona{}}
	file, err := c.target.LoadAgentFile(path, c.model)
	if err != nil {
		return result.addLoadError(err)
	}
	result.Agent = file.Name
	result.addProblems(exit.Usage, file.Warnings...)
	opts := loader.Options{Version: c.version, ValidateDocuments: true}
	if !c.offline && slices.ContainsFunc(file.Sources, func(s *spec.Source) bool { return s.OAuth() != nil }) {
		b, err := c.openBackend()
		if err != nil {
			c.Warnf("OAuth tokens cannot be read: %v", err)
		} else {
			defer b.Close()
		}
		if local, ok := b.(*backend.Local); ok { // a server does not disclose its tokens
			opts.OAuthTokens = local.OAuthTokens
		}
	}
	agent, err := loader.BuildAgent(file, opts)
	if err != nil {
		return result.addLoadError(err)
	}
	defer loader.CloseAgent(agent) //nolint:errcheck // nothing was written
	if c.offline {
		return result
	}
	listings, failures := agent.ListTools(ctx, file.Sources, tool.Caller{User: c.actor.ToUser("")})
	result.checkSources(file, listings, failures)
	result.addProblems(exit.Usage, agent.Verify(listings, true)...)
	var toolsets []*policy.Toolset
	for _, persona := range file.Personas {
		tools := policy.NewToolset(file, persona, listings)
		toolsets = append(toolsets, tools)
		result.checkSchemas(tools)
		result.Personas = append(result.Personas, permissions.Summarize(file, persona, tools, listings))
	}
	result.checkModels(ctx, agent, toolsets)
	return result
}

// addProblems records problems. Any that is not a warning raises the exit code to code.
func (r *checkResult) addProblems(code exit.Code, problems ...spec.Problem) {
	for _, problem := range problems {
		if !slices.Contains(r.Problems, problem) {
			r.Problems = append(r.Problems, problem)
		}
		if !problem.Warning {
			r.exitCode = max(r.exitCode, code)
		}
	}
}

// addExternalProblem records a problem that a server or model causes, not the file.
func (r *checkResult) addExternalProblem(warning bool, format string, args ...any) {
	r.addProblems(exit.Failed, spec.Problem{File: r.File, Warning: warning, Message: fmt.Sprintf(format, args...)})
}

func (r *checkResult) addLoadError(err error) *checkResult {
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		r.addProblems(exit.Usage, problems...)
	} else {
		r.addExternalProblem(false, "%v", err)
	}
	return r
}

func (r *checkResult) checkSources(file *spec.Agent, listings map[string]*tool.Listing, failures map[string]error) {
	for _, source := range file.Sources {
		switch err := failures[source.Name]; {
		case err != nil && source.PerUser() && tool.ClassifyError(err).Permanent:
			r.addExternalProblem(true, "the source %q lists nothing for this user, so its tools were not checked (try --user, --role, --workspace): %v", source.Name, err)
		case err != nil:
			r.addExternalProblem(source.Optional, "the source %q cannot be reached: %v", source.Name, err)
		case listings[source.Name] == policy.SignedOutListing:
			r.addExternalProblem(true, "the source %q needs a sign-in, so its tools were not checked", source.Name)
		default:
			for _, warning := range listings[source.Name].Warnings {
				r.addExternalProblem(true, "the source %q: %s", source.Name, warning)
			}
		}
	}
}

func (r *checkResult) checkSchemas(tools *policy.Toolset) {
	for _, t := range tools.Tools {
		if !t.Offered {
			continue
		}
		if err := t.SchemaError(); err != nil {
			r.addExternalProblem(false, "every call of %s would be refused, since its schema cannot be used (deny it, or fix its server): %v", t.ID, err)
		}
	}
}

// checkModels only warns about a fallback model, since runs can proceed without it.
func (r *checkResult) checkModels(ctx context.Context, agent *engine.Agent, toolsets []*policy.Toolset) {
	for _, m := range agent.Spec.Models() {
		var primary, needsTools bool
		for i, persona := range agent.Spec.Personas {
			for _, variant := range append(agent.Spec.ListVariantNames(), "") {
				used := persona.ApplyVariant(variant).Model
				primary = primary || used == m
				needsTools = needsTools || len(r.Personas[i].Tools) > 0 && (used == m || slices.Contains(used.Fallbacks, m))
			}
		}
		describeCtx, cancel := context.WithTimeout(ctx, describeTimeout)
		info, err := agent.Models[m].Describe(describeCtx)
		cancel()
		switch {
		case err != nil:
			r.addExternalProblem(!primary, "the model %s cannot be used: %s", m, render.TrimModelPrefix(m.String(), err.Error()))
		case info.NoTools && needsTools:
			r.addExternalProblem(!primary, "the model %s does not support tools; choose one that does", m)
		default:
			r.checkWindow(agent.Spec, toolsets, m, info)
			r.checkMemory(ctx, m, primary)
		}
		for _, warning := range info.Warnings {
			r.addExternalProblem(true, "the model %s: %s", m, warning)
		}
	}
}

func (c *checker) printCheckResult(result *checkResult) {
	for _, persona := range result.Personas {
		printPermissions(c.Out, persona)
		c.Out.PrintLine()
	}
	errorCount, lastFix := 0, ""
	for _, problem := range result.Problems {
		if !problem.Warning {
			errorCount++
			c.Log.PrintLine(terminal.Plain.Span(problem.String()))
			continue
		}
		// Warnings are kept short, since a per-user source can cause many similar ones.
		problem.Source = ""
		if problem.Fix == lastFix {
			problem.Fix = ""
		} else {
			lastFix = problem.Fix
		}
		c.Log.PrintLine(terminal.Yellow.Span(problem.String()))
	}
	switch warnings := len(result.Problems) - errorCount; {
	case !result.OK:
		c.Out.PrintLine(terminal.Red.Span("✗ "), terminal.Plain.Sprintf("%s has %s", result.File, render.FormatCount(errorCount, "problem")))
	case c.offline:
		c.Out.PrintLine(terminal.Green.Span("✓ "), terminal.Plain.Span(result.File+" is valid"), terminal.Dim.Span(" (offline: not validated against its servers or model)"))
	case warnings > 0:
		c.Out.PrintLine(terminal.Green.Span("✓ "), terminal.Plain.Sprintf("%s is valid, with %s", result.File, render.FormatCount(warnings, "warning")))
	default:
		c.Out.PrintLine(terminal.Green.Span("✓ "), terminal.Plain.Span(result.File+" is valid"))
	}
}
