package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

func manifestOf(kind, name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s, namespace: shop}\ndata: {%s}\n", kind, name, data)
}

func TestDiff(t *testing.T) {
	t.Parallel()
	const policy = `clusters: [{name: lab}, {name: s1}, {name: s2}, {name: s3}, {name: t1}, {name: t2}, {name: t3}]
substitute: .
targets: [{paths: pos.yaml, clusters: "s*"}, {paths: own.yaml, clusters: "t*"}, {paths: debug.yaml, clusters: %s}]
`
	f := newFixture(t, gitserver.Options{})
	from := f.commit(
		"keelson.yaml", fmt.Sprintf(policy, "lab"),
		"pos.yaml", manifestOf("Secret", "pos", "pin: b2xk, same: c2FtZQ=="),
		"debug.yaml", manifestOf("ConfigMap", "debug", ""),
		"moves.yaml", manifestOf("ConfigMap", "moves", ""),
		"goes.yaml", manifestOf("ConfigMap", "goes", ""),
		"breaks.yaml", manifestOf("ConfigMap", "breaks", ""),
	)
	f.git("mv", "moves.yaml", "moved.yaml")
	f.git("rm", "-q", "goes.yaml")
	f.commit(
		"keelson.yaml", fmt.Sprintf(policy, "none")+
			"approve: [{objects: Namespace/old, clusters: lab}]\nsuspend: [{paths: moved.yaml, clusters: lab}]",
		"pos.yaml", manifestOf("Secret", "pos", "pin: bmV3, same: c2FtZQ=="),
		"own.yaml", manifestOf("ConfigMap", "own", "me: $(cluster.name)"),
		"breaks.yaml", manifestOf("ConfigMap", "breaks", "a: $(vars.unset)"),
	)
	changes, err := Diff(t.Context(), f.source(tree.Options{}), from, "main")
	f.check(err)
	var got []string
	for _, c := range changes {
		got = append(got, fmt.Sprint(c.Action, " ", c.Path, " ", c.Object, " ", c.Clusters))
	}
	if diff := cmp.Diff([]string{
		"Approved  Namespace/old [lab]",
		"Broken breaks.yaml  [lab s1 s2 s3 t1 t2 t3]",
		"Untargeted debug.yaml ConfigMap/shop/debug [lab]",
		"Removed goes.yaml ConfigMap/shop/goes [lab s1 s2 s3 t1 t2 t3]",
		"Suspended moved.yaml  [lab]",
		"Added own.yaml ConfigMap/shop/own [t1]",
		"Added own.yaml ConfigMap/shop/own [t2]",
		"Added own.yaml ConfigMap/shop/own [t3]",
		"Changed pos.yaml Secret/shop/pos [s1 s2 s3]",
	}, got); diff != "" {
		t.Fatal(diff)
	}
	if detail := changes[7].Detail; !strings.Contains(detail, "+  me: t3\n") {
		t.Errorf("t3 gets\n%s", detail)
	}
	if detail := changes[8].Detail; !strings.Contains(detail, "-  pin: '***'\n+  pin: '*** (changed)'\n   same: '***'\n") {
		t.Errorf("the Secret shows as\n%s", detail)
	}

	changes, err = Diff(t.Context(), f.source(tree.Options{ClusterName: "s9"}), from, "main")
	if err != nil || len(changes) != 3 || changes[2].Clusters[0] != "s9" {
		t.Errorf("one named cluster gave %v, %v", changes, err)
	}
}

func TestDiffHidesDecryptedValues(t *testing.T) {
	with := func(password string, pin int) *outcome {
		return &outcome{Snapshot: &snapshot.Snapshot{Files: []*snapshot.File{{
			Secrets: []string{password, fmt.Sprint(pin)},
			Objects: []snapshot.Object{{Kind: "Database",
				JSON: fmt.Appendf(nil, `{"pins":[%d],"size":"small","url":"db://me:%s@db"}`, pin, password)}},
		}}}}
	}
	edits, err := objectEdits(with("hunter2", 12345678), with("hunter3", 12345678), descriptions{})
	if err != nil || len(edits) != 1 ||
		!strings.HasSuffix(edits[0].Detail, " - '***'\n size: small\n-url: '***'\n+url: '*** (changed)'\n") {
		t.Errorf("got %v, %v", edits, err)
	}
}

func TestDiffHidesThePasswordOfAnAddress(t *testing.T) {
	detail, err := masker{}.diff(nil, []byte(`{"repo":"https://me:hunter2@example.com"}`), false)
	if err != nil || !strings.Contains(detail, "+repo: https://***@example.com") {
		t.Errorf("got %q, %v", detail, err)
	}
}

func TestDiffFindsAnEditWithoutSOPS(t *testing.T) {
	with := func(ciphertext string, values byte) *snapshot.Snapshot {
		macs := []snapshot.MAC{{File: "a.yaml", Ciphertext: ciphertext, Values: [32]byte{values}}}
		return &snapshot.Snapshot{Files: []*snapshot.File{{MACs: macs}}}
	}
	if edits := macEdits(with("x", 1), with("x", 2)); len(edits) != 1 || edits[0].Action != Broken || edits[0].Path != "a.yaml" {
		t.Errorf("other values under the same MAC gave %v", edits)
	}
	if edits := append(macEdits(with("x", 1), with("x", 1)), macEdits(with("x", 1), with("y", 2))...); len(edits) > 0 {
		t.Errorf("no edit, and one with sops, gave %v", edits)
	}
}

func TestDiffFollowsAnObjectWhoseNameIsEncrypted(t *testing.T) {
	with := func(ciphertexts ...string) *outcome {
		file := &snapshot.File{Path: "a.yaml"}
		for _, text := range ciphertexts {
			name := snapshot.StandIn(text)
			file.Objects = append(file.Objects, snapshot.Object{Kind: "Secret", Name: name, JSON: fmt.Appendf(nil, `{"name":%q}`, name)})
		}
		return &outcome{Snapshot: &snapshot.Snapshot{Files: []*snapshot.File{file}}}
	}
	edits, err := objectEdits(with("a", "b"), with("c"), descriptions{})
	if err != nil || len(edits) != 2 || edits[0].Action != Changed || edits[0].Object != "Secret/***" || edits[1].Action != Removed {
		t.Errorf("got %v, %v", edits, err)
	}
}

func TestDiffJudgesEachCluster(t *testing.T) {
	t.Parallel()
	const listed = "substitute: [net.yaml]\ntargets: [{paths: b.yaml, clusters: b}]\n" +
		"clusters:\n- {name: a, variables: {pool: x}}\n- {name: b, variables: {pool: x}}\n"
	marked := func(kind, name, annotation string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {%s}}}\n", kind, name, annotation)
	}
	service := func(kind string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {" + kind + "}}"
	}
	set := func(replicas int) string {
		return fmt.Sprintf("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: %d, "+
			"volumeClaimTemplates: [{metadata: {name: d}}], persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}", replicas)
	}
	var many, manyHeld []string
	for name := 'a'; name < 'l'; name++ {
		many = append(many, marked("ConfigMap", string(name)+"x", ""))
		manyHeld = append(manyHeld, fmt.Sprintf("Removed x.yaml ConfigMap/%cx [a b] held", name))
	}
	helmChart := func(more string) string {
		return "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web, namespace: shop}, " +
			"spec: {chart: 'oci://127.0.0.1:1/web', valuesSecrets: [{name: values, keys: [a]" + more + "}]}}"
	}
	values := manifestOf("Secret", "values", "a: e30=")
	claim := marked("PersistentVolumeClaim", "data", "")
	for situation, c := range map[string]struct{ before, after, want []string }{
		"a new cluster lacks a variable": {nil, []string{"keelson.yaml", listed + "- {name: c}\n"},
			[]string{"Listed keelson.yaml [c]", "Broken net.yaml [c]"}},
		"a new cluster is sound": {nil, []string{"keelson.yaml", listed + "- {name: c, variables: {pool: x}}\n"},
			[]string{"Listed keelson.yaml [c]", "Added net.yaml ConfigMap/shop/net [c]"}},
		"a cluster is retired": {[]string{"keelson.yaml", listed + "- {name: c, variables: {pool: x}}\n"}, []string{"keelson.yaml", listed},
			[]string{"Unlisted keelson.yaml [c]", "Unlisted net.yaml [c]"}},
		"the whole list goes": {nil, []string{"keelson.yaml", strings.Split(listed, "clusters:\n")[0]}, []string{"Broken net.yaml [a b]"}},
		"a file collides at one site": {nil, []string{"x.yaml", manifestOf("ConfigMap", "own", "")},
			[]string{"Broken x.yaml [b]", "Added x.yaml ConfigMap/shop/own [a b]"}},
		"an old fault moves down": {[]string{"x.yaml", manifestOf("ConfigMap", "own", "")},
			[]string{"x.yaml", "\n" + manifestOf("ConfigMap", "own", ""), "b.yaml", "\n" + manifestOf("ConfigMap", "own", "")}, nil},
		"keelson.yaml breaks": {nil, []string{"keelson.yaml", "clustres: []"}, []string{"Broken keelson.yaml [a b]"}},
		"keelson.yaml is mended": {[]string{"keelson.yaml", "clustres: []"}, []string{"keelson.yaml", listed},
			[]string{"Added b.yaml ConfigMap/shop/own [b]", "Changed keelson.yaml [a b]", "Added net.yaml ConfigMap/shop/net [a b]"}},
		"a claim goes": {[]string{"x.yaml", claim}, []string{"x.yaml", ""}, []string{"Removed x.yaml PersistentVolumeClaim/data [a b] held"}},
		"a claim goes with one cluster's approval": {[]string{"x.yaml", claim},
			[]string{"x.yaml", "", "keelson.yaml", listed + "approve: [{objects: PersistentVolumeClaim/default/data, clusters: a}]"},
			[]string{"Approved PersistentVolumeClaim/default/data [a]",
				"Removed x.yaml PersistentVolumeClaim/data [a]", "Removed x.yaml PersistentVolumeClaim/data [b] held"}},
		"marked objects go": {[]string{"x.yaml", marked("Namespace", "free", "keelson.io/allow-delete: 'true'") + "---\n" +
			marked("Namespace", "stays", "keelson.io/prune: 'false'")}, []string{"x.yaml", ""},
			[]string{"Removed x.yaml Namespace/free [a b]", "Removed x.yaml Namespace/stays [a b] kept"}},
		"a chart loses its values": {[]string{"x.yaml", values, "web.yaml", helmChart("")}, []string{"x.yaml", ""},
			[]string{"Broken web.yaml [a b]", "Unrendered web.yaml HelmChart/shop/web [a b]", "Removed x.yaml Secret/shop/values [a b]"}},
		"a chart loses optional values": {[]string{"x.yaml", values, "web.yaml", helmChart(", ignoreUpdates: true")}, []string{"x.yaml", ""},
			[]string{"Unrendered web.yaml HelmChart/shop/web [a b]", "Removed x.yaml Secret/shop/values [a b]"}},
		"a file becomes skipped": {nil, []string{"b.yaml.skip", ""}, []string{"Removed b.yaml ConfigMap/shop/own [b] kept"}},
		"a target is lost": {nil, []string{"keelson.yaml", strings.Replace(listed, "clusters: b}", "clusters: z}", 1)},
			[]string{"Untargeted b.yaml ConfigMap/shop/own [b] held"}},
		"most of the source goes": {[]string{"x.yaml", strings.Join(many, "---\n")}, []string{"x.yaml", ""}, manyHeld},
		"a load balancer changes its type": {[]string{"x.yaml", service("type: LoadBalancer")}, []string{"x.yaml", service("")},
			[]string{"Changed x.yaml Service/lb [a b] held"}},
		"a set scales down": {[]string{"x.yaml", set(3)}, []string{"x.yaml", set(2)}, []string{"Changed x.yaml StatefulSet/db [a b] held"}},
		"a set scales up":   {[]string{"x.yaml", set(2)}, []string{"x.yaml", set(3)}, []string{"Changed x.yaml StatefulSet/db [a b]"}},
	} {
		t.Run(situation, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, gitserver.Options{})
			base := []string{
				"keelson.yaml", listed,
				"net.yaml", manifestOf("ConfigMap", "net", "p: $(vars.pool)"), "b.yaml", manifestOf("ConfigMap", "own", ""),
			}
			from := f.commit(append(base, c.before...)...)
			changes, err := Diff(t.Context(), f.source(tree.Options{}), from, f.commit(c.after...))
			f.check(err)
			var got []string
			for _, c := range changes {
				line := strings.Join(strings.Fields(fmt.Sprint(c.Action, " ", c.Path, " ", c.Object, " ", c.Clusters)), " ")
				if c.Held != "" {
					line += " held"
				} else if c.Kept != "" {
					line += " kept"
				}
				got = append(got, line)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("%s\n%+v", diff, changes)
			}
		})
	}
}
