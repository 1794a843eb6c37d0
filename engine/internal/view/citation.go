package view

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bridle/bridle/engine/event"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/spec"
)

const (
	maxCitedDocuments       = 10
	maxCitationsPerDocument = 3
	// maxCitedRunDistance bounds the search of earlier runs, so that rendering a transcript takes linear time.
	maxCitedRunDistance = 20
)

// getMarkerPattern matches a file name in square brackets, such as "[guide.pdf, page 3]".
var getMarkerPattern = lazyregexp.New(`\[[^\[\]]*\.[A-Za-z][^\[\]]*\]`)

// listCitations returns passages of the retrieved documents that answer names or, if it names none, of
// those that run retrieved. It reads only the journal, so a model cannot invent a citation, and a user
// sees nothing that their persona's tools did not return.
func (r Renderer) listCitations(state *journal.State, run *journal.Run, answer string, results resultRenderer) []event.Citation {
	retrieved := r.listRetrievedPassages(run, results)
	named := slices.DeleteFunc(slices.Clone(retrieved), func(c event.Citation) bool { return !namesDocument(answer, c.Document) })
	if strings.Contains(answer, "[") && len(state.SourcesRead) > 0 {
		markers, distance := getMarkerPattern().FindAllString(answer, 4*maxCitedDocuments), 0
		for earlier := run.Previous; earlier != nil && distance < maxCitedRunDistance; earlier, distance = earlier.Previous, distance+1 {
			markers = slices.DeleteFunc(markers, func(marker string) bool {
				return slices.ContainsFunc(named, func(c event.Citation) bool { return namesDocument(marker, c.Document) })
			})
			if len(markers) == 0 {
				break
			}
			unresolved := strings.Join(markers, "")
			named = append(named, slices.DeleteFunc(r.listRetrievedPassages(earlier, results), func(c event.Citation) bool { return !namesDocument(unresolved, c.Document) })...)
		}
	}
	if len(named) > 0 {
		return selectPassages(named, answer)
	}
	return selectPassages(retrieved, answer)
}

// listRetrievedPassages returns the passages in the results of run, under the current `hide` rules, and those that its sub-agents cited.
func (r Renderer) listRetrievedPassages(run *journal.Run, results resultRenderer) (passages []event.Citation) {
	for _, call := range run.Calls {
		if call.Status != journal.OK || !call.Result.Citable && call.Delegation == nil {
			continue
		}
		var decoded struct{ Passages, Citations []event.Citation }
		if call.Result.Citable {
			_ = json.Unmarshal([]byte(results.applyHide(call).Text), &decoded) // a withheld result has no passages
			passages = append(passages, decoded.Passages...)
		} else if json.Unmarshal(call.Delegation.Report, &decoded) == nil && len(decoded.Citations) > 0 && !r.hasHideRules(call.Delegation.Path, 1) {
			passages = append(passages, decoded.Citations...)
		}
	}
	return slices.DeleteFunc(passages, func(c event.Citation) bool { return c.Document == "" })
}

// hasHideRules reports whether the sub-agent at agentPath, or one below it, hides any field.
// Its report does not say which tool returned a passage, so its rules cannot be applied to one.
func (r Renderer) hasHideRules(agentPath string, depth int) bool {
	agent := r.loadSpec(journal.AgentRef{Path: agentPath, IsSubagent: true})
	if agent == nil || depth > spec.MaxSubagentDepth {
		return false
	}
	for _, source := range agent.Sources {
		if source.Agent != nil && r.hasHideRules(source.Agent.Path, depth+1) {
			return true
		}
	}
	return len(policy.ListHideRules(agent)) > 0
}

// namesDocument reports whether text contains the path or the file name of document, other than as part of another path.
func namesDocument(text, document string) bool {
	isPathByte := func(b byte) bool {
		return b <= unicode.MaxASCII && (unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) || b == '-' || b == '/')
	}
	for _, name := range [...]string{document, path.Base(document)} {
		for offset := 0; ; {
			index := strings.Index(text[offset:], name)
			if index < 0 {
				break
			}
			before, after := strings.TrimSuffix(text[:offset+index], "./"), text[offset+index+len(name):]
			before = strings.TrimRight(before, "_.") // part of a path only if it follows a path byte
			if (before == "" || !isPathByte(before[len(before)-1])) && (after == "" || !isPathByte(after[0])) {
				return true
			}
			offset += index + len(name)
		}
	}
	return false
}

// selectPassages groups passages by document, in the order of retrieval, and keeps those of each that share the most words with answer.
func selectPassages(passages []event.Citation, answer string) (selected []event.Citation) {
	if len(passages) == 0 {
		return nil
	}
	answerWords := collectWords(answer)
	var documents []string
	byDocument, sharedWordCounts := map[string][]event.Citation{}, map[event.Citation]int{}
	for _, passage := range passages {
		if _, isDuplicate := sharedWordCounts[passage]; isDuplicate {
			continue
		}
		if byDocument[passage.Document] == nil {
			documents = append(documents, passage.Document)
		}
		byDocument[passage.Document], sharedWordCounts[passage] = append(byDocument[passage.Document], passage), 0
		for word := range collectWords(passage.Text) {
			if answerWords[word] {
				sharedWordCounts[passage]++
			}
		}
	}
	for _, document := range documents[:min(len(documents), maxCitedDocuments)] {
		candidates := byDocument[document]
		slices.SortStableFunc(candidates, func(a, b event.Citation) int { return sharedWordCounts[b] - sharedWordCounts[a] })
		selected = append(selected, candidates[:min(len(candidates), maxCitationsPerDocument)]...)
	}
	return selected
}

func collectWords(text string) map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }) {
		words[word] = true
	}
	return words
}
