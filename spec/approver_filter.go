package spec

import (
	"encoding/json"
	"fmt"

	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec/internal/formula"
)

const maxOperandBytes = 256

// ApproverFilter is a necessary condition of a `by` rule that needs no conversation,
// so that an inbox can skip many requests at once. A nil filter accepts everyone.
type ApproverFilter struct {
	// Either these three are set,
	left, right *ApproverFilter
	needsBoth   bool
	// or test is. It reads `approver`, and the value of operand as args.operand.
	test    *Expr
	operand *Expr // reads only the request; may be nil
}

// Operands holds the values with which `by` rules compare an approver, by expression.
type Operands map[string]json.RawMessage

// compileApproverFilter keeps the terms of source that read only the approver, or that
// test the approver for equality with, or membership of, a value of the request.
func compileApproverFilter(source string) *ApproverFilter {
	compileInScope := func(source string, names ...string) *Expr {
		e, _ := compileExpr(source, scope{}.addNames(names...).getTypes())
		return e
	}
	if test := compileInScope(source, "approver"); test != nil {
		return &ApproverFilter{test: test}
	}
	switch operator, left, right := formula.Split(source); operator {
	case "&&", "and", "||", "or":
		return &ApproverFilter{left: compileApproverFilter(left), right: compileApproverFilter(right), needsBoth: operator == "&&" || operator == "and"}
	case "==", "in":
		format := "(%s) %s args.operand"
		if compileInScope(left, "approver") == nil {
			format, left, right = "args.operand %[2]s (%[1]s)", right, left
		}
		test, operand := compileInScope(fmt.Sprintf(format, left, operator), "approver", "args"), compileInScope(right, "user", "args")
		if test != nil && operand != nil && compileInScope(left, "approver") != nil {
			return &ApproverFilter{test: test, operand: operand}
		}
	}
	return nil
}

// CollectOperands adds to operands the values that Accepts needs of the request in env.
func (f *ApproverFilter) CollectOperands(env *Env, operands Operands) {
	if f == nil {
		return
	}
	f.left.CollectOperands(env, operands)
	f.right.CollectOperands(env, operands)
	if value, err := f.operand.Eval(env); err == nil {
		if encoded, err := jsonvalue.Encode(value); err == nil && len(encoded) <= maxOperandBytes {
			operands[f.operand.String()] = encoded
		}
	}
}

// Accepts is false only if the rule cannot be true for env.Approver and a request with
// these operands. An operand is absent if the rule has been edited since the request.
func (f *ApproverFilter) Accepts(env Env, operands Operands) bool {
	switch {
	case f == nil:
		return true
	case f.test == nil && f.needsBoth:
		return f.left.Accepts(env, operands) && f.right.Accepts(env, operands)
	case f.test == nil:
		return f.left.Accepts(env, operands) || f.right.Accepts(env, operands)
	case f.operand != nil:
		value, err := jsonvalue.Parse(operands[f.operand.String()])
		if err != nil {
			return true
		}
		env.Args = map[string]any{"operand": value}
	}
	return f.test.IsTrue(&env)
}
