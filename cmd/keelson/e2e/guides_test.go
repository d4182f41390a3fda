package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

// The guides for those who come from k3s, Flux or Argo CD are followed in migration_test.go and convert_test.go.

// writeStarter runs keelson init, and moves what it writes to the scene's namespace.
func writeStarter(r *guideReader, dir string, flags ...string) {
	r.Keelson(append([]string{"init", dir}, flags...)...).WantExit(0)
	r.Must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "hello.yaml" {
			r.Write(path, r.localize(r.Read(path)))
		}
		return err
	}))
}

// guideFleet is the repository that keelson init --fleet writes, on a git server, with its status repository.
type guideFleet struct {
	server         *gitserver.Server
	source, status *gitserver.Repo
}

func newGuideFleet(r *guideReader, options gitserver.Options) guideFleet {
	options.Dir = r.t.TempDir()
	server, err := gitserver.Start(options)
	r.Must(err)
	r.t.Cleanup(server.Close)
	git := &gitScene{Scene: r.Scene, t: r.t, server: server}
	f := guideFleet{server, git.newRepo("fleet"), git.newRepo("status")}
	r.standIn("https://git.example.com", server.URL)
	r.Setenv("KEELSON_GIT_INTERVAL", "250ms")
	r.goToClone(f.source.Work)
	writeStarter(r, f.source.Work, "--fleet")
	git.pushTo(f.source, nil)
	git.pushTo(f.status, nil)
	r.shell("git branch --set-upstream-to origin/main").WantExit(0)
	return f
}

// runLab starts the daemon of the canary cluster.
func (f guideFleet) runLab(r *guideReader, flags ...string) {
	r.Run(append(flags, "--cluster-name=lab", "--git-url", f.source.URL, "--git-status-url", f.status.URL, "--state-dir=lab")...)
}

func TestGuideToSecrets(t *testing.T) {
	r := newGuideReader(t, harness.New(t), toolbox.Kubectl, toolbox.Sops)
	r.Must(os.Symlink(harness.Build(t, "filippo.io/age/cmd/age-keygen"), r.bin+"/age-keygen"))
	waitPassword := func(password string) {
		r.WaitField("secret", "db", "{.data.password}", base64.StdEncoding.EncodeToString([]byte(password)))
		if file := r.Read("db.yaml"); !strings.Contains(file, "password: ENC[") {
			t.Fatalf("the password is not encrypted:\n%s", file)
		}
	}
	r.Write("plain.yaml", cm("plain", "1"))
	r.startService()
	r.WaitExists("configmap", "plain")

	var uid string
	r.follow("secrets.md", map[string]func(){
		"Make a key": func() { r.Write(r.Dir+"/old.key", r.Read(r.etc+"/age.key")) },
		"Encrypt a Secret": func() {
			waitPassword("swordfish")
			uid = r.UID("secret", "db")
		},
		"Change a value": func() { waitPassword("marlin") },
		"Rotate the key": func() {
			r.Keelson("validate").WantExit(0)
			r.Keelson("validate", "--age-key-file=old.key").WantExit(1).WantOutput("db.yaml")
			// The daemon reads the new key with no reload.
			r.shell(`SOPS_AGE_KEY_FILE=/etc/keelson/age.key sops set db.yaml '["stringData"]["password"]' '"tuna"'`).WantExit(0)
			waitPassword("tuna")
			r.WantField("secret", "db", "{.metadata.uid}", uid)
		},
	})
}

func TestGuideToPullRequests(t *testing.T) {
	r := newGuideReader(t, harness.New(t))
	r.standIn("~/keelson", harness.Root(""))
	f := newGuideFleet(r, gitserver.Options{})
	f.runLab(r)
	r.WaitField("configmap", "hello", "{.data.greeting}", "Hello from lab")

	r.follow("pull-requests.md", map[string]func(){
		"Make the change":  nil,
		"See what it does": func() { r.WantField("configmap", "hello", "{.data.greeting}", "Hello from lab") },
		"Have CI do the same": func() {
			r.shell("git cat-file -e origin/greeting:.github/workflows/keelson.yaml").WantExit(0)
			r.shell("git push origin greeting:main").WantExit(0) // The git host's merge.
		},
		"Merge, and follow the rollout": func() { r.WantField("configmap", "hello", "{.data.greeting}", "Good morning") },
	})
}

func TestGuideToANewSite(t *testing.T) {
	r := newGuideReader(t, harness.New(t))
	f := newGuideFleet(r, gitserver.Options{TLS: true, Token: "sesame"})
	r.Setenv("KEELSON_GIT_CA_FILE", f.server.CAFile)
	r.Write(r.etc+"/git-token", "sesame")
	r.Write(r.etc+"/status-token", "sesame")
	// Both sites are one cluster here, so the canary is another instance and gets no HelmChart.
	policy := strings.NewReplacer("soak: 1h", "soak: 0s", "targets:\n", "targets:\n  - {paths: hello.yaml, selector: ring!=canary}\n")
	_, err := f.source.Commit("Spare the canary", map[string]string{
		"keelson.yaml":         policy.Replace(r.Read(f.source.Work + "/keelson.yaml")),
		"sites/lab/hello.yaml": r.Expand(cm("lab", "1")),
	})
	r.Must(err)
	f.runLab(r, "--instance=$NS-lab", "--git-token-file", f.server.TokenFile, "--git-status-token-file", f.server.TokenFile)
	r.WaitExists("configmap", "lab")

	r.follow("new-site.md", map[string]func(){
		"Add the site to the repository": r.goToServer,
		"Set up its server":              func() { r.WaitField("configmap", "hello", "{.data.greeting}", "Hello from harbour") },
		"Check that it has joined":       nil,
	})
}

func TestGuideToAFailedUpgrade(t *testing.T) {
	r := newGuideReader(t, harness.New(t))
	r.standIn("ready-within: 5m", "ready-within: 2s")
	r.Write("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	r.Write("charts/shop/templates/shop.yaml", strings.Replace(
		releaseWorkload("Deployment", "shop", "shop", `{{ eq .Values.tag "v2.0" | ternary "fail" "succeed" }}`, ""),
		"image: i", `image: "shop:{{ .Values.tag }}"`, 1))
	writeTag := func(tag string) {
		r.Write("shop.yaml", flowChart("shop", "", "chart: ./charts/shop, valuesContent: 'tag: "+tag+"'"))
	}
	const image = "{.spec.template.spec.containers[0].image}"
	writeTag("v1.9")
	r.startService()
	r.WaitField("helmchart", "shop", harness.Condition("Ready", "status"), "True")
	writeTag("v2.0")

	r.follow("failed-upgrade.md", map[string]func(){
		"Find the cause": nil,
		"Go back":        func() { r.WantField("deployment", "shop", image, "shop:v1.9") },
		"Fix the file":   func() { r.WantField("deployment", "shop", image, "shop:v2.1") },
		"Roll back automatically next time": func() {
			r.service.WaitLog("reloaded")
			writeTag("v2.0")
			r.WaitHistory("shop", "superseded", "superseded", "superseded", "superseded", "failed", "deployed")
			r.WantField("deployment", "shop", image, "shop:v2.1")
		},
	})
}

func TestGuideToBackupAndRestore(t *testing.T) {
	r := newGuideReader(t, harness.NewPrivate(t, throwaway.Options{Bare: true}))
	r.standIn("/srv/backup", t.TempDir())
	r.Setenv("KEELSON_PRUNE_DELAY", "200ms")
	writeStarter(r, r.ManifestsDir)
	r.startService()
	r.WaitHistory("hello", "deployed")
	waitStatusSays(r.Scene, 0)
	uid, snapshot := r.UID("configmap", "hello"), t.TempDir()
	r.Must(r.Cluster.SnapshotEtcd(snapshot))
	r.Write("hello.yaml", strings.Replace(r.Read("hello.yaml"), "Hello from Keelson", "Good morning", 1))
	r.WaitField("configmap", "hello", "{.data.greeting}", "Good morning")

	r.follow("backup.md", map[string]func(){
		"Back up": func() {
			r.shell("tar --list --file /srv/backup/keelson.tar.gz").WantOutput("config.yaml", "manifests/hello.yaml")
		},
		"Restore etcd": func() {
			r.Must(os.RemoveAll(r.etc))
			r.Must(os.RemoveAll(r.StateDir))
			r.Must(os.Mkdir(r.etc, 0o755))
			r.Must(r.Cluster.RestoreEtcd(t.Context(), snapshot))
			r.WantField("configmap", "hello", "{.data.greeting}", "Hello from Keelson")
		},
		"Restore Keelson": func() {
			r.WantField("configmap", "hello", "{.metadata.uid} {.data.greeting}", uid+" Good morning")
			r.Write("settings.yaml", cm("settings", "1"))
			r.WaitExists("configmap", "settings")
			r.Write("settings.yaml", cm("other", "1"))
			r.WaitGone("configmap", "settings")
		},
		"Bring back one object": func() { r.WantField("configmap", "settings", "{.data.k}", "1") },
	})
}

func TestGuideToUSBUpdates(t *testing.T) {
	r := newGuideReader(t, harness.New(t))
	stick, clone := t.TempDir(), t.TempDir()
	r.standIn("/media/stick", stick)
	r.Setenv("KEELSON_GIT_INTERVAL", "250ms")
	charts := newEchoRepo(r.Scene)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		charts.add(version, echoChart(r.Scene, version, harness.Files{"templates/web.yaml": workload("Deployment", "web", "web", "")}))
	}
	internet := servePlain(t, charts)
	commit := func(version string) {
		r.goToClone(clone)
		r.Write(clone+"/echo.yaml", flowChart("echo", "", fmt.Sprintf("chart: echo, repo: '%s', version: %s", internet.URL, version)))
		r.shell("git init --initial-branch main && git add . && git commit --message 'Run echo " + version + "'").WantExit(0)
	}
	commit("1.0.0")
	r.shell("git bundle create /etc/keelson/site.bundle --all && keelson bundle . --static-dir /etc/keelson/static").WantExit(0)
	r.goToServer()

	r.follow("usb-update.md", map[string]func(){
		"Set up the site once": func() {
			r.WaitField("configmap", "echo", "{.data.version}", "1.0.0")
			commit("1.1.0")
		},
		"Fill the stick": func() {
			internet.Close()
			r.goToServer()
		},
		"Update the site": func() { r.WantField("configmap", "echo", "{.data.version}", "1.1.0") },
	})
}
