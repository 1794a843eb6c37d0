package tool

import (
	"encoding/base64"
	"strconv"
	"strings"
)

const (
	// AttachmentScheme begins the reference of an attachment, and is followed by its number in the conversation.
	AttachmentScheme = "attachment://"
	// AttachmentPattern is the JSON Schema pattern of an argument that accepts only a reference.
	AttachmentPattern = "^" + AttachmentScheme + "[0-9]+$"
)

// File is an attachment that a call's arguments refer to.
type File struct {
	Name, MIME string
	Data       []byte
}

// Files maps references to their files.
type Files map[string]File

// ParseAttachmentReference returns the number in reference, which may be out of range, and whether it matches AttachmentPattern.
func ParseAttachmentReference(reference string) (number int, ok bool) {
	digits, ok := strings.CutPrefix(reference, AttachmentScheme)
	if !ok || digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, false
	}
	number, _ = strconv.Atoi(digits) // the maximum, on overflow
	return number, true
}

// Find returns the file that a decoded JSON value refers to.
func (files Files) Find(value any) (file File, ok bool) {
	reference, _ := value.(string)
	file, ok = files[reference]
	return file, ok
}

// ReplaceWithBase64 replaces each reference in a decoded JSON value with its file in base64. It modifies lists and objects in place.
func (files Files) ReplaceWithBase64(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = files.ReplaceWithBase64(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = files.ReplaceWithBase64(item)
		}
	}
	if file, ok := files.Find(value); ok {
		return base64.StdEncoding.EncodeToString(file.Data)
	}
	return value
}
