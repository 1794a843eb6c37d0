package httpapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/chatsession"
	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

const (
	maxHistoryMessages = 10_000
	maxTextBytes       = 1 << 20
)

// ClientMessage is a message of a client's history, as both Chat Completions and AG-UI encode it.
type ClientMessage struct {
	ID, Role string
	Content  json.RawMessage
}

type contentPart struct {
	Type, Text string

	// Chat Completions
	ImageURL struct{ URL string } `json:"image_url"`
	File     struct {
		Filename string
		Data     string `json:"file_data"`
	}

	// AG-UI, and its earlier `binary` part
	Source                        struct{ Type, Value, MIMEType string }
	Metadata                      any
	MIMEType, Data, URL, Filename string
}

// ParseHistory separates the text of the system messages from the other messages, and drops empty ones.
func ParseHistory(messages []ClientMessage) (history []chatsession.Message, system string, err error) {
	if len(messages) > maxHistoryMessages {
		return nil, "", tooLargef("the chat has %d messages; the limit is %d", len(messages), maxHistoryMessages)
	}
	var systemTexts []string
	for _, m := range messages {
		switch m.Role {
		case "reasoning", "activity":
			continue
		case "system", "developer", "user", "assistant", "tool", "function":
		default:
			return nil, "", Invalidf("unsupported message role %.40q", m.Role)
		}
		switch input, err := parseContent(m.Content); {
		case err != nil:
			return nil, "", err
		case input.Text == "" && (m.Role != "user" || len(input.Images)+len(input.Files) == 0):
		case m.Role == "system" || m.Role == "developer":
			systemTexts = append(systemTexts, input.Text)
		default:
			history = append(history, chatsession.Message{ID: m.ID, Role: m.Role, Text: input.Text, Images: input.Images, Files: input.Files})
		}
	}
	return history, strings.Join(systemTexts, "\n\n"), nil
}

func parseContent(content json.RawMessage) (input journal.Input, err error) {
	var parts []contentPart
	if len(content) > 0 && json.Unmarshal(content, &input.Text) != nil && json.Unmarshal(content, &parts) != nil {
		return input, Invalidf(`a message's "content" must be a string, or a list of text, image and file parts`)
	}
	texts := []string{input.Text}
	for _, part := range parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "image", "image_url", "file", "document", "binary":
			file, err := part.decodeFile()
			if err != nil {
				return input, err
			}
			if strings.HasPrefix(part.Type, "image") {
				input.Images = append(input.Images, model.Image{MIME: http.DetectContentType(file.Data), Data: file.Data})
			} else {
				input.Files = append(input.Files, file)
			}
		default:
			return input, Invalidf("unsupported content part type %.40q: expected text, an image or a file", part.Type)
		}
	}
	input.Text = strings.TrimSpace(strings.Join(texts, "\n\n"))
	return input, ValidateInput(input)
}

// decodeFile returns the part's content, which is a base64 data: URL or plain base64, with its name and type if it has them.
func (p contentPart) decodeFile() (file journal.File, err error) {
	file.Name = cmp.Or(p.File.Filename, p.Filename, getMetadataString(p.Metadata, "filename"), getMetadataString(p.Metadata, "name"))
	file.MIME = cmp.Or(p.Source.MIMEType, p.MIMEType)
	encoded := cmp.Or(p.ImageURL.URL, p.File.Data, p.Source.Value, p.Data, p.URL)
	header, payload, _ := strings.Cut(encoded, ",")
	header = strings.ToLower(header[:min(len(header), 500)])
	switch {
	case strings.HasPrefix(header, "data:") && strings.HasSuffix(header, ";base64"):
		file.MIME, encoded = cmp.Or(file.MIME, header[len("data:"):len(header)-len(";base64")]), payload
	case p.Source.Type != "data" && p.File.Data == "" && p.Data == "":
		return file, Invalidf("a file or an image must be a base64 data: URL; the server does not fetch URLs or file ids")
	}
	if file.Data, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return file, Invalidf("a file or an image is not valid base64")
	}
	return file, nil
}

func getMetadataString(metadata any, key string) string {
	object, _ := metadata.(map[string]any)
	value, _ := object[key].(string)
	return value
}

// ValidateInput checks the size of input's text, and the number of its files and the types of its images.
func ValidateInput(input journal.Input) error {
	switch {
	case len(input.Text) > maxTextBytes:
		return tooLargef("the text is longer than %d MiB", maxTextBytes>>20)
	case len(input.Images)+len(input.Files) > engine.MaxAttachments:
		return tooLargef("the message has %d files and images; the limit is %d", len(input.Images)+len(input.Files), engine.MaxAttachments)
	case slices.ContainsFunc(input.Images, func(image model.Image) bool { return !slices.Contains(model.ImageTypes, image.MIME) }):
		return Invalidf("an image must be PNG, JPEG, GIF or WebP")
	}
	return nil
}
