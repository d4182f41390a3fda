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

func object(kind, name, data string) string {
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
		"pos.yaml", object("Secret", "pos", "pin: b2xk, same: c2FtZQ=="),
		"debug.yaml", object("ConfigMap", "debug", ""),
		"moves.yaml", object("ConfigMap", "moves", ""),
		"goes.yaml", object("ConfigMap", "goes", ""),
		"breaks.yaml", object("ConfigMap", "breaks", ""),
	)
	f.git("mv", "moves.yaml", "moved.yaml")
	f.git("rm", "-q", "goes.yaml")
	f.commit(
		"keelson.yaml", fmt.Sprintf(policy, "none")+
			"approve: [{objects: Namespace/old, clusters: lab}]\nsuspend: [{paths: moved.yaml, clusters: lab}]",
		"pos.yaml", object("Secret", "pos", "pin: bmV3, same: c2FtZQ=="),
		"own.yaml", object("ConfigMap", "own", "me: $(cluster.name)"),
		"breaks.yaml", object("ConfigMap", "breaks", "a: $(vars.unset)"),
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
	with := func(password string, pin int) *snapshot.Snapshot {
		return &snapshot.Snapshot{Files: []*snapshot.File{{
			Secrets: []string{password, fmt.Sprint(pin)},
			Objects: []snapshot.Object{{Kind: "Database",
				JSON: fmt.Appendf(nil, `{"pins":[%d],"size":"small","url":"db://me:%s@db"}`, pin, password)}},
		}}}
	}
	edits, err := objectEdits(with("hunter2", 12345678), with("hunter3", 12345678))
	if err != nil || len(edits) != 1 ||
		!strings.HasSuffix(edits[0].Detail, " - '***'\n size: small\n-url: '***'\n+url: '*** (changed)'\n") {
		t.Errorf("got %v, %v", edits, err)
	}
}
