package bolt

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
)

// formatVersion identifies the layout below. Every later release must open it,
// so a change needs a new version and a migration.
const formatVersion = 2

// The files of a data directory.
const (
	dataFile      = "bridle.db"
	keyFile       = "bridle.key"
	lockDirectory = "locks"

	nextKeyFile = "bridle.key.next" // during Rekey
	tempPattern = "draft-*"         // during a backup or restore
)

// The buckets. Numbers are big-endian, so that keys sort by them.
const (
	// "version" -> decimal digits
	// "keyring" -> the wrapped journal.Keyring
	// "backfill" -> during the upgrade from format 1, the last key of recentBucket that was processed
	metaBucket = "meta"

	// conversation, 0, position     -> encrypted event
	// conversation, 0, headPosition -> summary, encrypted JSON of journal.Head
	// The head follows the last event, so that a commit finds both in one page.
	journalBucket = "journal"

	// scope, timestamp of the last update, conversation -> nothing
	recentBucket     = "recent"
	unfinishedBucket = "unfinished"

	// digest of kind, digest of key -> timestamp of expiry, encrypted (length of key, key, value)
	// Accounts are items too: see journal.BudgetAccountKind and journal.QuotaAccountKind.
	itemBucket = "items"

	// timestamp of expiry, key in itemBucket -> nothing
	expiryBucket = "expiry"

	// Since format 2.
	// kind, timestamp of creation, id -> auditHeader, encrypted JSON of journal.AuditRecord
	auditBucket = "audit"

	// 'u', digest of user, key in auditBucket      -> nothing
	// 's', digest of status, key in auditBucket    -> nothing; see isIndexedStatus
	// 'w', digest of write key, key in auditBucket -> nothing
	// 'l', timestamp of update, key in auditBucket     -> nothing; see longLivedAge
	auditIndexBucket = "audit_index"

	// timestamp of journal.RunSegment.Start -> timestamp of Updated, encrypted journal.RunSegment
	runSegmentBucket = "run_segments"

	// key in auditBucket of a run that changed after the last compaction -> nothing
	runChangeBucket = "run_changes"

	// conversation, 0, journal.Keyring.HashBlobID, index -> encrypted element of journal.Blob.SplitChunks
	blobBucket = "blobs"
)

var buckets = []string{metaBucket, journalBucket, recentBucket, unfinishedBucket, itemBucket, expiryBucket, auditBucket, auditIndexBucket, runSegmentBucket, runChangeBucket, blobBucket}

const headPosition = math.MaxUint64

func buildJournalPrefix(conversation string) []byte {
	return append(append(make([]byte, 0, len(conversation)+9), conversation...), 0)
}

func buildJournalKey(conversation string, position uint64) []byte {
	return binary.BigEndian.AppendUint64(buildJournalPrefix(conversation), position)
}

// timestamp is a time whose bytes sort in order: seconds, then nanoseconds.
type timestamp [timestampSize]byte

const timestampSize = 12

func encodeTimestamp(t time.Time) (s timestamp) {
	binary.BigEndian.PutUint64(s[:], uint64(t.Unix())^1<<63)
	binary.BigEndian.PutUint32(s[8:], uint32(t.Nanosecond()))
	return s
}

func (s timestamp) toTime() time.Time {
	return time.Unix(int64(binary.BigEndian.Uint64(s[:])^1<<63), int64(binary.BigEndian.Uint32(s[8:]))).UTC()
}

// headSummary is the unencrypted, authenticated prefix of a head: enough to check
// a commit's position and to find the head's index entries.
type headSummary struct {
	eventCount uint64
	user       journal.Digest
	updated    timestamp
	unfinished bool
}

const headSummarySize = 8 + len(journal.Digest{}) + timestampSize + 1

func (summary headSummary) encodeBytes() []byte {
	var unfinished byte
	if summary.unfinished {
		unfinished = 1
	}
	return slices.Concat(binary.BigEndian.AppendUint64(nil, summary.eventCount), summary.user[:], summary.updated[:], []byte{unfinished})
}

func parseHeadSummary(head []byte) (summary headSummary, ok bool) {
	if len(head) < headSummarySize {
		return summary, false
	}
	return headSummary{binary.BigEndian.Uint64(head), journal.Digest(head[8:]), timestamp(head[24:]), head[headSummarySize-1] == 1}, true
}

// Each index lists a conversation in two scopes: the global one, and its user's.
func buildGlobalScope() []byte                  { return []byte{'*'} }
func buildUserScope(user journal.Digest) []byte { return append([]byte{'u'}, user[:]...) }

func getScopeSize(indexKey []byte) int {
	if indexKey[0] == 'u' {
		return 1 + len(journal.Digest{})
	}
	return 1
}

// forEachIndexEntry calls visit with each index entry of a conversation.
func (summary headSummary) forEachIndexEntry(conversation string, visit func(bucket string, key []byte)) {
	for _, scope := range [][]byte{buildGlobalScope(), buildUserScope(summary.user)} {
		key := slices.Concat(scope, summary.updated[:], []byte(conversation))
		visit(recentBucket, key)
		if summary.unfinished {
			visit(unfinishedBucket, key)
		}
	}
}
