package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

type files map[string]string

// fixture builds successive states of one tree, and notes what was read.
type fixture struct {
	testing.TB
	builder *Builder
	files   files
	// adjust changes the tree before each build.
	adjust func(*Tree)

	mu    sync.Mutex
	reads []string
}

func newFixture(t testing.TB, options Options, initial files) *fixture {
	return &fixture{TB: t, builder: NewBuilder(options), files: maps.Clone(initial), adjust: func(*Tree) {}}
}

func (f *fixture) tree() Tree {
	f.reads = nil
	tree := Tree{Read: func(name string) ([]byte, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reads = append(f.reads, name)
		return []byte(f.files[name]), nil
	}}
	for name, text := range f.files {
		tree.Entries = append(tree.Entries, Entry{Path: name, ID: "#" + text, Size: int64(len(text))})
	}
	f.adjust(&tree)
	return tree
}

func (f *fixture) build() *snapshot.Snapshot {
	f.Helper()
	s, err := f.builder.Build(f.Context(), f.tree())
	if err != nil {
		f.Fatal(err)
	}
	return s
}

// expect builds, and compares each file's state, or its objects if it is parsed.
func (f *fixture) expect(want string) *snapshot.Snapshot {
	f.Helper()
	s := f.build()
	var got []string
	for _, file := range s.Files {
		state := string(file.State)
		if file.State == snapshot.Parsed {
			var names []string
			for _, object := range file.Objects {
				names = append(names, object.Name)
			}
			state = "[" + strings.Join(names, ",") + "]"
		}
		got = append(got, file.Path+"="+state)
	}
	if strings.Join(got, " ") != want {
		f.Fatalf("got  %s\nwant %s\nfaults: %s", strings.Join(got, " "), want, faultsOf(s))
	}
	return s
}

func (f *fixture) change(name string, edit func(*Entry)) {
	f.adjust = func(tree *Tree) {
		edit(&tree.Entries[slices.IndexFunc(tree.Entries, func(e Entry) bool { return e.Path == name })])
	}
}

// startWriting has a file change, and stay open.
func (f *fixture) startWriting(name string) {
	f.change(name, func(e *Entry) { e.ID = "open" })
	changed := f.adjust
	f.adjust = func(tree *Tree) {
		changed(tree)
		read := tree.Read
		tree.Read = func(path string) ([]byte, error) {
			if path == name {
				return nil, ErrWriting
			}
			return read(path)
		}
	}
}

func faultsOf(s *snapshot.Snapshot) (text string) {
	for _, file := range s.Files {
		for _, fault := range file.Faults {
			text += fault.Error() + "\n"
		}
	}
	return text
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func TestWhichFilesCount(t *testing.T) {
	a := configMap("a")
	for _, c := range []struct {
		name    string
		disable []string
		files   files
		want    string
	}{
		{"extensions in any case", nil, files{"a.YAML": a, "b.Yml": a, "c.yaml.bak": a, "d.yaml~": a, "README": a}, "a.YAML=[a] b.Yml=[a]"},
		{"dotfiles and dot-directories", nil, files{".a.yaml": a, ".github/a.yaml": a, "x/.old/a.yaml": a}, ""},
		{"any name", nil, files{"a_b ü.x.yaml": a, "x/a.yaml": a, "a.yaml": a}, "a.yaml=[a] a_b ü.x.yaml=[a] x/a.yaml=[a]"},
		{"skip hides only its neighbour", nil, files{"a.yaml": a, "a.yaml.skip": "", "x/a.yaml": a}, "a.yaml=Skipped x/a.yaml=[a]"},
		{"disable by name beats skip", []string{"a"}, files{"a.yaml": "[", "a.yaml.skip": "", "x/a.json": a, "a.b.yaml": a},
			"a.b.yaml=[a] a.yaml=Disabled x/a.json=Disabled"},
		{"disable by folder", []string{"x/y/", ""}, files{"x/y/z/a.yaml": a, "x/yy/a.yaml": a, "w/x/y/a.yaml": a},
			"w/x/y/a.yaml=[a] x/y/z/a.yaml=Disabled x/yy/a.yaml=[a]"},
		{
			"ignore rules", nil,
			files{
				".keelsonignore": "\ufeff# c\r\nci/\r\n*.tpl.yaml\r\n/top.yaml\r\n", "x/.keelsonignore": "!keep.tpl.yaml",
				"ci/a.yaml": "[", "x/a.tpl.yaml": a, "x/keep.tpl.yaml": a, "top.yaml": a, "x/top.yaml": a,
			},
			"ci/a.yaml=Skipped top.yaml=Skipped x/a.tpl.yaml=Skipped x/keep.tpl.yaml=[a] x/top.yaml=[a]",
		},
		{"a chart's folder", nil, files{"c/Chart.yaml": "apiVersion: v2\nname: c", "c/templates/a.yaml": "{{ x", "c/values.yaml": ""},
			"c/Chart.yaml=Skipped c/templates/a.yaml=Skipped c/values.yaml=Skipped"},
		{"manifests with reserved names", nil, files{"Chart.yaml": a, "keelson.yaml": a}, "Chart.yaml=[a] keelson.yaml=[a]"},
		{"emptied, foreign and broken", nil, files{"a.yaml": "# gone", "b.yaml": "replicas: 1", "c.yaml": a + "x: [", "d.yaml": a},
			"a.yaml=[] b.yaml=Skipped c.yaml=Broken d.yaml=[a]"},
	} {
		t.Run(c.name, func(t *testing.T) { newFixture(t, Options{Disable: c.disable}, c.files).expect(c.want) })
	}
}

func TestOnlyChangedFilesAreRead(t *testing.T) {
	f := newFixture(t, Options{}, files{"a.yaml": configMap("a"), "b.yaml": configMap("b"), ".keelsonignore": "x", "big.tgz": "x"})
	first := f.build()
	if again := f.build(); len(f.reads) > 0 || !slices.Equal(again.Files, first.Files) || again.Revision != first.Revision {
		t.Errorf("an unchanged tree read %v, or gave new files", f.reads)
	}
	f.change("a.yaml", func(e *Entry) { e.ID = "touched" })
	if touched := f.build(); !slices.Equal(f.reads, []string{"a.yaml"}) || !slices.Equal(touched.Files, first.Files) {
		t.Errorf("a touched file read %v, or gave new files", f.reads)
	}
	f.files["b.yaml"] = configMap("c")
	edited := f.expect("a.yaml=[a] b.yaml=[c]")
	if !slices.Equal(f.reads, []string{"b.yaml"}) || edited.Files[0] != first.Files[0] || edited.Revision == first.Revision {
		t.Errorf("an edit read %v, changed another file, or kept the revision", f.reads)
	}
	f.files[".keelsonignore"] = "a.yaml"
	f.expect("a.yaml=Skipped b.yaml=[c]")
}

func TestFilesThatCannotBeRead(t *testing.T) {
	failing := func(err error) func(*Tree) {
		return func(tree *Tree) { tree.Read = func(string) ([]byte, error) { return nil, err } }
	}
	for _, c := range []struct {
		name, state, fault string
		adjust             func(*Tree)
	}{
		{"open for writing", "Writing", "", failing(ErrWriting)},
		{"a problem", "Broken", "a.yaml: an LFS pointer", func(tree *Tree) { tree.Entries[0].Problem = "an LFS pointer" }},
		{"a failed read", "Broken", "a.yaml: can't read the file: bad disk", failing(errors.New("bad disk"))},
		{"too large", "Broken", "limit of 64 MB", func(tree *Tree) { tree.Entries[0].Size, tree.Read = manifest.MaxFileSize+1, nil }},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, Options{}, files{"a.yaml": configMap("a")})
			f.adjust = c.adjust
			first := f.expect("a.yaml=" + c.state)
			if !strings.Contains(faultsOf(first), c.fault) || f.build().Files[0] != first.Files[0] {
				t.Errorf("want the same file each time, with %q; got %s", c.fault, faultsOf(first))
			}
			f.adjust = func(*Tree) {}
			f.expect("a.yaml=[a]")
		})
	}
}

func TestACancelledBuildFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	read := func(string) ([]byte, error) { cancel(); return nil, ctx.Err() }
	if _, err := NewBuilder(Options{}).Build(ctx, Tree{Entries: []Entry{{Path: "a.yaml"}}, Read: read}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTargets(t *testing.T) {
	const targets = "targets:\n- {paths: [edge], clusters: [other]}\nsubstitute: [a.yaml]\nvariables:\n- set: {site: %s}\n"
	f := newFixture(t, Options{ClusterName: "one"}, files{
		"keelson.yaml": fmt.Sprintf(targets, "oslo"),
		"a.yaml":       configMap("$(cluster.name)-$(vars.site)"),
		"b.yaml":       configMap("b"),
		"edge/c.yaml":  configMap("c"),
	})
	first := f.expect("a.yaml=[one-oslo] b.yaml=[b] edge/c.yaml=Untargeted keelson.yaml=Skipped")

	f.files["keelson.yaml"] = fmt.Sprintf(targets, "lima")
	second := f.expect("a.yaml=[one-lima] b.yaml=[b] edge/c.yaml=Untargeted keelson.yaml=Skipped")
	if second.Files[0].Checksum == first.Files[0].Checksum || second.Files[1] != first.Files[1] {
		t.Error("a variable must change the checksum of the file that uses it, and no other file")
	}

	f.files["keelson.yaml"] += "suspend:\n- paths: [b.yaml]\nretry:\n- {paths: [b.yaml], token: t1}\napprove:\n- objects: [Namespace/x]\n"
	if s := f.build(); !s.Files[1].Suspended || s.Files[1].Retry != "t1" || second.Files[1].Suspended ||
		!slices.Equal(s.Approved, []string{"Namespace/x"}) {
		t.Errorf("orders were not carried: %+v, %v", s.Files[1], s.Approved)
	}

	f.files["keelson.yaml"] = ""
	f.startWriting("keelson.yaml")
	f.expect("a.yaml=[one-lima] b.yaml=[b] edge/c.yaml=Untargeted keelson.yaml=Skipped")

	f.files["keelson.yaml"], f.adjust = "\ntargetz: []", func(*Tree) {}
	_, err := f.builder.Build(t.Context(), f.tree())
	if fault, ok := errors.AsType[snapshot.Fault](err); !ok || fault.File != "keelson.yaml" || fault.Line != 2 {
		t.Errorf("got %v", err)
	}
}

func BenchmarkCold5000Objects(b *testing.B) {
	all := files{}
	for i := range 5000 {
		all[fmt.Sprintf("f%d.yaml", i/10)] += "---\n" + configMap(fmt.Sprint("n", i)) +
			"  namespace: bench\n  labels: {app: bench}\ndata:\n  key: value\n"
	}
	b.ReportAllocs()
	for b.Loop() {
		newFixture(b, Options{}, all).build()
	}
}
