// Command demo is `make fleet-demo`: it runs a git server and three throwaway
// clusters that follow it, says what to try, and cleans up when it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"keelson.io/keelson/deploy/child"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

// clusters are those that the repository's keelson.yaml lists.
var clusters = []string{"lab", "store-001", "store-002"}

type demo struct {
	keelson, files string
	// dir holds all that the demo makes.
	dir            string
	source, status *gitserver.Repo
}

func main() {
	var d demo
	flag.StringVar(&d.keelson, "keelson", "bin/keelson", "the program to run")
	flag.StringVar(&d.files, "repo", "examples/fleet/repo", "the files of the first commit")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := d.run(ctx)
	// Ctrl-C is how the demo is meant to end, at whatever step.
	failed := err != nil && ctx.Err() == nil
	stop()
	if failed {
		fmt.Fprintln(os.Stderr, "fleet demo:", err)
		os.Exit(1)
	}
}

func (d *demo) run(ctx context.Context) (err error) {
	d.keelson, err = filepath.Abs(d.keelson)
	if err != nil {
		return err
	}
	d.dir, err = os.MkdirTemp("", "keelson-fleet-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	server, err := gitserver.Start(gitserver.Options{Dir: d.dir})
	if err != nil {
		return err
	}
	defer server.Close()
	if err := d.makeRepos(server); err != nil {
		return err
	}

	fmt.Println("Starting three throwaway clusters. The first run fetches and builds their programs, which takes a few minutes.")
	ctx, cancel := context.WithCancelCause(ctx)
	var sites sync.WaitGroup
	defer sites.Wait()
	defer cancel(nil)
	if err := d.populate(ctx); err != nil {
		return err
	}
	started := make(chan struct{}, len(clusters))
	for _, name := range clusters {
		sites.Go(func() { cancel(d.runCluster(ctx, name, started)) })
	}
	for range clusters {
		select {
		case <-started:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	fmt.Printf(tour, quote(d.path("env")))
	<-ctx.Done()
	fmt.Println("\nRemoving the clusters.")
	return context.Cause(ctx)
}

func (d *demo) path(names ...string) string { return filepath.Join(d.dir, filepath.Join(names...)) }

func (d *demo) makeRepos(server *gitserver.Server) (err error) {
	d.source, err = server.NewRepo("fleet")
	if err != nil {
		return err
	}
	d.status, err = server.NewRepo("status")
	if err != nil {
		return err
	}
	if err := os.CopyFS(d.source.Work, os.DirFS(d.files)); err != nil {
		return err
	}
	if _, err := d.source.Commit("Release one", nil); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"config", "user.name", "Keelson"}, {"config", "user.email", "keelson@localhost"},
		{"config", "commit.gpgSign", "false"}, {"branch", "--set-upstream-to", "origin/main"},
	} {
		if _, err := d.source.Git(args...); err != nil {
			return err
		}
	}
	return nil
}

// populate writes the file that a shell sources, and links to programs.
func (d *demo) populate(ctx context.Context) error {
	kubectl, err := toolbox.Path(ctx, toolbox.Kubectl)
	if err != nil {
		return err
	}
	script := "export PATH=" + quote(d.path("bin")) + `:"$PATH" KUBECACHEDIR=` + quote(d.path("kube-cache")) +
		"\nexport KEELSON_GIT_URL=" + d.source.URL + " KEELSON_GIT_STATUS_URL=" + d.status.URL + "\ncd " + quote(d.source.Work) + "\n"
	return errors.Join(
		os.WriteFile(d.path("env"), []byte(script), 0o600),
		os.Mkdir(d.path("bin"), 0o700),
		os.Symlink(d.keelson, d.path("bin", "keelson")),
		os.Symlink(kubectl, d.path("bin", "kubectl")),
	)
}

// runCluster runs one cluster and its Keelson, until ctx ends or Keelson does.
func (d *demo) runCluster(ctx context.Context, name string, started chan<- struct{}) (err error) {
	cluster, err := throwaway.Start(ctx, throwaway.Options{Bare: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := os.Symlink(cluster.Kubeconfig, d.path(name+".kubeconfig")); err != nil {
		return err
	}
	cmd := exec.Command(d.keelson, "run", "--kubeconfig", cluster.Kubeconfig, "--state-dir", d.path("state", name), "--cluster-name", name,
		"--git-url", d.source.URL, "--git-status-url", d.status.URL, "--git-interval", "1s")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KEELSON_") })
	cmd.Stderr = &labelled{name: name}
	// In a group of its own it gets one signal from us, and no second one from the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	daemon, err := child.Start(cmd)
	if err != nil {
		return fmt.Errorf("%w; `make build` writes bin/keelson", err)
	}
	started <- struct{}{}
	select {
	case <-daemon.Done():
		return fmt.Errorf("the keelson of %s ended (%s); its log is above", name, cmd.ProcessState)
	case <-ctx.Done():
		return daemon.Stop()
	}
}
