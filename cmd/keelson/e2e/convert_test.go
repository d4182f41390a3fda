package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
)

func TestGuideFromFluxAdoptsAReleaseInPlace(t *testing.T) {
	s := harness.New(t)
	r := newGuideReader(t, s, toolbox.Kubectl)
	r.standIn("flux-system", "$NS-flux")
	s.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-flux}}\n" +
		strings.Replace(workload("Deployment", "helm-controller", "flux", ""), "$NS", "$NS-flux", 1))
	chart := s.Chart("shop", "1.0.0", harness.Files{
		"values.yaml":        "mode: a",
		"templates/web.yaml": workload("Deployment", "web", "web", "replicas: {{ .Values.replicas }}"),
	})
	repository := serveOneChart(t, "shop", chart.Archive)
	s.Helm3("install", "shop", chart.Path, "--set", "replicas=2").WantExit(0)
	const identity = "{.metadata.uid} {.spec.replicas} {.spec.template}"
	before := s.Field("deployment", "web", identity)

	flux := filepath.Join(s.Dir, "fleet-infra")
	s.Write(filepath.Join(flux, "clusters/lab/apps.yaml"), `
		apiVersion: kustomize.toolkit.fluxcd.io/v1
		kind: Kustomization
		metadata: {name: apps, namespace: $NS}
		spec:
		  path: ./apps
		  prune: true
		  targetNamespace: $NS
		  sourceRef: {kind: GitRepository, name: flux-system}
		  postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}`)
	s.Write(filepath.Join(flux, "apps/all.yaml"), `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: settings}
		data: {REPLICAS: "2", DOMAIN: example.test}
		---
		apiVersion: v1
		kind: ServiceAccount
		metadata: {name: shop, annotations: {host: "shop.${DOMAIN}"}}
		---
		apiVersion: source.toolkit.fluxcd.io/v1
		kind: HelmRepository
		metadata: {name: ours}
		spec: {url: "`+repository.URL+`"}
		---
		apiVersion: helm.toolkit.fluxcd.io/v2
		kind: HelmRelease
		metadata: {name: shop}
		spec:
		  chart: {spec: {chart: shop, sourceRef: {kind: HelmRepository, name: ours}}}
		  values: {replicas: "${REPLICAS}"}`)
	s.Keelson("validate", flux).WantExit(0).WantOutput("HelmRelease does nothing unless Flux", "keelson convert", "${DOMAIN} is applied as")

	r.follow("from-flux-or-argo-cd.md", map[string]func(){
		"Convert the repository":   func() { s.Keelson("validate", "converted").WantExit(0).WantNoOutput("keelson convert") },
		"Check the result":         func() { s.WantHistory("shop", "deployed") },
		"Stop the old controllers": func() { s.WantField("deployment", "$NS-flux/helm-controller", "{.spec.replicas}", "0") },
		"Start Keelson":            nil,
	})
	s.WantField("deployment", "web", identity, before)
	s.WantField("serviceaccount", "shop", "{.metadata.annotations.host}", "shop.example.test")
	s.WantHistory("shop", "superseded", "deployed")
}
