package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/spelling"
)

const sourcesKey = "sources"

// located is a piece of YAML and the file that holds it.
type located struct {
	file string
	*yaml.Node
}

func (l located) String() string { return fmt.Sprintf("%s:%d", l.file, l.Line) }

func (l located) child(i int) located {
	node := l.Content[i]
	if node.Alias != nil {
		node = node.Alias
	}
	return located{l.file, node}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// entry is what the files say of one key.
type entry struct {
	at     located
	values []string
	// extends says that the values come after the default ones.
	extends bool
}

// table is a mapping of keys, merged from several files.
type table struct {
	// top is false for an item of sources.
	top     bool
	entries map[string]entry
	sources []located
}

// merge lays a mapping over what is there: a key replaces, and key+ appends.
func (t *table) merge(mapping located, flags *pflag.FlagSet) (errs []error) {
	if mapping.Kind != yaml.MappingNode {
		return []error{fmt.Errorf("%s: write each setting as key: value", mapping)}
	}
	if t.entries == nil {
		t.entries = map[string]entry{}
	}
	seen := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.child(i), mapping.child(i+1)
		if line, twice := seen[key.Value]; twice {
			errs = append(errs, fmt.Errorf("%s: %.64s is already set on line %d; keep one", key, key.Value, line))
		} else if err := t.put(key, value, flags); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", key, err))
		}
		seen[key.Value] = key.Line
	}
	return errs
}

func (t *table) put(key, value located, flags *pflag.FlagSet) error {
	name, appends := strings.CutSuffix(key.Value, "+")
	if t.top && name == sourcesKey {
		return t.putSources(value, appends)
	}
	f := flags.Lookup(name)
	if f == nil || name == "config" {
		return t.unknown(name, flags)
	}
	if appends && !takesSeveral(f) {
		return fmt.Errorf("%s has one value, so nothing can be added to it; remove the +", name)
	}
	if isNull(value.Node) {
		if !appends {
			delete(t.entries, name)
		}
		return nil
	}
	values, err := valuesOf(f, value)
	if err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	next := entry{at: key, values: values}
	if old, had := t.entries[name]; appends {
		next.values, next.extends = slices.Concat(old.values, values), old.extends || !had
	}
	t.entries[name] = next
	return nil
}

func (t *table) putSources(list located, appends bool) error {
	if list.Kind != yaml.SequenceNode && !isNull(list.Node) {
		return fmt.Errorf("%s must be a list; start each source with - name: NAME", sourcesKey)
	}
	if !appends {
		t.sources = nil
	}
	for i := range list.Content {
		t.sources = append(t.sources, list.child(i))
	}
	return nil
}

func (t *table) unknown(name string, flags *pflag.FlagSet) error {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(Settings).Flags(all)
	likely := Likely(name, flags)
	switch {
	case name == "config":
		return fmt.Errorf("a config file can't name another; put it in the .d folder beside the main one")
	case !t.top && all.Lookup(name) != nil:
		return fmt.Errorf("%s can't be set for one source; move it to the top level", name)
	case t.top && spelling.Nearest(name, []string{sourcesKey}) != "":
		likely = sourcesKey
	case likely == "":
		return fmt.Errorf("%.64q is no setting; keelson help settings lists them", name)
	}
	return fmt.Errorf("%.64q is no setting; did you mean %s?", name, likely)
}

func takesSeveral(f *pflag.Flag) bool {
	return f.Value.Type() == "stringSlice" || f.Value.Type() == "stringToString"
}

// valuesOf takes scalars as they are written, so that git-ref: 1.10 stays 1.10.
func valuesOf(f *pflag.Flag, value located) (values []string, err error) {
	labels := value.Kind == yaml.MappingNode && f.Value.Type() == "stringToString"
	items := []located{value}
	if labels || value.Kind == yaml.SequenceNode && takesSeveral(f) {
		items = nil
		for i := range value.Content {
			items = append(items, value.child(i))
		}
	}
	for i, item := range items {
		text := strings.TrimSpace(item.Value)
		switch {
		case item.Kind != yaml.ScalarNode && takesSeveral(f):
			return nil, fmt.Errorf("takes a list of plain values; see line %d", item.Line)
		case item.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("takes one value, not a list or a mapping")
		case strings.IndexAny(text, "“”‘’") == 0:
			return nil, fmt.Errorf("starts with a curly quote; type plain quotes")
		case labels && i%2 == 1:
			values[len(values)-1] += "=" + text
		case labels || !takesSeveral(f):
			values = append(values, anchored(f.Name, text, value.file))
		default:
			for part := range strings.SplitSeq(text, ",") {
				part = strings.TrimSpace(part)
				if part != "" {
					values = append(values, part)
				}
			}
		}
	}
	return values, nil
}

func namesPath(flag string) bool {
	return Credential(flag) != "" || strings.HasSuffix(flag, "-dir") || strings.HasSuffix(flag, "-socket")
}

// anchored makes a path start from the folder of the file that gives it, so
// that it means the same wherever Keelson is started.
func anchored(flag, value, file string) string {
	local := strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") || strings.HasPrefix(value, "~/") || value == "."
	isPath := namesPath(flag) || strings.HasSuffix(flag, "-url") && local
	if !isPath || value == "" || filepath.IsAbs(value) {
		return value
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") {
		return filepath.Join(home, value[2:])
	}
	value = filepath.Join(filepath.Dir(file), value)
	if absolute, err := filepath.Abs(value); err == nil {
		return absolute
	}
	return value
}

// apply sets the flags that have no origin yet.
func (t *table) apply(flags *pflag.FlagSet, from origins) (errs []error) {
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		if from[name] != "" {
			continue
		}
		e, f := t.entries[name], flags.Lookup(name)
		from[name] = fmt.Sprintf("%s: %s", e.at, name)
		if err := e.set(f); err != nil {
			errs = append(errs, fmt.Errorf("%s %w", from[name], err))
		}
	}
	return errs
}

func (e entry) set(f *pflag.Flag) error {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		if e.extends {
			return list.Replace(slices.Concat(list.GetSlice(), e.values))
		}
		return list.Replace(e.values)
	}
	for _, value := range e.values {
		if err := set(f, value); err != nil {
			return err
		}
	}
	return nil
}
