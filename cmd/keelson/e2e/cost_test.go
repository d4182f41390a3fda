package e2e

import (
	"maps"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestANewFileCostsOneRequestForEachObject(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+cm("b", "1")+cm("c", "1"))
	s.SyncWithoutDiff("the test counts the requests").WantExit(0)

	got := map[string]int{}
	for _, r := range s.Requests() {
		if r.Resource == "configmaps" || r.IsWrite() && (r.Resource == "manifests" || r.Resource == "events") {
			got[r.Verb+" "+r.Resource]++
		}
	}
	if want := map[string]int{"patch configmaps": 3, "create manifests": 1, "patch manifests": 1, "create events": 1}; !maps.Equal(got, want) {
		t.Errorf("the requests were %v, want %v", got, want)
	}
	if fields := manifestOf(s, "a.yaml").GetManagedFields(); len(fields) > 0 {
		t.Errorf("the record has managed fields: %v", fields)
	}
}

// A patch's answer comes as JSON and its watch as protobuf, which escape differently.
func TestARestartReadsNoObjectThatIsIntact(t *testing.T) {
	s := harness.New(t)
	s.NeedsKubernetes("1.32", "an env name with < and & in it")
	s.Apply(workload("Deployment", "web", "web", "replicas: 1"))
	s.Write("a.yaml", cm("a", "1")+`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS, annotations: {keelson.io/patch: "true"}}
spec: {template: {spec: {nodeSelector: {}, containers: [{name: extra, image: x, env: [{name: "a<b&c", value: "1"}]}]}}}
`)
	s.Keelson("sync").WantExit(0)

	before := len(s.Requests())
	s.SyncWithoutDiff("the test lists the requests").WantExit(0)
	for _, r := range s.Requests()[before:] {
		if r.Verb != "watch" && strings.Contains(r.URI, "/namespaces/"+s.Namespace+"/") {
			t.Errorf("the second pass asked for %s %s", r.Verb, r.URI)
		}
	}
}
