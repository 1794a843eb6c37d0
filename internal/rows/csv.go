package rows

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// headerSearchBytes is how much of the file's start is searched for the header.
	headerSearchBytes = 64 << 10
	// noDelimiter reads a file of one column, in which spreadsheets of other locales do not quote commas.
	noDelimiter = '\x1f'
)

func readCSV(text *bufio.Reader, known columnNames, yield func(Row) bool) error {
	sample, err := text.Peek(headerSearchBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	header, err := findHeader(sample, known)
	if err != nil {
		return err
	}
	if _, err := text.Discard(header.endOffset); err != nil {
		return err
	}
	reader := newRecordReader(text, header.delimiter)
	for {
		cells, line, err := reader.readRecord()
		if err != nil {
			return wrapLineError(header.line+line, err)
		}
		row := header.buildRow(cells)
		row.Line = header.line + line
		if (len(row.Values) > 0 || row.Err != nil) && !yield(row) {
			return nil
		}
	}
}

type csvHeader struct {
	columns    []string
	knownCount int
	delimiter  rune
	line       int
	endOffset  int // of its line
}

// findHeader returns the first line of sample that has a known column. If that line has
// one cell and a later line has several known columns, the first is a title.
func findHeader(sample []byte, known columnNames) (header csvHeader, err error) {
	lineNumber, offset := 0, 0
	for line := range bytes.Lines(sample) {
		lineNumber, offset = lineNumber+1, offset+len(line)
		if bytes.Contains(bytes.TrimSpace(line), []byte("\r")) && lineNumber == 1 && isText(line) {
			return header, errors.New("lines end with a carriage return alone: save the file as CSV UTF-8")
		}
		for _, delimiter := range string(noDelimiter) + ",;\t|" {
			candidate := parseHeader(line, delimiter, known)
			if candidate.knownCount > header.knownCount {
				candidate.line, candidate.endOffset = lineNumber, offset
				header = candidate
			}
		}
		if len(header.columns) > 1 || header.line > 0 && lineNumber > header.line+1 {
			break
		}
	}
	switch {
	case header.line == 0 && !isText(sample[:min(len(sample), bytes.LastIndexByte(sample, '\n')+1)]):
		return header, errEncoding
	case header.line == 0:
		return header, fmt.Errorf("there is no header row with one of these columns: %s", strings.Join(known, ", "))
	}
	for index, column := range header.columns {
		if column != "" && slices.Index(header.columns, column) < index {
			return header, wrapLineError(header.line, fmt.Errorf("the header has the column %q twice", column))
		}
	}
	return header, nil
}

func parseHeader(line []byte, delimiter rune, known columnNames) csvHeader {
	header := csvHeader{delimiter: delimiter}
	cells, _ := newCSVReader(bytes.NewReader(line), delimiter, true).Read() // an empty line has no cells
	for _, cell := range cells {
		name := known.resolveName(cell)
		if slices.Contains(known, name) {
			header.knownCount++
		}
		header.columns = append(header.columns, name)
	}
	return header
}

func (h csvHeader) buildRow(cells []string) Row {
	row := Row{Values: make(map[string]Value, len(cells))}
	for index, cell := range cells {
		switch cell = strings.TrimSpace(cell); {
		case cell == "":
		case index < len(h.columns) && h.columns[index] != "":
			row.Values[h.columns[index]] = Value{Text: cell}
		default:
			row.Err = fmt.Errorf("cell %d has no column in the header; a value that contains %q must be in double quotes", index+1, h.delimiter)
		}
	}
	return row
}

func newCSVReader(text io.Reader, delimiter rune, allowsBareQuotes bool) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, -1, allowsBareQuotes, delimiter != '\t'
	return reader
}

// recordReader accepts a quote inside an unquoted cell. Unlike csv.Reader with
// LazyQuotes, it rejects an unclosed quote, which would merge the rows after it.
type recordReader struct {
	text    io.Reader
	csv     *csv.Reader
	pending bytes.Buffer // what csv has read of text after its last record
	line    int          // the line count before pending
}

func newRecordReader(text io.Reader, delimiter rune) *recordReader {
	r := &recordReader{text: text}
	r.csv = newCSVReader(r, delimiter, false)
	return r
}

// Read is the input of r.csv.
func (r *recordReader) Read(data []byte) (int, error) {
	if r.pending.Len() > maxRowBytes {
		return 0, errRowTooLarge
	}
	byteCount, err := r.text.Read(data)
	r.pending.Write(data[:byteCount])
	return byteCount, err
}

// readRecord returns the next record and its first line, from 1.
func (r *recordReader) readRecord() (cells []string, line int, err error) {
	startOffset := r.csv.InputOffset()
	cells, err = r.csv.Read()
	raw := r.pending.Next(int(r.csv.InputOffset() - startOffset))
	record := bytes.TrimLeft(raw, "\r\n")
	r.line += bytes.Count(raw, []byte("\n"))
	line = r.line - bytes.Count(record, []byte("\n")) + 1
	if errors.Is(err, csv.ErrBareQuote) {
		cells, err = newCSVReader(bytes.NewReader(record), r.csv.Comma, true).Read()
		if err == nil && strings.HasSuffix(cells[len(cells)-1], "\n") {
			err = csv.ErrQuote
		}
	}
	switch {
	case errors.Is(err, csv.ErrQuote):
		err = errors.New(`a cell that starts with " must end with ", and each " inside it must be doubled`)
	case err == nil && !isText(record):
		err = errEncoding
	}
	return cells, line, err
}
