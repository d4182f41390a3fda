package status

import (
	"context"
	"fmt"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

// Reader reads an instance's status from outside its daemon.
type Reader struct {
	Client *kube.Client
	// Namespace holds the Lease.
	Instance, Namespace string
	// StateDir, if set, is where a daemon on this host keeps its view.
	StateDir string
}

// Read gathers the records, with their objects' health as it is now.
func (r Reader) Read(ctx context.Context) (Facts, error) {
	view, err := api.Read(ctx, r.Client, r.Instance)
	if err != nil {
		return Facts{Instance: r.Instance}, err
	}
	// Status is of use without the Lease, to someone who may not read it.
	lease, _ := r.Client.Get(ctx, kube.Leases, r.Namespace, r.Instance, kube.Whole)
	return r.complete(ctx, view, leaseOf(lease, r.Client.Now())), context.Cause(ctx)
}

// IsEmpty reports whether the instance has left no record.
func (f Facts) IsEmpty() bool {
	return len(f.View.Sources)+len(f.View.Manifests)+len(f.View.Releases) == 0
}

func (r Reader) complete(ctx context.Context, view api.View, lease *Lease) Facts {
	facts := Facts{Instance: r.Instance, View: view, Lease: lease}
	r.addDaemonView(&facts)
	if facts.IsEmpty() {
		facts.Problems = append(facts.Problems, fmt.Sprintf("the cluster at %s has no record of a Keelson named %q; "+
			"start it with keelson run or keelson sync, or check --instance and --kubeconfig",
			r.Client.Host(), r.Instance))
		return facts
	}
	r.refresh(ctx, &facts)
	return facts
}
