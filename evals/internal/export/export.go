// Package export converts a stored conversation to an eval file.
package export

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/evals/internal/agentfile"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/recording"
	"github.com/bridle/bridle/evals/internal/runner"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/spec"
)

// builder accumulates the parts of an eval file.
type builder struct {
	state      *journal.State
	agent      *spec.Agent
	redactor   *recording.Redactor
	archive    *mask.Archive // nil if the agent has no `mask`
	scenario   scenarioYAML
	stubs      map[string]*stubYAML
	prompts    map[string]string
	facts      map[string][]journal.Fact // by call id
	questions  map[string][]string       // by call id: the first message of each round of questions
	sendCounts map[string]int            // by tool ID: the calls so far that had no fault
	notes      []string
}

// Exporter converts stored runs to eval files.
type Exporter struct {
	Store  journal.Store
	Agents func(journal.AgentRef) (*engine.Agent, error)
}

// Export returns an eval file, to be saved in dir, that reproduces a conversation
// up to and including run. The notes say where it differs from the conversation.
func (e Exporter) Export(ctx context.Context, run, dir string) (file string, notes []string, err error) {
	state, err := journal.Load(ctx, e.Store, journal.GetConversationID(run))
	if err != nil {
		return "", nil, err
	}
	last := state.FindRun(run)
	if last == nil {
		return "", nil, fmt.Errorf("run %.80q was %w", run, engine.ErrNotFound)
	}
	if last.Status == journal.Running {
		return "", nil, fmt.Errorf("%w: cannot export a run with status %s", engine.ErrInvalid, last.Status)
	}
	agent, err := e.Agents(last.Agent)
	if err != nil {
		return "", nil, err
	}
	path, err := filepath.Rel(dir, agent.Spec.Path)
	if err != nil {
		path = agent.Spec.Path
	}
	b := &builder{
		state: state, agent: agent.Spec, redactor: recording.NewRedactor(agent.Spec, state),
		stubs: map[string]*stubYAML{}, prompts: map[string]string{}, sendCounts: map[string]int{},
	}
	if b.state, err = foldUntilEnd(state, last); err != nil {
		return "", nil, err
	}
	last = b.state.LatestRun()
	b.collectFactsAndQuestions()
	if archive := agentfile.NewArchive([]*spec.Agent{agent.Spec}); archive != nil {
		b.archive = archive.Fork(state.MaskedValues)
	}
	b.buildScenario(last)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	b.addToolDefinitions(ctx, agent, last)
	file, err = b.encodeFile(fileYAML{filepath.ToSlash(path), true, []scenarioYAML{b.scenario}, b.prompts, b.stubs})
	if err != nil {
		return "", nil, err
	}
	if problem := checkFile(ctx, filepath.Join(dir, "export.eval.yaml"), file); problem != "" {
		b.notes = append(b.notes, b.maskText("The scenario does not pass as it is, since the run depended on something outside this conversation, or the agent has changed: "+problem))
	}
	return file, b.notes, nil
}

// foldUntilEnd returns the state of the conversation when run ended, without the later outcomes of its detached calls.
func foldUntilEnd(state *journal.State, run *journal.Run) (*journal.State, error) {
	for i := run.StartRecordIndex; i < len(state.Records); i++ {
		if _, isEnd := state.Records[i].Event.(*journal.RunFinished); isEnd {
			return journal.Fold(state.Records[:i+1])
		}
	}
	return state, nil
}

// checkFile runs the eval file text, which contacts nothing, and returns its first problem or "".
func checkFile(ctx context.Context, path, text string) string {
	file, err := evalfile.Parse(path, []byte(text))
	if err != nil {
		return err.Error()
	}
	report, err := runner.Run(ctx, []*evalfile.File{file}, runner.Options{})
	if err != nil {
		return err.Error()
	}
	for _, failure := range report.Results[0].Attempts[0].Failures {
		return fmt.Sprintf("line %d expects %s; actual: %s", failure.Line, failure.Expected, failure.Actual)
	}
	return ""
}

// buildScenario converts b.state, whose latest run is last.
func (b *builder) buildScenario(last *journal.Run) {
	name := b.agent.Mask.Redact(b.redactor.RedactText(last.Input.JoinText()))
	name = cmp.Or(clip.Truncate(strings.Join(strings.Fields(name), " "), 70), last.ID)
	b.scenario = scenarioYAML{Name: name, User: convertUser(last.User), Persona: b.state.Persona, Faults: map[string][]faultYAML{}}
	b.scenario.Expect.NothingElse = true
	if b.agent.ReadsClock {
		b.scenario.Now = b.state.Records[last.StartRecordIndex].At.Format(time.RFC3339)
	}
	if last.Inputs != nil {
		b.scenario.Inputs = convertJSON(b.redactor.RedactText(string(last.Inputs)))
	}
	b.convertRecords()
}

func convertUser(user spec.User) any { return convertJSON(textutil.EncodeJSON(user)) }
