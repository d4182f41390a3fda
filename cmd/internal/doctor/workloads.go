package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/live"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

// cause is why an object doesn't work.
type cause struct {
	what string
	// fix is empty where the caller knows better.
	fix string
	log []string
}

func (c cause) explain(f Finding) Finding {
	if c.what != "" {
		f.Message, f.Details, f.Fix = f.Message+"; "+c.what, c.log, cmp.Or(c.fix, f.Fix)
	}
	return f
}

func (e *checker) checkWorkloads(ctx context.Context) ([]Finding, error) {
	type unready struct {
		owner
		status.Remark
	}
	var all []unready
	for _, o := range e.owners() {
		for _, u := range o.Unready {
			if !u.Ref().Is(api.HelmCharts) || !e.isUnhealthy(u.Ref().Key()) {
				all = append(all, unready{o, u})
			}
		}
	}
	found, errs := make([]Finding, len(all)), make([]error, len(all))
	object.Parallel(len(all), func(i int) { found[i], errs[i] = e.explainUnready(ctx, all[i].owner, all[i].Remark) })
	return found, cmp.Or(errs...)
}

// isUnhealthy reports whether a release has findings of its own.
func (e *checker) isUnhealthy(chart kube.Key) bool {
	return slices.ContainsFunc(e.report.Releases, func(r status.Release) bool {
		return r.Name == chart.String() && r.Health != status.Healthy
	})
}

func (e *checker) explainUnready(ctx context.Context, o owner, u status.Remark) (Finding, error) {
	f := Finding{
		Severity: Problem,
		Subject:  o.subject,
		Message:  fmt.Sprintf("%s is not ready (%s)", u.Object, u.Message),
		Fix: fmt.Sprintf("correct %s; %s may say more", o.place,
			kubectl(u.Namespace, "describe", strings.TrimSuffix(strings.ToLower(u.Kind)+"."+u.Group, "."), u.Name)),
	}
	c, exists, err := e.causeUnder(ctx, o, u.Ref())
	if !exists && err == nil {
		f.Message, f.Fix = u.Object.String()+" was deleted by someone else", "to put it back, run "+command("retry", o.Name)
	}
	if live.IsPodCause(u.Message) && live.IsPodCause(c.what) {
		f.Message = u.Object.String() + " is not ready" // The record's cause would repeat the one just found.
	}
	return c.explain(f), err
}

func kubectl(namespace string, args ...string) string {
	words := []string{"kubectl"}
	if namespace != "" {
		words = append(words, "--namespace", namespace)
	}
	for _, arg := range args {
		words = append(words, status.Argument(arg))
	}
	return strings.Join(words, " ")
}

// causeUnder looks for a cause in an object's pods, and then in its status and events.
func (e *checker) causeUnder(ctx context.Context, o owner, ref object.Ref) (c cause, exists bool, err error) {
	live, err := e.get(ctx, ref)
	if live == nil {
		return c, false, err
	}
	var state struct {
		Spec struct {
			Selector         *metav1.LabelSelector
			StorageClassName string
			Type             string
		}
		Status struct{ Conditions []condition }
	}
	_ = decode(live, &state) // Any kind may come here, and its other fields still count.
	pods := []*kube.Object{live}
	if !ref.Is(kube.Pods) {
		pods, err = e.podsOf(ctx, ref.Namespace, state.Spec.Selector)
		if err != nil {
			return c, true, err
		}
	}
	for _, p := range pods {
		c, err = e.causeInPod(ctx, o, p)
		if c.what != "" || err != nil {
			return c, true, err
		}
	}
	switch {
	case live.DeletionTimestamp != nil:
		return cause{what: "it waits for the finalizers " + strings.Join(live.Finalizers, ", "),
			fix: "start the controller that handles them, or if it has gone for good, remove them with " +
				kubectl(ref.Namespace, "edit", strings.ToLower(ref.Kind), ref.Name)}, true, nil
	case ref.Is(kube.Claims):
		c, err = e.causeInClaim(ctx, o, live, state.Spec.StorageClassName)
		return c, true, err
	case ref.Is(kube.Services) && state.Spec.Type == "LoadBalancer":
		return cause{
			what: "no load balancer has given it an address",
			fix:  "install one, or set the Service's type to ClusterIP or NodePort in " + o.place,
		}, true, nil
	}
	for _, condition := range state.Status.Conditions {
		if condition.Type == "ReplicaFailure" && condition.Status == "True" {
			return cause{
				what: "its pods can't be made: " + condition.Message,
				fix:  "create or allow what the message names, or do without it in " + o.place,
			}, true, nil
		}
	}
	if len(pods) == 0 {
		c.what, err = e.lastWarning(ctx, live)
	}
	return c, true, err
}

// podsOf returns the newest first, as those come of the latest change.
func (e *checker) podsOf(ctx context.Context, namespace string, selector *metav1.LabelSelector) ([]*kube.Object, error) {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil, nil
	}
	labels, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	pods, err := e.client.List(ctx, kube.Selection{Resource: kube.Pods, Namespace: namespace, Labels: labels.String()})
	slices.SortStableFunc(pods, func(a, b *kube.Object) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return slices.DeleteFunc(pods, func(p *kube.Object) bool { return p.DeletionTimestamp != nil }), err
}

func (e *checker) causeInClaim(ctx context.Context, o owner, claim *kube.Object, class string) (cause, error) {
	fix := "set storageClassName, in " + o.place + ", to one that kubectl get storageclass lists"
	if class == "" {
		return cause{what: "it has no storage class, and no volume fits it", fix: fix}, nil
	}
	live, err := e.get(ctx, object.Ref{Group: "storage.k8s.io", Kind: "StorageClass", Name: class})
	if err != nil {
		return cause{}, err
	}
	if live == nil {
		return cause{what: "StorageClass " + class + " doesn't exist", fix: fix}, nil
	}
	warning, err := e.lastWarning(ctx, claim)
	return cause{
		what: cmp.Or(warning, "StorageClass "+class+" has made no volume for it"),
		fix:  "repair the provisioner of that class, or " + fix,
	}, err
}
