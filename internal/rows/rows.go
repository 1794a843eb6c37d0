// Package rows streams the rows of a CSV or JSON Lines file, as spreadsheets and editors save them.
package rows

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRowBytes is the size limit of one row.
const maxRowBytes = 8 << 20

var (
	errRowTooLarge = fmt.Errorf("the row is larger than the limit of %d MiB", maxRowBytes>>20)
	errEncoding    = errors.New("the text is neither UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8")
)

// Row is one row that is not empty.
type Row struct {
	Line   int              // where it starts, from 1
	Values map[string]Value // by column, without empty cells and nulls
	Err    error            // why this row is invalid; Values then has what could be read
}

// Value is a CSV cell without its surrounding white space, or a member of a JSON object.
type Value struct {
	Text   string
	IsJSON bool // Text is the JSON of a value other than a string
}

// Read returns the rows of the file at path, whose extension selects the format. An
// error ends the sequence: it means that the rest of the file cannot be read reliably.
//
// A column that equals one of knownColumns, ignoring letter case and the difference between
// space, - and _, gets that name. A CSV header is the first row that has such a column.
func Read(path string, knownColumns []string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := readFile(path, knownColumns, func(row Row) bool { return yield(row, nil) }); err != nil {
			yield(Row{}, err)
		}
	}
}

func readFile(path string, known columnNames, yield func(Row) bool) error {
	var readRows func(*bufio.Reader, columnNames, func(Row) bool) error
	switch strings.ToLower(filepath.Ext(path)) {
	case ".csv", ".tsv":
		readRows = readCSV
	case ".jsonl", ".ndjson":
		readRows = readJSONLines
	default:
		return fmt.Errorf("%s: rows must be in a .csv, .tsv, .jsonl or .ndjson file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), headerSearchBytes)
	if err := readRows(text, known, yield); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func isText(data []byte) bool { return utf8.Valid(data) && !slices.Contains(data, 0) }

func wrapLineError(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

type columnNames []string

// resolveName returns the known column that name stands for, or else name without its surrounding white space.
func (known columnNames) resolveName(name string) string {
	name = strings.TrimSpace(name)
	if slices.Contains(known, name) {
		return name
	}
	for _, column := range known {
		if normalizeName(column) == normalizeName(name) {
			return column
		}
	}
	return name
}

func normalizeName(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(name, "-", " ")), "_"))
}
