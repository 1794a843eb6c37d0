package constrained

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/model"
)

// shortenToolNames returns a copy of req in which a tool's name has no `source__` prefix if it is unique
// without, and the full name for each short one. The prefix costs tokens, and misleads a small model.
func shortenToolNames(req *model.Request) (_ *model.Request, fullNames map[string]string) {
	trimSource := func(t *model.Tool) string {
		sourceName, _, _ := strings.Cut(t.ID, ".")
		return strings.TrimPrefix(t.Name, sourceName+"__")
	}
	nameCounts := map[string]int{}
	for _, t := range req.Tools {
		nameCounts[trimSource(t)]++
	}
	shortened, shortNames := *req, map[string]string{}
	shortened.Tools, shortened.Messages, fullNames = slices.Clone(req.Tools), slices.Clone(req.Messages), map[string]string{}
	for i, t := range req.Tools {
		if name := trimSource(t); name != t.Name && name != "" && nameCounts[name] == 1 {
			shortened.Tools[i] = new(*t)
			shortened.Tools[i].Name, shortNames[t.Name], fullNames[name] = name, name, t.Name
		}
	}
	for i, m := range req.Messages {
		parts := slices.Clone(m.Parts)
		for j, part := range parts {
			if part.Call != nil {
				parts[j].Call = new(*part.Call)
				parts[j].Call.Name = cmp.Or(shortNames[part.Call.Name], part.Call.Name)
			} else if part.Result != nil {
				parts[j].Result = new(*part.Result)
				parts[j].Result.Name = cmp.Or(shortNames[part.Result.Name], part.Result.Name)
			}
		}
		shortened.Messages[i].Parts = parts
	}
	return &shortened, fullNames
}
