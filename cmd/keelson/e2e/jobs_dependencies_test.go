package e2e

import (
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestAJobGetsAChartWithItsFetchedDependencies(t *testing.T) {
	s := harness.New(t)
	node := newLocalKubelet(t, s)
	db := s.Chart("db", "1.0.0", harness.Files{"templates/a.yaml": cm("of-db", "1")})
	repository := serveOneChart(t, "db", db.Archive)
	dependencies := "dependencies: [{name: db, version: 1.0.0, repository: '" + repository.URL + "'}]"
	s.Write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n"+dependencies)
	s.Write("web/Chart.lock", dependencies)
	s.Write("web.yaml", flowChart("web", "", "chart: ./web"))
	s.Run(jobFlags(s)...)

	pod := node.next("web")
	repository.Close()
	pod.run().WantExit(0)
	s.WaitField("helmchart", "web", harness.Condition("Ready", "status"), "True")
	s.WantExists("configmap", "of-db")
	s.WantHistory("web", "deployed")
}
