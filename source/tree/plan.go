package tree

import (
	"errors"
	"path"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// unit is a file that the snapshot may list.
type unit struct {
	path string
	// state is set if it is known without reading the file.
	state         snapshot.State
	kustomization bool
	// kustomizeInput marks a file that is applied only through a kustomization.
	kustomizeInput bool
	entry          *Entry
	// last is the outcome of the last build. So is file, until the snapshot is assembled.
	outcome, last *outcome
	file          *snapshot.File
}

// layout holds the folders and files that change how others are read.
type layout struct {
	charts map[string]bool
	// kustomizations maps a folder to its kustomization's path.
	kustomizations map[string]string
	used           map[string]bool
	// skipped has the files that a .skip file hides.
	skipped map[string]bool
	// overlaysUnknown says that a kustomization has never been read, and so could be
	// the overlay of any other.
	overlaysUnknown bool
}

// plan decides what becomes of each file.
func (p *pass) plan() ([]unit, error) {
	configured, err := p.readTargets()
	if err != nil {
		return nil, err
	}
	if err := p.readIgnores(); err != nil {
		return nil, err
	}
	l := p.findLayout()
	p.layout = l
	overlay, err := p.findOverlay(l)
	if err != nil {
		return nil, err
	}
	units, before := make([]unit, 0, len(p.Entries)), p.old.units
	for i := range p.Entries {
		name := p.Entries[i].Path
		if hidden(name) || !IsManifest(name) && !isKustomization(name) {
			continue
		}
		u := p.classify(name, l)
		if overlay != "" {
			u = p.underOverlay(u, overlay)
		}
		if configured && name == targets.FileName {
			u = unit{path: name, state: snapshot.Skipped}
		}
		u.entry = &p.Entries[i]
		for len(before) > 0 && before[0].path < name {
			before = before[1:]
		}
		if len(before) > 0 && before[0].path == name {
			u.last, u.file = before[0].outcome, before[0].file
		}
		units = append(units, u)
	}
	return units, nil
}

func (p *pass) findLayout() layout {
	l := layout{charts: map[string]bool{}, kustomizations: map[string]string{}, used: map[string]bool{}, skipped: map[string]bool{}}
	var found []*Entry
	for i := range p.Entries {
		switch entry := &p.Entries[i]; {
		case isKustomization(entry.Path) && !hidden(entry.Path):
			found = append(found, entry)
		case strings.HasSuffix(entry.Path, ".skip"):
			l.skipped[strings.TrimSuffix(entry.Path, ".skip")] = true
		case baseName(entry.Path) == "Chart.yaml" && p.isChart(entry):
			l.charts[folderOf(entry.Path)] = true
		}
	}
	for _, entry := range found {
		if within(entry.Path, l.charts) {
			continue
		}
		// Of two kustomizations in one folder, the one with the usual name is listed.
		if folder := folderOf(entry.Path); l.kustomizations[folder] == "" || baseName(entry.Path) == kustomize.FileNames[0] {
			l.kustomizations[folder] = entry.Path
		}
		outline, err := p.readOutline(entry)
		l.overlaysUnknown = l.overlaysUnknown || errors.Is(err, ErrWriting)
		l.used[entry.Path] = l.used[entry.Path] || outline.Component
		for _, target := range outline.Uses {
			l.used[target] = true
		}
	}
	// An overlay in a folder that can't be read still holds its base.
	unknown := snapshot.Snapshot{Unknown: p.Unknown}
	for name, last := range p.old.controls {
		if p.find(name) == nil && unknown.Hides(name) {
			p.next.controls[name] = last
			for _, target := range last.outline.Uses {
				l.used[target] = true
			}
		}
	}
	return l
}

func (p *pass) classify(name string, l layout) unit {
	u := unit{path: name}
	if len(l.kustomizations) > 0 {
		folder := folderOf(name)
		u.kustomization = l.kustomizations[folder] == name
		if u.kustomization {
			u.kustomizeInput = l.used[name] || l.used[folder] || folder != "." && within(folder, l.kustomizations)
		} else {
			u.kustomizeInput = l.used[name] || within(name, l.kustomizations)
		}
	}
	switch {
	case u.kustomizeInput, within(name, l.charts):
		u.state = snapshot.Skipped
	case p.disabled(u):
		u.state = snapshot.Disabled
	case p.layout.skipped[name], p.next.ignore.matches(name, false):
		u.state = snapshot.Skipped
	case !p.view.Includes(name):
		u.state = snapshot.Untargeted
	case u.kustomization && l.overlaysUnknown && p.old.outcome(name) == nil:
		u.state = snapshot.Writing
	}
	return u
}

// disabled follows k3s: a base name less its last extension at any depth, or
// a folder from the root.
func (p *pass) disabled(u unit) bool {
	base := baseName(u.path)
	stem := strings.TrimSuffix(base, path.Ext(base))
	return slices.ContainsFunc(p.options.Disable, func(item string) bool {
		item = path.Clean(strings.TrimSpace(item))
		return item == stem || strings.HasPrefix(u.path, item) && strings.HasPrefix(u.path[len(item):], "/")
	})
}

// IsManifest reports whether a file has the extension of a manifest.
func IsManifest(name string) bool { return document.HasExtension(name) }

func isKustomization(name string) bool { return slices.Contains(kustomize.FileNames, baseName(name)) }

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.Contains(name, "/.") }

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

func folderOf(name string) string {
	if i := strings.LastIndexByte(name, '/'); i >= 0 {
		return name[:i]
	}
	return "."
}

// within reports whether name lies below one of the folders.
func within[V any](name string, folders map[string]V) bool {
	for len(folders) > 0 && name != "." {
		name = folderOf(name)
		if _, ok := folders[name]; ok {
			return true
		}
	}
	return false
}
