package dryrun

import (
	"errors"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
)

// Objects maps each object to its content, which is nil for one that is deleted.
type Objects map[object.Ref]*kube.Object

// Get returns an object as it would be, if the map has a say in that.
func (m Objects) Get(ref object.Ref) (o *kube.Object, known bool) {
	o, known = m[ref]
	return o, known
}

// Deletes reports whether the object would be deleted.
func (m Objects) Deletes(ref object.Ref) bool {
	o, known := m[ref]
	return known && o == nil
}

// Overlay is what the dry runs so far would have made of the cluster. A later
// dry run reads it in front of the cluster, as the server can't check an object
// whose namespace or kind is still to come. It does not change once made.
type Overlay struct {
	// Objects has what the files would write or delete.
	Objects Objects

	cluster Cluster
	// kinds is by "group/version/Kind"; apis has "group/version" too.
	kinds map[string]kind
	apis  map[string]bool
	// created has the step that would create each object.
	created map[object.Ref]depends.Node
	deleted map[object.Ref]bool
	// viewer is the step that the overlay is read for, if it is for one.
	viewer depends.Node
}

type kind struct {
	resource  kube.Resource
	definedBy depends.Node
}

// Cluster is what an overlay needs to know beside the steps.
type Cluster struct {
	// Installed are the kinds that a sync defines before it starts.
	Installed []kube.Resource
	// AssumedAPIs are those that charts are to see, whatever is served.
	AssumedAPIs  []string
	HasNamespace func(name string) bool
	Graph        *depends.Graph
}

// NewOverlay gathers what the steps would bring about. Nil ones have not been tried yet.
func NewOverlay(steps []*Step, cluster Cluster) *Overlay {
	v := &Overlay{
		Objects: Objects{},
		cluster: cluster,
		kinds:   map[string]kind{},
		apis:    map[string]bool{},
		created: map[object.Ref]depends.Node{},
		deleted: map[object.Ref]bool{},
	}
	v.define(cluster.Installed, "")
	for _, step := range steps {
		if step != nil {
			v.add(step)
		}
	}
	return v
}

func (v *Overlay) define(resources []kube.Resource, by depends.Node) {
	for _, r := range resources {
		name := r.APIVersion() + "/" + r.Kind
		v.kinds[name] = kind{resource: r, definedBy: by}
		v.apis[name], v.apis[r.APIVersion()] = true, true
	}
}

func (v *Overlay) add(step *Step) {
	for _, o := range step.Outcomes {
		switch o.Verb {
		case object.Created:
			v.created[o.Ref] = step.Node
		case object.Deleted:
			v.deleted[o.Ref] = true
		}
		written := o.Done() && o.After != nil
		if written {
			v.define(object.Defines(&object.Wanted{Ref: o.Ref, JSON: o.After.JSON}), step.Node)
		}
		if step.Release == nil && (written || o.Verb == object.Deleted) {
			v.Objects[o.Ref] = o.After
		}
	}
}

// For returns the overlay as one step sees it: without the objects and kinds of
// the steps that depend on it, which would come too late.
func (v *Overlay) For(node depends.Node) *Overlay {
	seen := *v
	seen.viewer = node
	return &seen
}

func (v *Overlay) comesInTime(from depends.Node) bool {
	return v.viewer == "" || !v.cluster.Graph.WaitsFor(from, v.viewer)
}

func (v *Overlay) creates(ref object.Ref) bool {
	by, created := v.created[ref]
	return created && v.comesInTime(by)
}

// Deletes reports whether a file or a release would delete the object.
func (v *Overlay) Deletes(ref object.Ref) bool { return v.deleted[ref] }

// Deletions counts the objects that files and releases would delete.
func (v *Overlay) Deletions() int { return len(v.deleted) }

// createsNamespace reports whether a file or a release would create the namespace.
func (v *Overlay) createsNamespace(name string) bool {
	return v.creates(object.Ref{Kind: kube.Namespaces.Kind, Name: name})
}

// BringsAPI reports whether "group/version" or "group/version/Kind" would come to be served.
func (v *Overlay) BringsAPI(name string) bool { return v.apis[name] }

// APIs lists, sorted, what a chart would find served as a result of the other steps.
func (v *Overlay) APIs() []string {
	apis := slices.Clone(v.cluster.AssumedAPIs)
	for name, k := range v.kinds {
		if v.viewer == "" || k.definedBy != v.viewer && v.comesInTime(k.definedBy) {
			apis = append(apis, name, k.resource.APIVersion())
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}

// Resolve turns the outcome of a write that the server could not try, for want
// of something that the same sync brings, into the outcome that it would then have.
func (v *Overlay) Resolve(o object.Outcome) object.Outcome {
	const unchecked = "not checked by the server, as "
	var unknown *kube.UnknownKindError
	var conflict *object.ConflictError
	resolved := o
	resolved.Verb, resolved.Err = object.Created, nil
	switch {
	case o.Done():
		return o
	case o.Verb == object.Waiting && o.After != nil && o.After.Annotations[api.PatchAnnotation] == "true":
		if !v.creates(o.Ref) {
			return o
		}
		resolved.Verb, resolved.Reason = object.Updated, "a patch; "+unchecked+"the object is still to come"
	case errors.As(o.Err, &unknown):
		k, coming := v.kinds[unknown.APIVersion+"/"+unknown.Kind]
		if !coming || !v.comesInTime(k.definedBy) {
			return o
		}
		if !k.resource.Namespaced {
			resolved.Namespace = ""
		} else if !v.createsNamespace(o.Namespace) && !v.cluster.HasNamespace(o.Namespace) {
			return o.With(&object.WaitingError{For: "namespace " + o.Namespace + " doesn't exist yet; create it, or add it to a file"})
		}
		resolved.Reason = unchecked + "its kind is still to come"
	case errors.As(o.Err, &conflict) && v.deleted[o.Ref]:
		resolved.Reason = "once " + conflict.Holder + " has let it go"
	case o.Verb == object.Waiting && v.createsNamespace(o.Namespace):
		resolved.Reason = unchecked + "its namespace is still to come"
	default:
		return o
	}
	return resolved
}
