package knowledge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/document"
	"github.com/bridle/bridle/internal/textsearch"
)

const (
	// The interval between scans is scanIntervalFactor times a scan's duration, within these limits.
	minScanInterval, maxScanInterval = time.Second, 15 * time.Second
	scanIntervalFactor               = 50

	// timestampResolution is that of the coarsest file systems. A file that is newer than
	// this could change again and keep its stamp.
	timestampResolution = 2 * time.Second
	saveInterval        = time.Second // an interrupted build loses no more than this
)

// indexedDocument is one version of a file. It is immutable once a snapshot has it.
type indexedDocument struct {
	Name     string     `json:"name"`
	Stamp    string     `json:"stamp"` // "" if the content must be compared
	Hash     string     `json:"hash"`  // of the content; "" if Error may be transient
	Error    string     `json:"error,omitempty"`
	Title    string     `json:"title"`
	Passages []*passage `json:"passages"`
}

type passage struct {
	Heading   string `json:"heading,omitempty"`
	Page      int    `json:"page,omitempty"`
	Text      string `json:"text"`
	TermCount int    `json:"term_count"`

	terms []textsearch.Term
}

// passageRef is the passage at offset in a document.
type passageRef struct {
	*indexedDocument
	offset int
}

// snapshot is the index at one time. Only the vectors in its slots change.
type snapshot struct {
	files     map[string]sourceFile       // by name
	documents map[string]*indexedDocument // by name, unreadable ones included
	warnings  []string

	passages    []passageRef      // ordered by name and offset
	lexical     *textsearch.Index // of passages
	vectorSlots []*vectorSlot     // of passages; nil without an embedding model
}

// isStale reports whether the file of the document with this name has changed since the snapshot.
func (s *snapshot) isStale(name string) bool {
	file := s.files[name]
	info, err := os.Lstat(filepath.Join(file.root, file.subpath))
	return err != nil || formatStamp(info) != s.documents[name].Stamp
}

// runIndexer keeps s.current up to date until ctx ends.
func (s *source) runIndexer(ctx context.Context) {
	if s.opts.DataDir != "" {
		identity := sha256.Sum256([]byte(s.spec.Knowledge.AgentPath + "\x00" + s.spec.Name))
		path, err := filepath.Abs(filepath.Join(s.opts.DataDir, "knowledge", fmt.Sprintf("%.12x.db", identity)))
		if err == nil {
			s.store, err = openStore(ctx, path)
		}
		s.reportStoreError(ctx, err)
	}
	for {
		start := time.Now()
		scanNumber := s.startedScanCount.Add(1)
		found := scanPaths(s.spec.Knowledge.Paths)
		interval := min(max(scanIntervalFactor*time.Since(start), minScanInterval), maxScanInterval)
		s.updateSnapshot(ctx, found)
		if ctx.Err() != nil {
			return
		}
		s.finishedScanCount.Store(scanNumber)
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		case <-s.scanRequests:
		}
	}
}

// refreshSnapshot returns the result of a scan that starts after it is called.
func (s *source) refreshSnapshot(ctx context.Context, call tool.Call) (*snapshot, error) {
	startedCount := s.startedScanCount.Load()
	sendSignal(s.scanRequests)
	if err := s.indexingProgress.waitUntil(ctx, call, func() bool { return s.finishedScanCount.Load() > startedCount }); err != nil {
		return nil, &tool.Failure{Delivery: tool.NotSent, Permanent: true, Err: fmt.Errorf("the documents are still being indexed: %w", err)}
	}
	return s.current.Load(), nil
}

// updateSnapshot replaces s.current with the index of found.
func (s *source) updateSnapshot(ctx context.Context, found *scan) {
	previous := s.current.Load()
	isFirst := previous == nil
	if isFirst {
		previous = &snapshot{}
	}
	next := &snapshot{files: found.files, documents: make(map[string]*indexedDocument, len(found.files)), warnings: found.warnings}
	names, hasChanged := slices.Sorted(maps.Keys(found.files)), isFirst || len(found.files) != len(previous.files)
	var analyzer textsearch.Analyzer
	var unsaved []*indexedDocument
	parsedCount, savedAt := 0, time.Now()
	for i, name := range names {
		file, known := found.files[name], previous.documents[name]
		d := known
		if d == nil || d.Stamp != formatStamp(file.info) {
			s.reportProgress(&s.indexingProgress, tool.Progress{Done: float64(i), Total: float64(len(names)), Message: "Indexing documents"})
			stored := s.store.loadDocument(ctx, name)
			d = readDocument(ctx, file, &analyzer, stored, known)
			if ctx.Err() != nil {
				return
			}
			if stored == nil && d.Hash != "" || stored != nil && (stored.Stamp != d.Stamp || stored.Hash != d.Hash) {
				unsaved = append(unsaved, d)
			}
			isNewContent := known == nil || known.Hash != d.Hash
			if isNewContent && (stored == nil || stored.Hash != d.Hash) {
				parsedCount++
			}
			hasChanged = hasChanged || isNewContent
		}
		next.documents[name] = d
		if d.Error != "" {
			next.warnings = append(next.warnings, formatSkipWarning(name, d.Error))
		} else if pages := d.listImagePages(); len(pages) > 0 {
			next.warnings = append(next.warnings, fmt.Sprintf("%s has pages with no text, which are not indexed: %s. If they are scanned, run OCR on the file", name, clip.Truncate(strings.Join(pages, ", "), 200)))
		}
		if i == len(names)-1 || len(unsaved) > 0 && time.Since(savedAt) > saveInterval {
			s.reportStoreError(ctx, s.store.saveDocuments(ctx, unsaved))
			unsaved, savedAt = nil, time.Now()
		}
	}
	next.passages, next.lexical, next.vectorSlots = previous.passages, previous.lexical, previous.vectorSlots
	if hasChanged {
		next.indexPassages(names)
		if s.opts.Embedder != nil {
			next.vectorSlots = s.assignVectorSlots(ctx, next.passages, previous.vectorSlots)
		}
		if !found.isIncomplete { // a volume that is not mounted yet must not cost the vectors
			s.reportStoreError(ctx, s.store.deleteUnusedRows(ctx, next))
		}
		s.opts.Logger.Info("the documents are indexed", "documents", len(names), "parsed", parsedCount, "passages", len(next.passages))
	}
	if !slices.Equal(next.warnings, previous.warnings) {
		for _, warning := range next.warnings {
			if !slices.Contains(previous.warnings, warning) {
				s.opts.Warn(warning)
			}
		}
	}
	s.current.Store(next)
	s.indexingProgress.latest.Store(nil)
	if hasChanged {
		sendSignal(s.embedding.wakeups)
	}
}

func (d *indexedDocument) listImagePages() (pages []string) {
	for _, p := range d.Passages {
		if p.Text == document.ImagePageText {
			pages = append(pages, strconv.Itoa(p.Page))
		}
	}
	return pages
}

// indexPassages sets s.passages and s.lexical from the documents with these names.
func (s *snapshot) indexPassages(names []string) {
	var terms [][]textsearch.Term
	s.passages = nil
	for _, name := range names {
		d := s.documents[name]
		for offset, p := range d.Passages {
			s.passages, terms = append(s.passages, passageRef{d, offset}), append(terms, p.terms)
		}
	}
	s.lexical = textsearch.NewIndex(terms)
}

// readDocument returns the current version of file. It parses the file only if none of candidates, which may be nil, has its content.
func readDocument(ctx context.Context, file sourceFile, analyzer *textsearch.Analyzer, candidates ...*indexedDocument) *indexedDocument {
	stamp := formatStamp(file.info)
	candidates = slices.DeleteFunc(candidates, func(d *indexedDocument) bool { return d == nil || d.Hash == "" })
	if i := slices.IndexFunc(candidates, func(d *indexedDocument) bool { return d.Stamp == stamp }); i >= 0 {
		return candidates[i]
	}
	if time.Since(file.info.ModTime()).Abs() < timestampResolution {
		stamp = ""
	}
	data, err := file.readContent()
	if err != nil {
		return &indexedDocument{Name: file.name, Error: err.Error()}
	}
	d := &indexedDocument{Name: file.name, Stamp: stamp, Hash: fmt.Sprintf("%x", sha256.Sum256(data))}
	if i := slices.IndexFunc(candidates, func(candidate *indexedDocument) bool { return candidate.Hash == d.Hash }); i >= 0 {
		d.Error, d.Title, d.Passages = candidates[i].Error, candidates[i].Title, candidates[i].Passages
		return d
	}
	parsed, err := document.Parse(ctx, file.name, data)
	if err != nil {
		d.Error = err.Error()
		if errors.Is(err, context.DeadlineExceeded) {
			d.Hash = ""
		}
		return d
	}
	d.Title = parsed.Title
	for _, p := range parsed.Passages {
		heading := p.JoinHeadings()
		terms := analyzer.ExtractTerms(d.Title, d.Title, heading, strings.TrimPrefix(p.Text, document.ImagePageText)) // the title has twice the weight
		d.Passages = append(d.Passages, &passage{Heading: heading, Page: p.Page, Text: p.Text, TermCount: len(terms), terms: terms})
	}
	return d
}

func (s *source) reportStoreError(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.opts.Warn(fmt.Sprintf("the index cannot be saved, so the next start will build it again: %v", err))
	}
}
