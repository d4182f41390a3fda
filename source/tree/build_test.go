package tree

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/snapshot"
)

func jsonOf(file *snapshot.File) (all string) {
	for _, object := range file.Objects {
		all += string(object.JSON) + "\n"
	}
	return all
}

func TestHashedNamesReachAHelmChart(t *testing.T) {
	s := newFixture(t, Options{}, files{
		"base/kustomization.yaml": "resources: [chart.yaml]\nsecretGenerator: [{name: s, literals: [a=b]}]\n" +
			"configMapGenerator: [{name: ca, literals: [a=b]}]",
		"base/chart.yaml": "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: w}\n" +
			"spec: {chart: w, repo: 'https://h.test', authSecret: {name: s}, dockerRegistrySecret: {name: s}, repoCAConfigMap: {name: ca},\n" +
			"  valuesSecrets: [{name: other, keys: [a]}, {name: s, keys: [a]}]}\n---\n" +
			"apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: w}\nspec: {valuesSecrets: [{name: s, keys: [a]}]}",
		"prod/kustomization.yaml": "{namePrefix: p-, namespace: n1, resources: [../base]}",
	}).build()
	got := jsonOf(s.Files[0])
	for pattern, want := range map[string]int{`"p-s-\w{10}"`: 5, `"p-ca-\w{10}"`: 2, `"other"`: 1} {
		if len(regexp.MustCompile(pattern).FindAllString(got, -1)) != want {
			t.Errorf("want %s %d times in %s%s", pattern, want, got, faultsOf(s))
		}
	}
}

func TestKustomizesWarningsHaveTheirFile(t *testing.T) {
	got := faultsOf(newFixture(t, Options{}, files{
		"base/kustomization.yaml": "resources: [a.yaml]\ncommonLabels: {k: v}",
		"base/a.yaml":             configMap("a"),
		"prod/kustomization.yaml": "bases: [../base]",
	}).expect("prod/kustomization.yaml=[a]"))
	for _, want := range []string{"base/kustomization.yaml:2:1: kustomize: 'commonLabels'", "prod/kustomization.yaml:1:1: kustomize"} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKsopsNeedsNoPlugin(t *testing.T) {
	v := newVault(t)
	annotated := func(name, annotation string) string {
		return strings.Replace(secret, "name: s\n", "name: "+name+"\n  annotations: {kustomize.config.k8s.io/"+annotation+"}\n", 1)
	}
	s := newFixture(t, Options{AgeKeyFile: v.keyFile}, files{
		"kustomization.yaml": "namespace: n1\ngenerators: [g/ksops.yaml]\nsecretGenerator: [{name: old, literals: [kept=yes]}]",
		"g/ksops.yaml": "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: k}\nfiles: [./s.yaml]\n" +
			"secretFrom: [{metadata: {name: from}, envs: [a.env], files: [key=a.txt], binaryFiles: [a.txt]}]\n---\n" +
			"{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: c}, literals: [a=b]}",
		"s.yaml": v.encrypt("s.yaml", secret+"---\n"+annotated("hashed", `needs-hash: "true"`)+"---\n"+annotated("old", "behavior: merge")),
		"a.env":  v.encrypt("a.env", "QUOTED=\"two words\"\n"),
		"a.txt":  v.encrypt("a.txt", "hunter3"),
	}).build()
	got := jsonOf(s.Files[0])
	for _, want := range []string{
		`"name":"s","namespace":"n1"},"stringData":{"password":"hunter2"`, `"name":"hashed-\w{10}"`, `"name":"c-\w{10}"`,
		`"kept":"eWVz","password":"` + base64.StdEncoding.EncodeToString([]byte("hunter2")),
		`"a.txt":"aHVudGVyMw==".*"stringData":{"QUOTED":"two words","key":"hunter3"}`,
	} {
		if !regexp.MustCompile(want).MatchString(got) || strings.Contains(got, "config.k") {
			t.Errorf("want %s, and none of kustomize's annotations, in %s%s", want, got, faultsOf(s))
		}
	}
	if !strings.Contains(strings.Join(s.Files[0].Secrets, " "), "hunter2") {
		t.Error("the decrypted values are not masked")
	}
}

func TestAnOverlayAsTheRoot(t *testing.T) {
	all := overlay()
	all["kustomization.yaml"], all["test/kustomization.yaml"] = "resources: [prod, test]", "resources: [../base]"
	f := newFixture(t, Options{Overlay: "./prod/"}, all)
	f.expect("base/unused.yaml=Skipped kustomization.yaml=Untargeted prod/kustomization.yaml=[p-a,p-shared,p-g] " +
		"test/kustomization.yaml=Skipped z.yaml=Skipped")

	delete(f.files, "prod/kustomization.yaml")
	if s, err := f.builder.Build(t.Context(), f.tree()); s != nil || !strings.Contains(err.Error(), "prod: the overlay has no kustomization") {
		t.Errorf("with the overlay gone, got %v and %v", s, err)
	}
}

// heldBases answers each fetch with the next error that it is sent, or with a ConfigMap for nil.
type heldBases chan error

func (heldBases) Admit(a kustomize.Address) (kustomize.Address, error) { return a, nil }
func (heldBases) BundleStamp() string                                  { return "" }

func (h heldBases) Fetch(ctx context.Context, _ kustomize.Request) (*kustomize.Fetched, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-h:
		remote := fstest.MapFS{"f": {Data: []byte(configMap("far"))}}
		return &kustomize.Fetched{Files: remote, Entry: "f", Pin: "p", Release: func(bool) error { return nil }}, err
	}
}

func TestASlowBuildHoldsUpNoOtherFile(t *testing.T) {
	answers, woken := make(heldBases), make(chan bool, 9)
	f := newFixture(t, Options{Bases: answers, BuildWait: time.Millisecond},
		files{"app/kustomization.yaml": "resources: ['https://h.test/a.yaml']", "z.yaml": configMap("z")})
	f.builder.Notify(t.Context(), func() { woken <- true })
	f.expect("app/kustomization.yaml=Building z.yaml=[z]")
	f.files["z.yaml"] = configMap("y2")
	f.expect("app/kustomization.yaml=Building z.yaml=[y2]")

	answers <- errors.New("down")
	<-woken
	failed := f.expect("app/kustomization.yaml=Broken z.yaml=[y2]")

	t.Log("the next attempt comes by itself, and the failure stays on show meanwhile")
	<-woken
	if again := f.build(); again.Files[0] != failed.Files[0] {
		t.Errorf("got %+v", again.Files[0])
	}
	answers <- nil
	<-woken
	f.expect("app/kustomization.yaml=[far] z.yaml=[y2]")

	t.Log("an edit ends the build that it outdates")
	f.files["app/kustomization.yaml"] += "\nnamePrefix: a-"
	f.expect("app/kustomization.yaml=Building z.yaml=[y2]")
	delete(f.files, "app/kustomization.yaml")
	f.expect("z.yaml=[y2]")
	<-woken
}

func TestOnlyTheFirstPassWaitsForALargeBuild(t *testing.T) {
	var many strings.Builder
	for i := range maxQuickObjects + 1 {
		many.WriteString(configMap(fmt.Sprint("c", i)) + "\n---\n")
	}
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{Bases: make(heldBases), BuildWait: time.Minute},
			files{"app/kustomization.yaml": "resources: [a.yaml, 'https://h.test/a.yaml']"})
		defer f.builder.Forget()
		for _, step := range []struct {
			name, objects string
			wait          time.Duration
		}{
			{"a large one at the start", many.String(), time.Minute},
			{"a small one later", configMap("a"), laterBuildWait},
			{"a large one later", many.String(), 0},
		} {
			f.files["app/a.yaml"] = step.objects
			began := time.Now()
			built := f.build().Files
			if waited, state := time.Since(began), built[len(built)-1].State; waited != step.wait || state != snapshot.Building {
				t.Errorf("%s: is %s after %s, want a wait of %s", step.name, state, waited, step.wait)
			}
		}
	})
}

func TestABuildThatRanOutOfTimeRestsLong(t *testing.T) {
	for _, c := range []struct {
		failures   int
		unfinished bool
		took, want time.Duration
	}{
		{0, false, time.Minute, 2 * time.Second},
		{3, false, time.Minute, 16 * time.Second},
		{0, true, time.Minute, 4 * time.Minute},
		{3, true, time.Second, 16 * time.Second},
		{0, true, time.Hour, 5 * time.Minute},
		{99, false, 0, 5 * time.Minute},
	} {
		if got := retryPause(c.failures, c.unfinished, c.took); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
