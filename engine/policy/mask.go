package policy

import (
	"fmt"

	"github.com/bridle/bridle/engine/journal"
)

// RuleMask denies a call whose arguments have a placeholder with no value.
const RuleMask = "mask"

// CheckMaskPlaceholders returns a denial if call has a placeholder that could not be restored.
func CheckMaskPlaceholders(call *journal.Call) *Denial {
	masked := call.Reply.Masked
	if masked == nil || masked.UnknownPlaceholders[call.ID] == "" {
		return nil
	}
	return &Denial{Rule: RuleMask, Message: fmt.Sprintf("The call was not made. %s is not a placeholder of this conversation. "+
		"Copy one exactly from an earlier message or result, or ask the user for the value.", masked.UnknownPlaceholders[call.ID])}
}
