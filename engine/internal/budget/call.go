// Package budget applies token and cost budgets to model calls. A call reserves
// its worst case on every shared budget, waits while other calls' reservations
// leave too little, and is cut off when a budget runs out.
package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/spec"
)

const (
	// minOutputTokens is the output that a shared budget must have left for a call to start.
	minOutputTokens = 512
	// defaultMaxOutputTokens is reserved if the file sets no max_output_tokens. Hosted
	// models reason without streaming it, so only their output limit bounds a reply.
	defaultMaxOutputTokens = 128_000
)

// Payer is an agent whose shared budgets a model call is charged to.
type Payer struct {
	Agent   string
	Budgets spec.Budgets
}

// ListAccounts returns the ledger accounts that limit the tokens or cost of user at a time.
func ListAccounts(payers []Payer, user spec.User, at time.Time) (accounts []journal.Charge) {
	for _, payer := range payers {
		accounts = append(accounts, policy.BuildCharges(payer.Agent, payer.Budgets, user, journal.Amount{}, at)...)
	}
	return slices.DeleteFunc(accounts, func(c journal.Charge) bool { return c.Limit == journal.Amount{} })
}

// cutOffError means that a budget ran out while a reply was streaming.
type cutOffError struct{ limit string }

func (e *cutOffError) Error() string { return "the reply was cut off at " + e.limit }

// IsExhausted reports whether err means that a budget does not allow the run to continue.
func IsExhausted(err error) bool {
	return errors.As(err, new(*policy.BudgetExhaustedError)) || errors.As(err, new(*journal.OverBudget)) || errors.As(err, new(*cutOffError))
}

// Call is the budget of one model call.
type Call struct {
	Price        spec.Price
	PromptTokens int
	RunLimits    spec.RunBudget
	RunSpent     journal.ModelUsage // before this call

	reservation *reservation // nil if no shared budget applies
}

// Reserve waits until the accounts can cover the call, or fails if they never will.
// maxOutputTokens and contextWindow are 0 if unknown.
func (c *Call) Reserve(ctx context.Context, table *ReservationTable, listAccounts func() []journal.Charge, maxOutputTokens, contextWindow int) (err error) {
	maxOutputTokens = cmp.Or(maxOutputTokens, min(cmp.Or(contextWindow, defaultMaxOutputTokens), defaultMaxOutputTokens))
	request := policy.ReservationRequest{Minimum: c.EstimateMinimum(maxOutputTokens), Maximum: c.estimateAmount(maxOutputTokens)}
	c.reservation, err = table.reserveAccounts(ctx, listAccounts, request)
	return err
}

// EstimateMinimum returns what a shared budget must have left for the call to start. maxOutputTokens is 0 if unknown.
func (c *Call) EstimateMinimum(maxOutputTokens int) journal.Amount {
	return c.estimateAmount(min(minOutputTokens, cmp.Or(maxOutputTokens, minOutputTokens)))
}

// estimateAmount prices the prompt as if it were all written to the provider's cache, if that costs more.
func (c *Call) estimateAmount(outputTokens int) journal.Amount {
	price := c.Price
	price.Input = max(price.Input, price.CacheWrite)
	usage := policy.PriceUsage(price, model.Usage{Input: c.PromptTokens, Output: outputTokens})
	return journal.Amount{Tokens: usage.Tokens(), Cost: usage.Cost}
}

// CheckRunLimits fails if the prompt and outputTokens reach the run's own budget.
func (c *Call) CheckRunLimits(outputTokens int) error {
	return policy.CheckSpendBudget(c.RunLimits, c.RunSpent, policy.PriceUsage(c.Price, model.Usage{Input: c.PromptTokens, Output: outputTokens}))
}

// CheckOutput fails if a reply that has streamed outputTokens must be cut off.
// If the reply has outgrown its reservation, CheckOutput waits for a larger one.
func (c *Call) CheckOutput(ctx context.Context, outputTokens int) error {
	if limit, ok := errors.AsType[*policy.BudgetExhaustedError](c.CheckRunLimits(outputTokens)); ok {
		return &cutOffError{fmt.Sprintf("budgets.run.%s (%v)", limit.Key, limit.Limit)}
	}
	if c.reservation == nil {
		return nil
	}
	used := c.estimateAmount(outputTokens)
	if granted := c.reservation.granted; used.Tokens <= granted.Tokens && used.Cost <= granted.Cost {
		return nil
	}
	err := c.reservation.extendGrant(ctx, policy.ReservationRequest{Minimum: used, Maximum: c.estimateAmount(2 * outputTokens), Extension: true})
	if over, ok := errors.AsType[*journal.OverBudget](err); ok {
		return &cutOffError{fmt.Sprintf("budgets.%s.%s (%v), which resets at %s", over.Charge.Budget, over.Key, over.Limit, over.Charge.Resets.Format(time.RFC3339))}
	}
	return err
}

// BuildCharges returns the ledger charges for the call's usage.
func (c *Call) BuildCharges(usage journal.ModelUsage) []journal.Charge {
	if c.reservation == nil {
		return nil
	}
	return policy.ChargeAccounts(c.reservation.accounts, journal.Amount{Tokens: usage.Tokens(), Cost: usage.Cost})
}

// Release ends the reservation. The call's charges must be in the ledger by then.
func (c *Call) Release() {
	if c.reservation != nil {
		c.reservation.releaseAll()
	}
}
