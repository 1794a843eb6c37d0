package rows

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
)

func readJSONLines(text *bufio.Reader, known columnNames, yield func(Row) bool) error {
	scanner, line := bufio.NewScanner(text), 1
	scanner.Buffer(nil, maxRowBytes)
	for ; scanner.Scan(); line++ {
		data := bytes.TrimSpace(scanner.Bytes())
		if !isText(data) {
			return wrapLineError(line, errEncoding)
		}
		if len(data) == 0 {
			continue
		}
		values, err := parseObject(data, known)
		if !yield(Row{Line: line, Values: values, Err: err}) {
			return nil
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return wrapLineError(line, errRowTooLarge)
	}
	return scanner.Err()
}

func parseObject(data []byte, known columnNames) (map[string]Value, error) {
	if data[0] != '{' {
		return nil, errors.New("the line is not a JSON object")
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(data, &members); err != nil {
		return nil, fmt.Errorf("the line is not one complete JSON object: %w", err)
	}
	values := make(map[string]Value, len(members))
	for name, member := range members {
		value := Value{Text: string(member), IsJSON: member.Kind() != '"'}
		if !value.IsJSON {
			text, _ := jsontext.AppendUnquote(nil, member) // Unmarshal validated it
			value.Text = string(text)
		}
		name = known.resolveName(name)
		if _, isDuplicate := values[name]; isDuplicate {
			return nil, fmt.Errorf("two keys stand for the column %q", name)
		}
		if member.Kind() != 'n' {
			values[name] = value
		}
	}
	return values, nil
}
