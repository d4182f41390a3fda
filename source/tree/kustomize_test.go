package tree

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func overlay() files {
	return files{
		"base/kustomization.yaml": "resources: [a.yaml]",
		"base/a.yaml":             "\ufeff" + configMap("a"),
		"base/unused.yaml":        configMap("unused"),
		"extra/kustomization.yml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" +
			"configMapGenerator:\n- {name: g, files: [k=a b.conf], options: {disableNameSuffixHash: true}}",
		"extra/a b.conf": "x\r\n",
		"prod/kustomization.yaml": "namePrefix: p-\nresources:\n- ../base\n" +
			"- ../shared.yaml\ncomponents: [../extra]\npatches:\n- path: patch.yaml\n",
		"prod/patch.yaml": configMap("a") + "data: {k: v}",
		"shared.yaml":     configMap("shared"),
		"z.yaml":          configMap("z"),
	}
}

const (
	built = "base/unused.yaml=Skipped prod/kustomization.yaml=[p-a,p-shared,p-g] z.yaml=[z]"
	// held is the listing while the overlay is not built: nothing leaves it.
	held = "base/a.yaml=Skipped base/kustomization.yaml=Skipped base/unused.yaml=Skipped extra/kustomization.yml=Skipped " +
		"prod/kustomization.yaml=STATE prod/patch.yaml=Skipped shared.yaml=Skipped z.yaml=[z]"
)

func TestAnOverlayIsOneFile(t *testing.T) {
	f := newFixture(t, Options{}, overlay())
	first := f.expect(built)
	if objects := first.Files[1].Objects; !strings.Contains(string(objects[0].JSON), `"data":{"k":"v"}`) ||
		!strings.Contains(string(objects[2].JSON), `"k":"x\r\n"`) {
		t.Errorf("got %s and %s", objects[0].JSON, objects[2].JSON)
	}

	f.files["z.yaml"] += "# c"
	f.files["base/unused.yaml"] += "# c"
	if s := f.expect(built); s.Files[1] != first.Files[1] || !slices.Equal(f.reads, []string{"z.yaml"}) {
		t.Errorf("an unrelated edit read %v", f.reads)
	}

	f.files["extra/a b.conf"] = "y"
	if s := f.expect(built); s.Files[1].Checksum == first.Files[1].Checksum {
		t.Error("a generator's file did not change the checksum")
	}
}

func TestABaseIsNotSetFreeByItsOverlaysTrouble(t *testing.T) {
	const name = "prod/kustomization.yaml"
	for _, c := range []struct {
		name, state string
		arrange     func(*fixture)
	}{
		{"a typo, at a fresh start", "Broken", func(f *fixture) { f.files[name] += "\tx: [" }},
		{"a misspelt field", "Broken", func(f *fixture) { f.files[name] = strings.Replace(f.files[name], "resources", "resorces", 1) }},
		{"UTF-16 with no mark", "Broken", func(f *fixture) { f.files[name] = strings.Join(strings.Split(f.files[name], ""), "\x00") }},
		{"emptied", "Broken", func(f *fixture) { f.build(); f.files[name] = "" }},
		{"being written", "Writing", func(f *fixture) { f.build(); f.startWriting(name) }},
		{"its base being written", "Writing", func(f *fixture) { f.startWriting("base/a.yaml") }},
		{"skipped", "Skipped", func(f *fixture) { f.files[name+".skip"] = "" }},
		{"disabled", "Disabled", func(f *fixture) { f.builder = NewBuilder(Options{Disable: []string{"prod", "base"}}) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, Options{}, overlay())
			c.arrange(f)
			f.expect(strings.Replace(held, "STATE", c.state, 1))
		})
	}
	t.Run("its folder unreadable", func(t *testing.T) {
		f := newFixture(t, Options{}, overlay())
		f.build()
		delete(f.files, name)
		delete(f.files, "prod/patch.yaml")
		f.adjust = func(tree *Tree) { tree.Unknown = []string{"prod"} }
		f.expect(strings.Replace(held, "prod/kustomization.yaml=STATE prod/patch.yaml=Skipped ", "", 1))
	})
}

func TestAFolderLeftOutOfTheKustomizationAboveItIsNotApplied(t *testing.T) {
	f := newFixture(t, Options{},
		files{"kustomization.yaml": "resources: []\n# - app", "app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": configMap("a")})
	f.expect("app/a.yaml=Skipped app/kustomization.yaml=Skipped kustomization.yaml=[]")
}

func TestAMissingResourceIsPickedUpWhenItArrives(t *testing.T) {
	f := newFixture(t, Options{}, files{"kustomization.yaml": "resources: [a.yaml]"})
	f.expect("kustomization.yaml=Broken")
	f.files["a.yaml"] = configMap("a")
	f.expect("kustomization.yaml=[a]")
}

func TestNumbersAsKeysSurviveKustomize(t *testing.T) {
	f := newFixture(t, Options{}, files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a") + "data:\n  9000: web/app:80"})
	if got := string(f.expect("kustomization.yaml=[a]").Files[0].Objects[0].JSON); !strings.Contains(got, `{"9000":"web/app:80"}`) {
		t.Errorf("got %s", got)
	}
}

func TestBasesThatMultiplyAreRefused(t *testing.T) {
	all := files{"40/kustomization.yaml": "resources: []"}
	for i := range 40 {
		all[fmt.Sprint(i, "/kustomization.yaml")] = fmt.Sprintf("resources: [../%d, ../%[1]d/]", i+1)
	}
	if got := faultsOf(newFixture(t, Options{}, all).build()); !strings.Contains(got, "limit of 5000 objects") {
		t.Errorf("got %q", got)
	}
}

func TestKustomizeFaults(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	url := server.URL + "/org/repo?token=hunter2"
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {p: hunter2}\n"
	const transformer = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\n"
	aliases := "{a0: &a0 [x, x, x, x]"
	for i := range 20 {
		aliases += fmt.Sprintf(", a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]", i+1, i)
	}
	aliases += "}"
	for _, c := range []struct{ name, kustomization, other, want string }{
		{"remote base", "resources:\n- " + url, "", "kustomization.yaml:2:3: this names a remote"},
		{"remote patch, in odd case", "Patches:\n- PATH: " + url, "", "kustomization.yaml:2:9: this names a remote"},
		{"remote generator file", "configMapGenerator:\n- {name: a, files: ['k=" + url + "']}", "", "this names a remote"},
		{"remote path in a transformer", "transformers: [x.yaml]", transformer + "path: " + url, "x.yaml:4:7: this names a remote"},
		{"remote path in an inline transformer", "transformers:\n- |\n  " + strings.ReplaceAll(transformer, "\n", "\n  ") + "path: " + url,
			"", "this names a remote"},
		{"outside the source", "resources: [../x.yaml]", "", `"../x.yaml" is outside the source`},
		{"absolute path", "resources: [/x.yaml]", "", "outside the source"},
		{"plugin", "generators: [x.yaml]", "apiVersion: x.io/v1\nkind: Vault\nmetadata: {name: k}", `x.yaml:1:1: "Vault" is a plugin`},
		{"ksops with no files", "generators: [x.yaml]", "apiVersion: viaduct.ai/v2\nkind: ksops\nmetadata: {name: k}", "neither files nor"},
		{"chart that is nowhere", "helmCharts: [{name: a}]", "", `kustomization.yaml:1:14: "charts/a" is no chart in the source`},
		{"values file that is nowhere", "helmCharts: [{name: a, valuesFile: v.yaml}]", "", `"v.yaml" is not a file`},
		{"aliases in an inline patch", "patches:\n- patch: '" + aliases + "'", "", "kustomization.yaml:2:10: line 1 of this patch: aliases"},
		{"aliases in a transformer's patch", "transformers: [x.yaml]", transformer + "patch: '" + aliases + "'", "x.yaml:4:8: line 1 of this"},
		{"cycle", "resources: [.]", "", "leads back"},
		{"missing file", "resources:\n- y.yaml", "", `kustomization.yaml:2:3: "y.yaml" is neither`},
		{"misspelt field", "namespace: a\nresource: [x.yaml]", "",
			`kustomization.yaml:2:1: invalid Kustomization: unknown field "resource"; did you mean resources`},
		{"misspelt kind", "resources: []\nkind: KUSTOMIZATION", "", `kustomization.yaml:2:7: "KUSTOMIZATION" is not the kind`},
		{"wrong apiVersion", "apiVersion: v1\nresources: []", "", "write kustomize.config.k8s.io/v1beta1"},
		{"wrong type", "resources: x.yaml", "", "resources can't be a JSON string"},
		{"resource that does not parse", "resources: [x.yaml]", secret + "\tx: 1", "x.yaml:5:1: invalid YAML"},
		{"resource with no name", "resources: [x.yaml]",
			"apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}", "x.yaml:1:1: the Secret has no metadata.name"},
		{"one object twice", "resources: [x.yaml]", secret + "---\n" + secret, "already registered id: Secret"},
		{"patch with no target", "patches: [{path: x.yaml}]", secret, "no resource matches"},
		{"patch that is no patch", "patches:\n- patch: 'p: hunter2'", "", "unable to parse"},
		{"literal with no key", "secretGenerator:\n- {name: s, literals: [hunter2]}", "", "kustomize: "},
		{"env file with a bad line", "secretGenerator:\n- {name: s, envs: [x.yaml]}", "a=\xffhunter2", "x.yaml:1:3: the text is not UTF-8"},
		{"built chart that is faulty", "resources: [x.yaml]",
			"apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: w}\nspec: {chart: a, version: 1}",
			`kustomization.yaml: HelmChart "w": spec.version is a number`},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := faultsOf(newFixture(t, Options{}, files{"kustomization.yaml": c.kustomization, "x.yaml": c.other}).expect(
				"kustomization.yaml=Broken x.yaml=Skipped"))
			if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
				t.Errorf("got %q, want %q and no secret", got, c.want)
			}
		})
	}
}
