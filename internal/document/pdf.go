package document

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/klippa-app/go-pdfium"
	pdfiumerrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"golang.org/x/text/unicode/norm"
)

const maxPDFPageCount = 10000

// ImagePageText is the passage of a PDF page that has content but no text, such as a scan.
const ImagePageText = "[This page is an image, and was not read.]"

var errPDFUnreadable = fmt.Errorf("the PDF is corrupt, or expands beyond the memory limit of %d MiB", maxPDFMemoryBytes>>20)

type pdfReader struct {
	pdfium.Pdfium
	document references.FPDF_DOCUMENT
}

func readPDF(ctx context.Context, data []byte, out *builder) error {
	// As in PDFium, the header may follow other bytes. Checking it here avoids loading PDFium.
	if !strings.Contains(string(data[:min(len(data), 1024+len("%PDF"))]), "%PDF") {
		return errors.New("the file is not a PDF")
	}
	return runInPDFium(ctx, func(instance pdfium.Pdfium) error {
		opened, err := instance.OpenDocument(&requests.OpenDocument{File: &data})
		switch {
		case errors.Is(err, pdfiumerrors.ErrPassword), errors.Is(err, pdfiumerrors.ErrSecurity):
			return errors.New("the PDF is encrypted: save a copy without a password")
		case errors.Is(err, pdfiumerrors.ErrFormat):
			return errors.New("the PDF is corrupt or truncated")
		case err != nil:
			return errPDFUnreadable
		}
		return pdfReader{instance, opened.Document}.readPages(out)
	})
}

func (r pdfReader) readPages(out *builder) error {
	count, err := r.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: r.document})
	if err != nil {
		return errPDFUnreadable
	} else if count.PageCount > maxPDFPageCount {
		return fmt.Errorf("the PDF has %d pages, more than the limit of %d", count.PageCount, maxPDFPageCount)
	}
	if title, err := r.FPDF_GetMetaText(&requests.FPDF_GetMetaText{Document: r.document, Tag: "Title"}); err == nil && !strings.EqualFold(title.Value, "untitled") {
		out.title = title.Value
	}
	bookmarks, hasText := r.listBookmarksByPage(), false
	for index := 0; index < count.PageCount && out.checkSize() == nil; index++ {
		text, err := r.readPageText(index)
		if err != nil { // its text is a WebAssembly stack trace
			return fmt.Errorf("page %d: %w", index+1, errPDFUnreadable)
		}
		out.page = index + 1
		if strings.ContainsFunc(text, unicode.IsLetter) || strings.ContainsFunc(text, unicode.IsDigit) {
			hasText = true
		} else if strings.TrimSpace(text) == "" && !r.isPageBlank(index) {
			text = ImagePageText
		}
		addPageText(text, bookmarks[index], out)
	}
	if !hasText {
		return errors.New("the PDF has no text: if it is scanned, run OCR on it")
	}
	return nil
}

func (r pdfReader) isPageBlank(index int) bool {
	objects, err := r.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: r.selectPage(index)})
	return err == nil && objects.Count == 0
}

func (r pdfReader) selectPage(index int) requests.Page {
	return requests.Page{ByIndex: &requests.PageByIndex{Document: r.document, Index: index}}
}

func (r pdfReader) readPageText(index int) (string, error) {
	page, err := r.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: r.selectPage(index)})
	if err != nil {
		return "", err
	}
	count, err := r.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: page.TextPage})
	if err != nil {
		return "", err
	}
	text, err := r.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: page.TextPage, Count: count.Count})
	if err != nil {
		return "", err
	}
	_, err = r.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: page.TextPage})
	return normalizePDFText(text.Text), err
}

// normalizePDFText joins hyphenated words, and replaces the code points that fonts use for glyph variants.
func normalizePDFText(text string) string {
	const lineEndHyphen, softHyphen = '\ufffe', '\u00ad'
	var normalized strings.Builder
	for _, r := range text {
		switch {
		case r == lineEndHyphen, r == softHyphen, unicode.IsControl(r) && r != '\n' && r != '\t':
		case r >= '\ufb00' && r <= '\ufefc', unicode.Is(unicode.Radical, r): // ligatures, Arabic presentation forms and CJK radicals
			normalized.WriteString(norm.NFKC.String(string(r)))
		default:
			normalized.WriteRune(r)
		}
	}
	return normalized.String()
}
