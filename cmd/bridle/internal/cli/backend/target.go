package backend

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/cmd/bridle/internal/config"
	"github.com/bridle/bridle/spec"
)

// Target identifies the store or server that a command works on.
type Target struct {
	Server   string // the URL in --server
	Flags    config.Flags
	Settings config.Settings // set by LoadSettings
}

// LoadSettings merges Flags with the environment and the settings file.
func (t *Target) LoadSettings() (err error) {
	if t.Settings, err = config.Load(t.Flags); err != nil {
		return exit.Usagef("%w", err)
	}
	return nil
}

// GetDataDirectory returns an absolute path. The default is outside the working
// directory, which an agent's file tools may be able to reach.
func (t *Target) GetDataDirectory() (string, error) {
	if dir := t.Settings.Data; dir != "" {
		return filepath.Abs(dir)
	}
	state, err := getStateDirectory()
	if err != nil {
		return "", exit.Usagef("there is no default data directory (%v); name one with --data", err)
	}
	workingDirectory, err := os.Getwd()
	if err == nil {
		workingDirectory, err = filepath.EvalSymlinks(workingDirectory)
	}
	sum := sha256.Sum256([]byte(workingDirectory))
	return filepath.Join(state, "bridle", fmt.Sprintf("%.40s-%x", filepath.Base(workingDirectory), sum[:6])), err
}

// GetStoreLocation returns the server's URL, the database's URL or the data directory.
func (t *Target) GetStoreLocation() (string, error) {
	if url := cmp.Or(t.Server, t.Settings.Store); url != "" {
		return url, nil
	}
	return t.GetDataDirectory()
}

func getStateDirectory() (string, error) {
	switch dir := os.Getenv("XDG_STATE_HOME"); {
	case filepath.IsAbs(dir):
		return dir, nil
	case runtime.GOOS == "windows":
		return os.UserCacheDir() // %LocalAppData%
	case runtime.GOOS == "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// LoadAgentFile loads the agent at path. A non-empty model overrides the file's.
func (t *Target) LoadAgentFile(path, model string) (*spec.Agent, error) {
	dir, err := t.GetDataDirectory()
	if err != nil {
		return nil, err
	}
	return spec.Load(path, spec.Options{Model: model, DataDir: dir})
}

// FormatCommand returns a shell command line that runs bridle with args on the same target.
func (t *Target) FormatCommand(args ...string) string {
	program := []string{os.Args[0]}
	if info, ok := debug.ReadBuildInfo(); ok && strings.Contains(os.Args[0], "go-build") {
		program = []string{"go", "run", info.Path} // the binary is a temporary one
	}
	args = append(program, args...)
	if dir, err := t.GetDataDirectory(); err == nil && t.Settings.Data != "" {
		args = append(args, "--data", dir)
	}
	if file := t.Flags.Config; file != "" {
		args = append(args, "--config", file)
	}
	if t.Server != "" {
		args = append(args, "--server", t.Server)
	}
	return shellquote.Join(args...)
}
