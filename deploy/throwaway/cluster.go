// Package throwaway runs a real Kubernetes control plane on loopback, for the
// demo and for tests. It needs neither root nor Docker.
//
// The one node is simulated and no container runs. A pod whose restart policy is
// Always turns Ready; any other, such as a Job's, succeeds at once. The pod
// label throwaway.keelson.io/behave changes that:
//
//   - fail makes the containers exit with status 1. The pod fails, or stays in
//     CrashLoopBackOff if its restart policy is Always.
//   - hang leaves the pod Running for ever.
//   - manual leaves the pod Pending, for a test to write its status. The pods of
//     Keelson's own Jobs, labelled helmcharts.helm.cattle.io/chart, are all left so.
//
// Whatever its label, a deleted pod goes at once. Claims bind: in the default
// class "local-path" once a pod uses them, and in the class "immediate" at once.
package throwaway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.io/keelson/deploy/toolbox"
)

// AttachVariable names the environment variable that holds the directory of a
// running cluster for StartOrAttach.
const AttachVariable = "KEELSON_TEST_CLUSTER"

// startTimeout is generous because tests share small machines.
const startTimeout = 5 * time.Minute

// Options says what to start. The zero value is a full cluster on a free port.
type Options struct {
	// Bare starts only etcd and the API server. Nothing then collects garbage,
	// finishes deleting a namespace, or makes and runs pods.
	Bare bool
	// Port is the API server's port on 127.0.0.1.
	Port int
}

// Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	// Dir holds the cluster's data, credentials and logs, until it stops.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Config is the same administrator, with no client-side rate limit.
	Config *rest.Config

	authority *authority
	audit     auditLog

	mu    sync.Mutex
	group *processGroup // nil when attached or stopped
	port  int
}

// Start starts a cluster and waits until it is ready. The context bounds only
// that. The cluster lasts until Stop, or until this process ends in any way.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	tools := []toolbox.Tool{toolbox.Etcd, toolbox.APIServer}
	if !opts.Bare {
		tools = append(tools, toolbox.ControllerManager, toolbox.Scheduler, toolbox.Kwok)
	}
	for _, tool := range tools {
		if _, err := toolbox.Path(ctx, tool); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "keelson-cluster-")
	if err != nil {
		return nil, err
	}
	group, err := newProcessGroup(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &Cluster{Dir: dir, group: group, port: opts.Port}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := c.boot(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the throwaway cluster: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context, opts Options) (err error) {
	if c.port == 0 {
		c.port, err = FreePort()
	} else {
		err = checkFree(c.port)
	}
	if err != nil {
		return err
	}
	if err := c.writeCredentials(); err != nil {
		return err
	}
	if err := c.load(); err != nil {
		return err
	}
	if err := c.startControlPlane(ctx); err != nil || opts.Bare {
		return err
	}
	return c.startNode(ctx)
}

// load reads what a client needs from the cluster's directory.
func (c *Cluster) load() (err error) {
	c.Kubeconfig = c.file(kubeconfigFile)
	c.Config, err = loadConfig(c.Kubeconfig)
	if err != nil {
		return err
	}
	c.authority, err = loadAuthority(c.file(caCertFile), c.file(caKeyFile))
	return err
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

// StartOrAttach joins the running cluster whose directory is in
// $KEELSON_TEST_CLUSTER, and starts one where that is not set. A joined cluster
// is shared: Stop leaves it running, and the methods that disturb it fail.
func StartOrAttach(ctx context.Context, opts Options) (*Cluster, error) {
	dir := os.Getenv(AttachVariable)
	if dir == "" {
		return Start(ctx, opts)
	}
	c := &Cluster{Dir: dir}
	err := c.load()
	if err == nil {
		_, err = c.get(ctx, "/readyz")
	}
	if err != nil {
		return nil, fmt.Errorf("no cluster is running in %s=%s: %w; unset it, or start one with `make cluster`", AttachVariable, dir, err)
	}
	return c, nil
}

// Stop ends the cluster and removes its directory. Calling it again is harmless.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.group == nil {
		return nil
	}
	group := c.group
	c.group = nil
	return group.close()
}

// StopAPIServer kills the API server. What the cluster holds is kept.
func (c *Cluster) StopAPIServer() error {
	return c.disturb(func() error { return c.group.kill(toolbox.APIServer) })
}

// RestartAPIServer kills the API server if it is running, starts it again at the
// same address, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.disturb(func() error {
		if err := c.group.kill(toolbox.APIServer); err != nil {
			return err
		}
		return c.startAPIServer(ctx)
	})
}

// PauseEtcd freezes the datastore, so that writes hang until ResumeEtcd.
func (c *Cluster) PauseEtcd() error {
	return c.disturb(func() error { return c.group.signal(toolbox.Etcd, syscall.SIGSTOP) })
}

// ResumeEtcd undoes PauseEtcd.
func (c *Cluster) ResumeEtcd() error {
	return c.disturb(func() error { return c.group.signal(toolbox.Etcd, syscall.SIGCONT) })
}

// SnapshotEtcd copies what the cluster holds to an empty folder.
func (c *Cluster) SnapshotEtcd(dir string) error {
	if err := c.PauseEtcd(); err != nil {
		return err
	}
	return errors.Join(os.CopyFS(dir, os.DirFS(c.file("etcd"))), c.ResumeEtcd())
}

// RestoreEtcd starts etcd and the API server again from a snapshot, and waits until they
// are ready. From an empty folder, the cluster is made anew with the same credentials.
func (c *Cluster) RestoreEtcd(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.disturb(func() error {
		if err := errors.Join(
			c.group.kill(toolbox.APIServer), c.group.kill(toolbox.Etcd),
			os.RemoveAll(c.file("etcd")), os.RemoveAll(c.file("etcd-client:0")), os.RemoveAll(c.file("etcd-peer:0")),
			os.CopyFS(c.file("etcd"), os.DirFS(dir)),
		); err != nil {
			return err
		}
		return c.startControlPlane(ctx)
	})
}

func (c *Cluster) disturb(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.group == nil {
		return errors.New("this cluster is shared or has stopped; start one of your own to disturb it")
	}
	return do()
}

func (c *Cluster) file(name string) string { return filepath.Join(c.Dir, name) }
