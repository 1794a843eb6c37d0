package driver

import (
	"context"
	"slices"

	"github.com/bridle/bridle/engine/internal/conversation"
	"github.com/bridle/bridle/engine/internal/userdata"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/jsonvalue"
	"github.com/bridle/bridle/spec"
)

// Limits for one source in one run.
const (
	maxRecalledNotes     = 5
	maxRecalledNoteBytes = 2 << 10 // in total
	maxRecallQueryBytes  = 8 << 10
)

// recallNotes adds the memory notes that match the run's message to the prompt, before the run's first model call.
func (it *iteration) recallNotes(ctx context.Context) error {
	if len(it.run.Turns) > 1 || len(it.run.RecalledNotes) > 0 {
		return nil
	}
	for _, source := range it.agent.Spec.Sources {
		if !source.Memory.AutoRecall {
			continue
		}
		query := clip.Truncate(it.run.Input.JoinText(), maxRecallQueryBytes)
		if !it.canSearchNotes(source, query) {
			continue
		}
		notes, err := userdata.ReadNotes(ctx, it.newCaller(source).UserData)
		if err != nil { // the model can still search
			it.scheduler.opts.Logger.Warn("the user's notes cannot be read", "source", source.Name, "error", err)
		}
		notes = userdata.RankNotes(notes, query)
		if len(notes) == 0 {
			continue
		}
		err = it.writer.Update(func(l *conversation.Locked) error {
			if texts := selectNewNotes(l.State(), notes); len(texts) > 0 {
				return l.AppendBuffered(&journal.NotesRecalled{Source: source.Name, Notes: texts, Trusted: source.Trusted})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// canSearchNotes reports whether the gate would allow a search of source for query, with no rule that only a real call can apply.
func (it *iteration) canSearchNotes(source *spec.Source, query string) (isAllowed bool) {
	call := &journal.Call{Tool: source.Name + ".search", ModelProposal: &model.Call{Args: jsonvalue.EncodeToString(map[string]string{"query": query})}}
	it.writer.View(func(state *journal.State) {
		call.SourcesRead = state.SourcesRead
		result := it.newGate(state).CheckCall(call)
		isAllowed = result.Denial == nil && !result.RequiresApproval() && len(result.QuotaAmounts) == 0 &&
			len(result.Tool.Config.Hide) == 0 && len(result.Tool.Config.Bind) == 0 && result.Tool.Config.Prepare == nil
	})
	return isAllowed
}

// selectNewNotes returns the texts of the best of ranked that fit the limits, except those that the prompt has already.
func selectNewNotes(state *journal.State, ranked []userdata.Note) (texts []string) {
	remainingBytes := maxRecalledNoteBytes
	for _, note := range ranked[:min(len(ranked), maxRecalledNotes)] {
		isInPrompt := slices.ContainsFunc(state.Branch, func(run *journal.Run) bool {
			return run.FirstTurn >= state.Compaction.Dropped && slices.Contains(run.RecalledNotes, note.Text)
		})
		if !isInPrompt && len(note.Text) <= remainingBytes {
			texts, remainingBytes = append(texts, note.Text), remainingBytes-len(note.Text)
		}
	}
	return texts
}
