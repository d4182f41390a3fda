package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/logging"
	"keelson.io/keelson/cmd/internal/notify"
	"keelson.io/keelson/cmd/internal/systemd"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/sync/engine"
)

// stopTimeout ends before systemd's and the kubelet's 30 seconds do.
const stopTimeout = 20 * time.Second

var errStuck = fmt.Errorf("work was still under way after %s, and is left for the next start", stopTimeout)

func runCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Keep the cluster equal to the sources, until stopped",
		Long: "Keep the cluster equal to the sources, until stopped. " +
			"It waits for a kubeconfig or an API server that is not there yet.\n\n" +
			"SIGHUP reloads the settings, and keeps the old ones if the new are bad. SIGTERM stops it within 20 seconds.\n\n" +
			"Exit status: 0 it was stopped, 2 it could not start.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context()) },
	}
}

// runningController is a controller at work under one set of settings.
type runningController struct {
	app     *app
	engine  *engine.Engine
	cancel  context.CancelFunc
	changes <-chan struct{}
	// done has the engine's result, once the controller is closed.
	done chan error
}

// daemon is the process. Each reload replaces its controller.
type daemon struct {
	manager systemd.Manager
	current *runningController
	// refusal is why the last reload changed nothing, if it didn't.
	refusal error
}

func (a *app) run(ctx context.Context) (err error) {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	d := &daemon{manager: systemd.Find()}
	d.current, err = a.startController(ctx)
	if err != nil {
		return err
	}
	for {
		// Ready doesn't wait for the cluster, as the boot would wait too.
		d.manager.Ready()
		watching, stopWatching := context.WithCancel(ctx)
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			supervise(watching, d.manager, d.current.engine, d.current.changes, d.refusal)
		}()
		reload := false
		select {
		case <-hangup:
			reload = true
		case <-ctx.Done():
		case err := <-d.current.done:
			d.current.done <- err
		}
		stopWatching()
		<-watched
		if !reload {
			return d.stop()
		}
		d.manager.Reloading()
		if err := d.reload(ctx); err != nil {
			return err
		}
	}
}

func (d *daemon) stop() error {
	d.manager.Stopping()
	err := d.current.stop()
	if errors.Is(err, errStuck) {
		// Intent is recorded before each write, so this is as safe as a crash.
		d.current.app.logs.Warn().Msg(err.Error())
		return nil
	}
	return err
}

// reload returns an error only if no controller is left running.
func (d *daemon) reload(ctx context.Context) error {
	old := d.current.app
	next, refusal := old.reread()
	if refusal == nil {
		// Ports and caches can be held by one controller at a time.
		err := d.current.stop()
		if err != nil {
			return err
		}
		d.current, refusal = next.startController(ctx)
		if refusal != nil {
			d.current, err = old.startController(ctx)
		}
		if err != nil {
			return errors.Join(refusal, err)
		}
	}
	d.refusal = refusal
	if refusal == nil {
		old.logs.Info().Msg("the settings were reloaded")
		return nil
	}
	for line := range strings.Lines(refusal.Error()) {
		old.logs.Error().Msg("the old settings stay in force: " + strings.TrimSpace(line))
	}
	return nil
}

// reread loads the settings as a new process would, and tries all that can be
// tried while the old controller runs.
func (a *app) reread() (*app, error) {
	next := &app{version: a.version, args: a.args, logs: a.logs, out: a.out, errOut: a.errOut}
	cmd, flags, err := next.root().Find(a.args)
	if err != nil {
		return nil, err
	}
	if err := cmd.ParseFlags(flags); err != nil {
		return nil, err
	}
	if err := next.Load(next.flags); err != nil {
		return nil, err
	}
	if err := next.CheckNewPaths(&a.Settings); err != nil {
		return nil, err
	}
	if !next.KeepCluster(&a.Settings) {
		if _, err := kube.New(next.Cluster); err != nil {
			return nil, err
		}
	}
	if err := next.checkSecretFiles(); err != nil {
		return nil, err
	}
	sources, err := next.openSources(next.newStore(nil))
	sources.close()
	return next, err
}

// checkSecretFiles reads the files that a running controller can do without but a new
// one can't. With one of them damaged, the old settings would not start again either.
func (a *app) checkSecretFiles() error {
	if a.NotifyURLFile != "" {
		if _, err := notify.New(notify.Options{URLFile: a.NotifyURLFile}); err != nil {
			return err
		}
	}
	if a.Listen == "" || a.TLSCertFile == "" && a.TokenFile == "" {
		return nil
	}
	// The probe never serves, and with no state directory it writes nothing.
	probe, err := server.New(server.Options{Listen: "127.0.0.1:0", CertFile: a.TLSCertFile, KeyFile: a.TLSKeyFile,
		TokenFile: a.TokenFile, Store: a.newStore(nil), Log: zerolog.Nop()})
	if err != nil {
		return err
	}
	return probe.Close()
}

func (a *app) startController(ctx context.Context) (*runningController, error) {
	c, err := a.newController(kube.Deferred(a.loader()), modeRun)
	if err != nil {
		return nil, err
	}
	logging.SetDebug(a.Debug)
	a.logSources(c.sources)
	ctx, cancel := context.WithCancel(ctx)
	running := &runningController{app: a, engine: c.engine, cancel: cancel, changes: c.engine.Changes(), done: make(chan error, 1)}
	go func() {
		var err error
		c.runWithTasks(ctx, func() { err = c.engine.Run(ctx) })
		c.close()
		running.done <- err
	}()
	return running, nil
}

func (a *app) logSources(all sources) {
	var places []string
	for _, s := range all {
		places = append(places, s.Location)
	}
	line := a.logs.Debug().Str("version", a.version)
	if len(a.Files) > 0 {
		line = line.Str("config", strings.Join(a.Files, ","))
	}
	if len(places) == 0 {
		line.Msg("following only the HelmCharts in the cluster, as neither manifests-dir nor git-url is set")
		return
	}
	line.Msg("following " + strings.Join(places, ", "))
}

func (r *runningController) stop() error {
	r.cancel()
	select {
	case err := <-r.done:
		return err
	case <-time.After(stopTimeout):
		return errStuck
	}
}
