package driver

import (
	"context"
	"encoding/json"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/prompt"
)

// builtinTools reach no server, and show only what has passed the gate and still
// would, so guards and approval rules do not apply to them.
var builtinTools = []*model.Tool{prompt.RecallTool, prompt.SearchTool}

func (it *iteration) runBuiltinTool(ctx context.Context, call journal.Call, t *policy.Tool) error {
	args, denial := t.ValidateArgs(call.ModelProposal.Args)
	if denial != nil {
		return it.writer.AppendBuffered(&journal.CallDenied{Call: call.ID, Rule: denial.Rule, Message: denial.Message})
	}
	m := it.persona.Model
	info, _ := it.agent.Models[m].Describe(ctx) // if a fallback model is in use, the default window size applies
	if err := it.recordCallStart(&call, &journal.CallStarted{Call: call.ID, Args: args}); err != nil {
		return err
	}
	return it.writer.Update(func(l *conversation.Locked) error {
		finished := &journal.CallFinished{Call: call.ID, Status: journal.OK}
		var parsed struct {
			prompt.RecallQuery
			Keywords string `json:"query"`
		}
		err := json.Unmarshal(args, &parsed)
		switch {
		case err != nil:
			finished = newCallFinishedEvent(call.ID, journal.Errored, "A number in the arguments is too large.")
		case t.ID == prompt.SearchTool.ID:
			finished.Result = prompt.SearchTools(it.tools.Offered, parsed.Keywords)
		default:
			window := it.newWindow(l, m, info)
			if attachment := window.FindRecalledAttachment(parsed.RecallQuery); attachment != nil && attachment.Text.Size > 0 {
				text, err := it.loadBlob(ctx, attachment.Text.Blob, attachment.Text.Size)
				if err != nil {
					return err
				}
				window.AttachmentTexts = map[string]string{attachment.Text.Blob: string(text)}
			}
			if finished.Result, err = window.RecallResult(parsed.RecallQuery, it.newGate(l.State()).GetStoredResult); err != nil {
				finished = newCallFinishedEvent(call.ID, journal.Errored, "Nothing was found: %v.", err)
			}
			finished.Result.Hidden = policy.ListHideRules(it.agent.Spec)
			if err := it.storeMaskedValues(l); err != nil {
				return err
			}
		}
		return l.AppendBuffered(finished)
	})
}
