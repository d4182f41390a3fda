package cli

import (
	"context"
	"errors"
	"fmt"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/fleet"
	"keelson.io/keelson/sync/status"
)

// gateSources puts each repository behind its waves and windows.
func (c *controller) gateSources() error {
	for _, s := range c.sources {
		if s.repo == nil {
			continue
		}
		if err := c.gateSource(s); err != nil {
			return fmt.Errorf("source %s: %w", s.Name, err)
		}
	}
	return nil
}

func (c *controller) gateSource(s *source) (err error) {
	if c.mode == modeRun {
		s.leader, err = fleet.NewLeaderSource(s.repo, c.gateOptions(s))
		s.Source.Source = s.leader
		return err
	}
	s.gate, err = fleet.NewGate(s.repo, c.gateOptions(s))
	if err != nil {
		return err
	}
	s.Source.Source = unwatchedGate{s.gate}
	c.closers = append(c.closers, s.gate.Close)
	return nil
}

func (c *controller) gateOptions(s *source) fleet.Options {
	a, g := c.app, s.config.Git
	key := kube.Key{Namespace: a.Namespace, Name: api.RolloutName(a.Instance, s.Name)}
	return fleet.Options{
		StatusURL:  g.StatusURL,
		StatusAuth: statusAuth(g),
		Heartbeat:  g.Heartbeat,
		Memory:     fleet.ConfigMap{Client: c.client, Key: key, ReadOnly: c.mode == modeDiff},
		Log:        a.logs.With().Str("source", s.Name).Logger(),
	}
}

// statusAuth never holds the source's token, which may be for another host.
func statusAuth(g config.Git) git.Auth {
	auth := gitAuth(g)
	auth.TokenFile, auth.SSHKeyFile = g.StatusTokenFile, g.StatusSSHKeyFile
	return auth
}

// unwatchedGate stays with its first decision, for sync and diff.
type unwatchedGate struct{ *fleet.Gate }

func (unwatchedGate) Watch(context.Context, func()) {}

// connectGates lets each gate ask the engine what the cluster runs, and how that fares.
func (c *controller) connectGates() error {
	for _, s := range c.sources {
		inCluster := c.inCluster(s)
		switch {
		case s.gate != nil:
			s.gate.SetInForce(inCluster.commit)
		case s.leader != nil:
			s.leader.SetInForce(inCluster.commit)
			c.runLeaderSource(s, inCluster)
			if err := c.serveWebhook(s); err != nil {
				return fmt.Errorf("source %s: %w", s.Name, err)
			}
		}
	}
	return nil
}

func (c *controller) runLeaderSource(s *source, inCluster sourceInCluster) {
	c.onLead = append(c.onLead, func(term context.Context) {
		c.engine.Withdraw(s.Name)
		s.leader.Lead(term)
	})
	c.addTask(func(ctx context.Context) {
		select {
		case <-c.engine.Started():
			s.leader.Run(ctx, inCluster)
		case <-ctx.Done():
		}
	})
}

func (c *controller) serveWebhook(s *source) error {
	secretFile := s.config.Git.WebhookSecretFile
	if secretFile == "" {
		return nil
	}
	if c.chartServer == nil {
		return fmt.Errorf("a webhook needs an address; set --listen, and have the git host call /webhooks/%s there", s.Name)
	}
	c.chartServer.Handle("/webhooks/"+s.Name, s.repo.Webhook(secretFile))
	return nil
}

// reportToFleets saves and pushes how a sync ended, and returns what went wrong with that.
func (c *controller) reportToFleets(ctx context.Context) (problems []string) {
	for _, s := range c.sources {
		if s.gate == nil {
			continue
		}
		health, _ := c.inCluster(s).Health()
		s.gate.Report(health)
		if err := s.gate.Flush(ctx); err != nil {
			problems = append(problems, fmt.Sprintf("source %s: %v", s.Name, err))
		}
	}
	return problems
}

// reportWaiting tells the fleets of a sync that could not start for want of a first commit.
func (c *controller) reportWaiting(ctx context.Context) (err error) {
	for _, s := range c.sources {
		if s.gate != nil && s.gate.AwaitsFirstCommit() {
			err = errors.Join(err, s.gate.Flush(ctx))
		}
	}
	return err
}

// sourceInCluster is the engine as one source's gate sees it.
type sourceInCluster struct {
	engine *engine.Engine
	source engine.Source
	// reports says that the source has a status repository.
	reports bool
}

func (c *controller) inCluster(s *source) sourceInCluster {
	return sourceInCluster{engine: c.engine, source: s.Source, reports: s.config.Git.StatusURL != ""}
}

func (s sourceInCluster) commit() string { return s.engine.Recorded(s.source) }

func (s sourceInCluster) Changes() <-chan struct{} { return s.engine.Changes() }

func (s sourceInCluster) Health() (health fleet.Health, busy bool) {
	h := s.engine.Health(s.source.Name)
	health = fleet.Health{Revision: h.Revision, Settled: h.Settled, Healthy: h.Healthy, FirstError: h.FirstError,
		Intervened: h.Intervened, Unchecked: h.Unchecked}
	// Records change fast while work is under way, and each change of the detail costs a push.
	if s.reports && !h.Busy && h.Revision != "" {
		health.Detail = fleet.NewDetail(status.Facts{View: s.engine.SourceView(s.source.Name)}.Report())
	}
	return health, h.Busy
}
