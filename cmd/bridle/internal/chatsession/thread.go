package chatsession

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
)

// ThreadState is the stored record of one user's AG-UI threadId.
type ThreadState struct {
	Conversation   string `json:"Conversation"`
	SystemDigest   string `json:"System"` // of the system text that the conversation last received
	InterruptedRun string `json:"Run"`    // set until the client has received the end of that run
	LastEventID    int    `json:"After"`  // of InterruptedRun, before its interrupts
}

// Thread is one request of a client that names its chat. The server's history is
// authoritative: of the client's, it uses the new message, and the rest only in a new thread.
type Thread struct {
	Request
	Key   string
	State ThreadState // set by Open
}

// Open finds the thread's conversation. If there is none, it creates one if create is true.
func (t *Thread) Open(ctx context.Context, create bool) (head journal.Head, err error) {
	unlock, err := t.Engine.Vault().Lock(ctx, threadKind+t.Key)
	if err != nil {
		return head, err
	}
	defer unlock()
	if t.State, err = loadRecord[ThreadState](ctx, t.Engine, threadKind, t.Key); err != nil {
		return head, err
	}
	if t.State.Conversation != "" {
		if head, err = t.Engine.Authorize(ctx, t.State.Conversation, t.Params.User); !errors.Is(err, engine.ErrNotFound) {
			return head, err
		}
	}
	if !create {
		return head, engine.ErrNotFound
	}
	if head, err = t.Engine.Open(ctx, t.Params); err != nil {
		return head, err
	}
	t.State = ThreadState{Conversation: head.ID}
	return head, saveRecord(ctx, t.Engine, threadKind, t.Key, t.State)
}

// FindOrStartRun returns the same run for the same message, so resending it repeats
// nothing. defaultID identifies a message that has no ID.
func (t *Thread) FindOrStartRun(ctx context.Context, defaultID string, isFirstRun bool) (engine.Run, error) {
	last, unseen := t.LastMessage(), t.earlierMessages()
	key := Digest(cmp.Or(last.ID, defaultID), last.Text, last.identifyAttachments())
	run, err := t.Engine.FindRunByKey(ctx, t.State.Conversation, key)
	if !errors.Is(err, engine.ErrNotFound) {
		return run, err
	}
	if !isFirstRun {
		if unseen, err = t.listUnseenMessages(ctx); err != nil {
			return engine.Run{}, err
		}
	}
	run, err = t.startRun(ctx, t.State.Conversation, key, t.buildInput(t.State.SystemDigest, unseen))
	if err == nil {
		t.State.SystemDigest = Digest(t.System)
	}
	return run, err
}

// listUnseenMessages returns the user messages directly before the new one that started no run.
func (t *Thread) listUnseenMessages(ctx context.Context) ([]Message, error) {
	earlier := t.earlierMessages()
	for i, m := range slices.Backward(earlier) {
		if m.Role != "user" {
			return earlier[i+1:], nil
		}
		if _, err := t.Engine.FindRunByKey(ctx, t.State.Conversation, Digest(m.ID, m.Text, m.identifyAttachments())); !errors.Is(err, engine.ErrNotFound) {
			return earlier[i+1:], err
		}
	}
	return earlier, nil
}

// RecordDelivery records that the client has received the events of run up to lastEventID.
func (t *Thread) RecordDelivery(ctx context.Context, run engine.Run, lastEventID int) error {
	t.State.InterruptedRun = ""
	if run.Status == journal.Waiting {
		t.State.InterruptedRun, t.State.LastEventID = run.ID, lastEventID
	}
	return saveRecord(ctx, t.Engine, threadKind, t.Key, t.State)
}
