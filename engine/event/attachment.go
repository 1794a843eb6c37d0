package event

import (
	"fmt"
	"strings"
)

// Attachment is a file or an image that the user attached.
type Attachment struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	MIME       string `json:"mime"`
	Size       int    `json:"size"`                 // in bytes
	Reference  string `json:"reference"`            // by which a call's arguments name it
	Unreadable string `json:"unreadable,omitempty"` // why the model cannot read it
}

// String returns the name and size, such as "cv.pdf (48 KB)".
func (a Attachment) String() string {
	switch {
	case a.Size < 1e3:
		return fmt.Sprintf("%s (%d bytes)", a.Name, a.Size)
	case a.Size < 1e6:
		return fmt.Sprintf("%s (%.0f KB)", a.Name, float64(a.Size)/1e3)
	}
	return fmt.Sprintf("%s (%.1f MB)", a.Name, float64(a.Size)/1e6)
}

// DescribeAttachments lists the files that the call would send, one a line.
func (a Approval) DescribeAttachments() string {
	var lines []string
	for _, attachment := range a.Attachments {
		lines = append(lines, fmt.Sprintf("%s is %s", attachment.Reference, attachment))
	}
	return strings.Join(lines, "\n")
}

// DescribeUnseenAttachments returns a sentence for each of r.UnseenAttachments. formatName escapes a file's name.
func (r Run) DescribeUnseenAttachments(formatName func(string) string) (sentences []string) {
	for _, attachment := range r.UnseenAttachments {
		reason := attachment.Unreadable
		if reason == "" {
			reason = "this model does not accept the image"
		}
		sentences = append(sentences, fmt.Sprintf("The model has not seen %s: %s.", formatName(attachment.Name), reason))
	}
	return sentences
}
