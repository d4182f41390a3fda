package status

import (
	"encoding/json"
	"strings"
	"testing"

	"keelson.io/keelson/sync/api"
)

func TestAReportHidesCredentialsInURLs(t *testing.T) {
	const message = "fetch https://me:hunter2@host/chart.tgz"
	messages, remarks := []string{message}, []api.Remark{{What: message}}
	recorded := api.Report{
		State: api.Failed, Message: message, Problems: messages, Warnings: messages,
		Drift: remarks, Unready: remarks, History: []api.Event{{Message: message}},
	}
	facts := Facts{Problems: messages, View: api.View{
		Sources:   []*api.Source{{Status: api.SourceStatus{Error: message, Warnings: messages}}},
		Manifests: []*api.Manifest{{Status: api.ManifestStatus{Report: recorded}}},
		Releases:  []*api.Release{{Status: api.ReleaseStatus{Report: recorded}}},
	}}
	text, err := json.Marshal(facts.Report())
	if err != nil || strings.Contains(string(text), "hunter2") || !strings.Contains(string(text), "//***@host") {
		t.Errorf("got %s, %v", text, err)
	}
	if messages[0] != message {
		t.Error("the record was changed")
	}
}
