package engine

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// Limits on annotations, in characters.
const (
	MaxTitleLength   = 200
	MaxCommentLength = 4000
)

// SetFeedback replaces the feedback of one of user's own runs. The zero Feedback removes it.
func (e *Engine) SetFeedback(ctx context.Context, runID string, user spec.User, feedback journal.Feedback) error {
	feedback.Comment = strings.TrimSpace(feedback.Comment)
	switch length := utf8.RuneCountInString(feedback.Comment); {
	case feedback != journal.Feedback{} && feedback.Rating != journal.RatingUp && feedback.Rating != journal.RatingDown:
		return apierror.Newf(ErrInvalid, `"rating" must be up or down, not %.40q`, feedback.Rating)
	case length > MaxCommentLength:
		return apierror.Newf(ErrInvalid, `"comment" has %d characters; the limit is %d`, length, MaxCommentLength)
	}
	return e.conversations.WithLockedRun(ctx, runID, func(l *conversation.Locked, run *journal.Run) error {
		if l.State().Parent != "" || !isOwner(l.State(), user) {
			return apierror.NewNotFound(runID)
		}
		if run.Feedback == feedback {
			return nil
		}
		return l.AppendIfUnchanged(nil, &journal.FeedbackGiven{Run: runID, Feedback: feedback})
	})
}

// Rename sets a conversation's title. Each sequence of white space or control characters in title becomes one space.
func (e *Engine) Rename(ctx context.Context, conversationID, title string) (head journal.Head, err error) {
	title = strings.Join(strings.FieldsFunc(title, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if length := utf8.RuneCountInString(title); length == 0 || length > MaxTitleLength {
		return head, apierror.Newf(ErrInvalid, `"title" must have 1 to %d characters, not %d`, MaxTitleLength, length)
	}
	err = e.conversations.UpdateWithRetry(ctx, conversationID, func(l *conversation.Locked) error {
		if l.State().Head().Title != title {
			if err := l.AppendIfUnchanged(nil, &journal.ConversationRenamed{Title: title}); err != nil {
				return err
			}
		}
		head = l.State().Head()
		return nil
	})
	return head, err
}
