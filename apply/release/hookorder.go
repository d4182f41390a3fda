package release

import (
	"cmp"
	"encoding/json"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"
	rbacv1 "k8s.io/api/rbac/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// parsedHook is a hook and its objects, of which a List has several.
type parsedHook struct {
	*helm.Hook
	parts []part
}

func runs(ref object.Ref) bool { return ref.Is(kube.Jobs) || ref.Is(kube.Pods) }

func (h parsedHook) runs() bool {
	return slices.ContainsFunc(h.parts, func(p part) bool { return runs(p.Ref) })
}

// orderHooks sorts as Helm does, by weight and then by name, with one exception. Where a hook
// needs a later one of its weight, it goes after all those of that weight that run nothing.
func orderHooks(hooks []parsedHook) []parsedHook {
	slices.SortStableFunc(hooks, func(a, b parsedHook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	var ordered []parsedHook
	for len(hooks) > 0 {
		first, rest := hooks[0], hooks[1:]
		isAside := func(h parsedHook) bool { return h.Weight == first.Weight && !h.runs() }
		if slices.ContainsFunc(rest, func(h parsedHook) bool { return isAside(h) && first.needs(h) }) {
			ordered = append(ordered, slices.DeleteFunc(slices.Clone(rest), func(h parsedHook) bool { return !isAside(h) })...)
			rest = slices.DeleteFunc(rest, isAside)
		}
		ordered, hooks = append(ordered, first), rest
	}
	return ordered
}

// needs reports whether h names an object of other, or runs as an account that other grants rights to.
func (h parsedHook) needs(other parsedHook) bool {
	for _, p := range h.parts {
		for _, used := range usedBy(p.Wanted) {
			if slices.ContainsFunc(other.parts, func(q part) bool { return q.Kind == used.Kind && q.Name == used.Name || binds(q, used) }) {
				return true
			}
		}
	}
	return false
}

func binds(p part, account object.Ref) bool {
	var binding rbacv1.RoleBinding
	if p.Group != rbacv1.GroupName || json.Unmarshal(p.JSON, &binding) != nil {
		return false
	}
	return slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Kind == account.Kind && s.Name == account.Name })
}

// referenceKinds has the fields that name another object, and its kind. A field
// called name is listed with its parent.
var referenceKinds = map[string]string{
	"serviceAccountName": "ServiceAccount", "serviceAccount": "ServiceAccount", "kubernetes.io/service-account.name": "ServiceAccount",
	"claimName": "PersistentVolumeClaim", "priorityClassName": "PriorityClass", "runtimeClassName": "RuntimeClass",
	"configMap.name": "ConfigMap", "configMapRef.name": "ConfigMap", "configMapKeyRef.name": "ConfigMap",
	"secretName": "Secret", "secret.name": "Secret", "secretRef.name": "Secret", "secretKeyRef.name": "Secret",
	"imagePullSecrets.name": "Secret",
}

// usedBy lists the objects that a Job, a Pod or a token Secret can't do without.
func usedBy(w object.Wanted) []object.Ref {
	var tree any
	if !runs(w.Ref) && !w.Is(kube.Secrets) || json.Unmarshal(w.JSON, &tree) != nil {
		return nil
	}
	return referencesIn(tree, "", "", w.Namespace)
}

func referencesIn(value any, parent, field, namespace string) (refs []object.Ref) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			refs = append(refs, referencesIn(child, field, name, namespace)...)
		}
	case []any:
		for _, item := range value {
			refs = append(refs, referencesIn(item, parent, field, namespace)...)
		}
	case string:
		if kind := cmp.Or(referenceKinds[field], referenceKinds[parent+"."+field]); kind != "" {
			refs = append(refs, object.Ref{Kind: kind, Namespace: namespace, Name: value})
		}
	}
	return refs
}
