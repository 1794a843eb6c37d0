package policy

import (
	"encoding/json"
	"fmt"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/spec"
)

// maxReferencedBytes limits the attachments in one call, with each reference counted.
const maxReferencedBytes = 64 << 20

// CanReceiveFiles reports whether source is sent the attachments that a call's arguments refer to.
func CanReceiveFiles(source *spec.Source) bool {
	return source.IsMCP() || source.API != nil || source.Builtin != "" && source.Builtin != spec.MemoryBuiltin
}

// checkAttachmentReferences denies a call that refers to an attachment that the conversation does not have.
func (g Gate) checkAttachmentReferences(args json.RawMessage) *Denial {
	totalBytes := 0
	for _, reference := range journal.ListAttachmentReferences(args) {
		attachment := g.State.FindAttachmentByReference(reference)
		if attachment == nil {
			return newSchemaDenial(fmt.Errorf("%.40s is not a file of this conversation; copy a reference exactly, or ask the user to attach the file", reference))
		}
		totalBytes += attachment.Size
	}
	if totalBytes > maxReferencedBytes {
		return newSchemaDenial(fmt.Errorf("the files that they refer to are larger than %d MiB in total", maxReferencedBytes>>20))
	}
	return nil
}
