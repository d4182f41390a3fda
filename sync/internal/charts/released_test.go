package charts

import (
	"encoding/json"
	"os"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/reconcile"
)

// storedForms is what a HelmChart comes to in records and Jobs.
type storedForms struct {
	Inputs, Spec, Reference, JobPurpose, RecordName, Task string
	Origins                                               map[string]string
}

// The wanted values were computed by release 4765432. If one changed, an upgrade
// of Keelson would upgrade or retry every release, or end its Job.
func TestStoredFormsAreAsReleased(t *testing.T) {
	var rows []struct {
		Situation string
		Chart     *api.HelmChart
		Configs   []*api.HelmChartConfig
		Secrets   map[string]json.RawMessage
		Retry     []string
		Want      storedForms
	}
	data, err := os.ReadFile("testdata/released.json")
	must(t, err)
	must(t, json.Unmarshal(data, &rows))
	for _, row := range rows {
		t.Run(row.Situation, func(t *testing.T) {
			secrets := dryrun.Objects{}
			for name, text := range row.Secrets {
				secrets[object.RefOf(kube.Secrets, kube.Key{Namespace: row.Chart.Namespace, Name: name})] = &kube.Object{JSON: text}
			}
			f := &facts{key: row.Chart.Key(), spec: inputs.NewSpec(row.Chart, row.Configs), process: process{self: "host/1/2/run"}}
			f.settings, err = f.spec.Settings(nil)
			must(t, err)
			f.inputs.values, err = f.spec.Values(t.Context(), inputs.Overlay{Objects: secrets})
			must(t, err)
			f.status.located(inputs.TargetOf(row.Chart))
			f.status.resolvedLocally("sha256:abc", "")
			asReleased := taskFor(f, release.Decide(release.Situation{}), f.inputs.values.Secrets)
			asReleased.Options.ServerSide = false // That release had no such field, and its pods ignore it.
			task, err := json.Marshal(asReleased)
			must(t, err)
			wantEqual(t, row.Want, storedForms{
				Inputs:     f.inputsDigest(),
				Spec:       f.specDigest(),
				Reference:  f.spec.Reference(),
				JobPurpose: jobs.Purpose(f.spec, reconcile.NewRetryTokens(row.Retry...).String(), false),
				RecordName: RecordName(api.DefaultInstance, f.key),
				Task:       string(task),
				Origins:    f.inputs.values.Origins,
			})
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
