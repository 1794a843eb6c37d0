// Package mcp is the tool source for MCP servers, over stdio, Streamable HTTP
// and legacy SSE.
//
// A source has one client, or one for each user if its headers depend on the user.
// A client maintains a connection and caches its tools. A connection matches
// replies to requests, over a transport.
//
// The official SDK negotiates the revision and answers the server's protocol
// requests. Tool lists and calls bypass it as raw JSON, because its types reject
// unknown content, and its transports report neither whether a failed request
// was sent nor which call a question belongs to.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/engine/tool/internal/web"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

const (
	maxClients        = 2000             // per source
	clientIdleTimeout = 10 * time.Minute // after which a user's session is closed
)

var errClosed = errors.New("the source is closed")

// Options configure a source. The zero value is ready to use.
type Options struct {
	Logger  *slog.Logger
	Version string // Bridle's, as reported to servers
	Tokens  Tokens // for a source with `auth`
}

type source struct {
	spec    *spec.Source
	version string
	log     *slog.Logger
	perUser bool
	tokens  Tokens
	pool    *web.Pool

	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	mu                sync.Mutex
	clients           map[clientKey]*client
	maxClients        int
	clientIdleTimeout time.Duration
}

// userKey identifies a user.
type userKey struct {
	workspace, id string
	anonymous     bool
}

func newUserKey(caller tool.Caller) userKey {
	return userKey{caller.User.Workspace, caller.User.ID, caller.User.Anonymous}
}

// clientKey is zero for the single client of a source that is not per-user.
type clientKey struct {
	userKey
	headers  string // rendered, and sorted by name
	signInID string
}

// New returns the source for an MCP server. It connects on first use.
func New(src *spec.Source, opts Options) tool.Source {
	s := &source{
		spec:              src,
		version:           cmp.Or(opts.Version, "dev"),
		log:               cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("source", src.Name),
		perUser:           src.PerUser(),
		tokens:            opts.Tokens,
		pool:              web.NewPool(),
		clients:           map[clientKey]*client{},
		maxClients:        maxClients,
		clientIdleTimeout: clientIdleTimeout,
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

func (s *source) List(ctx context.Context, caller tool.Caller) (*tool.Listing, error) {
	c, err := s.acquireClient(ctx, caller)
	if err != nil {
		return nil, err
	}
	defer s.releaseClient(c)
	catalog, err := c.getCatalog(ctx)
	if err != nil {
		return nil, tool.MarkNotSent(err)
	}
	return catalog.Listing, nil
}

func (s *source) Call(ctx context.Context, call tool.Call) (*tool.Result, error) {
	c, err := s.acquireClient(ctx, call.Caller)
	if err != nil {
		return nil, err
	}
	defer s.releaseClient(c)
	if s.spec.Resources && strings.Contains(call.Name, "_resource") {
		if result, handled, err := c.callResourceTool(ctx, &call); handled {
			return result, err
		}
	}
	if len(call.Files) > 0 {
		args, _ := jsonvalue.Parse(call.Args) // the engine encoded them
		call.Args, _ = jsonvalue.Encode(call.Files.ReplaceWithBase64(args))
	}
	return c.callTool(ctx, &call)
}

func (s *source) Close() error {
	s.mu.Lock()
	s.cancel(errClosed)
	for _, c := range s.clients {
		s.removeClient(c)
	}
	s.mu.Unlock()
	s.workers.Wait()
	s.pool.Close()
	return nil
}

// startWorker runs work in a goroutine that Close waits for. It returns false if s is closed.
func (s *source) startWorker(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.workers.Go(work)
	return true
}

// acquireClient returns the client for caller, which stays open until releaseClient.
func (s *source) acquireClient(ctx context.Context, caller tool.Caller) (*client, error) {
	var key clientKey
	var header http.Header
	var err error
	if s.perUser {
		if header, err = web.RenderHeaders(s.spec.Remote.Headers, caller); err != nil {
			return nil, tool.NewPermanentNotSentError(err)
		}
		key = clientKey{userKey: newUserKey(caller), headers: fmt.Sprintf("%q", header)}
	}
	if s.tokens != nil {
		if _, key.signInID, err = s.tokens.Token(ctx, caller.User); err != nil {
			return nil, wrapTokenError(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, tool.NewPermanentNotSentError(errClosed)
	}
	c := s.clients[key]
	if c == nil {
		if len(s.clients) >= s.maxClients && !s.evictOldestClient() {
			return nil, tool.MarkNotSent(fmt.Errorf("all %d user sessions are in use", s.maxClients))
		}
		c = newClient(s, key, header)
		if s.tokens != nil {
			c.auth = &tokenAuth{tokens: s.tokens, user: caller.User, signInID: key.signInID}
		}
		s.clients[key] = c
	}
	c.refCount++
	return c, nil
}

func (s *source) releaseClient(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.refCount--
	if c.key == (clientKey{}) || c.ctx.Err() != nil {
		return
	}
	c.lastUsed = time.Now()
	if c.idleTimer != nil {
		c.idleTimer.Reset(s.clientIdleTimeout)
		return
	}
	c.idleTimer = time.AfterFunc(s.clientIdleTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if c.refCount == 0 && s.clients[c.key] == c {
			s.removeClient(c)
		}
	})
}

// evictOldestClient closes the least recently used idle client, and reports whether there was one.
func (s *source) evictOldestClient() bool {
	var oldest *client
	for _, c := range s.clients {
		if c.refCount == 0 && (oldest == nil || c.lastUsed.Before(oldest.lastUsed)) {
			oldest = c
		}
	}
	if oldest != nil {
		s.removeClient(oldest)
	}
	return oldest != nil
}

func (s *source) removeClient(c *client) {
	delete(s.clients, c.key)
	c.cancel(errClosed)
	if c.idleTimer != nil {
		c.idleTimer.Stop()
	}
}
