package files

import (
	"testing"

	"keelson.io/keelson/apply/object"
)

func TestWhatMayBeDoneWithoutTheRecord(t *testing.T) {
	webhook := object.Ref{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration", Name: "a"}
	backend := object.Ref{Group: "apps", Kind: "Deployment", Namespace: "n", Name: "a"}
	for name, c := range map[string]struct {
		ref                             object.Ref
		listed, patch, written, dropped bool
		want                            bool
	}{
		"a corrected webhook":          {ref: webhook, listed: true, want: true},
		"its corrected backend":        {ref: backend, listed: true, want: true},
		"a patch of another's webhook": {ref: webhook, patch: true, want: true},
		"a dropped webhook":            {ref: webhook, listed: true, dropped: true, want: true},
		"a new object":                 {ref: webhook},
		"a write that was made":        {ref: webhook, listed: true, written: true},
		"any other deletion":           {ref: backend, listed: true, dropped: true},
	} {
		item := object.Item{Wanted: object.Wanted{Ref: c.ref}}
		if c.patch {
			item.Role = object.Patch
		}
		p := objectPlan{apply: []object.Item{item}}
		if c.dropped {
			p = objectPlan{dropped: []object.Ref{c.ref}}
		}
		var recorded []object.Ref
		if c.listed {
			recorded = append(recorded, c.ref)
		}
		written := map[object.Ref]string{}
		if c.written {
			written[c.ref] = item.Hash()
		}
		if apply, drop := planUnrecorded(p, recorded, written); (len(apply)+len(drop) == 1) != c.want {
			t.Errorf("%s: writes %d and deletes %d", name, len(apply), len(drop))
		}
	}
}
