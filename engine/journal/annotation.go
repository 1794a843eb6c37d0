package journal

import (
	"fmt"
	"time"
)

// isAnnotation reports whether e describes the conversation without affecting any run's
// execution. An annotation changes neither Head.Updated nor Head.Due.
func isAnnotation(e Event) bool {
	switch e.(type) {
	case *FeedbackGiven, *ConversationRenamed:
		return true
	}
	return false
}

// getLastActivity returns the last record that is not an annotation.
func (s *State) getLastActivity() Record {
	index := len(s.Records) - 1
	for isAnnotation(s.Records[index].Event) { // the first record is ConversationOpened
		index--
	}
	return s.Records[index]
}

// Rating is a user's evaluation of a run.
type Rating string

// The values of Rating.
const (
	RatingUp   Rating = "up"
	RatingDown Rating = "down"
)

// Feedback is a rating with an optional comment. The zero value means no feedback.
type Feedback struct {
	Rating  Rating `json:"rating"`
	Comment string `json:"comment,omitempty"`
}

// FeedbackGiven replaces the feedback of Run, which may be any run of the conversation.
type FeedbackGiven struct {
	Run      string   `json:"run"`
	Feedback Feedback `json:"feedback,omitzero"`
}

func (*FeedbackGiven) Type() string { return "feedback.given" }

func (e *FeedbackGiven) applyTo(s *State, _ time.Time) error {
	run := s.FindRun(e.Run)
	if run == nil {
		return fmt.Errorf("run %q does not exist", e.Run)
	}
	run.Feedback = e.Feedback
	return nil
}

// ConversationRenamed replaces the title that derives from the first message.
type ConversationRenamed struct {
	Title string `json:"title"`
}

func (*ConversationRenamed) Type() string { return "conversation.renamed" }

func (e *ConversationRenamed) applyTo(s *State, _ time.Time) error {
	s.customTitle = e.Title
	return nil
}
