package targets

import (
	"path"
	"slices"
	"strings"
)

// patterns pick paths. "*" stays within a name, "**" spans folders, and a
// pattern that picks a folder picks all below it.
type patterns []string

func (ps patterns) match(file string) bool {
	if len(ps) == 0 {
		return false
	}
	names := strings.Split(file, "/")
	return slices.ContainsFunc(ps, func(p string) bool {
		return p == "." || matchNames(strings.Split(p, "/"), names)
	})
}

// matchNames keeps the set of positions reached, so no pattern is exponential.
func matchNames(parts, names []string) bool {
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for _, part := range parts {
		next := make([]bool, len(reached))
		for i := range next {
			if part == "**" {
				next[i] = reached[i] || i > 0 && next[i-1]
			} else {
				next[i] = i > 0 && reached[i-1] && glob(part, names[i-1])
			}
		}
		reached = next
	}
	return slices.Contains(reached, true)
}

func glob(pattern, name string) bool {
	ok, err := path.Match(pattern, name)
	return ok && err == nil
}
