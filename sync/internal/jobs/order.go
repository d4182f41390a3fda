package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/sync/internal/worker"
)

// orderFormat goes up whenever an older pod could misread an order.
const orderFormat = 1

// orderHead is the part of an order that every version can read.
type orderHead struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
}

// order is what the daemon tells a Job's pod.
type order struct {
	orderHead
	Task          worker.Task   `json:"task"`
	RenderTimeout time.Duration `json:"renderTimeout"`
	// Newest is the version of the newest record when the task was decided.
	Newest string        `json:"newest"`
	Chart  *grantedChart `json:"chart,omitempty"`
}

type grantedChart struct {
	URL    string `json:"url"`
	Token  string `json:"token"`
	CA     []byte `json:"ca"`
	Digest string `json:"digest"`
	// Recorded is the digest for the release's record. It leaves out dependencies that the daemon fetched.
	Recorded string `json:"recorded,omitempty"`
}

// RunOrder is the work of a Job's pod: it carries out the order in dir, and
// leaves its report in reportFile. It returns what to print, or why it failed.
func RunOrder(ctx context.Context, dir, reportFile, version string) (string, error) {
	var o order
	result, err := o.run(ctx, dir, version)
	if unreachable := new(kube.UnreachableError); errors.As(err, &unreachable) && unreachable.Host != "" {
		err = fmt.Errorf("%w; check that pods can reach that address, past kube-proxy and any NetworkPolicy, "+
			"and set bootstrap: true if the cluster's network depends on this chart", err)
	}
	r := newReport(version, result, err, o.Task.Options.Secrets)
	if err := job.WriteReport(reportFile, r.encode()); err != nil {
		return "", err
	}
	switch {
	case err != nil:
		return "", errors.New(redact.New(o.Task.Options.Secrets...).Message(err.Error()))
	case o.Task.IsUninstall():
		return "uninstalled " + o.Task.Target.Key().String(), nil
	}
	return fmt.Sprintf("%s of %s is complete: revision %d", o.Task.Decision.Action, o.Task.Target.Key(), result.Revision.Number), nil
}

func (o *order) run(ctx context.Context, dir, version string) (none release.Result, err error) {
	data, err := job.ReadOrder(dir)
	if err != nil {
		return none, err
	}
	// JSON errors are not passed on: they can quote the release's secrets.
	damaged := errors.New("the Job's order is damaged; delete the Job for a new one")
	if json.Unmarshal(data, &o.orderHead) != nil {
		return none, damaged
	}
	if err := checkSkew(orderHead{Format: orderFormat, Version: version}, o.orderHead); err != nil {
		return none, err
	}
	if json.Unmarshal(data, o) != nil {
		return none, damaged
	}
	var archive *chart.Archive
	if o.Chart != nil {
		archive, err = o.Chart.fetch(ctx)
		if err != nil {
			return none, err
		}
	}
	client, err := kube.New(func() (*rest.Config, error) { return job.Cluster(dir) })
	if err != nil {
		return none, err
	}
	if err := client.Kinds.Refresh(ctx); err != nil {
		return none, err
	}
	w := worker.Worker{Client: client, Pool: render.NewPool(render.Options{Timeout: o.RenderTimeout})}
	w.Spares = worker.SpareAll
	defer w.Pool.Close()
	history, err := w.Store(o.Task.Target).History(ctx)
	if err != nil {
		return none, err
	}
	if history.Newest().Version != o.Newest {
		return none, release.ErrRaced
	}
	return w.Do(ctx, o.Task, history, archive)
}

// checkSkew refuses an image that may not do what the daemon would.
func checkSkew(image, daemon orderHead) error {
	own, ownErr := semver.StrictNewVersion(strings.TrimPrefix(image.Version, "v"))
	theirs, theirErr := semver.StrictNewVersion(strings.TrimPrefix(daemon.Version, "v"))
	relation := "older than"
	switch {
	case image.Format > daemon.Format:
		relation = "too new for"
	case image.Format == daemon.Format && (ownErr != nil || theirErr != nil || !own.LessThan(theirs)):
		return nil
	}
	return fmt.Errorf("its image has Keelson %s, which is %s the daemon's %s; set --job-image to an image of %[3]s",
		image.Version, relation, daemon.Version)
}

func (g *grantedChart) fetch(ctx context.Context) (*chart.Archive, error) {
	archive, err := chart.NewStore(chart.Options{}).Get(ctx, chart.Request{Chart: g.URL, Token: g.Token, CA: g.CA})
	if err != nil {
		return nil, fmt.Errorf("fetch the chart from the daemon: %w; "+
			"pods must be able to reach --listen, at --job-server-url if that is set", err)
	}
	if archive.Digest != g.Digest {
		return nil, fmt.Errorf("the chart that was fetched has digest %s, not %s, so nothing is installed; "+
			"check that --job-server-url leads to this daemon", archive.Digest, g.Digest)
	}
	archive.Digest = cmp.Or(g.Recorded, g.Digest)
	return archive, nil
}
