package journal

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// runSegmentFormat is the first byte of a segment. Increment it when encodeRun
// changes: a segment of another format counts as damaged, so the index is rebuilt.
const runSegmentFormat = 3

// RunSegmentSubject is the subject of the Cipher that encrypts segments.
const RunSegmentSubject = "\x00runs"

// RunSegment holds the summaries of the runs that were created from Start until the next segment's Start.
type RunSegment struct {
	Start, Updated int64 // the least Created and the greatest Updated of its runs

	// data is runSegmentFormat, the lengths of a text stream and a cost stream, those streams, and a
	// stream of varints. They hold a table of the distinct names, and then the runs, the newest first.
	// It is binary, since decoding JSON takes about 100 times as long.
	data []byte
}

// newRunSegment encodes runs, which are sorted by Created.
func newRunSegment(runs []*RunSummary) RunSegment {
	segment := RunSegment{Start: runs[0].Created, Updated: runs[0].Updated}
	header, body := runEncoder{}, runEncoder{nameIndexes: map[string]int{}}
	for _, run := range slices.Backward(runs) {
		body.encodeRun(run)
		segment.Updated = max(segment.Updated, run.Updated)
	}
	header.addInts(len(body.names))
	for _, name := range body.names {
		header.addText(name)
	}
	prefix := binary.BigEndian.AppendUint32([]byte{runSegmentFormat}, uint32(len(header.text)+len(body.text)))
	prefix = binary.BigEndian.AppendUint32(prefix, uint32(len(body.costs)))
	segment.data = slices.Concat(prefix, header.text, body.text, body.costs, header.varints, body.varints)
	return segment
}

// Clone returns a deep copy.
func (s RunSegment) Clone() RunSegment {
	s.data = slices.Clone(s.data)
	return s
}

// Encrypt appends the stored form of the segment's runs to dst. associatedData must determine Start and Updated.
func (s RunSegment) Encrypt(cipher *Cipher, dst, associatedData []byte) []byte {
	return cipher.Encrypt(dst, associatedData, s.data)
}

// Decrypt reverses Encrypt, or fails with ErrDamaged. It overwrites the memory of the previous content of s.
func (s *RunSegment) Decrypt(cipher *Cipher, associatedData, record []byte) (err error) {
	if s.data, err = cipher.appendDecrypted(s.data[:0], associatedData, record); err != nil || len(s.data) == 0 || s.data[0] != runSegmentFormat {
		return fmt.Errorf("a segment of the run index: %w", ErrDamaged)
	}
	return nil
}

type runEncoder struct {
	text, costs, varints []byte
	names                []string
	nameIndexes          map[string]int
	created              int64 // of the previous run
}

// The bits of a run's and a RunSpend's flags.
const (
	isDamagedFlag = 1 << iota
	isUnresolvedFlag
	isEstimatedFlag
	hasCostFlag
)

func selectFlag(isSet bool, flag int) int {
	if isSet {
		return flag
	}
	return 0
}

// encodeRun is the inverse of runDecoder.decodeRun.
func (e *runEncoder) encodeRun(r *RunSummary) {
	e.addInt64s(r.Created-e.created, r.Updated-r.Created)
	e.created = r.Created
	e.addText(r.ID)
	e.addText(r.Root)
	e.addNames(r.Agent, r.AgentVersion, r.Model, r.Variant, r.User, r.UserName, r.Workspace, string(r.Status), string(r.Rating), r.ErrorCode)
	e.addInts(r.UnknownWrites, r.Delegations, r.FirstTextMillis, r.DurationMillis, selectFlag(r.IsDamaged, isDamagedFlag)|selectFlag(r.IsUnresolved, isUnresolvedFlag))
	if r.IsUnresolved {
		e.addInt64s(r.UnresolvedSince - r.Created)
	}
	e.addInts(len(r.Spending), len(r.Denials), len(r.ToolErrors), len(r.Approvals))
	for _, spend := range r.Spending {
		e.addInt64s(spend.At - r.Created)
		e.addNames(spend.Model)
		e.addInts(spend.InputTokens, spend.OutputTokens, selectFlag(spend.Estimated, isEstimatedFlag)|selectFlag(spend.Cost != 0, hasCostFlag))
		if spend.Cost != 0 {
			e.costs = binary.LittleEndian.AppendUint64(e.costs, math.Float64bits(spend.Cost))
		}
	}
	for _, count := range slices.Concat(r.Denials, r.ToolErrors) {
		e.addNames(count.Name)
		e.addInts(count.Count)
	}
	for _, approval := range r.Approvals {
		e.addNames(string(approval.State))
		e.addInts(approval.WaitMillis)
	}
}

func (e *runEncoder) addInt64s(values ...int64) {
	for _, value := range values {
		e.varints = binary.AppendVarint(e.varints, value)
	}
}

func (e *runEncoder) addInts(values ...int) {
	for _, value := range values {
		e.addInt64s(int64(value))
	}
}

func (e *runEncoder) addText(text string) {
	e.addInts(len(text))
	e.text = append(e.text, text...)
}

func (e *runEncoder) addNames(names ...string) {
	for _, name := range names {
		index, exists := e.nameIndexes[name]
		if !exists {
			index = len(e.names)
			e.nameIndexes[name], e.names = index, append(e.names, name)
		}
		e.addInts(index)
	}
}

// runDecoder decodes segments, which are authenticated and so not validated. It reuses its buffers.
type runDecoder struct {
	run                    RunSummary
	text                   string // a copy, so the strings of run outlive the segment
	costs                  []byte
	textOffset, costOffset int
	numbers                []int64
	names                  []string
}

// decodeSegment calls visit with d.run for each run.
func (d *runDecoder) decodeSegment(segment RunSegment, visit func(*RunSummary)) {
	if len(segment.data) == 0 {
		return
	}
	textSize, costSize, streams := binary.BigEndian.Uint32(segment.data[1:]), binary.BigEndian.Uint32(segment.data[5:]), segment.data[9:]
	d.text, d.costs, d.numbers = string(streams[:textSize]), streams[textSize:][:costSize], decodeVarints(d.numbers, streams[textSize+costSize:])
	d.textOffset, d.costOffset = 0, 0
	d.names, d.run.Created = resizeSlice(d.names, d.numbers[0]), 0
	for i := range d.names {
		d.names[i] = d.readText(d.numbers[1+i])
	}
	for numbers := d.numbers[1+len(d.names):]; len(numbers) > 0; {
		numbers = d.decodeRun(numbers)
		visit(&d.run)
	}
}

// decodeRun sets d.run from the start of n, and returns the rest.
func (d *runDecoder) decodeRun(n []int64) []int64 {
	r, names := &d.run, d.names
	r.Created += n[0]
	r.Updated, r.ID, r.Root = r.Created+n[1], d.readText(n[2]), d.readText(n[3])
	r.Agent, r.AgentVersion, r.Model, r.Variant = names[n[4]], names[n[5]], names[n[6]], names[n[7]]
	r.User, r.UserName, r.Workspace = names[n[8]], names[n[9]], names[n[10]]
	r.Status, r.Rating, r.ErrorCode = Status(names[n[11]]), Rating(names[n[12]]), names[n[13]]
	r.UnknownWrites, r.Delegations, r.FirstTextMillis, r.DurationMillis = int(n[14]), int(n[15]), int(n[16]), int(n[17])
	r.IsDamaged, r.IsUnresolved, r.UnresolvedSince, n = n[18]&isDamagedFlag != 0, n[18]&isUnresolvedFlag != 0, 0, n[19:]
	if r.IsUnresolved {
		r.UnresolvedSince, n = r.Created+n[0], n[1:]
	}
	r.Spending, r.Denials = resizeSlice(r.Spending, n[0]), resizeSlice(r.Denials, n[1])
	r.ToolErrors, r.Approvals, n = resizeSlice(r.ToolErrors, n[2]), resizeSlice(r.Approvals, n[3]), n[4:]
	for i := range r.Spending {
		var cost float64
		if n[4]&hasCostFlag != 0 {
			cost, d.costOffset = math.Float64frombits(binary.LittleEndian.Uint64(d.costs[d.costOffset:])), d.costOffset+8
		}
		r.Spending[i], n = RunSpend{r.Created + n[0], names[n[1]], int(n[2]), int(n[3]), cost, n[4]&isEstimatedFlag != 0}, n[5:]
	}
	for i := range r.Denials {
		r.Denials[i], n = NameCount{names[n[0]], int(n[1])}, n[2:]
	}
	for i := range r.ToolErrors {
		r.ToolErrors[i], n = NameCount{names[n[0]], int(n[1])}, n[2:]
	}
	for i := range r.Approvals {
		r.Approvals[i], n = RunApproval{ApprovalState(names[n[0]]), int(n[1])}, n[2:]
	}
	return n
}

func (d *runDecoder) readText(length int64) string {
	text := d.text[d.textOffset:][:length]
	d.textOffset += len(text)
	return text
}

func resizeSlice[T any](items []T, length int64) []T {
	if int(length) > cap(items) {
		return make([]T, length, 2*length)
	}
	return items[:length]
}

// decodeVarints is binary.Varint for all of data. It reuses buffer, and its loop has no
// branch that depends on a byte, since the lengths of varints are unpredictable.
func decodeVarints(buffer []int64, data []byte) []int64 {
	values := resizeSlice(buffer, int64(len(data)))
	var count int
	var zigzag, shift uint64
	for _, b := range data {
		continuationMask := uint64(int8(b) >> 7) // all ones, or 0 in a value's last byte
		zigzag |= uint64(b&0x7f) << (shift & 63)
		values[count] = int64(zigzag>>1) ^ -int64(zigzag&1)
		count += 1 - int(b>>7)
		zigzag, shift = zigzag&continuationMask, (shift+7)&continuationMask
	}
	return values[:count]
}
