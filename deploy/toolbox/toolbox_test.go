package toolbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	program = "#!/bin/sh\necho it runs\n"
	helmURL = "/helm/helm-v4.2.0-linux-arm64.tar.gz"
)

var kubectlURL = "/k8s/v" + Kubernetes() + "/bin/linux/arm64/kubectl"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func tarball(t *testing.T, member string) string {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, file := range [][2]string{{"LICENSE", "text"}, {member, program}} {
		must(t, archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
		_, err := io.WriteString(archive, file[1])
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), zipped.Close()))
	return packed.String()
}

// releases lays files out as the makers' sites do.
func releases(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{"kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		files["/k8s/v"+Kubernetes()+"/bin/linux/arm64/"+name] = program
		files["/k8s/v"+Kubernetes()+"/bin/linux/arm64/"+name+".sha256"] = digest(program)
	}
	files[helmURL] = tarball(t, "linux-arm64/helm")
	files[helmURL+".sha256sum"] = digest(files[helmURL]) + "  helm-v4.2.0-linux-arm64.tar.gz\n"
	lint := tarball(t, "golangci-lint-2.12.2-linux-arm64/golangci-lint")
	files["/lint/v2.12.2/golangci-lint-2.12.2-linux-arm64.tar.gz"] = lint
	files["/lint/v2.12.2/golangci-lint-2.12.2-checksums.txt"] = digest("other") + "  golangci-lint-2.12.2-linux-amd64.tar.gz\n" +
		digest(lint) + "  golangci-lint-2.12.2-linux-arm64.tar.gz\n"
	return files
}

// downloader is an empty box without micromamba, and the count of its requests.
func downloader(t *testing.T, files map[string]string) (*box, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if content, ok := files[r.URL.Path]; ok {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	return &box{
		dir: t.TempDir(), platform: platform{"linux", "arm64"}, progress: io.Discard,
		pins: pins(sites{kubernetes: server.URL + "/k8s", helm: server.URL + "/helm", golangci: server.URL + "/lint"}),
	}, &requests
}

func TestReleasesAreDownloadedOnce(t *testing.T) {
	for tool, wantRequests := range map[Tool]int32{Kubectl: 2, Scheduler: 6, Helm4: 2, GolangciLint: 2} {
		t.Run(string(tool), func(t *testing.T) {
			b, requests := downloader(t, releases(t))
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					if _, err := b.path(t.Context(), tool); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			path, err := b.path(t.Context(), tool)
			must(t, err)
			if output, err := exec.Command(path).Output(); string(output) != "it runs\n" {
				t.Errorf("running it: %q, %v", output, err)
			}
			if got := requests.Load(); got != wantRequests {
				t.Errorf("made %d requests, want %d", got, wantRequests)
			}
		})
	}
}

func TestBadDownloadKeepsNothing(t *testing.T) {
	for _, row := range []struct {
		name  string
		tool  Tool
		spoil func(files map[string]string)
		want  string
	}{
		{"altered program", Kubectl, func(f map[string]string) { f[kubectlURL] += "x" }, "but its makers publish"},
		{"missing program", Kubectl, func(f map[string]string) { delete(f, kubectlURL) }, "404"},
		{"missing checksum", Kubectl, func(f map[string]string) { delete(f, kubectlURL+".sha256") }, "404"},
		{"login page for a checksum", Kubectl, func(f map[string]string) { f[kubectlURL+".sha256"] = "<html>" }, "has no checksum"},
		{"last of three is altered", APIServer, func(f map[string]string) {
			f["/k8s/v"+Kubernetes()+"/bin/linux/arm64/kube-scheduler"] = ""
		}, "but its makers publish"},
		{"archive lacks the program", Helm4, func(f map[string]string) {
			f[helmURL] = tarball(t, "README")
			f[helmURL+".sha256sum"] = digest(f[helmURL])
		}, "looking for linux-arm64/helm"},
		{"unknown tool", "hlem", func(map[string]string) {}, "the known ones are"},
	} {
		t.Run(row.name, func(t *testing.T) {
			files := releases(t)
			row.spoil(files)
			b, _ := downloader(t, files)
			if _, err := b.path(t.Context(), row.tool); err == nil || !strings.Contains(err.Error(), row.want) {
				t.Errorf("got %v, want %q", err, row.want)
			}
			entries, err := os.ReadDir(b.dir)
			must(t, err)
			for _, entry := range entries {
				if filepath.Ext(entry.Name()) != ".lock" {
					t.Errorf("%s was kept", entry.Name())
				}
			}
		})
	}
}

func TestWaitForAnotherInstallerEndsWithTheContext(t *testing.T) {
	b, _ := downloader(t, releases(t))
	held, err := b.lock(t.Context(), pin{}, filepath.Join(b.dir, "helm-4.2.0.lock"))
	must(t, err)
	t.Cleanup(func() { must(t, held.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := b.path(ctx, Helm4); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline", err)
	}
}

func TestModuleFilesMatchThePins(t *testing.T) {
	for _, p := range pins(makers) {
		if p.goPackage == "" {
			continue
		}
		mod, err := modules.ReadFile("modules/" + p.name + ".mod")
		must(t, err)
		module, _, _ := strings.Cut(p.goPackage, "/cmd/")
		if want := module + " v" + p.version + " "; !strings.Contains(string(mod), want) {
			t.Errorf("%s.mod does not require %s", p.name, want)
		}
	}
}

func TestProgramsAreThePinnedVersions(t *testing.T) {
	for _, row := range []struct {
		tool       Tool
		args, want string
	}{
		{APIServer, "--version", "v" + Kubernetes()},
		{Kubectl, "version --client", "v" + Kubernetes()},
		{Helm3, "version", "v3.19.0"},
		{Helm4, "version", "v4.2.0"},
		{Etcd, "--version", "3.6.17"},
	} {
		path, err := Path(t.Context(), row.tool)
		must(t, err)
		if output, err := exec.Command(path, strings.Fields(row.args)...).Output(); !strings.Contains(string(output), row.want) {
			t.Errorf("%s says %q (%v), want %s", row.tool, output, err, row.want)
		}
	}
}

func TestMissingRegistrySaysHowToGetOne(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Path(t.Context(), Registry); err == nil || !strings.Contains(err.Error(), "apt-get install docker-registry") {
		t.Errorf("got %v", err)
	}
}

func TestAVariableChoosesAnotherKubernetes(t *testing.T) {
	t.Setenv(kubernetesVariable, "v1.25.3")
	b, err := openUserBox()
	must(t, err)
	server := b.pins[slices.IndexFunc(b.pins, func(p pin) bool { return slices.Contains(p.tools, APIServer) })]
	release, err := server.release(APIServer, platform{"linux", "amd64"})
	if server.version != "1.25.3" || !strings.Contains(release.url, "/v1.25.3/") {
		t.Errorf("the API server is %s, from %s (%v)", server.version, release.url, err)
	}
	for _, bad := range []string{"1.25", "latest", "../1.25.3"} {
		t.Setenv(kubernetesVariable, bad)
		if _, err := openUserBox(); err == nil || !strings.Contains(err.Error(), "give a whole version") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
