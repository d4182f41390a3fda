package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
)

func TestGuideFromK3s(t *testing.T) {
	s := harness.New(t)
	r := newGuideReader(t, s, toolbox.Kubectl, toolbox.Helm4)
	k3s := filepath.Join(s.Dir, "k3s")
	r.standIn("/var/lib/rancher/k3s/server", k3s)
	s.Setenv("KEELSON_PRUNE_REMOVED", "true")
	s.Setenv("KEELSON_PRUNE_DELAY", "200ms")

	chart := echoChart(s, "1.0.0", nil)
	const spec = "chart: 'https://%{KUBERNETES_API}%/static/charts/echo-1.0.0.tgz'"
	s.WriteBytes(k3s+"/static/charts/echo-1.0.0.tgz", chart.Archive)
	s.Write(k3s+"/manifests/app.yaml", fmt.Sprintf(k3sDNS, ""))
	s.Write(k3s+"/manifests/web.yaml", flowChart("web", "", spec))
	k3sCreate(t, s, k3sAddon("app"), "/apis/apps/v1/namespaces/$NS/deployments", fmt.Sprintf(k3sDNS, ""))
	s.Helm4("install", "web", chart.Path).WantExit(0)
	s.Helm4("install", "shop", chart.Path, "--set", "a=b").WantExit(0)
	identities := func() string {
		return s.Field("deployment", "dns", "{.metadata.uid} {.spec.template}") + s.UID("configmap", "web") + s.UID("configmap", "shop")
	}
	before := identities()

	r.follow("from-k3s.md", map[string]func(){
		"Copy the charts": func() { s.Read(filepath.Join(s.StaticDir, "charts", "echo-1.0.0.tgz")) },
		"Move a file": func() {
			s.WantField("deployment", "dns", "{.metadata.labels}", s.Expand(`{"keelson.io/instance":"$NS"}`))
			// The next section's HelmChart, now that its CRD is sure to be there.
			k3sChart(t, s, "web", spec)
			newLocalKubelet(t, s).next("web").markEnded(0, "")
		},
		"Take over a HelmChart": func() {
			s.WantField("helmchart", "web", k3sClaimField+" "+harness.Condition("Ready", "status"), s.Instance+" True")
			wantK3sLeftoversGone(s, "web")
		},
		"Take over a release of the helm CLI": func() {
			s.WantField("helmchart", "shop", "{.spec.chart} "+harness.Condition("Ready", "status"),
				"https://%{KUBERNETES_API}%/static/charts/echo-1.0.0.tgz True")
		},
		"Hand a HelmChart back to k3s": func() {
			s.WantField("helmchart", "web", k3sClaimField+"{.metadata.finalizers}", "helm-controller")
		},
		"Keep a release with no controller": func() {
			s.WantExists("helmchart", "web")
			s.Keelson("status").WantNoOutput("orphaned")
			s.Delete("helmchart", "shop")
			s.WantGone("helmchart", "shop")
		},
	})
	if identities() != before {
		t.Error("an object was recreated, or a pod template changed")
	}
	s.WantHistory("web", "deployed")
	s.WantHistory("shop", "deployed")
}
