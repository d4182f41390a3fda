package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"keelson.io/keelson/deploy/toolbox"
)

const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}, annotations: {value: "{{ .Values.value }}"}}
    spec:
      serviceAccountName: NAME
      containers: [{name: main, image: "example.test/app:1", ports: [{containerPort: 80}], envFrom: [{configMapRef: {name: NAME}}]}]
`

const (
	account  = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: NAME}\n"
	settings = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\ndata: {value: \"{{ .Values.value }}\"}\n"
)

// pack makes a chart in the static directory, and returns its path.
func (s *instance) pack(name string, templates map[string]string) string {
	dir, static := s.path("charts", name), filepath.Join(s.dir, "static", "charts")
	write(filepath.Join(dir, "Chart.yaml"), "apiVersion: v2\nversion: 1.0.0\nname: "+name+"\n")
	write(filepath.Join(dir, "values.yaml"), "value: none\n")
	for file, text := range templates {
		write(filepath.Join(dir, "templates", file), text)
	}
	s.exec(s.tool(toolbox.Helm3), "package", dir, "--destination", static)
	return filepath.Join(static, name+"-1.0.0.tgz")
}

// smallChart has a Deployment, its ConfigMap and its ServiceAccount.
func (s *instance) smallChart() string {
	return s.pack("small", map[string]string{"all.yaml": strings.ReplaceAll(account+settings+deployment, "NAME", "{{ .Release.Name }}")})
}

// largeChart has that many times 50 objects, of which two thirds change with
// the value, and 25 CRDs of 25 kB each.
func (s *instance) largeChart(times int) string {
	templates := map[string]string{}
	for i := range 50 * times {
		templates[fmt.Sprintf("object%d.yaml",
			i)] = strings.ReplaceAll([]string{settings, deployment, account}[i%3], "NAME", fmt.Sprint("part", i/3))
	}
	var fields strings.Builder
	for i := range 150 {
		fmt.Fprintf(&fields, "            field%d:\n              type: string\n              description: %s\n",
			i, strings.Repeat(fmt.Sprintf("What field %d is for. ", i), 4))
	}
	for i := range 25 * times {
		templates[fmt.Sprintf("crd%d.yaml", i)] = fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "thing%ds.{{ .Release.Namespace }}.test"}
spec:
  group: "{{ .Release.Namespace }}.test"
  scope: Namespaced
  names: {kind: Thing%[1]d, plural: thing%[1]ds}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
%s`, i, fields.String())
	}
	return s.pack("large", templates)
}

func (s *instance) writeHelmChart(name, chart, value string) {
	write(s.path("manifests", s.name+"-"+name+".yaml"),
		fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: %s}\n"+
			"spec:\n  chart: https://%%{KUBERNETES_API}%%/static/charts/%s-1.0.0.tgz\n  valuesContent: 'value: %s'\n", name, s.name, chart, value))
}

func (s *instance) writeHelmCharts(n int) {
	for i := range n {
		s.writeHelmChart(fmt.Sprint("app", i), "small", "first")
	}
}

func (s *instance) configMaps(file, each int, value string) string {
	var text strings.Builder
	for i := range each {
		fmt.Fprintf(&text,
			"---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c%d-%d\n"+
				"  namespace: %s\n  labels: {app: bench}\ndata:\n  value: %s\n  text: %s\n",
			file, i, s.name, value, strings.Repeat("some settings ", 10))
	}
	return text.String()
}

func (s *instance) objectFile(i int) string {
	return filepath.Join(fmt.Sprint("group", i%20), fmt.Sprintf("%s-%d.yaml", s.name, i))
}

func (s *instance) writeObjects(files, each int) {
	for i := range files {
		write(s.path("manifests", s.objectFile(i)), s.configMaps(i, each, "first"))
	}
}
