package render

import (
	"encoding/json"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/chart/internal/charttest"
)

const untouched = "apiVersion:   v1 # odd spacing\nkind: Service\nmetadata: {name: web}"

var patchable = charttest.Files{
	"templates/web.yaml": untouched + `
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {tier: front}
spec:
  template:
    spec:
      containers:
      - {name: app, image: app, args: ["on", "010"]}
      - {name: sidecar, image: side}
`,
	"templates/hook.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook\n" +
		"  annotations: {helm.sh/hook: pre-install}\ndata:\n  script: |\n    run\n",
}

func TestPatches(t *testing.T) {
	for _, row := range []struct {
		name  string
		lists []string
		// want and lacks are sought in the objects as JSON, hooks last.
		want, lacks string
	}{
		{"a merge keeps the other containers", []string{`[{patch: "{kind: Deployment, metadata: {name: web, ` +
			`namespace: apps}, spec: {template: {spec: {containers: [{name: app, image: new}]}}}}"}]`},
			`"containers":[{"args":["on","010"],"image":"new","name":"app"},{"image":"side","name":"sidecar"}]`, "namespace"},
		{"a target by label, with a bare patch", []string{`[{target: {labelSelector: tier=front}, patch: "spec: {replicas: 3}"}]`},
			`"replicas":3`, "config.kubernetes.io"},
		{"JSON patches in order", []string{
			`[{target: {kind: Deploy.*}, patch: "- {op: add, path: /spec/replicas, value: 1}"}]`,
			`[{target: {group: apps, name: web}, patch: '[{"op": "replace", "path": "/spec/replicas", "value": 2}]'}]`,
		}, `"replicas":2,"template":{"spec":{"containers":[{"args":["on","010"]`, `"replicas":1`},
		{"a JSON patch in YAML's flow style", []string{`[{target: {kind: Deployment}, patch: "[{op: add, path: /spec/replicas, value: 7}]"}]`},
			`"replicas":7`, `"op"`},
		{"a deletion", []string{`[{target: {kind: Deployment}, patch: "$patch: delete"}]`}, "Service", "Deployment"},
		{"a hook", []string{`[{target: {name: hook}, patch: "data: {a: b}"}]`},
			`hook {"apiVersion":"v1","data":{"a":"b","script":"run`, "annotations\":{}"},
		{"a hook made a plain object", []string{`[{target: {name: hook}, patch: "metadata: {annotations: {helm.sh/hook: null}}"}]`},
			"ConfigMap", "hook {"},
		{"no match", []string{`[{target: {kind: Deployment, namespace: other}, patch: "spec: {replicas: 3}"}]`},
			"patch 1 matches no object", "replicas"},
	} {
		t.Run(row.name, func(t *testing.T) {
			input := inputOf(t, patchable)
			input.Patches = row.lists
			output := mustRender(t, input)
			got := strings.Join(output.Warnings, "\n")
			asJSON := func(text string) string {
				encoded, err := yaml.YAMLToJSON([]byte(text))
				charttest.Must(t, err)
				return string(encoded)
			}
			for text := range strings.SplitSeq(output.Manifest, "---\n") {
				got += asJSON(text)
			}
			var hooks []release.Hook
			if output.Hooks != nil {
				charttest.Must(t, json.Unmarshal(output.Hooks, &hooks))
				got += "hook " + asJSON(hooks[0].Manifest)
			}
			if !strings.Contains(got, row.want) || strings.Contains(got, row.lacks) {
				t.Errorf("got %s\nwant %s and no %s", got, row.want, row.lacks)
			}
			if !strings.Contains(output.Manifest, "# Source: app/templates/web.yaml\n"+untouched+"\n") {
				t.Errorf("an unpatched object changed:\n%s", output.Manifest)
			}
		})
	}
}

func TestBadPatches(t *testing.T) {
	for want, list := range map[string]string{
		"must be a list":  `patch: x`,
		"unknown field":   `[{path: /etc/patch.yaml}]`,
		"patch is empty":  `[{target: {kind: Service}}]`,
		"needs a target":  `[{patch: "- {op: remove, path: /spec}"}]`,
		"of its own":      `[{patch: "spec: {}"}]`,
		"patch 1: target": `[{target: {name: "("}, patch: "spec: {}"}]`,
		"patch 1: Service web in app/templates/web.yaml": `[{target: {kind: Service}, patch: "- {op: remove, path: /spec/gone}"}]`,
	} {
		t.Run(want, func(t *testing.T) {
			input := inputOf(t, patchable)
			input.Patches = []string{list}
			_, err := shared.Render(t.Context(), input)
			charttest.WantError(t, err, want)
		})
	}
}
