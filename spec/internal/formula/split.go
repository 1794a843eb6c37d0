package formula

import (
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// Split returns the operator and the operands' sources if source is a binary
// operation, and otherwise three empty strings.
func Split(source string) (operator, left, right string) {
	tree, err := parser.Parse(source)
	if err != nil {
		return "", "", ""
	}
	node, isBinary := tree.Node.(*ast.BinaryNode)
	if !isBinary {
		return "", "", ""
	}
	return node.Operator, node.Left.String(), node.Right.String()
}
