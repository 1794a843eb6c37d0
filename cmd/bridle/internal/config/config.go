// Package config loads the settings, which say where Bridle runs. Flags override
// BRIDLE_* environment variables, which override the settings file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/v2"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/server"
	"github.com/bridle/bridle/cmd/bridle/internal/telemetry"
	"github.com/bridle/bridle/engine/trigger"
)

// DefaultListen is the default address of a server.
const DefaultListen = "127.0.0.1:8080"

// Settings is the result of merging all layers.
type Settings struct {
	File      string // path of the settings file, if any
	Listen    string
	PublicURL string // empty: the listen address
	Data      string // empty: the command's default
	Store     string // the PostgreSQL URL; empty: the store is in Data
	Key       string
	Origins   []string
	Auth      *auth.Config // nil: every caller is the user `local`
	Limits    server.Limits
	Retention time.Duration // zero: keep forever
	Operators server.Operators
	Log       telemetry.LogOptions
	SMTP      trigger.SMTP
}

// Flags holds the command-line layer. An empty field was not given.
type Flags struct {
	Config, Listen, Data string
}

// Load merges the layers. Each is validated, even where a later one overrides
// it. Errors in the settings file are returned as yamlfile.Problems.
func Load(flags Flags) (Settings, error) {
	s := Settings{Listen: DefaultListen, File: cmp.Or(flags.Config, os.Getenv("BRIDLE_CONFIG"))}
	layers := koanf.New(".")
	if file := settingsFile(s.File); file != "" {
		if err := layers.Load(file, file); err != nil {
			return s, err
		}
	}
	if err := loadEnvironment(layers); err != nil {
		return s, err
	}
	if _, err := parseListen(cmp.Or(flags.Listen, DefaultListen)); err != nil {
		return s, fmt.Errorf("--listen: %w", err)
	}
	err := layers.UnmarshalWithConf("", &s, koanf.UnmarshalConf{DecoderConfig: &mapstructure.DecoderConfig{
		ErrorUnused: true,
		MatchName:   func(key, field string) bool { return strings.EqualFold(strings.ReplaceAll(key, "_", ""), field) },
	}})
	s.Listen, s.Data = cmp.Or(flags.Listen, s.Listen), cmp.Or(flags.Data, s.Data)
	if err == nil && s.Store != "" && s.Key == "" {
		err = errors.New("`store` needs `key` or BRIDLE_KEY, the same on every node: 32 bytes in base64, as `openssl rand -base64 32` prints")
	}
	return s, cmp.Or(err, s.SMTP.Validate())
}

// loadEnvironment reads the key log.level from BRIDLE_LOG_LEVEL, and so on. It skips blank variables.
func loadEnvironment(layers *koanf.Koanf) error {
	var parseErr error
	provider := env.Provider(".", env.Opt{TransformFunc: func(name, text string) (string, any) {
		for key, parse := range parsers {
			if name != "BRIDLE_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_")) || strings.TrimSpace(text) == "" {
				continue
			}
			value, err := parse(strings.TrimSpace(text))
			if err != nil {
				parseErr = fmt.Errorf("%s: %w", name, err)
			} else if value != nil {
				return key, value
			}
		}
		return "", nil
	}})
	err := layers.Load(provider, nil)
	return cmp.Or(parseErr, err)
}
