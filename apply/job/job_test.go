package job

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.io/keelson/apply/kube"
)

func TestLongNamesFitALabelAndStayApart(t *testing.T) {
	var names []string
	charts := []string{strings.Repeat("a", 53), strings.Repeat("a", 52) + "b", strings.Repeat("a", 40) + "." + strings.Repeat("a", 12)}
	for _, chart := range charts {
		name := Runner{Chart: kube.Key{Name: chart}}.Name(false)
		faults := slices.Concat(validation.IsValidLabelValue(name), validation.IsDNS1123Subdomain(name))
		if len(faults) > 0 || slices.Contains(names, name) {
			t.Errorf("%s is named %s: %v", chart, name, faults)
		}
		names = append(names, name)
	}
}

func TestBootstrapGoesWhereTheAPIServerIsReached(t *testing.T) {
	for _, row := range []struct {
		server, want   string
		onControlPlane bool
	}{
		{"https://127.0.0.1:6443", "127.0.0.1 6443", true},
		{"https://[::1]:6443", "::1 6443", true},
		{"https://api.example.com", "api.example.com 443", false},
	} {
		pod := corev1.PodSpec{Containers: make([]corev1.Container, 1)}
		if err := bootstrap(&pod, row.server); err != nil {
			t.Fatal(err)
		}
		env := pod.Containers[0].Env
		if got := env[0].Value + " " + env[1].Value; got != row.want || (pod.Affinity != nil) != row.onControlPlane {
			t.Errorf("%s: the pod has %s and the affinity %v", row.server, got, pod.Affinity)
		}
	}
}

func TestAJobWithNoFailurePolicyMakesOnePod(t *testing.T) {
	for server, want := range map[string]int32{"v1.25.16+k3s4": 0, "v1.26.0+k3s1": 3, "v1.34.3": 3, "": 3} {
		if got := *backoffLimit(new(int32(3)), server); got != want {
			t.Errorf("%q: got %d, want %d", server, got, want)
		}
	}
}

func TestWhyAPodHasNotStarted(t *testing.T) {
	noNode := podState{reason: corev1.PodReasonUnschedulable, why: "0/1 nodes are available"}
	pinned := noNode
	pinned.onControlPlane = true
	for situation, row := range map[string]struct {
		pod                podState
		bootstrap          bool
		refusal, want, not string
		grace              time.Duration
	}{
		"no node":              {noNode, false, "", "fits no node: 0/1 nodes are available; check", controlPlane, refusedGrace},
		"no node has network":  {noNode, false, "", "set bootstrap: true", controlPlane, refusedGrace},
		"no node is labelled":  {pinned, true, "", "kubectl label node NAME " + controlPlane + "=true", "set bootstrap", refusedGrace},
		"a remote API server":  {noNode, true, "", "check kubectl describe nodes", "bootstrap", refusedGrace},
		"a quota":              {podState{}, false, "exceeded quota", "can't be made: exceeded quota", "bootstrap", refusedGrace},
		"a slow image":         {podState{placed: true, why: "ContainerCreating"}, false, "", "ContainerCreating", "no node", slowGrace},
		"no scheduler at work": {podState{}, true, "", "no node has run it", "bootstrap", slowGrace},
	} {
		why, grace := obstacle(kube.Key{Namespace: "n", Name: "j"}, row.bootstrap, row.pod, row.refusal)
		if !strings.Contains(why, row.want) || strings.Contains(why, row.not) || grace != row.grace {
			t.Errorf("%s: got %q after %s", situation, why, grace)
		}
	}
}

func TestAPendingPodIsToldOfOnceAndKeptForItsTime(t *testing.T) {
	var told []string
	spec := Spec{Timeout: time.Hour, OnWait: func(_ context.Context, why string) { told = append(told, why) }}
	noNode := podState{exists: true, reason: corev1.PodReasonUnschedulable}
	once := startWatcher{job: &kube.Object{}, spec: spec}
	if err := once.pending(t.Context(), noNode, 2*time.Minute); err == nil || !strings.Contains(err.Error(), "fits no node") {
		t.Errorf("with no ScheduleTimeout, got %v", err)
	}
	spec.ScheduleTimeout = time.Hour
	w := startWatcher{job: &kube.Object{}, spec: spec}
	for _, waited := range []time.Duration{0, 3 * time.Second, 4 * time.Second, 2 * time.Minute} {
		if err := w.pending(t.Context(), noNode, waited); err != nil || len(told) != min(int(waited), 1) {
			t.Fatalf("after %s, got %v and was told %q", waited, err, told)
		}
	}
	w.running(t.Context())
	w.running(t.Context())
	if len(told) != 2 || told[1] != "" {
		t.Errorf("was told %q", told)
	}
}
