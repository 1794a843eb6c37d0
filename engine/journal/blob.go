package journal

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// blobChunkBytes is the size of the chunks that a store encrypts and reads one at a time.
const blobChunkBytes = 256 << 10

// Blob is content that events refer to by ID, such as an attached file. It
// is stored once for each conversation, and is deleted with it.
type Blob struct {
	ID   string // derives from Data; see NewBlob
	Data []byte
}

// NewBlob returns data with its ID.
func NewBlob(data []byte) Blob { return Blob{fmt.Sprintf("%x", sha256.Sum256(data)), data} }

// BlobReader reads what Commit.Blobs has stored.
type BlobReader interface {
	// ReadBlob yields the content of a blob in chunks, and holds no lock between
	// them. It ends after yielding an error, such as ErrNotFound or ErrDamaged.
	ReadBlob(ctx context.Context, conversation, id string) iter.Seq2[[]byte, error]
}

// LoadBlob returns the first size bytes of a blob, or all of a shorter one.
func LoadBlob(ctx context.Context, reader BlobReader, conversation, id string, size int) ([]byte, error) {
	data := make([]byte, 0, size)
	for chunk, err := range reader.ReadBlob(ctx, conversation, id) {
		if err != nil {
			return nil, err
		}
		data = append(data, chunk[:min(len(chunk), size-len(data))]...)
		if len(data) == size {
			break
		}
	}
	return data, nil
}

// BlobManifest is the JSON of a blob's first chunk.
type BlobManifest struct {
	ID   string `json:"id"`
	Size int    `json:"size"`
}

// SplitChunks returns the chunks that a store keeps of b: its BlobManifest, and then its content.
func (b Blob) SplitChunks() [][]byte {
	manifest, _ := json.Marshal(BlobManifest{b.ID, len(b.Data)}) // a string and a number
	return slices.AppendSeq([][]byte{manifest}, slices.Chunk(b.Data, blobChunkBytes))
}

// IterateBlob implements BlobReader.ReadBlob. readChunk returns an element of Blob.SplitChunks, or ErrNotFound.
func IterateBlob(readChunk func(index int) ([]byte, error)) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var manifest BlobManifest
		chunk, err := readChunk(0)
		if err == nil {
			err = json.Unmarshal(chunk, &manifest)
		}
		for index, offset := 1, 0; err == nil && offset < manifest.Size; index, offset = index+1, offset+len(chunk) {
			chunk, err = readChunk(index)
			if errors.Is(err, ErrNotFound) {
				err = fmt.Errorf("%w: chunk %d of a blob is missing", ErrDamaged, index)
			}
			if err == nil && !yield(chunk, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// HashBlobID returns the name under which a store keeps a blob. It reveals
// neither the hash of the content nor that two conversations have the same.
func (r *Keyring) HashBlobID(conversation, id string) Digest { return r.Hash("blob "+conversation, id) }
