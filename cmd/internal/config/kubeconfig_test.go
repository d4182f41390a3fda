package config

import (
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

// kubeconfig has the contexts a and b, whose servers end in /name/a and /name/b.
func kubeconfig(name, current string) string {
	return strings.NewReplacer("NAME", name, "CURRENT", current).Replace(`
current-context: CURRENT
contexts: [{name: a, context: {cluster: a}}, {name: b, context: {cluster: b}}]
clusters: [{name: a, cluster: {server: "http://127.0.0.1:1/NAME/a"}}, {name: b, cluster: {server: "http://127.0.0.1:1/NAME/b"}}]`)
}

func wantServer(t *testing.T, s *Settings, want string) {
	t.Helper()
	if got, err := s.Cluster(); err != nil || !strings.HasSuffix(got.Host, want) {
		t.Errorf("got %v, %v; want the server %s", got, err, want)
	}
}

func TestTheFirstKubeconfigIsTaken(t *testing.T) {
	order := []string{"/home/.kube/config", "/etc/rancher/k3s/k3s.yaml", "/etc/rancher/rke2/rke2.yaml", "/var/lib/k0s/pki/admin.conf",
		"/etc/kubernetes/admin.conf"}
	for i, want := range order {
		h := host{files: map[string]string{}}
		for _, path := range order[i:] {
			h.files[path] = kubeconfig(path, "a")
		}
		s, _ := h.load(t)
		wantServer(t, s, want+"/a")
		if taken, context := s.Taken(); taken != s.root+want || context != "a" {
			t.Errorf("says it took %s, %s; want %s", taken, context, want)
		}
	}
}

func TestAMissingKubeconfigIsNotReplaced(t *testing.T) {
	k3s := map[string]string{distributions[0]: kubeconfig("k3s", "a"), "empty": ""}
	for name, h := range map[string]host{
		"none anywhere": {},
		"by flag":       {files: k3s, args: []string{"--kubeconfig=absent"}},
		"by variable":   {files: k3s, env: map[string]string{"KUBECONFIG": "absent"}},
		"still empty":   {files: k3s, args: []string{"--kubeconfig=empty"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := h.load(t)
			if got, err := s.Cluster(); !errors.Is(err, errNoKubeconfig) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestAProcessStaysWithItsCluster(t *testing.T) {
	s, _ := host{files: map[string]string{distributions[0]: kubeconfig("k3s", "a")}}.load(t)
	wantServer(t, s, "k3s/a")
	write(t, s.root+"/home/.kube/config", kubeconfig("home", "a"))
	write(t, s.root+distributions[0], kubeconfig("rotated", "b"))
	wantServer(t, s, "rotated/a")

	reloaded, _ := host{files: map[string]string{"home/.kube/config": kubeconfig("home", "a")}}.load(t)
	reloaded.KeepCluster(s)
	wantServer(t, reloaded, "rotated/a")
}

func TestAPodUsesItsServiceAccount(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL)
	s, _ := host{env: map[string]string{"KUBERNETES_SERVICE_HOST": address.Hostname(), "KUBERNETES_SERVICE_PORT": address.Port()},
		files: map[string]string{
			serviceAccountDir + "/token":  "pod",
			serviceAccountDir + "/ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		}}.load(t)
	cluster, err := s.Cluster()
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(cluster)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := client.Get(cluster.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	if shown, _ := io.ReadAll(reply.Body); string(shown) != "Bearer pod" {
		t.Errorf("the server was shown %q", shown)
	}
}
