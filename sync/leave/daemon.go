package leave

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/peer"
)

var deployments = kube.Resource{Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments", Namespaced: true}

var errRunning = errors.New("stop it first, as with systemctl disable --now keelson, since it would put itself back")

// deployments finds the instance's daemons in the cluster by the account that Keelson's chart makes for each.
// That is the last of the chart's objects to be deleted.
func (r *removal) deployments(ctx context.Context) ([]kube.Key, error) {
	accounts := kube.Selection{Resource: kube.ServiceAccounts, Labels: "app.kubernetes.io/name=keelson", Detail: kube.MetadataOnly}
	found, err := r.list(ctx, accounts)
	if err != nil {
		return nil, err
	}
	var ours []kube.Key
	for _, account := range found {
		key := kube.Key{Namespace: account.Namespace, Name: account.Name}
		instance, err := r.instanceOf(ctx, key)
		if err != nil {
			return nil, err
		}
		if instance == r.Instance {
			ours = append(ours, key)
		}
	}
	return ours, nil
}

// instanceOf reads a daemon's settings, of which those of the site win.
func (r *removal) instanceOf(ctx context.Context, daemon kube.Key) (string, error) {
	var settings struct{ Instance string }
	for _, name := range []string{daemon.Name, daemon.Name + "-site"} {
		o, err := r.Client.Get(ctx, kube.ConfigMaps, daemon.Namespace, name, kube.Whole)
		if err != nil {
			return "", err
		}
		var stored corev1.ConfigMap
		if o != nil && (o.Into(&stored) != nil || yaml.Unmarshal([]byte(stored.Data["config.yaml"]), &settings) != nil) {
			return "", fmt.Errorf("ConfigMap %s/%s: config.yaml doesn't say which instance it is for; mend or delete it", daemon.Namespace, name)
		}
	}
	return cmp.Or(settings.Instance, api.DefaultInstance), nil
}

// refuseWhileRunning knows of a daemon on this host, and of a leader on any. A pod may be that leader.
func (r *removal) refuseWhileRunning(ctx context.Context, hasPods bool) error {
	writer, err := r.runningWriter(ctx, hasPods)
	if err != nil || writer == "" {
		return err
	}
	host, _, _ := strings.Cut(writer, "/")
	if r.DryRun {
		r.Say(fmt.Sprintf("note: Keelson is running on %s; %v", host, errRunning))
		return nil
	}
	return fmt.Errorf("nothing was changed, as Keelson is running on %s; %w", host, errRunning)
}

func (r *removal) runningWriter(ctx context.Context, hasPods bool) (string, error) {
	sources, err := r.list(ctx, r.records(api.Sources))
	if err != nil {
		return "", err
	}
	for _, o := range sources {
		var source api.Source
		if err := o.Into(&source); err != nil {
			return "", err
		}
		if alive, _ := peer.Writer(source.Status.Writer).Alive(); alive {
			return source.Status.Writer, nil
		}
	}
	o, err := r.Client.Get(ctx, kube.Leases, r.Namespace, r.Instance, kube.Whole)
	if hasPods || o == nil {
		return "", err
	}
	holder, expired, err := peer.HolderOf(o, r.Client.Now())
	if expired {
		return "", err
	}
	return string(holder), err
}

// removeDaemon takes the daemon's rights away first, so that it can't put itself back.
func (r *removal) removeDaemon(ctx context.Context, daemon kube.Key) error {
	if err := r.deleteNamed(ctx, kube.ClusterRoleBindings, "", daemon.Namespace+":"+daemon.Name); err != nil {
		return err
	}
	if err := r.deleteNamed(ctx, deployments, daemon.Namespace, daemon.Name); err != nil {
		return err
	}
	if err := r.removeOwnRelease(ctx, daemon); err != nil {
		return err
	}
	for _, resource := range []kube.Resource{kube.ConfigMaps, kube.ServiceAccounts} {
		if err := r.deleteNamed(ctx, resource, daemon.Namespace, daemon.Name); err != nil {
			return err
		}
	}
	return nil
}

// removeOwnRelease deletes the daemon's HelmChart too, from which k3s would install it again.
func (r *removal) removeOwnRelease(ctx context.Context, daemon kube.Key) error {
	target := release.Target{Namespace: daemon.Namespace, Name: daemon.Name}
	charts, err := r.charts(ctx)
	if err != nil {
		return err
	}
	for _, h := range charts {
		if inputs.TargetOf(h).Key() != daemon || !r.claims(h) {
			continue
		}
		target = inputs.TargetOf(h)
		if err := r.deleteChart(ctx, h); err != nil {
			return err
		}
	}
	return r.deleteSelected(ctx, target.OwnRecords(), "the revisions of Keelson's own release "+daemon.String())
}
