package engine

import (
	"context"
	"errors"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Transfer gives a conversation of guest, an anonymous user, to params.User, after cancelling its
// unfinished run. The persona and workspace are selected as for a new conversation. It is idempotent.
func (e *Engine) Transfer(ctx context.Context, conversationID string, guest spec.User, params ConversationParams) (head journal.Head, err error) {
	if !guest.Anonymous || params.User.Anonymous {
		return head, apierror.Newf(ErrForbidden, "a conversation can be transferred only from an anonymous user to a signed-in one")
	}
	opened, err := e.newConversation(params)
	if err != nil {
		return head, err
	}
	return e.transferConversation(ctx, conversationID, "", guest, opened)
}

// transferConversation fails with ErrNotFound unless the conversation's parent is parentID.
func (e *Engine) transferConversation(ctx context.Context, id, parentID string, guest spec.User, target *journal.ConversationOpened) (head journal.Head, err error) {
	transferredChildCount := 0
	err = e.conversations.UpdateWithRetry(ctx, id, func(l *conversation.Locked) error {
		switch state := l.State(); {
		case l.ID() != id || state.Parent != parentID || parentID == "" && state.Agent.Name != target.Agent.Name:
			return apierror.NewNotFound(id)
		case isOwner(state, target.User):
			head = state.Head()
			return nil
		case !isOwner(state, guest):
			return apierror.NewNotFound(id)
		}
		if err := e.cancelAndAwaitRun(ctx, l); err != nil {
			return err
		}
		state := l.State()
		if !isOwner(state, guest) { // cancelAndAwaitRun released the lock
			return conversation.ErrStaleState
		}
		if transferredChildCount < len(state.Children) {
			childID := state.Children[transferredChildCount]
			transferredChildCount++
			// A sub-agent's conversation must not be locked after its parent's.
			err := l.WithoutLock(func() error {
				_, err := e.transferConversation(ctx, childID, id, guest, target)
				return err
			})
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			return conversation.ErrStaleState
		}
		transferred := &journal.ConversationTransferred{User: target.User, Persona: target.Persona}
		if parentID != "" {
			transferred.Persona = state.Persona
		}
		if err := l.AppendIfUnchanged(nil, transferred); err != nil {
			return err
		}
		head = l.State().Head()
		return nil
	})
	return head, err
}
