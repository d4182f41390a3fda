package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/cmd/internal/harness"
)

// modelObject is one of the objects that a history plays with, as "Kind/name".
type modelObject string

const (
	modelClaim       modelObject = "PersistentVolumeClaim/volume"
	modelStatefulSet modelObject = "StatefulSet/db"
	modelService     modelObject = "Service/lb"
	modelCRD         modelObject = "CustomResourceDefinition/gadgets.$NS.test"
)

var modelObjects = []modelObject{"Secret/password", "ConfigMap/settings", modelClaim, modelStatefulSet, modelService, modelCRD}

func (o modelObject) kindAndName() (kind, name string) {
	kind, name, _ = strings.Cut(string(o), "/")
	return kind, name
}

// inRelease is the owner that is no file of objects.
const inRelease = "chart.yaml"

// intent is what the operator wants. The files say it, but for a slip.
type intent struct {
	// files are the names of the two files of objects.
	files [2]string
	// owner maps each wanted object to its file, or to inRelease.
	owner map[modelObject]string

	value int
	// replicas is zero if the StatefulSet leaves them to others.
	replicas, gigabytes int
	clusterIP           bool
	fieldDropped        bool
	// waiting adds an object of a kind that never comes to each file.
	waiting bool
	slip    *slip
}

// slip is a mistake in one owner's text.
type slip struct {
	name, owner string
	edit        func(text string) string
	// meansAnother says that the text is valid and names another object, so that a prune is right.
	meansAnother bool
}

func replaceFirst(old, next string) func(string) string {
	return func(text string) string { return strings.Replace(text, old, next, 1) }
}

var fileSlips = []slip{
	{name: "a forgotten ---", edit: replaceFirst("\n---\n", "\n")},
	{name: "a tab", edit: replaceFirst("\nmetadata:", "\n\tmetadata:")},
	{name: "a mistyped kind", edit: replaceFirst("kind: ", "kind: X")},
	{name: "a mistyped apiVersion", edit: replaceFirst("v1\n", "v11\n")},
	{name: "a mistyped namespace", edit: replaceFirst("namespace: $NS", "namespace: $NS-x")},
	{name: "a mistyped name", edit: replaceFirst("{name: ", "{name: x"), meansAnother: true},
	{name: "a cut file", edit: func(text string) string { return text[:max(strings.LastIndex(text, "---\n"), 0)] }, meansAnother: true},
}

var chartSlips = []slip{
	{name: "a mistyped HelmChart name", edit: replaceFirst("{name: app", "{name: ap")},
	{name: "a mistyped chart", edit: replaceFirst("/charts/", "/chats/")},
	{name: "a mistyped HelmChart kind", edit: replaceFirst("kind: HelmChart", "kind: HelmChrat")},
	{name: "a mistyped valuesContent", edit: replaceFirst("objects:", "objetcs:"), meansAnother: true},
}

func (w *intent) document(o modelObject) string {
	kind, name := o.kindAndName()
	head := func(apiVersion string) string {
		return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: $NS}\n", apiVersion, kind, name)
	}
	switch o {
	case modelClaim:
		return pvc(name)
	case modelService:
		serviceType := map[bool]string{true: "ClusterIP", false: "LoadBalancer"}[w.clusterIP]
		return head("v1") + "spec: {type: " + serviceType + ", ports: [{port: 80}]}\n"
	case modelStatefulSet:
		replicas := ""
		if w.replicas > 0 {
			replicas = fmt.Sprintf("replicas: %d, ", w.replicas)
		}
		return head("apps/v1") + "spec: {" + replicas + "serviceName: db, podManagementPolicy: Parallel,\n" +
			"  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, selector: {matchLabels: {app: db}},\n" +
			"  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: example.test/db}]}},\n" +
			"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce],\n" +
			fmt.Sprintf("    resources: {requests: {storage: %dGi}}}}]}\n", w.gigabytes)
	case modelCRD:
		second := map[bool]string{true: "", false: ", second: {type: string}"}[w.fieldDropped]
		return strings.Replace(head("apiextensions.k8s.io/v1"), ", namespace: $NS", "", 1) +
			"spec: {group: $NS.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true,\n" +
			"  storage: true, schema: {openAPIV3Schema: {type: object, properties: {first: {type: string}" + second + "}}}}]}\n"
	}
	field := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	return head("v1") + fmt.Sprintf("%s: {k: v%d}\n", field, w.value)
}

func (w *intent) objectsOf(owner string) []modelObject {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.owner)), func(o modelObject) bool { return w.owner[o] != owner })
}

// save writes the directory. chartURL is a chart that renders its value "objects".
func (w *intent) save(s *harness.Scene, chartURL string) {
	for _, owner := range []string{w.files[0], w.files[1], inRelease} {
		text := ""
		for _, o := range w.objectsOf(owner) {
			text += w.document(o)
		}
		if owner == inRelease {
			text = fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\n"+
				"spec:\n  chart: %q\n  valuesContent: |\n    objects: %q\n", chartURL, text)
		} else if w.waiting {
			text += "---\napiVersion: never.test/v1\nkind: Never\nmetadata: {name: of-" + owner + ", namespace: $NS}\n"
		}
		if w.slip != nil && w.slip.owner == owner {
			text = w.slip.edit(text)
		}
		s.Write(owner, text)
	}
}

// wanted reports whether the files, as anyone would read them, still ask for the object.
func (w *intent) wanted(o modelObject) bool {
	owner, stated := w.owner[o]
	return stated && (w.slip == nil || !w.slip.meansAnother || w.slip.owner != owner)
}

// loses reports whether making the object's owner equal to the intent would lose the asset.
func (w *intent) loses(a asset) bool {
	_, stated := w.owner[a.of]
	switch {
	case !stated || w.slip != nil && w.slip.owner == w.owner[a.of]:
		return true
	case a.of == modelStatefulSet:
		return a.ordinal >= cmp.Or(w.replicas, 1)
	case a.of == modelService:
		return w.clusterIP
	case a.of == modelCRD:
		return a.field == "second" && w.fieldDropped
	}
	return false
}
