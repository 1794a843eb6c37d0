package audit

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
)

// byteOrderMark makes Excel read a file as UTF-8.
const byteOrderMark = "\ufeff"

// formulaPattern matches the start of a formula, also in full-width characters.
const formulaPattern = `[\p{Z}\p{Cf}"]*[=+\-@＝＋－＠]`

var (
	leadingFormula = lazyregexp.New(`^(?:[\t\r\n]|` + formulaPattern + `)`)
	// In some locales a spreadsheet splits a line at semicolons or tabs, and so ignores the quotes around a line break.
	innerFormula = lazyregexp.New(`([;\t])(` + formulaPattern + `)|([\r\n])([ "]*=)`)
)

// escapeFormulas inserts an apostrophe before each formula in cell, which makes it text.
// It first replaces control characters, which a terminal would interpret.
func escapeFormulas(cell string) string {
	cell = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, cell)
	if strings.ContainsAny(cell, ";\t\r\n") {
		cell = innerFormula().ReplaceAllString(cell, "$1$3'$2$4")
	}
	if leadingFormula().MatchString(cell) {
		return "'" + cell
	}
	return cell
}

// CSVWriter writes RFC 4180 records in which no cell is a formula. It buffers its output.
type CSVWriter struct{ writer *csv.Writer }

func newCSVWriter(w io.Writer, header []string) CSVWriter {
	writer := csv.NewWriter(w)
	writer.UseCRLF = true
	_ = writer.Write(slices.Concat([]string{byteOrderMark + header[0]}, header[1:])) // Flush reports the error
	return CSVWriter{writer}
}

func (w CSVWriter) writeRecord(cells []string) error {
	for i, cell := range cells {
		cells[i] = escapeFormulas(cell)
	}
	return w.writer.Write(cells)
}

// Flush writes the buffered records.
func (w CSVWriter) Flush() error {
	w.writer.Flush()
	return w.writer.Error()
}

func formatCost(cost float64) string { return strconv.FormatFloat(cost, 'f', -1, 64) }

// WriteCSV writes the report's items, with a column for each field of by.
func (r Report) WriteCSV(w io.Writer, by Grouping) error {
	header, hasUser := slices.Clone(by), slices.Contains(by, "user")
	if hasUser {
		header = append(header, "user_name")
	}
	writer := newCSVWriter(w, append(header, "runs", "input_tokens", "output_tokens", "cost", "estimated"))
	for _, row := range r.Items {
		var cells []string
		for _, name := range by {
			cells = append(cells, row.GetField(name))
		}
		if hasUser {
			cells = append(cells, row.UserName)
		}
		cells = append(cells, strconv.Itoa(row.Runs), strconv.Itoa(row.InputTokens), strconv.Itoa(row.OutputTokens), formatCost(row.Cost), strconv.FormatBool(row.Estimated))
		if err := writer.writeRecord(cells); err != nil {
			return err
		}
	}
	return writer.Flush()
}

type csvCell struct{ column, text string }

// listCells returns the entry's columns. Nested values are JSON.
func (e Entry) listCells() []csvCell {
	formatJSON := func(value any) string {
		return strings.TrimPrefix(jsonvalue.EncodeToString(value), "null")
	}
	var errorCode, errorMessage, inputTokens, outputTokens, cost string
	if e.Error != nil {
		errorCode, errorMessage = e.Error.Code, e.Error.Message
	}
	if e.Usage != nil {
		inputTokens, outputTokens, cost = strconv.Itoa(e.Usage.InputTokens), strconv.Itoa(e.Usage.OutputTokens), formatCost(e.Usage.Cost)
	}
	return []csvCell{
		{"type", e.Type}, {"at", e.At.UTC().Format(time.RFC3339Nano)}, {"updated", e.Updated.UTC().Format(time.RFC3339Nano)},
		{"conversation", e.Conversation}, {"deleted", strconv.FormatBool(e.Deleted)}, {"run", e.Run}, {"root", e.Root},
		{"agent", e.Agent}, {"agent_version", e.AgentVersion}, {"model", e.Model}, {"variant", e.Variant}, {"persona", e.Persona},
		{"user", e.User}, {"user_name", e.UserName}, {"roles", strings.Join(e.Roles, " ")}, {"workspace", e.Workspace},
		{"status", e.Status}, {"unknown_writes", strconv.Itoa(e.UnknownWrites)}, {"input", strings.Join(e.Inputs, "\n\n")},
		{"rating", string(e.Feedback.Rating)}, {"comment", e.Feedback.Comment}, {"error_code", errorCode}, {"error", errorMessage},
		{"input_tokens", inputTokens}, {"output_tokens", outputTokens}, {"cost", cost},
		{"call", e.Call}, {"tool", e.Tool}, {"write", strconv.FormatBool(e.Write)}, {"rule", e.Rule}, {"args", string(e.Args)},
		{"facts", formatJSON(e.Facts)}, {"approvals", formatJSON(e.Approvals)}, {"sent", formatJSON(e.Sent)}, {"result", e.Result},
		{"settled", formatJSON(e.Settled)}, {"quotas", formatJSON(e.Quotas)}, {"action", formatJSON(e.Action)},
	}
}

// NewEntryWriter returns a writer for the entries of Export, with the header in its buffer.
func NewEntryWriter(w io.Writer) CSVWriter {
	var header []string
	for _, cell := range (Entry{}).listCells() {
		header = append(header, cell.column)
	}
	return newCSVWriter(w, header)
}

// WriteEntry writes one record.
func (w CSVWriter) WriteEntry(entry Entry) error {
	var cells []string
	for _, cell := range entry.listCells() {
		cells = append(cells, cell.text)
	}
	return w.writeRecord(cells)
}
