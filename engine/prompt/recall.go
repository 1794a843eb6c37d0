package prompt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
)

// historyHandle is the handle of the conversation's own messages.
const historyHandle = "history"

const maxQueryBytes = 8 << 10

// RecallTool is the built-in tool that reads stored results.
var RecallTool = &model.Tool{
	ID: "recall", Name: "recall",
	Description: "Reads an earlier result that is shown as a digest, with no new call of its tool.",
	Schema: []byte(`{"type":"object","properties":{` +
		`"result":{"type":"string","description":"Handle, such as r3"},` +
		`"search":{"type":"string","description":"Keywords"},` +
		`"where":{"type":"string","description":"Such as: city = Oslo and age >= 5"},` +
		`"fields":{"type":"array","items":{"type":"string"}},` +
		`"path":{"type":"string","description":"Such as jobs.3.notes"},` +
		`"offset":{"type":"integer","minimum":0},"limit":{"type":"integer","minimum":1}},` +
		`"required":["result"],"additionalProperties":false}`),
}

// RecallQuery is the arguments of Recall.
type RecallQuery struct {
	Result, Search, Where, Path string
	Fields                      []string
	Offset, Limit               int
}

// ResultReader returns a call's result under the current rules, or false if the user
// may no longer see it.
type ResultReader func(*journal.Call) (journal.Result, bool)

// RecallResult answers a query with one page, which is small enough to be shown whole.
// Its work is linear in the size of the one result that it reads.
func (w Window) RecallResult(q RecallQuery, read ResultReader) (journal.Result, error) {
	var stored journal.Result
	if len(q.Search)+len(q.Where)+len(q.Path)+len(strings.Join(q.Fields, ",")) > maxQueryBytes {
		return stored, fmt.Errorf("a query is at most %d bytes", maxQueryBytes)
	}
	var root any
	handle := strings.ToLower(strings.TrimSpace(q.Result))
	attachment := w.FindRecalledAttachment(q)
	q = w.maskQuery(q)
	switch {
	case handle == historyHandle:
		root = w.listHistory(read)
	case attachment != nil && attachment.IsImage():
		return journal.Result{Text: attachment.Reference, Images: []model.Image{{MIME: attachment.MIME, Blob: attachment.Blob, Size: attachment.Size}}}, nil
	case attachment != nil && attachment.Unreadable != "":
		return stored, errors.New(attachment.Unreadable)
	case attachment != nil:
		root = w.selectRecords(attachment, &q)
	default:
		var ok bool
		if call := w.State.CallByHandle(handle); call != nil && call.Status != journal.Pending {
			stored, ok = read(call)
			stored = w.maskResult(call, stored)
		}
		if !ok {
			return stored, fmt.Errorf("no result is stored as %.40q; use the handle that a digest gives, or %q", q.Result, historyHandle)
		}
		root = parseResult(stored)
	}
	text, err := resultPage(root, q, w.Agent.Context.Keep, w.recallPageBytes())
	if err != nil {
		return journal.Result{}, errors.New(restoreText(w.Cache.masker, err.Error()))
	}
	return journal.Result{Text: restoreText(w.Cache.masker, text), Images: stored.Images}, nil
}

func (w Window) recallPageBytes() int {
	return max(min(w.inlineBytes(), cmp.Or(w.Agent.Context.Inline, 32<<10))*3/4, 2*passageBytes)
}

func (w Window) listHistory(read ResultReader) (messages []any) {
	for _, run := range w.State.Branch {
		for _, turn := range run.Turns {
			if turn.Input != nil {
				messages = append(messages, map[string]any{"from": "user", "text": w.maskText(turn.Input.FormatWithPageContext())})
				continue
			}
			if text := model.JoinText(turn.Reply.Parts); text != "" {
				messages = append(messages, map[string]any{"from": "assistant", "text": w.maskText(text)})
			}
			for _, call := range turn.Calls {
				if call.Status == journal.Pending || call.IsBuiltin() {
					continue
				}
				if _, ok := read(&journal.Call{Tool: call.Tool}); ok {
					messages = append(messages, map[string]any{
						"from": call.ModelProposal.Name, "args": w.maskText(call.ModelProposal.Args), "status": string(call.Status), "result": call.Handle()})
				}
			}
		}
	}
	return messages
}

type recallPage struct {
	Path    string            `json:"path,omitempty"`
	Total   int               `json:"total"`
	Matched *int              `json:"matched,omitempty"`
	Next    int               `json:"next_offset,omitempty"`
	Items   []json.RawMessage `json:"items"`
}

func resultPage(root any, q RecallQuery, keep []string, size int) (string, error) {
	path := strings.Trim(q.Path, "$. ")
	if q.Path == "" {
		path = chooseDefaultPath(root, q)
	}
	target, err := resolvePath(root, path)
	if err != nil {
		return "", err
	}
	if _, isList := target.([]any); !isList && q.Search == "" && q.Where == "" && q.Offset == 0 {
		if whole := encodeJSON(selectFields(target, q.Fields)); len(whole) <= size {
			return whole, nil
		}
	}
	items := listItems(target, path)
	a := recallPage{Path: path, Total: len(items), Items: []json.RawMessage{}}
	if err := checkFields(items, q.Fields); err != nil {
		return "", err
	}
	if q.Search != "" || q.Where != "" {
		if items, err = filterItems(items, q.Search, q.Where); err != nil {
			return "", err
		}
		a.Matched = new(len(items))
	}
	remainingBytes := size - len(path) - 100
	for i := min(q.Offset, len(items)); i < len(items); i++ {
		text := items[i].renderJSON(q.Fields, keep, size/2)
		remainingBytes -= len(text) + 1
		if len(a.Items) > 0 && (remainingBytes < 0 || len(a.Items) == q.Limit) {
			a.Next = i
			break
		}
		a.Items = append(a.Items, []byte(text))
	}
	return encodeJSON(a), nil
}

// chooseDefaultPath returns the path of the main list, or "" if q clearly targets something else.
func chooseDefaultPath(root any, q RecallQuery) string {
	path, list := findMainList(root, 0)
	items := listItems(list, path)
	if len(listFields(list)) == 0 && len(encodeJSON(list)) < len(encodeJSON(root))/2 || checkFields(items, q.Fields) != nil && isContainer(root) && hasAllFields(root, q.Fields) {
		return ""
	}
	if q.Search != "" && q.Where == "" {
		if found, _ := filterItems(items, q.Search, ""); len(found) == 0 {
			return ""
		}
	}
	return path
}

func hasAllFields(value any, fields []string) bool {
	return !slices.ContainsFunc(fields, func(field string) bool {
		_, err := resolvePath(value, field)
		return err != nil
	})
}

// item is a record of a list, a field of an object or a passage of a text.
type item struct {
	value any
	path  string         // of the list, object or text
	key   any            // in the container: an index, or a key
	label map[string]any // shows the key or offset, where the value alone would not
}

func listItems(target any, path string) (items []item) {
	switch target := target.(type) {
	case []any:
		for i, value := range target {
			items = append(items, item{value: value, path: path, key: i})
		}
	case map[string]any:
		for _, key := range sortKeys(target) {
			items = append(items, item{value: target[key], path: path, key: key, label: map[string]any{"key": key}})
		}
	case string:
		for i, value := range splitPassages(target) {
			items = append(items, item{value: value, label: map[string]any{"offset": i}})
		}
	default:
		items = []item{{value: target}}
	}
	return items
}

// renderJSON encodes the item. For one larger than size, it returns its outline and path.
func (it item) renderJSON(fields, keep []string, size int) string {
	value := selectFields(it.value, fields)
	text := encodeJSON(value)
	if len(text) > size && it.key != nil {
		return encodeJSON(map[string]any{"too_large": buildOutline(value, keep, min(size/2, 600)), "path": joinPath(it.path, fmt.Sprint(it.key))})
	}
	if it.label != nil {
		it.label["value"] = value
		return encodeJSON(it.label)
	}
	return text
}

func selectFields(value any, fields []string) any {
	if _, ok := value.(map[string]any); !ok || len(fields) == 0 {
		return value
	}
	picked := map[string]any{}
	for _, field := range fields {
		if inner, err := resolvePath(value, field); err == nil {
			picked[field] = inner
		}
	}
	if len(picked) == 0 {
		return value
	}
	return picked
}

// checkFields rejects a field that no item has, so that a misspelled one does
// not look like an empty result.
func checkFields(items []item, fields []string) error {
	for _, field := range fields {
		var firstErr error
		found := slices.ContainsFunc(items, func(it item) bool {
			if _, ok := it.value.(map[string]any); !ok {
				return it.key == field
			}
			_, err := resolvePath(it.value, field)
			firstErr = cmp.Or(firstErr, err)
			return err == nil
		})
		if !found && firstErr != nil {
			return firstErr
		}
	}
	return nil
}
