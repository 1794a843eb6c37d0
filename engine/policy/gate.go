package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// Gate checks the calls of a conversation's latest run against an agent file.
type Gate struct {
	Agent *spec.Agent
	Tools *Toolset
	State *journal.State
	Facts *Facts // of the one call being checked; if nil, every lookup fails
}

// CheckResult is the result of Gate.CheckCall. Unless it has a Denial, the call may
// be sent once it is prepared and has the Approval that it requires.
type CheckResult struct {
	Denial       *Denial
	Tool         *Tool
	Args         json.RawMessage // to be sent
	RedactedArgs json.RawMessage // Args without those bound from `prepared`, or from a hidden field of a lookup
	Approval     ApprovalRequirement
	QuotaAmounts []QuotaAmount
	QuotaCharges []journal.QuotaCharge // set by Gate.CheckQuotas
}

// RequiresApproval reports whether a person must approve the call before it is sent.
func (r CheckResult) RequiresApproval() bool {
	return r.Approval.Reason != "" || r.Approval.QuotaReason != ""
}

// Denial is the reason that a call is rejected. Message is for the model.
type Denial struct {
	Rule, Message string
	Detail        string // for operators: Message with the causes of errors, if it omits any
	IsTemporary   bool   // the results of other calls could make the call allowed
	Remedy        journal.Remedy
}

// The built-in rules that deny calls. The Rule of a guard or a quota is its name.
const (
	RulePersona = "persona"
	RuleSchema  = "schema"
	RuleBind    = "bind"
	RuleLookups = "lookups"
	RuleBudget  = "budget"
	RulePending = "pending"
)

// CheckCall applies persona, schema, binds, repeats of detached calls, guards, quota amounts and approval rules, in that order.
// It is called again after `prepare`, and again just before each send attempt.
// If g.Facts.HasMissing is true afterwards, the result is a denial that must be discarded.
func (g Gate) CheckCall(call *journal.Call) CheckResult {
	result := g.evaluateRules(call)
	if result.Denial == nil && call.Approval != nil && call.Approval.IsApproved() && len(g.Agent.Lookups) > 0 {
		// These request the lookups of ExplainOutdatedApproval.
		g.MayDecide(call.Approval, call.Approval.Decision.By)
		g.isPreviewOutdated(call.Approval, result)
	}
	return g.denyIfFactsIncomplete(result)
}

func (g Gate) evaluateRules(call *journal.Call) CheckResult {
	t := g.Tools.FindByID(call.Tool)
	if t == nil || !t.Offered {
		return CheckResult{Denial: g.denyUnavailableTool(call)}
	}
	args, err := t.parseArgs(call.ModelProposal.Args)
	if err == nil {
		err = g.checkRuleKeys(t, args)
	}
	if err != nil {
		return CheckResult{Denial: newSchemaDenial(err)}
	}
	env := g.BuildCallEnv(call, t.Write, args)
	isPrepared := call.PrepareResult != nil || t.Config.Prepare == nil
	if err := t.applyBinds(env, isPrepared); err != nil {
		if failure, ok := errors.AsType[*lookupError](err); ok {
			return CheckResult{Denial: newLookupDenial(RuleBind, failure)}
		}
		return CheckResult{Denial: &Denial{Rule: RuleBind, Message: fmt.Sprintf("The call was not made, and other arguments will not help: %v.", err)}}
	}
	result := CheckResult{Tool: t, Args: encodeJSON(env.Args)}
	result.RedactedArgs = result.Args
	if secretArgs := slices.Concat(t.preparedArgs, g.listArgsFromHiddenFields(t, env)); len(secretArgs) > 0 {
		result.RedactedArgs = encodeJSON(omitKeys(env.Args, secretArgs))
	}
	var unboundArgs []string
	if !isPrepared {
		unboundArgs = t.preparedArgs
	}
	if result.Denial = result.checkDetachedPeers(call); result.Denial == nil {
		result.Denial = g.checkAttachmentReferences(result.Args)
		if result.Denial == nil {
			result.Denial = g.evaluateGuards(t, env, unboundArgs)
		}
	}
	if result.Denial == nil {
		result.QuotaAmounts, result.Denial = g.evaluateQuotaAmounts(t, env, unboundArgs)
	}
	if result.Denial == nil {
		result.Approval = g.evaluateApprovalRequirement(t, call, env)
		result.Approval.Reason = cmp.Or(call.VoidReason, result.Approval.Reason)
	}
	return result
}

// GetArgsBeforePrepare returns Args without those bound from `prepared`.
func (r CheckResult) GetArgsBeforePrepare() map[string]any {
	return omitKeys(DecodeArgs(r.Args), r.Tool.preparedArgs)
}

func omitKeys(object map[string]any, keys []string) map[string]any {
	object = maps.Clone(object)
	maps.DeleteFunc(object, func(key string, _ any) bool { return slices.Contains(keys, key) })
	return object
}

// ValidateArgs validates and encodes rawArgs for a built-in tool, which has no other checks.
func (t *Tool) ValidateArgs(rawArgs string) (json.RawMessage, *Denial) {
	args, err := t.parseArgs(rawArgs)
	if err != nil {
		return nil, newSchemaDenial(err)
	}
	return encodeJSON(args), nil
}

func newSchemaDenial(err error) *Denial {
	return &Denial{Rule: RuleSchema, Message: fmt.Sprintf("The call was not made. Its arguments are invalid: %v.", err)}
}

// BuildCallEnv returns the environment in which expressions about call are evaluated.
func (g Gate) BuildCallEnv(call *journal.Call, write bool, args map[string]any) *spec.Env {
	env := g.BuildRunEnv()
	env.Tool, env.Write, env.Args, env.OpID = call.Tool, write, args, call.OpID()
	env.Prepared = DecodeResult(call.PrepareResult)
	if call.SendCount > 0 { // a call does not count against itself when it is checked again
		env.Usage.ToolCalls--
	}
	return env
}

// BuildRunEnv returns the expression environment of the latest run.
func (g Gate) BuildRunEnv() *spec.Env {
	s, run := g.State, g.State.LatestRun()
	env := &spec.Env{
		Inputs: DecodeArgs(run.Inputs),
		User:   run.User, Persona: s.Persona, Tainted: s.Tainted, History: s,
		Usage: spec.Usage{Steps: run.Usage.Steps, ToolCalls: run.Usage.ToolCalls, Tokens: run.Usage.Tokens(), Cost: run.Usage.Cost},
	}
	if g.Facts == nil {
		env.Now = g.Agent.Now()
	} else {
		env.Now, env.ResolveLookup = g.Facts.now, g.Facts.resolveLookup
	}
	return env
}

func (g Gate) formatOfferedTools() string {
	const maxNames = 40
	var names []string
	for _, t := range g.Tools.Offered[:min(len(g.Tools.Offered), maxNames)] {
		names = append(names, t.Name)
	}
	if len(g.Tools.Offered) > maxNames {
		names = append(names, "…")
	}
	return fmt.Sprintf("Available tools: %s.", cmp.Or(strings.Join(names, ", "), "none"))
}

// applyBinds adds the bound arguments to env.Args: first those that do not read
// `prepared`, then, if isPrepared is true, the others.
func (t *Tool) applyBinds(env *spec.Env, isPrepared bool) error {
	if len(t.boundArgs) == 0 {
		return nil
	}
	for _, fromPrepared := range []bool{false, true} {
		args := maps.Clone(env.Args)
		var pendingErr error
		for _, name := range t.boundArgs {
			if slices.Contains(t.preparedArgs, name) != fromPrepared {
				continue
			}
			if fromPrepared && !isPrepared {
				return nil
			}
			var err error
			args[name], err = t.Config.Bind[name].Eval(env)
			if errors.Is(err, spec.ErrLookupPending) {
				pendingErr = err
				continue // the other binds may request lookups too
			} else if failure, ok := errors.AsType[*lookupError](err); ok {
				return failure
			} else if err != nil {
				return fmt.Errorf("the value for %q cannot be worked out", name)
			}
			// A server may treat an empty tenant as no filter.
			if isEmpty(args[name]) && t.Config.Bind[name].Reads("user") {
				return fmt.Errorf("%q is bound to %s, which is empty for this user", name, t.Config.Bind[name])
			}
		}
		if pendingErr != nil {
			return pendingErr
		}
		env.Args = args
	}
	err := t.fullSchema.Validate(env.Args)
	if err != nil && (len(t.preparedArgs) > 0 || t.bindsLookup()) { // the validation error would quote the value
		return fmt.Errorf("the value bound to one of %s does not fit the tool's schema", strings.Join(t.boundArgs, ", "))
	}
	return err
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// encodeJSON cannot fail on values in the form of package jsonvalue.
func encodeJSON(value any) json.RawMessage {
	data, _ := jsonvalue.Encode(value)
	return data
}

// DecodeArgs decodes a JSON object that the engine encoded. It returns nil if data is empty.
func DecodeArgs(data json.RawMessage) map[string]any {
	value, _ := jsonvalue.Parse(data)
	args, _ := value.(map[string]any)
	return args
}

// DecodeResult returns result as expressions see it: its structured content, else its
// text parsed as JSON, else its text.
func DecodeResult(result *journal.RawResult) any {
	if result == nil {
		return nil
	}
	data := result.Structured
	if data == nil {
		data = []byte(result.Text)
	}
	if value, err := jsonvalue.Parse(data); err == nil {
		return value
	}
	return result.Text
}
