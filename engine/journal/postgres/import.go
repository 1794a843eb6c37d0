package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
)

// importBatchBytes is the size of the events that are copied at a time.
const importBatchBytes = 4 << 20

// ImportSource is a store that is not modified during Import, such as bolt.MigrationSource.
type ImportSource interface {
	journal.Store
	Keyring() *journal.Keyring
	ListConversationIDs() ([]string, error)
	ReadHead(conversation string) (journal.Head, error)
	ListBlobs(conversation string) ([]journal.BlobManifest, error)
	ForEachItem(visit func(kind journal.Digest, key string, item journal.Item) error) error
	MarkMigrated() error
}

// ImportSummary counts what Import copied.
type ImportSummary struct {
	Already       bool `json:"already"` // an earlier import had finished, so nothing was copied
	Conversations int  `json:"conversations"`
	Events        int  `json:"events"`
	AuditRecords  int  `json:"audit_records"`
	Items         int  `json:"items"`
	Accounts      int  `json:"accounts"`
}

// Import creates the store at url as a copy of source, in one transaction. Everything is
// read back and compared before source is marked as migrated and the transaction committed.
func Import(ctx context.Context, url string, opts Options, source ImportSource) (ImportSummary, error) {
	s, err := connectStore(ctx, url, opts)
	if err != nil {
		return ImportSummary{}, err
	}
	defer s.Close()
	switch err := s.unwrapKeyring(ctx); {
	case err == nil && bytes.Equal(s.Secret("identity"), source.Secret("identity")):
		return ImportSummary{Already: true}, source.MarkMigrated()
	case err == nil, errors.Is(err, journal.ErrWrongKey):
		return ImportSummary{}, fmt.Errorf("the schema %q holds another store already: name an empty database, or another search_path", s.schema)
	case !errors.Is(err, pgx.ErrNoRows):
		return ImportSummary{}, err
	}
	s.ring = source.Keyring()
	im := &importer{Store: s, source: source}
	if im.tx, err = s.pool.Begin(ctx); err != nil {
		return ImportSummary{}, err
	}
	defer func() { _ = im.tx.Rollback(context.WithoutCancel(ctx)) }() // a no-op after a commit
	for _, step := range []func(context.Context) error{im.copyKeyring, im.copyConversations, im.copyAudit, im.copyItems} {
		if err := step(ctx); err != nil {
			return ImportSummary{}, err
		}
	}
	if err := source.MarkMigrated(); err != nil {
		return ImportSummary{}, err
	}
	return im.summary, im.tx.Commit(ctx)
}

type importer struct {
	*Store
	source  ImportSource
	tx      pgx.Tx
	summary ImportSummary

	batch      []journal.Commit
	batchBytes int
}

// copyKeyring runs first, so that a node that starts meanwhile cannot create its own.
func (im *importer) copyKeyring(ctx context.Context) error {
	// The tables are about to be far larger than their statistics say.
	if _, err := im.tx.Exec(ctx, `set local idle_in_transaction_session_timeout = '1min'; set local enable_seqscan = off`); err != nil {
		return err
	}
	_, err := im.tx.Exec(ctx, `insert into keyring (record) values ($1)`, im.ring.Wrap(im.key))
	return err
}

func (im *importer) copyConversations(ctx context.Context) error {
	ids, err := im.source.ListConversationIDs()
	if err != nil {
		return err
	}
	for i, id := range ids {
		var c journal.Commit
		if c.Head, err = im.source.ReadHead(id); err == nil {
			c.Events, err = im.source.Read(ctx, id, 0)
		}
		if err == nil {
			err = im.copyBlobs(ctx, id)
		}
		if err != nil {
			return fmt.Errorf("%w; restore a backup, or erase %s", err, id)
		}
		im.batch, im.batchBytes = append(im.batch, c), im.batchBytes+len(slices.Concat(c.Events...))
		if im.batchBytes < importBatchBytes && i < len(ids)-1 {
			continue
		}
		if err := im.copyBatch(ctx); err != nil {
			return err
		}
		if err := im.verifyBatch(ctx); err != nil {
			return err
		}
		im.batch, im.batchBytes = nil, 0
	}
	_, err = im.tx.Exec(ctx, `analyze heads, events`)
	return err
}

func (im *importer) copyBatch(ctx context.Context) error {
	var heads, events [][]any
	for _, c := range im.batch {
		h, records, err := im.encryptCommit(c)
		if err == nil && needsTimer(c.Head) {
			_, err = im.jobs.InsertTx(ctx, im.tx, newTimerJob(c.Head, h.eventCount), nil)
		}
		if err != nil {
			return err
		}
		heads = append(heads, []any{h.id, h.eventCount, h.owner, h.updated, h.unfinished, getWakeTime(c.Head), h.record})
		for position, record := range records {
			events = append(events, []any{h.id, position, record})
		}
	}
	_, err := im.tx.CopyFrom(ctx, pgx.Identifier{"heads"}, []string{"id", "events", "owner", "updated", "unfinished", "wake", "record"}, pgx.CopyFromRows(heads))
	if err == nil {
		_, err = im.tx.CopyFrom(ctx, pgx.Identifier{"events"}, []string{"conversation", "position", "record"}, pgx.CopyFromRows(events))
	}
	return err
}

var errCopyMismatch = errors.New("the copy differs from the original")

func (im *importer) verifyBatch(ctx context.Context) error {
	for _, c := range im.batch {
		head, events, err := im.readConversation(ctx, im.tx, c.Head.ID, 0)
		if err != nil {
			return err
		}
		if expected, _ := json.Marshal(c.Head); !bytes.Equal(head, expected) || !slices.EqualFunc(events, c.Events, bytes.Equal) {
			return fmt.Errorf("conversation %s: %w", c.Head.ID, errCopyMismatch)
		}
		im.summary.Conversations++
		im.summary.Events += len(events)
	}
	return nil
}

// copyAudit copies the audit records, including those of deleted conversations.
func (im *importer) copyAudit(ctx context.Context) error {
	for _, kind := range journal.AuditKinds {
		copied := journal.AuditQuery{Kind: kind, Limit: journal.AuditPageSize}
		err := journal.ScanAudit(ctx, im.source, journal.AuditQuery{Kind: kind}, func(page []journal.AuditRecord) error {
			rows, err := im.encodeAuditRows(page)
			if err != nil {
				return err
			}
			if _, err := im.tx.Exec(ctx, `insert into audit select * from json_populate_recordset(null::audit, $1)`, rows); err != nil {
				return err
			}
			stored, _, err := im.listAudit(ctx, im.tx, copied)
			if err != nil || len(page) == 0 {
				return err
			}
			expected, _ := json.Marshal(page)
			if actual, _ := json.Marshal(stored); !bytes.Equal(actual, expected) {
				return fmt.Errorf("audit records from %s: %w", page[0].ID, errCopyMismatch)
			}
			last := page[len(page)-1]
			copied.Cursor = encodeCursor(last.Created.UnixMicro(), last.ID)
			im.summary.AuditRecords += len(page)
			return nil
		})
		if err != nil {
			return err
		}
	}
	_, err := im.tx.Exec(ctx, `analyze audit`)
	for done := false; !done && err == nil; {
		done, err = im.compactRunBatch(ctx, im.tx)
	}
	return err
}

func (im *importer) copyItems(ctx context.Context) error {
	return im.source.ForEachItem(func(kind journal.Digest, key string, item journal.Item) error {
		switch kind {
		case journal.BudgetAccountKind:
			return im.copyBudgetAccount(ctx, key, item)
		case journal.QuotaAccountKind:
			return im.copyQuotaAccount(ctx, key, item)
		}
		ref := im.newItemRef(kind[:], key)
		if err := im.writeItem(ctx, im.tx, ref, key, &item); err != nil {
			return err
		}
		im.summary.Items++
		copied, err := im.readItem(ctx, im.tx, ref) // nil if it has just expired
		if copied != nil && (!bytes.Equal(copied.Value, item.Value) || !copied.Expires.Equal(item.Expires)) {
			return fmt.Errorf("verify a vault item: %w", errCopyMismatch)
		}
		return err
	})
}

func (im *importer) copyQuotaAccount(ctx context.Context, name string, item journal.Item) error {
	var account journal.QuotaAccount
	if err := json.Unmarshal(item.Value, &account); err != nil {
		return err
	}
	_, err := im.tx.Exec(ctx, `insert into quotas values ($1, $2::text::numeric, $3, $4, $5)`,
		im.hashName("quota", name), account.Total.String(), account.Since, account.LastCharge, item.Expires)
	if err != nil {
		return err
	}
	im.summary.Accounts++
	copied, err := im.readQuotaAccount(ctx, im.tx, name)
	if err == nil && copied.Total != account.Total {
		return fmt.Errorf("verify a quota account: %w", errCopyMismatch)
	}
	return err
}

func (im *importer) copyBudgetAccount(ctx context.Context, name string, item journal.Item) error {
	var spent journal.Amount
	if err := json.Unmarshal(item.Value, &spent); err != nil {
		return err
	}
	_, err := im.tx.Exec(ctx, `insert into ledger values ($1, $2, $3, $4, $5)`,
		im.hashName("account", name), spent.Runs, spent.Tokens, spent.Cost, nullIfZero(item.Expires))
	if err != nil {
		return err
	}
	im.summary.Accounts++
	copied, err := im.readSpent(ctx, im.tx, name)
	if err == nil && copied != spent {
		return fmt.Errorf("verify a budget account: %w", errCopyMismatch)
	}
	return err
}
