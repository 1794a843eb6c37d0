package journal

import (
	"context"
	"errors"
)

// CancelRestoredRun requests, without an engine, the cancellation of a conversation's
// unfinished run and detached calls. It is for a store restored from a backup: the run continued
// after the backup was taken, and would send its writes again.
func CancelRestoredRun(ctx context.Context, store Store, conversation string) error {
	for {
		state, err := Load(ctx, store, conversation)
		if err != nil {
			return err
		}
		commit := Commit{After: len(state.Records)}
		for _, event := range state.BuildCancelEvents() {
			record := Record{At: Now(), Event: event}
			data, err := Encode(record)
			if err := errors.Join(err, state.Apply(record)); err != nil {
				return err
			}
			commit.Events = append(commit.Events, data)
		}
		if len(commit.Events) == 0 {
			return nil
		}
		commit.Head, commit.Audit = state.Head(), state.AuditChanges(commit.After)
		if err := store.Append(ctx, commit); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
