package tree

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestSuccessiveBuildsEqualThoseFromScratch(t *testing.T) {
	manifests := []string{configMap("a"), configMap("b"), "", "\tx: [", "other: tool"}
	versions := map[string][]string{
		"a.yaml": manifests, "a/b.yaml": manifests, "a-b.yaml": manifests, "k/c.yaml": manifests, "z\xff.yaml": manifests, "z].yaml": manifests,
		"a.yaml.skip":          {""},
		"a/Chart.yaml":         {"name: a", configMap("chart")},
		".keelsonignore":       {"a-b.yaml", "k"},
		"keelson.yaml":         {"suspend:\n- paths: [a]", "retry:\n- {paths: [a.yaml], token: t}"},
		"k/kustomization.yaml": {"resources: [c.yaml]", "resources: [../a.yaml]"},
	}
	names, random := slices.Sorted(maps.Keys(versions)), rand.New(rand.NewPCG(1, 0))
	f := newFixture(t, Options{}, files{})
	for step := range 400 {
		for range 1 + random.IntN(2) {
			name := names[random.IntN(len(names))]
			f.files[name] = versions[name][random.IntN(len(versions[name]))]
			if random.IntN(3) == 0 {
				delete(f.files, name)
			}
		}
		got, want := f.build(), newFixture(t, Options{}, f.files).build()
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("step %d: the builds of %q differ", step, f.files)
		}
		if again := f.build(); !slices.Equal(again.Files, got.Files) || len(f.reads) > 0 {
			t.Fatalf("step %d: with no change to %q, files are new, or %v were read", step, f.files, f.reads)
		}
	}
}
