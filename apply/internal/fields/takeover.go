package fields

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LastApplied is the annotation in which a client-side `kubectl apply`, and Argo CD, keep the manifest.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// role is what a field manager is to an object.
type role int

const (
	// bystander is a controller or a person.
	bystander role = iota
	// kubectlApply is how some deploy, and how others edit by hand.
	kubectlApply
	// deployer writes whole objects from manifests.
	deployer
	// installer put on the marks of a release or a file, and so wrote the whole object.
	installer
)

// roleOf goes by marks as well as by names, as a program that is built on Helm's SDK has a name of its own.
func roleOf(e metav1.ManagedFieldsEntry) role {
	t := treeOf(e)
	marked := func(field, key string) bool { return t.has("f:metadata", "f:"+field, "f:"+key) }
	switch {
	case e.Subresource != "":
		return bystander
	case e.Manager == "kubectl-client-side-apply", e.Manager == "kubectl-last-applied":
		return kubectlApply
	case e.Manager == "kubectl" && (isApply(e) || marked("annotations", LastApplied)):
		return kubectlApply
	case isKubectl(e.Manager):
		return bystander
	case marked("annotations", "meta.helm.sh/release-name"), marked("annotations", "keelson.io/file"):
		return installer
	case e.Manager == "deploy", strings.HasPrefix(e.Manager, "deploy@"):
		return installer
	case e.Manager == "helm", e.Manager == "argocd-controller", e.Manager == "kustomize-controller" && isApply(e):
		return deployer
	case marked("annotations", LastApplied), marked("labels", "helm.toolkit.fluxcd.io/name"):
		return deployer
	}
	return bystander
}

func isKubectl(manager string) bool {
	return manager == "kubectl" || strings.HasPrefix(manager, "kubectl-")
}

// Takeover decides whose fields become the manager's.
type Takeover struct {
	Manager string
	// Operation is how the manager writes. With an apply, its earlier updates are taken over too.
	Operation metav1.ManagedFieldsOperationType
	// FromOthers is false for an object that the manager writes but does not own.
	FromOthers bool
	// Adopting is true while the object lacks the owner's marks.
	Adopting bool
	// KeepDerived leaves unowned the derived defaults that an update by this manager holds.
	KeepDerived func(manager string) bool
}

// derived fields get their default from another field, once. A takeover must not
// have the server work them out anew: under a later image tag, that restarts pods.
var derived = []string{"f:imagePullPolicy", "f:pullPolicy", "f:completions", "f:policyTypes"}

// Plan returns the entries as they should become, and the managers whose entries it folded into the manager's.
func (t Takeover) Plan(entries []metav1.ManagedFieldsEntry) (next []metav1.ManagedFieldsEntry, from []string) {
	taken := t.choose(entries)
	var target *metav1.ManagedFieldsEntry
	owned := tree{}
	for i, e := range entries {
		isTarget := t.isOwn(e) && e.Operation == t.Operation
		if !taken[i] && !isTarget {
			next = append(next, e)
			continue
		}
		if isTarget || target == nil {
			target = &e
		}
		if !isTarget {
			from = append(from, e.Manager)
		}
		fields := treeOf(e)
		if !isApply(e) && t.KeepDerived(e.Manager) {
			fields.remove(nil, func(path []string) bool { return slices.Contains(derived, path[len(path)-1]) })
		}
		owned.add(fields)
	}
	if target == nil {
		return next, nil
	}
	target.Manager, target.Operation = t.Manager, t.Operation
	return append(next, withTree(*target, owned)), from
}

func (t Takeover) isOwn(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == t.Manager && e.Subresource == ""
}

// choose marks the entries to take. A manager that shares a value with the deployer wrote the manifest too,
// whereas whoever edits an object holds only the fields that differ.
func (t Takeover) choose(entries []metav1.ManagedFieldsEntry) []bool {
	taken := make([]bool, len(entries))
	roles := make([]role, len(entries))
	deployed := tree{}
	applied := false
	for i, e := range entries {
		if t.isOwn(e) {
			taken[i] = !isApply(e)
			applied = applied || isApply(e)
			deployed.add(treeOf(e))
		} else if t.FromOthers {
			roles[i] = roleOf(e)
		}
	}
	adopting := t.Adopting && !applied
	for _, turn := range []role{installer, deployer, kubectlApply} {
		first := adopting && (turn == deployer || len(deployed) == 0)
		for i, e := range entries {
			// People apply whole copies of a deployed object, which share most values with it.
			byHand := turn == kubectlApply && (isApply(e) && !adopting || !isApply(e) && !cameFirst(e))
			if roles[i] == turn && (turn == installer || first || !byHand && deployed.shares(treeOf(e))) {
				taken[i] = true
				deployed.add(treeOf(e))
			}
		}
	}
	return taken
}

// cameFirst is true of a client-side apply that gave the object its first annotation.
// A deployer's marks are annotations, so none had written the object by then.
func cameFirst(e metav1.ManagedFieldsEntry) bool {
	return treeOf(e).has("f:metadata", "f:annotations", itself)
}

// Disown returns the entries without the manager's hold on the field at path.
func Disown(entries []metav1.ManagedFieldsEntry, manager string, path ...string) []metav1.ManagedFieldsEntry {
	isField := func(steps []string) bool {
		return slices.EqualFunc(steps, path, func(step, name string) bool { return step == "f:"+name })
	}
	entries = slices.Clone(entries)
	for i, e := range entries {
		if e.Manager == manager && e.Subresource == "" {
			fields := treeOf(e)
			fields.remove(nil, isField)
			entries[i] = withTree(e, fields)
		}
	}
	return entries
}

// WroteLastApplied reports whether the manager holds the LastApplied annotation.
func WroteLastApplied(entries []metav1.ManagedFieldsEntry, manager string) bool {
	return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && treeOf(e).has("f:metadata", "f:annotations", "f:"+LastApplied)
	})
}
