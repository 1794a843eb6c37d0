package batch

import (
	"encoding/json"
	"fmt"

	"github.com/bridle/bridle/cmd/bridle/internal/cli/backend"
	"github.com/bridle/bridle/cmd/bridle/internal/cli/exit"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// notStarted is the status of a row that the batch stopped before.
const notStarted journal.Status = "not_started"

// result is one line of the output file.
type result struct {
	ID                json.RawMessage   `json:"id,omitempty"`
	Status            journal.Status    `json:"status"`
	Output            json.RawMessage   `json:"output"` // null unless the run completed
	Error             *journal.RunError `json:"error,omitempty"`
	Usage             engine.Usage      `json:"usage"`
	Run               string            `json:"run,omitempty"`
	WriteCount        int               `json:"writes,omitempty"`
	UnknownWriteCount int               `json:"unknown_writes,omitempty"`
	WaitingFor        []string          `json:"waiting_for,omitempty"` // the ids of approvals and questions
	Key               rowKey            `json:"key"`
}

func (b *Batch) newRunResult(r row, run engine.Run) result {
	res := result{
		ID: r.id, Key: r.key, Status: run.Status, Error: run.Error, Usage: run.Usage, Run: run.ID,
		WriteCount: len(run.Writes()), UnknownWriteCount: len(run.UnknownWrites()), WaitingFor: backend.ListPendingIDs(run),
	}
	if run.Status == journal.Completed {
		if res.Output = json.RawMessage(run.Output); b.Agent.Output == nil || !json.Valid(res.Output) {
			res.Output, _ = jsonvalue.Encode(run.Output) // a string always encodes
		}
	}
	return res
}

func newInvalidResult(r row, err error) result {
	return result{ID: r.id, Key: r.key, Status: journal.Failed, Error: &journal.RunError{Code: "invalid_row", Message: fmt.Sprintf("line %d: %v", r.line, err)}}
}

// canRunAgain reports whether the row has no answer, and a new run for it can repeat no write.
func (r result) canRunAgain() bool {
	return r.Status == notStarted || (r.Status == journal.Failed || r.Status == journal.Exhausted) && r.WriteCount == 0
}

// canChange reports whether the result's run may be different by now.
func (r result) canChange() bool { return r.Status == journal.Waiting || r.UnknownWriteCount > 0 }

// Summary is the total of a batch's results.
type Summary struct {
	RowCount          int                    `json:"rows"`
	Statuses          map[journal.Status]int `json:"statuses"`
	KeptCount         int                    `json:"kept"` // results of earlier invocations
	UnknownWriteCount int                    `json:"unknown_writes"`
	InputTokens       int                    `json:"input_tokens"`
	OutputTokens      int                    `json:"output_tokens"`
	Cost              float64                `json:"cost"`

	doneCount int
}

func (s *Summary) addResult(r result) {
	s.doneCount++
	s.Statuses[r.Status]++
	s.UnknownWriteCount += r.UnknownWriteCount
	s.InputTokens += r.Usage.InputTokens
	s.OutputTokens += r.Usage.OutputTokens
	s.Cost += r.Usage.Cost
}

// ExitCode returns the code of the most serious result.
func (s *Summary) ExitCode() exit.Code {
	switch {
	case s.UnknownWriteCount > 0:
		return exit.UnknownWrite
	case s.Statuses[journal.Failed]+s.Statuses[journal.Cancelled]+s.Statuses[notStarted] > 0:
		return exit.Failed
	case s.Statuses[journal.Exhausted] > 0:
		return exit.Exhausted
	case s.Statuses[journal.Waiting] > 0:
		return exit.Waiting
	}
	return exit.OK
}
