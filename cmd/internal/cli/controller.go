package cli

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/memory"
	"keelson.io/keelson/deploy/crds"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/source/dir"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
)

// mode is the command for which a controller is set up.
type mode int

const (
	modeRun mode = iota
	modeSync
	// modeDiff writes nothing, anywhere.
	modeDiff
)

// controller is an engine with its sources, its servers and the tasks that run alongside.
type controller struct {
	app     *app
	mode    mode
	client  *kube.Client
	store   *chart.Store
	sources sources
	// chartServer is nil unless charts are served.
	chartServer *server.Server
	engine      *engine.Engine

	// tasks run alongside the engine, and return when their context ends.
	tasks []func(context.Context)
	// onLead are called as each term as the leader begins.
	onLead []func(term context.Context)
	// closers release the ports and connections.
	closers []func()
}

// newStore makes the chart store. With no client, Service names are left to DNS.
func (a *app) newStore(client *kube.Client) *chart.Store {
	options := chart.Options{StaticDir: a.StaticDir, CacheDir: filepath.Join(a.StateDir, "charts")}
	if client != nil {
		options.ClusterCA = client.CA
		options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return engine.DialService(ctx, client, network, address)
		}
	}
	return chart.NewStore(options)
}

// childBudget is one for the whole process, as charts and kustomizations each have a pool.
var childBudget = sync.OnceValue(func() *render.Budget { return render.NewBudget(memory.ForChildren()) })

func (a *app) renderOptions() render.Options {
	return render.Options{Timeout: a.RenderTimeout, Budget: childBudget()}
}

// renderOptionsBesideCluster leaves half of the cores to applying, which takes longer than
// rendering. More renderers would add their memory and end no sooner.
func (a *app) renderOptionsBesideCluster() render.Options {
	options := a.renderOptions()
	options.Cores = max(runtime.GOMAXPROCS(0)/2, 1)
	return options
}

// newController contacts neither the cluster nor a remote. The caller must close the controller.
func (a *app) newController(client *kube.Client, mode mode) (*controller, error) {
	memory.TuneCollector()
	c := &controller{app: a, mode: mode, client: client, store: a.newStore(client)}
	if err := c.setUp(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// setUp makes what the engine needs, then the engine, and then what needs the engine.
func (c *controller) setUp() (err error) {
	c.app.builds = builds{wait: c.buildWait(), advise: c.mode == modeDiff}
	c.sources, err = c.app.openCached(c.store, c.mode != modeDiff)
	if err != nil {
		return err
	}
	if err := c.gateSources(); err != nil {
		return err
	}
	if err := c.openChartServer(); err != nil {
		return err
	}
	jobs, err := c.app.jobOptions(c.chartServer)
	if err != nil {
		return err
	}

	c.engine = engine.New(c.engineOptions(jobs))

	c.serveCharts()
	if err := c.connectGates(); err != nil {
		return err
	}
	if c.mode != modeRun {
		return nil
	}
	c.addTask(func(ctx context.Context) { memory.ReleaseWhenIdle(ctx, c.engine.Changes()) })
	if c.app.StaticDir != "" {
		c.addTask(func(ctx context.Context) { dir.Notify(ctx, c.app.StaticDir, c.engine.ChartsChanged) })
	}
	return c.setUpMonitoring()
}

// engineOptions serves run, sync and diff alike, so that no setting reaches only some of them.
func (c *controller) engineOptions(jobs engine.JobOptions) engine.Options {
	a := c.app
	options := engine.Options{
		Client:            c.client,
		Store:             c.store,
		CRDs:              crds.Files,
		Log:               a.logs.Logger,
		Instance:          a.Instance,
		Server:            a.ServerName,
		Version:           a.version,
		Namespace:         a.Namespace,
		LeaderElect:       a.LeaderElect,
		LeaseDuration:     a.LeaseDuration,
		Drift:             api.DriftMode(a.Drift),
		AllowDeletion:     a.AllowDeletion,
		KeepDeleted:       a.KeepDeleted,
		ClaimCharts:       a.ClaimCharts,
		TrustedNamespaces: a.trustedNamespaces(),
		Render:            a.renderOptionsBesideCluster(),
		Jobs:              jobs,
		ReadyWithin:       a.ReadyWithin,
		RollbackOnFailure: a.RollbackOnFailure,
		APIVersions:       a.apiVersions,
	}
	for _, s := range c.sources {
		options.Sources = append(options.Sources, s.Source)
	}
	// With OnLead, the engine reads its sources again in each term, so it is set only if needed.
	followsGit := slices.ContainsFunc(c.sources, func(s *source) bool { return s.repo != nil })
	if c.mode == modeRun && (followsGit || a.NotifyURLFile != "") {
		options.OnLead = c.beginTerm
	}
	return options
}

// trustedNamespaces is nil if every namespace is trusted.
func (a *app) trustedNamespaces() []string {
	if !a.RequireAccount {
		return nil
	}
	return append([]string{}, a.TrustedNamespaces...)
}

func (c *controller) beginTerm(term context.Context) {
	for _, begin := range c.onLead {
		begin(term)
	}
}

// openChartServer binds --listen: always for run, and for sync only if Jobs may need charts.
func (c *controller) openChartServer() (err error) {
	a := c.app
	forJobs := c.mode == modeSync && a.JobImage != ""
	if a.Listen == "" || c.mode != modeRun && !forJobs {
		return nil
	}
	c.chartServer, err = server.New(server.Options{
		Listen:    a.Listen,
		StateDir:  a.StateDir,
		CertFile:  a.TLSCertFile,
		KeyFile:   a.TLSKeyFile,
		TokenFile: a.TokenFile,
		Anonymous: a.ServeAnonymous,
		Hosts:     a.TLSNames,
		Store:     c.store,
		Log:       a.logs.Logger,
	})
	if err != nil && forJobs {
		return fmt.Errorf("serve charts to Jobs: %w", err)
	}
	if err != nil {
		return err
	}
	c.closers = append(c.closers, func() { _ = c.chartServer.Close() })
	return nil
}

func (c *controller) serveCharts() {
	if c.chartServer == nil {
		return
	}
	c.addTask(func(ctx context.Context) {
		if err := c.chartServer.Serve(ctx); err != nil {
			c.app.logs.Error().Msg("the chart server has stopped: " + err.Error())
		}
	})
	if c.app.LeaderElect {
		c.addTask(func(ctx context.Context) { c.engine.ShareAuthority(ctx, c.chartServer) })
	}
}

func (c *controller) addTask(task func(context.Context)) { c.tasks = append(c.tasks, task) }

// runWithTasks runs the tasks for as long as work does.
func (c *controller) runWithTasks(ctx context.Context, work func()) {
	// The tasks outlast the signal to stop, as the work winds down with their help.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, task := range c.tasks {
		running.Go(func() { task(ctx) })
	}
	work()
	stop()
	running.Wait()
}

func (c *controller) close() {
	for _, release := range slices.Backward(c.closers) {
		release()
	}
	c.sources.close()
}
