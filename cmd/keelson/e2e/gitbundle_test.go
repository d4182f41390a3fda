package e2e

import (
	"path/filepath"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

func TestGitBundlesAtDifferentPathsAreOneSource(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	syncFrom := func(name string, files harness.Files) {
		s.push(files)
		bundle := filepath.Join(s.Dir, name)
		s.git("bundle", "create", "-q", bundle, "--all")
		s.Setenv("KEELSON_GIT_URL", bundle)
		s.Keelson("sync").WantExit(0)
	}
	syncFrom("first.bundle", harness.Files{
		"a.yaml": cm("a", "1"), "b.yaml": cm("b", "1"), "c.yaml": cm("c", "1"),
		"shop/chart.yaml": "apiVersion: helm.cattle.io/v1\nkind: HelmChart\n" +
			"metadata: {name: shop, namespace: $NS, annotations: {keelson.io/values-files: prod.yaml}}\nspec: {chart: ../charts/shop}\n",
		"shop/prod.yaml": "db: {v: one}",
		"charts/shop/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n" +
			"dependencies: [{name: db, version: 1.0.0, repository: 'file://../db'}]\n",
		"charts/db/Chart.yaml":        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
		"charts/db/templates/db.yaml": cm("db", "{{ .Values.v }}"),
	})
	s.waitValue("db", "one")
	syncFrom("second.bundle", harness.Files{"c.yaml": "", "shop/prod.yaml": "db: {v: two}"})
	s.waitValue("db", "two")
	s.WantGone("configmap", "c")
}
