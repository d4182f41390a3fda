package targets

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// ownPart is a placeholder that a path may hold, so that one pattern picks other files for each cluster.
var ownPart = regexp.MustCompile(`\$\((cluster\.name|cluster\.labels\.[\w./-]+)\)`)

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// cleanPattern gives a path as patterns holds it. A placeholder before a final slash picks only folders.
func cleanPattern(text string) string {
	clean := path.Clean(strings.TrimLeft(text, "/"))
	if strings.HasSuffix(text, "/") && ownPart.MatchString(clean) {
		return clean + "/*"
	}
	return clean
}

// forAny gives the patterns that pick the files of every cluster.
func (ps patterns) forAny() (all patterns) {
	for _, p := range ps {
		all = append(all, ownPart.ReplaceAllLiteralString(p, "?*"))
	}
	return all
}

// forCluster fills in a cluster's name and labels. A pattern that needs one which the cluster lacks picks nothing.
func (ps patterns) forCluster(identity map[string]string) (own patterns) {
	for _, p := range ps {
		complete := true
		filled := ownPart.ReplaceAllStringFunc(p, func(part string) string {
			value := identity[part[len("$("):len(part)-1]]
			complete = complete && value != ""
			return globEscaper.Replace(value)
		})
		if complete {
			own = append(own, filled)
		}
	}
	return own
}

// matching leaves out the patterns that pick none of the files, which are sorted.
func (ps patterns) matching(files []string) patterns {
	return slices.DeleteFunc(slices.Clone(ps), func(p string) bool { return len(filesOf(p, files, 1)) == 0 })
}

// filesOf gives up to limit of the sorted files that a pattern picks.
func filesOf(pattern string, files []string, limit int) (picked []string) {
	prefix := pattern
	if at := strings.IndexAny(pattern, `*?[\`); at >= 0 || pattern == "." {
		prefix = strings.TrimSuffix(pattern[:max(at, 0)], "/")
	}
	from, _ := slices.BinarySearch(files, prefix)
	for _, file := range files[from:] {
		if !strings.HasPrefix(file, prefix) || len(picked) == limit {
			break
		}
		if (patterns{pattern}).match(file) {
			picked = append(picked, file)
		}
	}
	return picked
}
