package files

import (
	"errors"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

func TestWhatMayBeDoneWithoutTheRecord(t *testing.T) {
	webhook := object.Ref{Group: object.AdmissionGroup, Kind: "ValidatingWebhookConfiguration", Name: "a"}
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

func TestARenamedConfigurationGoesOnlyIfItIsToBlame(t *testing.T) {
	renamed := object.Ref{Group: object.AdmissionGroup, Kind: "ValidatingWebhookConfiguration", Name: "b"}
	p := objectPlan{apply: []object.Item{{Wanted: object.Wanted{Ref: renamed}}}}
	if !awaitsConfiguration(p, nil) || awaitsConfiguration(p, []object.Ref{renamed}) {
		t.Error("a configuration is awaited unless the record lists it")
	}
	const webhooks, policy = `{"webhooks": [{"name": "a.test"}]}`, `{}`
	for name, c := range map[string]struct {
		content, refusal string
		want             bool
	}{
		"its webhook is dead":     {webhooks, `failed calling webhook "a.test": refused`, true},
		"another webhook is dead": {webhooks, `failed calling webhook "b.test": refused`, false},
		"a plain timeout":         {webhooks, "Timeout: request did not complete", false},
		"the policy denies":       {policy, "ValidatingAdmissionPolicy 'a' with binding 'x' denied request", true},
		"another policy denies":   {policy, "ValidatingAdmissionPolicy 'ab' with binding 'x' denied request", false},
	} {
		configuration := &kube.Object{JSON: []byte(c.content)}
		configuration.Name = "a"
		if got := blames(errors.New(c.refusal), configuration); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
