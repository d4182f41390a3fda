package leave

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/sync/api"
)

func TestAChartThatKeelsonServesIsNamedUnlessK3sWouldAbort(t *testing.T) {
	const static = "https://%{KUBERNETES_API}%/static/charts"
	for _, row := range []struct{ spec, configPolicy, want string }{
		{"chart: '" + static + "/x?source=site'", "", "abort in it,"},
		{"chart: x, repo: '" + static + "'", "", "abort in it,"},
		{"chart: '" + static + "/x.tgz', failurePolicy: abort", "reinstall", "abort in its HelmChartConfig"},
		{"chart: '" + static + "/x.tgz', failurePolicy: abort", "", ""},
		{"chart: '" + static + "/x.tgz'", "abort", ""},
		{"chart: '" + static + "/x.tgz', chartContent: abcd", "", ""},
		{"chart: x, repo: 'https://example.test/static'", "", ""},
	} {
		var h api.HelmChart
		if err := yaml.Unmarshal([]byte("spec: {"+row.spec+"}"), &h); err != nil {
			t.Fatal(err)
		}
		if got := warningFor(&h, row.configPolicy); !strings.Contains(got, row.want) || (got == "") != (row.want == "") {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}
