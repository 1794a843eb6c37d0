// Package recording saves the model and tool traffic of an eval file next to it,
// and replays it with no network.
package recording

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/textutil"
	"github.com/bridle/bridle/internal/mask"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

const (
	version                      = 2
	sizeLimit yamlfile.SizeLimit = 256 << 20
	header                       = "# Written by `bridle eval --record`. Secrets, prepared values and hidden fields are masked.\n"
)

// Recording is the traffic of one eval file. It is safe for concurrent use.
type Recording struct {
	Version   int `yaml:"version"`
	Flags     `yaml:",inline"`
	Models    map[string]modelInfo `yaml:"models,omitempty"`
	Scenarios []*Traffic           `yaml:"scenarios"`
	Listings  []*listing           `yaml:"listings,omitempty"`

	Archive *mask.Archive `yaml:"-"` // nil unless an agent has a `mask`

	mu     sync.Mutex
	byName map[string]*Traffic
}

// Flags are the command's flags with which a recording was made.
type Flags struct {
	Model     string `yaml:"model,omitempty"`
	Variant   string `yaml:"variant,omitempty"`
	Judge     string `yaml:"judge,omitempty"`
	Simulator string `yaml:"simulator,omitempty"`
}

type modelInfo struct {
	ContextWindow int  `yaml:"context_window,omitempty"`
	NoTools       bool `yaml:"no_tools,omitempty"`
	NoImages      bool `yaml:"no_images,omitempty"`
	Scripted      bool `yaml:"scripted,omitempty"`
}

// New returns an empty recording.
func New(flags Flags) *Recording {
	return &Recording{Flags: flags, Models: map[string]modelInfo{}, byName: map[string]*Traffic{}}
}

// getPath returns the path of the recording of file.
func getPath(file *evalfile.File) string {
	base := strings.TrimSuffix(file.Path, filepath.Ext(file.Path))
	return strings.TrimSuffix(base, ".eval") + ".recording.yaml"
}

// Load reads an eval file's recording. Its error is a spec.Problems.
func Load(file *evalfile.File) (*Recording, error) {
	path := getPath(file)
	fail := func(message string) (*Recording, error) {
		return nil, spec.Problems{{File: path, Message: message, Fix: "make one with --record"}}
	}
	if _, err := os.Stat(path); err != nil {
		return fail("there is no recording")
	}
	data, err := sizeLimit.Read(path)
	if err != nil {
		return nil, err
	}
	r, decoder := New(Flags{}), yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(r); err != nil {
		return fail("the recording is corrupt: " + err.Error())
	}
	if r.Version < 1 || r.Version > version || slices.Contains(r.Scenarios, nil) || slices.Contains(r.Listings, nil) {
		return fail("this version of Bridle cannot read the recording")
	}
	for _, traffic := range r.Scenarios {
		traffic.Version1 = traffic.Version1 || r.Version == 1
		r.byName[traffic.Name] = traffic
	}
	return r, nil
}

// Save writes the recording, in the order of the file's scenarios. It keeps
// the traffic of scenarios that were not run from an earlier recording of the same model.
func (r *Recording) Save(file *evalfile.File) error {
	old, _ := Load(file) // an unreadable recording is replaced
	r.Version, r.Scenarios = version, nil
	for _, s := range file.Scenarios {
		traffic := r.byName[s.Name.Text]
		if traffic == nil && old != nil && old.byName[s.Name.Text] != nil && (!s.ScriptOnly || r.Model+r.Variant == "") {
			if old.Flags != r.Flags {
				return fmt.Errorf("%s was made with another model or variant, and part of it cannot be replaced; record the whole file", getPath(file))
			}
			traffic = old.byName[s.Name.Text]
			r.mergeMetadata(old)
		}
		if traffic != nil {
			r.Scenarios = append(r.Scenarios, traffic)
		}
	}
	r.sortListings()
	text, err := textutil.EncodeYAML(r)
	if err != nil {
		return err
	}
	tempPath := getPath(file) + ".new"
	if err := os.WriteFile(tempPath, []byte(header+text), 0o644); err != nil {
		return err
	}
	return os.Rename(tempPath, getPath(file))
}

func (r *Recording) mergeMetadata(old *Recording) {
	for name, info := range old.Models {
		if _, known := r.Models[name]; !known {
			r.Models[name] = info
		}
	}
	for _, l := range old.Listings {
		for _, user := range l.Users {
			r.addListing(user, *l)
		}
	}
}

// AddTraffic redacts and stores the traffic of a finished scenario. state may be nil.
func (r *Recording) AddTraffic(traffic *Traffic, agent *spec.Agent, state *journal.State) {
	traffic.redactAndCompact(NewRedactor(agent, state))
	if r.Archive != nil {
		traffic.maskValues(r.Archive.Fork(cmp.Or(state, &journal.State{}).MaskedValues))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName[traffic.Name] = traffic
}

// LoadTraffic returns the traffic of the scenario name, to be replayed once.
func (r *Recording) LoadTraffic(name string) (*Traffic, error) {
	traffic := r.byName[name]
	if traffic == nil {
		return nil, errors.New("the recording has no scenario of this name; run it with --record")
	}
	if r.Archive != nil {
		traffic.restoreValues(r.Archive)
	}
	return traffic, traffic.expandRequests()
}

// RecordModelInfo stores the capabilities of m, which affect the requests.
func (r *Recording) RecordModelInfo(m *spec.Model, i model.Info) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Models[m.String()] = modelInfo{i.ContextWindow, i.NoTools, i.NoImages, i.Scripted}
}

// ReplayModelInfo returns what RecordModelInfo stored.
func (r *Recording) ReplayModelInfo(m *spec.Model) model.Info {
	i := r.Models[m.String()]
	return model.Info{ContextWindow: i.ContextWindow, NoTools: i.NoTools, NoImages: i.NoImages, Scripted: i.Scripted}
}
