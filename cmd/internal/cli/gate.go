package cli

import (
	"context"
	"fmt"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/fleet"
)

func init() { fittings = append(fittings, fitGates) }

// fitGates puts each repository behind its waves and windows.
func fitGates(r *rig) error {
	for _, s := range r.sources {
		if s.repo == nil {
			continue
		}
		fit := r.fitGate
		if r.purpose == forRun {
			fit = r.fitSeat
		}
		if err := fit(s); err != nil {
			return fmt.Errorf("source %s: %w", s.Name, err)
		}
	}
	return nil
}

// statusAuth never holds the source's token, which may be for another host.
func statusAuth(g config.Git) git.Auth {
	auth := gitAuth(g)
	auth.TokenFile, auth.SSHKeyFile = g.StatusTokenFile, g.StatusSSHKeyFile
	return auth
}

func (r *rig) gateOptions(s *source) fleet.Options {
	g := s.config.Git
	key := kube.Key{Namespace: r.Namespace, Name: api.RecordName(r.Instance, r.Instance+"-rollout-"+s.Name, s.Name)}
	return fleet.Options{StatusURL: g.StatusURL, StatusAuth: statusAuth(g), Heartbeat: g.Heartbeat,
		Memory:  fleet.ConfigMap{Client: r.client, Key: key, ReadOnly: r.purpose == forPreview},
		InForce: func() string { return r.engine.Recorded(s.Source) },
		Log:     r.logs.With().Str("source", s.Name).Logger()}
}

// onePass is a gate that stays with its first decision.
type onePass struct{ *fleet.Gate }

func (onePass) Watch(context.Context, func()) {}

func (r *rig) fitGate(s *source) error {
	gate, err := fleet.NewGate(s.repo, r.gateOptions(s))
	if err != nil {
		return err
	}
	s.Source.Source = onePass{gate}
	r.closers = append(r.closers, gate.Close)
	if r.purpose == forSync {
		r.afterSync = append(r.afterSync, func(ctx context.Context) error {
			health, _ := sourceInCluster{r, s.Name}.Health()
			gate.Report(health)
			if err := gate.Flush(ctx); err != nil {
				return fmt.Errorf("source %s: %w", s.Name, err)
			}
			return nil
		})
	}
	return nil
}

func (r *rig) fitSeat(s *source) error {
	seat, err := fleet.NewLeaderSource(s.repo, r.gateOptions(s))
	if err != nil {
		return err
	}
	s.Source.Source = seat
	r.onLead = append(r.onLead, func(term context.Context) {
		r.engine.Withdraw(s.Name)
		seat.Lead(term)
	})
	r.tasks = append(r.tasks, func(ctx context.Context) {
		select {
		case <-r.engine.Started():
			seat.Run(ctx, sourceInCluster{r, s.Name})
		case <-ctx.Done():
		}
	})
	if secret := s.config.Git.WebhookSecretFile; secret != "" {
		if r.Listen == "" {
			return fmt.Errorf("a webhook needs an address; set --listen, and have the git host call /webhooks/%s there", s.Name)
		}
		r.server.Handle("/webhooks/"+s.Name, s.repo.Webhook(secret))
	}
	return nil
}

// sourceInCluster is the engine as one source's gate sees it.
type sourceInCluster struct {
	rig  *rig
	name string
}

func (c sourceInCluster) Changes() <-chan struct{} { return c.rig.engine.Changes() }

func (c sourceInCluster) Health() (health fleet.Health, busy bool) {
	h := c.rig.engine.Health(c.name)
	return fleet.Health{Revision: h.Revision, Settled: h.Settled, Healthy: h.Healthy, FirstError: h.FirstError}, h.Busy
}
