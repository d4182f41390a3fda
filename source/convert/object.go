package convert

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The API groups that are converted.
const (
	fluxSuffix     = ".toolkit.fluxcd.io"
	helmGroup      = "helm" + fluxSuffix
	kustomizeGroup = "kustomize" + fluxSuffix
	sourceGroup    = "source" + fluxSuffix
	argoGroup      = "argoproj.io"
)

// object is a Kubernetes object of any kind, and the file that it came from.
type object struct {
	unstructured.Unstructured
	// file is relative to the repository's root.
	file string
	// substitutes says that it has placeholders, and incomplete that something which decides what it deploys is lost.
	substitutes, incomplete bool
	// deferred is set if it only stands for a build.
	deferred *deferredBuild
	// implied marks the Namespace that stands for an Application's CreateNamespace.
	implied bool
	// madeBy is the ApplicationSet of an Application that no file states.
	madeBy *object
}

func newObject(apiVersion, kind, namespace, name string) *object {
	o := &object{}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}

func (o *object) group() string { return o.GroupVersionKind().Group }

func (o *object) is(group, kind string) bool { return o.GetKind() == kind && o.group() == group }

func (o *object) key() string { return o.GetNamespace() + "/" + o.GetName() }

func (o *object) String() string { return o.GetKind() + " " + strings.TrimPrefix(o.key(), "/") }

func (o *object) isEncrypted() bool { return o.mapAt("sops")["mac"] != nil }

// mapAt returns the map at the keys itself, or nil.
func (o *object) mapAt(keys ...string) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, keys...)
	found, _ := field.(map[string]any)
	return found
}

// decodeSpec fills a struct from the object's spec.
func (o *object) decodeSpec(into any) error {
	data, err := json.Marshal(o.Object["spec"])
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (o *object) annotate(key, value string) {
	if o.mapAt("metadata", "annotations") == nil {
		o.SetAnnotations(map[string]string{})
	}
	o.mapAt("metadata", "annotations")[key] = value
}

func (o *object) annotation(key string) string {
	value, _ := o.mapAt("metadata", "annotations")[key].(string)
	return value
}

func dotted(keys []string) string { return strings.Join(keys, ".") }

// reference names another object.
type reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// keyFrom gives the key of the object that the referrer means.
func (r reference) keyFrom(referrer *object) string {
	if r.Namespace == "" {
		return referrer.GetNamespace() + "/" + r.Name
	}
	return r.Namespace + "/" + r.Name
}
