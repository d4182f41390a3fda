package render

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart/internal/charttest"
	"keelson.io/keelson/source/chart/values"
)

func configMap(name, rest string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-" + name + "\n" + rest
}

// everything is a chart with each feature that shapes a release record.
func everything(t *testing.T) []byte {
	subchart := charttest.Files{
		"values.yaml":         "size: 1\nexports: {shared: {from: db}}",
		"templates/cm.yaml":   configMap("{{ .Chart.Name }}", "data: {values: {{ toJson .Values | quote }}}"),
		"templates/NOTES.txt": "not shown",
	}
	return charttest.Archive(t, "app", "1.0.0+build", charttest.Files{
		"Chart.yaml": `{apiVersion: v2, name: app, version: 1.0.0+build, kubeVersion: ">=1.20.0-0", dependencies: [
			{name: db, version: 1.x, import-values: [shared]}, {name: db, version: 1.x, alias: cache},
			{name: db, version: 1.x, alias: spare, condition: spare.enabled}, {name: lib, version: 1.0.0}]}`,
		"values.yaml": "removed: default\nkept: {a: 1}\nlist: [1, 2]\n" +
			"text: '{{ .Release.Namespace }}'\nspare: {enabled: true}",
		"values.schema.json":             `{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"fromSet":{"type":"integer"}}}`,
		"charts/db-1.2.0.tgz":            string(charttest.Archive(t, "db", "1.2.0", subchart)),
		"charts/lib/Chart.yaml":          "apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library",
		"charts/lib/templates/_name.tpl": `{{ define "lib.name" }}{{ .Chart.Name }}{{ end }}`,
		"crds/widget.yaml":               widgetCRD,
		"files/a.txt":                    "\ufeff<a>\r\n",
		"templates/NOTES.txt":            "Installed {{ .Release.Name }}.\n",
		"templates/empty.yaml":           "{{ if false }}x{{ end }}\n",
		"templates/comment.yaml":         "# nothing here",
		"templates/z.yaml":               "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: {{ .Release.Name }}}",
		"templates/a.yaml": configMap("a", `data:
  values: {{ toJson .Values | quote }}
  numbers: "{{ .Values.fromSet }} {{ .Values.fromFile }} {{ index .Values.list 1 | kindOf }}"
  more: "{{ include "lib.name" . }} {{ tpl .Values.text . }} {{ .Files.Get "files/a.txt" | b64enc }} {{ .Template.Name }}"
  cluster: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "example.com/v1/Widget" }}"
  lookup: "{{ (lookup "v1" "Namespace" "" "default").metadata.uid }}"
---
`) + configMap("b", ""),
		"templates/hooks.yaml": configMap("late", "  annotations: {helm.sh/hook: 'post-upgrade, "+
			"pre-delete', helm.sh/hook-weight: '5', helm.sh/hook-delete-policy: hook-succeeded}\n---\n") +
			"apiVersion: v1\nkind: Secret\nmetadata: {name: test, annotations: {helm.sh/hook: test}}",
	})
}

// helm4Noise is where Helm 4's record differs from Helm 3's: file times, empty
// hook times, and blank lines after an object.
var helm4Noise = regexp.MustCompile(`,"(?:schema)?modtime":"[^"]*"|"(?:started|completed)_at":"",|\n+(\n---\n)`)

type record struct {
	Chart, Hooks, Config json.RawMessage
	Manifest             string
	Info                 struct{ Notes string }
}

func storedRecord(t *testing.T, core corev1.CoreV1Interface, name string) record {
	secret, err := core.Secrets("default").Get(t.Context(), "sh.helm.release.v1."+name+".v1", metav1.GetOptions{})
	charttest.Must(t, err)
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	charttest.Must(t, err)
	var stored record
	charttest.Must(t, json.NewDecoder(unzipped).Decode(&stored))
	return stored
}

func TestTheRecordIsWhatHelmStores(t *testing.T) {
	cluster, err := throwaway.Start(t.Context(), throwaway.Options{Bare: true})
	charttest.Must(t, err)
	t.Cleanup(func() { charttest.Must(t, cluster.Stop()) })
	core, err := corev1.NewForConfig(cluster.Config)
	charttest.Must(t, err)

	archive := everything(t)
	low, high := "fromFile: 1000000\nkept: {b: yes}\nglobal: {g: <g>}", "kept: {c: 0o17}\nlist: [a, b]\ncache: {size: 2}"
	dir := charttest.Write(t, t.TempDir(), charttest.Files{"app.tgz": string(archive), "low": low, "high": high})
	merged, err := values.Merge([]values.Layer{{YAML: []byte(low)}, {YAML: []byte(high)}}, []values.Set{
		{Key: "fromSet", Value: "1000000", IsInt: true}, {Key: "list[1]", Value: "7", IsInt: true},
		{Key: "removed", Value: "null"}, {Key: "spare.enabled", Value: "False"}, {Key: "hosts", Value: "a,b"}, {Key: "port", Value: "80"},
	})
	charttest.Must(t, err)

	for _, tool := range []toolbox.Tool{toolbox.Helm3, toolbox.Helm4} {
		t.Run(string(tool), func(t *testing.T) {
			binary, err := toolbox.Path(t.Context(), tool)
			charttest.Must(t, err)
			charttest.Helm(t, binary)("install", string(tool), filepath.Join(dir, "app.tgz"),
				"--kubeconfig", cluster.Kubeconfig, "--namespace=default",
				"--values", filepath.Join(dir, "low"), "--values", filepath.Join(dir, "high"),
				"--set=fromSet=1000000", "--set=list[1]=7", "--set=removed=null",
				"--set=spare.enabled=False", `--set-string=hosts=a\,b`, "--set-string=port=80")
			stored := storedRecord(t, core, string(tool))

			output := mustRender(t, Input{
				Archive: archive, Values: merged.JSON, Integers: merged.Integers, Name: string(tool),
				Namespace: "default", KubeVersion: "v" + toolbox.Kubernetes(),
				Lookup: func(ctx context.Context, _, _, _, name string) ([]byte, error) {
					return core.RESTClient().Get().Resource("namespaces").Name(name).SetHeader("Accept", "application/json").DoRaw(ctx)
				},
			})
			compare := func(part, want, got string) {
				if tool == toolbox.Helm4 {
					want, got = helm4Noise.ReplaceAllString(want, "$1"), helm4Noise.ReplaceAllString(got, "$1")
				}
				if diff := cmp.Diff(want, got); diff != "" || strings.TrimSpace(want) == "" {
					t.Errorf("%s differs (-helm +ours):\n%s", part, diff)
				}
			}
			compare("config", string(stored.Config), string(merged.JSON))
			compare("notes", stored.Info.Notes, output.Notes)
			compare("manifest", stored.Manifest, output.Manifest)
			compare("hooks", string(stored.Hooks), string(output.Hooks))
			compare("chart", string(stored.Chart), string(output.Chart))
		})
	}
}
