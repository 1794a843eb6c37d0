package rest

import "testing"

func TestPageContextIsAnObjectOnOneLine(t *testing.T) {
	for data, expected := range map[string]string{
		"": "", "null": "", "{ }": "", "{\n\"id\": 9007199254740993, \"a\": \"\\u0040<\\n\"}": `{"a":"@<\n","id":9007199254740993}`,
	} {
		if actual, err := parsePageContext([]byte(data)); actual != expected || err != nil {
			t.Errorf("%q: actual %q and %v, expected %q", data, actual, err, expected)
		}
	}
	for _, data := range []string{`"text"`, "[]", "0", "false"} {
		if _, err := parsePageContext([]byte(data)); err == nil {
			t.Errorf("%s was accepted", data)
		}
	}
}
