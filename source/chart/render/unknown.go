package render

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
)

var (
	fieldChain   = regexp.MustCompile(`(?:\.\w+)+`)
	quotedWord   = regexp.MustCompile(`"([\w./-]+)"`)
	commentedKey = regexp.MustCompile(`(?m)^[ \t]*#[# \t]*([\w./-]+):`)
	allValues    = regexp.MustCompile(`(?:to(?:Yaml|Json|PrettyJson)|range[^}]*:=|range) +\$?\.Values[ )}]|\.Values *\| *to`)
)

// unknownValues lists the given keys that the chart seems to have no use for.
// Many charts read keys that have no default, and take whole maps as they come,
// so the templates are searched too, and a key that might be read counts as known.
func unknownValues(root *chart.Chart, given map[string]any) []string {
	search := unknownSearch{root: root}
	search.inChart(root, "", given, nil)
	slices.Sort(search.found)
	return search.found
}

type unknownSearch struct {
	root  *chart.Chart
	usage *usage
	found []string
}

// inChart checks the values given to c. inherited holds its parents' defaults for it.
func (s *unknownSearch) inChart(c *chart.Chart, prefix string, given map[string]any, inherited []map[string]any) {
	defaults := append(slices.Clone(inherited), c.Values)
	own := map[string]any{}
	for key, value := range given {
		subchart := subchartFor(c, key)
		switch inner, isTable := value.(map[string]any); {
		case key == "global" || key == "tags":
		case subchart == nil:
			own[key] = value
		case isTable:
			s.inChart(subchart, prefix+key+".", inner, tablesAt(defaults, key))
		}
	}
	s.inTable(prefix, []string{"Values"}, own, defaults)
}

func subchartFor(c *chart.Chart, key string) *chart.Chart {
	for _, dependency := range c.Metadata.Dependencies {
		if dependency.Alias == key {
			key = dependency.Name
			break
		}
	}
	for _, subchart := range c.Dependencies() {
		if subchart.Name() == key {
			return subchart
		}
	}
	return nil
}

// tablesAt returns the maps with content that the tables have under key.
func tablesAt(tables []map[string]any, key string) []map[string]any {
	var inner []map[string]any
	for _, table := range tables {
		if found, ok := table[key].(map[string]any); ok && len(found) > 0 {
			inner = append(inner, found)
		}
	}
	return inner
}

func (s *unknownSearch) inTable(prefix string, parents []string, given map[string]any, defaults []map[string]any) {
	for key, value := range given {
		path := prefix + strings.ReplaceAll(key, ".", `\.`)
		hasDefault := slices.ContainsFunc(defaults, func(table map[string]any) bool { _, ok := table[key]; return ok })
		if !hasDefault {
			if s.usage == nil {
				s.usage = &usage{pairs: map[[2]string]bool{}, whole: map[string]bool{}, relative: map[string]bool{}, named: map[string]bool{}}
				s.usage.scan(s.root)
			}
			if !s.usage.mayRead(parents, key) && !s.usage.named[path] {
				s.found = append(s.found, path)
			}
			continue
		}
		// A default that is empty, or no map at all, leaves the shape to the user.
		if inner, ok := value.(map[string]any); ok && len(tablesAt(defaults, key)) > 0 {
			s.inTable(path+".", append(slices.Clone(parents), key), inner, tablesAt(defaults, key))
		}
	}
}

// usage is how a chart's text mentions names.
type usage struct {
	// pairs holds a and b of each ".a.b".
	pairs map[[2]string]bool
	// whole holds the names that end a chain, and relative those that start one.
	whole, relative map[string]bool
	// named holds what is in quotes, in a schema, in a condition or commented out in values.yaml.
	named map[string]bool
	// takesAll says that .Values is printed or ranged over.
	takesAll bool
}

func (u *usage) scan(c *chart.Chart) {
	for _, file := range c.Raw {
		switch {
		case file.Name == "values.yaml":
			u.collect(commentedKey, file.Data)
			u.scanTemplate(file.Data)
		case file.Name == "values.schema.json":
			u.collect(quotedWord, file.Data)
		case strings.HasPrefix(file.Name, "charts/") || strings.HasPrefix(file.Name, "crds/") || strings.HasSuffix(file.Name, ".md"):
		default: // other files reach tpl through .Files
			u.scanTemplate(file.Data)
		}
	}
	for _, dependency := range c.Metadata.Dependencies {
		for condition := range strings.SplitSeq(dependency.Condition, ",") {
			for name := range strings.SplitSeq(strings.TrimSpace(condition), ".") {
				u.relative[name], u.pairs[[2]string{"Values", name}] = true, true
			}
		}
		u.named[cmp.Or(dependency.Alias, dependency.Name)] = true
		// What a subchart exports can land under any key.
		u.takesAll = u.takesAll || len(dependency.ImportValues) > 0
	}
	for _, subchart := range c.Dependencies() {
		u.scan(subchart)
	}
}

func (u *usage) collect(pattern *regexp.Regexp, text []byte) {
	for _, match := range pattern.FindAllSubmatch(text, -1) {
		u.named[string(match[1])] = true
	}
}

// scanTemplate looks only inside {{ }}.
func (u *usage) scanTemplate(text []byte) {
	for _, piece := range strings.Split(string(text), "{{")[1:] {
		action, _, _ := strings.Cut(piece, "}}")
		u.collect(quotedWord, []byte(action))
		u.takesAll = u.takesAll || allValues.MatchString(action+"}")
		for _, chain := range fieldChain.FindAllString(action, -1) {
			names := strings.Split(chain[1:], ".")
			u.relative[names[0]], u.whole[names[len(names)-1]] = true, true
			for i := 1; i < len(names); i++ {
				u.pairs[[2]string{names[i-1], names[i]}] = true
			}
		}
	}
}

// mayRead reports whether the chart could read key below parents, which start with "Values".
func (u *usage) mayRead(parents []string, key string) bool {
	parent := parents[len(parents)-1]
	if u.takesAll || u.named[key] || u.pairs[[2]string{parent, key}] || u.relative[key] && (len(parents) > 1 || u.whole[parent]) {
		return true
	}
	// A name that can't be a field is reached with index, and then nothing more is known.
	return slices.ContainsFunc(parents[1:], func(name string) bool {
		return u.whole[name] || u.named[name] && !u.pairs[[2]string{parents[0], name}] && strings.ContainsAny(name, "-./")
	})
}
