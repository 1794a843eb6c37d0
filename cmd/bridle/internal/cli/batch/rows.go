package batch

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/interactive"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/internal/rows"
)

const idColumn, inputColumn = "id", "input"

// rowKey identifies a row by its content, and among equal rows by its order.
type rowKey [12]byte

func (k rowKey) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

func (k *rowKey) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(k)) {
		return fmt.Errorf("%q is not the key of a row", text)
	}
	_, err := hex.Decode(k[:], text)
	return err
}

// row is the job of one row.
type row struct {
	key     rowKey
	id      json.RawMessage // nil if it has none
	line    int
	message engine.Message
	err     error // why it cannot run
}

// readRows returns the rows of b.RowsPath. An error ends the sequence.
func (b *Batch) readRows() iter.Seq2[row, error] {
	columns := []string{idColumn, inputColumn}
	for _, input := range b.Agent.Inputs {
		columns = append(columns, input.Name)
	}
	return func(yield func(row, error) bool) {
		occurrences := map[rowKey]int32{}
		for source, err := range rows.Read(b.RowsPath, columns) {
			if err != nil {
				yield(row{}, exit.Usagef("%w", err))
				return
			}
			r := b.buildRow(source, columns[2:])
			content := hashValues(b.Agent.Name, r.message.User.ID, r.message.User.Workspace, source.Values[idColumn].Text, r.message.Input.Text, r.message.Set)
			occurrences[content]++
			r.key = hashValues(content, occurrences[content])
			if !yield(r, nil) {
				return
			}
		}
	}
}

func hashValues(values ...any) rowKey {
	encoded, _ := json.Marshal(values) // they are strings, numbers and maps of strings
	sum := sha256.Sum256(encoded)
	return rowKey(sum[:len(rowKey{})])
}

// buildRow applies the values of source to b.Message. An input that is named id or input gets that column too.
func (b *Batch) buildRow(source rows.Row, inputNames []string) row {
	r := row{line: source.Line, message: b.Message, err: source.Err}
	r.message.Set = map[string]string{}
	maps.Copy(r.message.Set, b.Message.Set)
	for name, value := range source.Values {
		if name != idColumn && name != inputColumn || slices.Contains(inputNames, name) {
			r.message.Set[name] = value.Text
		}
	}
	if id, hasID := source.Values[idColumn]; id.IsJSON {
		r.id = json.RawMessage(id.Text)
	} else if hasID {
		r.id, _ = json.Marshal(id.Text)
	}
	r.message.Input.Text = source.Values[inputColumn].Text
	if !b.hasMessages && len(inputNames) > 0 {
		r.message.Input.Piped = interactive.DefaultInput
	}
	if _, err := b.Agent.ParseInputs(r.message.Set); r.err == nil {
		r.err = err
	}
	return r
}

// checkRows counts the rows, and sets b.hasMessages. It fails if the file cannot be read to its end, if no row is
// valid, or if the output has a result that must be kept and belongs to no row.
func (b *Batch) checkRows(output *outputFile) (rowCount int, err error) {
	var firstInvalid row
	validCount, orphans := 0, maps.Clone(output.previous)
	for r, err := range b.readRows() {
		if err != nil {
			return 0, err
		}
		rowCount++
		b.hasMessages = b.hasMessages || r.message.Input.Text != ""
		delete(orphans, r.key)
		if r.err == nil {
			validCount++
		} else if firstInvalid.err == nil {
			firstInvalid = r
		}
	}
	if validCount == 0 && rowCount > 0 {
		return 0, exit.Usagef("%s: no row is valid. Each column other than id and input must be one of the agent's inputs\nline %d: %w", b.RowsPath, firstInvalid.line, firstInvalid.err)
	}
	for _, span := range slices.SortedFunc(maps.Values(orphans), compareSpans) {
		if orphan, err := output.readResult(span); err != nil {
			return 0, err
		} else if !orphan.canRunAgain() {
			return 0, exit.Usagef("%s has the result of %s, whose row is not in %s: the row, the agent's name or the user has changed\n"+
				"Delete that line to run the changed row, or name another --output to run every row again", b.OutputPath, orphan.Run, b.RowsPath)
		}
	}
	return rowCount, nil
}
