package engine

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/driver"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Limits on one message, in bytes.
const (
	MaxInputText   = 4 << 20
	MaxPageContext = 16 << 10
)

// ConversationParams describe a new conversation. Its agent never changes, and only Transfer changes the rest.
type ConversationParams struct {
	Agent   journal.AgentRef // Name is filled in from the file
	Persona string           // empty selects the first that applies
	User    spec.User        // Workspace may be empty if the user has only one
}

// Message is a user message that starts a run.
type Message struct {
	// Conversation is the id of the one to continue; Agent and Persona may then
	// be omitted. If it is empty, a new conversation is created.
	Conversation string
	ConversationParams

	Input journal.Input
	Set   map[string]string // values for the file's `inputs`, as text; set only by the operator
	Token string            // the caller's bearer token, for sources whose headers read it
	Key   string            // an idempotency key: the same one in the same conversation gives the same run

	// Replaces is the id of a run to edit or retry. That run and all later ones leave the transcript and the prompt.
	Replaces string
	// InheritsInput keeps all of the replaced message but its text, such as its attachments.
	// If Input has no text either, the message is sent again, followed by its steering messages.
	InheritsInput bool

	Receivers []string // stored with the run, and passed on in each RunTransition

	// MayDetach accepts the message while the latest run waits only for approvers. That run then
	// ends, and the outcome of its calls arrives in a later run, which the caller must look for.
	MayDetach bool
}

// Open creates a conversation with no run.
func (e *Engine) Open(_ context.Context, params ConversationParams) (head journal.Head, err error) {
	opened, err := e.newConversation(params)
	if err != nil {
		return head, err
	}
	err = e.conversations.WithLock(opened.ID, func(l *conversation.Locked) error {
		if err := l.AppendIfUnchanged(nil, opened); err != nil {
			return err
		}
		head = l.State().Head()
		return nil
	})
	return head, err
}

func (e *Engine) newConversation(params ConversationParams) (*journal.ConversationOpened, error) {
	return e.scheduler.NewConversation(params.Agent, params.Persona, params.User)
}

func (m Message) buildRunRequest(newConversation *journal.ConversationOpened) driver.RunRequest {
	return driver.RunRequest{
		RunStarted:  journal.RunStarted{Agent: m.Agent, User: m.User, Token: m.Token, IdempotencyKey: m.Key, Receivers: m.Receivers, Input: m.Input, Replaces: m.Replaces},
		InputValues: m.Set, NewConversation: newConversation,
	}
}

// Start accepts a message, and returns once its run is stored. The run continues
// in the background, even if ctx is cancelled.
func (e *Engine) Start(ctx context.Context, m Message) (run Run, err error) {
	isRetry, isExpanded := m.InheritsInput && m.Input.Text == "", false
	if m.Input, isExpanded, err = e.inheritReplacedInput(ctx, m); err != nil {
		return run, err
	}
	if err := validateInput(m.Input); err != nil {
		return run, err
	}
	if !isExpanded {
		if m.Input, err = e.expandCommandInMessage(ctx, m); err != nil {
			return run, err
		}
	}
	if m.Input, err = e.prepareMessageAttachments(ctx, m); err != nil {
		return run, err
	}
	done, err := e.scheduler.BlockShutdown()
	if err != nil {
		return run, err
	}
	defer done()
	request := m.buildRunRequest(nil)
	if e.opts.Observer != nil {
		request.Trace = e.opts.Observer.Trace(ctx)
	}
	startRun := func(l *conversation.Locked) error {
		if err := e.scheduler.StartRun(l, request); err != nil {
			return err
		}
		run = l.RenderRun(l.State().LatestRun())
		return nil
	}
	if m.Conversation == "" {
		if request.NewConversation, err = e.newConversation(m.ConversationParams); err != nil {
			return run, err
		}
		err = e.conversations.WithLock(request.NewConversation.ID, startRun)
		return run, err
	}
	err = e.conversations.UpdateWithRetry(ctx, m.Conversation, func(l *conversation.Locked) error {
		existing, err := validateMessageAndFindRetriedRun(l.State(), m)
		if existing != nil {
			run = l.RenderRun(existing)
		}
		if existing != nil || err != nil {
			return err
		}
		request.PrecedingEvents = nil
		if l.State().HasRunInProgress() {
			request.PrecedingEvents = []journal.Event{l.State().LatestRun().BuildDetachEvent(), &journal.RunFinished{Status: journal.Completed}}
		}
		if m.Replaces != "" {
			if err := e.prepareReplacement(l.State(), &request, isRetry); err != nil {
				return err
			}
		}
		return startRun(l)
	})
	return run, err
}

// validateMessageAndFindRetriedRun returns the run that already contains m under m.Key, or nil. It
// fails if m.Key was used for another message, or the conversation cannot accept m.
func validateMessageAndFindRetriedRun(state *journal.State, m Message) (*journal.Run, error) {
	if state.ID != m.Conversation || state.Parent != "" || !isOwner(state, m.User) {
		return nil, apierror.NewNotFound(m.Conversation)
	}
	if runWithKey := state.FindRunByKey(m.Key); runWithKey != nil {
		if runWithKey.Input.JoinText() != m.Input.JoinText() || !hasSameFiles(runWithKey.Input, m.Input) || runWithKey.Replaces != m.Replaces {
			return runWithKey, errKeyReused
		}
		return runWithKey, nil
	}
	switch latest := state.LatestRun(); {
	case latest != nil && isSameMessage(latest.SteeringByKey[m.Key], m.Input): // a retry of a steering message
		return latest, nil
	case state.HasRunInProgress() && (!m.MayDetach || latest.Status != journal.Waiting || len(latest.QueuedMessages) > 0 || !latest.CanDetachCalls(journal.Now())):
		return nil, apierror.Newf(ErrBusy, "the conversation's run %s is still %s", latest.ID, latest.Status)
	case m.Persona != "" && m.Persona != state.Persona:
		return nil, apierror.Newf(ErrInvalid, "the conversation's persona is %q, and cannot change", state.Persona)
	}
	return nil, nil
}

var errKeyReused = apierror.Newf(ErrInvalid, "this idempotency key was used for another message")

// StartOnce is Start in a new conversation whose id derives from key. The same key
// therefore returns the same run, in any process, for as long as the conversation exists.
func (e *Engine) StartOnce(ctx context.Context, key string, m Message) (run Run, err error) {
	if m.Replaces != "" {
		return run, apierror.Newf(ErrInvalid, "a new conversation has no run to replace")
	}
	if err := validateInput(m.Input); err != nil {
		return run, err
	}
	if m.Input, err = e.prepareMessageAttachments(ctx, m); err != nil {
		return run, err
	}
	done, err := e.scheduler.BlockShutdown()
	if err != nil {
		return run, err
	}
	defer done()
	opened, err := e.newConversation(m.ConversationParams)
	if err != nil {
		return run, err
	}
	mac := hmac.New(sha256.New, e.opts.Store.Secret("conversation ids"))
	mac.Write([]byte(key))
	opened.ID = fmt.Sprintf("conv_%.12x", mac.Sum(nil))
	err = e.conversations.WithLock(opened.ID, func(l *conversation.Locked) error {
		if err := l.Refresh(ctx); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if len(l.State().Runs) == 0 {
			// ErrStaleState means that another process started it first.
			if err := e.scheduler.StartRun(l, m.buildRunRequest(opened)); err != nil && !errors.Is(err, conversation.ErrStaleState) {
				return err
			}
		}
		run = l.RenderRun(l.State().Runs[0])
		return nil
	})
	return run, err
}

func validateInput(input journal.Input) error {
	switch {
	case len(input.Text)+len(input.Piped) > MaxInputText:
		return apierror.Newf(ErrTooLarge, "the message is longer than %d MiB", MaxInputText>>20)
	case len(input.PageContext) > MaxPageContext:
		return apierror.Newf(ErrTooLarge, "the message's context is larger than %d KiB", MaxPageContext>>10)
	case input.PageContext != "" && (input.PageContext[0] != '{' || !json.Valid([]byte(input.PageContext))):
		return apierror.Newf(ErrInvalid, "the message's context must be a JSON object")
	case strings.TrimSpace(input.JoinText()) == "" && len(input.Images)+len(input.Files) == 0:
		return apierror.Newf(ErrInvalid, "the message is empty")
	}
	return validateAttachments(input)
}
