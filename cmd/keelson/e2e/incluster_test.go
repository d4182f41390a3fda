package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/deploy/transcript"
)

func TestInClusterManifestsAreCurrent(t *testing.T) {
	s := harness.New(t)
	helm, err := toolbox.Path(t.Context(), toolbox.Helm3)
	s.Must(err)
	s.Exec(harness.Root("deploy/manifests/generate.sh"), helm, s.ManifestsDir).WantExit(0)
	for _, name := range []string{"keelson.yaml", "bootstrap.yaml"} {
		if s.Read(name) != s.Read(harness.Root("deploy/manifests/"+name)) {
			t.Errorf("deploy/manifests/%s is stale; run make generate", name)
		}
	}
}

// startAsPod does what a kubelet would with the Deployment keelson: its volumes
// become folders, its port a loopback one, and its account a kubeconfig.
func startAsPod(t *testing.T, s *harness.Scene) (status string) {
	const pod = "{.spec.template.spec."
	token := s.Kubectl("create", "token", s.Field("deployment", "keelson", pod+"serviceAccountName}")).WantExit(0).Stdout
	kubeconfig, err := clientcmd.LoadFromFile(s.User.Kubeconfig)
	s.Must(err)
	for user := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)}
	}
	s.Must(clientcmd.WriteToFile(*kubeconfig, s.Dir+"/account"))
	s.RunAs(throwaway.User{Name: "system:serviceaccount:" + s.Namespace + ":keelson", Kubeconfig: s.Dir + "/account"})
	for _, name := range []string{"KEELSON_MANIFESTS_DIR", "KEELSON_STATIC_DIR", "KEELSON_STATE_DIR", "KEELSON_INSTANCE"} {
		s.Unsetenv(name)
	}
	s.Write(s.Dir+"/pod/etc/keelson/config.yaml", s.Field("configmap", "keelson", `{.data.config\.yaml}`))

	var args []string
	s.Must(json.Unmarshal([]byte(s.Field("deployment", "keelson", pod+"containers[0].args}")), &args))
	status = s.FreeAddress()
	port := s.Field("deployment", "keelson", pod+"containers[0].ports[0].containerPort}")
	for i, arg := range args {
		args[i] = strings.NewReplacer("=/", "="+s.Dir+"/pod/", "=:"+port, "="+status).Replace(arg)
	}
	if !strings.Contains(strings.Join(args, " "), status) {
		t.Fatalf("%q does not listen on the pod's port %s", args, port)
	}
	s.Start(harness.Binary(t), args...)
	return status
}

func TestInClusterKeelsonManagesItsOwnChart(t *testing.T) {
	s := harness.New(t)
	s.Patch("namespace", s.Namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	repo := filepath.Join(s.Dir, "site")
	values := "{config: {git-url: " + repo + ", git-interval: 300ms, instance: $NS}%s}"
	commit := func(moreValues string) {
		s.Write(repo+"/keelson-itself.yaml", `
			apiVersion: helm.cattle.io/v1
			kind: HelmChart
			metadata: {name: keelson, namespace: $NS}
			spec:
			  chart: https://%{KUBERNETES_API}%/static/charts/keelson
			  valuesContent: '`+fmt.Sprintf(values, moreValues)+"'")
		s.Exec("sh", "-ec", "cd site; git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm change").WantExit(0)
	}
	s.Must(os.CopyFS(repo+"/charts/keelson", os.DirFS(harness.Root("deploy/chart"))))
	commit("")
	s.Write(s.Dir+"/values.yaml", fmt.Sprintf(values, ""))
	s.Helm3("install", "keelson", harness.Root("deploy/chart"), "--values", "values.yaml").WantExit(0)
	s.WaitField("deployment", "keelson", "{.status.readyReplicas}", "2")
	uid := s.UID("deployment", "keelson")

	status := startAsPod(t, s)
	for _, probe := range []string{"livenessProbe", "readinessProbe"} {
		url := "http://" + status + s.Field("deployment", "keelson", "{.spec.template.spec.containers[0]."+probe+".httpGet.path}")
		s.Eventually(func() error {
			reply, err := (&http.Client{Timeout: time.Minute}).Get(url)
			if err != nil {
				return err
			}
			if err := reply.Body.Close(); err != nil || reply.StatusCode == http.StatusOK {
				return err
			}
			return fmt.Errorf("%s: %s", url, reply.Status)
		})
	}
	s.WaitExists("lease", s.Instance)
	s.WaitExists("helmchart", "keelson")
	commit(", image: {tag: next}")
	s.WaitField("deployment", "keelson", "{.spec.template.spec.containers[0].image}", "keelson.io/keelson:next")
	s.WantField("deployment", "keelson", "{.metadata.uid}", uid)
}

// installPageBlocks returns the code of one language under a heading of docs/guides/install.md.
func installPageBlocks(s *harness.Scene, heading, language string) (blocks []string) {
	for _, block := range transcript.Blocks(s.Read(harness.Root("docs/guides/install.md"))) {
		if block.Heading == heading && block.Language == language {
			blocks = append(blocks, block.Code)
		}
	}
	return blocks
}

func TestInstallPageConfigIsSound(t *testing.T) {
	s := harness.New(t)
	for i, block := range installPageBlocks(s, "Configure", "yaml") {
		s.Write(fmt.Sprintf("%s/config.yaml.d/%d.yaml", s.Dir, i), block)
	}
	s.Keelson("config", "--config=config.yaml").WantExit(0).WantOutput("[traefik]", "platform: git-ref", "config.yaml.d/1.yaml:5")
}

func TestInstallPageFromTheClusterToLeavingForGood(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{})
	putOnPath(t, s, toolbox.Kubectl, toolbox.Helm3)
	s.Must(os.Symlink(harness.Root("deploy"), s.Dir+"/deploy"))
	shell := func(script string) { t.Helper(); s.Exec("sh", "-ec", script).WantExit(0) }
	install, leave := installPageBlocks(s, "In the cluster", "sh"), installPageBlocks(s, "Leave Keelson for good", "sh")
	if len(install) != 2 || len(leave) != 1 {
		t.Fatalf("found %d and %d blocks of commands, want 2 and 1", len(install), len(leave))
	}

	// The simulated node can't be NotReady, so it gets the taint that Cilium puts on such a node.
	s.Patch("node", "throwaway", "spec: {taints: [{key: node.cilium.io/agent-not-ready, effect: NoSchedule}]}")
	shell("kubectl apply --filename deploy/manifests/bootstrap.yaml")
	s.WaitField("deployment", "kube-system/keelson", "{.status.readyReplicas} {.spec.template.spec.hostNetwork}", "1 true")
	s.Patch("node", "throwaway", "spec: {taints: []}")
	shell("kubectl delete --filename deploy/manifests/bootstrap.yaml\n" +
		install[0] + "helm uninstall keelson --namespace kube-system\n" + install[1])
	s.WaitField("deployment", "kube-system/keelson", "{.status.readyReplicas}", "2")

	s.Write("app.yaml", installedChart(s))
	s.Write("plain.yaml", cm("plain", "1"))
	s.Write("charts/local/Chart.yaml", "{apiVersion: v2, name: local, version: 1.0.0}")
	s.Write("local.yaml", "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: local, namespace: $NS}, "+
		"spec: {chart: ./charts/local}}")
	s.Keelson("sync").WantExit(0)
	s.WantField("helmchart", "app", harness.Condition("Ready", "status"), "True")
	// An edit by hand would conflict with the server-side apply of k3s's Helm.
	s.Patch("configmap", "app", "data: {k: edited}")
	s.Patch("helmchart", "app", "metadata: {finalizers: [example.com/other, keelson.io/uninstall]}")
	// A daemon that stopped during two uninstalls has left its Jobs' bindings, and k3s has since made a Job for one.
	for _, chart := range []string{"uninstalled", "theirs"} {
		binding := "keelson-job:$NS:" + chart
		s.Kubectl("create", "clusterrolebinding", binding, "--clusterrole=cluster-admin").WantExit(0)
		s.Kubectl("label", "clusterrolebinding", binding, "helmcharts.helm.cattle.io/chart="+chart).WantExit(0)
	}
	const owner = "objectset.rio.cattle.io/owner-"
	s.Kubectl("create", "job", "helm-delete-theirs", "--namespace=$NS", "--image=klipper-helm").WantExit(0)
	s.Patch("job", "helm-delete-theirs", "metadata: {labels: {helmcharts.helm.cattle.io/chart: theirs}, annotations: {"+
		owner+"gvk: Kind=HelmChart, "+owner+"name: theirs, "+owner+"namespace: $NS}}")
	s.Kubectl("patch", "configmap", "keelson-site", "--namespace=kube-system", "-p", `{"data": {"config.yaml": "instance: $NS"}}`).WantExit(0)
	s.Write(s.Dir+"/other/kept.yaml", cm("other", "1"))
	s.Keelson("sync", "--instance=other", "--manifests-dir=other").WantExit(0)
	daemon := s.Run("--instance=other", "--manifests-dir=other")
	s.Write(s.Dir+"/other/kept.yaml", cm("other", "2"))
	s.WaitField("configmap", "other", "{.data.k}", "2")
	s.Keelson("leave", "--instance=other").WantExit(2).WantOutput("Keelson is running on")
	daemon.Stop()
	// The CRD takes a number that the spec's type does not.
	s.Patch("helmchart", "app", "spec: {set: {size: 99999999999}}")
	s.WantNoWrites(func() {
		s.Keelson("leave", "--dry-run").WantExit(0).WantOutput("would delete the cluster-admin binding", "warning: HelmChart $NS/local").
			WantNoOutput("warning: HelmChart $NS/app")
	})

	shell(leave[0])
	s.Kubectl("get", "clusterrolebinding", "--output=name").WantExit(0).WantNoOutput("keelson")
	s.WantExists("job", "helm-delete-theirs")
	s.Keelson("status", "--instance=other").WantOutput("kept.yaml")
	s.Keelson("leave", "--instance=other").WantExit(0)
	s.Keelson("leave").WantExit(0).WantOutput("has nothing of")
	s.WantGone("deployment", "kube-system/keelson")
	s.WantGone("crd", "manifests.keelson.io")
	s.WantField("helmchart", "app", `{.metadata.finalizers[*]}{.metadata.annotations.helmcharts\.cattle\.io/managed-by}`, "example.com/other")
	s.WantField("helmchart", "app", harness.Condition("Ready", "status"), "")
	s.Helm3("status", "local").WantExit(0).WantOutput("STATUS: deployed")
	wantApplyMethod(releaseScene{Scene: s, t: t}, "app", "csa")
	s.WantField("configmap", "app", "{.data.k}", "edited")
	s.WantField("configmap", "plain", `{.metadata.labels.keelson\.io/instance}`, s.Instance)
	s.Patch("helmchart", "app", "metadata: {finalizers: []}")
	s.Delete("helmchart", "app")
	s.WaitGone("helmchart", "app")
	s.Helm3("status", "app").WantExit(0).WantOutput("STATUS: deployed")
	s.WantExists("configmap", "app")
	s.WantExists("configmap", "plain")
}
