package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.io/keelson/deploy/throwaway"
)

// Scene is one test's server: its directories, its environment and its share of
// a cluster. Its methods are for the test's own goroutine.
type Scene struct {
	// Namespace exists, and is the scene's alone.
	Namespace string
	// Instance is Keelson's --instance. It equals Namespace.
	Instance string
	// Dir is the working directory of every command, and holds the next three.
	Dir                               string
	ManifestsDir, StaticDir, StateDir string
	Cluster                           *throwaway.Cluster
	// User is who Keelson is to the cluster. The test's own reads and writes,
	// kubectl and helm are someone else.
	User throwaway.User

	t       testing.TB
	api     *api
	env     map[string]string
	daemons []*Daemon
}

// New marks the test as parallel and gives it a scene on the shared cluster.
func New(t *testing.T) *Scene {
	t.Helper()
	t.Parallel()
	return newScene(t, shared)
}

// NewPrivate is New with a cluster of the test's own, for one that stops the API
// server, breaks discovery or changes Keelson's CRDs. It costs several seconds.
func NewPrivate(t *testing.T, opts throwaway.Options) *Scene {
	t.Helper()
	t.Parallel()
	cluster, err := throwaway.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	private, err := connect(cluster)
	if err != nil {
		t.Fatal(err)
	}
	return newScene(t, private)
}

// Peer returns another server of the same instance: the namespace is shared, and
// the directories and the user are its own.
func (s *Scene) Peer() *Scene {
	s.t.Helper()
	return newServer(s.t, s.api, s.Namespace)
}

func newScene(t testing.TB, cluster *api) *Scene {
	t.Helper()
	if cluster == nil {
		t.Fatal("no cluster: the package's TestMain must call harness.Main")
	}
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	s := newServer(t, cluster, fmt.Sprintf("t%s-%.16s", unique(), name))
	// The account is there from the start, as pods are refused without it.
	s.Apply(`
		{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}
		---
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	return s
}

func newServer(t testing.TB, cluster *api, namespace string) *Scene {
	t.Helper()
	dir := t.TempDir()
	s := &Scene{
		Namespace: namespace, Instance: namespace, Cluster: cluster.cluster,
		Dir: dir, ManifestsDir: filepath.Join(dir, "manifests"),
		StaticDir: filepath.Join(dir, "static"), StateDir: filepath.Join(dir, "state"),
		t: t, api: cluster,
	}
	home := filepath.Join(dir, "home")
	for _, path := range []string{s.ManifestsDir, filepath.Join(s.StaticDir, "charts"), home} {
		s.Must(os.MkdirAll(path, 0o755))
	}
	person, err := clientcmd.LoadFromFile(s.Cluster.Kubeconfig)
	s.Must(err)
	person.Contexts[person.CurrentContext].Namespace = namespace
	s.Must(clientcmd.WriteToFile(*person, filepath.Join(home, "kubeconfig")))

	// Little is inherited, so that no proxy, kubeconfig or Helm setting of the
	// developer's can reach a test.
	s.env = map[string]string{
		"PATH": os.Getenv("PATH"), "TMPDIR": os.TempDir(), "HOME": home,
		"GORACE":                "atexit_sleep_ms=0",
		"KUBECONFIG":            filepath.Join(home, "kubeconfig"),
		"KEELSON_CONFIG":        os.DevNull,
		"KEELSON_INSTANCE":      s.Instance,
		"KEELSON_MANIFESTS_DIR": s.ManifestsDir,
		"KEELSON_STATIC_DIR":    s.StaticDir,
		"KEELSON_STATE_DIR":     s.StateDir,
	}
	user, err := s.Cluster.User(namespace + "-" + unique())
	s.Must(err)
	s.RunAs(user)
	return s
}

func unique() string { return strings.ToLower(rand.Text()[:6]) }

// NeedsKubernetes skips the test on a cluster older than oldest, such as "1.27", and says which feature that lacks.
func (s *Scene) NeedsKubernetes(oldest, feature string) {
	s.t.Helper()
	server, err := s.api.discovery.ServerVersion()
	s.Must(err)
	if version.MustParseGeneric(server.GitVersion).LessThan(version.MustParseGeneric(oldest)) {
		s.t.Skipf("this test needs Kubernetes %s for %s, and the cluster runs %s", oldest, feature, server.GitVersion)
	}
}

// RunAs makes Keelson another user from its next start, such as one from
// Cluster.UnprivilegedUser.
func (s *Scene) RunAs(user throwaway.User) {
	s.User = user
	s.env["KEELSON_KUBECONFIG"] = user.Kubeconfig
}

// Setenv sets a variable for the commands that follow. Keelson gets its
// kubeconfig, instance and directories from KEELSON_ variables, so flags win.
func (s *Scene) Setenv(name, value string) { s.env[name] = s.Expand(value) }

// Unsetenv removes a variable, such as KEELSON_MANIFESTS_DIR for a git source.
func (s *Scene) Unsetenv(name string) { delete(s.env, name) }

// FreeAddress returns a loopback address for --listen.
func (s *Scene) FreeAddress() string {
	s.t.Helper()
	port, err := throwaway.FreePort()
	s.Must(err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

// Expand unindents a text and puts the namespace for $NS.
func (s *Scene) Expand(text string) string {
	return strings.ReplaceAll(unindent(text), "$NS", s.Namespace)
}

var indentation = regexp.MustCompile(`(?m)^\t+`)

func unindent(text string) string {
	rest, indented := strings.CutPrefix(text, "\n")
	if !indented {
		return text
	}
	return strings.TrimSuffix(indentation.ReplaceAllString(rest, ""), "\n") + "\n"
}

// Must ends the test if err is not nil.
func (s *Scene) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Eventually polls check until it returns nil. It fails with the last error when
// patience runs out, or as soon as one of the scene's daemons ends unasked.
func (s *Scene) Eventually(check func() error) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		// Looked at first, so that check sees all that a daemon did before it ended.
		died := s.deadDaemon()
		err := check()
		switch {
		case err == nil:
			return
		case died != nil:
			s.t.Fatalf("%s ended (%s) while waiting: %v", died.title, died.cmd.ProcessState, err)
		case time.Now().After(deadline):
			s.t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}
