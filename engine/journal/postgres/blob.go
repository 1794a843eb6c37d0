package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/bridle/bridle/engine/journal"
)

// blobColumns are rows of the table blobs, as one array for each column.
type blobColumns struct {
	names     [][]byte
	positions []int
	records   [][]byte
}

func buildChunkAssociatedData(name []byte, position int) []byte {
	return fmt.Appendf(nil, "blob %x %d", name, position)
}

func (s *Store) encryptBlobs(conversation string, blobs ...journal.Blob) (columns blobColumns) {
	cipher := s.ring.NewCipher(conversation)
	for _, blob := range blobs {
		name := s.ring.HashBlobID(conversation, blob.ID)
		for position, chunk := range blob.SplitChunks() {
			columns.names, columns.positions = append(columns.names, name[:]), append(columns.positions, position)
			columns.records = append(columns.records, cipher.Encrypt(nil, buildChunkAssociatedData(name[:], position), chunk))
		}
	}
	return columns
}

// buildAppendStatement returns appendSQL with args. If c has blobs, the same statement inserts them unless the append conflicts.
func (s *Store) buildAppendStatement(c journal.Commit, args []any) (sql string, allArgs []any) {
	if len(c.Blobs) == 0 {
		return appendSQL, args
	}
	columns := s.encryptBlobs(c.Head.ID, c.Blobs...)
	sql = fmt.Sprintf(`with appended (stored) as materialized (%s), inserted as (
		insert into blobs select $1, chunks.* from appended, unnest($%d::bytea[], $%d::integer[], $%d::bytea[]) as chunks
		where stored on conflict do nothing
	) select stored from appended`, appendSQL, len(args)+1, len(args)+2, len(args)+3)
	return sql, append(args, columns.names, columns.positions, columns.records)
}

// ReadBlob implements journal.BlobReader.
func (s *Store) ReadBlob(ctx context.Context, conversation, id string) iter.Seq2[[]byte, error] {
	return journal.IterateBlob(func(position int) (chunk []byte, err error) {
		err = s.runWithRetry(ctx, func(ctx context.Context) (err error) {
			chunk, err = s.readChunk(ctx, s.pool, conversation, id, position)
			return err
		})
		return chunk, err
	})
}

func (s *Store) readChunk(ctx context.Context, db querier, conversation, id string, position int) ([]byte, error) {
	if !isValidText(conversation) {
		return nil, journal.ErrNotFound
	}
	var record []byte
	name := s.ring.HashBlobID(conversation, id)
	err := db.QueryRow(ctx, `select record from blobs where conversation = $1 and name = $2 and position = $3`, conversation, name[:], position).Scan(&record)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, journal.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	chunk, err := s.ring.NewCipher(conversation).Decrypt(buildChunkAssociatedData(name[:], position), record)
	if err != nil {
		return nil, journal.WrapDamageError(conversation, "an attachment", err)
	}
	return chunk, nil
}

// copyBlobs copies the blobs of a conversation one at a time, and reads each back.
func (im *importer) copyBlobs(ctx context.Context, conversation string) error {
	manifests, err := im.source.ListBlobs(conversation)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		blob := journal.Blob{ID: manifest.ID}
		if blob.Data, err = journal.LoadBlob(ctx, im.source, conversation, blob.ID, manifest.Size); err != nil {
			return err
		}
		columns := im.encryptBlobs(conversation, blob)
		_, err := im.tx.Exec(ctx, `insert into blobs select $1, * from unnest($2::bytea[], $3::integer[], $4::bytea[])`,
			conversation, columns.names, columns.positions, columns.records)
		if err != nil {
			return err
		}
		for position, expected := range blob.SplitChunks() {
			if actual, err := im.readChunk(ctx, im.tx, conversation, blob.ID, position); err != nil {
				return err
			} else if !bytes.Equal(actual, expected) {
				return fmt.Errorf("an attachment of %s: %w", conversation, errCopyMismatch)
			}
		}
	}
	return nil
}
