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
		{"a volume", kube.PersistentVolumes, "", "volume's data"},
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
	argo := func(options string) string {
		return "annotations: {argocd.argoproj.io/sync-options: '" + options + "'}"
	}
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
		{name: "Flux must not prune it", metadata: "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}", want: Kept},
		{name: "Flux must not reconcile it", metadata: "annotations: {kustomize.toolkit.fluxcd.io/reconcile: Disabled}", want: Kept},
		{name: "Flux may prune it", metadata: "annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}", want: Deleted},
		{name: "Argo CD must not prune it", metadata: argo("Validate=false, Prune=false"), want: Kept},
		{name: "Argo CD must not delete it", metadata: argo("Delete=false"), want: Kept},
		{name: "Argo CD must ask first", metadata: argo("Prune=confirm"), want: Held},
		{name: "Argo CD has other options", metadata: argo("PruneLast=false"), want: Deleted},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A dry run that already knows the namespace's owner references makes no request.
			a := &Applier{Client: &kube.Client{}, Owner: cmp.Or(c.owner, fileOwner), DryRun: true}
			a.Approved = func(Ref) bool { return c.approved }
			a.cascades.byNamespace = ownersOfData()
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

func ownersOfData() map[string]map[types.UID][]dependent {
	return map[string]map[types.UID][]dependent{"ns": {"database": {{Ref: refOf(kube.Claims), data: true}}}}
}

func TestReplacementGuard(t *testing.T) {
	const noPrune = "annotations: {keelson.io/prune: 'false'}"
	for _, c := range []struct {
		name           string
		kind           kube.Resource
		metadata, spec string
		approved       bool
		why            string
	}{
		{name: "a plain object", kind: kube.ConfigMaps},
		{name: "what opted out", kind: kube.ConfigMaps, metadata: noPrune, why: "it is marked"},
		{name: "what opted out, approved", kind: kube.ConfigMaps, metadata: noPrune, approved: true},
		{name: "a load balancer", kind: kube.Services, spec: "type: LoadBalancer", why: "address"},
		{name: "the owner of a claim", kind: kube.ConfigMaps, metadata: "uid: database", why: "which it owns"},
		{name: "an unknown kind", kind: kube.Resource{Group: "example.com", Kind: "Kiln"}, why: "what it stands for"},
		{name: "a StatefulSet, which orphans its claims", kind: statefulSets, spec: claimTemplates + ", " + deleteOnDelete},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := &Applier{Client: &kube.Client{}, Owner: fileOwner, DryRun: true, Approved: func(Ref) bool { return c.approved }}
			a.cascades.byNamespace = ownersOfData()
			live := objectOf(t, c.metadata, c.spec)
			item := Item{Wanted: Wanted{Ref: refOf(c.kind), JSON: live.JSON}}
			body, err := newBody(&item.Wanted)
			if err != nil {
				t.Fatal(err)
			}
			_, err = (&write{applier: a, item: item, body: body}).guardReplacement(t.Context(), live, "fixed")
			var held *HeldError
			if c.why == "" && err != nil || c.why != "" && (!errors.As(err, &held) || !strings.Contains(held.Why, c.why)) {
				t.Errorf("got %v, want %q", err, c.why)
			}
		})
	}
}
