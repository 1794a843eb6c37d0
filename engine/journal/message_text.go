package journal

import (
	"bytes"
	"slices"
)

// MessageText is the text of a user's message or of a reply.
type MessageText struct {
	Run, Text string
}

// ExtractMessageTexts returns the messages of the current branch from a conversation's
// stored events. It decodes only the events that have one, and so skips tool results.
func ExtractMessageTexts(conversationID string, events [][]byte) (messages []MessageText, err error) {
	state, runID, runCount := State{ID: conversationID}, "", 0
	for _, data := range events {
		switch eventType, _, _ := bytes.Cut(data, []byte(" ")); string(eventType) {
		case (*RunStarted)(nil).Type(), (*MessageAdded)(nil).Type(), (*ModelReplied)(nil).Type():
		default:
			continue
		}
		record, err := Decode(data)
		if err != nil {
			return nil, err
		}
		switch e := record.Event.(type) {
		case *RunStarted:
			if e.Replaces != "" {
				messages = messages[:max(slices.IndexFunc(messages, func(m MessageText) bool { return m.Run == e.Replaces }), 0)]
			}
			runCount++
			runID = state.formatID("run", runCount)
			messages = append(messages, MessageText{runID, e.Input.JoinText()})
		case *MessageAdded:
			messages = append(messages, MessageText{runID, e.Input.JoinText()})
		case *ModelReplied:
			if text := e.Text(); text != "" && e.OutputError == "" {
				messages = append(messages, MessageText{runID, text})
			}
		}
	}
	return messages, nil
}
