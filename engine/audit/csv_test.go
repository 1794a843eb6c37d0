package audit_test

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine/audit"
	"github.com/bridle/bridle/internal/testutil"
)

func TestUserTextIsNeverAFormulaInCSV(t *testing.T) {
	for text, expected := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "\t=1": "'\t'=1", "＝1": "'＝1", "a;=1": "a;'=1", "a\n=1": "a\n'=1",
		"a=b, \"c\"\n- d": "a=b, \"c\"\n- d", "ana@example.com": "ana@example.com", "Zoë\x1b[0m": "Zoë\ufffd[0m",
	} {
		var entries, spending strings.Builder
		writer := audit.NewEntryWriter(&entries)
		testutil.NoError(t, writer.WriteEntry(audit.Entry{User: text, UserName: text, Inputs: []string{text}}))
		testutil.NoError(t, writer.Flush())
		testutil.NoError(t, audit.Report{Items: []audit.Row{{User: text, UserName: text}}}.WriteCSV(&spending, audit.Grouping{"day", "user"}))
		for file, columns := range map[string][]string{entries.String(): {"user", "user_name", "input"}, spending.String(): {"user", "user_name"}} {
			records := testutil.Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(file, "\ufeff"))).ReadAll())
			for _, column := range columns {
				testutil.Equal(t, column, records[1][slices.Index(records[0], column)], expected)
			}
		}
	}
}
