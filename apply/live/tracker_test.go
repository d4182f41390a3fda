package live

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/deploy/throwaway"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, condition) != nil {
		t.Fatal("it never happened that " + what)
	}
}

func connect(t *testing.T, config *rest.Config) *kube.Client {
	client, err := kube.New(func() (*rest.Config, error) { return config, nil })
	must(t, err)
	must(t, client.Kinds.Refresh(t.Context()))
	return client
}

// grantList lets the user list ConfigMaps. With no right to watch, the cache lists again every few
// seconds, and so meets a revocation without waiting minutes for a watch to time out.
func grantList(t *testing.T, admin *kube.Client, user string) (revoke func()) {
	roles, err := admin.Kinds.Preferred(rbacv1.GroupName, "ClusterRole")
	must(t, err)
	bindings, err := admin.Kinds.Preferred(rbacv1.GroupName, "ClusterRoleBinding")
	must(t, err)
	meta := metav1.ObjectMeta{Name: user}
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}}
	_, err = admin.Create(t.Context(), roles, "", rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, kube.Whole)
	must(t, err)
	_, err = admin.Create(t.Context(), bindings, "", rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: roles.Kind, Name: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, kube.Whole)
	must(t, err)
	return func() { must(t, admin.Delete(t.Context(), bindings, "", user, metav1.DeleteOptions{})) }
}

func TestARefusedWatchIsExplainedAndItsOwnerIsWoken(t *testing.T) {
	cluster, err := throwaway.StartOrAttach(t.Context(), throwaway.Options{Bare: true})
	must(t, err)
	t.Cleanup(func() { _ = cluster.Stop() })
	name := "tracker-" + rand.String(8)
	user, err := cluster.UnprivilegedUser(name)
	must(t, err)
	admin := connect(t, cluster.Config)
	owner := object.Owner{Instance: name, File: "dir:a.yaml"}
	ref := object.Ref{Kind: "ConfigMap", Namespace: "kube-system", Name: name}
	_, err = admin.Create(t.Context(), kube.ConfigMaps, ref.Namespace, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:        ref.Name,
		Labels:      map[string]string{object.InstanceLabel: owner.Instance},
		Annotations: map[string]string{object.FileAnnotation: owner.File},
	}}, kube.Whole)
	must(t, err)

	var woken atomic.Bool
	ownsAll := func(object.Owner) bool { return true }
	tracker := NewTracker(t.Context(), connect(t, user.Config), ownsAll, func(object.Owner) { woken.Store(true) })
	tracker.refusalGrace = 0
	want := func(want Presence, refused bool) {
		t.Helper()
		_, got := tracker.Await(t.Context(), owner, ref, object.Owned, time.Minute)
		err := tracker.WatchError(owner, ref, object.Owned)
		if got != want || apierrors.IsForbidden(err) != refused {
			t.Fatalf("presence %d with error %v, want %d", got, err, want)
		}
	}
	want(Unknowable, true)

	woken.Store(false)
	revoke := grantList(t, admin, user.Name)
	eventually(t, "the grant wakes the owner", woken.Load)
	want(Present, false)

	woken.Store(false)
	revoke()
	eventually(t, "the revocation wakes the owner", woken.Load)
	want(Unknowable, true)
}

func TestAVerdictGoesWithItsUnboundClaim(t *testing.T) {
	key := kube.Key{Namespace: "default", Name: "data"}
	unbound := Seen{Health: Health{Progressing, unboundClaim}}
	for name, c := range map[string]struct {
		change kube.Change[Seen]
		kept   bool
	}{
		"deleted by somebody":  {change: kube.Change[Seen]{Key: key, Old: unbound, Had: true}},
		"deleted by its owner": {change: kube.Change[Seen]{Key: key, Old: unbound, Had: true, Local: true}},
		"bound":                {change: kube.Change[Seen]{Key: key, Old: unbound, Had: true, Has: true}},
		"still unbound":        {change: kube.Change[Seen]{Key: key, Old: unbound, New: unbound, Had: true, Has: true}, kept: true},
		"its namesake of another kind is deleted": {change: kube.Change[Seen]{Key: key, Had: true}, kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := &Tracker{changed: func(object.Owner) {}}
			tracker.claims.Store(key, claimVerdict{})
			tracker.report(c.change)
			if _, kept := tracker.claims.Load(key); kept != c.kept {
				t.Errorf("kept is %t", kept)
			}
		})
	}
}

func TestWhenAFailingKindIsDistrusted(t *testing.T) {
	horizon := time.Now()
	before, after := horizon.Add(-time.Second), horizon.Add(time.Second)
	for name, c := range map[string]struct {
		failingSince, lastBreak time.Time
		want                    bool
	}{
		"it has been listed":           {},
		"it has just begun to fail":    {failingSince: after},
		"the whole cluster is down":    {failingSince: before, lastBreak: after},
		"it still fails after a break": {failingSince: before, lastBreak: before, want: true},
	} {
		if got := failsAlone(c.failingSince, c.lastBreak, horizon); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
