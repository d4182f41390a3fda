package object

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
)

func TestAYesCoversOneLoss(t *testing.T) {
	contents := func(n int) (all []dependent) {
		for i := range n {
			all = append(all, dependent{Ref: refOf(kube.Secrets), uid: types.UID(fmt.Sprint(i))})
		}
		return all
	}
	ref, pod := refOf(kube.Namespaces), dependent{Ref: refOf(kube.Pods), uid: "pod", derived: true}
	for _, c := range []struct {
		name, uid, why string
		asked, with    []dependent
		spared, passes bool
	}{
		{name: "the same step", asked: contents(2), with: contents(2), passes: true},
		{name: "less would go", asked: contents(2), with: contents(1), passes: true},
		{name: "a pod has started", with: []dependent{pod}, passes: true},
		{name: "very much would go", asked: contents(300), with: contents(300), passes: true},
		{name: "more would go", asked: contents(2), with: contents(3)},
		{name: "one more than very much would go", asked: contents(300), with: contents(301)},
		{name: "the object was made anew", uid: "second"},
		{name: "the step is another", why: "another"},
		{name: "a source states what would go", asked: contents(1), with: contents(1), spared: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := &Applier{}
			var held *HeldError
			if !errors.As(a.judge(ref, objectOf(t, "uid: first", ""), loss{why: "why", with: c.asked}), &held) {
				t.Fatal("the step is not held without a yes")
			}
			a.Approvals = []string{Approval(ref.ID(), held.Step, held.Why)}
			if c.spared {
				a.Spares = func(Ref, bool) string { return "which a file states" }
			}
			err := a.judge(ref, objectOf(t, "uid: "+cmp.Or(c.uid, "first"), ""), loss{why: cmp.Or(c.why, "why"), with: c.with})
			if (err == nil) != c.passes {
				t.Errorf("got %v", err)
			}
		})
	}
}

// lossRow has two objects in YAML's flow style, and a part of the reason, or nothing if the change is harmless.
type lossRow struct{ now, next, why string }

func checkLosses[T any](t *testing.T, lossOf func(now, next *T) string, rows map[string]lossRow) {
	t.Helper()
	for name, row := range rows {
		var now, next T
		if err := errors.Join(yaml.Unmarshal([]byte(row.now), &now), yaml.Unmarshal([]byte(row.next), &next)); err != nil {
			t.Fatal(err)
		}
		if got := lossOf(&now, &next); (got == "") != (row.why == "") || !strings.Contains(got, row.why) {
			t.Errorf("%s: got %q, want %q", name, got, row.why)
		}
	}
}

func TestScaleDownLoss(t *testing.T) {
	retaining := func(spec string) string {
		return "{spec: {" + claimTemplates + ", " + spec + "}, status: {replicas: 3}}"
	}
	deleting := func(spec string) string { return retaining(deleteOnScale + ", " + spec) }
	three := deleting("replicas: 3")
	checkLosses[appsv1.StatefulSet](t, scaleDownLoss, map[string]lossRow{
		"scaled down":                           {three, deleting("replicas: 2"), "from 3 to 2"},
		"scaled up":                             {three, deleting("replicas: 4"), ""},
		"back to the default":                   {three, deleting(""), "from 3 to 1"},
		"claims are retained":                   {retaining("replicas: 3"), retaining("replicas: 2"), ""},
		"there are no claims":                   {"{spec: {replicas: 3, " + deleteOnScale + "}}", deleting("replicas: 2"), ""},
		"the same edit starts to delete claims": {retaining("replicas: 3"), deleting("replicas: 2"), "from 3 to 2"},
		"the same edit retains claims":          {three, retaining("replicas: 2"), ""},
		"the policy changes while pods go":      {retaining("replicas: 1"), deleting("replicas: 1"), "from 3 to 1"},
		"an approved scale-down is under way":   {deleting("replicas: 1"), deleting("replicas: 1"), ""},
		"renumbered":                            {three, deleting("replicas: 3, ordinals: {start: 1}"), "renumbering"},
		"the default numbering is spelled out":  {three, deleting("replicas: 3, ordinals: {start: 0}"), ""},
	})
}

func TestAddressLoss(t *testing.T) {
	balancer := func(spec string) string {
		return "{spec: {type: LoadBalancer, " + spec + "}, status: {loadBalancer: {ingress: [{ip: 192.0.2.7}, {ip: '2001:db8::7'}]}}}"
	}
	checkLosses[corev1.Service](t, addressLoss, map[string]lossRow{
		"another type":                 {balancer(""), "{spec: {type: NodePort}}", "type to NodePort"},
		"another type, and no address": {"{spec: {type: LoadBalancer}}", "{spec: {type: ClusterIP}}", ""},
		"another port":                 {balancer(""), balancer("ports: [{port: 1}]"), ""},
		"its address is pinned":        {balancer(""), balancer("loadBalancerIP: 192.0.2.7"), ""},
		"another address is asked for": {balancer(""), balancer("loadBalancerIP: 192.0.2.8"), "loadBalancerIP"},
		"an IP family goes":            {balancer("ipFamilies: [IPv4, IPv6]"), balancer("ipFamilies: [IPv4]"), "IP family"},
	})
}

func TestVolumeLoss(t *testing.T) {
	volume := func(policy, phase string) string {
		return "{spec: {persistentVolumeReclaimPolicy: " + policy + "}, status: {phase: " + phase + "}}"
	}
	checkLosses[corev1.PersistentVolume](t, volumeLoss, map[string]lossRow{
		"a released volume is no longer retained": {volume("Retain", "Released"), volume("Delete", "Released"), "destroys"},
		"a bound volume is no longer retained":    {volume("Retain", "Bound"), volume("Delete", "Bound"), ""},
	})
}
