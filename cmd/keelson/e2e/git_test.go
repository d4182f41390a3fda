package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

const gitClaim = `
	{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS},
	 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`

func TestGitIsFollowedThroughTrouble(t *testing.T) {
	const token = "token-of-the-test"
	s := newGitScene(t, gitserver.Options{TLS: true, Token: token})
	first := s.push(harness.Files{"a.yaml": cm("a", "1"), "b.yaml": cm("b", "1"), "c.yaml": cm("c", "1"),
		"data.yaml": gitClaim, ".github/workflows/ci.yaml": "on: push", "values.yaml": "replicas: 1"})
	daemon := s.Run()
	s.waitSource(first, "")
	for _, file := range []string{"a.yaml", "b.yaml", "c.yaml", "data.yaml"} {
		waitFile(s.Scene, file, "Applied")
	}

	t.Log("files that are removed are pruned, but data is held")
	s.push(harness.Files{"c.yaml": "", "data.yaml": ""})
	s.WaitGone("configmap", "c")
	waitFile(s.Scene, "data.yaml", "Held")
	s.WantExists("pvc", "data")
	s.waitSource(s.push(harness.Files{"keelson.yaml": "approve: [{objects: PersistentVolumeClaim/$NS/data}]"}), "")
	s.WaitGone("pvc", "data")
	s.Eventually(func() error {
		if records := s.Records("manifest"); len(records) != 2 {
			return fmt.Errorf("%d files have records, want 2", len(records))
		}
		return nil
	})

	t.Log("a commit of one file writes only what is that file's")
	s.waitPolls(2)
	for _, write := range s.WritesDuring(func() {
		s.waitSource(s.push(harness.Files{"a.yaml": cm("a", "2")}), "")
		s.waitValue("a", "2")
		s.waitPolls(2)
	}) {
		own := write.Resource == "configmaps" && write.Name == "a" || write.Resource == "manifests" && strings.HasPrefix(write.Name, "a-yaml-")
		if !own && write.Resource != "sources" && write.Resource != "events" {
			t.Errorf("it wrote %+v", write)
		}
	}

	t.Log("a force push is a commit like any other")
	s.git("reset", "-q", "--hard", "HEAD~1")
	tip := s.push(harness.Files{"b.yaml": cm("b", "forced")})
	s.waitValue("b", "forced")
	s.waitValue("a", "1")

	t.Log("a deleted branch prunes nothing")
	s.git("--git-dir", s.repo.Dir, "update-ref", "-d", "refs/heads/main")
	s.waitSource(tip, "main")
	s.wantEnforced("a", "1")
	s.git("push", "-q", "origin", "main")
	s.waitSource(tip, "")

	t.Log("a restart is silent, and its polls fetch nothing")
	s.waitPolls(2)
	logs := daemon.Stop().Stderr
	fetches := s.server.Counts().Fetches
	s.WantNoWrites(func() {
		daemon = s.Run()
		s.waitPolls(6)
	})
	if len(logAfterStart(daemon)) > 0 || s.server.Counts().Fetches != fetches {
		t.Errorf("it made %d fetches and logged %q", s.server.Counts().Fetches-fetches, daemon.Log())
	}

	t.Log("with the server down, the last commit is enforced, after a reboot too")
	s.server.SetDown(true)
	s.waitSource(tip, "503")
	daemon.Kill()
	logs += daemon.Log()
	s.Delete("configmap", "a")
	daemon = s.Run()
	s.waitValue("a", "1")
	s.wantEnforced("b", "forced")

	t.Log("a corrupt cache prunes nothing, and heals once the server is back")
	logs += daemon.Stop().Stderr
	damaged := 0
	s.Must(filepath.WalkDir(filepath.Join(s.StateDir, "git"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(path, "/objects/") {
			return err
		}
		damaged++
		s.WriteBytes(path, []byte("rubbish"))
		return nil
	}))
	if damaged == 0 {
		t.Fatal("the cache has no object to damage")
	}
	uid := s.UID("configmap", "a")
	daemon = s.Run()
	s.waitSource(tip, "applies nothing")
	s.server.SetDown(false)
	s.waitSource(tip, "")
	s.wantEnforced("b", "forced")
	s.WantField("configmap", "a", "{.metadata.uid}", uid)

	logs += daemon.Stop().Stderr
	if strings.Contains(logs, token) {
		t.Errorf("the log holds the token:\n%s", logs)
	}
	for _, write := range s.Writes() {
		if write.Resource == "leases" || write.Resource == "configmaps" && len(write.Name) > 1 {
			t.Errorf("with one server and no waves, it wrote %+v", write)
		}
	}
}

func TestGitOverSSHTakesOnlySignedCommits(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	sshd, err := s.server.StartSSH()
	s.Must(err)
	t.Cleanup(func() { s.Must(sshd.Close()) })
	key := filepath.Join(s.Dir, "signer")
	s.Exec("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).WantExit(0)
	s.git("config", "gpg.format", "ssh")
	s.git("config", "user.signingKey", key)
	s.git("config", "commit.gpgSign", "true")
	signed := s.push(harness.Files{"site/a.yaml": cm("a", "signed"), "elsewhere.yaml": cm("elsewhere", "1")})
	s.Run("--git-url", sshd.URL(s.repo), "--git-path", "site", "--git-interval", "1s", "--git-ssh-key-file", sshd.KeyFile,
		"--git-known-hosts-file", sshd.KnownHostsFile, "--git-signers-file", key+".pub")
	s.waitValue("a", "signed")
	s.WantGone("configmap", "elsewhere")

	s.git("config", "commit.gpgSign", "false")
	s.push(harness.Files{"site/a.yaml": cm("a", "unsigned")})
	s.waitSource(signed, "push a commit signed by")
	s.wantEnforced("a", "signed")

	s.git("config", "commit.gpgSign", "true")
	s.waitSource(s.push(harness.Files{"site/a.yaml": cm("a", "signed again")}), "")
	s.waitValue("a", "signed again")
}

// gitCall makes one request of a server's --listen address, and gives the
// status, or 0, and the body or the error.
func gitCall(server *harness.Scene, method, url, body string, headers map[string]string) (int, string) {
	ca, err := os.ReadFile(filepath.Join(server.StateDir, "tls/ca.crt"))
	if err != nil {
		return 0, err.Error()
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := &http.Client{
		Timeout:   time.Minute,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	server.Must(err)
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	answer, err := io.ReadAll(response.Body)
	server.Must(err)
	server.Must(response.Body.Close())
	return response.StatusCode, string(answer)
}

func gitWaitServed(server *harness.Scene, url, want string) {
	server.Eventually(func() error {
		if status, body := gitCall(server, http.MethodGet, url, "", nil); status != http.StatusOK || !strings.Contains(body, want) {
			return fmt.Errorf("%s gives %d %.300q, want %q", url, status, body, want)
		}
		return nil
	})
}

func TestGitSourcesSideBySideWithWebhooks(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	for _, name := range []string{"URL", "REF", "INTERVAL"} {
		s.Unsetenv("KEELSON_GIT_" + name)
	}
	apps := s.newRepo("apps")
	s.push(harness.Files{"a.yaml": cm("base", "1")})
	s.pushTo(apps, harness.Files{"a.yaml": cm("app", "1"), "b.yaml": cm("extra", "1")})
	s.Write("a.yaml", cm("local", "1"))
	s.Write(filepath.Join(s.Dir, "base.secret"), "of base\n")
	s.Write(filepath.Join(s.Dir, "apps.secret"), "of apps\n")
	config := filepath.Join(s.Dir, "config.yaml")
	s.Write(config, `
		sources:
		  - {name: local, manifests-dir: manifests}
		  - {name: base, git-url: "`+s.repo.URL+`", git-interval: 1h, git-webhook-secret-file: base.secret}
		  - {name: apps, git-url: "`+apps.URL+`", git-interval: 1h, git-webhook-secret-file: apps.secret}`)
	s.Keelson("run", "--config", config).WantExit(2).WantOutput("--listen")
	address := s.FreeAddress()
	s.Run("--config", config, "--listen", address)
	for _, name := range []string{"local", "base", "app", "extra"} {
		s.waitValue(name, "1")
	}
	hook := func(source, secret string, want int) {
		t.Helper()
		const body = `{"ref":"refs/heads/main"}`
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		headers := map[string]string{"X-Hub-Signature-256": fmt.Sprintf("sha256=%x", mac.Sum(nil))}
		if got, answer := gitCall(s.Scene, http.MethodPost, "https://"+address+"/webhooks/"+source, body, headers); got != want {
			t.Fatalf("the webhook of %s gave %d %q, want %d", source, got, answer, want)
		}
	}

	s.push(harness.Files{"a.yaml": cm("base", "2")})
	s.pushTo(apps, harness.Files{"a.yaml": cm("app", "2"), "b.yaml": ""})
	hook("base", "of apps", http.StatusUnauthorized)
	hook("local", "of apps", http.StatusNotFound)
	hook("apps", "of apps", http.StatusAccepted)
	s.waitValue("app", "2")
	s.WaitGone("configmap", "extra")
	s.pushTo(apps, harness.Files{"c.yaml": cm("local", "stolen")})
	hook("apps", "of apps", http.StatusAccepted)
	s.waitRecord("manifest", "{.status.message}", "local:a.yaml")
	s.WantField("configmap", "local", "{.data.k}", "1")
	s.WantField("configmap", "base", "{.data.k}", "1")
	hook("base", "of base", http.StatusAccepted)
	s.waitValue("base", "2")
}

func TestGitStandbyNeverGoesBack(t *testing.T) {
	s := newGitScene(t, gitserver.Options{})
	commit := func(value string) string {
		return s.push(harness.Files{"a.yaml": cm("a", value), "charts/web/Chart.yaml": "{apiVersion: v2, name: web, version: " + value + ".0.0}"})
	}
	commit("1")
	flags := []string{"--leader-elect", "--lease-duration", "30s", "--serve-anonymous"}
	leader := s.Run(append(flags, "--server-name", "one")...)
	s.waitValue("a", "1")

	peer, address := s.Peer(), s.FreeAddress()
	s.follow(peer)
	flags = append(flags, "--server-name", "two", "--listen", address)
	standby := peer.Run(flags...)
	index := "https://" + address + "/static/charts/index.yaml"
	gitWaitServed(peer, index, "web-1.0.0.tgz")
	commit("2")
	gitWaitServed(peer, index, "web-2.0.0.tgz")

	t.Log("a server that missed a commit and can't reach git applies nothing")
	standby.Stop()
	third := commit("3")
	s.waitValue("a", "3")
	s.waitSource(third, "")
	waitFile(s.Scene, "a.yaml", "Applied")
	leader.Stop()
	s.server.SetDown(true)
	peer.Run(flags...)
	s.waitSource(third, "applies nothing")
	s.WantField("configmap", "a", "{.data.k}", "3")

	t.Log("nor does it start from its cache when git is back")
	commit("4")
	s.server.SetDown(false)
	s.waitValue("a", "4")
	var writes int
	for _, write := range peer.Writes() {
		if write.Resource == "configmaps" {
			writes++
		}
	}
	if writes != 1 {
		t.Errorf("the second server wrote the ConfigMap %d times, want only the fourth commit's", writes)
	}
}
