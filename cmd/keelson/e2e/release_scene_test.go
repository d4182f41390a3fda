package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/api"
)

// releaseScene is a scene with a chart that keeps data, and that adds whatever
// objects its values list.
type releaseScene struct {
	*harness.Scene
	t   *testing.T
	app harness.Chart
}

var releaseAppFiles = harness.Files{
	"values.yaml": "{word: default, port: 80, size: 1Gi, objects: []}",
	"templates/app.yaml": `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: {{ .Release.Name }}}
		data: {word: {{ .Values.word | quote }}}
		---
		apiVersion: v1
		kind: Service
		metadata: {name: {{ .Release.Name }}}
		spec: {ports: [{port: {{ .Values.port }}}]}
		---
		apiVersion: v1
		kind: PersistentVolumeClaim
		metadata: {name: {{ .Release.Name }}}
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ .Values.size }}}}}
		{{- range .Values.objects }}
		---
		{{ toYaml . }}
		{{- end }}`,
}

func newReleaseScene(t *testing.T) releaseScene { return releaseSceneOf(t, harness.New(t)) }

func releaseSceneOf(t *testing.T, s *harness.Scene) releaseScene {
	s.Setenv("KEELSON_PRUNE_DELAY", "200ms")
	return releaseScene{Scene: s, t: t, app: s.Chart("app", "1.0.0", releaseAppFiles)}
}

// helmChartFields is a HelmChart. Its texts are the insides of YAML flow maps.
type helmChartFields struct {
	name, values, spec, annotations string
	// chart is the scene's app unless it is set.
	chart harness.Chart
}

func (r releaseScene) text(w helmChartFields) string {
	if w.chart.Path == "" {
		w.chart = r.app
	}
	if !strings.Contains(w.spec, "chart: ") {
		w.spec = "chartContent: " + w.chart.Base64() + ", " + w.spec
	}
	return fmt.Sprintf(
		"apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: $NS, annotations: {%s}}\nspec: {values: {%s}, %s}\n",
		w.name, w.annotations, w.values, w.spec)
}

// writeCharts writes each HelmChart to a file of its name.
func (r releaseScene) writeCharts(helmCharts ...helmChartFields) {
	r.t.Helper()
	for _, w := range helmCharts {
		r.Write(w.name+".yaml", r.text(w))
	}
}

// applyCharts applies each HelmChart as a person.
func (r releaseScene) applyCharts(helmCharts ...helmChartFields) {
	r.t.Helper()
	for _, w := range helmCharts {
		w.annotations = api.ClaimAnnotation + ": $NS, " + w.annotations
		r.Apply(r.text(w))
	}
}

func (r releaseScene) status(name string) (api.ReleaseStatus, bool) {
	r.t.Helper()
	for _, o := range r.Records("release") {
		var record api.Release
		data, err := o.MarshalJSON()
		r.Must(errors.Join(err, json.Unmarshal(data, &record)))
		if record.Status.HelmChart == r.Namespace+"/"+name {
			return record.Status, true
		}
	}
	return api.ReleaseStatus{}, false
}

func (r releaseScene) checkState(name string, state api.State, texts []string) error {
	r.t.Helper()
	status, _ := r.status(name)
	if status.State != state || slices.ContainsFunc(texts, func(text string) bool {
		return !strings.Contains(status.Message, r.Expand(text))
	}) {
		return fmt.Errorf("HelmChart %s is %q with the message %q, want %s with %q", name, status.State, status.Message, state, texts)
	}
	return nil
}

// waitState waits for a HelmChart's state, with all the texts in its message.
func (r releaseScene) waitState(name string, state api.State, texts ...string) {
	r.t.Helper()
	r.Eventually(func() error { return r.checkState(name, state, texts) })
}

func (r releaseScene) wantState(name string, state api.State, texts ...string) {
	r.t.Helper()
	r.Must(r.checkState(name, state, texts))
}

// waitApplied waits until a HelmChart rests at that revision.
func (r releaseScene) waitApplied(name string, revision int) {
	r.t.Helper()
	r.Eventually(func() error {
		if status, _ := r.status(name); status.State != api.Applied || status.Revision != revision {
			return fmt.Errorf("HelmChart %s is %q at revision %d (%s), want Applied at %d",
				name, status.State, status.Revision, status.Message, revision)
		}
		return nil
	})
}

func (r releaseScene) waitForgotten(name string) {
	r.t.Helper()
	r.Eventually(func() error {
		if status, ok := r.status(name); ok {
			return fmt.Errorf("HelmChart %s still has a record: %s, %s", name, status.State, status.Message)
		}
		return nil
	})
}

func (r releaseScene) wantWord(name, word string) {
	r.t.Helper()
	r.WantField("cm", name, "{.data.word}", word)
}

// guardData returns a check that the app's claims and Services are still those of now.
func (r releaseScene) guardData(names ...string) func() {
	r.t.Helper()
	uids := map[string]string{}
	for _, name := range names {
		uids["pvc "+name], uids["svc "+name] = r.UID("pvc", name), r.UID("svc", name)
	}
	return func() {
		r.t.Helper()
		for object, uid := range uids {
			kind, name, _ := strings.Cut(object, " ")
			r.WantExists(kind, name)
			r.WantField(kind, name, "{.metadata.uid}", uid)
		}
	}
}

// count says how many of Keelson's requests were of that verb, object and answer.
func (r releaseScene) count(verb, resource, name string, code int) int {
	r.t.Helper()
	return len(slices.DeleteFunc(r.Requests(), func(q throwaway.Request) bool {
		return q.DryRun || q.Verb != verb || q.Resource != resource || q.Name != name || q.Code != code
	}))
}

// storedRevision is a record as some other writer left it.
type storedRevision struct {
	number int
	status string
	age    time.Duration
	// manifest is added to the model's; stored replaces the whole record.
	manifest, stored string
}

// storeRevision stores a revision that is modelled on another, in place of any of its number.
func (r releaseScene) storeRevision(name string, model harness.Revision, f storedRevision) {
	r.t.Helper()
	var record map[string]any
	r.Must(json.Unmarshal(model.Raw, &record))
	then := time.Now().Add(-f.age)
	delete(record, "keelson")
	record["version"], record["manifest"] = f.number, model.Manifest+r.Expand(f.manifest)
	record["info"] = map[string]any{"status": f.status, "first_deployed": then, "last_deployed": then, "deleted": then}
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	r.Must(err)
	r.Must(errors.Join(json.NewEncoder(zip).Encode(record), zip.Close()))
	secret := fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, f.number)
	if f.number == model.Number {
		r.Delete("secret", secret)
	}
	r.Apply(fmt.Sprintf(`
		apiVersion: v1
		kind: Secret
		type: helm.sh/release.v1
		metadata: {name: %s, labels: {owner: helm, name: %s, status: %s, version: "%d", modifiedAt: "%d"}}
		stringData: {release: %q}`, secret, name, f.status, f.number, then.Unix(),
		cmp.Or(f.stored, base64.StdEncoding.EncodeToString(packed.Bytes()))))
}

// releaseJob is a hook for the app's objects, whose pod behaves as "fail", "hang" or "succeed".
func releaseJob(name, events, behave string) string {
	return fmt.Sprintf(
		`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {helm.sh/hook: %q}}, spec: {backoffLimit: 0, template: `+
			`{metadata: {labels: {throwaway.keelson.io/behave: %s}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`,
		name, events, behave)
}

// releaseMarker is a hook that runs nothing and is made anew each time.
func releaseMarker(name, events string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {helm.sh/hook: %q}}}`, name, events)
}

// releaseWorkload is a Deployment or a StatefulSet whose pods have the label app.
func releaseWorkload(kind, name, app, behave, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}}, template: `+
		`{metadata: {labels: {app: %[3]s, throwaway.keelson.io/behave: %s}}, spec: {containers: [{name: c, image: i}]}}, %s}}`,
		kind, name, app, behave, more)
}

func releaseObjects(objects ...string) string {
	return "objects: [" + strings.Join(objects, ", ") + "]"
}

// releaseCRD defines the kind Thing in a group.
func releaseCRD(group, scope, version string) string {
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.%s}, spec: {group: %[1]s, scope: %s, `+
			`names: {kind: Thing, plural: things, categories: [%s]}, versions: [{name: v1, served: true, storage: true, `+
			`schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, scope, version)
}
