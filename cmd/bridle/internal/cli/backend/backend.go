// Package backend provides one interface to an engine in this process or in a running server.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/bridle/bridle/cmd/bridle/internal/apiclient"
	"github.com/bridle/bridle/cmd/bridle/internal/maintenance"
	"github.com/bridle/bridle/cmd/bridle/internal/server/mcpserver"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/journal/bolt"
	"github.com/bridle/bridle/engine/journal/postgres"
	"github.com/bridle/bridle/engine/tool/memory"
	"github.com/bridle/bridle/spec"
)

// Runner starts, controls and queries runs. Its methods have the semantics of engine.Engine's.
type Runner interface {
	mcpserver.Runner
	StartOnce(ctx context.Context, key string, m engine.Message) (engine.Run, error)
	Cancel(ctx context.Context, run string) error
	Conversation(ctx context.Context, id string) (engine.Conversation, error)
	WatchRun(ctx context.Context, run string) (apiclient.Stream, error)
	Commands(ctx context.Context, o engine.ConversationParams, token string) ([]engine.Command, error)
}

// Backend is a Runner with the operator's operations.
type Backend interface {
	Runner
	io.Closer
	ListRuns(ctx context.Context, f audit.Filter, page audit.Page) (engine.RunPage, error)
	Settle(ctx context.Context, settled journal.CallSettled) (run string, err error)
	ExportEval(ctx context.Context, run, dir string) (file string, notes []string, err error) // see evals.Exporter

	// ConnectSource calls showURL with the authorization URL, and returns once the user has signed in there.
	ConnectSource(ctx context.Context, account engine.SignIn, listen string, showURL func(url string)) error
	DisconnectSource(ctx context.Context, account engine.SignIn) error

	ListMemories(ctx context.Context, user spec.User) ([]memory.ScopedNote, error)
	// DeleteMemories deletes one of the user's notes with an agent, or all if id is empty.
	DeleteMemories(ctx context.Context, user spec.User, agent, id string) error

	// These apply to the whole store; see the packages audit and maintenance.
	ExportAudit(ctx context.Context, f audit.Filter, emit func(audit.Entry) error) error
	ReportSpending(ctx context.Context, f audit.Filter, by audit.Grouping) (audit.Report, error)
	WriteBackup(ctx context.Context, w io.Writer) error
	EraseData(ctx context.Context, erasure maintenance.Erasure) (maintenance.ErasureResult, error)
}

// Open connects to the server that --server names or that has locked the data
// directory. If there is none, it opens the store in this process.
func (t *Target) Open(opts LocalOptions) (Backend, error) {
	dir, err := t.GetDataDirectory()
	if err != nil {
		return nil, err
	}
	if t.Server != "" {
		return dialServer(t.Server, dir)
	}
	store, err := t.openStore(dir)
	if errors.Is(err, bolt.ErrServerRunning) {
		return apiclient.DialDataDirectory(dir)
	}
	if err != nil {
		return nil, err
	}
	return newLocal(store, dir, t.Settings, opts), nil
}

// openStore opens PostgreSQL if the settings name it, and otherwise the store in dir.
func (t *Target) openStore(dir string) (journal.Store, error) {
	url := t.Settings.Store
	if url == "" {
		return bolt.Open(dir, bolt.Options{Key: t.Settings.Key})
	}
	if err := os.MkdirAll(dir, 0o700); err != nil { // for node-local files
		return nil, err
	}
	return postgres.Open(context.Background(), url, postgres.Options{Key: t.Settings.Key})
}

// FindConversation returns the conversation that contains id. Its error names the data directory.
func (t *Target) FindConversation(ctx context.Context, b Runner, id string) (engine.Conversation, error) {
	conversation, err := b.Conversation(ctx, id)
	if errors.Is(err, engine.ErrNotFound) && t.Settings.Store == "" && t.Server == "" {
		dir, _ := t.GetDataDirectory() // the backend was opened with it
		err = fmt.Errorf("%w in %s\nUse the working directory, or the --data, that the run was started with", err, dir)
	}
	return conversation, err
}

// FindRun accepts the id of a run, of one of its pending approvals or questions,
// or of a conversation, which selects the latest run.
func (t *Target) FindRun(ctx context.Context, b Runner, id string) (engine.Run, error) {
	conversation, err := t.FindConversation(ctx, b, id)
	if err != nil {
		return engine.Run{}, err
	}
	if id == conversation.ID {
		id = conversation.Run
	}
	for _, run := range conversation.Runs {
		if slices.Contains(ListPendingIDs(run), id) {
			return run, nil
		}
	}
	return b.Run(ctx, id)
}

// ListPendingIDs returns the ids of the approvals and questions that run waits for.
func ListPendingIDs(run engine.Run) (ids []string) {
	for _, approval := range run.Approvals {
		ids = append(ids, approval.ID)
	}
	for _, question := range run.Questions {
		ids = append(ids, question.ID)
	}
	return ids
}

// ReadEvents returns the events of run so far.
func ReadEvents(ctx context.Context, b Runner, run string) ([]engine.Event, error) {
	events, err := b.WatchRun(ctx, run)
	if err != nil {
		return nil, err
	}
	defer events.Close()
	return events.ReadAvailable(), nil
}
