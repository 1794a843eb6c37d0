// Package maintenance has the operations on a whole store: erasure, retention, and
// restoring a backup.
package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// Erasure names what to erase. Exactly one field is set.
type Erasure struct {
	Conversation string    `json:"conversation,omitempty"`
	User         string    `json:"user,omitempty"`
	IdleSince    time.Time `json:"idle_since,omitzero"` // selects the conversations that have ended, and not changed since
}

// IsValid reports whether exactly one field is set.
func (e Erasure) IsValid() bool {
	return e != Erasure{} && (e == Erasure{Conversation: e.Conversation} || e == Erasure{User: e.User} || e == Erasure{IdleSince: e.IdleSince})
}

// ErasureResult counts conversations, excluding those of sub-agents.
type ErasureResult struct {
	Conversations int `json:"conversations"`
}

// Erase deletes what the erasure selects, and has the store overwrite the freed
// space if it can. It is safe to repeat after a failure.
func Erase(ctx context.Context, runs *engine.Engine, store journal.Store, erasure Erasure) (erased ErasureResult, err error) {
	switch {
	case erasure.Conversation != "":
		erased.Conversations, err = 1, eraseConversation(ctx, runs, store, erasure.Conversation)
	case erasure.User != "":
		erased.Conversations, err = eraseUser(ctx, runs, store, erasure.User)
	case !erasure.IdleSince.IsZero():
		erased.Conversations, err = expireConversations(ctx, runs, store, erasure.IdleSince)
		err = errors.Join(err, expireAudit(ctx, store, erasure.IdleSince))
	}
	err = errors.Join(err, journal.CompactRunIndex(ctx, store)) // until then, segments still contain the erased runs
	if scrubber, ok := store.(interface{ Scrub(context.Context) error }); ok {
		err = errors.Join(err, scrubber.Scrub(ctx))
	}
	return erased, err
}

// eraseConversation also succeeds if only the audit records remain.
func eraseConversation(ctx context.Context, runs *engine.Engine, store journal.Store, id string) error {
	deleteErr := runs.Delete(ctx, id)
	if deleteErr != nil && !errors.Is(deleteErr, engine.ErrNotFound) {
		return deleteErr
	}
	if found, err := eraseConversationAudit(ctx, store, id); found || err != nil {
		return err
	}
	return deleteErr
}

func eraseUser(ctx context.Context, runs *engine.Engine, store journal.Store, user string) (erased int, err error) {
	if err := auth.DeleteUserSessions(ctx, store, user); err != nil {
		return 0, err
	}
	heads, _, err := store.List(ctx, journal.Query{User: user})
	for _, head := range heads {
		if head.Parent != "" {
			continue
		}
		if failed := runs.Delete(ctx, head.ID); failed == nil {
			erased++
		} else if !errors.Is(failed, engine.ErrNotFound) {
			err = errors.Join(err, failed)
		}
	}
	for _, head := range heads { // sub-agents whose parent is too damaged to be listed
		if head.Parent != "" && err == nil {
			if failed := store.Delete(ctx, head.ID); !errors.Is(failed, journal.ErrNotFound) {
				err = failed
			}
		}
	}
	// These come last, since a run in progress could have added to them.
	return erased, errors.Join(err, eraseUserAudit(ctx, store, user), eraseUserData(ctx, store, user), oauth.New(store, nil).EraseUser(ctx, user))
}

func eraseUserData(ctx context.Context, vault journal.Vault, user string) error {
	keys, err := vault.Keys(ctx, engine.UserDataKind)
	for _, key := range keys {
		var owner [1]string
		if json.Unmarshal([]byte(key), &owner) == nil && owner[0] == user {
			err = errors.Join(err, vault.Remove(ctx, engine.UserDataKind, key))
		}
	}
	return err
}

func expireConversations(ctx context.Context, runs *engine.Engine, store journal.Store, since time.Time) (erased int, err error) {
	heads, _, err := store.List(ctx, journal.Query{})
	for _, head := range heads {
		if head.Parent != "" || head.Status.Unfinished() || head.Updated.After(since) {
			continue
		}
		if ctx.Err() != nil {
			return erased, ctx.Err()
		}
		if failed := runs.Expire(ctx, head.ID, since); failed == nil {
			erased++
		} else if !errors.Is(failed, engine.ErrNotFound) && !errors.Is(failed, engine.ErrBusy) {
			err = errors.Join(err, failed)
		}
	}
	return erased, err
}
