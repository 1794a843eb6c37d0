package document

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// buildPDF returns a file whose pages have the given content streams. Its objects are the catalog (1), the
// page tree (2), a page and its stream for each content (3 and 4, and so on), and then extraObjects.
func buildPDF(catalogEntries, trailerEntries string, contents []string, extraObjects ...string) string {
	objects, kids := []string{"<</Type/Catalog/Pages 2 0 R" + catalogEntries + ">>", ""}, ""
	for _, content := range contents {
		filter := ""
		if strings.HasPrefix(content, "x") { // the zlib header
			filter = "/Filter/FlateDecode"
		}
		kids += fmt.Sprintf("%d 0 R ", len(objects)+1)
		objects = append(objects,
			fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>/Contents %d 0 R>>", len(objects)+2),
			fmt.Sprintf("<</Length %d%s>>\nstream\n%s\nendstream", len(content), filter, content))
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Kids[%s]/Count %d>>", kids, len(contents))
	objects = append(objects, extraObjects...)
	file, offsets := bytes.NewBufferString("%PDF-1.4\n"), ""
	for i, object := range objects {
		offsets += fmt.Sprintf("%010d 00000 n \n", file.Len())
		fmt.Fprintf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	fmt.Fprintf(file, "xref\n0 %d\n0000000000 65535 f \n%strailer\n<</Size %[1]d/Root 1 0 R%[3]s>>\nstartxref\n%d\n%%%%EOF\n", len(objects)+1, offsets, trailerEntries, file.Len())
	return file.String()
}

func drawLines(lines ...string) string {
	return "BT /F 12 Tf 14 TL 50 700 Td (" + strings.Join(lines, ")Tj T* (") + ")Tj ET"
}

func TestPDFHasPagesAndOutlineHeadings(t *testing.T) {
	pages := []string{drawLines("Welcome.", "1 Fees", "A trans-", "fer is free."), "", drawLines("So is a card.", "Abroad", "It costs 3%.")}
	content := buildPDF("/Outlines 9 0 R", "/Info 12 0 R", pages, "<</First 10 0 R>>",
		"<</Title(Fees)/Dest[3 0 R/Fit]/First 11 0 R>>", "<</Title(Abroad)/A<</S/GoTo/D[7 0 R/Fit]>>/First 10 0 R>>", // a cycle
		"<</Title(Price list)>>")
	assertDocument(t, "a.pdf", content, Document{Title: "Price list", Passages: []Passage{
		{Page: 1, Text: "Welcome."},
		{Page: 1, Headings: []string{"1 Fees"}, Text: "A transfer is free."},
		{Page: 3, Headings: []string{"1 Fees"}, Text: "So is a card."},
		{Page: 3, Headings: []string{"1 Fees", "Abroad"}, Text: "It costs 3%."},
	}})
}

func TestScannedPageAmongTextPagesIsMarked(t *testing.T) {
	assertDocument(t, "a.pdf", buildPDF("", "", []string{drawLines("Text"), "", "BI /W 1 /H 1 /BPC 8 /CS /G ID a EI"}),
		Document{Title: "a", Passages: []Passage{{Page: 1, Text: "Text"}, {Page: 3, Text: ImagePageText}}})
}

func TestPDFWith500Pages(t *testing.T) {
	expected := Document{Title: "a"}
	var pages []string
	for page := 1; page <= 500; page++ {
		pages = append(pages, drawLines(fmt.Sprint("Text ", page)))
		expected.Passages = append(expected.Passages, Passage{Page: page, Text: fmt.Sprint("Text ", page)})
	}
	assertDocument(t, "a.pdf", buildPDF("", "", pages), expected)
}

func TestUnreadablePDFNamesTheCause(t *testing.T) {
	var bomb bytes.Buffer
	compressor, _ := zlib.NewWriterLevel(&bomb, zlib.BestSpeed)
	for range maxPDFMemoryBytes >> 20 {
		_, _ = compressor.Write(make([]byte, 1<<20))
	}
	_ = compressor.Close()
	pages, hash := []string{drawLines("Text")}, strings.Repeat("x", 32)
	for expected, content := range map[string]string{
		"not a PDF":               "<html>",
		"corrupt or truncated":    buildPDF("", "", pages)[:60],
		"scanned":                 buildPDF("", "", []string{"BI /W 1 /H 1 /BPC 8 /CS /G ID a EI"}),
		"encrypted":               buildPDF("", "/Encrypt 5 0 R/ID[(a)(a)]", pages, "<</Filter/Standard/V 1/R 2/P -4/O("+hash+")/U("+hash+")>>"),
		"memory limit of 256 MiB": buildPDF("", "", []string{pages[0], bomb.String()}),
	} {
		assertParseError(t, "a.pdf", content, expected)
	}
}

func TestCancelledContextStopsParsing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, content := range map[string]string{"a.pdf": buildPDF("", "", []string{drawLines("Text")}), "a.docx": buildZIP("word/document.xml", "<a/>")} {
		if _, err := Parse(ctx, name, []byte(content)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: error = %v, expected context.Canceled", name, err)
		}
	}
}
