// Package agentfile loads an agent file whose secrets may be missing, as in CI for
// a pull request. An unset variable that only a source or a model needs becomes
// an error when that source or model is used.
package agentfile

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/internal/yamlfile"
	"github.com/bridle/bridle/spec"
)

// File is an agent file, both parsed and as raw YAML data.
type File struct {
	Spec *spec.Agent
	Raw  map[string]any // with no variable expanded

	unsetSourceVariable map[string]string // by source name
	unsetModelVariable  string
	placeholders        map[string]string // by variable name
}

// Load reads the file at path. A non-empty model overrides its models, and env
// overrides the environment.
func Load(path, model string, env map[string]string) (*File, error) {
	data, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, model, env)
}

// Parse is Load for a file that has been read already.
func Parse(path string, data []byte, model string, env map[string]string) (*File, error) {
	f, err := findUnsetVariables(path, data, overlayVariables(env, os.LookupEnv), 0)
	if err != nil {
		return nil, err
	}
	f.Spec, err = spec.Parse(path, data, spec.Options{Model: model, LookupEnv: overlayVariables(f.placeholders, overlayVariables(env, os.LookupEnv))})
	if model != "" && err == nil {
		f.unsetModelVariable = f.findUnsetEndpointVariable()
	}
	return f, err
}

// findUnsetEndpointVariable returns an unset variable whose placeholder an overriding model has inherited, or "".
func (f *File) findUnsetEndpointVariable() string {
	raw, m := AsObject(f.Raw["model"]), f.Spec.Model
	fallbacks, _ := raw["fallbacks"].([]any)
	for _, declared := range append([]any{raw, raw["fallbacks"]}, fallbacks...) {
		for key, inherited := range map[string]string{"base_url": m.BaseURL, "api_key": m.APIKey, "headers": fmt.Sprint(m.Headers)} {
			for _, name := range listRequiredVariables(AsObject(declared)[key]) {
				if placeholder, isUnset := f.placeholders[name]; isUnset && strings.Contains(inherited, placeholder) {
					return name
				}
			}
		}
	}
	return ""
}

func overlayVariables(variables map[string]string, fallback yamlfile.Lookup) yamlfile.Lookup {
	return func(name string) (string, bool) {
		if value, set := variables[name]; set {
			return value, true
		}
		return fallback(name)
	}
}

// findUnsetVariables assigns placeholders to the unset variables of a file and its
// sub-agents. It leaves YAML errors to spec.Parse.
func findUnsetVariables(path string, data []byte, env yamlfile.Lookup, depth int) (*File, error) {
	lookup, err := yamlfile.LoadEnvironment(path, env)
	if err != nil {
		return nil, err
	}
	f := &File{Raw: AsObject(yamlfile.Parse(path, data, nil).Root().Data()), unsetSourceVariable: map[string]string{}, placeholders: map[string]string{}}
	addPlaceholders := func(part any) (first string) {
		for _, name := range listRequiredVariables(part) {
			if _, set := lookup(name); !set {
				f.placeholders[name], first = newPlaceholder(name, part), cmp.Or(first, name)
			}
		}
		return first
	}
	for name, source := range AsObject(f.Raw["tools"]) {
		f.unsetSourceVariable[name] = addPlaceholders(source)
		if child, ok := AsObject(source)["agent"].(string); ok && depth < spec.MaxSubagentDepth {
			if !filepath.IsAbs(child) {
				child = filepath.Join(filepath.Dir(path), child)
			}
			for name, value := range loadPlaceholders(child, env, depth+1) {
				if own, set := overlayVariables(f.placeholders, lookup)(name); set {
					value = own // both files are loaded with one set of variables
				}
				f.placeholders[name] = value
			}
		}
	}
	addPlaceholders([]any{f.Raw["triggers"], f.Raw["notify"]}) // only a server or a command uses these
	models := []any{f.Raw["model"], AsObject(f.Raw["context"])["summary"]}
	for _, persona := range AsObject(f.Raw["personas"]) {
		models = append(models, AsObject(persona)["model"])
	}
	f.unsetModelVariable = addPlaceholders(models)
	return f, nil
}

// loadPlaceholders returns nil if the sub-agent file at path cannot be read.
func loadPlaceholders(path string, env yamlfile.Lookup, depth int) map[string]string {
	if data, err := yamlfile.Read(path); err == nil {
		if f, err := findUnsetVariables(path, data, env, depth); err == nil {
			return f.placeholders
		}
	}
	return nil
}

// AsObject returns raw if it is a mapping, and otherwise nil.
func AsObject(raw any) map[string]any {
	object, _ := raw.(map[string]any)
	return object
}

// listRequiredVariables returns the variables in part that have no default.
func listRequiredVariables(part any) (names []string) {
	text, _ := jsonvalue.Encode(part)
	for _, match := range regexp.MustCompile(`\$\$\{|\$\{(\w+)\}`).FindAllSubmatch(text, -1) {
		if match[1] != nil { // otherwise it is the escape sequence $${
			names = append(names, string(match[1]))
		}
	}
	return names
}

// newPlaceholder returns a value for the variable name that is valid at its position in part, and unusable.
func newPlaceholder(name string, part any) string {
	text, _ := jsonvalue.Encode(part)
	follows := func(pattern string) bool { return regexp.MustCompile(pattern + `\$\{` + name + `\}`).Match(text) }
	switch {
	case follows(`"secret":"`):
		return "unset-signing-secret-" + name
	case follows(`"private_key":"`):
		return generateDummyKey()
	case follows(`"sql":"`):
		return "postgres://unset.invalid/unset"
	case follows(`(url|"openapi)":"`):
		return "http://unset.invalid/" + name // two receivers cannot share a URL
	case follows(`"email":[^:]*"`):
		return name + "@unset.invalid"
	case follows(`url":"[^"]*:`):
		return "1"
	case follows(`^\[(null,)*"`), follows(`"name":"`):
		return "ollama/unset"
	}
	return "unset-" + name
}

func generateDummyKey() string {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // neither can fail with this curve
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// CheckSourceVariables returns an error if source needs an unset variable.
func (f *File) CheckSourceVariables(source string) error {
	return newUnsetError(f.unsetSourceVariable[source])
}

// CheckModelVariables returns an error if the agent's models need an unset variable.
func (f *File) CheckModelVariables() error { return newUnsetError(f.unsetModelVariable) }

func newUnsetError(name string) error {
	if name == "" {
		return nil
	}
	return fmt.Errorf("it needs the variable %s, which is not set", name)
}
