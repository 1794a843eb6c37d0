package spec

import (
	"math/rand/v2"
	"testing"
)

func TestApproverFilterAcceptsEveryoneThatItsRuleDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(19, 20))
	terms := []string{
		`"manager" in approver.roles`, `approver.id != user.id`, `approver.id == user.claims.manager`, `args.team in approver.roles`,
		`approver.id in args.owners`, `(approver.claims.level ?? 0) - (1 - 2) > 2`, `approver.claims.level == args.n + 1`, `args.n > 1`, `tainted`,
		`any(approver.roles, # == "lead")`, `"lead" not in approver.roles`, `"level" in approver.claims`, `approver.claims.level >= args.n`,
	}
	var generateRule func(depth int) string
	generateRule = func(depth int) string {
		if depth == 0 || random.IntN(4) == 0 {
			return terms[random.IntN(len(terms))]
		}
		left, right := generateRule(depth-1), generateRule(depth-1)
		return []string{"(" + left + ") && (" + right + ")", left + " or " + right, left + " and " + right, "!(" + left + ")"}[random.IntN(4)]
	}
	chooseName := func() string { return []string{"ana", "manager", "lead"}[random.IntN(3)] }
	excludedCount := 0
	for range 300 {
		source := generateRule(3)
		rule, diagnostics := compileExpr(source, approverScope.getTypes())
		if rule == nil {
			t.Fatalf("%s: %v", source, diagnostics)
		}
		filter := compileApproverFilter(source)
		for range 20 {
			approver := User{ID: chooseName(), Roles: []string{chooseName()}, Claims: []map[string]any{nil, {"level": random.IntN(4)}}[random.IntN(2)]}
			env, operands := &Env{
				Approver: approver, User: User{ID: "ana", Claims: map[string]any{"manager": chooseName()}}, Tainted: random.IntN(2) == 0,
				Args: map[string]any{"team": chooseName(), "owners": []any{chooseName()}, "n": random.IntN(4)},
			}, Operands{}
			filter.CollectOperands(env, operands)
			isAccepted := filter.Accepts(Env{Approver: approver}, operands)
			if rule.IsTrue(env) && (!isAccepted || !filter.Accepts(Env{Approver: approver}, nil)) {
				t.Fatalf("the filter of %s excludes %+v, with operands %s", source, approver, operands)
			}
			if !isAccepted {
				excludedCount++
			}
		}
	}
	if excludedCount < 1000 {
		t.Errorf("the filters excluded only %d of 6000 approvers", excludedCount)
	}
}
