package throwaway

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"net/http"
	"os"
	"strings"

	"keelson.io/keelson/deploy/toolbox"
)

//go:embed node/*.yaml
var nodeFiles embed.FS

// controllers are those that charts and manifests can tell are missing. Without
// node-lifecycle-controller the node needs no heartbeat. These are the short names,
// which every version of Kubernetes takes.
var controllers = []string{
	"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "endpointslice", "garbagecollector", "job",
	"namespace", "persistentvolume-binder", "pv-protection", "pvc-protection", "replicaset", "replicationcontroller",
	"resourcequota", "root-ca-cert-publisher", "serviceaccount", "serviceaccount-token", "statefulset", "ttl-after-finished",
}

// startNode adds all that a bare control plane lacks, and proves it with a pod.
func (c *Cluster) startNode(ctx context.Context) error {
	stages, err := nodeFiles.ReadFile("node/stages.yaml")
	if err != nil {
		return err
	}
	const classes, pods = "/apis/storage.k8s.io/v1/storageclasses", "/api/v1/namespaces/kube-system/pods"
	client := []string{
		"--kubeconfig=" + kubeconfigFile, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	if err := errors.Join(
		os.WriteFile(c.file("stages.yaml"), stages, 0o600),
		c.create(ctx, "/api/v1/nodes", "node.yaml"),
		c.create(ctx, classes, "class-local-path.yaml"),
		c.create(ctx, classes, "class-immediate.yaml"),
		c.group.start(ctx, toolbox.ControllerManager, append([]string{
			"--controllers=" + strings.Join(controllers, ","),
			"--service-account-private-key-file=" + accountKeyFile, "--root-ca-file=" + caCertFile,
		}, client...)...),
		c.group.start(ctx, toolbox.Scheduler, client...),
		c.group.start(ctx, toolbox.Kwok, "--kubeconfig="+c.Kubeconfig, "--config="+c.file("stages.yaml"),
			"--manage-all-nodes", "--cidr=127.42.0.1/16", "--node-ip=127.0.0.1"),
	); err != nil {
		return err
	}
	if err := c.waitForPaths(ctx, "/api/v1/namespaces/default/serviceaccounts/default",
		"/api/v1/namespaces/kube-system/serviceaccounts/default"); err != nil {
		return err
	}
	if err := c.create(ctx, pods, "probe.yaml"); err != nil {
		return err
	}
	if err := c.waitFor(ctx, "the node to run a pod", func() error {
		pod, err := c.get(ctx, pods+"/probe")
		if err == nil && !bytes.Contains(pod, []byte(`"Succeeded"`)) {
			return errors.New("it is still pending")
		}
		return err
	}); err != nil {
		return err
	}
	_, err = c.request(ctx, http.MethodDelete, pods+"/probe", nil)
	return err
}

func (c *Cluster) create(ctx context.Context, collection, file string) error {
	object, err := nodeFiles.ReadFile("node/" + file)
	if err != nil {
		return err
	}
	_, err = c.request(ctx, http.MethodPost, collection, object)
	return err
}
