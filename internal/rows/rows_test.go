package rows

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// readRows returns one line of text for each row of content, and then the error, if any.
func readRows(t *testing.T, name, content string) (lines []string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	for row, err := range Read(path, []string{"id", "input", "order_id"}) {
		switch {
		case err != nil:
			lines = append(lines, strings.TrimPrefix(err.Error(), path+": "))
		case row.Err != nil:
			lines = append(lines, wrapLineError(row.Line, row.Err).Error())
		default:
			lines = append(lines, row.Values["id"].Text+"|"+row.Values["input"].Text+"|"+row.Values["order_id"].Text)
		}
	}
	return lines
}

func TestSavedVariantsGiveTheSameRows(t *testing.T) {
	const clean = "id,input,order_id\n1,\"café, please\",7\n2,5\" nail,\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"clean.csv":      clean,
		"bom.CSV":        "\ufeff" + clean,
		"utf16.csv":      utf16,
		"crlf.csv":       strings.ReplaceAll(clean, "\n", "\r\n"),
		"title.csv":      "Orders, May\n\n" + clean,
		"short.csv":      "Input\n" + clean,
		"semicolons.csv": "sep=;\nID; Input ;Order ID;\n1;café, please;7;\n;;;\n\n2;5\" nail",
		"tabs.tsv":       "id\torder-id\tinput\n1\t7\tcafé, please\n2\t\t5\" nail\n",
		"rows.jsonl":     "\ufeff{\"ID\":1,\"input\":\"caf\\u00e9, please\",\"order_id\":7}\r\n\r\n{\"id\":\"2\",\"input\":\"5\\\" nail\",\"order_id\":null}",
	} {
		if diff := cmp.Diff([]string{"1|café, please|7", `2|5" nail|`}, readRows(t, name, content)); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", name, diff)
		}
	}
}

func TestErrorsNameTheLineAndCause(t *testing.T) {
	for _, test := range []struct {
		name, content string
		expected      []string // prefixes
	}{
		{"a.csv", "input\nyes, please\n\"a, b\"\n", []string{"|yes, please|", "|a, b|"}},
		{"a.csv", "id,input\n\n1,yes, please\n2,no\n", []string{"line 3: cell 3 has no column", "2|no|"}},
		{"a.csv", "id,input\n1,\"a\nb\"\n2,\"open\n3,c\n", []string{"1|a\nb|", `line 4: a cell that starts with "`}},
		{"a.csv", "id,input\n1\",\"a\nb\"\n", []string{`line 2: a cell that starts with "`}},
		{"a.csv", "id,input\n1,caf\xe9\n", []string{"line 2: the text is neither UTF-8"}},
		{"a.csv", "id,input\r1,a\r", []string{"lines end with a carriage return"}},
		{"a.csv", "question\nhello\n", []string{"there is no header row with one of these columns: id, input"}},
		{"a.csv", "input,Input\n", []string{`line 1: the header has the column "input" twice`}},
		{"a.csv", "id,input\n1,\"" + strings.Repeat("a\n", maxRowBytes), []string{"line 2: the row is larger"}},
		{"a.jsonl", "[1]\n{\"id\":\n{\"id\":1,\"ID\":2}\n{\"id\":3}\n", []string{"line 1: the line is not a JSON object", "line 2: the line is not one", "line 3: two keys", "3||"}},
		{"a.xlsx", "", []string{"rows must be in a .csv"}},
	} {
		actual := readRows(t, test.name, test.content)
		if !cmp.Equal(test.expected, actual, cmp.Comparer(func(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) })) {
			t.Errorf("%.40q: rows = %q, expected %q", test.content, actual, test.expected)
		}
	}
}

func TestWrittenCSVIsReadBack(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var content strings.Builder
		writer := csv.NewWriter(&content)
		writer.Comma, writer.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(rt, "delimiter"), rapid.Bool().Draw(rt, "crlf")
		records, expected := [][]string{{"id", "input"}}, []string(nil)
		for index, input := range rapid.SliceOf(rapid.StringMatching(`[a"é,;]([a"é,;|\t\n ]*[a",;])?`)).Draw(rt, "inputs") {
			records, expected = append(records, []string{strconv.Itoa(index), input}), append(expected, strconv.Itoa(index)+"|"+input+"|")
		}
		if err := writer.WriteAll(records); err != nil {
			rt.Fatal(err)
		}
		if diff := cmp.Diff(expected, readRows(t, "a.csv", content.String())); diff != "" {
			rt.Fatalf("(-expected +actual):\n%s", diff)
		}
	})
}
