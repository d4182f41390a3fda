package files

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
)

func TestChartsOfCRDsAreQueuedFirst(t *testing.T) {
	files := map[string]*file{
		"app":     {charts: []kube.Key{{Name: "crd-viewer"}}},
		"linkerd": {charts: []kube.Key{{Name: "linkerd-crds"}}},
		"plain":   {},
		"traefik": {charts: []kube.Key{{Name: "traefik"}, {Name: "traefik-crd"}}},
	}
	got := crdChartsFirst([]string{"app", "gone", "linkerd", "plain", "traefik"}, files)
	if want := []string{"linkerd", "traefik", "app", "gone", "plain"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWarningsAreReusedOnlyWhereTheyWouldBeTheSame(t *testing.T) {
	random, reused := rand.New(rand.NewPCG(1, 0)), 0
	last := &snapshot.Snapshot{Files: []*snapshot.File{{Path: "a"}, {Path: "b"}}}
	for step := range 5000 {
		next := &snapshot.Snapshot{Files: slices.Clone(last.Files), Unknown: oneOf(random, nil, nil, []string{"folder"})}
		at := random.IntN(len(next.Files))
		changed := &snapshot.File{Path: last.Files[at].Path, State: oneOf(random, snapshot.Parsed, snapshot.Parsed, snapshot.Broken)}
		if changed.State == snapshot.Parsed && random.IntN(4) > 0 {
			changed.Objects = []snapshot.Object{{
				APIVersion: "helm.cattle.io/v1", Kind: oneOf(random, "HelmChart", "HelmChartConfig"), Name: oneOf(random, "web", "db"),
				Line: oneOf(random, 1, 2), Annotations: oneOf(random, nil, map[string]string{"keelson.io/patch": "true"}), JSON: []byte{byte(step)},
			}}
		}
		next.Files[at] = changed
		if sameButForContent(last, next) {
			reused += len(changed.Objects)
			if got, want := warningsOf(last), warningsOf(next); !reflect.DeepEqual(got, want) {
				t.Fatalf("step %d: got %v, want %v", step, got, want)
			}
		}
		last = next
	}
	if reused == 0 {
		t.Error("a change of content alone has all warnings found anew")
	}
}
