package spec

import (
	"cmp"
	"strings"
	"time"
)

// User is the identity that a run acts for, or that decides an approval.
type User struct {
	ID         string         `json:"id"`
	Name       string         `json:"name,omitempty"`
	Roles      []string       `json:"roles,omitempty"`
	Workspaces []string       `json:"workspaces,omitempty"`
	Workspace  string         `json:"workspace,omitempty"` // this conversation's
	Claims     map[string]any `json:"claims,omitempty"`
	Anonymous  bool           `json:"anonymous,omitempty"`
}

// DisplayName returns Name, or else a name from the standard OpenID Connect claims.
// It is empty if there is none; clients then show ID.
func (u User) DisplayName() string {
	getClaim := func(name string) string {
		text, _ := u.Claims[name].(string)
		return text
	}
	return cmp.Or(u.Name, strings.TrimSpace(getClaim("given_name")+" "+getClaim("family_name")), getClaim("preferred_username"), getClaim("email"))
}

// Env is the environment of an expression. The names that each key of the file
// may read are checked at load time. Args, Prepared, Result and Before use the
// representation of package jsonvalue.
type Env struct {
	User     User
	Approver User
	Persona  string
	Inputs   map[string]any
	Tool     string
	Write    bool
	Args     map[string]any
	Usage    Usage
	Tainted  bool
	History  History
	OpID     string    // op.id
	Now      time.Time // now(), in the agent's time zone; if zero, the current time in UTC
	// ResolveLookup returns a lookup's result, or ErrLookupPending. Its errors may be shown to the model.
	ResolveLookup func(lookup *Lookup, args []any) (any, error)

	Prepared, Result, Before any
	Text                     string
	Failed                   bool

	Token string // in a source's headers only
}

// GetTime returns Now, or else the current time in UTC.
func (e *Env) GetTime() time.Time {
	if e.Now.IsZero() {
		return time.Now().UTC()
	}
	return e.Now
}

// Usage is what the run has used so far.
type Usage struct {
	Steps, ToolCalls, Tokens int
	Cost                     float64
}

// History implements the expression functions called, said and returned for one conversation.
type History interface {
	Called(tools Globs) int
	Said(value any) bool
	Returned(tools Globs, value any) bool
}
