// Package yamlfile reads hand-written YAML files, and reports all their errors
// at once, each with its position and a suggested fix.
//
// A loader requests the keys that it knows, and checks for errors only at the end:
//
//	f := yamlfile.Parse(path, data, os.LookupEnv)
//	root := f.Root().Object()
//	name := root.Get("name").String()
//	limit := root.Get("limit").Duration(time.Minute)
//	err := f.Finish().Err()
//
// An invalid value is recorded and read as absent. Finish reports every key that
// was not requested, so supporting a new key takes one line.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize limits the size of a file in bytes, both before and after alias expansion.
	MaxSize     = 4 << 20
	maxProblems = 100
)

// Lookup returns the value of an environment variable.
type Lookup func(name string) (value string, set bool)

// File is a parsed file and the problems found in it so far.
type File struct {
	// Hint may return a fix for an unknown key, where listing the known keys would
	// not help. section is the path of its mapping, with "[]" for a list item. A
	// known key with a similar spelling takes precedence.
	Hint func(section []string, key string) (fix string)

	limit         SizeLimit
	path          string
	lines         []string
	columnOffsets map[int][]int // cached byte offset of each character, by line: a file may be one long line
	root          *yaml.Node
	lookup        Lookup
	objects       []*Object
	problems      Problems
	invalidNodes  map[*yaml.Node]bool // one error per node: later ones are consequences of the first
}

// SizeLimit replaces MaxSize for file types that are also generated.
type SizeLimit int

// Read returns the contents of path, which may have at most MaxSize bytes. Its
// error is a Problems.
func Read(path string) ([]byte, error) { return SizeLimit(MaxSize).Read(path) }

// Read is the package-level Read with l in place of MaxSize.
func (l SizeLimit) Read(path string) ([]byte, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, int64(l)+1))
	}
	if len(data) > int(l) {
		return nil, Problems{{File: path, Message: l.formatExceeded()}}
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, Problems{{File: path, Message: "cannot read the file: " + pathError.Err.Error()}}
	}
	return data, err
}

func (l SizeLimit) formatExceeded() string {
	return fmt.Sprintf("the file is larger than %d MiB", l>>20)
}

// DecodeText converts data to UTF-8 according to its byte order mark.
func DecodeText(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// lineBreak matches what the YAML parser counts as the end of a line.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// Parse parses data, using path in problems. If data is invalid YAML, the root is
// absent and Finish reports the error. If lookup is nil, ${VAR} is not expanded.
func Parse(path string, data []byte, lookup Lookup) *File {
	return SizeLimit(MaxSize).Parse(path, data, lookup)
}

// Parse is the package-level Parse with l in place of MaxSize.
func (l SizeLimit) Parse(path string, data []byte, lookup Lookup) *File {
	f := &File{limit: l, path: path, lookup: lookup, columnOffsets: map[int][]int{}, invalidNodes: map[*yaml.Node]bool{}}
	if len(data) > int(l) {
		f.Add(Problem{File: path, Message: l.formatExceeded()})
		return f
	}
	text, err := DecodeText(data)
	if err != nil {
		f.Add(Problem{File: path, Message: "the file is not text", Fix: "save it as UTF-8"})
		return f
	}
	f.lines = lineBreak.Split(text, -1)
	documents, err := parseDocuments(text)
	switch {
	case err != nil:
		f.Add(f.diagnoseSyntaxError(err))
	case len(documents) == 0:
		f.Add(Problem{File: path, Message: "the file is empty"})
	case len(documents) > 1:
		f.reportError(documents[1], "a second YAML document begins here", "remove the `---` above, or give it a file of its own")
	case f.checkLimits(documents[0]):
		f.root = documents[0]
	}
	return f
}

// Root returns the whole document.
func (f *File) Root() Value { return Value{file: f, node: f.root} }

// Add records a problem.
func (f *File) Add(p Problem) {
	switch {
	case len(f.problems) < maxProblems:
		f.problems = append(f.problems, p)
	case len(f.problems) == maxProblems:
		f.problems = append(f.problems, Problem{File: f.path, Message: "there are more problems than are shown", Warning: p.Warning})
	case !p.Warning:
		f.problems[maxProblems].Warning = false
	}
}

// Finish reports unknown and missing keys, and returns all problems.
func (f *File) Finish() Problems {
	for _, o := range f.objects {
		o.reportKeyProblems()
	}
	f.objects = nil
	return f.problems.Sorted()
}

func (f *File) reportError(n *yaml.Node, message, fix string) {
	if !f.invalidNodes[n] {
		f.invalidNodes[n] = true
		f.Add(f.newProblemAt(n.Line, n.Column).WithMessage(message, fix))
	}
}

func (f *File) newProblemAt(line, column int) Problem {
	p := Problem{File: f.path, Line: line, Column: column}
	if line >= 1 && line <= len(f.lines) {
		p.Source = f.lines[line-1]
	}
	return p
}

// getSourceFrom returns the source text from a node to the end of its line.
func (f *File) getSourceFrom(n *yaml.Node) string {
	line := f.newProblemAt(n.Line, n.Column).Source
	offsets, known := f.columnOffsets[n.Line]
	if !known {
		for i := range line {
			offsets = append(offsets, i)
		}
		f.columnOffsets[n.Line] = offsets
	}
	if n.Column < 1 || n.Column > len(offsets) {
		return ""
	}
	return line[offsets[n.Column-1]:]
}
