package view

import (
	"encoding/json"
	"slices"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
)

func renderAttachment(a *journal.Attachment) event.Attachment {
	return event.Attachment{ID: a.ID, Name: a.Name, MIME: a.MIME, Size: a.Size, Reference: a.Reference, Unreadable: a.Unreadable}
}

func renderAttachments(state *journal.State, files []journal.File) (attachments []event.Attachment) {
	for _, file := range files {
		attachments = append(attachments, renderAttachment(state.FindAttachment(file)))
	}
	return attachments
}

func renderReferencedAttachments(state *journal.State, args json.RawMessage) (attachments []event.Attachment) {
	for _, reference := range slices.Compact(journal.ListAttachmentReferences(args)) {
		if attachment := state.FindAttachmentByReference(reference); attachment != nil {
			attachments = append(attachments, renderAttachment(attachment))
		}
	}
	return attachments
}

// renderUnseenAttachments returns the files of run's own messages that are unreadable, or that its latest reply's model did not accept.
func renderUnseenAttachments(state *journal.State, run *journal.Run) []event.Attachment {
	var files []journal.File
	var omittedBlobs []string
	for _, turn := range run.Turns {
		if turn.Input != nil {
			files = append(files, turn.Input.Files...)
		} else {
			omittedBlobs = turn.Reply.OmittedImages
		}
	}
	return renderAttachments(state, slices.DeleteFunc(files, func(file journal.File) bool {
		return file.Unreadable == "" && !slices.Contains(omittedBlobs, file.Blob)
	}))
}
