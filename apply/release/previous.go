package release

import (
	"slices"
	"sync"

	"keelson.io/keelson/apply/object"
)

// manifests gives each object as the last good revision states it, which is what Helm 3 merges
// against. The manifest is parsed only once an object is asked for.
func (p *past) manifests(r *Request) func(object.Ref) []byte {
	parse := sync.OnceValue(func() map[object.Ref][]byte {
		stated := map[object.Ref][]byte{}
		if p.good == nil {
			return stated
		}
		// What can't be parsed was never applied.
		parts, _ := parseManifest(r.Client.Kinds, p.good.manifest, "", r.Namespace)
		for _, part := range parts {
			stated[part.Ref] = part.JSON
		}
		return stated
	})
	return func(ref object.Ref) []byte { return parse()[ref] }
}

// isAutoscaled reports whether this revision, or a file, states an autoscaler for the object.
func (o *operation) isAutoscaled(ref object.Ref) bool {
	return slices.Contains(o.req.Autoscaled, ref) || slices.ContainsFunc(o.parts, func(p part) bool {
		target, scales := object.ScaleTarget(&p.Wanted)
		return scales && target == ref
	})
}
