package tree

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/source/snapshot"
)

func configMapSaying(name, word string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {word: %q}\n", name, word)
}

func TestAFleetGivesEachClusterWhatItsOwnBuilderWould(t *testing.T) {
	all := files{
		"keelson.yaml": `
substitute: [apps/, built/]
clusters:
- {name: a, variables: {pool: x, unused: 1}}
- {name: b, variables: {pool: x, unused: 2}}
- {name: c, variables: {pool: y}}
- {name: d}
- {name: e}
- {name: f, variables: {pool: x}}
- {name: g, variables: {pool: x}, labels: {named: "yes"}}
- {name: h, variables: {pool: x}, labels: {named: "yes"}}
- {name: i, variables: {pool: x}, labels: {filed: "yes"}}
variables: [{selector: filed=yes, from: more.yaml}]
targets:
- paths: sites/$(cluster.name)/
- {paths: apps/named.yaml, selector: named=yes}`,
		"more.yaml":                "pool: z\n",
		"all.yaml":                 configMapSaying("all", "same"),
		"apps/pool.yaml":           configMapSaying("pool", "$(vars.pool)"),
		"apps/named.yaml":          configMapSaying("named", "$(cluster.name)"),
		"built/kustomization.yaml": "resources: [map.yaml]",
		"built/map.yaml":           configMapSaying("built", "$(vars.pool)"),
		"sites/f/own.yaml":         configMapSaying("own", "f"),
	}
	shared := newFixture(t, Options{}, all)
	fleet := NewFleet(shared.tree(), Options{})
	names, err := fleet.Clusters()
	if err != nil {
		t.Fatal(err)
	}
	groups := map[*snapshot.Snapshot]string{}
	for _, name := range names {
		got, err := fleet.Snapshot(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		if want := newFixture(t, Options{ClusterName: name}, all).build(); !reflect.DeepEqual(got.Files, want.Files) {
			t.Errorf("cluster %s gets other files than it does alone; faults: %s, want %s", name, faultsOf(got), faultsOf(want))
		}
		groups[got] += name
	}
	var got []string
	for _, group := range groups {
		got = append(got, group)
	}
	slices.Sort(got)
	if want := []string{"ab", "c", "de", "f", "g", "h", "i"}; !slices.Equal(got, want) {
		t.Errorf("got the groups %q, want %q", got, want)
	}
	if reads := strings.Count(strings.Join(shared.reads, " "), "all.yaml"); reads != 1 {
		t.Errorf("the file that all share was read %d times", reads)
	}
}

func TestABrokenFleetGivesEveryClusterItsFault(t *testing.T) {
	fleet := NewFleet(newFixture(t, Options{}, files{"keelson.yaml": "clusters: 7"}).tree(), Options{})
	get := func(cluster string) (*snapshot.Snapshot, error) { return fleet.Snapshot(t.Context(), cluster) }
	for _, names := range [][]string{nil, {"a", "b"}} {
		groups, err := GroupClusters(names, get, func(a, b *snapshot.Snapshot) bool { return a == b })
		if err != nil || len(groups) != 1 {
			t.Fatalf("got %v, %v for %q; want one group", groups, err, names)
		}
		if g := groups[0]; g.Same != fleet.Refused() || len(g.Same.Faults) != 1 || !slices.Equal(g.Clusters, names) {
			t.Errorf("got %v for %q, want the fault of keelson.yaml for %q", g.Same.Faults, g.Clusters, names)
		}
	}
}

func TestAPathMayNameTheClustersOwnFolder(t *testing.T) {
	all := files{
		"keelson.yaml":       "targets: [{paths: [sites/$(cluster.name)/, zones/$(cluster.labels.zone).yaml]}]",
		"sites/a/deep/a.yml": configMapSaying("a", ""),
		"sites/ab/b.yaml":    configMapSaying("b", ""),
		"sites/all.yaml":     configMapSaying("all", ""),
		"zones/eu.yaml":      configMapSaying("eu", ""),
	}
	const want = "keelson.yaml=Skipped sites/a/deep/a.yml=%s sites/ab/b.yaml=Untargeted sites/all.yaml=[all] zones/eu.yaml=%s"
	newFixture(t, Options{ClusterName: "a", ClusterLabels: map[string]string{"zone": "eu"}}, all).expect(fmt.Sprintf(want, "[a]", "[eu]"))
	for _, name := range []string{"", "other", "*"} {
		newFixture(t, Options{ClusterName: name}, all).expect(fmt.Sprintf(want, "Untargeted", "Untargeted"))
	}
}

func TestAdviceExplainsWhatYieldsNothing(t *testing.T) {
	one := configMapSaying("one", "")
	const listed = "clusters: [{name: north}]\n"
	for _, c := range []struct {
		situation, cluster string
		files              files
		want               string
	}{
		{"sound", "north", files{"keelson.yaml": listed + "targets: [{paths: sites/$(cluster.name)/}]", "sites/north/a.yaml": one}, ""},
		{"root kustomization", "", files{
			"kustomization.yaml": "resources: [a.yaml]", "a.yaml": one, "b.yaml": one, "c/d.yaml": one, "values.yaml": "a: 1",
		}, "kustomization.yaml: only what this kustomization names is applied, so it hides 2 files (b.yaml, c/d.yaml)"},
		{"empty", "", files{}, ".: the source yields no objects, as it has no files"},
		{"wrong extension", "", files{"a.txt": one}, "1 file (a.txt) not named .yaml"},
		{"a chart alone", "", files{"Chart.yaml": "name: a", "templates/a.yaml": one}, "2 files (Chart.yaml, templates/a.yaml) of a Helm chart"},
		{"empty target", "north", files{"keelson.yaml": "targets: [{paths: apps/}]", "a.yaml": one, "apps/b.yaml.off": one},
			"apps: the target yields no objects, as it has only 1 file (apps/b.yaml.off)"},
		{"path slip", "north", files{"keelson.yaml": "targets: [{paths: stroes/}]", "stores/a.yaml": one},
			`keelson.yaml:1:19: the path "stroes/" matches no file; did you mean stores?`},
		{"name slip", "north", files{"keelson.yaml": listed + "targets: [{paths: b.yaml, clusters: nroth}]", "a.yaml": one, "b.yaml": one},
			`keelson.yaml:2:37: "nroth" matches no listed cluster; did you mean north?`},
		{"folder slip", "north", files{
			"keelson.yaml": listed + "targets: [{paths: sites/$(cluster.name)/}]", "a.yaml": one, "sites/nroth/b.yaml": one,
		}, `has files for "nroth", which is not a listed cluster; did you mean north?`},
		{"own name slip", "nroth", files{"keelson.yaml": listed, "a.yaml": one}, `cluster "nroth" is not listed; did you mean north?`},
	} {
		got := newFixture(t, Options{Advise: true, ClusterName: c.cluster}, c.files).build().Faults
		if len(got) != min(1, len(c.want)) || len(got) == 1 && (!got[0].Warning || !strings.Contains(got[0].Error(), c.want)) {
			t.Errorf("%s: got %v, want the warning %q", c.situation, got, c.want)
		}
	}
}

func TestNoDecryptReadsTheClearParts(t *testing.T) {
	v := newVault(t)
	part := v.encrypt("s.yaml", secret, "--encrypted-regex", "^stringData$")
	for _, c := range []struct{ situation, text, wantJSON, wantFault string }{
		{"values encrypted", part, `"name":"s"},"stringData":{"password":"encrypted`, ""},
		{"all encrypted", v.encrypt("s.yaml", secret), `{"apiVersion":"v1","kind":"Secret"`, ""},
		{"another kind", v.encrypt("s.yaml", everyType), `"flags":[false,false,"encrypted`, "kind is encrypted"},
		{"clear part wrong", strings.Replace(part, "name: s", "name: S", 1), `"name":"S"`, "will refuse the name"},
		{"added in the clear", strings.Replace(part, "stringData:\n", "stringData:\n    more: text\n", 1), "", "in the clear"},
		{"damaged", strings.Replace(part, ",iv:", ",iv:!", 1), "", "damaged"},
	} {
		s := newFixture(t, Options{NoDecrypt: true}, files{"s.yaml": c.text}).build()
		file, faults := s.Files[0], faultsOf(s)
		if !strings.Contains(faults, c.wantFault) || c.wantFault == "" && faults != "" || (file.State == snapshot.Broken) != (c.wantJSON == "") {
			t.Errorf("%s: got %s with %q, want %q", c.situation, file.State, faults, c.wantFault)
		} else if c.wantJSON != "" && !strings.Contains(string(file.Objects[0].JSON), c.wantJSON) {
			t.Errorf("%s: got %s, want %s in it", c.situation, file.Objects[0].JSON, c.wantJSON)
		}
	}
	encrypted := newFixture(t, Options{NoDecrypt: true}, files{"s.yaml": part}).build().Files[0].Encrypted
	if password, user := encrypted["s.yaml: stringData.password"], encrypted["s.yaml: stringData.user"]; password == user || user == "" {
		t.Errorf("want a digest for each encrypted key, got %v", encrypted)
	}
}

func TestNoDecryptKnowsWhatTheMACCovers(t *testing.T) {
	sealed := newVault(t).encrypt("s.yaml", secret, "--encrypted-regex", "^stringData$")
	macOf := func(text string) snapshot.MAC {
		return newFixture(t, Options{NoDecrypt: true}, files{"s.yaml": text}).build().Files[0].MACs[0]
	}
	for _, c := range []struct {
		from, to string
		covered  bool
	}{{"name: s", "name: t", true}, {"password:", "passphrase:", true}, {"name: s", "name: 's' # a comment", false}} {
		was, now := macOf(sealed), macOf(strings.Replace(sealed, c.from, c.to, 1))
		if was.Ciphertext == "" || now.Ciphertext != was.Ciphertext || (now.Values != was.Values) != c.covered {
			t.Errorf("with %q: got %v, after %v", c.to, now, was)
		}
	}
}
