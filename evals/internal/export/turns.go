package export

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/evals/internal/evalfile"
	"github.com/bridle/bridle/evals/internal/runner"
)

// converter converts a conversation's records to turns. A turn starts with each thing that
// a person did while no run was advancing. What they did meanwhile is in the script.
type converter struct {
	*builder
	turn        *turnYAML
	messageTurn *turnYAML      // the latest turn that sends a message
	turnNumbers map[string]int // by the id of the run that the turn starts
	callOrder   map[*journal.Call]int
	awaited     map[string]*awaitedItem // by the id of an approval or a question, or the name of a source
	isIdle      bool                    // the last run has ended, and nothing has started another yet

	run      *journal.Run
	lastStep *stepYAML
	steering []string // sent while the run was advancing, and not yet in the script
	// queuedCount is the number of messages in the run's queue that precede steering.
	queuedCount int
	// isInterrupted means that the run did not wait when it was ended by something that a script can reproduce only as a cancel.
	isInterrupted bool
	// postponed has the decisions on detached calls that were made while the run was advancing.
	postponed []*journal.ApprovalDecided
}

// awaitedItem is something that the scenario needs from a person.
type awaitedItem struct {
	call        *journal.Call // nil for a sign-in
	isDelegated bool
	isDetached  bool
}

func (b *builder) convertRecords() {
	c := &converter{builder: b, awaited: map[string]*awaitedItem{}, callOrder: map[*journal.Call]int{}, turnNumbers: map[string]int{}}
	for i, record := range b.state.Records {
		if index := slices.IndexFunc(b.state.Runs, func(run *journal.Run) bool { return run.StartRecordIndex == i }); index >= 0 {
			c.convertStart(b.state.Runs[index])
		}
		c.convertEvent(record.Event, i)
	}
	if c.run.Status.Unfinished() {
		c.convertEnd()
	}
	for _, turn := range b.scenario.Turns {
		if turn.Script == nil && (turn.Say+turn.Piped != "" || turn.Attach != nil) {
			turn.Script = scriptYAML{}
		}
	}
}

func (c *converter) convertStart(run *journal.Run) {
	c.run, c.lastStep, c.steering, c.queuedCount = run, nil, nil, 0
	c.isInterrupted = !isEndReproducible(run) && !c.wasCancelledWhileWaiting()
	if !run.Input.IsAutomatic { // otherwise a decision has started it
		c.isIdle = false
		c.messageTurn = c.convertInput(run.Input)
		c.addTurn(c.messageTurn)
		c.messageTurn.Replaces, c.turnNumbers[run.ID] = c.turnNumbers[run.Replaces], len(c.scenario.Turns)
	}
}

// isWaiting reports whether the scenario's run waits at this point.
func (c *converter) isWaiting() bool {
	for _, item := range c.awaited {
		if !item.isDetached {
			return true
		}
	}
	return false
}

// markAdvancing notes that the current turn has made a run advance.
func (c *converter) markAdvancing() {
	c.isIdle, c.turn.Expect.Status, c.turn.Expect.Error = false, journal.Waiting, "" // convertEnd sets those of a run's last turn
}

// isEndReproducible reports whether the script of run leads to its status without a cancel.
func isEndReproducible(run *journal.Run) bool {
	switch run.Status {
	case journal.Failed:
		return slices.Contains(evalfile.ModelErrorCodes, run.Error.Code) || run.Error.Code == "invalid_output"
	case journal.Exhausted: // tokens, cost and time differ with a script
		return slices.ContainsFunc([]string{"steps", "tool_calls", "failures", "repeats"}, func(key string) bool {
			return strings.Contains(run.Error.Message, "budgets.run."+key)
		})
	}
	return run.Status != journal.Cancelled
}

func (c *converter) wasCancelledWhileWaiting() bool {
	records := c.state.Records[c.run.StartRecordIndex:]
	index := slices.IndexFunc(records, func(r journal.Record) bool {
		_, isCancel := r.Event.(*journal.CancelRequested)
		return isCancel
	})
	if index < 1 || c.run.Status != journal.Cancelled {
		return false
	}
	pause, isPause := records[index-1].Event.(*journal.RunPaused)
	return isPause && pause.AwaitingUser && !pause.TokenExpired
}

// isOmitted reports whether an interruption kept call from being sent, so that the script must not have it.
func (c *converter) isOmitted(call *journal.Call) bool {
	return c.isInterrupted && !call.WasDetached && call.Status == journal.Denied && (call.DenyingRule == c.run.Error.Code || call.DenyingRule == policy.RuleBudget)
}

func (c *converter) addTurn(turn *turnYAML) {
	if c.turn != nil {
		turn.Expect = c.turn.Expect
	}
	c.turn, c.scenario.Turns = turn, append(c.scenario.Turns, turn)
	if !c.isIdle {
		c.markAdvancing()
	}
}

// convertEvent converts the event of the record at index.
func (c *converter) convertEvent(event journal.Event, index int) {
	switch e := event.(type) {
	case *journal.MessageAdded:
		c.convertMessage(e.Input)
	case *journal.ModelReplied:
		c.markAdvancing()
		c.convertReply(e)
	case *journal.CallStarted:
		c.markAdvancing()
	case *journal.ApprovalRequested:
		if call := c.state.Call(e.Call); !c.isOmitted(call) && !c.isSuperseded(e, index) {
			c.addAwaited(e.ID, &awaitedItem{call: call, isDelegated: e.Delegated})
		}
	case *journal.ApprovalDecided:
		c.convertDecision(e, index)
	case *journal.QuestionsAsked:
		if len(e.IDs) > 0 {
			c.addAwaited(e.IDs[0], &awaitedItem{call: c.state.Call(e.Call)})
		}
	case *journal.QuestionAnswered:
		c.resolveAwaited(e.ID, &turnYAML{Answer: e.Answer.Action})
	case *journal.ConnectionRequired:
		if slices.Contains(c.scenario.SignedOut, e.Source) {
			c.addAwaited(e.Source, &awaitedItem{})
		}
	case *journal.ConnectionMade:
		c.resolveAwaited(e.Source, &turnYAML{SignIn: true})
	case *journal.ConnectionDeclined:
		c.resolveAwaited(e.Source, &turnYAML{SignIn: "decline"})
	case *journal.CallsDetached:
		for _, item := range c.awaited {
			item.isDetached = true
		}
	case *journal.RunPaused:
		if e.AwaitingUser && c.isWaiting() {
			c.addPostponedDecisions(index)
		}
	case *journal.CallFinished:
		if questions := c.state.Call(e.Call).Questions; e.Status == journal.Expired && len(questions) > 0 {
			c.resolveAwaited(questions[0].ID, &turnYAML{Answer: "cancel"})
		}
		if call := c.state.Call(e.Call); e.Status == journal.Expired && call.Approval != nil && c.awaited[call.Approval.ID] != nil {
			c.notes = append(c.notes, "An approval of "+call.Tool+" expired. The scenario withdraws it instead.")
			c.convertDecision(&journal.ApprovalDecided{ID: call.Approval.ID, By: c.run.User, Withdrawn: true}, index)
		}
	case *journal.RunFinished:
		c.convertEnd()
		c.addPostponedDecisions(index)
	}
}

// isSuperseded reports whether the call of request, whose record is at index, needed approval again for a reason that
// the scenario lacks, such as an edit of the agent file. A warning of a duplicate write is reproduced.
func (c *converter) isSuperseded(request *journal.ApprovalRequested, index int) bool {
	for _, record := range c.state.Records[index+1:] {
		if next, isRequest := record.Event.(*journal.ApprovalRequested); isRequest && next.Call == request.Call {
			return next.Warning == request.Warning
		}
	}
	return false
}

func (c *converter) addAwaited(id string, item *awaitedItem) {
	c.markAdvancing()
	c.sendSteeringDuringLastStep() // a queued message keeps the run from waiting for an approver
	c.awaited[id] = item
}

// resolveAwaited adds turn, unless the scenario does not wait for id.
func (c *converter) resolveAwaited(id string, turn *turnYAML) {
	if c.awaited[id] != nil {
		delete(c.awaited, id)
		c.addTurn(turn)
	}
}

func (c *converter) convertMessage(input journal.Input) {
	turn := c.convertInput(input)
	if !c.isWaiting() {
		c.steering = append(c.steering, cmp.Or(strings.TrimSpace(turn.Say+"\n\n"+turn.Piped), "(a file)"))
		c.messageTurn.Attach = append(c.messageTurn.Attach, turn.Attach...) // `steer` has only text
		return
	}
	c.sendSteeringDuringLastStep()
	for id, item := range c.awaited {
		if item.isDetached = true; !item.isDelegated { // the message dismisses it
			delete(c.awaited, id)
		}
	}
	c.addTurn(turn)
	c.messageTurn, c.queuedCount = turn, c.queuedCount+1
}

// sendSteeringDuringLastStep moves c.steering to the latest reply of the script.
func (c *converter) sendSteeringDuringLastStep() {
	if c.lastStep != nil {
		c.lastStep.Steer, c.queuedCount, c.steering = append(c.lastStep.Steer, c.steering...), c.queuedCount+len(c.steering), nil
	}
}

// addStep adds a reply to the script, after the steering messages that were in its request.
func (c *converter) addStep(step *stepYAML, consumedCount int) {
	beforeCount := min(max(consumedCount-c.queuedCount, 0), len(c.steering))
	if beforeCount > 0 {
		c.turn.Script = append(c.turn.Script, &stepYAML{Steer: c.steering[:beforeCount]})
	}
	c.turn.Script, c.lastStep = append(c.turn.Script, step), step
	c.steering, c.queuedCount = c.steering[beforeCount:], max(c.queuedCount-consumedCount, 0)
	c.sendSteeringDuringLastStep()
}

func (c *converter) convertReply(reply *journal.ModelReplied) {
	step, hasCall := &stepYAML{Text: c.redactor.RedactText(model.JoinText(reply.Parts))}, false
	for _, part := range reply.Parts {
		if part.Call == nil {
			continue
		}
		hasCall = true
		if call := c.state.Call(part.Call.ID); !c.isOmitted(call) {
			proposal := stepYAML{Call: call.Tool}
			if args := c.redactor.RedactText(call.ModelProposal.Args); args != "{}" {
				proposal.Args = convertJSON(args)
			}
			step.Calls = append(step.Calls, proposal)
			c.callOrder[call] = len(c.callOrder)
			c.addCall(call)
		}
	}
	switch {
	case len(step.Calls) == 1:
		step.Call, step.Args, step.Calls = step.Calls[0].Call, step.Calls[0].Args, nil
	case step.Calls == nil && hasCall:
		step.Cancel = true
	}
	c.addStep(step, reply.ConsumedMessageCount)
}

func (c *converter) convertDecision(decision *journal.ApprovalDecided, index int) {
	switch {
	case c.awaited[decision.ID] == nil:
	case c.isIdle || c.isWaiting():
		c.addDecision(decision, index)
	default:
		c.postponed = append(c.postponed, decision)
	}
}

// addPostponedDecisions makes the decisions of c.postponed once the run has ended or waits, which is the first moment that a turn can.
func (c *converter) addPostponedDecisions(index int) {
	for _, decision := range c.postponed {
		item := c.awaited[decision.ID]
		c.addDecision(decision, index)
		if c.isIdle && item.call.Run == c.run.ID && !item.call.IsDetached { // the run has reported the outcome, which now takes another
			c.notes = append(c.notes, "An approval of "+item.call.Tool+" was decided during a run. The scenario decides it afterwards, with an added reply.")
			c.turn.Script, c.turn.Expect.Status, c.turn.Expect.Error = scriptYAML{{Text: "The decision has been made."}}, journal.Completed, ""
		}
	}
	c.postponed = nil
}

// addDecision adds a turn that decides one approval, whose record is at index. It names only the tool, unless that could select another approval too.
func (c *converter) addDecision(decision *journal.ApprovalDecided, index int) {
	call := c.awaited[decision.ID].call
	delete(c.awaited, decision.ID)
	isAmbiguous := slices.ContainsFunc(c.state.Records[index:], func(r journal.Record) bool {
		request, isRequest := r.Event.(*journal.ApprovalRequested)
		return isRequest && c.state.Call(request.Call).Tool == call.Tool
	})
	args, earlierCount := c.getModelArgs(call), 0
	for id, item := range c.awaited {
		if c.state.Approval(id) == nil || item.call.Tool != call.Tool {
			continue
		}
		isAmbiguous = true
		if c.callOrder[item.call] < c.callOrder[call] && runner.MatchesArgs(policy.DecodeArgs([]byte(args)), policy.DecodeArgs([]byte(c.getModelArgs(item.call)))) {
			earlierCount++
		}
	}
	patterns := []any{call.Tool}
	if isAmbiguous {
		patterns[0] = callYAML{Tool: call.Tool, Args: convertJSON(args), Times: 1, After: earlierCount}
	}
	turn := &turnYAML{Always: decision.Always, Reason: strings.TrimSpace(c.redactor.RedactText(decision.Reason))}
	if decision.By.ID != c.run.User.ID || !slices.Equal(decision.By.Roles, c.run.User.Roles) {
		turn.Approver = convertUser(decision.By)
	}
	switch {
	case decision.Approve:
		turn.Approve = patterns
	case decision.Withdrawn:
		turn = &turnYAML{Withdraw: patterns}
	default:
		turn.Reject = patterns
	}
	c.addTurn(turn)
}

// convertEnd ends the script and sets the last turn's status.
func (c *converter) convertEnd() {
	status, last := c.run.Status, &stepYAML{}
	c.markAdvancing()
	if reply := c.run.IncompleteReply; reply != nil {
		last.Text = c.redactor.RedactText(reply.Text())
	}
	switch {
	case c.isInterrupted:
		if status != journal.Cancelled {
			c.notes = append(c.notes, fmt.Sprintf("A run ended as %s with %s, which a script cannot reproduce. The scenario cancels it there instead.", status, c.run.Error.Code))
		}
		status, last.Cancel = journal.Cancelled, true
		switch step := c.lastStep; {
		case c.isWaiting():
			c.addTurn(&turnYAML{Cancel: true})
		case step != nil && (step.Cancel || step.Call == "" && step.Calls == nil && c.queuedCount+len(c.steering) == 0):
			step.Cancel = true
		default:
			c.addStep(last, 0)
		}
	case status == journal.Completed && !c.run.HasFinalReply(): // the next message detached its calls
		status = journal.Waiting
	case status == journal.Waiting:
		c.addExpiredSignIns()
	case status == journal.Cancelled:
		c.addTurn(&turnYAML{Cancel: true})
	case status == journal.Failed && slices.Contains(evalfile.ModelErrorCodes, c.run.Error.Code):
		last.Error = c.run.Error.Code
		c.addStep(last, 0)
	}
	c.sendSteeringDuringLastStep()
	c.turn.Expect.Status = status
	if status == journal.Failed || status == journal.Exhausted {
		c.turn.Expect.Error = c.run.Error.Code
	}
	c.isIdle = status != journal.Waiting
	maps.DeleteFunc(c.awaited, func(_ string, item *awaitedItem) bool { return c.isIdle && !item.isDetached })
}

// addExpiredSignIns adds a fault for each sign-in that the run waits for, since it lost it in a call.
func (c *converter) addExpiredSignIns() {
	for _, connection := range c.run.Connections {
		index := slices.IndexFunc(c.run.PendingCalls(), func(call *journal.Call) bool { return journal.GetSourceName(call.Tool) == connection.Source })
		if index < 0 || c.awaited[connection.Source] != nil {
			continue
		}
		if call := c.run.PendingCalls()[index]; call.SendCount > 0 {
			c.scenario.Faults[call.Tool] = append(c.scenario.Faults[call.Tool], faultYAML{Kind: evalfile.FaultExpireLogin, After: c.sendCounts[call.Tool]})
		}
	}
}

// convertInput returns the turn that sends input. It stores a prompt's text separately from the
// command, to preserve its taint. The file has one text for each prompt, so a different text is piped.
func (b *builder) convertInput(input journal.Input) *turnYAML {
	turn := &turnYAML{Say: b.redactor.RedactText(input.Text), Piped: b.redactor.RedactText(input.Piped), Untrusted: input.Untrusted || len(input.ClientHistory) > 0}
	if strings.TrimSpace(turn.Piped) == "" {
		turn.Piped = ""
	}
	if input.Command != "" && turn.Piped != "" {
		if b.prompts[input.Command] = cmp.Or(b.prompts[input.Command], turn.Piped); b.prompts[input.Command] == turn.Piped {
			turn.Piped, turn.Untrusted = "", len(input.ClientHistory) > 0
		} else {
			turn.Say, turn.Piped = "", turn.Say+"\n\n"+turn.Piped
		}
	}
	if strings.TrimSpace(turn.Say) == "" {
		turn.Say = ""
	}
	for file := range input.IterateFiles() {
		turn.Attach = append(turn.Attach, b.convertFile(file))
	}
	if turn.Say+turn.Piped == "" && turn.Attach == nil { // journals of earlier releases have images that are not files
		turn.Piped = "(an image)"
	}
	if input.PageContext != "" {
		turn.Context = convertJSON(b.redactor.RedactText(input.PageContext))
	}
	return turn
}

// convertFile returns a placeholder for file, whose content could be neither reviewed nor redacted. It
// gets the same reference, since placeholders differ exactly if their files do.
func (b *builder) convertFile(file journal.File) flowValue {
	name, reference := b.redactor.RedactText(file.Name), b.state.FindAttachment(file).Reference
	if note := "The scenario has a placeholder for the file " + b.maskText(name) + ". For a live model, give its path in `attach`."; !slices.Contains(b.notes, note) {
		b.notes = append(b.notes, note)
	}
	if file.IsImage() {
		return flowValue{attachmentYAML{Name: name, MIME: "image/gif", Data: base64.StdEncoding.EncodeToString([]byte(evalfile.OnePixelGIF + reference))}}
	}
	return flowValue{attachmentYAML{Name: name, MIME: "text/plain", Text: "A placeholder for " + reference}}
}
