// Package demo serves the hiring example and its sample application in one
// process, from a temporary directory.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/auth"
	"github.com/bridle/bridle/cmd/bridle/internal/serve"
	"github.com/bridle/bridle/cmd/bridle/internal/server"
	"github.com/bridle/bridle/engine/model/ollama"
	"github.com/bridle/bridle/examples/hiring/app"
)

const (
	ollamaTimeout = 3 * time.Second
	operatorRole  = "operator"
)

// FindLocalModel returns a model of the local Ollama that can call tools, or "".
func FindLocalModel(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, ollamaTimeout)
	defer cancel()
	if name := ollama.FindToolCallingModel(ctx, os.Getenv("OLLAMA_HOST")); name != "" {
		return "ollama/" + name
	}
	return ""
}

// Run is serve.Run with the example's agent, users and application filled in.
// With no opts.Model, the example's script answers.
func Run(ctx context.Context, opts serve.Options) error {
	dir, err := os.MkdirTemp("", "bridle-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	stop, err := startApplication()
	if err != nil {
		return err
	}
	defer stop()
	agent, err := writeExampleFiles(dir)
	if err != nil {
		return err
	}
	opts.Paths, opts.Settings.Data, opts.Settings.Auth = []string{agent}, filepath.Join(dir, "data"), &auth.Config{}
	opts.Settings.Operators = server.Operators{Role: operatorRole, AllWorkspaces: true}
	operator := app.User{ID: "olga", Name: "Olga Petrenko", Roles: []string{operatorRole}}
	for _, u := range append(app.SampleUsers(), operator) {
		sample := server.SampleUser{ID: u.ID, Name: u.Name, Roles: u.Roles, Workspaces: u.Workspaces, Token: "sample-" + u.ID}
		opts.SampleUsers = append(opts.SampleUsers, sample)
		opts.Settings.Auth.Keys = append(opts.Settings.Auth.Keys, auth.Key{Key: sample.Token, User: sample.User})
	}
	return serve.Run(ctx, opts)
}

// startApplication also sets the variables through which the agent file finds it.
func startApplication() (stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	url, key := "http://"+listener.Addr().String(), rand.Text()
	if err := errors.Join(os.Setenv("HIRING_URL", url), os.Setenv("HIRING_KEY", key)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	application := &http.Server{Handler: app.New(app.Options{Key: key, URL: url}), ReadHeaderTimeout: 10 * time.Second}
	go application.Serve(listener) //nolint:errcheck // it ends with stop
	return func() { application.Close() }, nil
}
