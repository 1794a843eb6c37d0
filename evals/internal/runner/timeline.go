package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/clip"
)

const timelineWidth, maxEntryBytes = 240, 4 << 10

// BuildTimeline describes the conversation, with one line for each event.
func (sr *ScenarioRun) BuildTimeline() (lines []string) {
	for _, entry := range sr.listEntries() {
		lines = append(lines, fmt.Sprintf("%-8s %s", entry.Kind, clip.Truncate(strings.Join(strings.Fields(entry.Text), " "), timelineWidth)))
	}
	return slices.Compact(lines)
}

// listEntries returns the events of the conversation, with secrets redacted.
func (sr *ScenarioRun) listEntries() (entries []Entry) {
	if sr.State == nil {
		return nil
	}
	sentCalls := slices.Clone(sr.SentCalls)
	add := func(kind, text string) {
		entries = append(entries, Entry{kind, clip.Truncate(sr.redactSecrets(text), maxEntryBytes)})
	}
	for _, record := range sr.State.Records {
		describeEvent(sr.State, record.Event, add)
		if started, ok := record.Event.(*journal.CallStarted); ok {
			op := sr.State.Call(started.Call).OpID()
			if i := slices.IndexFunc(sentCalls, func(a SentCall) bool { return a.OpID == op }); i >= 0 {
				if sentCalls[i].fault != "" {
					add("fault", sentCalls[i].fault)
				}
				sentCalls = slices.Delete(sentCalls, i, i+1)
			}
		}
	}
	return entries
}

func describeFacts(facts []journal.Fact, add func(kind, text string)) {
	for _, fact := range facts {
		add("lookup", fmt.Sprintf("%s %s: %s%s", fact.Lookup, fact.Args, fact.Result, fact.Error))
	}
}

func describeInput(input journal.Input, add func(kind, text string)) {
	if !input.IsAutomatic {
		add("user", input.FormatWithPageContext())
	}
	for _, file := range input.Files {
		add("file", file.Name)
	}
}

func describeEvent(s *journal.State, ev journal.Event, add func(kind, text string)) {
	switch e := ev.(type) {
	case *journal.RunStarted:
		describeInput(e.Input, add)
	case *journal.MessageAdded:
		describeInput(e.Input, add)
	case *journal.ModelReplied:
		if text := model.JoinText(e.Parts); text != "" {
			add("model", text)
		}
		for _, part := range e.Parts {
			if part.Call != nil {
				add("model", "calls "+s.Call(part.Call.ID).Tool+" "+part.Call.Args)
			}
		}
	case *journal.ModelFailed:
		if e.Text != "" {
			add("model", "incomplete: "+e.Text)
		}
		add("model", "failed: "+e.Message)
	case *journal.CallDenied:
		describeFacts(e.Facts, add)
		add("denied", s.Call(e.Call).Tool+" by "+e.Rule+": "+cmp.Or(e.Detail, e.Message))
	case *journal.ApprovalRequested:
		describeFacts(e.Facts, add)
		add("asked", s.Call(e.Call).Tool+": "+strings.Join([]string{e.Reason, e.Preview}, " "))
	case *journal.ApprovalDecided:
		add(map[string]string{"approve": "approved", "reject": "rejected", "withdraw": "withdrew"}[e.Verb()], "by "+e.By.ID)
	case *journal.QuestionsAsked:
		for _, q := range e.Questions {
			add("question", q.Message)
		}
	case *journal.QuestionAnswered:
		add("answer", e.Answer.Action+" "+string(e.Answer.Content))
	case *journal.ConnectionRequired:
		add("sign-in", "needed for "+e.Source)
	case *journal.CallStarted:
		describeFacts(e.Facts, add)
		add("sent", s.Call(e.Call).Tool+" "+string(e.VisibleArgs()))
	case *journal.CallDeferred:
		if e.Reason != "" {
			add("held", s.Call(e.Call).Tool+": "+e.Reason)
		}
	case *journal.CallFinished:
		add(string(e.Status), s.Call(e.Call).Tool+": "+e.Result.Text)
	case *journal.RunFinished:
		add("run", string(e.Status))
	}
}
