package config

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	koanfmaps "github.com/knadh/koanf/maps"

	"github.com/bridle/bridle/internal/yamlfile"
)

// settingsFile is the path of a settings file. It is a koanf.Provider and a
// koanf.Parser, and validates while it parses, so that errors keep their positions.
type settingsFile string

func (f settingsFile) ReadBytes() ([]byte, error)           { return yamlfile.Read(string(f)) }
func (settingsFile) Read() (map[string]any, error)          { return nil, errors.ErrUnsupported }
func (settingsFile) Marshal(map[string]any) ([]byte, error) { return nil, errors.ErrUnsupported }

func (f settingsFile) Unmarshal(data []byte) (map[string]any, error) {
	lookup, err := yamlfile.LoadEnvironment(string(f), nil)
	if err != nil {
		return nil, err
	}
	file := yamlfile.Parse(string(f), data, lookup)
	root := file.Root().Object()
	sections := map[string]*yamlfile.Object{"": root, "limits.": root.Get("limits").Object(), "operators.": root.Get("operators").Object(), "log.": root.Get("log").Object()}
	sections["smtp."] = root.Get("smtp").Object()
	var origins []string
	for _, value := range root.Get("origins").OneOrMany() {
		origin, err := parseOrigin(value.NonEmptyString())
		reportError(value, err)
		origins = append(origins, origin)
	}
	values := map[string]any{"origins": origins, "auth": readAuth(root.Get("auth"))}
	for _, key := range slices.Sorted(maps.Keys(parsers)) {
		if _, isRead := values[key]; isRead {
			continue
		}
		nameIndex := strings.Index(key, ".") + 1
		value := sections[key[:nameIndex]].Get(key[nameIndex:])
		if text := value.NonEmptyString(); value.IsValid() {
			values[key], err = parsers[key](text)
			reportError(value, err)
		}
	}
	if directory, ok := values["data"].(string); ok && !filepath.IsAbs(directory) {
		values["data"] = filepath.Join(filepath.Dir(string(f)), directory)
	}
	return koanfmaps.Unflatten(values, "."), file.Finish().Err()
}

// reportError records err, unless it is nil, at the position of value.
func reportError(value yamlfile.Value, err error) {
	if err != nil {
		value.Fail(value.Name()+": "+err.Error(), "")
	}
}
