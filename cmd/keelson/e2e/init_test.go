package e2e

import (
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestInitWritesFilesThatWork(t *testing.T) {
	s := harness.New(t)
	s.Keelson("init", "--fleet", "fleet").WantExit(0).WantOutput("Next, name your clusters")
	s.Keelson("validate", "--all-clusters", "fleet").WantExit(0).WantNoOutput("warning:")
	s.Keelson("render", "--cluster-name=lab", "fleet").WantExit(0).WantOutput("Hello from lab")

	s.Keelson("init", "site").WantExit(0).WantOutput("wrote site/hello.yaml", "keelson sync --manifests-dir site")
	s.Keelson("validate", "site").WantExit(0).WantNoOutput("warning:")
	edited := strings.ReplaceAll(s.Read(s.Dir+"/site/hello.yaml"), "default", s.Namespace)
	s.Write(s.Dir+"/site/hello.yaml", edited)
	s.Keelson("init", "site").WantExit(2).WantOutput("nothing was written")
	s.Keelson("sync", "--manifests-dir=site").WantExit(0)
	s.WantField("configmap", "hello", "{.data.greeting}", "Hello from Keelson")
}
