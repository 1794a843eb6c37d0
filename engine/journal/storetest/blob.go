package storetest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/testutil"
)

func checkBlobs(t *testing.T, s journal.Store) {
	var blobs []journal.Blob
	for _, size := range []int{0, 1, 256<<10 - 1, 256 << 10, 256<<10 + 1, 600_000} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // it never fails
		blobs = append(blobs, journal.NewBlob(data))
	}
	appendBlobs := func(conversation string, after int, blobs ...journal.Blob) error {
		head := journal.Head{ID: conversation, Status: journal.Waiting}
		if after > 0 { // a store may commit a timer by another path
			head.Due = time.Now().Add(time.Hour)
		}
		return s.Append(t.Context(), journal.Commit{Head: head, After: after, Events: [][]byte{{1}}, Blobs: blobs})
	}
	expectBlob := func(conversation string, expected journal.Blob, expectedErr error) {
		t.Helper()
		actual, err := journal.LoadBlob(t.Context(), s, conversation, expected.ID, len(expected.Data)+1)
		if !errors.Is(err, expectedErr) || err == nil && !bytes.Equal(actual, expected.Data) {
			t.Fatalf("%s, blob of %d bytes: read %d bytes and error %v, expected error %v", conversation, len(expected.Data), len(actual), err, expectedErr)
		}
	}
	testutil.NoError(t, appendBlobs("a", 0, blobs[0], blobs[1], blobs[1]))
	testutil.NoError(t, appendBlobs("ab", 0, blobs[1]))
	if err := appendBlobs("a", 0, blobs[2]); !errors.Is(err, journal.ErrConflict) {
		t.Fatalf("error = %v, expected ErrConflict", err)
	}
	expectBlob("a", blobs[2], journal.ErrNotFound)
	testutil.NoError(t, appendBlobs("a", 1, blobs[1:]...))
	for _, blob := range blobs {
		expectBlob("a", blob, nil)
	}
	expectBlob("ab", blobs[2], journal.ErrNotFound)
	testutil.NoError(t, s.Delete(t.Context(), "a"))
	for _, blob := range blobs {
		expectBlob("a", blob, journal.ErrNotFound)
	}
	expectBlob("ab", blobs[1], nil)
}
