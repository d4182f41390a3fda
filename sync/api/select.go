package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// SuspendedFoldersAnnotation is a JSON list, on a Source record, of the folders in which
// a new file starts out suspended. The CRD of that record has room for no spec.
const SuspendedFoldersAnnotation = "keelson.io/suspended-folders"

// SuspendedFolders reads SuspendedFoldersAnnotation.
func SuspendedFolders(record *Source) (folders []string) {
	_ = json.Unmarshal([]byte(record.Annotations[SuspendedFoldersAnnotation]), &folders) // Most records have none.
	return folders
}

// Folder is a folder of a source. Its Path is "." for the whole source.
type Folder struct{ Source, Path string }

// IsSource reports whether the folder is the whole source.
func (f Folder) IsSource() bool { return f.Path == "." }

// Has reports whether a path of the folder's source is the folder's, or below it.
func (f Folder) Has(name string) bool {
	return f.IsSource() || name == f.Path || strings.HasPrefix(name, f.Path+"/")
}

// String names the folder in a way that can mean nothing else.
func (f Folder) String() string {
	if f.IsSource() {
		return f.Source + ":"
	}
	return f.Source + ":" + f.Path + "/"
}

// Select returns the records that a person means by name. That is a name that Find
// takes, or else a folder or a source, which is then returned too. A file stands for
// its HelmCharts as well.
func (v *View) Select(name string) (View, *Folder, error) {
	folders := v.foldersNamed(name)
	file, chart, err := v.Find(name)
	meansFolder := errors.As(err, new(unknownName)) || strings.HasSuffix(name, "/")
	switch {
	case meansFolder && len(folders) == 1:
		return v.within(folders[0]), &folders[0], nil
	case meansFolder && len(folders) > 1:
		return View{}, nil, fmt.Errorf("%q could mean %s or %s; use one of those names", name, folders[0], folders[1])
	case err != nil:
		return View{}, nil, err
	case chart != nil:
		return View{Releases: []*Release{chart}}, nil, nil
	}
	stated := only(v.Releases, func(s *ReleaseStatus) bool { return s.File == file.Status.Name() })
	return View{Manifests: []*Manifest{file}, Releases: stated}, nil, nil
}

// foldersNamed takes a source by its name or location, and a folder by its path, with or without either.
func (v *View) foldersNamed(name string) (found []Folder) {
	consider := func(f Folder, location string) {
		clean := path.Clean(name)
		meant := !f.IsSource() && clean == f.Path || clean == path.Clean(f.String()) || clean == path.Join(location, f.Path)
		if name != "" && (meant || f.IsSource() && name == f.Source) && !slices.Contains(found, f) {
			found = append(found, f)
		}
	}
	for _, s := range v.Sources {
		consider(Folder{s.Status.Name, "."}, s.Status.Location)
	}
	for _, m := range v.Manifests {
		for folder := path.Dir(m.Status.Path); folder != "." && folder != "/"; folder = path.Dir(folder) {
			consider(Folder{m.Status.Source, folder}, m.Status.Location)
		}
	}
	return found
}

// within has a source's own records only for the whole source.
func (v *View) within(f Folder) View {
	return View{
		Sources:   only(v.Sources, func(s *SourceStatus) bool { return s.Name == f.Source && f.IsSource() }),
		Manifests: only(v.Manifests, func(s *ManifestStatus) bool { return s.Source == f.Source && f.Has(s.Path) }),
		Releases: only(v.Releases, func(s *ReleaseStatus) bool {
			file, ofSource := strings.CutPrefix(s.File, f.Source+":")
			return ofSource && f.Has(file)
		}),
	}
}

func only[S any](records []*Record[S], keep func(*S) bool) []*Record[S] {
	return slices.DeleteFunc(slices.Clone(records), func(r *Record[S]) bool { return !keep(&r.Status) })
}
