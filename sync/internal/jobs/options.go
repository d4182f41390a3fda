// Package jobs has releases made in Kubernetes Jobs: the daemon's side, which
// starts a Job and reads its report, and the pod's side.
package jobs

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

// Options configure releases that are made in Jobs.
type Options struct {
	// Default is for the HelmCharts that have no api.HelmModeAnnotation.
	Default bool
	Image   string
	// Server, which may be nil, hands Jobs their charts. They reach it at URL.
	Server *server.Server
	URL    string
	// RenderTimeout is as in render.Options.
	RenderTimeout time.Duration
}

// ErrUnavailable is a HelmChart that asks for a Job where none can run.
var ErrUnavailable = fmt.Errorf("a Job needs Keelson to run with --job-image and --listen; give both, or remove the annotation %s",
	api.HelmModeAnnotation)

// Available reports whether Jobs can run. A dry run starts no server, so its URL stands for one.
func Available(o Options, dryRun bool) bool {
	return o.Image != "" && (o.Server != nil || dryRun && o.URL != "")
}

// Wanted says whether a HelmChart's release is to be made in Jobs.
func Wanted(h *api.HelmChart, byDefault bool, trusted inputs.Trusted) (bool, error) {
	switch mode := h.Annotations[api.HelmModeAnnotation]; mode {
	case "":
		return byDefault, nil
	case "job":
		return true, nil
	case "daemon":
		// A tenant can't undo the operator's confinement.
		return byDefault && !trusted.Has(h.Namespace), nil
	default:
		return false, fmt.Errorf("%s is %q; use job or daemon", api.HelmModeAnnotation, mode)
	}
}

// Purpose changes with whatever makes a running Job outdated. Jobs carry it, so
// a change to what goes into it would end those that outlive an upgrade of Keelson.
func Purpose(spec inputs.Spec, retry string, suspended bool) string {
	generations := map[types.UID]int64{spec.Chart.UID: spec.Chart.Generation}
	for _, c := range spec.Configs {
		generations[c.UID] = c.Generation
	}
	return inputs.Digest(generations, retry, suspended)
}

// deadline is for a whole Job, which may run many hooks of timeout each.
func deadline(timeout time.Duration) time.Duration { return max(time.Hour, 10*timeout) }
