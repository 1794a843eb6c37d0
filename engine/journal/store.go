package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Store persists journals. It is safe for concurrent use, treats events as opaque
// bytes, and encrypts everything except ids, times and totals.
type Store interface {
	Vault
	AuditIndex
	BlobReader

	// Append commits all of c or none of it, and returns once that is on disk.
	// It fails with ErrConflict unless the journal holds exactly c.After
	// events, with *OverBudget if a Charge exceeds its limit, and with
	// ErrOverQuota if a QuotaCharge does. It ignores the cancellation of ctx,
	// which would leave the outcome unknown.
	Append(ctx context.Context, c Commit) error

	// Read returns a conversation's events from position after (0 for all), or
	// ErrNotFound, or ErrDamaged.
	Read(ctx context.Context, conversation string, after int) ([][]byte, error)

	// List returns heads, the most recently updated first, and a cursor for the
	// next page, which is empty after the last. It skips damaged heads.
	List(ctx context.Context, q Query) (heads []Head, next string, err error)

	// Delete deletes a conversation and its blobs, even if they are damaged, or fails with
	// ErrNotFound. Its budget and quota charges and its audit records remain.
	Delete(ctx context.Context, conversation string) error

	// Spent returns the total of a ledger account, which starts at zero.
	Spent(ctx context.Context, account string) (Amount, error)

	// ReadQuotaAccount returns the account that QuotaCharge.Account names, which starts empty.
	ReadQuotaAccount(ctx context.Context, account string) (QuotaAccount, error)

	// Claim acquires the exclusive right, among all processes, to advance a
	// conversation, until the caller calls release or exits. It never blocks:
	// if the claim is held, it fails with ErrClaimed.
	Claim(ctx context.Context, conversation string) (release func(), err error)

	// Close waits for operations in progress and releases all claims and locks.
	Close() error
}

// Errors of a Store.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("append conflict: the conversation does not have the expected event count")
	ErrClaimed  = errors.New("another process is working on the conversation")
	ErrDamaged  = errors.New("stored data is damaged")
	ErrFull     = errors.New("the store cannot be written to; its disk may be full")
	ErrCursor   = errors.New("the cursor does not come from an earlier page")
	ErrClosed   = errors.New("the store is closed")

	// ErrUnavailable means an unreachable store, or an I/O error. A commit that fails
	// with it may still have been applied atomically, which the next Read shows.
	ErrUnavailable = errors.New("the store cannot be reached")
)

// Commit is a batch of events, with the data that derives from them.
type Commit struct {
	Head    Head // the conversation after the events are appended
	After   int  // the expected event count before the append
	Events  [][]byte
	Blobs   []Blob // that Events refer to; one that the conversation has already is skipped
	Charges []Charge
	Quotas  []QuotaCharge // see State.ListQuotaCharges
	Audit   []AuditRecord // inserted, or replaced if they exist; see State.AuditChanges
}

// maxIDLength limits a conversation id, in bytes.
const maxIDLength = 256

// Validate fails for a commit that no store accepts.
func (c Commit) Validate() error {
	if id := c.Head.ID; id == "" || len(id) > maxIDLength || strings.ContainsRune(id, 0) {
		return fmt.Errorf("a conversation id must have 1 to %d bytes, none of them zero", maxIDLength)
	}
	return nil
}

// Head is the summary of a conversation that a Store indexes and lists.
type Head struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Persona   string    `json:"persona"`
	Workspace string    `json:"workspace,omitempty"`
	User      string    `json:"user"`
	Parent    string    `json:"parent,omitempty"` // of a sub-agent's conversation
	Title     string    `json:"title,omitempty"`
	Created   time.Time `json:"created"`
	Updated   time.Time `json:"updated"`

	Run       string    `json:"run,omitempty"`       // the latest
	Status    Status    `json:"status,omitempty"`    // of Run, or unfinished while a call is detached
	Due       time.Time `json:"due,omitzero"`        // when a paused run must be resumed
	Approvals int       `json:"approvals,omitempty"` // how many are pending
	Delegated bool      `json:"delegated,omitempty"` // one of them is for someone other than the user
}

// Query selects heads. Its cost is proportional to the result, not to the store.
type Query struct {
	User       string // only this user's, in any workspace
	Unfinished bool   // only those whose latest run is running or waiting
	Cursor     string
	Limit      int // 0: all
}

// Status is the state of a run.
type Status string

// A run is Running or Waiting (for a person) until it ends in one of the others.
const (
	Running   Status = "running"
	Waiting   Status = "waiting"
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	Exhausted Status = "exhausted"
)

// Unfinished reports whether a run with this status has yet to end.
func (s Status) Unfinished() bool { return s == Running || s == Waiting }

// Amount is spending, or a limit on it.
type Amount struct {
	Runs   int     `json:"runs,omitempty"`
	Tokens int     `json:"tokens,omitempty"`
	Cost   float64 `json:"cost,omitempty"`
}

// Charge adds to one account of the ledger. Negative amounts refund an unused
// reservation.
type Charge struct {
	Budget  string    `json:"budget"`  // "user", "workspace" or "agent"
	Account string    `json:"account"` // unique to the budget's holder and window
	Resets  time.Time `json:"resets"`  // the end of the window; the account may be dropped a day later
	Amount  Amount    `json:"amount"`
	Limit   Amount    `json:"limit,omitzero"` // zero fields set no limit
}

// Apply returns the account's total after the charge, or *OverBudget. A refund
// is never rejected, and never takes a total below zero.
func (c Charge) Apply(spent Amount) (Amount, error) {
	total := Amount{
		Runs:   max(0, spent.Runs+c.Amount.Runs),
		Tokens: max(0, spent.Tokens+c.Amount.Tokens),
		Cost:   max(0, math.Round((spent.Cost+c.Amount.Cost)*1e12)/1e12), // so that 0.1 and 0.2 fit in 0.3
	}
	switch {
	case c.Limit.Runs > 0 && c.Amount.Runs >= 0 && total.Runs > c.Limit.Runs:
		return spent, &OverBudget{c, "runs", c.Limit.Runs}
	case c.Limit.Tokens > 0 && c.Amount.Tokens >= 0 && total.Tokens > c.Limit.Tokens:
		return spent, &OverBudget{c, "tokens", c.Limit.Tokens}
	case c.Limit.Cost > 0 && c.Amount.Cost >= 0 && total.Cost > c.Limit.Cost:
		return spent, &OverBudget{c, "cost", c.Limit.Cost}
	}
	return total, nil
}

// OverBudget is the error for a Charge that would exceed its limit.
type OverBudget struct {
	Charge Charge
	Key    string
	Limit  any
}

func (e *OverBudget) Error() string {
	budget, resets := fmt.Sprintf("budgets.%s.%s (%v)", e.Charge.Budget, e.Key, e.Limit), e.Charge.Resets.UTC().Format(time.RFC3339)
	if _, err := e.Charge.Apply(Amount{}); err != nil { // waiting would not help
		return fmt.Sprintf("%s is too small for one model call of about %d tokens", budget, e.Charge.Amount.Tokens)
	}
	return budget + " is used up until " + resets
}

// The kinds under which a store that keeps accounts as items lists them. No vault kind hashes to these.
var (
	BudgetAccountKind = Digest{}  // the value is the JSON of an Amount
	QuotaAccountKind  = Digest{1} // the value is the JSON of a QuotaAccount
)

// AccountGracePeriod is how long an account outlives its window, for runs that finish late.
const AccountGracePeriod = 24 * time.Hour

// RetentionDeadline returns the time before which a Store must not delete the
// account. It is zero for a charge with no window.
func (c Charge) RetentionDeadline(now time.Time) time.Time {
	switch {
	case c.Resets.IsZero():
		return time.Time{}
	case c.Resets.After(now):
		return c.Resets.Add(AccountGracePeriod)
	}
	return now.Add(AccountGracePeriod)
}

// WrapDamageError adds to err the part of conversation that a Store cannot read.
func WrapDamageError(conversation, part string, err error) error {
	return fmt.Errorf("conversation %s, %s: %w", conversation, part, err)
}
