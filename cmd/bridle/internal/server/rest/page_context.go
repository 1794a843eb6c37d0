package rest

import (
	"encoding/json"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/internal/jsonvalue"
)

// parsePageContext returns a message's `context` as JSON on one line, or "" if it is absent, null or {}.
func parsePageContext(data json.RawMessage) (string, error) {
	if len(data) == 0 {
		return "", nil
	}
	value, err := jsonvalue.Parse(data)
	fields, isObject := value.(map[string]any)
	switch {
	case err != nil:
		return "", httpapi.Invalidf(`"context" must be a JSON object: %.200s`, err)
	case value != nil && !isObject:
		return "", httpapi.Invalidf(`"context" must be a JSON object`)
	case len(fields) == 0:
		return "", nil
	}
	return jsonvalue.EncodeToString(fields), nil
}
