package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.io/keelson/deploy/toolbox"
)

// marker is the file that shows a directory to be the demo's. A running demo
// holds a lock on it.
const marker = ".keelson-demo"

// workspace is the demo's directory. It holds all that would otherwise go in the
// user's own kubeconfig and Helm settings.
type workspace struct {
	dir  string
	lock *os.File
	vars []string // NAME=value
}

// openWorkspace takes dir and empties it of what a killed demo left. As it will
// be removed, a directory with anyone else's files is refused.
func openWorkspace(dir string) (*workspace, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	left := slices.DeleteFunc(slices.Clone(entries), func(e os.DirEntry) bool { return e.Name() == marker })
	if len(left) > 0 && len(left) == len(entries) {
		return nil, fmt.Errorf("%s holds files that are not the demo's; give -dir a new directory", dir)
	}
	w := &workspace{dir: dir}
	w.lock, err = os.OpenFile(w.path(marker), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(w.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another demo is running in %s (%w); stop it, or give -dir a new directory", dir, err), w.lock.Close())
	}
	for _, entry := range left {
		if err := os.RemoveAll(w.path(entry.Name())); err != nil {
			return nil, errors.Join(err, w.lock.Close())
		}
	}
	return w, nil
}

func (w *workspace) close() error { return errors.Join(os.RemoveAll(w.dir), w.lock.Close()) }

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

// populate writes the kubeconfig, the links to programs, the file that a shell
// sources, and the packed charts.
func (w *workspace) populate(ctx context.Context, opts options, kubeconfig string) error {
	keelson, errKeelson := filepath.Abs(opts.keelson)
	manifests, errManifests := filepath.Abs(opts.manifests)
	kubectl, errKubectl := toolbox.Path(ctx, toolbox.Kubectl)
	helm, errHelm := toolbox.Path(ctx, toolbox.Helm3)
	credentials, errCredentials := os.ReadFile(kubeconfig)
	if err := errors.Join(errKeelson, errManifests, errKubectl, errHelm, errCredentials); err != nil {
		return err
	}
	w.vars = []string{
		"KUBECONFIG=" + w.path("kubeconfig"),
		"KUBECACHEDIR=" + w.path("kube-cache"),
		"HELM_CONFIG_HOME=" + w.path("helm/config"),
		"HELM_CACHE_HOME=" + w.path("helm/cache"),
		"HELM_DATA_HOME=" + w.path("helm/data"),
		"HELM_REPOSITORY_CONFIG=" + w.path("helm/config/repositories.yaml"),
		"HELM_REPOSITORY_CACHE=" + w.path("helm/cache/repository"),
		"KEELSON_CONFIG=" + os.DevNull,
		"KEELSON_KUBECONFIG=" + w.path("kubeconfig"),
		"KEELSON_MANIFESTS_DIR=" + manifests,
		"KEELSON_STATIC_DIR=" + w.path("static"),
		"KEELSON_STATE_DIR=" + w.path("state"),
	}
	script := "export PATH=" + quote(w.path("bin")) + `:"$PATH"` + "\n"
	for _, assignment := range w.vars {
		name, value, _ := strings.Cut(assignment, "=")
		script += "export " + name + "=" + quote(value) + "\n"
	}
	if err := errors.Join(
		os.WriteFile(w.path("env"), []byte(script), 0o600),
		os.WriteFile(w.path("kubeconfig"), credentials, 0o600),
		os.Mkdir(w.path("bin"), 0o700),
		os.Symlink(keelson, w.path("bin/keelson")),
		os.Symlink(kubectl, w.path("bin/kubectl")),
		os.Symlink(helm, w.path("bin/helm")),
	); err != nil {
		return err
	}
	return w.packCharts(ctx, helm, opts.charts)
}

func (w *workspace) packCharts(ctx context.Context, helm, charts string) error {
	entries, err := os.ReadDir(charts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, helm, "package", "--destination", w.path("static/charts"), "--")
	for _, entry := range entries {
		if entry.IsDir() {
			cmd.Args = append(cmd.Args, filepath.Join(charts, entry.Name()))
		}
	}
	cmd.Env = w.environ()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("packing the charts in %s: %w\n%s", charts, err, output)
	}
	return nil
}

// environ is the user's environment with the demo's settings in place of any of
// their own for Keelson or Helm.
func (w *workspace) environ() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(assignment string) bool {
		return strings.HasPrefix(assignment, "KEELSON_") || strings.HasPrefix(assignment, "HELM_")
	})
	return append(inherited, w.vars...)
}
