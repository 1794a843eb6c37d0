package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"iter"

	"go.etcd.io/bbolt"

	"github.com/bridle/bridle/engine/journal"
)

const chunkIndexSize = 4

func (s *Store) buildChunkKey(conversation, id string, index int) []byte {
	name := s.ring.HashBlobID(conversation, id)
	return binary.BigEndian.AppendUint32(append(buildJournalPrefix(conversation), name[:]...), uint32(index))
}

// encryptBlobs returns the mutations that store each blob of c, its manifest first.
func (s *Store) encryptBlobs(c journal.Commit) (blobs [][]mutation) {
	for _, blob := range c.Blobs {
		var batch writeBatch
		cipher := s.ring.NewCipher(c.Head.ID)
		for index, chunk := range blob.SplitChunks() {
			key := s.buildChunkKey(c.Head.ID, blob.ID, index)
			batch.putKey(blobBucket, key, cipher.Encrypt(nil, key, chunk))
		}
		blobs = append(blobs, batch.mutations)
	}
	return blobs
}

// addNewBlobs adds the results of encryptBlobs that are not stored yet.
func (batch *writeBatch) addNewBlobs(blobs [][]mutation) {
	for _, chunks := range blobs {
		if batch.tx.Bucket([]byte(blobBucket)).Get(chunks[0].key) == nil {
			batch.mutations = append(batch.mutations, chunks...)
		}
	}
}

// ReadBlob implements journal.BlobReader.
func (s *Store) ReadBlob(_ context.Context, conversation, id string) iter.Seq2[[]byte, error] {
	cipher := s.ring.NewCipher(conversation)
	return journal.IterateBlob(func(index int) (chunk []byte, err error) {
		key := s.buildChunkKey(conversation, id, index)
		err = s.runReadOnly(func(tx *bbolt.Tx) (err error) {
			record := tx.Bucket([]byte(blobBucket)).Get(key)
			if record == nil {
				return journal.ErrNotFound
			}
			if chunk, err = cipher.Decrypt(key, record); err != nil {
				return journal.WrapDamageError(conversation, "an attachment", err)
			}
			return nil
		})
		return chunk, err
	})
}

// iteratePrefix yields the keys of bucket that begin with prefix, and their values.
func iteratePrefix(tx *bbolt.Tx, bucket string, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		cursor := tx.Bucket([]byte(bucket)).Cursor()
		key, value := cursor.Seek(prefix)
		for bytes.HasPrefix(key, prefix) && yield(key, value) {
			key, value = cursor.Next()
		}
	}
}

// ListBlobs returns the manifests of a conversation's blobs.
func (s *Store) ListBlobs(conversation string) (manifests []journal.BlobManifest, err error) {
	cipher := s.ring.NewCipher(conversation)
	err = s.runReadOnly(func(tx *bbolt.Tx) error {
		for key, record := range iteratePrefix(tx, blobBucket, buildJournalPrefix(conversation)) {
			if !bytes.HasSuffix(key, make([]byte, chunkIndexSize)) {
				continue
			}
			var manifest journal.BlobManifest
			plaintext, err := cipher.Decrypt(key, record)
			if err == nil {
				err = json.Unmarshal(plaintext, &manifest)
			}
			if err != nil {
				return journal.WrapDamageError(conversation, "an attachment", err)
			}
			manifests = append(manifests, manifest)
		}
		return nil
	})
	return manifests, err
}

// verifyBlobs decrypts every blob of a conversation.
func (s *Store) verifyBlobs(ctx context.Context, conversation string) error {
	manifests, err := s.ListBlobs(conversation)
	for _, manifest := range manifests {
		for _, err := range s.ReadBlob(ctx, conversation, manifest.ID) {
			if err != nil {
				return err
			}
		}
	}
	return err
}
