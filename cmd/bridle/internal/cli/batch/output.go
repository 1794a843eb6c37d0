package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
)

// outputFile is the file of results. They are appended as rows finish, and sorted at the end.
type outputFile struct {
	file     *os.File
	size     int64
	previous map[rowKey]span // the latest line of each row, from earlier invocations
}

// span locates a line, without its line break.
type span struct{ offset, length int64 }

func compareSpans(a, b span) int { return cmp.Compare(a.offset, b.offset) }

// openOutput opens or creates the file at path. It refuses a file with anything but results.
func openOutput(path string) (*outputFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, exit.Usagef("%w", err)
	}
	output := &outputFile{file: file, previous: map[rowKey]span{}}
	if err := output.indexLines(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return output, nil
}

// indexLines fills o.previous, and removes a last line that a crash has truncated.
func (o *outputFile) indexLines() error {
	reader := bufio.NewReader(o.file)
	for lineNumber := 1; ; lineNumber++ {
		line, err := reader.ReadBytes('\n')
		isLast := errors.Is(err, io.EOF)
		if err != nil && !isLast {
			return err
		}
		var previous struct{ Key *rowKey }
		switch text := bytes.TrimRight(line, " \t\r\n"); {
		case len(text) == 0:
		case json.Unmarshal(text, &previous) == nil && previous.Key != nil:
			o.previous[*previous.Key] = span{o.size, int64(len(text))}
		case isLast && text[0] == '{' && !json.Valid(text):
			return o.file.Truncate(o.size)
		default:
			return exit.Usagef("line %d of %s is not a result of a batch, so the file is not overwritten; name another --output", lineNumber, o.file.Name())
		}
		o.size += int64(len(line))
		if isLast {
			if len(line) > 0 {
				_, err = o.appendLine(nil)
				return err
			}
			return nil
		}
	}
}

func (o *outputFile) readResult(s span) (r result, err error) {
	err = json.NewDecoder(io.NewSectionReader(o.file, s.offset, s.length)).Decode(&r)
	return r, err
}

func (o *outputFile) appendLine(text []byte) (span, error) {
	s := span{o.size, int64(len(text))}
	if _, err := o.file.WriteAt(append(text, '\n'), o.size); err != nil {
		return s, err
	}
	o.size += s.length + 1
	return s, nil
}

// replaceWithLines atomically replaces the file with the given lines of it, and closes it.
func (o *outputFile) replaceWithLines(spans []span) error {
	info, err := o.file.Stat()
	if err != nil {
		return err
	}
	path, err := filepath.EvalSymlinks(o.file.Name())
	if err != nil {
		return err
	}
	sorted, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(sorted.Name()) // fails after the rename
	writer := bufio.NewWriter(sorted)
	for _, s := range spans {
		_, copyErr := writer.ReadFrom(io.NewSectionReader(o.file, s.offset, s.length))
		err = cmp.Or(err, copyErr, writer.WriteByte('\n'))
	}
	if err := cmp.Or(err, writer.Flush(), sorted.Chmod(info.Mode()), sorted.Sync(), sorted.Close(), o.file.Close()); err != nil {
		return err
	}
	if err := os.Rename(sorted.Name(), path); err != nil {
		return err
	}
	syncParentDirectory(path)
	return nil
}

// syncParentDirectory makes the creation or renaming of path durable, where the file system supports that.
func syncParentDirectory(path string) {
	if directory, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = directory.Sync(), directory.Close()
	}
}
