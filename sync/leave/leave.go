// Package leave removes one Keelson instance from a cluster, and nothing that it deployed.
package leave

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Options say which instance leaves.
type Options struct {
	Client *kube.Client
	// Namespace is the system namespace.
	Instance, Namespace string
	// DryRun says each step and takes none.
	DryRun bool
	// Say is given each step as it is taken.
	Say func(line string)
}

// Run can be repeated, and then finishes what was interrupted.
func Run(ctx context.Context, options Options) error {
	r := &removal{Options: options}
	if err := r.Client.Kinds.Refresh(ctx); err != nil {
		return err
	}
	daemons, err := r.deployments(ctx)
	if err != nil {
		return err
	}
	if err := r.refuseWhileRunning(ctx, len(daemons) > 0); err != nil {
		return err
	}
	if err := r.warnOfCharts(ctx, daemons); err != nil {
		return err
	}
	// The daemon goes first, as it would put back all the rest.
	for _, daemon := range daemons {
		if err := r.removeDaemon(ctx, daemon); err != nil {
			return err
		}
	}
	for _, stage := range []func(context.Context) error{r.removeJobs, r.releaseCharts, r.removeState, r.removeCRDs} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	if r.steps == 0 {
		r.Say(fmt.Sprintf("the cluster has nothing of a Keelson named %q", r.Instance))
	}
	return nil
}

type removal struct {
	Options
	steps int
}

// step says what is done, and does it unless this is a dry run.
func (r *removal) step(would, did, what string, do func() error) error {
	r.steps++
	if r.DryRun {
		r.Say("would " + would + " " + what)
		return nil
	}
	if err := do(); err != nil {
		return fmt.Errorf("%s %s: %w; run keelson leave again to finish", would, what, err)
	}
	r.Say(did + " " + what)
	return nil
}

// list is empty for a kind that the cluster lacks.
func (r *removal) list(ctx context.Context, selection kube.Selection) ([]*kube.Object, error) {
	objects, err := r.Client.List(ctx, selection)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return objects, err
}

// deleteNamed returns once the object and its dependents have gone.
func (r *removal) deleteNamed(ctx context.Context, resource kube.Resource, namespace, name string) error {
	o, err := r.Client.Get(ctx, resource, namespace, name, kube.MetadataOnly)
	if o == nil {
		return err
	}
	options := metav1.DeleteOptions{}
	if resource == deployments {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	ref := object.RefOf(resource, kube.Key{Namespace: namespace, Name: name})
	return r.step("delete", "deleted", ref.String(), func() error {
		if err := r.Client.Delete(ctx, resource, namespace, name, options); err != nil {
			return err
		}
		return r.Client.Gone(ctx, resource, o)
	})
}

// deleteSelected takes one step for the whole selection, which what describes.
func (r *removal) deleteSelected(ctx context.Context, selection kube.Selection, what string) error {
	selection.Detail = kube.MetadataOnly
	objects, err := r.list(ctx, selection)
	if len(objects) == 0 {
		return err
	}
	return r.step("delete", "deleted", fmt.Sprintf("%s: %d", what, len(objects)), func() error { return r.Client.DeleteAll(ctx, selection) })
}
