package targets

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

const maxSize = 4 << 20

var (
	clusterName  = regexp.MustCompile(`^[A-Za-z0-9]+([._-]+[A-Za-z0-9]+)*$`)
	variableName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
)

// CheckName says what is wrong with a cluster's name, which must also do as
// the name of a git ref.
func CheckName(name string) error {
	if len(name) > 100 || !clusterName.MatchString(name) || strings.Contains(name, "..") || strings.HasSuffix(name, ".lock") {
		return fmt.Errorf("%.120q is not a cluster name: use up to 100 letters and digits, with '-', '_' or '.' between them", name)
	}
	return nil
}

// Load is Parse for a file that may only share the name, as the manifest that
// installs Keelson is likely to. It gives a nil Config for that one, and the
// first snapshot.Fault for a file that is neither.
func Load(data []byte) (*Config, error) {
	config, faults := Parse(data)
	if config != nil || isManifest(data) {
		return config, nil
	}
	return nil, faults[0]
}

// isManifest is false for a file with any section of ours: to take real targets
// for a manifest would send every file to every cluster.
func isManifest(data []byte) bool {
	text, fault := document.Decode(data)
	if fault != nil || !document.HasKind(text) || !bytes.Contains(text, []byte("metadata")) {
		return false
	}
	ours := new(reader).sections(new(Config))
	// Searching lines covers a document that doesn't parse, and searching fields covers JSON.
	for line := range strings.Lines(string(text)) {
		if key, _, found := strings.Cut(line, ":"); found && ours[strings.TrimRight(key, " ")] != nil {
			return false
		}
	}
	for doc := range document.Read(text, false) {
		if slices.ContainsFunc(doc.Root.All(), func(field document.Child) bool { return ours[field.Key] != nil }) {
			return false
		}
	}
	return true
}

// Parse reads a keelson.yaml. It gives either a Config or faults.
func Parse(data []byte) (*Config, []snapshot.Fault) {
	if len(data) > maxSize {
		return nil, []snapshot.Fault{{
			File: FileName, Cause: fmt.Sprintf("the file is over the limit of %d MiB", maxSize>>20),
			Hint: "pick clusters by label instead of by name",
		}}
	}
	documents, fault := document.ParseNodes(data)
	if fault != nil {
		fault.File = FileName
		return nil, []snapshot.Fault{*fault}
	}
	var r reader
	var config Config
	for i, parsed := range documents {
		if i == 0 {
			r.mapping(parsed.Root, r.sections(&config))
		} else {
			r.fail(parsed.Root, "merge it with the first", "a second document")
		}
	}
	if len(r.faults) > 0 {
		return nil, r.faults
	}
	config.paths, config.names = r.pathsRead, r.namesRead
	config.index()
	return &config, nil
}

// sections reads the keys at the top of the file into c.
func (r *reader) sections(c *Config) fields {
	clusters, waves := map[string]int{}, map[string]int{}
	once := func(seen map[string]int, n *yaml.Node, name string) {
		if line, twice := seen[name]; twice && name != "" {
			r.fail(n, "give each its own name", "%q is already on line %d", name, line)
		}
		seen[name] = n.Line
	}
	rules := func(into *[]rule, keys func(*rule) fields) func(*yaml.Node) {
		return r.each(func(n *yaml.Node) {
			var entry rule
			own := keys(&entry)
			required := slices.Sorted(maps.Keys(own))
			r.mapping(n, r.withAudience(&entry.audience, own), required...)
			*into = append(*into, entry)
		})
	}
	paths := func(e *rule) fields { return fields{"paths": r.paths(&e.patterns)} }
	return fields{
		"targets": rules(&c.targets, paths),
		"suspend": rules(&c.suspends, paths),
		"retry": rules(&c.retries, func(e *rule) fields {
			return fields{"paths": r.paths(&e.patterns), "token": r.text(&e.token)}
		}),
		"approve":       rules(&c.approvals, func(e *rule) fields { return fields{"objects": r.objects(&e.patterns)} }),
		"substitute":    r.paths(&c.substitute),
		"rollbackAfter": r.duration(&c.RollbackAfter),
		"variables":     r.each(func(n *yaml.Node) { c.groups = append(c.groups, r.group(n)) }),
		"clusters": r.each(func(n *yaml.Node) {
			cluster := r.cluster(n)
			once(clusters, n, cluster.Name)
			c.Clusters = append(c.Clusters, cluster)
		}),
		"waves": r.each(func(n *yaml.Node) {
			if last := len(c.Waves) - 1; len(r.faults) == 0 && last >= 0 && c.Waves[last].audience.names == nil &&
				c.Waves[last].audience.selector == nil {
				r.fail(n, "give that wave clusters or a selector", "wave %q leaves no cluster for this one", c.Waves[last].Name)
			}
			wave := r.wave(n, len(c.Waves) == 0)
			once(waves, n, wave.Name)
			c.Waves = append(c.Waves, wave)
		}),
		"windows": r.each(func(n *yaml.Node) { c.windows = append(c.windows, r.window(n)) }),
	}
}

// withAudience adds the keys that pick clusters.
func (r *reader) withAudience(a *audience, known fields) fields {
	known["clusters"] = r.scalars(func(n *yaml.Node) {
		r.checkGlob(n)
		a.names = append(a.names, n.Value)
		r.namesRead = append(r.namesRead, mention{n.Value, n.Line, n.Column})
	})
	known["selector"] = func(n *yaml.Node) {
		n = r.resolve(n)
		if n.Kind == yaml.MappingNode {
			a.selector = labels.SelectorFromValidatedSet(r.labels(n))
		} else {
			r.scalar(func(n *yaml.Node) {
				var err error
				a.selector, err = labels.Parse(n.Value)
				if err != nil {
					r.fail(n, `write it like "tier=edge,region in (eu,us)"`, "bad selector: %v", err)
				}
			})(n)
		}
		if a.selector != nil && a.selector.Empty() {
			r.fail(n, "remove it to pick every cluster", "the selector is empty")
		}
	}
	return known
}

func (r *reader) checkGlob(n *yaml.Node) {
	if _, err := path.Match(n.Value, ""); err != nil || n.Value == "" {
		r.fail(n, "use *, ? and closed [a-z] ranges", "%q is not a pattern", n.Value)
	}
}

func (r *reader) paths(into *patterns) func(*yaml.Node) {
	return r.scalars(func(n *yaml.Node) {
		r.checkGlob(n)
		clean := cleanPattern(n.Value)
		if placeholder.MatchString(ownPart.ReplaceAllString(clean, "")) {
			r.fail(n, "use $(cluster.name) or $(cluster.labels.KEY)", "%q has a placeholder that a path can't hold", n.Value)
		}
		r.pathsRead = append(r.pathsRead, mention{n.Value, n.Line, n.Column})
		if !filepath.IsLocal(clean) || strings.Contains(clean, `\`) {
			r.fail(n, "start from the folder of "+FileName+", with forward slashes", "%q is not a path in the source", n.Value)
		}
		*into = append(*into, clean)
	})
}

func (r *reader) objects(into *patterns) func(*yaml.Node) {
	return r.scalars(func(n *yaml.Node) {
		r.checkGlob(n)
		if parts := strings.Split(n.Value, "/"); len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
			r.fail(n, "write Kind/namespace/name or Kind/name", "%q names no object", n.Value)
		}
		*into = append(*into, n.Value)
	})
}

func (r *reader) labels(n *yaml.Node) map[string]string {
	set := map[string]string{}
	r.pairs(n, func(key, value *yaml.Node) {
		r.scalar(func(value *yaml.Node) {
			set[key.Value] = value.Value
			if _, err := labels.ValidatedSelectorFromSet(labels.Set{key.Value: value.Value}); err != nil {
				r.fail(key, "follow the rules for Kubernetes labels", "%q is not a label", key.Value+"="+value.Value)
			}
		})(value)
	})
	return set
}

func (r *reader) variables(into *map[string]string) func(*yaml.Node) {
	return func(n *yaml.Node) {
		*into = map[string]string{}
		r.pairs(n, func(key, value *yaml.Node) {
			if !variableName.MatchString(key.Value) {
				r.fail(key, "use letters, digits, '_', '-' and '.'", "%q is not a variable name", key.Value)
			}
			r.scalar(func(value *yaml.Node) { (*into)[key.Value] = value.Value })(value)
		})
	}
}

func (r *reader) group(n *yaml.Node) group {
	var g group
	before := len(r.faults)
	r.mapping(n, r.withAudience(&g.audience, fields{
		"set": r.variables(&g.variables),
		"from": r.scalar(func(n *yaml.Node) {
			g.from = path.Clean(strings.TrimLeft(n.Value, "/"))
			if !fs.ValidPath(g.from) || g.from == "." || g.from == FileName {
				r.fail(n, "name a SOPS file, starting from the folder of "+FileName, "%q is not a file of variables in the source", n.Value)
			}
		}),
	}))
	if g.variables == nil && g.from == "" && len(r.faults) == before {
		r.fail(n, `add it, or "from"`, `key "set" is missing`)
	}
	return g
}

func (r *reader) cluster(n *yaml.Node) Cluster {
	var c Cluster
	r.mapping(n, fields{
		"name": r.scalar(func(n *yaml.Node) {
			c.Name = n.Value
			if err := CheckName(n.Value); err != nil {
				r.fail(n, "", "%v", err)
			}
		}),
		"labels":    func(n *yaml.Node) { c.Labels = r.labels(n) },
		"variables": r.variables(&c.variables),
	}, "name")
	return c
}

func (r *reader) wave(n *yaml.Node, first bool) Wave {
	w := Wave{Threshold: 100}
	known := fields{
		"name":          r.text(&w.Name),
		"soak":          r.duration(&w.Soak),
		"spread":        r.duration(&w.Spread),
		"rollbackAfter": r.duration(&w.RollbackAfter),
		"threshold": r.scalar(func(n *yaml.Node) {
			number, percent := strings.CutSuffix(n.Value, "%")
			var err error
			w.Threshold, err = strconv.Atoi(number)
			if err != nil || !percent || w.Threshold < 1 || w.Threshold > 100 {
				r.fail(n, "give 1% to 100%", "%q is not a percentage", n.Value)
			}
		}),
	}
	if first {
		known["soak"] = func(n *yaml.Node) {
			r.fail(n, "set it on the wave that waits", "the first wave has no wave to wait for")
		}
		known["threshold"] = known["soak"]
	}
	r.mapping(n, r.withAudience(&w.audience, known), "name")
	return w
}
