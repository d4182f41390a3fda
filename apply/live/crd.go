package live

import (
	"context"

	"keelson.io/keelson/apply/kube"
)

// crdHealth reads a CRD only while discovery lacks its kind. CRDs are too large to watch whole.
func (t *Tracker) crdHealth(ctx context.Context, name string) Health {
	if t.client.Kinds.Serves(name) {
		return Health{}
	}
	o, err := t.client.Get(ctx, kube.CRDs, "", name, kube.Whole)
	if err != nil || o == nil {
		return Health{Progressing, "not known to be established"}
	}
	var state reported
	_ = o.Into(&state) // A CRD with no status is not established.
	if state.has("Established") || o.Annotations[WaitAnnotation] == "none" {
		return Health{}
	}
	if names := state.find("NamesAccepted"); names.Status == "False" {
		return Health{Progressing, withDetail("not established", names.Message)}
	}
	return Health{Progressing, "not established"}
}
