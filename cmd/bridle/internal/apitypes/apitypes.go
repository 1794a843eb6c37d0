// Package apitypes has the JSON types that the server and its Go client share.
package apitypes

import (
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// List is one page of a listing.
type List[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"` // the cursor of the next page; nil on the last
}

// Connection is a source that a user can sign in to.
type Connection struct {
	Agent     string `json:"agent"`
	Source    string `json:"source"`
	Workspace string `json:"workspace,omitempty"`
	Connected bool   `json:"connected"`
}

// Job is a message from `bridle run` or `bridle chat`.
type Job struct {
	Agent        journal.AgentRef  `json:"agent"` // matched by Path, or else by Name
	Conversation string            `json:"conversation,omitempty"`
	Persona      string            `json:"persona,omitempty"`
	Input        journal.Input     `json:"input"`
	Set          map[string]string `json:"set,omitempty"` // values for the file's `inputs`
	Key          string            `json:"key,omitempty"` // see engine.Engine.StartOnce
}

// TimelineLine is a line of a run's timeline. At most one field is set; a heartbeat has none.
type TimelineLine struct {
	Event     *engine.Event `json:"event,omitempty"`
	PausedRun *engine.Run   `json:"rest,omitempty"`    // last line: the run has ended or waits for a person
	Problem   *Problem      `json:"problem,omitempty"` // last line: the run cannot continue
}

// ExportedEval is a run converted to an eval file.
type ExportedEval struct {
	File  string   `json:"file"`
	Notes []string `json:"notes,omitempty"` // what must still be added to the file
}
