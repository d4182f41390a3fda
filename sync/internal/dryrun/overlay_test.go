package dryrun

import (
	"errors"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
)

func TestResolve(t *testing.T) {
	configMap := func(namespace, name string) object.Ref {
		return object.Ref{Kind: "ConfigMap", Namespace: namespace, Name: name}
	}
	self, later := depends.File("m:a.yaml"), depends.File("m:later.yaml")
	graph := depends.New(func(depends.Node) {})
	graph.Link(later, []depends.Node{self}, nil)
	hasNamespace := func(name string) bool { return name == "here" }
	cluster := Cluster{Installed: []kube.Resource{api.HelmCharts}, HasNamespace: hasNamespace, Graph: graph}
	tooLate := &Step{Node: later, Outcomes: []object.Outcome{{Ref: object.Ref{Kind: "Namespace", Name: "late"}, Verb: object.Created}}}
	overlay := NewOverlay([]*Step{tooLate, {Outcomes: []object.Outcome{
		{Ref: object.Ref{Kind: "Namespace", Name: "coming"}, Verb: object.Created},
		{Ref: configMap("here", "coming"), Verb: object.Created},
		{Ref: configMap("here", "going"), Verb: object.Deleted},
	}}}, cluster).For(self)

	waits, conflict := &object.WaitingError{For: "something"}, &object.ConflictError{Holder: "a release"}
	helmChart := &kube.UnknownKindError{APIVersion: api.HelmCharts.APIVersion(), Kind: api.HelmCharts.Kind}
	patch := &kube.Object{}
	patch.Annotations = map[string]string{api.PatchAnnotation: "true"}
	for name, row := range map[string]struct {
		ref   object.Ref
		err   error
		after *kube.Object
		want  object.Verb
	}{
		"its namespace is coming":              {configMap("coming", "a"), waits, nil, object.Created},
		"nothing brings its namespace":         {configMap("nowhere", "a"), waits, nil, object.Waiting},
		"what depends on it has its namespace": {configMap("late", "a"), waits, nil, object.Waiting},
		"its kind is coming":                   {configMap("here", "a"), helmChart, nil, object.Created},
		"its kind is coming, but no namespace": {configMap("nowhere", "a"), helmChart, nil, object.Waiting},
		"nothing brings its kind":              {configMap("here", "a"), &kube.UnknownKindError{Kind: "B"}, nil, object.Waiting},
		"the object to patch is coming":        {configMap("here", "coming"), waits, patch, object.Updated},
		"only the patch's namespace is coming": {configMap("coming", "a"), waits, patch, object.Waiting},
		"its owner gives it up":                {configMap("here", "going"), conflict, nil, object.Created},
		"its owner keeps it":                   {configMap("here", "a"), conflict, nil, object.Failed},
		"it is invalid, in a coming namespace": {configMap("coming", "a"), errors.New("invalid"), nil, object.Failed},
	} {
		got := overlay.Resolve(object.Outcome{Ref: row.ref, After: row.after}.With(row.err))
		if done := row.want == object.Created || row.want == object.Updated; got.Verb != row.want || got.Done() != done {
			t.Errorf("%s: got %s (%v), want %s", name, got.Verb, got.Err, row.want)
		}
	}
}
