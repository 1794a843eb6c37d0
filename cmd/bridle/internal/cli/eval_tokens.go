package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/tool/mcp"
	"github.com/bridle/bridle/spec"
)

// evalTokens provides the OAuth tokens of evals. It opens a store only once a real source with `auth` is used.
type evalTokens struct {
	*app

	mu        sync.Mutex
	stored    *backend.Local // has the sign-ins of `bridle login`
	temporary *oauth.Manager // for client credentials, which need no data directory
	closers   []func() error
}

// unavailableTokens fails every request for a token, so its other methods are never called.
type unavailableTokens struct {
	mcp.Tokens
	err error
}

func (t unavailableTokens) Token(context.Context, spec.User) (token, signInID string, err error) {
	return "", "", fmt.Errorf("its OAuth tokens cannot be read: %w", t.err)
}

func (t *evalTokens) getTokens(source *spec.Source) mcp.Tokens {
	t.mu.Lock()
	defer t.mu.Unlock()
	if source.OAuth().ClientCredentials {
		if err := t.openTemporaryStore(); err != nil {
			return unavailableTokens{err: err}
		}
		return t.temporary.Tokens(source)
	}
	if err := t.openDataDirectory(); err != nil {
		return unavailableTokens{err: err}
	}
	return t.stored.OAuthTokens(source)
}

func (t *evalTokens) openTemporaryStore() error {
	if t.temporary != nil {
		return nil
	}
	directory, err := os.MkdirTemp("", "bridle-eval-")
	if err != nil {
		return err
	}
	store, err := bolt.Open(directory, bolt.Options{Key: journal.NewKey(), Exclusive: true, NoSync: true})
	if err != nil {
		return errors.Join(err, os.RemoveAll(directory))
	}
	t.temporary, t.closers = oauth.New(store, nil), append(t.closers, store.Close, func() error { return os.RemoveAll(directory) })
	return nil
}

func (t *evalTokens) openDataDirectory() error {
	if t.stored != nil {
		return nil
	}
	opened, err := t.openBackend()
	if err != nil {
		return err
	}
	local, isLocal := opened.(*backend.Local)
	if !isLocal {
		_ = opened.Close() // nothing was sent
		return errors.New("a server has the data directory, and does not disclose them; stop it, or sign in with another --data")
	}
	t.stored, t.closers = local, append(t.closers, local.Close)
	return nil
}

func (t *evalTokens) closeStores() {
	for _, closeStore := range t.closers {
		_ = closeStore() // it does not affect the results
	}
}
