package tree

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/targets"
)

const ignoreFile = ".keelsonignore"

// control is a parsed file that decides how others are read. Which fields are set
// depends on the file's name.
type control struct {
	stamp    string
	manifest bool
	// filled says that a keelson.yaml has more than comments in it.
	filled   bool
	config   *targets.Config
	patterns []gitignore.Pattern
	outline  kustomize.Outline
	data     []byte
}

// readControl parses a control file if it has changed. While the file is being
// written, and with any error, the last result is returned.
func (p *pass) readControl(entry *Entry, parse func([]byte) (control, error)) (control, error) {
	old, known := p.old.controls[entry.Path]
	if known {
		p.next.controls[entry.Path] = old
		if now := stamp(entry); now != "" && now == old.stamp {
			return old, nil
		}
	}
	data, err := p.read(entry)
	if errors.Is(err, ErrWriting) && known {
		return old, nil
	}
	if err != nil {
		return old, err
	}
	parsed, err := parse(data)
	if err != nil {
		return old, err
	}
	parsed.stamp = stamp(entry)
	p.next.controls[entry.Path] = parsed
	return parsed, nil
}

// readTargets sets the view, and reports whether keelson.yaml gave it.
func (p *pass) readTargets() (bool, error) {
	if entry := p.find(targets.FileName); entry != nil {
		parsed, err := p.readControl(entry, parseTargets)
		if err != nil {
			return false, asFault(entry.Path, err)
		}
		if !parsed.manifest {
			p.config = parsed.config
			p.view, p.warnings = p.config.For(p.options.ClusterName, p.options.ClusterLabels)
			p.view = p.view.WithFiles(p.readVariables)
			return true, nil
		}
	}
	p.view, _ = new(targets.Config).For(p.options.ClusterName, p.options.ClusterLabels)
	return false, nil
}

func parseTargets(data []byte) (control, error) {
	config, err := targets.Load(data)
	if config == nil {
		return control{manifest: err == nil}, err
	}
	documents, _ := document.ParseNodes(data) // Load has parsed the same text.
	return control{config: config, filled: len(documents) > 0}, nil
}

// isChart reports whether a Chart.yaml makes its folder a Helm chart. An unreadable
// one counts as a chart, so that nothing in the folder is applied or pruned.
func (p *pass) isChart(entry *Entry) bool {
	parsed, err := p.readControl(entry, func(data []byte) (control, error) {
		text, fault := document.Decode(data)
		return control{manifest: fault == nil && document.HasKind(text)}, nil
	})
	return err != nil || !parsed.manifest
}

func (p *pass) readOutline(entry *Entry) (kustomize.Outline, error) {
	parsed, err := p.readControl(entry, func(data []byte) (control, error) {
		outline, before := kustomize.ReadOutline(entry.Path, data), p.old.controls[entry.Path].outline
		if outline.Guessed {
			outline.Uses = slices.Compact(slices.Sorted(slices.Values(append(outline.Uses, before.Uses...))))
			outline.Component = outline.Component || before.Component
		}
		return control{outline: outline}, nil
	})
	return parsed.outline, err
}

// ignoreRules are all .keelsonignore files together. A nil one ignores nothing.
type ignoreRules struct {
	stamp   string
	matcher gitignore.Matcher
	// known spares matching every pattern to every file on each build.
	known map[string]bool
}

func (r *ignoreRules) matches(name string, folder bool) bool {
	if r == nil || name == "" || name == "." {
		return false
	}
	if folder {
		return r.matcher.Match(strings.Split(name, "/"), true)
	}
	ignored, ok := r.known[name]
	if !ok {
		ignored = r.matcher.Match(strings.Split(name, "/"), false)
		r.known[name] = ignored
	}
	return ignored
}

func (p *pass) readIgnores() error {
	var files []*Entry
	for i := range p.Entries {
		if entry := &p.Entries[i]; baseName(entry.Path) == ignoreFile && !hidden(strings.TrimSuffix(entry.Path, ignoreFile)) {
			files = append(files, entry)
		}
	}
	if len(files) == 0 {
		return nil
	}
	// A deeper file overrides those above it, and so comes later.
	slices.SortFunc(files, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
	})
	rules := &ignoreRules{known: map[string]bool{}}
	var patterns []gitignore.Pattern
	reusable := p.old.ignore != nil && len(p.old.ignore.known) <= 2*len(p.Entries)
	for _, entry := range files {
		parsed, err := p.readControl(entry, func(data []byte) (control, error) { return parseIgnore(entry.Path, data) })
		if err != nil {
			return asFault(entry.Path, err)
		}
		patterns = append(patterns, parsed.patterns...)
		rules.stamp += entry.Path + "\x00" + parsed.stamp + "\x00"
		reusable = reusable && parsed.stamp != ""
	}
	rules.matcher = gitignore.NewMatcher(patterns)
	if reusable && p.old.ignore.stamp == rules.stamp {
		rules = p.old.ignore
	}
	p.next.ignore = rules
	return nil
}

func parseIgnore(name string, data []byte) (control, error) {
	text, fault := document.Decode(data)
	if fault != nil {
		return control{}, *fault
	}
	parts := strings.Split(name, "/")
	var parsed control
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			parsed.patterns = append(parsed.patterns, gitignore.ParsePattern(line, parts[:len(parts)-1]))
		}
	}
	return parsed, nil
}
