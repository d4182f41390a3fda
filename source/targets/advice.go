package targets

import (
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// mention is a path or a cluster's name where keelson.yaml has it.
type mention struct {
	written      string
	line, column int
}

func (m mention) warning(hint, format string, args ...any) snapshot.Fault {
	return snapshot.Fault{File: FileName, Line: m.line, Column: m.column, Cause: fmt.Sprintf(format, args...), Hint: hint, Warning: true}
}

// Advice warns of the paths that pick none of the sorted files, and of the names that are no listed
// cluster's, the given one among them. A file that lists no cluster may name any.
func (c *Config) Advice(files []string, cluster string) (warnings []snapshot.Fault) {
	for _, m := range c.paths {
		pattern := cleanPattern(m.written)
		picked := filesOf(patterns{pattern}.forAny()[0], files, 1)
		if len(picked) == 0 {
			warnings = append(warnings, m.warning(pathHint(pattern, files), "the path %q matches no file", m.written))
		}
		for _, name := range ownersOf(pattern, files) {
			if c.lacks(name) {
				warnings = append(warnings, m.warning(c.nameHint(name), "the path %q has files for %q, which is not a listed cluster", m.written, name))
			}
		}
	}
	for _, m := range c.names {
		if c.lacks(m.written) {
			warnings = append(warnings, m.warning(c.nameHint(m.written), "%q matches no listed cluster", m.written))
		}
	}
	if cluster != "" && c.lacks(cluster) {
		warnings = append(warnings, mention{}.warning(c.nameHint(cluster), "cluster %q is not listed", cluster))
	}
	return warnings
}

// lacks reports whether clusters are listed, and the pattern picks none.
func (c *Config) lacks(pattern string) bool {
	_, known := c.Known(pattern)
	return !known && len(c.Clusters) > 0 && !slices.ContainsFunc(c.Clusters, func(listed Cluster) bool { return glob(pattern, listed.Name) })
}

func (c *Config) nameHint(name string) string {
	names := make([]string, len(c.Clusters))
	for i, cluster := range c.Clusters {
		names[i] = cluster.Name
	}
	if near := spelling.Nearest(name, names); near != "" {
		return "did you mean " + near + "?"
	}
	return "correct the name, or list it under clusters"
}

func pathHint(pattern string, files []string) string {
	depth := strings.Count(pattern, "/") + 1
	var candidates []string
	for _, file := range files {
		if names := strings.Split(file, "/"); len(names) >= depth {
			candidates = append(candidates, strings.Join(names[:depth], "/"))
		}
	}
	if near := spelling.Nearest(pattern, slices.Compact(candidates)); near != "" {
		return "did you mean " + near + "?"
	}
	return "start it from the folder of " + FileName + ", or remove it"
}

// ownersOf gives the names that the files have where a pattern has $(cluster.name).
func ownersOf(pattern string, files []string) (names []string) {
	parts := strings.Split(pattern, "/")
	at := slices.IndexFunc(parts, func(part string) bool { return strings.Contains(part, "$(cluster.name)") })
	if at < 0 || slices.Contains(parts[:at], "**") {
		return nil
	}
	before, after, _ := strings.Cut(parts[at], "$(cluster.name)")
	if strings.ContainsAny(before+after, "*?[$") {
		return nil
	}
	for _, file := range filesOf(patterns{pattern}.forAny()[0], files, len(files)) {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(strings.Split(file, "/")[at], before), after))
	}
	return slices.Compact(names)
}

// Targets gives, for each path that a target gives to the cluster, those of the sorted files that it picks.
func (v *View) Targets(files []string) map[string][]string {
	picked := map[string][]string{}
	for _, pattern := range v.mine {
		picked[strings.TrimSuffix(pattern, "/*")] = filesOf(pattern, files, len(files))
	}
	return picked
}
