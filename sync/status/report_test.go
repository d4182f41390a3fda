package status

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// Scripts rely on every field here. Add to it, and change nothing.
const promised = `{
 "healthy": false, "instance": "keelson", "summary": "1 file, 1 release: 1 held, 1 ready", "problems": [],
 "leader": {"server": "one", "process": "host/1/2/run", "expired": false},
 "sources": [
  {"name": "m", "type": "directory", "location": "/m", "server": "one", "keelsonVersion": "2", "revision": "r", "record": "m-one"},
  {"name": "m", "type": "directory", "location": "/m", "server": "two", "keelsonVersion": "1", "revision": "r", "record": "",
   "error": "e", "warnings": ["w"], "changed": "2020-01-01T00:00:00Z"}],
 "files": [{
  "name": "m:a.yaml", "source": "m", "path": "a.yaml", "revision": "r", "checksum": "aaa",
  "state": "held", "health": "failing", "label": "held",
  "message": "m", "problems": ["p"], "warnings": ["w"], "dependsOn": ["d"], "objects": 2, "changed": "2020-01-01T00:00:00Z",
  "held": [{"object": "Namespace/n", "reason": "data"}],
  "drift": [{"group": "apps", "kind": "Deployment", "namespace": "n", "name": "d", "message": "x", "failing": true}],
  "unready": [{"group": "apps", "kind": "Deployment", "namespace": "n", "name": "d", "message": "x", "failing": true}],
  "history": [{"time": "2020-01-01T00:00:00Z", "revision": "r", "state": "applied", "message": "h"}]}],
 "releases": [{
  "name": "n/web", "state": "applied", "health": "healthy", "label": "ready", "objects": 0,
  "file": "m:a.yaml", "namespace": "t", "chart": "web", "version": "1.0.0", "revision": 3}],
 "disagreements": [{"source": "m", "path": "a.yaml", "applied": "aaa", "copies": [
  {"server": "one", "location": "/m", "checksum": "aaa", "keelsonVersion": "2"},
  {"server": "two", "location": "/m", "checksum": "", "keelsonVersion": "1"}]}]
}`

func TestJSONIsAsPromised(t *testing.T) {
	when := metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	remarks := []api.Remark{{Ref: object.Ref{Group: "apps", Kind: "Deployment", Namespace: "n", Name: "d"}, What: "x", Failing: true}}
	agreed := api.Copy{Path: "b.yaml", Checksum: "bbb"}
	facts := Facts{Instance: "keelson", Lease: &Lease{Holder: "host/1/2/run"}, View: api.View{
		Sources: []*api.Source{
			{ObjectMeta: metav1.ObjectMeta{Name: "m-one"},
				Status: api.SourceStatus{Name: "m", Type: "directory", Location: "/m", Server: "one", Version: "2", Revision: "r",
					Writer: "host/1/2/run", Shared: true, Copies: []api.Copy{{Path: "a.yaml", Checksum: "aaa"}, agreed}}},
			{Status: api.SourceStatus{Name: "m", Type: "directory", Location: "/m", Server: "two", Version: "1", Revision: "r",
				Error: "e", Warnings: []string{"w"}, Changed: when, Shared: true, Copies: []api.Copy{agreed}}}},
		Manifests: []*api.Manifest{{Status: api.ManifestStatus{Source: "m", Path: "a.yaml", Revision: "r", Checksum: "aaa", Objects: 2,
			Report: api.Report{
				State: api.Held, Message: "m", Problems: []string{"p"}, Warnings: []string{"w"}, DependsOn: []string{"d"},
				Held:  []api.Hold{{ID: "Namespace/n", Reason: "data"}},
				Drift: remarks, Unready: remarks, History: []api.Event{{Time: when, Revision: "r", State: api.Applied, Message: "h"}}}}}},
		Releases: []*api.Release{{Status: api.ReleaseStatus{HelmChart: "n/web", File: "m:a.yaml",
			Target: release.Target{Namespace: "t"}, Revision: 3,
			Contents: release.State{Chart: release.Chart{Name: "web", Version: "1.0.0"}}, Report: api.Report{State: api.Applied}}}},
	}}
	data, err := json.Marshal(facts.Report())
	if err != nil {
		t.Fatal(err)
	}
	var got, want any
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(promised), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
