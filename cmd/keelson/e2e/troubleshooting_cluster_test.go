package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"keelson.io/keelson/cmd/internal/doctor"
	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

// troubleCertificate makes a self-signed certificate that lasts a year.
func troubleCertificate(s *harness.Scene, end time.Time) []byte {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	s.Must(err)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		NotBefore:             end.AddDate(-1, 0, 0),
		NotAfter:              end,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	s.Must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// troubleKubeconfig gives Keelson an edited copy of the scene's kubeconfig.
func troubleKubeconfig(edit func(*harness.Scene, *clientapi.Cluster, *clientapi.AuthInfo)) func(*harness.Scene) {
	return func(s *harness.Scene) {
		config, err := clientcmd.LoadFromFile(s.User.Kubeconfig)
		s.Must(err)
		current := config.Contexts[config.CurrentContext]
		edit(s, config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
		file := filepath.Join(s.Dir, "edited-kubeconfig")
		s.Must(clientcmd.WriteToFile(*config, file))
		s.Setenv("KEELSON_KUBECONFIG", file)
	}
}

var accessTroubles = troubles{
	"No kubeconfig": {want: []string{"no-such-kubeconfig", "--kubeconfig"},
		before: func(s *harness.Scene) { s.Setenv("KEELSON_KUBECONFIG", filepath.Join(s.Dir, "no-such-kubeconfig")) }},
	"The kubeconfig is another cluster's": {want: []string{"copy a fresh one"},
		before: troubleKubeconfig(func(s *harness.Scene, cluster *clientapi.Cluster, _ *clientapi.AuthInfo) {
			cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", troubleCertificate(s, time.Now().AddDate(0, 6, 0))
		})},
	"The credentials are refused": {before: troubleKubeconfig(func(_ *harness.Scene, _ *clientapi.Cluster, user *clientapi.AuthInfo) {
		*user = clientapi.AuthInfo{Token: "revoked"}
	})},
	"Keelson lacks rights": {want: []string{
		"user $NS-weak", "may not get, list, watch, create, patch, delete manifests.keelson.io", "kubectl create clusterrolebinding",
	},
		before: func(s *harness.Scene) {
			user, err := s.Cluster.UnprivilegedUser(s.Namespace + "-weak")
			s.Must(err)
			s.RunAs(user)
		}},
}

func TestTroubleshootingAccess(t *testing.T) {
	s := harness.New(t)
	for name, c := range accessTroubles {
		c.before(s)
		troubles{name: c}.diagnose(t, s, func(args ...string) *harness.Result { return s.Keelson(args...).WantExit(1) })
	}
}

var hostTroubles = troubles{
	"Keelson has never run here": {want: []string{`instance "$NS"`, "keelson sync"}},
	"A certificate has run out": {want: []string{"2020-02-03", "old.crt"}, before: func(s *harness.Scene) {
		file := filepath.Join(s.Dir, "old.crt")
		s.WriteBytes(file, troubleCertificate(s, time.Date(2020, 2, 3, 0, 0, 0, 0, time.UTC)))
		s.Setenv("KEELSON_TLS_CERT_FILE", file)
		s.Setenv("KEELSON_TLS_KEY_FILE", file)
		s.Setenv("KEELSON_LISTEN", s.FreeAddress())
	}},
	"The inotify limit is reached": {want: []string{"may have 1 inotify watches", "Keelson needs 3", "sysctl -w user.max_inotify_watches="},
		before: troubleFile("a/b/c.yaml", troubleMap("c", ""))},
}

func TestTroubleshootingHost(t *testing.T) {
	s := harness.New(t)
	hostTroubles.prepare(s)
	// A user namespace has an inotify limit of its own, so the host's stays as it is.
	limited := []string{"--user", "--map-root-user", "sh", "-ec", `echo 1 > /proc/sys/user/max_inotify_watches; exec "$@"`, "sh"}
	if r := s.Exec("unshare", append(limited, "true")...); r.Exit != 0 {
		t.Fatalf("this test needs util-linux's unshare, and user namespaces to be allowed: %s", r.Stderr)
	}
	hostTroubles.diagnose(t, s, func(args ...string) *harness.Result {
		return s.Exec("unshare", append(append(limited, harness.Binary(t)), args...)...).WantExit(1)
	})
}

var serverTroubles = troubles{
	"Servers have different files":    {want: []string{"app.yaml", "one (Keelson ", ", which is applied; two (Keelson "}},
	"The repository can't be fetched": {want: []string{"error", "absent.git"}},
}

var stoppedTroubles = troubles{
	"No server leads":          {want: []string{"Lease kube-system/$NS"}},
	"The daemon has stopped":   {want: []string{"| later.yaml", "keelson sync"}, after: troubleFile("later.yaml", troubleMap("later", ""))},
	"The directory is missing": {want: []string{"source extra", "no-such-directory"}},
}

func TestTroubleshootingServers(t *testing.T) {
	s := harness.New(t)
	peer := s.Peer()
	s.Setenv("KEELSON_LEADER_ELECT", "true")
	s.Write("app.yaml", troubleMap("app", ""))
	peer.Write("app.yaml", troubleMap("app", ", labels: {older: copy}"))
	leader := s.Run("--server-name=one", "--git-url", filepath.Join(s.Dir, "absent.git"))
	waitFile(s, "app.yaml", "Applied")
	standby := peer.Run("--server-name=two", "--leader-elect")
	if printed := serverTroubles.diagnose(t, s, s.Keelson); !strings.Contains(printed, "leader: one\n") {
		t.Error("status doesn't name the leader")
	}

	standby.Stop()
	leader.Stop()
	config := filepath.Join(s.Dir, "config.yaml")
	s.Write(config, "sources: [{name: extra, manifests-dir: "+filepath.Join(s.Dir, "no-such-directory")+"}]")
	s.Setenv("KEELSON_CONFIG", config)
	stoppedTroubles.cause(s)
	stoppedTroubles.diagnose(t, s, s.Keelson)
}

func troubleCRD(group, version, kind, schema string) string {
	return fmt.Sprintf("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "+
		"metadata: {name: %[3]ss.%[1]s}, spec: {group: %[1]s, scope: Namespaced, "+
		"names: {kind: %[4]s, plural: %[3]ss}, versions: [{name: %[2]s, served: true, "+
		"storage: true, schema: {openAPIV3Schema: {type: object, %[5]s}}}]}}",
		group, version, strings.ToLower(kind), kind, schema)
}

const troubleOpenSchema = "x-kubernetes-preserve-unknown-fields: true"

var clusterTroubles = troubles{
	"A CRD is old": {want: []string{"helmchartconfigs.helm.cattle.io", "spec.valuesSecrets", "upgrade k3s"}, before: func(s *harness.Scene) {
		s.Apply(troubleCRD("helm.cattle.io", "v1", "HelmChartConfig",
			"properties: {spec: {type: object, properties: {valuesContent: {type: string}}}}"))
	}},
	"k3s reads the same directory": {want: []string{"shared.yaml is Addon shared", "--manifests-dir"}, before: func(s *harness.Scene) {
		s.Write("shared.yaml", troubleMap("shared", ""))
		s.Apply(troubleCRD("k3s.cattle.io", "v1", "Addon", troubleOpenSchema))
		s.Apply("{apiVersion: k3s.cattle.io/v1, kind: Addon, metadata: {name: shared, namespace: kube-system}, spec: {source: " +
			s.Path("shared.yaml") + "}}")
	}},
	"Flux has the same release": {want: []string{"HelmChart $NS/wanted", "suspend helmrelease wanted"}, before: func(s *harness.Scene) {
		troubleChart("wanted", troubleMap("wanted", ""), "")(s)
		s.Apply(troubleCRD("helm.toolkit.fluxcd.io", "v2", "HelmRelease", troubleOpenSchema))
		s.Apply("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: wanted}, spec: {interval: 1m}}")
	}},
	"An add-on's API is down": {want: []string{"kubectl delete apiservice v1.gone.example.com"}, after: func(s *harness.Scene) {
		s.Apply("{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.gone.example.com}, " +
			"spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: gone}}}")
	}},
	"The API server is down": {want: []string{"connection refused", "start the API server"}},
}

// troubleKubelet stands in for the kubelet of a node named "logs", and serves one log.
func troubleKubelet(t *testing.T, s *harness.Scene, pod, log string) {
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/containerLogs/"+s.Namespace+"/"+pod+"/main" {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprint(w, log)
	}))
	t.Cleanup(kubelet.Close)
	address, err := url.Parse(kubelet.URL)
	s.Must(err)
	s.Apply("{apiVersion: v1, kind: Node, metadata: {name: logs}}")
	s.Patch("node", "logs", "status: {addresses: [{type: InternalIP, address: '"+address.Hostname()+
		"'}], daemonEndpoints: {kubeletEndpoint: {Port: "+address.Port()+"}}}", "status")
}

func TestTroubleshootingCluster(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	const down = "The API server is down"
	running := troubles{}
	for name, c := range clusterTroubles {
		if name != down {
			running[name] = c
		}
	}
	// This hook's last words come from its log, by way of the API server.
	running["A hook fails"] = trouble{want: []string{"| step 4\n", "| psql: password *** is wrong\n", "| \ufffd[2Jdone\n"},
		before: func(s *harness.Scene) {
			troubleKubelet(t, s, "setup",
				"step 1\nstep 2\nstep 3\n"+strings.Repeat("step 4\n", 8)+"psql: password "+troubleSecret+" is wrong\n\x1b[2Jdone\n")
			s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
			troubleChart("setup", `
				{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {key: `+troubleSecret+`}}
				---
				apiVersion: v1
				kind: Pod
				metadata: {name: setup, labels: {app: setup}, annotations: {helm.sh/hook: post-install}}
				spec: {nodeName: logs, restartPolicy: Never, containers: [{name: main, image: app}]}`, ", failurePolicy: abort")(s)
		},
		after: troublePodStatus("setup", "Failed", "restartCount: 0, state: {terminated: {exitCode: 1}}")}
	running.prepare(s)
	daemon := s.Run()
	running.cause(s)
	if printed := running.diagnose(t, s, s.Keelson); strings.Contains(printed, troubleSecret) || strings.Contains(printed, "step 3") {
		t.Error("a secret, or more than the last ten lines, is shown")
	}

	daemon.Stop()
	s.Must(s.Cluster.StopAPIServer())
	troubles{down: clusterTroubles[down]}.diagnose(t, s, s.Keelson)
	s.Keelson("status").WantExit(1).WantOutput("not healthy", "can't reach the API server")
	var report doctor.Report
	s.Keelson("doctor", "-o", "json").WantExit(1).JSON(&report)
	results := map[string]doctor.Result{}
	for _, check := range report.Checks {
		results[check.Name] = check.Result
	}
	if report.Healthy || results["cluster"] != doctor.Problem ||
		results["releases"] != doctor.Skipped || results["certificates"] != doctor.OK {
		t.Errorf("with no cluster, the checks came out as %v", results)
	}
}
