package job

import (
	"slices"
	"strings"
	"testing"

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
