package schema

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
)

const kilnCRD = `
spec:
  group: example.test
  names: {kind: Kiln, plural: kilns}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              heat: {type: number}
              fuel: {type: string, enum: [gas, wood]}
              port: {x-kubernetes-int-or-string: true}
              notes: {type: object, x-kubernetes-preserve-unknown-fields: true}
              loads: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}
              shelves: {type: object, additionalProperties: {type: integer}}
              anything: {type: object, additionalProperties: true}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: object}}}`

func wanted(t *testing.T, apiVersion, kind, body string) *object.Wanted {
	t.Helper()
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, "apiVersion: %s\nkind: %s\n%s", apiVersion, kind, body))
	if err != nil {
		t.Fatal(err)
	}
	return &object.Wanted{Ref: object.Ref{Group: kube.GroupOf(apiVersion), Kind: kind}, APIVersion: apiVersion, JSON: text}
}

func describe(problems []Problem) string {
	var lines []string
	for _, p := range problems {
		level := map[bool]string{true: "fault", false: "warning"}[p.Certain]
		lines = append(lines, fmt.Sprintf("%s %s: %s; %s", level, strings.Join(p.Keys, "/"), p.Cause, p.Hint))
	}
	return strings.Join(lines, "\n")
}

func TestCheck(t *testing.T) {
	const pod, kiln = "v1 Pod", "example.test/v1 Kiln"
	checker, kinds := NewChecker(), Kinds{}
	kinds.Add(checker.Define(wanted(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", kilnCRD)), true)
	for _, c := range []struct{ situation, kind, body, want string }{
		{"sound", pod, "spec: {volumes: [{name: a, emptyDir: {sizeLimit: 1}}], containers: [{livenessProbe: {tcpSocket: {port: web}}}]}", ""},
		{"nulls and a status", pod, "metadata: {creationTimestamp: null}\nspec: {nodeName: null, odd: null}\nstatus: {odd: 1}", ""},
		{"a CRD", "apiextensions.k8s.io/v1 CustomResourceDefinition", kilnCRD, ""},
		{"misspelt in a list", pod, "spec: {containers: [{}, {imag: a}]}",
			"warning spec/containers/1/imag: Pod has no field spec.containers[1].imag; did you mean image?"},
		{"wrong case", pod, "spec: {NodeName: a}", "warning spec/NodeName: Pod has no field spec.NodeName; did you mean nodeName?"},
		{"misplaced", pod, "labels: {a: b}", "warning labels: Pod has no field labels; check its spelling"},
		{"number for a string", "v1 ConfigMap", "data: {a: 1}", "fault data/a: data.a must be a string; put it in quotes"},
		{"string for a number", "apps/v1 Deployment", "spec: {replicas: '2'}", "fault spec/replicas: spec.replicas must be a whole number; take"},
		{"fraction", "apps/v1 Deployment", "spec: {replicas: 1.5}", "fault spec/replicas: spec.replicas must be a whole number"},
		{"map for a list", pod, "spec: {containers: {name: a}}", "fault spec/containers: spec.containers must be a list; start each"},
		{"quantity", pod, "spec: {overhead: {memory: 1GB}}", "fault spec/overhead/memory: spec.overhead.memory must be a quantity"},
		{"base64", "v1 Secret", "data: {a: 'let me in'}", "fault data/a: data.a must be base64; encode it"},
		{"stand-in", pod, "spec: {overhead: {memory: " + snapshot.StandIn("x") + "}}", ""},
		{"misspelt kind", "apps/v1 Deploymnet", "", "warning kind: apps/v1 has no kind Deploymnet; did you mean Deployment?"},
		{"kind of another API", "v1 Deployment", "", "warning kind: v1 has no kind Deployment; check"},
		{"misspelt version", "apps/v2 Deployment", "", "warning kind: apps/v2 has no kind Deployment; check"},
		{"removed API", "batch/v1beta1 CronJob", "", "fault apiVersion: Kubernetes 1.25 and later don't serve CronJob as batch/v1beta1"},
		{"API of older clusters", "flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema", "", "warning apiVersion: Kubernetes 1.32 and later"},
		{"version that the CRD lacks", "example.test/v2 Kiln", "",
			"fault apiVersion: the CRD of Kiln does not serve example.test/v2; use example.test/v1"},
		{"unknown API", "other.test/v1 Kiln", "spec: {a: 1}", ""},
		{"another CRD's kind", "example.test/v1 Wheel", "spec: {a: 1}", ""},
		{"sound and custom", kiln, "spec: {heat: 1, fuel: gas, port: a, notes: {a: 1}, loads: [{a: 1}], anything: {a: {b: 1}}}", ""},
		{"embedded", kiln, "spec: {inner: {apiVersion: v1, kind: X, metadata: {name: a}, spec: {}}}", ""},
		{"misspelt and custom", kiln, "spec: {haet: 1}", "fault spec/haet: Kiln has no field spec.haet; did you mean heat?"},
		{"choice", kiln, "spec: {fuel: coal}", `fault spec/fuel: spec.fuel must be one of "gas", "wood"`},
		{"value of a map", kiln, "spec: {shelves: {a: b}}", "fault spec/shelves/a: spec.shelves.a must be a whole number"},
		{"port", kiln, "spec: {port: true}", "fault spec/port: spec.port must be a whole number or a string"},
		{"custom metadata", kiln, "metadata: {lables: {}}", "warning metadata/lables: Kiln has no field metadata.lables; did you mean labels?"},
	} {
		apiVersion, kind, _ := strings.Cut(c.kind, " ")
		got := describe(checker.Check(kinds, wanted(t, apiVersion, kind, c.body)))
		if !strings.HasPrefix(got, c.want) || strings.Contains(got, "\n") || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.situation, got, c.want)
		}
	}

	kinds.Add(checker.Define(wanted(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", kilnCRD)), false)
	if got := describe(checker.Check(kinds, wanted(t, "example.test/v1", "Kiln", "spec: {haet: 1}"))); !strings.HasPrefix(got, "warning") {
		t.Errorf("with a CRD that the cluster may not have: got %q, want a warning", got)
	}
}
