package chart

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/source/chart/internal/charttest"
)

// startRegistry runs a real registry for user "user" with password "hunter2",
// over TLS if cert is given, and returns its address and how to stop it.
func startRegistry(t *testing.T, storage string, cert, key []byte) (address string, stop func()) {
	binary, err := toolbox.Path(t.Context(), toolbox.Registry)
	charttest.Must(t, err)
	port, err := throwaway.FreePort()
	charttest.Must(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("hunter2"), bcrypt.MinCost)
	charttest.Must(t, err)
	address = fmt.Sprint("127.0.0.1:", port)
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\n"+
		"auth: {htpasswd: {realm: test, path: users}}\nhttp:\n  addr: %s\n", storage, address)
	if cert != nil {
		config += "  tls: {certificate: cert, key: key}\n"
	}
	cmd := exec.Command(binary, "serve", "config.yml")
	cmd.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	cmd.Dir = charttest.Write(t, t.TempDir(),
		charttest.Files{"config.yml": config, "users": "user:" + string(hash), "cert": string(cert), "key": string(key)})
	charttest.Must(t, cmd.Start())
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // both fail the second time
	t.Cleanup(stop)
	charttest.Eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address, stop
}

func dockerConfig(server, password string) []byte {
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, server, base64.StdEncoding.EncodeToString([]byte("user:"+password)))
}

// tokenFront puts the token flow of public registries before a registry.
func tokenFront(t *testing.T, registry string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == "hunter2":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(`{"token":"issued"}`))
		case r.Header.Get("Authorization") == "Bearer issued":
			r.SetBasicAuth("user", "hunter2")
			proxy.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}).Listener.Addr().String()
}

func TestRegistry(t *testing.T) {
	storage := t.TempDir()
	cert, key := charttest.KeyPair(t)
	plain, stopPlain := startRegistry(t, storage, nil, nil)
	secure, _ := startRegistry(t, storage, cert, key)
	front := tokenFront(t, plain)
	login := dockerConfig(plain, "hunter2")
	run := helm(t, toolbox.Helm4)
	for _, version := range []string{"1.0.0", "1.1.0+up2", "2.0.0-rc.1"} {
		dir := charttest.Write(t, t.TempDir(), charttest.Files{"app.tgz": tarball(t, "app", version)})
		run("push", filepath.Join(dir, "app.tgz"), "oci://"+plain+"/charts", "--plain-http", "--username=user", "--password=hunter2")
	}
	link := charttest.Read(t, storage, "docker/registry/v2/repositories/charts/app/_manifests/tags/1.0.0/current/link")
	// The host's own logins must never be used.
	t.Setenv("DOCKER_CONFIG", charttest.Write(t, t.TempDir(), charttest.Files{"config.json": string(login)}))
	index := newRepository(t, "")
	charttest.Write(t, index.dir,
		charttest.Files{"index.yaml": "entries:\n  app:\n  - version: 1.0.0\n    urls:\n    - oci://" + plain + "/charts/app:1.0.0"})

	at := func(host, suffix string) string { return "oci://" + host + "/charts/app" + suffix }
	private := func(suffix, version string) Request {
		return Request{Chart: at(plain, suffix), Version: version, PlainHTTP: true, DockerConfig: login}
	}
	options := Options{CacheDir: t.TempDir()}
	store := NewStore(options)
	for _, row := range []struct {
		name            string
		request         Request
		want, wantError string
	}{
		{"the newest stable", private("", ""), "1.1.0+up2", ""},
		{"a plus in the version", private("", "1.1.0+up2"), "1.1.0+up2", ""},
		{"without its build suffix", private("", "1.1.0"), "1.1.0+up2", ""},
		{"a range", private("", "~1.0"), "1.0.0", ""},
		{"a tag", private(":2.0.0-rc.1", ""), "2.0.0-rc.1", ""},
		{"a digest", private("@"+link, ""), "1.0.0", ""},
		{"a tag and a digest", private(":1.0.0@"+link, "1.0.0"), "1.0.0", ""},
		{"listed in an index", Request{Repo: index.URL, Chart: "app", PlainHTTP: true, DockerConfig: login}, "1.0.0", ""},
		{"a user and password", Request{Chart: at(plain, ":1.0.0"), PlainHTTP: true, Username: "user", Password: "hunter2"}, "1.0.0", ""},
		{"token login", Request{Chart: at(front, ":1.0.0"), PlainHTTP: true, DockerConfig: dockerConfig(front, "hunter2")}, "1.0.0", ""},
		{"a private CA", Request{Chart: at(secure, ":1.0.0"), CA: cert, DockerConfig: dockerConfig("https://"+secure+"/v1/", "hunter2")},
			"1.0.0", ""},
		{"verification off", Request{Chart: at(secure, ":1.0.0"), InsecureSkipTLSVerify: true, DockerConfig: dockerConfig(secure, "hunter2")},
			"1.0.0", ""},
		{"an unknown CA", Request{Chart: at(secure, ":1.0.0")}, "", "repoCA"},
		{"plainHTTP forgotten", Request{Chart: at(plain, ":1.0.0")}, "", "set plainHTTP"},
		{"no login", Request{Chart: at(plain, ":1.0.0"), PlainHTTP: true}, "", "check dockerRegistrySecret"},
		{"a wrong password", Request{Chart: at(plain, ""), PlainHTTP: true, DockerConfig: dockerConfig(plain, "guess")},
			"", "check dockerRegistrySecret"},
		{"a login for another registry", Request{Chart: at(front, ""), PlainHTTP: true, DockerConfig: login}, "", "check dockerRegistrySecret"},
		{"a missing version", private("", "3.0.0"), "", "such as 2.0.0-rc.1, 1.1.0+up2, 1.0.0"},
		{"a missing chart", private("le", "1.0.0"), "", "404"},
		{"a tag against a version", private(":1.0.0", "1.1.0"), "", "keep only one"},
		{"a digest against a tag", private(":2.0.0-rc.1@"+link, ""), "", "the tag 2.0.0-rc.1 has the digest"},
		{"a digest against a version", private("@"+link, "1.1.0"), "", "the digest is of version 1.0.0"},
	} {
		t.Run(row.name, func(t *testing.T) {
			if row.wantError == "" {
				wantChart(t, store, row.request, "app "+row.want)
				return
			}
			_, err := store.Get(t.Context(), row.request)
			charttest.WantError(t, err, row.wantError)
		})
	}

	pinned := private("", "")
	pinned.Pin.Version = "1.0.0"
	pinned.Pin = pinOf(wantChart(t, store, pinned, "app 1.0.0"))
	stopPlain()
	wantChart(t, NewStore(options), pinned, "app 1.0.0")
}
