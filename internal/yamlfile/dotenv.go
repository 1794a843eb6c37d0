package yamlfile

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/joho/godotenv"
)

// DotEnvPath returns the path of the .env in the directory of path.
func DotEnvPath(path string) string { return filepath.Join(filepath.Dir(path), ".env") }

// LoadEnvironment returns a Lookup that tries env, by default the process environment,
// and then the .env in the directory of path. Its error is a Problems.
func LoadEnvironment(path string, env Lookup) (Lookup, error) {
	if env == nil {
		env = os.LookupEnv
	}
	path = DotEnvPath(path)
	// A directory named .env is a Python virtual environment.
	if info, err := os.Stat(path); os.IsNotExist(err) || err == nil && info.IsDir() {
		return env, nil
	}
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	variables, err := parseDotEnv(path, data, env)
	return func(name string) (string, bool) {
		value, set := env(name)
		if !set {
			value, set = variables[name]
		}
		return value, set
	}, err
}

// parseDotEnv never reports a line's content, which may be a secret. It therefore
// discards the parser's errors, which quote the file.
func parseDotEnv(path string, data []byte, env Lookup) (map[string]string, error) {
	text, err := DecodeText(data)
	if err != nil {
		return nil, Problems{{File: path, Message: "the file is not text", Fix: "save it as UTF-8"}}
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	// The parser would keep part of a comment in an unquoted value.
	text = regexp.MustCompile(`(?m)^([\w \t]+=[^'"\n]*?)[ \t]+#.*$`).ReplaceAllString(text, "$1")
	lines := strings.Split(text, "\n")
	variables, ok := unmarshalDotEnv(text)
	if !ok {
		return nil, Problems{{File: path, Line: findInvalidLine(lines), Column: 1, Message: "this line is not NAME=value, or its quote is not closed"}}
	}
	return variables, findUndefinedReferences(path, lines, env).Err()
}

func unmarshalDotEnv(text string) (map[string]string, bool) {
	variables, err := godotenv.Unmarshal(text)
	_, hasEmptyName := variables[""]
	return variables, err == nil && !hasEmptyName
}

// findInvalidLine returns the number of the first line at which no statement parses.
func findInvalidLine(lines []string) int {
	const maxValueLines = 200
	start := 0
	for end := 1; end <= min(len(lines), start+maxValueLines); end++ {
		if _, ok := unmarshalDotEnv(strings.Join(lines[start:end], "\n")); ok {
			start = end
		}
	}
	return start + 1
}

// findUndefinedReferences reports each $NAME that the parser would silently drop,
// as from the password pa$WORD, because no earlier line sets NAME.
func findUndefinedReferences(path string, lines []string, env Lookup) (problems Problems) {
	assignment := regexp.MustCompile(`^\s*(?:export\s+)?(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)|'|(.*))`)
	reference := regexp.MustCompile(`\\\$|\$\{?([A-Z0-9_]+)`)
	defined := map[string]bool{"": true} // "" is an escaped $
	for i, line := range lines {
		parts := assignment.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		hasUndefined := slices.ContainsFunc(reference.FindAllStringSubmatch(parts[2]+parts[3], -1), func(r []string) bool { return !defined[r[1]] })
		if _, overridden := env(parts[1]); hasUndefined && !overridden && len(problems) < maxProblems {
			problems = append(problems, Problem{
				File: path, Line: i + 1, Column: 1,
				Message: "the value of " + parts[1] + " has a `$` before a name that no earlier line sets",
				Fix:     "to keep the `$`, put the value in single quotes",
			})
		}
		defined[parts[1]] = true
	}
	return problems
}
