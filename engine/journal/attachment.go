package journal

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strconv"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// File is a document or an image in a message. A sender sets Name, MIME and Data.
// The engine sets the rest, and moves Data to a blob.
type File struct {
	Name string `json:"name,omitempty"`
	MIME string `json:"mime,omitempty"`
	Data []byte `json:"data,omitempty"`

	Blob       string        `json:"blob,omitempty"`
	Size       int           `json:"size,omitempty"`
	Text       ExtractedText `json:"text,omitzero"`        // zero for an image, or if Unreadable is set
	Unreadable string        `json:"unreadable,omitempty"` // why no text could be extracted
}

// IsImage reports whether f is shown to a model as an image.
func (f File) IsImage() bool { return slices.Contains(model.ImageTypes, f.MIME) }

// ExtractedText is the text of a File, in JSON Lines: its title as a string,
// and then an object for each passage or, in a table, for each row.
type ExtractedText struct {
	Data      []byte `json:"-"` // until it is stored
	Blob      string `json:"blob"`
	Size      int    `json:"size"`
	ItemCount int    `json:"items"`
	IsTable   bool   `json:"table,omitempty"`
}

// Attachment is a File of a conversation. Sending the same name and content again adds none.
type Attachment struct {
	File
	ID        string
	Reference string // by which the model and tools' arguments name it
}

type attachmentKey struct{ name, blob string }

// IterateFiles yields the files of in, those of its client history first.
func (in Input) IterateFiles() iter.Seq[File] {
	return func(yield func(File) bool) {
		stopsAt := func(file File) bool { return !yield(file) }
		for _, message := range in.ClientHistory {
			if slices.ContainsFunc(message.Files, stopsAt) {
				return
			}
		}
		_ = slices.ContainsFunc(in.Files, stopsAt)
	}
}

// MapFiles returns a copy of in with each file of IterateFiles replaced by the result of convert.
func (in Input) MapFiles(convert func(File) File) Input {
	mapList := func(files []File) (converted []File) {
		for _, file := range files {
			converted = append(converted, convert(file))
		}
		return converted
	}
	in.ClientHistory = slices.Clone(in.ClientHistory)
	for i := range in.ClientHistory {
		in.ClientHistory[i].Files = mapList(in.ClientHistory[i].Files)
	}
	in.Files = mapList(in.Files)
	return in
}

// addAttachments numbers the new files of in. A document taints the conversation.
func (s *State) addAttachments(in Input) {
	for file := range in.IterateFiles() {
		s.Tainted = s.Tainted || !file.IsImage()
		if s.FindAttachment(file) != nil {
			continue
		}
		if s.attachmentsByKey == nil {
			s.attachmentsByKey = map[attachmentKey]*Attachment{}
		}
		number := len(s.Attachments) + 1
		attachment := &Attachment{file, s.formatID("file", number), tool.AttachmentScheme + strconv.Itoa(number)}
		s.Attachments, s.attachmentsByKey[attachmentKey{file.Name, file.Blob}] = append(s.Attachments, attachment), attachment
	}
}

// FindAttachment returns the attachment for a file of one of the conversation's messages, or nil.
func (s *State) FindAttachment(file File) *Attachment {
	return s.attachmentsByKey[attachmentKey{file.Name, file.Blob}]
}

// FindAttachmentByID returns the attachment with this ID, or nil.
func (s *State) FindAttachmentByID(id string) *Attachment {
	if i := slices.IndexFunc(s.Attachments, func(a *Attachment) bool { return a.ID == id }); i >= 0 {
		return s.Attachments[i]
	}
	return nil
}

// FindAttachmentByReference returns the attachment with this Reference, or nil.
func (s *State) FindAttachmentByReference(reference string) *Attachment {
	if number, _ := tool.ParseAttachmentReference(reference); 0 < number && number <= len(s.Attachments) && s.Attachments[number-1].Reference == reference {
		return s.Attachments[number-1]
	}
	return nil
}

// ListAttachmentReferences returns, sorted and with duplicates, the strings in args that match tool.AttachmentPattern.
func ListAttachmentReferences(args json.RawMessage) (references []string) {
	if !bytes.Contains(args, []byte(tool.AttachmentScheme)) { // the engine encoded args, and escapes none of it
		return nil
	}
	value, _ := jsonvalue.Parse(args)
	for leaf := range jsonvalue.IterateLeaves(value) {
		text, _ := leaf.(string)
		if _, ok := tool.ParseAttachmentReference(text); ok {
			references = append(references, text)
		}
	}
	slices.Sort(references)
	return references
}

// DetachBlobs returns event without the content of its files and images, and that content. It does not modify event.
func DetachBlobs(event Event) (detached Event, blobs []Blob) {
	detachFile := func(file File) File {
		if file.Data != nil {
			blobs = append(blobs, Blob{file.Blob, file.Data})
		}
		if file.Text.Data != nil {
			blobs = append(blobs, Blob{file.Text.Blob, file.Text.Data})
		}
		file.Data, file.Text.Data = nil, nil
		return file
	}
	switch e := event.(type) {
	case *RunStarted:
		if input := e.Input.MapFiles(detachFile); blobs != nil {
			e = new(*e)
			e.Input, event = input, e
		}
	case *MessageAdded:
		if input := e.Input.MapFiles(detachFile); blobs != nil {
			e = new(*e)
			e.Input, event = input, e
		}
	case *CallFinished:
		images := slices.Clone(e.Result.Images)
		for i, image := range images {
			if image.Blob == "" {
				blob := NewBlob(image.Data)
				blobs, images[i] = append(blobs, blob), model.Image{MIME: image.MIME, Blob: blob.ID, Size: len(blob.Data)}
			}
		}
		if blobs != nil {
			e = new(*e)
			e.Result.Images, event = images, e
		}
	}
	return event, blobs
}
