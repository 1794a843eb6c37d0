package driver

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/modelqueue"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// NewConversation returns the first event of a conversation of user with the
// agent. An empty personaName selects the first persona that applies, and an empty
// user.Workspace selects their only one.
func (s *Scheduler) NewConversation(ref journal.AgentRef, personaName string, user spec.User) (*journal.ConversationOpened, error) {
	agent, err := s.opts.LoadAgent(ref)
	if err != nil {
		return nil, err
	}
	switch {
	case user.ID == "":
		return nil, apierror.Newf(apierror.ErrInvalid, "the user has no id")
	case user.Workspace != "" && !slices.Contains(user.Workspaces, user.Workspace):
		return nil, apierror.NewNotFound(user.Workspace)
	case user.Workspace == "" && len(user.Workspaces) > 1:
		return nil, apierror.Newf(apierror.ErrInvalid, "choose a workspace: %s", strings.Join(user.Workspaces, ", "))
	case user.Workspace == "" && len(user.Workspaces) == 1:
		user.Workspace = user.Workspaces[0]
	}
	persona, err := agent.Spec.Persona(personaName, user)
	if err != nil {
		return nil, apierror.Newf(apierror.ErrForbidden, "%v", err)
	}
	ref.Name = agent.Spec.Name
	if ref.Variant, err = assignVariant(agent.Spec, ref); err != nil {
		return nil, err
	}
	return &journal.ConversationOpened{ID: journal.NewID(journal.Now()), Agent: ref, Persona: persona.Name, User: user}, nil
}

// assignVariant returns the variant of a new conversation: ref.Variant if that is set, and otherwise a random one.
func assignVariant(file *spec.Agent, ref journal.AgentRef) (string, error) {
	switch names := file.ListVariantNames(); {
	case ref.IsSubagent, ref.Variant == spec.DefaultVariant && names == nil:
		return "", nil
	case ref.Variant == "":
		return file.ChooseVariant(100 * rand.Float64()), nil
	case !slices.Contains(names, ref.Variant):
		return "", apierror.Newf(apierror.ErrInvalid, "the agent %q has no variant %.64q; its variants: %s", file.Name, ref.Variant, cmp.Or(strings.Join(names, ", "), "none"))
	}
	return ref.Variant, nil
}

// RunRequest asks for a run.
type RunRequest struct {
	journal.RunStarted                             // Agent defaults to the conversation's; Inputs is derived from InputValues
	InputValues        map[string]string           // of the file's `inputs`, as text
	NewConversation    *journal.ConversationOpened // stored with the run if the conversation does not exist yet
	PrecedingEvents    []journal.Event             // stored directly before RunStarted
	InitialEvents      []journal.Event             // stored directly after RunStarted
}

// StartRun validates and stores a new run, and starts its driver. A run that a
// shared `runs` budget does not allow is stored as exhausted. One that its model's
// queue has no capacity for is rejected, unless it is a sub-agent's.
func (s *Scheduler) StartRun(l *conversation.Locked, request RunRequest) error {
	opened, started := l.State().ConversationOpened, &request.RunStarted
	events := append(slices.Clip(request.PrecedingEvents), started)
	if request.NewConversation != nil {
		opened, events = *request.NewConversation, []journal.Event{request.NewConversation, started}
	}
	events = append(events, request.InitialEvents...)
	started.Agent, started.User.Workspace = cmp.Or(started.Agent, opened.Agent), opened.User.Workspace
	agent, err := s.opts.LoadAgent(started.Agent)
	if err != nil {
		return err
	}
	if agent.Spec.Name != opened.Agent.Name {
		return apierror.Newf(apierror.ErrInvalid, "the conversation is with the agent %q, not %q", opened.Agent.Name, agent.Spec.Name)
	}
	started.Agent.Name = agent.Spec.Name
	persona, err := agent.Spec.Persona(opened.Persona, started.User)
	if err != nil {
		return apierror.Newf(apierror.ErrForbidden, "%v", err)
	}
	if started.Agent.Variant = opened.Agent.Variant; !slices.Contains(agent.Spec.ListVariantNames(), started.Agent.Variant) {
		started.Agent.Variant = "" // it was removed from the file
	}
	persona = persona.ApplyVariant(started.Agent.Variant)
	started.AgentVersion, started.Model = agent.Spec.GetVersion(persona), persona.Model.String()
	inputs, err := agent.Spec.ParseInputs(request.InputValues)
	if err != nil {
		return apierror.Newf(apierror.ErrInvalid, "%v", err)
	}
	if len(inputs) > 0 {
		started.Inputs, _ = jsonvalue.Encode(inputs) // strings, numbers and booleans always encode
	}
	if !agent.Spec.NeedsToken() {
		started.Token = ""
	}
	if err := s.CheckUploadBudget(started, opened.Persona, started.Input); err != nil {
		return err
	}
	var ticket *modelqueue.Ticket
	if queue := agent.Queues[persona.Model]; queue.IsLimited() && started.ParentChain == nil {
		if ticket, err = queue.Admit(started.User); err != nil {
			return err
		}
	}
	charges := policy.BuildCharges(agent.Spec.Name, persona.Budgets, started.User, journal.Amount{Runs: 1}, journal.Now())
	for i := range charges {
		charges[i].Limit = journal.Amount{Runs: charges[i].Limit.Runs}
	}
	err = l.AppendIfUnchanged(charges, events...)
	if overBudget, ok := errors.AsType[*journal.OverBudget](err); ok && hasUpload(started.Input) {
		err = newUploadRejection(overBudget)
	} else if ok {
		exhausted := newRunExhaustedError(overBudget)
		err = l.AppendIfUnchanged(nil, append(events, &journal.RunFinished{Status: exhausted.status, Error: &exhausted.runError})...)
	}
	if err != nil {
		ticket.Close()
		return err
	}
	l.SkipNextRunResumedEvent()
	if !s.startDriver(l, false, ticket) {
		ticket.Close()
	}
	return nil
}
