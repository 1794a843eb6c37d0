package journal

import (
	"github.com/bridle/bridle/internal/resultvalue"
	"github.com/bridle/bridle/internal/textmatch"
	"github.com/bridle/bridle/spec"
)

// Called returns the number of calls of tools whose status is OK.
func (s *State) Called(tools spec.Globs) (n int) {
	for _, c := range s.calls {
		if c.Status == OK && !c.IsBuiltin() && tools.Match(c.Tool) {
			n++
		}
	}
	return n
}

// Returned reports whether one of tools returned exactly value, a string,
// number or boolean, in a field.
func (s *State) Returned(tools spec.Globs, value any) bool {
	switch value.(type) {
	case string, int, float64, bool:
	default:
		return false
	}
	for _, c := range s.calls {
		if c.Status == OK && !c.IsBuiltin() && tools.Match(c.Tool) && c.getResultValues()[value] {
			return true
		}
	}
	return false
}

func (c *Call) getResultValues() map[any]bool {
	if c.resultValues == nil {
		values := resultvalue.Set{}
		values.Add(c.Result.Text)
		values.Add(string(c.Result.Data))
		c.resultValues = values
	}
	return c.resultValues
}

// Said reports whether the user typed value, a string or number, as a whole word, phrase
// or number, in a message that has not been replaced. See package textmatch.
func (s *State) Said(value any) bool {
	if s.parsedInputs == nil {
		s.parsedInputs = map[string]*textmatch.Text{}
	}
	for _, run := range s.Branch {
		for _, turn := range run.Turns {
			if turn.Input == nil {
				continue
			}
			text := s.parsedInputs[turn.Input.Text]
			if text == nil {
				text = textmatch.Parse(turn.Input.Text)
				s.parsedInputs[turn.Input.Text] = text
			}
			if text.Contains(value) {
				return true
			}
		}
	}
	return false
}
