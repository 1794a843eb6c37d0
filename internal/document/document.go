// Package document reads Markdown, text, HTML, PDF, DOCX and CSV files into
// passages, which are split along the structure of the file.
package document

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

const (
	// Version changes whenever Parse returns something else for the same input, so that an index can be rebuilt.
	Version = 3
	// MaxFileBytes is the size limit of a file.
	MaxFileBytes = 64 << 20
	// MaxPassageBytes is the size limit of a passage's text.
	MaxPassageBytes = 1600

	// maxTextBytes limits the text that is extracted from one file, which bounds its expansion.
	maxTextBytes = 64 << 20
	// maxColumnCount limits the cells in a row of a table.
	maxColumnCount = 16384
)

// Document is the text of a file.
type Document struct {
	Title    string // from its metadata, else its leading heading, else its file name
	Passages []Passage
}

// Passage is consecutive text under one heading and on one page.
type Passage struct {
	Headings []string // outermost first, without the document's title
	Page     int      // from 1 in a PDF; otherwise 0
	Text     string
}

// JoinHeadings returns the heading path as one line.
func (p Passage) JoinHeadings() string { return strings.Join(p.Headings, " > ") }

// Excerpt is a passage with its origin, as a tool returns it and an answer cites it.
type Excerpt struct {
	Document string `json:"document"` // a relative path
	Title    string `json:"title"`
	Heading  string `json:"heading,omitempty"`
	Page     int    `json:"page,omitempty"`
	Text     string `json:"text"`
}

type formatReader func(ctx context.Context, data []byte, out *builder) error

// findReader returns nil if the extension of name is not supported.
func findReader(name string) formatReader {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".md", ".markdown", ".mdx":
		return readMarkdown
	case ".txt", ".text":
		return readPlainText
	case ".html", ".htm", ".xhtml":
		return readHTML
	case ".csv", ".tsv":
		return readCSV
	case ".docx":
		return readDOCX
	case ".pdf":
		return readPDF
	}
	return nil
}

// IsSupported reports whether Parse reads files with the extension of name.
func IsSupported(name string) bool { return findReader(name) != nil }

// Parse reads data in the format that the extension of name indicates. Its errors
// state the cause, and leave it to the caller to name the file. It is safe for concurrent use.
func Parse(ctx context.Context, name string, data []byte) (*Document, error) {
	readFormat := findReader(name)
	if readFormat == nil {
		return nil, fmt.Errorf("the extension %q is not supported: use Markdown, text, HTML, PDF, DOCX or CSV", filepath.Ext(name))
	}
	if len(data) > MaxFileBytes {
		return nil, newSizeError("the file", MaxFileBytes)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var out builder
	if err := cmp.Or(readFormat(ctx, data, &out), out.checkSize()); err != nil {
		return nil, err
	}
	return out.buildDocument(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))), nil
}

func newSizeError(subject string, limitBytes int) error {
	return fmt.Errorf("%s is larger than the limit of %d MiB", subject, limitBytes>>20)
}
