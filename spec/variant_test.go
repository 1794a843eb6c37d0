package spec_test

import (
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

func TestInvalidVariantsAreReported(t *testing.T) {
	for variants, expected := range map[string]string{
		"a: {instructions: x}":                                                   "`percent`",
		"a: {percent: -1, instructions: x}":                                      "0 or more",
		"a: {percent: 10}":                                                       "changes nothing",
		"default: {percent: 1, instructions: x}":                                 "no variant",
		"a b: {percent: 1, instructions: x}":                                     "letters, digits",
		"a: {percent: 1, model: ollama/n, guards: []}":                           "cannot change rights",
		"a: {percent: 1, model: openai/n}":                                       "needs a `price`",
		"a: {percent: 60, model: ollama/n}, b: {percent: 40.5, model: ollama/n}": "add up to 100.5",
	} {
		problems := collectProblems(t, "model: ollama/m\nvariants: {"+variants+"}\nbudgets: {run: {cost: 1}}", newOptionsWithEnv(nil))
		testutil.Contains(t, variants, problems.Error(), expected)
	}
}

func TestVariantsDividePercentiles(t *testing.T) {
	agent := loadAgent(t, "model: ollama/m\nvariants: {off: {percent: 0, instructions: x}, a: {percent: 10, instructions: x}, b: {percent: 0.5, instructions: x}}", nil)
	for percentile, expected := range map[float64]string{0: "a", 9.99: "a", 10: "b", 10.49: "b", 10.5: "default", 99.99: "default"} {
		testutil.Equal(t, "the variant", agent.ChooseVariant(percentile), expected)
	}
}

func TestVersionChangesOnlyWithBehaviour(t *testing.T) {
	const base = "model: {name: ollama/m, api_key: '${KEY}'}\ninstructions: Help ${WHO}.\n"
	variables := map[string]string{"KEY": "first-secret", "WHO": "them"}
	original := loadAgent(t, base, variables).Version
	for addition, isChanged := range map[string]bool{
		"# a comment": false, "description: Helps.": false, "variants: {a: {percent: 5, instructions: x}}": false,
		"budgets: {run: {steps: 3}}": true, "tools: {hr: {command: hr}}": true, "timezone: Asia/Tokyo": true,
	} {
		testutil.Equal(t, addition, loadAgent(t, base+addition, variables).Version != original, isChanged)
	}
	testutil.Equal(t, "after a key rotation", loadAgent(t, base, map[string]string{"KEY": "second-secret", "WHO": "them"}).Version, original)
	testutil.Equal(t, "changed by a variable in the instructions", loadAgent(t, base, map[string]string{"KEY": "k", "WHO": "us"}).Version != original, true)
	getVariantVersion := func(keys string) string {
		return loadAgent(t, base+"variants: {a: {"+keys+"}}", variables).Variants[0].Version
	}
	first := getVariantVersion("percent: 5, instructions: x")
	testutil.Equal(t, "with another percent", getVariantVersion("percent: 50, instructions: x"), first)
	testutil.Equal(t, "distinct", first != original && first != getVariantVersion("percent: 5, instructions: y"), true)
}
