package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/slots"
)

// immutableSigns are the API server's ways of saying that a value is sound but
// can't be changed.
var immutableSigns = []string{
	"is immutable", "updates to statefulset spec for fields other than", "cannot change roleRef",
	"may not change once set", "may not be changed in an update", "updates to parameters are forbidden",
	"updates to provisioner are forbidden", "updates to reclaimPolicy are forbidden", "pod updates may not change fields",
}

// immutableFields names the fields if err says only that they can't be changed.
func immutableFields(err error) string {
	var names []string
	for _, cause := range invalidCauses(err) {
		if !slices.ContainsFunc(immutableSigns, func(sign string) bool { return strings.Contains(afterValue(cause.Message), sign) }) {
			return ""
		}
		if !slices.Contains(names, cause.Field) {
			names = append(names, cause.Field)
		}
	}
	return strings.Join(names, ", ")
}

// afterValue cuts off the value that a cause quotes, which is the user's text.
func afterValue(message string) string {
	if !strings.HasPrefix(message, "Invalid value: ") {
		return message
	}
	return message[strings.LastIndex(message, ": "):]
}

func invalidCauses(err error) []metav1.StatusCause {
	var status *apierrors.StatusError
	if errors.As(err, &status) && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// replaceable kinds can be made again from their manifest with nothing lost.
var replaceable = []string{
	"Deployment.apps", "DaemonSet.apps", "ReplicaSet.apps", "StatefulSet.apps", "Job.batch", "Secret.", "ConfigMap.", "Service.",
	"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io", "StorageClass.storage.k8s.io",
	"CSIDriver.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "IngressClass.networking.k8s.io", "RuntimeClass.node.k8s.io",
}

// replace deletes the object alone and makes it again, once the server has
// said that it would accept the new one.
func (w *write) replace(ctx context.Context, live *kube.Object, fixed string) error {
	why := fixed + " can't be changed in place"
	if err := w.checkCreatable(ctx); err != nil {
		return err
	}
	// After a conflict the write starts again, from the body as it was stated.
	stated := *w.body
	defer func() { *w.body = stated }()
	carried, err := w.carryOver(ctx, live)
	if err != nil {
		return err
	}
	r := removal{resource: w.resource, ref: w.item.Ref, live: live, verb: Replaced, propagation: metav1.DeletePropagationBackground}
	if isStatefulSet(w.item.Ref) {
		r.propagation = metav1.DeletePropagationOrphan // Its successor adopts the pods and claims.
	}
	r.with, err = w.guardReplacement(ctx, live, why)
	if err != nil {
		return err
	}
	if err := w.applier.remove(ctx, r); err != nil {
		return err
	}
	w.outcome.Reason = why
	if w.applier.DryRun {
		data, err := w.body.encode("")
		w.finish(Replaced, live, &kube.Object{JSON: data})
		return err
	}
	// The gap must be closed even if a newer spec has come meanwhile.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	slots.Yield(ctx)
	if err := w.applier.Client.Gone(ctx, w.resource, live); err != nil {
		return &WaitingError{For: fmt.Sprintf("%s, so it is being deleted and is made again once it has gone: %v", why, err)}
	}
	if err := w.createWith(ctx, carried); err != nil {
		return err
	}
	w.outcome.Verb = Replaced
	return nil
}

// guardReplacement returns what would go with the old object, if the replacement may go ahead.
func (w *write) guardReplacement(ctx context.Context, live *kube.Object, why string) ([]dependent, error) {
	a, ref := w.applier, w.item.Ref
	if a.isApproved(ref, live) && isStatefulSet(ref) {
		return nil, nil
	}
	if a.isApproved(ref, live) {
		return a.toCopyWith(ctx, ref, live), nil
	}
	l, err := w.replacementLoss(ctx, live)
	if err != nil {
		return nil, err
	}
	if l.why == "" && !slices.Contains(replaceable, ref.Kind+"."+ref.Group) {
		l.why = "deleting the object to make it again may destroy what it stands for"
	}
	l.why = cmp.Or(l.why, a.optOut(ref, live))
	if l.why != "" {
		l.why = why + ", and " + l.why
	}
	return l.with, a.judge(ref, live, l)
}

// replacementLoss judges a StatefulSet as an update, since only the set itself is deleted.
func (w *write) replacementLoss(ctx context.Context, live *kube.Object) (loss, error) {
	if !isStatefulSet(w.item.Ref) {
		return w.applier.deletionLoss(ctx, w.item.Ref, live)
	}
	next, err := w.body.encode("")
	if err != nil || w.hasStandingYes(live) {
		return loss{}, err
	}
	return updateLoss(ctx, w.applier.Client.As(""), w.item.Ref, live, next)
}

// checkCreatable tries the create as a dry run. Admission and validation come
// before storage, so "already exists" means that it passed.
func (w *write) checkCreatable(ctx context.Context) error {
	data, err := w.body.encode("")
	if err != nil {
		return err
	}
	req := w.request(http.MethodPost, "", data)
	req.Query.Set("dryRun", metav1.DryRunAll)
	_, err = w.applier.Client.Do(ctx, req)
	causes := invalidCauses(err)
	heldByOld := len(causes) > 0 && !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool {
		return !strings.Contains(c.Message, "port is already allocated") || !w.holdsNodePort(ctx, c.Message)
	})
	if apierrors.IsAlreadyExists(err) || heldByOld {
		return nil
	}
	return err
}

// holdsNodePort reports whether the port that message names is the old Service's own.
func (w *write) holdsNodePort(ctx context.Context, message string) bool {
	live, err := w.applier.Client.Get(ctx, w.resource, w.item.Namespace, w.item.Name, kube.Whole)
	var service corev1.Service
	if err != nil || live == nil || live.Into(&service) != nil {
		return false
	}
	for _, port := range service.Spec.Ports {
		if strings.Contains(message, fmt.Sprintf(" %d:", port.NodePort)) {
			return true
		}
	}
	return false
}
