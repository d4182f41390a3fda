// Package job runs one operation on a release in a Kubernetes Job: it makes
// the Job and its rights, follows it, and clears up after it and after k3s's.
package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

const (
	// chartLabel is on a HelmChart's Jobs and their pods, k3s's too.
	chartLabel = "helmcharts.helm.cattle.io/chart"
	// purposeAnnotation holds Spec.Purpose, and tells our Jobs from k3s's.
	purposeAnnotation = "keelson.io/purpose"

	maxName = 63
	// stopTimeout is how long a deleted Job's pods get to go.
	stopTimeout = 2 * time.Minute
)

// ErrNamespaceEnding means that no Job can be made, as its namespace is being deleted.
var ErrNamespaceEnding = errors.New("the namespace is being deleted, so no Job can run in it")

// Spec is a Job to run.
type Spec struct {
	// Uninstall chooses between k3s's two names.
	Uninstall bool
	// Owner is the HelmChart, with which an install Job is deleted.
	Owner metav1.OwnerReference
	// Purpose is kept on the Job, for whoever finds it after a restart.
	Purpose string
	Image   string
	// Order is what the pod gets from ReadOrder.
	Order []byte
	// Account is the pod's service account. With none, one is made that is
	// cluster-admin for as long as the Job runs.
	Account string
	// Timeout is how long the pod may take to start; Deadline, to end.
	Timeout, Deadline time.Duration
	// ScheduleTimeout is how much of Timeout the pod may take to find a node; a minute if zero.
	ScheduleTimeout time.Duration
	// OnWait, if set, is told why the pod has not started whenever that changes. The
	// text is empty when the pod is held up no more, and when it starts.
	OnWait func(ctx context.Context, why string)

	// The rest are the HelmChart's fields.

	Bootstrap                           bool
	BackOffLimit                        *int32
	PodSecurityContext, SecurityContext json.RawMessage
}

// Runner looks after the Jobs of one HelmChart, of which one exists at most.
type Runner struct {
	Client *kube.Client
	Chart  kube.Key
}

// Name is the name of the Job, shortened if it can't be a label's value.
func (r Runner) Name(uninstall bool) string {
	name := "helm-install-" + r.Chart.Name
	if uninstall {
		name = "helm-delete-" + r.Chart.Name
	}
	if len(name) <= maxName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimRight(name[:maxName-9], ".-") + "-" + hex.EncodeToString(sum[:4])
}

// ownName is that of the order's Secret and of the account. k3s's helm-NAME
// could be a user's own account, and its binding's name is ambiguous.
func (r Runner) ownName() string { return "keelson-job-" + r.Chart.Name }

const bindingPrefix = "keelson-job:"

func (r Runner) bindingName() string {
	return bindingPrefix + r.Chart.Namespace + ":" + r.Chart.Name
}

// ChartOfBinding returns the HelmChart for whose Job a ClusterRoleBinding of that name is.
func ChartOfBinding(name string) (chart kube.Key, isJobs bool) {
	rest, isJobs := strings.CutPrefix(name, bindingPrefix)
	chart.Namespace, chart.Name, _ = strings.Cut(rest, ":")
	return chart, isJobs && chart.Name != ""
}

// Run replaces the HelmChart's last Job, and returns how the new one's pod
// ended. If ctx ends first, the Job is left running.
func (r Runner) Run(ctx context.Context, spec Spec) (Exit, error) {
	if err := r.Remove(ctx); err != nil {
		return Exit{}, err
	}
	made, err := r.start(ctx, spec)
	var exit Exit
	if err == nil {
		exit, err = r.follow(ctx, made, spec)
	}
	switch {
	case ctx.Err() != nil:
		return exit, context.Cause(ctx)
	case err != nil:
		// A pod that started later would act on a decision that no longer holds.
		return exit, errors.Join(err, r.Remove(ctx))
	}
	return exit, r.Revoke(ctx)
}

func (r Runner) start(ctx context.Context, spec Spec) (*kube.Object, error) {
	if spec.Account != "" {
		account, err := r.Client.Get(ctx, kube.ServiceAccounts, r.Chart.Namespace, spec.Account, kube.MetadataOnly)
		if err != nil {
			return nil, err
		}
		if account == nil {
			key := kube.Key{Namespace: r.Chart.Namespace, Name: spec.Account}
			return nil, &object.WaitingError{For: fmt.Sprintf("the Job's ServiceAccount %s doesn't exist yet; create it", key)}
		}
	}
	parts, err := r.parts(spec)
	if err != nil {
		return nil, err
	}
	var made *kube.Object
	for _, p := range parts {
		made, err = r.Client.Create(ctx, p.resource, r.Chart.Namespace, p.body, kube.MetadataOnly)
		if apierrors.HasStatusCause(err, "NamespaceTerminating") {
			return nil, ErrNamespaceEnding
		}
		if err != nil {
			return nil, fmt.Errorf("create the %s for Job mode: %w", p.resource.Kind, err)
		}
	}
	return made, nil
}

// Found is a Job that exists.
type Found struct {
	Name string
	// K3s says that k3s made it; else Purpose is its Spec's.
	K3s     bool
	Purpose string
	// Finished is true of a Job that has succeeded or given up.
	Finished bool
	Created  time.Time

	object *kube.Object
}

// Find returns the HelmChart's Jobs, whether ours or k3s's.
func (r Runner) Find(ctx context.Context) ([]Found, error) {
	if len(r.Chart.Name) > maxName {
		return nil, nil
	}
	jobs, err := r.Client.List(ctx, r.selection(kube.Jobs))
	if err != nil {
		return nil, fmt.Errorf("list the HelmChart's Jobs: %w", err)
	}
	var found []Found
	for _, o := range jobs {
		purpose, ours := o.Annotations[purposeAnnotation]
		if ours || r.isK3s(o) {
			state, _ := jobStateOf(o)
			found = append(found, Found{Name: o.Name, K3s: !ours, Purpose: purpose, Finished: state.finished,
				Created: o.CreationTimestamp.Time, object: o})
		}
	}
	return found, nil
}

func (r Runner) selection(resource kube.Resource) kube.Selection {
	return kube.Selection{Resource: resource, Namespace: r.Chart.Namespace, Labels: chartLabel + "=" + r.Chart.Name}
}

// Remove deletes the HelmChart's Jobs with their rights, and returns once
// their pods have gone.
func (r Runner) Remove(ctx context.Context) error {
	jobs, err := r.Find(ctx)
	if err != nil {
		return err
	}
	for _, found := range jobs {
		if err := r.stop(ctx, found.object); err != nil {
			return err
		}
		if found.K3s {
			if _, err := r.ClearK3s(ctx, false); err != nil {
				return err
			}
		}
	}
	return r.Revoke(ctx)
}

func (r Runner) stop(ctx context.Context, job *kube.Object) error {
	late := fmt.Errorf("its pods have not gone in %s; see whether their node is down", stopTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, stopTimeout, late)
	defer cancel()
	err := r.Client.Delete(ctx, kube.Jobs, job.Namespace, job.Name,
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground), Preconditions: &metav1.Preconditions{UID: &job.UID}})
	if err == nil {
		err = r.Client.Gone(ctx, kube.Jobs, job)
	}
	if err != nil {
		return fmt.Errorf("stop Job %s: %w", job.Name, err)
	}
	return nil
}

// Revoke deletes the rights and the order of a Job that has ended. It writes
// nothing if they have gone already.
func (r Runner) Revoke(ctx context.Context) error {
	// The Secret is made first and deleted last, but goes alone with its namespace.
	order, err := r.Client.Get(ctx, kube.Secrets, r.Chart.Namespace, r.ownName(), kube.MetadataOnly)
	if err != nil {
		return err
	}
	binding, err := r.Client.Get(ctx, kube.ClusterRoleBindings, "", r.bindingName(), kube.MetadataOnly)
	if err != nil || order == nil && binding == nil {
		return err
	}
	account, err := r.Client.Get(ctx, kube.ServiceAccounts, r.Chart.Namespace, r.ownName(), kube.MetadataOnly)
	if err != nil {
		return err
	}
	for _, held := range []struct {
		resource kube.Resource
		*kube.Object
	}{{kube.ClusterRoleBindings, binding}, {kube.ServiceAccounts, account}, {kube.Secrets, order}} {
		if held.Object == nil || held.Labels[chartLabel] != r.Chart.Name {
			continue
		}
		if err := r.Client.Delete(ctx, held.resource, held.Namespace, held.Name, metav1.DeleteOptions{}); err != nil {
			return fmt.Errorf("delete the Job's %s: %w", held.resource.Kind, err)
		}
	}
	return nil
}
