package engine

import (
	"cmp"
	"context"
	"io"
	"iter"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/internal/document"
)

const (
	// MaxAttachments is the limit on the files and images of one message.
	MaxAttachments = 16
	// MaxAttachmentBytes is the limit on their total size.
	MaxAttachmentBytes = 20 << 20

	maxFileNameBytes = 200
)

// extensionsByType has the media types that Bridle reads, with the usual extension of each first.
var extensionsByType = map[string][]string{
	"application/pdf": {".pdf"}, "application/vnd.openxmlformats-officedocument.wordprocessingml.document": {".docx"},
	"text/markdown": {".md", ".markdown", ".mdx"}, "text/html": {".html", ".htm", ".xhtml"}, "text/csv": {".csv"}, "text/tab-separated-values": {".tsv"},
	"text/plain": {".txt", ".text"}, "image/png": {".png"}, "image/jpeg": {".jpg", ".jpeg"}, "image/gif": {".gif"}, "image/webp": {".webp"},
}

// ReadAttachment returns the attachment with this id, and its content in chunks. It does not check who owns it: see Authorize.
func (e *Engine) ReadAttachment(ctx context.Context, id string) (file journal.File, chunks iter.Seq2[[]byte, error], err error) {
	err = e.conversations.View(ctx, id, func(state *journal.State) error {
		attachment := state.FindAttachmentByID(id)
		if attachment == nil {
			return apierror.NewNotFound(id)
		}
		file, chunks = attachment.File, e.opts.Store.ReadBlob(ctx, state.ID, attachment.Blob)
		return nil
	})
	return file, chunks, err
}

// ReadFiles returns the files at paths, for journal.Input.Files.
func ReadFiles(paths []string) (files []journal.File, err error) {
	for _, path := range paths {
		data, err := readFilePrefix(path, MaxAttachmentBytes+1)
		if err != nil {
			return nil, err
		}
		files = append(files, journal.File{Name: filepath.Base(path), Data: data})
		if err := validateAttachments(journal.Input{Files: files}); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func readFilePrefix(path string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes))
}

func validateAttachments(input journal.Input) error {
	totalBytes := 0
	for _, file := range convertImagesToFiles(input.Images, input.Files) {
		totalBytes += len(file.Data)
		if totalBytes > MaxAttachmentBytes {
			return apierror.Newf(ErrTooLarge, "%s was not attached: a message's files and images are limited to %d MiB in total", cmp.Or(sanitizeFileName(file.Name), "an image"), MaxAttachmentBytes>>20)
		}
	}
	if count := len(input.Images) + len(input.Files); count > MaxAttachments {
		return apierror.Newf(ErrTooLarge, "the message has %d files and images; the limit is %d", count, MaxAttachments)
	}
	return nil
}

func convertImagesToFiles(images []model.Image, files []journal.File) []journal.File {
	files = slices.Clip(files)
	for _, image := range images {
		files = append(files, journal.File{Name: "image", MIME: image.MIME, Data: image.Data})
	}
	return files
}

// prepareAttachments returns input with its images as files, and with the text of each document extracted.
// An unreadable file is rejected unless acceptsUnreadable returns true.
func prepareAttachments(ctx context.Context, input journal.Input, acceptsUnreadable func() bool) (_ journal.Input, err error) {
	input.Images, input.Files, input.ClientHistory = nil, convertImagesToFiles(input.Images, input.Files), slices.Clone(input.ClientHistory)
	for i := range input.ClientHistory {
		message := &input.ClientHistory[i]
		message.Images, message.Files = nil, convertImagesToFiles(message.Images, message.Files)
	}
	input = input.MapFiles(func(file journal.File) journal.File {
		if isStored := file.Data == nil && file.Blob != ""; err == nil && !isStored {
			file, err = extractFile(ctx, file)
		}
		return file
	})
	// A client's history is exempt: a rejected file that it repeats would fail every later message.
	if i := slices.IndexFunc(input.Files, func(file journal.File) bool { return file.Unreadable != "" && file.Data != nil }); err == nil && i >= 0 && !acceptsUnreadable() {
		err = apierror.Newf(ErrUnreadableFile, "%s was not attached: %s", input.Files[i].Name, input.Files[i].Unreadable)
	}
	return input, err
}

// prepareMessageAttachments is prepareAttachments for a message that starts a run.
func (e *Engine) prepareMessageAttachments(ctx context.Context, m Message) (journal.Input, error) {
	return prepareAttachments(ctx, m.Input, func() bool {
		if m.Conversation != "" {
			return e.hasUploadTool(ctx, m.Conversation, m.Token)
		}
		opened, err := e.newConversation(m.ConversationParams)
		return err == nil && e.scheduler.HasUploadTool(ctx, *opened, m.Token)
	})
}

// hasUploadTool reports whether the conversation that contains id has a tool that takes a file.
func (e *Engine) hasUploadTool(ctx context.Context, id, token string) bool {
	var opened journal.ConversationOpened
	err := e.conversations.View(ctx, id, func(state *journal.State) error {
		opened = state.ConversationOpened
		return nil
	})
	return err == nil && e.scheduler.HasUploadTool(ctx, opened, token)
}

// extractFile fails only if ctx ends. It reports a file that cannot be read in File.Unreadable.
func extractFile(ctx context.Context, sent journal.File) (journal.File, error) {
	file := journal.File{Name: cmp.Or(sanitizeFileName(sent.Name), "file"), MIME: detectMediaType(sent), Data: sent.Data, Size: len(sent.Data)}
	if file.Data == nil {
		file.Data = []byte{}
	}
	file.Blob = journal.NewBlob(file.Data).ID
	extensions := extensionsByType[file.MIME]
	if filepath.Ext(file.Name) == "" && extensions != nil {
		file.Name += extensions[0]
	}
	if extensions == nil && (strings.HasPrefix(file.MIME, "text/") || file.MIME == "application/json") {
		extensions = extensionsByType["text/plain"]
	}
	switch {
	case file.Size == 0:
		file.Unreadable = "the file is empty"
	case extensions == nil:
		file.Unreadable = "its format is not supported: use Markdown, text, HTML, PDF, DOCX, CSV, PNG, JPEG, GIF or WebP"
	case !file.IsImage():
		name := strings.TrimSuffix(file.Name, filepath.Ext(file.Name)) + extensions[0]
		records, err := document.ExtractRecords(ctx, name, file.Data)
		if err != nil {
			file.Unreadable = clip.Truncate(err.Error(), 300)
			return file, ctx.Err()
		}
		file.Text = journal.ExtractedText{
			Data: records.Lines, Blob: journal.NewBlob(records.Lines).ID, Size: len(records.Lines), ItemCount: records.Count, IsTable: records.IsTable,
		}
	}
	return file, nil
}

// detectMediaType prefers the content, then the extension, and then the sender's type, which browsers often get wrong.
// It returns a type of model.ImageTypes only for content of that type, or for an image that has no file name.
func detectMediaType(file journal.File) string {
	sniffedType, _, _ := strings.Cut(http.DetectContentType(file.Data), ";")
	if slices.Contains(model.ImageTypes, sniffedType) || sniffedType == "application/pdf" {
		return sniffedType
	}
	extension := strings.ToLower(filepath.Ext(file.Name))
	for mediaType, extensions := range extensionsByType {
		if slices.Contains(extensions, extension) && !slices.Contains(model.ImageTypes, mediaType) {
			return mediaType
		}
	}
	declaredType, _, err := mime.ParseMediaType(file.MIME)
	isUnknown := err != nil || !strings.Contains(declaredType, "/") || declaredType == "application/octet-stream" || len(declaredType) > maxFileNameBytes
	if isUnknown || slices.Contains(model.ImageTypes, declaredType) && extension != "" {
		return sniffedType
	}
	return declaredType
}

// sanitizeFileName drops directories, and characters that are invisible or reorder text. It keeps the extension of a name that is too long.
func sanitizeFileName(name string) string {
	name = strings.ToValidUTF8(name[strings.LastIndexAny(name, `/\`)+1:], "")
	name = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return -1
		}
		return r
	}, name))
	if len(name) > maxFileNameBytes {
		extension := filepath.Ext(name[len(name)-10:])
		name = strings.ToValidUTF8(name[:maxFileNameBytes-len(extension)], "") + extension
	}
	if strings.Trim(name, ".") == "" {
		return ""
	}
	return name
}
