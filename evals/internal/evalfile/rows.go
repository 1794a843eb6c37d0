package evalfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/internal/rows"
	"github.com/bridle/bridle/internal/suggest"
	"github.com/bridle/bridle/internal/yamlfile"
)

const (
	maxRowCount = 20_000
	idColumn    = "id"
)

var (
	// cellPattern matches {{ row.COLUMN }} and {{ string(row.COLUMN) }}.
	cellPattern = lazyregexp.New(`\{\{\s*(?:row\.([\pL\pN_]+)|string\(row\.([\pL\pN_]+)\))\s*\}\}`)
	// columnPattern matches row.COLUMN in an assertion.
	columnPattern = lazyregexp.New(`\brow\.([\pL\pN_]+)`)
)

// findEntryValue returns the value of key in the mapping v, without marking any key as known.
func findEntryValue(v value, key string) value {
	for _, e := range v.Entries() {
		if e.Name == key {
			return e.Value
		}
	}
	return value{}
}

// readScenarioOrRows returns the scenario v or, if it has `rows`, a scenario for each row.
func (f *File) readScenarioOrRows(v value) (scenarios []*Scenario) {
	rowsKey, problemCount := findEntryValue(v, "rows"), v.CountProblems()
	if !rowsKey.IsPresent() {
		return []*Scenario{f.readScenario(v.Object())}
	}
	name, _ := findEntryValue(v, "name").Raw("text")
	allRows := f.loadRows(rowsKey, listColumns(v))
	for i, row := range allRows {
		cells := f.convertCells(row, strings.HasSuffix(strings.ToLower(readText(rowsKey)), "sv"))
		readsExpectedValue := false
		s := f.readScenario(v.Substitute(func(text string, keys []string) any {
			replacement := substituteCells(text, keys, row, cells)
			readsExpectedValue = readsExpectedValue || replacement != nil && slices.Contains(keys, "expect")
			return replacement
		}).Object())
		if readsExpectedValue && !slices.ContainsFunc(s.ListExpectations(), func(e *Expect) bool { return len(e.Lines) > 0 }) {
			rowsKey.Fail(fmt.Sprintf("the row on line %d of this file leaves the scenario with no expectation", row.Line), "fill in its empty cells")
		}
		if v.CountProblems() > problemCount {
			rowsKey.Fail(fmt.Sprintf("the scenario is invalid with the row on line %d of this file", row.Line), "")
			return nil
		}
		if !cellPattern().MatchString(name) {
			s.Name.Text += " [" + cmp.Or(row.Values[idColumn].Text, strconv.Itoa(i+1)) + "]"
		}
		s.RowsOf, s.Row = name, cells
		scenarios = append(scenarios, s)
	}
	return scenarios
}

// listColumns returns the columns that the scenario v reads.
func listColumns(v value) (columns []string) {
	v.Substitute(func(text string, keys []string) any {
		pattern := cellPattern()
		if isExpectationKey(keys, "assert") {
			if pattern.MatchString(text) {
				findEntryValue(v, "rows").Fail("an `assert` of this scenario has {{ row.COLUMN }}, but is an expression", "write row.COLUMN, without braces or quotes")
			}
			pattern = columnPattern()
		}
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			columns = append(columns, strings.Join(match[1:], ""))
		}
		return nil
	})
	return slices.Compact(slices.Sorted(slices.Values(columns)))
}

func isExpectationKey(keys []string, key string) bool {
	return len(keys) >= 2 && keys[len(keys)-1] == key && keys[len(keys)-2] == "expect"
}

// loadRows reads the file that v names, in which each of columns must have a value. It returns nil after an error.
func (f *File) loadRows(v value, columns []string) (all []rows.Row) {
	path, found := f.resolvePath(readText(v)), map[string]bool{}
	if len(columns) == 0 {
		v.Fail("the scenario reads no column of this file", "write {{ row.COLUMN }} in its text")
	}
	for row, err := range rows.Read(path, append(slices.Clip(columns), idColumn)) {
		switch {
		case err != nil:
			v.Fail(err.Error(), "the path is relative to this file's directory")
		case row.Err != nil:
			v.Fail(fmt.Sprintf("%s: line %d: %v", path, row.Line, row.Err), "")
		case len(all) == maxRowCount:
			v.Fail(fmt.Sprintf("%s has more than %d rows", path, maxRowCount), "")
		}
		if !v.IsValid() {
			return nil
		}
		for column := range row.Values {
			found[column] = true
		}
		all = append(all, row)
	}
	if len(all) == 0 {
		v.Fail(path+" has no rows", "")
	}
	for _, column := range columns {
		if !found[column] {
			v.Fail(fmt.Sprintf("no row of %s has a value in the column `%s`", path, column), suggest.FormatFix(column, slices.Collect(maps.Keys(found)), "columns"))
		}
	}
	if !v.IsValid() {
		return nil
	}
	return all
}

// convertCells returns the values of row. A CSV cell that is a JSON number, true or false gets that type.
func (f *File) convertCells(row rows.Row, isCSV bool) map[string]any {
	cells := map[string]any{}
	for column, cell := range row.Values {
		cells[column], f.Scalars = cell.Text, append(f.Scalars, cell.Text)
		isScalarCell := isCSV && !strings.ContainsAny(cell.Text[:min(1, len(cell.Text))], `"[{n`)
		if parsed, err := jsonvalue.Parse([]byte(cell.Text)); err == nil && (cell.IsJSON || isScalarCell) {
			cells[column] = parsed
		}
	}
	return cells
}

// substituteCells returns the replacement for a scalar, as yamlfile.Value.Substitute expects it. A scalar
// that is only {{ row.COLUMN }} takes the type of the cell, and is omitted if that is empty.
func substituteCells(text string, keys []string, row rows.Row, cells map[string]any) any {
	match := cellPattern().FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	if column, isString := match[1]+match[2], match[2] != ""; match[0] == text {
		switch cells[column].(type) {
		case nil:
			if slices.Contains([]string{"name", "say", "goal", "text"}, keys[len(keys)-1]) {
				return "" // the key is required
			}
			return yamlfile.Omit{}
		case int, float64:
			if !isString {
				return json.Number(row.Values[column].Text) // as text, 1.10 keeps its last digit
			}
		}
		if isString {
			return row.Values[column].Text
		}
		return cells[column]
	}
	return cellPattern().ReplaceAllStringFunc(text, func(reference string) string {
		cell := row.Values[strings.Join(cellPattern().FindStringSubmatch(reference)[1:], "")].Text
		if isExpectationKey(keys, "regex") {
			return regexp.QuoteMeta(cell)
		}
		return cell
	})
}
