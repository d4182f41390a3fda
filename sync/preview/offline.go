package preview

import (
	"cmp"
	"io/fs"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
)

// Source is a source that has been read.
type Source struct {
	Name     string
	Snapshot *snapshot.Snapshot
	// Files has the files that the snapshot was made from, for finding places in them.
	Files fs.FS
}

// Offline looks at sources with no cluster.
type Offline struct {
	Sources []Source
	Store   *chart.Store
	// Pool bounds the rendering of each chart.
	Pool render.Options
	// KubeVersion is what charts see; empty means render.DefaultKubeVersion.
	KubeVersion string
	// APIVersions are those that charts see beside the built-in ones and those of the sources' CRDs.
	APIVersions []string
	// Cache, if set, takes the place of Pool, and spares work that an earlier call has done.
	Cache *Cache
	// Fetch allows charts to be fetched over the network.
	Fetch bool
	// TrustedNamespaces, if not nil, are the only ones whose HelmCharts may do
	// without a service account.
	TrustedNamespaces []string
}

// stated is an object in its file.
type stated struct {
	object.Wanted
	source *Source
	file   *snapshot.File
	line   int
}

func (s *stated) isPatch() bool { return s.Annotations[api.PatchAnnotation] == "true" }

// survey is one look at all the sources.
type survey struct {
	offline *Offline
	// whole has every source's files, under the names that findings give them.
	whole   *snapshot.Snapshot
	objects []*stated
	byRef   map[object.Ref]*stated
	// texts is by a file's name in findings.
	texts map[string]*validate.Text
	// decrypted are the values that were encrypted.
	decrypted []string
}

// withCache gives the settings with a Cache, and the call that ends one made for the purpose.
func (o *Offline) withCache() (*Offline, func()) {
	if o.Cache != nil {
		return o, func() {}
	}
	cached := *o
	cached.Cache = NewCache(o.Pool)
	return &cached, cached.Cache.Close
}

func (o *Offline) survey() *survey {
	s := &survey{offline: o, whole: &snapshot.Snapshot{}, byRef: map[object.Ref]*stated{}, texts: map[string]*validate.Text{}}
	for i := range o.Sources {
		source := &o.Sources[i]
		s.whole.Unknown = append(s.whole.Unknown, source.Snapshot.Unknown...)
		s.whole.Faults = append(s.whole.Faults, s.named(source, source.Snapshot.Faults)...)
		for _, file := range source.Snapshot.Files {
			renamed := *file
			renamed.Path, renamed.Faults = s.name(source, file.Path), s.named(source, file.Faults)
			s.whole.Files = append(s.whole.Files, &renamed)
			s.decrypted = append(s.decrypted, file.Secrets...)
			for _, o := range file.Objects {
				s.add(source, file, o)
			}
		}
	}
	return s
}

func (s *survey) add(source *Source, file *snapshot.File, o snapshot.Object) {
	ref := object.Ref{Group: kube.GroupOf(o.APIVersion), Kind: o.Kind, Namespace: validate.Namespace(o), Name: o.Name}
	wanted := object.Wanted{Ref: ref, APIVersion: o.APIVersion, Annotations: o.Annotations, JSON: o.JSON}
	next := &stated{source: source, file: file, line: o.Line, Wanted: wanted}
	s.objects = append(s.objects, next)
	if s.byRef[ref] == nil && !next.isPatch() {
		s.byRef[ref] = next
	}
}

// name leaves the source out of a file's name where there is only the one.
func (s *survey) name(source *Source, path string) string {
	if len(s.offline.Sources) == 1 {
		return path
	}
	return source.Name + ":" + path
}

func (s *survey) named(source *Source, faults []snapshot.Fault) []snapshot.Fault {
	faults = slices.Clone(faults)
	for i := range faults {
		faults[i].File = s.name(source, faults[i].File)
	}
	return faults
}

// at places a fault at a field of an object.
func (s *survey) at(o *stated, fault snapshot.Fault, keys ...string) snapshot.Fault {
	fault.File = s.name(o.source, o.file.Path)
	if o.line == 0 {
		fault.Cause = o.String() + ": " + fault.Cause // What kustomize built has no lines.
		return fault
	}
	fault.Line, fault.Column = s.text(o.source, o.file.Path).Locate(o.line, keys...)
	return fault
}

func (s *survey) text(source *Source, path string) *validate.Text {
	name := s.name(source, path)
	if s.texts[name] == nil {
		data, _ := fs.ReadFile(source.Files, path) // An object's line is still known.
		s.texts[name] = validate.ReadText(path, data)
	}
	return s.texts[name]
}

// finish masks the faults and puts them in the order of their places.
func (s *survey) finish(faults []snapshot.Fault) []snapshot.Fault {
	m := redact.New(s.decrypted...)
	for i := range faults {
		faults[i].Cause, faults[i].Hint = m.Message(faults[i].Cause), m.Message(faults[i].Hint)
	}
	slices.SortStableFunc(faults, byPlace)
	return slices.Compact(faults)
}

func byPlace(a, b snapshot.Fault) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}
