package document

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
)

// readCSV adds one table. Of the rows above its header, the first is the title and the others are paragraphs.
func readCSV(_ context.Context, data []byte, out *builder) error {
	table := tableWriter{out: out}
	defer table.endTable()
	return scanCSV(data, func(cells []string, isAboveHeader bool) error {
		if !isAboveHeader {
			table.addCells(cells)
		} else if line := strings.Join(cells, " "); out.title == "" && len(line) <= maxHeadingBytes {
			out.title = line
		} else {
			out.addParagraph(line)
		}
		return out.checkSize()
	})
}

// scanCSV calls visit with each row, without its trailing empty cells, until that fails. The
// header is the first row that fills more than half of the columns. visit must not retain cells.
func scanCSV(data []byte, visit func(cells []string, isAboveHeader bool) error) error {
	text, err := decodeText(data)
	if err != nil {
		return err
	}
	delimiters := "\t;,|"
	if line, rest, _ := strings.Cut(text, "\n"); len(line) == len("sep=;") && strings.HasPrefix(line, "sep=") { // Excel's declaration
		delimiters, text = line[len("sep="):], rest
	}
	delimiter, columnCount := detectDelimiter(text, delimiters)
	for line := range strings.Lines(text) {
		if strings.Count(line, string(delimiter)) >= maxColumnCount {
			return fmt.Errorf("a row has more than the limit of %d columns", maxColumnCount)
		}
	}
	reader := newCSVReader(text, delimiter)
	for isAboveHeader := true; ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the CSV file is invalid: %w", err)
		}
		cells = trimEmptyCells(cells)
		isAboveHeader = isAboveHeader && len(cells) <= columnCount/2
		if err := visit(cells, isAboveHeader); err != nil {
			return err
		}
	}
}

func newCSVReader(text string, delimiter rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.ReuseRecord = delimiter, -1, true, true
	reader.TrimLeadingSpace = delimiter != '\t'
	return reader
}

// detectDelimiter returns the candidate that splits the most rows at the start of text into the same
// number of cells, or the earliest of several. columnCount ignores columns at the end that are empty.
func detectDelimiter(text, candidates string) (delimiter rune, columnCount int) {
	const sampleBytes = 64 << 10
	bestRowCount := -1
	for _, candidate := range candidates {
		reader := newCSVReader(text[:min(len(text), sampleBytes)], candidate)
		rowCounts, rowCount, width := map[int]int{}, 0, 0
		for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
			if len(cells) > 1 {
				rowCounts[len(cells)]++
				if rowCounts[len(cells)] >= rowCount {
					rowCount, width = rowCounts[len(cells)], max(width, len(trimEmptyCells(cells)))
				}
			}
		}
		if rowCount > bestRowCount {
			delimiter, columnCount, bestRowCount = candidate, width, rowCount
		}
	}
	return delimiter, columnCount
}
