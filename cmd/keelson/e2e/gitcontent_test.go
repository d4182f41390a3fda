package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/deploy/toolbox"
)

func TestGitHoldsChartsKustomizeAndSOPS(t *testing.T) {
	const password = "correct-horse-battery"
	s := newGitScene(t, gitserver.Options{})
	identity, err := age.GenerateX25519Identity()
	s.Must(err)
	keyFile := filepath.Join(s.Dir, "age.key")
	other, err := age.GenerateX25519Identity()
	s.Must(err)
	s.Write(keyFile, other.String()+"\n")
	s.Setenv("SOPS_DISABLE_VERSION_CHECK", "1")
	encrypt := func(text, fields string) string {
		plain := filepath.Join(s.Dir, "plain.yaml")
		s.Write(plain, text)
		return s.Tool(toolbox.Sops, "--encrypt", "--age", identity.Recipient().String(), "--encrypted-regex", fields, plain).WantExit(0).Stdout
	}
	secretOf := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {k: " + value + "}}"
	}
	s.WriteBytes(filepath.Join(s.repo.Work, "charts/packed-1.0.0.tgz"),
		s.Chart("packed", "1.0.0", harness.Files{"templates/a.yaml": cm("packed", "1")}).Archive)
	s.push(harness.Files{
		"charts/web/Chart.yaml":       "{apiVersion: v2, name: web, version: 0.1.0}",
		"charts/web/templates/a.yaml": secretOf(`"{{ .Values.password }}"`),
		"charts/web/templates/b.yaml": cm("web", "1"),
		"packed.yaml":                 gitHelmChart("packed", "charts/packed-1.0.0.tgz", ""),
		"web.yaml": encrypt(gitHelmChart("web", "charts/web",
			"  valuesContent: |\n    password: "+password+"\n"), "^valuesContent$"),
		"base/kustomization.yaml": "resources: [map.yaml]",
		"base/map.yaml":           cm("map", "1"),
		"prod/kustomization.yaml": "{namePrefix: prod-, resources: [../base, secret.yaml]}",
		"prod/secret.yaml": encrypt("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: $NS}, stringData: {k: "+
			password+"}}", "^stringData$"),
	})
	address := s.FreeAddress()
	daemon := s.Run("--age-key-file", keyFile, "--listen", address, "--serve-anonymous", "--debug")
	waitFile(s.Scene, "web.yaml", "Failed")
	waitFile(s.Scene, "prod/kustomization.yaml", "Failed")
	s.WantGone("helmchart", "web")
	s.WantGone("secret", "prod-db")

	t.Log("the right key needs neither a restart nor a commit")
	s.Write(keyFile, identity.String()+"\n")
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	s.WaitField("secret", "web", "{.data.k}", encoded)
	s.WaitField("secret", "prod-db", "{.data.k}", encoded)
	s.waitValue("prod-map", "1")
	s.waitValue("packed", "1")
	s.WantGone("configmap", "map")

	t.Log("the charts are served, and nothing else of the repository is")
	base := "https://" + address + "/static/"
	gitWaitServed(s.Scene, base+"charts/index.yaml", "packed-1.0.0.tgz")
	s.Helm3("show", "chart", base+"charts/web-0.1.0.tgz", "--ca-file", filepath.Join(s.StateDir, "tls/ca.crt")).
		WantExit(0).WantOutput("name: web")
	if status, body := gitCall(s.Scene, http.MethodGet, base+"base/map.yaml", "", nil); status != http.StatusNotFound {
		t.Errorf("a manifest is served: %d %s", status, body)
	}

	t.Log("a commit to a chart's template upgrades that release alone")
	s.WaitHistory("web", "deployed")
	s.push(harness.Files{"charts/web/templates/b.yaml": cm("web", "2"), "base/map.yaml": cm("map", "2")})
	s.waitValue("web", "2")
	s.waitValue("prod-map", "2")
	s.WaitHistory("web", "superseded", "deployed")
	s.WantHistory("packed", "deployed")

	t.Log("errors that quote a decrypted value don't show it")
	s.push(harness.Files{
		"charts/web/templates/c.yaml": `{{ fail (print "refusing " .Values.password) }}`,
		"bad.yaml": encrypt("{apiVersion: v1, kind: Service, metadata: {name: bad, namespace: $NS}, spec: {type: "+
			password+", ports: [{port: 80}]}}", "^type$"),
	})
	s.waitRecord("release", "{.status.message}", "refusing ")
	s.waitRecord("manifest", "{.status.message}", "Unsupported value")
	shown := map[string]string{
		"the log":    daemon.Stop().Stderr,
		"HelmCharts": fmt.Sprint(s.List("helmchart", "")),
		"events":     fmt.Sprint(s.List("event", "")),
	}
	shown["the files' events"] = s.Kubectl("get", "events", "--namespace", "default",
		"--field-selector", "involvedObject.kind=Manifest", "-o", "json").WantExit(0).Stdout
	for _, kind := range []string{"manifest", "release", "source"} {
		shown[kind+" records"] = fmt.Sprint(s.Records(kind))
	}
	for where, text := range shown {
		if strings.Contains(text, password) || strings.Contains(text, encoded) {
			t.Errorf("the password is in %s:\n%s", where, text)
		}
	}
}

func TestGitTargetsAndOrders(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	policy := func(selector, orders string) string {
		return "substitute: [a.yaml]\ntargets: [{paths: pos.yaml, selector: " + selector + "}, {paths: lab.yaml, clusters: lab}]\n" + orders
	}
	s.push(harness.Files{"keelson.yaml": policy("tier=store", ""), "a.yaml": cm("a", "$(cluster.name)"),
		"pos.yaml": cm("pos", "1"), "lab.yaml": cm("lab", "1")})
	s.Run("--cluster-name", "store-1", "--cluster-label", "tier=store", "--drift", "warn")
	s.waitValue("a", "store-1")
	s.waitValue("pos", "1")
	s.WantGone("configmap", "lab")

	t.Log("a mistyped label is held, and mending it releases the hold")
	uid := s.UID("configmap", "pos")
	s.push(harness.Files{"keelson.yaml": policy("tier=stoer", "")})
	waitFile(s.Scene, "pos.yaml", "Held")
	s.push(harness.Files{"keelson.yaml": policy("tier=store", "")})
	waitFile(s.Scene, "pos.yaml", "Applied")
	s.WantField("configmap", "pos", "{.metadata.uid}", uid)

	t.Log("suspend")
	s.push(harness.Files{"keelson.yaml": policy("tier=store", "suspend: [{paths: pos.yaml}]"), "pos.yaml": cm("pos", "2")})
	waitFile(s.Scene, "pos.yaml", "Suspended")
	s.WantField("configmap", "pos", "{.data.k}", "1")
	s.push(harness.Files{"keelson.yaml": policy("tier=store", "")})
	s.waitValue("pos", "2")

	t.Log("retry")
	waitFile(s.Scene, "pos.yaml", "Applied")
	s.Patch("configmap", "pos", `{data: {k: by hand}}`)
	s.waitRecord("manifest", "{.status.message}", "drift in")
	s.push(harness.Files{"keelson.yaml": policy("tier=store", "retry: [{paths: pos.yaml, clusters: store-1, token: 1}]")})
	s.waitValue("pos", "2")

	t.Log("a broken keelson.yaml changes nothing")
	s.push(harness.Files{"keelson.yaml": "tragets: []", "pos.yaml": cm("pos", "3")})
	s.waitRecord("source", "{.status.error}", "did you mean targets")
	s.WantField("configmap", "pos", "{.data.k}", "2")
	s.WantGone("configmap", "lab")

	t.Log("approve")
	s.push(harness.Files{"keelson.yaml": policy("tier=none", "approve: [{objects: ConfigMap/$NS/pos, clusters: store-1}]")})
	s.WaitGone("configmap", "pos")
	s.WantField("configmap", "a", "{.data.k}", "store-1")
}
