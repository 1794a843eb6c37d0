package crashtest_test

import (
	"context"
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// followUpRoute is how the user writes while another person's approval is pending.
type followUpRoute string

const (
	followUpInNewRun   followUpRoute = "+new_run"
	followUpBySteering followUpRoute = "+steering"

	followUpText = "Any news?"
)

// listSweepFlows returns writeFlows, and again with each followUpRoute those that another person approves.
func listSweepFlows() []writeFlow {
	flows := slices.Clone(writeFlows)
	for _, flow := range writeFlows {
		if flow.Approver != "" && flow.Approver != flow.User {
			for _, flow.FollowUp = range []followUpRoute{followUpInNewRun, followUpBySteering} {
				flows = append(flows, flow)
			}
		}
	}
	return flows
}

// sendFollowUp sends the flow's follow-up message, while a.LastRun waits for the approver.
func (a *attempt) sendFollowUp(ctx context.Context) (err error) {
	input := journal.Input{Text: followUpText}
	if a.flow.FollowUp == followUpBySteering {
		return a.Steer(ctx, a.LastRun.ID, input)
	}
	a.LastRun, err = a.Start(ctx, engine.Message{Conversation: a.LastRun.Conversation, User: a.User, Input: input, MayDetach: true})
	return err
}

// followDetachedCall makes a.LastRun stand for the whole conversation, until the run that resumes its call has ended.
func (a *attempt) followDetachedCall(ctx context.Context) error {
	transcript, err := a.Conversation(ctx, a.LastRun.ID)
	if err != nil {
		return err
	}
	a.hasSentFollowUp = slices.ContainsFunc(transcript.Messages, func(m engine.TranscriptEntry) bool { return m.Text == followUpText })
	if a.LastRun.ID != transcript.Run || a.LastRun.Status != transcript.Status {
		a.LastRun = engine.Run{ID: transcript.Run, Status: journal.Running, Approvals: transcript.Runs[0].Approvals}
	}
	return nil
}
