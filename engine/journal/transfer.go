package journal

import (
	"errors"
	"time"

	"github.com/bridle/bridle/spec"
)

// ConversationTransferred gives an anonymous user's conversation to the user that they signed in as.
type ConversationTransferred struct {
	User    spec.User `json:"user"`
	Persona string    `json:"persona"`
}

func (*ConversationTransferred) Type() string { return "conversation.transferred" }

func (e *ConversationTransferred) applyTo(s *State, _ time.Time) error {
	if !s.User.Anonymous || s.HasRunInProgress() || len(s.detachedCalls) > 0 {
		return errors.New("the conversation's user is not anonymous, or it has an unfinished run or a detached call")
	}
	// GrantedTools were approved for calls that act for the anonymous user.
	s.User, s.Persona, s.GrantedTools = e.User, e.Persona, nil
	return nil
}

func isTransfer(record Record) bool {
	_, ok := record.Event.(*ConversationTransferred)
	return ok
}

// transferRecords assigns every record to user, so that erasing that user erases them.
func (t *auditTrail) transferRecords(user spec.User) {
	for _, record := range t.records {
		record.User, record.Workspace = user.ID, user.Workspace
	}
	t.granted = nil
}
