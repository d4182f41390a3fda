package object

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
)

// endsHeadless is true of a Service that drops "clusterIP: None". The server would
// keep it headless without a word, and only a new Service gets an address.
func (e *edit) endsHeadless() bool {
	next := specOf(e.merged.Object)
	isService := e.live.APIVersion == "v1" && e.live.Kind == kube.Services.Kind
	return isService && specOf(e.current)["clusterIP"] == corev1.ClusterIPNone && (next["clusterIP"] == nil || next["clusterIP"] == "") &&
		next["type"] != string(corev1.ServiceTypeExternalName)
}

// warnOfIgnored names the values that the edit changed or dropped, and that the server has kept all the same.
// A value that a new object would get too is a default, or a webhook's doing, and no sign of that.
func (w *write) warnOfIgnored(ctx context.Context, e *edit, result *kube.Object) {
	if len(e.merged.Lost) == 0 || w.item.Role == Patch || Detail(w.resource) == kube.MetadataOnly {
		return
	}
	kept := e.keptIn(result)
	if len(kept) == 0 {
		return
	}
	fresh := w.tryCreate(ctx)
	if fresh == nil {
		return
	}
	usual := e.keptIn(fresh)
	kept = slices.DeleteFunc(kept, func(path string) bool { return slices.Contains(usual, path) })
	if len(kept) > 0 {
		w.warn("the API server ignored the edit of " + strings.Join(kept, ", ") + " and kept the old value; " +
			"state another value, or delete the object to have it made again")
	}
}

// keptIn lists the values that the edit should have ended and that o has.
func (e *edit) keptIn(o *kube.Object) []string {
	var content map[string]any
	if o.Into(&content) != nil {
		return nil
	}
	left := e.merge.Into(content, e.wanted).Lost
	return slices.DeleteFunc(slices.Sorted(maps.Keys(left)), func(path string) bool {
		top, _, _ := strings.Cut(path, ".")
		return top == "metadata" || top == "status" || !reflect.DeepEqual(left[path], e.merged.Lost[path])
	})
}

// tryCreate returns what the body would become as a new object, or nil if the server won't say.
func (w *write) tryCreate(ctx context.Context) *kube.Object {
	tree, err := w.body.tree()
	if err != nil {
		return nil
	}
	tree["metadata"] = metav1.ObjectMeta{GenerateName: "keelson-", Namespace: w.item.Namespace}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil
	}
	req := w.request(http.MethodPost, "", data)
	req.Query.Set("dryRun", metav1.DryRunAll)
	fresh, _ := w.applier.Client.Call(withoutWarnings(ctx), req, kube.Whole)
	return fresh
}
