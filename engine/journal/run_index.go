package journal

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"
)

// RunIndexStore stores the run index: a RunSummary of each AuditRecord of kind
// AuditRun, packed into segments, so that a report decrypts a few hundred records
// for 100,000 runs. A write of an audit record only adds its key to a list of
// changes, in the same transaction. Compaction moves changes into segments.
type RunIndexStore interface {
	// ReadRunIndex reads a snapshot. It returns up to maxChanges changes (0: all), and calls visit with those
	// and each segment that has a run updated at or after since, the newest first. A store that retries
	// starts again, with another snapshot. It fails with ErrDamaged if a segment is damaged.
	ReadRunIndex(ctx context.Context, since time.Time, maxChanges int, visit RunSegmentVisitor) ([]RunChange, error)

	// CompactRunIndex moves all changes into segments, which removes deleted runs from
	// them. A store also does this in the background, after every RunCompactionInterval commits.
	CompactRunIndex(ctx context.Context) error

	// ResetRunIndex deletes all segments, and lists every run as changed.
	ResetRunIndex(ctx context.Context) error
}

// RunSegmentVisitor must not use the store. segment is valid until it returns, since
// allocating the whole index costs more than decoding it; see RunSegment.Clone.
type RunSegmentVisitor func(changes []RunChange, segment RunSegment)

// Parameters of compaction.
const (
	RunCompactionInterval  = 256  // commits
	RunCompactionBatchSize = 2048 // changes in one transaction

	runsPerSegment = 512
)

// RunIndex is the part of the run index that one compaction rewrites.
type RunIndex struct {
	Segments []RunSegment // by Start, ascending
	Changes  []RunChange  // each overrides the same run in Segments
}

// RunChange is the current state of a run whose audit record changed after the last compaction.
type RunChange struct {
	RunSummary
	IsDeleted bool // only ID and Created are set
}

// ScanRuns calls visit once for each run that was updated at or after since, and possibly for others, in no particular
// order. visit must not use the store, and run is valid until it returns; see RunSummary.Clone.
// ScanRuns compacts a backlog, which short-lived processes leave, and rebuilds the index if that is damaged.
func ScanRuns(ctx context.Context, store RunIndexStore, since time.Time, visit func(run *RunSummary)) error {
	const backlogSize = 2 * RunCompactionInterval
	var decoder runDecoder
	end := int64(math.MaxInt64) // the runs created from end on have been visited, so a second read skips them
	visitSegment := func(changes []RunChange, segment RunSegment) {
		decoder.visitRuns(changes, segment, end, visit)
		end = min(end, segment.Start)
	}
	changes, err := store.ReadRunIndex(ctx, since, backlogSize, func(changes []RunChange, segment RunSegment) {
		if len(changes) < backlogSize {
			visitSegment(changes, segment)
		}
	})
	isDamaged := errors.Is(err, ErrDamaged)
	if isDamaged {
		err = store.ResetRunIndex(ctx)
	}
	if err == nil && (isDamaged || len(changes) >= backlogSize) {
		_ = CompactRunIndex(ctx, store) // if the store cannot be written to, the read is slow but correct
		changes, err = store.ReadRunIndex(ctx, since, 0, visitSegment)
	}
	if err == nil {
		visitSegment(changes, initialSegment)
	}
	return err
}

// initialSegment is empty, and covers the time before all stored segments.
var initialSegment = RunSegment{Start: math.MinInt64}

// CompactRunIndex calls store.CompactRunIndex, and rebuilds the index if that is damaged.
func CompactRunIndex(ctx context.Context, store RunIndexStore) error {
	if err := store.CompactRunIndex(ctx); !errors.Is(err, ErrDamaged) {
		return err
	}
	if err := store.ResetRunIndex(ctx); err != nil {
		return err
	}
	return store.CompactRunIndex(ctx)
}

// visitRuns visits the runs of changes and segment that were created from segment.Start until end.
func (d *runDecoder) visitRuns(changes []RunChange, segment RunSegment, end int64, visit func(*RunSummary)) {
	changedIDs := map[int64][]string{} // by Created
	for i := range changes {
		if change := &changes[i]; segment.Start <= change.Created && change.Created < end {
			changedIDs[change.Created] = append(changedIDs[change.Created], change.ID)
			if !change.IsDeleted {
				visit(&change.RunSummary)
			}
		}
	}
	d.decodeSegment(segment, func(run *RunSummary) {
		if run.Created < end && !slices.Contains(changedIDs[run.Created], run.ID) {
			visit(run)
		}
	})
}

// MergeChanges returns the segments that replace index.Segments. For each change, those must include
// the store's last segment whose Start is not after the change's Created, if there is one.
func (index RunIndex) MergeChanges() (merged []RunSegment) {
	var decoder runDecoder
	segments := append([]RunSegment{initialSegment}, index.Segments...)
	for i, segment := range segments {
		end := int64(math.MaxInt64)
		if i+1 < len(segments) {
			end = segments[i+1].Start
		}
		var runs []*RunSummary
		decoder.visitRuns(index.Changes, segment, end, func(run *RunSummary) { runs = append(runs, run.Clone()) })
		slices.SortFunc(runs, func(a, b *RunSummary) int { return cmp.Compare(a.Created, b.Created) })
		for len(runs) > 0 {
			count := len(runs)
			if count > runsPerSegment*3/2 {
				count = runsPerSegment
			}
			for count < len(runs) && runs[count].Created == runs[count-1].Created { // Created must determine the segment
				count++
			}
			merged, runs = append(merged, newRunSegment(runs[:count])), runs[count:]
		}
	}
	return merged
}
