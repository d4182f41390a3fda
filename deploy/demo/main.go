// Command demo is `make demo`: it runs Keelson over the examples on a throwaway
// cluster, says what to try, and cleans up when it is interrupted.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"keelson.io/keelson/deploy/child"
	"keelson.io/keelson/deploy/throwaway"
)

type options struct {
	keelson, manifests, charts, dir string
	port                            int
}

func main() {
	var opts options
	flag.StringVar(&opts.keelson, "keelson", "bin/keelson", "the program to run")
	flag.StringVar(&opts.manifests, "manifests", "examples/manifests", "the manifests directory")
	flag.StringVar(&opts.charts, "charts", "examples/charts", "a directory of charts to pack and serve")
	flag.StringVar(&opts.dir, "dir", ".demo", "where to keep the demo's files while it runs")
	flag.IntVar(&opts.port, "port", 0, "the chart server's port on 127.0.0.1 (default: a free one)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, opts)
	// Ctrl-C is how the demo is meant to end, at whatever step.
	failed := err != nil && ctx.Err() == nil
	stop()
	if failed {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) (err error) {
	if opts.port == 0 {
		opts.port, err = throwaway.FreePort()
		if err != nil {
			return err
		}
	}
	address := "127.0.0.1:" + strconv.Itoa(opts.port)
	work, err := openWorkspace(opts.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.close()) }()

	fmt.Println("Starting a throwaway cluster. The first run fetches and builds its programs, which takes a few minutes.")
	cluster, err := throwaway.Start(ctx, throwaway.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := work.populate(ctx, opts, cluster.Kubeconfig); err != nil {
		return err
	}

	cmd := exec.Command(opts.keelson, "run", "--kubeconfig", work.path("kubeconfig"), "--manifests-dir", opts.manifests,
		"--static-dir", work.path("static"), "--state-dir", work.path("state"), "--listen", address)
	cmd.Env = work.environ()
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// In a group of its own it gets one signal from us, and no second one from the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	daemon, err := child.Start(cmd)
	if err != nil {
		return fmt.Errorf("%w; `make build` writes bin/keelson", err)
	}
	defer func() { err = errors.Join(err, daemon.Stop()) }()

	poll := time.NewTicker(time.Second)
	defer poll.Stop()
	// The tour comes after the first sync, so that its commands have something to
	// show, unless an edited example keeps that from ending well.
	late := time.Now().Add(20 * time.Second)
	for {
		select {
		case <-ctx.Done():
			fmt.Println("\nRemoving the cluster.")
			return nil
		case <-daemon.Done():
			return fmt.Errorf("keelson ended (%s); its log is above", cmd.ProcessState)
		case <-poll.C:
			if serving(work, address) && (time.Now().After(late) || healthy(ctx, opts, work)) {
				poll.Stop()
				fmt.Print(tour(opts, work, address))
			}
		}
	}
}

func healthy(ctx context.Context, opts options, work *workspace) bool {
	status := exec.CommandContext(ctx, opts.keelson, "status", "--timeout=10s")
	status.Env = work.environ()
	return status.Run() == nil
}

func serving(work *workspace, address string) bool {
	ca, err := os.ReadFile(work.path("state/tls/ca.crt"))
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(ca) {
		return false
	}
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: time.Second}, "tcp", address, &tls.Config{RootCAs: roots})
	return err == nil && conn.Close() == nil
}
