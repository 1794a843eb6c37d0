package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/bridle/bridle/engine/journal"
)

// HasSameArgs reports whether earlier, the visible arguments of another call of
// the tool, describe the same operation as v. One call may omit arguments that
// the other has, since those are optional, but all that both have must be equal.
func (v CheckResult) HasSameArgs(earlier json.RawMessage) bool {
	fewer, more := v.selectComparableArgs(v.RedactedArgs), v.selectComparableArgs(earlier)
	if len(fewer) > len(more) {
		fewer, more = more, fewer
	}
	for name, value := range fewer {
		if !reflect.DeepEqual(value, more[name]) {
			return false
		}
	}
	return true
}

// checkDetachedPeers denies a call that repeats one which was detached when it was proposed,
// even if that one has ended since: the model had not seen its outcome.
func (v CheckResult) checkDetachedPeers(call *journal.Call) *Denial {
	for _, peer := range call.DetachedPeers {
		args := peer.RedactedArgs
		if args == nil { // it is behind another call, and the gate has not parsed it
			args = []byte(peer.ModelProposal.Args)
		}
		switch {
		case peer.Delegation != nil: // a sub-agent has one run at a time
			return &Denial{Rule: RulePending, Message: "The call was not made: this agent's earlier task was still waiting for approval. You will be told its outcome."}
		case (v.Tool.Write || peer.Approval != nil) && v.HasSameArgs(args):
			return &Denial{Rule: RulePending, Message: "The call was not made: the same call had been submitted already, and was waiting for approval. You will be told its outcome."}
		}
	}
	return nil
}

// selectComparableArgs omits null arguments, and those bound to a value that
// can differ between two attempts at one operation, such as op.id.
func (v CheckResult) selectComparableArgs(data json.RawMessage) map[string]any {
	args := DecodeArgs(data)
	maps.DeleteFunc(args, func(name string, value any) bool {
		bind := v.Tool.Config.Bind[name]
		return value == nil || bind != nil && !bind.ReadsOnly("user", "inputs", "args", "urlHost", "isSubpath")
	})
	return args
}

// RequireApprovalForDuplicates makes the call require approval, because count identical
// writes in other conversations have an unknown outcome. The warning names no
// user, conversation or argument, since those writes may be another user's.
func (t *ApprovalRequirement) RequireApprovalForDuplicates(tool string, count int) {
	warning := fmt.Sprintf("%d call(s) of %s with the same arguments in another conversation have an unknown outcome and may have taken effect. Check before you approve this one.", count, tool)
	t.Warning, t.Reason, t.CanApproveForConversation = strings.TrimSpace(t.Warning+" "+warning), reasonPossibleDuplicate, false
}
