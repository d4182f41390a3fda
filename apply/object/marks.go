package object

import (
	"context"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
)

// The marks by which an object opts out of deletion, or agrees to it.
const (
	pruneAnnotation = "keelson.io/prune"
	k3sPruneLabel   = k3sPrefix + "prune"
	helmPolicy      = "helm.sh/resource-policy"
	fluxPrefix      = "kustomize.toolkit.fluxcd.io/"
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	// AllowDeleteAnnotation, set to "true", is a standing yes to rule out a hold.
	AllowDeleteAnnotation = "keelson.io/allow-delete"
)

// keepMarks count as a label or as an annotation. Flux prunes nothing that it is told to leave alone.
var keepMarks = [][2]string{
	{pruneAnnotation, "false"},
	{fluxPrefix + "prune", "disabled"},
	{fluxReconcile, "disabled"},
	{fluxApply, "ignore"},
}

// optOut says how the object is marked against deletion, if it is.
func (a *Applier) optOut(ref Ref, live *kube.Object) string {
	const marked = "it is marked "
	for _, mark := range keepMarks {
		if strings.EqualFold(live.Annotations[mark[0]], mark[1]) || strings.EqualFold(live.Labels[mark[0]], mark[1]) {
			return marked + mark[0] + "=" + mark[1]
		}
	}
	switch {
	case live.Labels[k3sPruneLabel] == "false":
		return marked + k3sPruneLabel + "=false"
	case argoOption(live, "false") != "":
		return marked + argoOption(live, "false")
	case a.Owner.IsRelease() && (HasKeepPolicy(live.Annotations) || a.RecordedKeep[ref]):
		return marked + helmPolicy + "=keep"
	}
	return ""
}

func allowsDelete(annotations map[string]string) bool {
	return annotations[AllowDeleteAnnotation] == "true"
}

// HasKeepPolicy reports whether the annotations tell Helm to keep the object.
func HasKeepPolicy(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[helmPolicy]), "keep")
}

// argoOption returns Argo CD's mark that sets Prune or Delete to value, if the object has one.
func argoOption(live *kube.Object, value string) string {
	options := strings.Split(strings.ToLower(strings.Join(strings.Fields(live.Annotations[argoSyncOptions]), "")), ",")
	for _, name := range []string{"Prune", "Delete"} {
		if slices.Contains(options, strings.ToLower(name)+"="+value) {
			return argoSyncOptions + ": " + name + "=" + value
		}
	}
	return ""
}

// MarkKept puts Helm's keep policy back on an object of the owner's that has lost it.
func (a *Applier) MarkKept(ctx context.Context, ref Ref) error {
	resource, err := a.Client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil || a.DryRun {
		return err
	}
	live, err := a.Client.Get(ctx, resource, ref.Namespace, ref.Name, kube.MetadataOnly)
	if err != nil || live == nil || OwnerOf(live) != a.Owner || HasKeepPolicy(live.Annotations) {
		return err
	}
	keep := "keep"
	_, err = a.patchMetadata(ctx, resource, live, metadataPatch{Annotations: map[string]*string{helmPolicy: &keep}})
	return err
}
