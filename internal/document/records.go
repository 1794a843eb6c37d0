package document

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/bridle/bridle/internal/jsonvalue"
)

// maxRecordsBytes limits Records.Lines, in which every row of a table repeats the column names.
const maxRecordsBytes = 32 << 20

// Records is the text of a file as a list that can be searched and filtered.
type Records struct {
	// Lines is JSON Lines: the title as a string, and then an object for each
	// row of a CSV file, or for each passage of any other.
	Lines   []byte
	Count   int // of objects
	IsTable bool
}

// ExtractRecords is Parse for a single file that is read on its own. It fails if the file has no text.
func ExtractRecords(ctx context.Context, name string, data []byte) (records Records, err error) {
	if extension := strings.ToLower(filepath.Ext(name)); extension == ".csv" || extension == ".tsv" {
		if records, err = extractRows(data); err != nil || records.Count > 0 {
			return records, err
		}
	}
	document, err := Parse(ctx, name, data)
	if err != nil {
		return Records{}, err
	}
	if len(document.Passages) == 0 {
		return Records{}, errors.New("the file has no text")
	}
	if document.Title == strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)) {
		document.Title = ""
	}
	records = Records{Lines: append(appendString(nil, document.Title), '\n')}
	for _, passage := range document.Passages {
		line, _ := jsonvalue.Encode(struct { // strings and a number
			Page    int    `json:"page,omitempty"`
			Heading string `json:"heading,omitempty"`
			Text    string `json:"text"`
		}{passage.Page, passage.JoinHeadings(), passage.Text})
		if err := records.endRecord(append(records.Lines, line...)); err != nil {
			return Records{}, err
		}
	}
	return records, nil
}

// endRecord replaces r.Lines with lines, which has one more object.
func (r *Records) endRecord(lines []byte) error {
	if len(lines) >= maxRecordsBytes {
		return newSizeError("the extracted text", maxRecordsBytes)
	}
	r.Lines, r.Count = append(lines, '\n'), r.Count+1
	return nil
}

// extractRows keeps every cell as a string. The rows above the header become the title.
func extractRows(data []byte) (Records, error) {
	records := Records{IsTable: true}
	var titleLines []string
	var keys [][]byte // the JSON of each column's name
	usedNames := map[string]bool{}
	addColumn := func(name string) {
		name = collapseSpaces(name)
		for name == "" || usedNames[name] {
			name = strings.TrimSpace(name + " column " + strconv.Itoa(len(keys)+1))
		}
		keys, usedNames[name] = append(keys, appendString(nil, name)), true
	}
	err := scanCSV(data, func(cells []string, isAboveHeader bool) error {
		switch {
		case len(cells) == 0:
		case isAboveHeader:
			titleLines = append(titleLines, strings.Join(cells, " "))
		case keys == nil:
			records.Lines = append(appendString(nil, strings.Join(titleLines, "\n")), '\n')
			for _, name := range cells {
				addColumn(name)
			}
		default:
			for len(keys) < len(cells) {
				addColumn("")
			}
			lines, separator := records.Lines, byte('{')
			for i, key := range keys {
				var cell string
				if i < len(cells) {
					cell = strings.TrimSpace(cells[i])
				}
				lines, separator = appendString(fmt.Appendf(lines, "%c%s:", separator, key), cell), ','
			}
			return records.endRecord(append(lines, '}'))
		}
		return nil
	})
	return records, err
}

func appendString(data []byte, text string) []byte {
	data, _ = jsonvalue.Append(data, norm.NFC.String(text)) // a string always encodes
	return data
}
