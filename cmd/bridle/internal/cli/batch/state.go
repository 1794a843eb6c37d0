package batch

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
)

// state identifies an unfinished batch. Its directory, beside the output,
// exists until no row has a run that can continue.
type state struct {
	ID              string `json:"id"`    // part of each run's idempotency key
	Store           rowKey `json:"store"` // a hash of where the runs are stored
	InvocationCount int    `json:"invocations"`

	directory string
	lock      *flock.Flock
}

// lockState loads the state in directory, or returns a new one, and excludes other processes until releaseLock.
func lockState(directory string, store rowKey) (*state, error) {
	s := &state{ID: rand.Text(), Store: store, directory: directory, lock: flock.New(filepath.Join(directory, "lock"))}
	if err := os.Mkdir(directory, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, exit.Usagef("the directory of --output cannot be written to: %w", err)
	}
	if isLocked, err := s.lock.TryLock(); !isLocked {
		return nil, cmp.Or(err, errors.New("another batch is running with the same --output"))
	}
	text, err := os.ReadFile(s.getPath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err == nil:
		err = json.Unmarshal(text, s)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", s.getPath(), err), s.lock.Close())
	}
	if s.Store != store {
		return nil, errors.Join(exit.Usagef("this batch was started on another store, which has its unfinished runs\n"+
			"Use the working directory, --data or --server that it was started with"), s.lock.Close())
	}
	return s, nil
}

func (s *state) getPath() string { return filepath.Join(s.directory, "batch.json") }

// recordInvocation stores the state durably. It must precede the invocation's first run.
func (s *state) recordInvocation() error {
	s.InvocationCount++
	file, err := os.Create(s.getPath() + ".new")
	if err != nil {
		return err
	}
	if err := cmp.Or(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return err
	}
	err = os.Rename(file.Name(), s.getPath())
	syncParentDirectory(s.getPath())
	syncParentDirectory(s.directory)
	return err
}

// releaseLock also removes the directory, if the batch is finished or has not started.
func (s *state) releaseLock(isFinished bool) {
	_ = s.lock.Close()
	if isFinished || s.InvocationCount == 0 {
		_ = os.RemoveAll(s.directory) // if it remains, the next invocation finds the finished runs
	}
}
