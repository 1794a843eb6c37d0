package trigger

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/bridle/bridle/internal/clip"
	"github.com/bridle/bridle/spec"
)

const (
	maxSlackSectionLength = 3000 // Slack's limit for a text object, in characters
	maxSlackHeaderLength  = 150  // and for that of a header
	maxSlackSections      = 4    // for a message's body
	maxSlackSummaryBytes  = 400  // of the body in `text`, which push notifications show
)

func postToSlack(ctx context.Context, receiver spec.Receiver, m message) error {
	err := postBody(ctx, receiver.URL, http.Header{"Content-Type": {"application/json"}}, encodeSlackMessage(m))
	return markClientError(err, func(body string) string { // a code, such as channel_is_archived
		if body = strings.TrimSpace(body); strings.Trim(body, "abcdefghijklmnopqrstuvwxyz_") != "" {
			return ""
		}
		return body
	})
}

// encodeSlackMessage puts users' text in plain_text objects, in which Slack parses no mention, link or formatting.
func encodeSlackMessage(m message) []byte {
	newPlainText := func(escaped string) object { return object{"type": "plain_text", "text": escaped, "emoji": false} }

	blocks := []object{{"type": "header", "text": newPlainText(splitSlackText(m.title, maxSlackHeaderLength, 1)[0])}}
	for _, section := range splitSlackText(m.body, maxSlackSectionLength, maxSlackSections) {
		blocks = append(blocks, object{"type": "section", "text": newPlainText(section)})
	}
	var details []object
	for _, detail := range m.details {
		details = append(details, newPlainText(escapeSlackText(detail)))
	}
	blocks = append(blocks, object{"type": "context", "elements": details})
	summary := escapeSlackText(strings.TrimSpace(m.title + "\n" + clip.Truncate(m.body, maxSlackSummaryBytes)))
	if m.link != "" {
		link := "<" + escapeSlackText(m.link) + "|" + m.linkLabel + ">"
		blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": link, "verbatim": true}})
		summary += "\n" + escapeSlackText(m.link)
	}
	body, _ := json.Marshal(object{"text": summary, "blocks": blocks, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false})
	return body
}

func escapeSlackText(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

// splitSlackText escapes text, and splits it into at most maxCount parts of at most maxLength bytes,
// at line ends where it can. The last part ends with an ellipsis if text does not fit.
func splitSlackText(text string, maxLength, maxCount int) (parts []string) {
	for rest := escapeSlackText(text); rest != ""; {
		if len(rest) <= maxLength {
			return append(parts, rest)
		}
		end := maxLength - len("…")
		for !utf8.RuneStart(rest[end]) {
			end--
		}
		if lineEnd := strings.LastIndexByte(rest[:end], '\n'); lineEnd > end/2 {
			end = lineEnd
		} else if entityStart := strings.LastIndexByte(rest[:end], '&'); entityStart > strings.LastIndexByte(rest[:end], ';') {
			end = entityStart
		}
		if len(parts) == maxCount-1 {
			return append(parts, rest[:end]+"…")
		}
		parts, rest = append(parts, rest[:end]), strings.TrimLeft(rest[end:], "\n")
	}
	return parts
}
