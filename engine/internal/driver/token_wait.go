package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/internal/bearer"
	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

const (
	// tokenWaitTimeout is how long a run waits for a token, unless an open approval lasts longer.
	tokenWaitTimeout = 24 * time.Hour
	// minStaleTokenAge is the age of a run from which a 401 is attributed to the age of its token.
	minStaleTokenAge = time.Minute
)

var (
	errTokenRejected = errors.New("the source rejected the user's token, so the call waits for a new one")
	errTokenTimeout  = newRunFailedError("token_expired", errors.New("the user's token expired, and no request with a current one arrived in time"))
)

// lacksToken reports whether source needs the user's token, and the run has no usable one.
func lacksToken(run *journal.Run, source *spec.Source) bool {
	return run.Token != "" && source != nil && source.ReadsToken() && !bearer.IsUsable(run, run.Token)
}

// pauseIfTokenMissing pauses the run if it lacks a token for its next request to one of
// sources: an MCP server's tool list, or a pending call that awaits no decision or answer.
func (it *iteration) pauseIfTokenMissing(sources []*spec.Source) error {
	if !slices.ContainsFunc(sources, func(source *spec.Source) bool {
		return lacksToken(&it.run, source) && (source.IsMCP() || slices.ContainsFunc(it.pendingCalls, func(call journal.Call) bool {
			awaitsPerson := call.Approval != nil && call.Approval.Decision == nil || slices.ContainsFunc(call.Questions, isUnanswered)
			return journal.GetSourceName(call.Tool) == source.Name && !awaitsPerson
		}))
	}) {
		return nil
	}
	for _, call := range it.pendingCalls {
		if finished := buildRejectedOrExpiredEvent(call); finished != nil && call.Phase == journal.AwaitingSend {
			return cmp.Or(it.writer.AppendIfUnchanged(nil, finished), conversation.ErrStaleState)
		}
	}
	return it.pauseForToken()
}

// pauseForToken pauses until the token wait, an approval or a question expires.
// It returns errTokenTimeout once the wait has.
func (it *iteration) pauseForToken() error {
	until := cmp.Or(it.run.TokenState.WaitStart, journal.Now()).Add(tokenWaitTimeout)
	for _, call := range it.pendingCalls {
		if call.Approval != nil && call.Approval.ExpiresAt.After(until) {
			until = call.Approval.ExpiresAt
		}
	}
	if !journal.Now().Before(until) {
		return errTokenTimeout
	}
	limitPauseTo := func(expiry time.Time) {
		if journal.Now().Before(expiry) && expiry.Before(until) {
			until = expiry
		}
	}
	for _, call := range it.pendingCalls {
		if call.Approval != nil {
			limitPauseTo(call.Approval.ExpiresAt)
		}
		for _, question := range call.Questions {
			limitPauseTo(question.ExpiresAt)
		}
	}
	it.scheduler.opts.OnTokenWait(it.run.User.ID)
	return it.appendAndExit(&journal.RunPaused{Until: until, AwaitingUser: true, TokenExpired: true})
}

// callSourceAndRecordTokenRejection sends request to source. A 401 that a new token may fix becomes errTokenRejected.
func (it *iteration) callSourceAndRecordTokenRejection(ctx context.Context, source *spec.Source, request tool.Call) (*tool.Result, error) {
	var err error
	if request.Files, err = it.loadReferencedFiles(ctx, source, request.Args); err != nil {
		return nil, err
	}
	answer, err := it.agent.Sources[source.Name].Call(ctx, request)
	unauthorized := err == nil && answer.Unauthorized || errors.Is(err, tool.ErrUnauthorized) && tool.ClassifyError(err).Delivery == tool.NotSent
	if unauthorized && it.recordTokenRejection(source) {
		return nil, tool.NewPermanentNotSentError(errTokenRejected)
	}
	return answer, err
}

// recordTokenRejection handles a 401 from source, and reports whether the run is
// to wait for another token. It is not if the user has only just presented this
// one: the source is then misconfigured, and waiting would hide that.
func (it *iteration) recordTokenRejection(source *spec.Source) (recorded bool) {
	token := it.run.Token
	if token == "" || !source.ReadsToken() || it.stopReason != nil {
		return false
	}
	err := it.writer.Update(func(l *conversation.Locked) error {
		run := l.State().LatestRun()
		isTokenOld := run.HasAwaitedUser || journal.Now().Sub(l.State().Records[run.StartRecordIndex].At) >= minStaleTokenAge
		stale := bearer.IsExpired(token) || token != run.Token || isTokenOld && len(run.QueuedMessages) == 0
		recorded = stale && len(run.TokenState.Rejected) < maxSendsPerCall
		if recorded {
			return l.AppendBuffered(&journal.TokenRejected{Token: token})
		}
		return nil
	})
	return recorded && err == nil
}
