package journal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/engine/model"
)

// Usage is a run's cumulative consumption. It never decreases.
type Usage struct {
	Steps     int `json:"steps"`
	ToolCalls int `json:"tool_calls"`
	ModelUsage
}

// ModelUsage is the tokens and cost of model calls.
type ModelUsage struct {
	model.Usage
	Cost      float64 `json:"cost,omitempty"`
	Estimated bool    `json:"estimated,omitempty"` // the provider did not report usage
}

// Tokens returns the sum of input and output tokens.
func (b ModelUsage) Tokens() int { return b.PromptTokens() + b.Output }

func (b *ModelUsage) addUsage(other ModelUsage) {
	b.Input += other.Input
	b.CacheRead += other.CacheRead
	b.CacheWrite += other.CacheWrite
	b.Output += other.Output
	b.Cost += other.Cost
	b.Estimated = b.Estimated || other.Estimated
}

func (b ModelUsage) subtractUsage(previous ModelUsage) ModelUsage {
	b.Input -= previous.Input
	b.CacheRead -= previous.CacheRead
	b.CacheWrite -= previous.CacheWrite
	b.Output -= previous.Output
	b.Cost -= previous.Cost
	return b
}

// ModelReserved is found only in journals of earlier releases, which charged
// Amount to the ledger before a model call and corrected it afterwards.
type ModelReserved struct {
	Amount Amount `json:"amount"`
}

func (*ModelReserved) Type() string { return "model.reserved" }

func (*ModelReserved) applyTo(*State, time.Time) error { return nil }

// ModelReplied records a successful model call, which is one step of a run.
type ModelReplied struct {
	Model string       `json:"model"`
	Parts []model.Part `json:"parts"`
	// Tools is the full name that each call resolved to at the time, so that a
	// later edit of the agent file cannot redirect it.
	Tools                []string   `json:"tools,omitempty"`
	ConsumedMessageCount int        `json:"saw,omitempty"` // queued messages that were in the request
	Usage                ModelUsage `json:"bill"`
	// Under an `output` schema, a reply with no call has one of these.
	Output      string `json:"output,omitempty"` // its JSON
	OutputError string `json:"unfit,omitempty"`  // why it fails the schema

	OmittedImages []string `json:"omitted_images,omitempty"` // the blobs of the images that the model did not accept

	Masked *MaskedReply `json:"masked,omitempty"` // nil unless the request was masked

	AgentVersion string    `json:"agent_version,omitempty"` // set if the file was edited during the run
	FirstTextAt  time.Time `json:"first_text_at,omitzero"`  // when clients received its first text, if it was streamed

	// Incomplete marks a reply that the fold derives from ModelFailed.Text. It
	// has one text part and no calls, and is never stored as an event.
	Incomplete bool `json:"-"`
}

// Text returns the reply as clients display it.
func (e *ModelReplied) Text() string { return cmp.Or(e.Output, model.JoinText(e.Parts)) }

func (*ModelReplied) Type() string { return "model.replied" }

func (e *ModelReplied) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	if err := run.checkCanReply(e.ConsumedMessageCount); err != nil {
		return err
	}
	turn := Turn{Reply: e}
	for _, part := range e.Parts {
		if part.Call == nil {
			continue
		}
		if len(turn.Calls) == len(e.Tools) || s.calls[part.Call.ID] != nil {
			return fmt.Errorf("call %q has no entry in tools, or its id is a duplicate", part.Call.ID)
		}
		call := &Call{ID: part.Call.ID, Run: run.ID, OriginRun: run.ID, ModelProposal: part.Call, Reply: e, Tool: e.Tools[len(turn.Calls)], Status: Pending, sequence: len(s.calls)}
		call.SourcesRead = slices.Clip(s.SourcesRead)
		call.DetachedPeers = slices.DeleteFunc(slices.Clone(s.detachedCalls), func(c *Call) bool { return c.Tool != call.Tool })
		s.calls[call.ID] = call
		turn.Calls = append(turn.Calls, call)
	}
	run.dequeueMessages(e.ConsumedMessageCount)
	run.Turns, run.Calls = append(run.Turns, turn), append(run.Calls, turn.Calls...)
	run.Model, run.AgentVersion = e.Model, cmp.Or(e.AgentVersion, run.AgentVersion)
	run.attachedCalls = turn.Calls
	run.Usage.Steps++
	run.Usage.addUsage(e.Usage)
	run.RestartCount, run.Overflowed, run.IncompleteReply = 0, false, nil
	s.ReplyCount++
	return nil
}

// checkCanReply fails if a call is pending, or fewer than consumedCount messages are queued.
func (r *Run) checkCanReply(consumedCount int) error {
	if pendingCount := len(r.PendingCalls()); pendingCount > 0 || consumedCount > len(r.QueuedMessages) {
		return fmt.Errorf("reply with %d calls pending, consumed messages=%d, queued=%d", pendingCount, consumedCount, len(r.QueuedMessages))
	}
	return nil
}

// ModelFailed is a model call that ended without a usable reply.
type ModelFailed struct {
	Model   string     `json:"model"`
	Message string     `json:"message"`
	Usage   ModelUsage `json:"bill,omitzero"`
	// Text is what clients had been streamed. It becomes Run.IncompleteReply.
	Text string `json:"text,omitempty"`
	// ConsumedMessageCount is the number of queued messages in the request. It is set with Text.
	ConsumedMessageCount int `json:"consumed_message_count,omitempty"`
}

func (*ModelFailed) Type() string { return "model.failed" }

func (e *ModelFailed) applyTo(s *State, _ time.Time) error {
	run := s.LatestRun()
	run.Usage.addUsage(e.Usage)
	if e.Text == "" {
		return nil
	}
	if err := run.checkCanReply(e.ConsumedMessageCount); err != nil {
		return err
	}
	run.IncompleteReply = &ModelReplied{Model: e.Model, Parts: []model.Part{{Text: e.Text}}, ConsumedMessageCount: e.ConsumedMessageCount, Incomplete: true}
	return nil
}

// appendIncompleteTurn adds run.IncompleteReply to the turns of a run that is
// finishing. Until then it is not a turn, so a retry sends the same prompt.
func (s *State) appendIncompleteTurn(run *Run) {
	if reply := run.IncompleteReply; reply != nil {
		run.dequeueMessages(reply.ConsumedMessageCount)
		run.Turns = append(run.Turns, Turn{Reply: reply})
		s.ReplyCount++
	}
}

// Transcript returns Turns followed by what is not a turn yet: the queued
// messages and, in an unfinished run, IncompleteReply.
func (r *Run) Transcript() []Turn {
	turns := slices.Clone(r.Turns)
	for i := range r.QueuedMessages {
		turns = append(turns, Turn{Input: &r.QueuedMessages[i]})
	}
	if reply := r.IncompleteReply; reply != nil && r.Status.Unfinished() {
		turns = slices.Insert(turns, len(r.Turns)+reply.ConsumedMessageCount, Turn{Reply: reply})
	}
	return turns
}

// GetModelUsage returns the model and usage of the model call that event records,
// if any. A sub-agent's calls are in its own journal.
func GetModelUsage(event Event) (model string, usage ModelUsage) {
	switch e := event.(type) {
	case *ModelReplied:
		return e.Model, e.Usage
	case *ModelFailed:
		return e.Model, e.Usage
	case *ContextShrunk:
		return e.Model, e.Usage
	}
	return "", ModelUsage{}
}
