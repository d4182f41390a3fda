package object

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
)

var (
	fileOwner    = Owner{Instance: "keelson", File: "dir:a.yaml"}
	releaseOwner = Owner{Release: kube.Key{Namespace: "ns", Name: "app"}}
	statefulSets = kube.Resource{Group: "apps", Kind: "StatefulSet"}
)

const (
	claimTemplates = "volumeClaimTemplates: [{metadata: {name: data}}]"
	deleteOnDelete = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
	deleteOnScale  = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"
)

// objectOf makes an object from the insides of its metadata and spec, in YAML's flow style.
func objectOf(t *testing.T, metadata, spec string) *kube.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{metadata: {" + metadata + "}, spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	o := &kube.Object{JSON: data}
	if err := o.Into(o); err != nil {
		t.Fatal(err)
	}
	return o
}

func refOf(r kube.Resource) Ref { return Ref{Group: r.Group, Kind: r.Kind, Namespace: "ns", Name: "a"} }

func TestDataLoss(t *testing.T) {
	for _, c := range []struct {
		name       string
		kind       kube.Resource
		spec, want string
	}{
		{"a ConfigMap", kube.ConfigMaps, "", ""},
		{"a claim", kube.Claims, "", "volume's data"},
		{"a volume", volumes, "", "volume's data"},
		{"a namespace", kube.Namespaces, "", "everything in it"},
		{"a CRD", kube.CRDs, "", "every object of its kind"},
		{"a custom kind that is also called Namespace", kube.Resource{Group: "example.com", Kind: "Namespace"}, "", ""},
		{"a Service inside the cluster", kube.Services, "type: ClusterIP", ""},
		{"a load balancer", kube.Services, "type: LoadBalancer", "address"},
		{"a Service that can't be read", kube.Services, "type: [x]", "address"},
		{"a StatefulSet that retains its claims", statefulSets, claimTemplates, ""},
		{"a StatefulSet that deletes its claims", statefulSets, claimTemplates + ", " + deleteOnDelete, "volume claims"},
		{"a StatefulSet that deletes claims only when scaled", statefulSets, claimTemplates + ", " + deleteOnScale, ""},
		{"a StatefulSet with no claims to delete", statefulSets, deleteOnDelete, ""},
		{"a StatefulSet that can't be read", statefulSets, "replicas: many", "volume claims"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := dataLoss(refOf(c.kind), objectOf(t, "", c.spec))
			if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDeletionGuards(t *testing.T) {
	const (
		noPrune = "annotations: {keelson.io/prune: 'False'}"
		keep    = "annotations: {helm.sh/resource-policy: keep}"
	)
	replace := Deletion{Proven: true, replacing: true}
	for _, c := range []struct {
		name string
		// kind defaults to ConfigMap, owner to a file, and holder, whose marks the object bears, to owner.
		kind           kube.Resource
		owner, holder  Owner
		metadata, spec string
		how            Deletion
		approved       bool
		want           Verb
	}{
		{name: "the owner's plain object", want: Deleted},
		{name: "moved to another file", holder: Owner{Instance: "keelson", File: "dir:b.yaml"}, want: Kept},
		{name: "the same file of another instance", holder: Owner{Instance: "other", File: fileOwner.File}, want: Kept},
		{name: "moved to a release, though approved", holder: releaseOwner, approved: true, want: Kept},
		{name: "already being deleted", metadata: "deletionTimestamp: '2026-01-01T00:00:00Z'", want: Gone},
		{name: "opted out by annotation", metadata: noPrune, want: Kept},
		{name: "opted out by label", metadata: "labels: {keelson.io/prune: 'false'}", want: Kept},
		{name: "opted out as for k3s", metadata: "labels: {objectset.rio.cattle.io/prune: 'false'}", want: Kept},
		{name: "opted out, though approved", metadata: noPrune, approved: true, want: Kept},
		{name: "Helm's keep policy in a release", owner: releaseOwner, metadata: keep, want: Kept},
		{name: "Helm's keep policy in a file", metadata: keep, want: Deleted},
		{name: "a hook with Helm's keep policy", owner: releaseOwner, metadata: keep, how: Deletion{Proven: true}, want: Deleted},
		{name: "a hook that is a claim", kind: kube.Claims, owner: releaseOwner, how: Deletion{Proven: true}, want: Held},
		{name: "a claim", kind: kube.Claims, want: Held},
		{name: "an approved claim", kind: kube.Claims, approved: true, want: Deleted},
		{name: "a claim that allows deletion", kind: kube.Claims, metadata: "annotations: {keelson.io/allow-delete: 'true'}", want: Deleted},
		{name: "the owner of a claim", metadata: "uid: database", want: Held},
		{name: "held by the caller", how: Deletion{Hold: "too many"}, want: Held},
		{name: "held by the caller, and approved", how: Deletion{Hold: "too many"}, approved: true, want: Deleted},
		{name: "replacing what opted out", metadata: noPrune, how: replace, want: Kept},
		{name: "replacing what opted out, approved", metadata: noPrune, how: replace, approved: true, want: Deleted},
		{name: "replacing a load balancer", kind: kube.Services, spec: "type: LoadBalancer", how: replace, want: Held},
		{name: "replacing a StatefulSet, which orphans its claims", kind: statefulSets,
			spec: claimTemplates + ", " + deleteOnDelete, how: replace, want: Deleted},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A dry run that already knows the namespace's owner references makes no request.
			a := &Applier{Client: &kube.Client{}, Owner: cmp.Or(c.owner, fileOwner), DryRun: true}
			a.Approved = func(Ref) bool { return c.approved }
			a.cascades.byNamespace = map[string]map[types.UID]string{"ns": {"database": "PersistentVolumeClaim ns/data"}}
			live := objectOf(t, c.metadata, c.spec)
			markedLabels, markedAnnotations := cmp.Or(c.holder, a.Owner).marks()
			live.Labels, live.Annotations = labels.Merge(live.Labels, markedLabels), labels.Merge(live.Annotations, markedAnnotations)
			kind := cmp.Or(c.kind, kube.ConfigMaps)
			if got := a.delete(t.Context(), kind, refOf(kind), live, c.how); got.Verb != c.want {
				t.Errorf("got %s (%s, %v), want %s", got.Verb, got.Reason, got.Err, c.want)
			}
		})
	}
}

func TestScaleDownGuard(t *testing.T) {
	const (
		deleting  = "replicas: 3, " + claimTemplates + ", " + deleteOnScale
		retaining = "replicas: 3, " + claimTemplates
		allow     = "annotations: {keelson.io/allow-delete: 'true'}"
	)
	replicasBy := func(manager string) string {
		return "managedFields: [{manager: " + manager + ", operation: Apply, fieldsV1: {'f:spec': {'f:replicas': {}}}}]"
	}
	for _, c := range []struct {
		name                string
		nowMeta, now        string
		nextMeta, next, why string
		role                Role
	}{
		{name: "scaled down", now: deleting, next: "replicas: 2", why: "from 3 to 2"},
		{name: "scaled to zero by a patch", now: deleting, next: "replicas: 0", role: Patch, why: "from 3 to 0"},
		{name: "scaled up", now: deleting, next: "replicas: 4"},
		{name: "claims are retained", now: retaining, next: "replicas: 2"},
		{name: "there are no claims", now: "replicas: 3, " + deleteOnScale, next: "replicas: 2"},
		{name: "the same edit starts to delete claims", now: retaining, next: "replicas: 2, " + deleteOnScale, why: "from 3 to 2"},
		{name: "the same edit retains claims", now: deleting, next: "replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}"},
		{name: "our replicas are left out", nowMeta: replicasBy("keelson"), now: deleting, why: "from 3 to 1"},
		{name: "an autoscaler's replicas are left out", nowMeta: replicasBy("autoscaler"), now: deleting},
		{name: "renumbered", now: deleting, next: "replicas: 3, ordinals: {start: 1}", why: "renumbering"},
		{name: "the default numbering is spelled out", now: deleting, next: "replicas: 3, ordinals: {start: 0}"},
		{name: "a patch leaves the numbering out", now: deleting + ", ordinals: {start: 1}", next: "replicas: 3", role: Patch},
		{name: "allowed on the live object", nowMeta: allow, now: deleting, next: "replicas: 2"},
		{name: "allowed in the same edit", now: deleting, nextMeta: allow, next: "replicas: 2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			next := objectOf(t, c.nextMeta, c.next)
			item := Item{Role: c.role, Wanted: Wanted{Ref: refOf(statefulSets), Annotations: next.Annotations, JSON: next.JSON}}
			body, err := newBody(&item.Wanted)
			if err != nil {
				t.Fatal(err)
			}
			w := &write{applier: &Applier{Owner: fileOwner}, item: item, body: body, manager: fileOwner.Manager()}
			err = w.guardScaleDown(objectOf(t, c.nowMeta, c.now))
			var held *HeldError
			if c.why == "" && err != nil || c.why != "" && (!errors.As(err, &held) || !strings.Contains(held.Why, c.why)) {
				t.Errorf("got %v, want %q", err, c.why)
			}
		})
	}
}
