package harness

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func TestPersonChangesObjects(t *testing.T) {
	s := New(t)
	s.Apply(`
		# a comment alone
		---
		apiVersion: v1
		kind: ConfigMap
		metadata:
		  name: a
		  labels: {home: $NS}
		data: {k: one}`)
	uid := s.UID("cm", "a")
	s.Patch("ConfigMap", "$NS/a", "{data: {k: two}}")
	s.WantField("configmaps", "a", "{.data.k} in {.metadata.labels.home}{.missing}", "two in $NS")
	s.Kubectl("get", "configmap", "a", "-o", "yaml").WantExit(0).WantOutput("k: two").WantNoOutput("k: one")
	if listed := s.List("cm", "home=$NS"); len(listed) != 1 || string(listed[0].GetUID()) != uid {
		t.Errorf("listed %v, want the one with UID %s", listed, uid)
	}
	s.Delete("cm", "a")
	s.WantGone("cm", "a")
	if writes := s.Writes(); len(writes) > 0 {
		t.Errorf("a person's writes were taken for Keelson's: %v", writes)
	}
}

func TestNewKindIsFound(t *testing.T) {
	s := New(t)
	s.Apply(`
		apiVersion: apiextensions.k8s.io/v1
		kind: CustomResourceDefinition
		metadata: {name: widgets.$NS.test}
		spec:
		  group: $NS.test
		  scope: Cluster
		  names: {plural: widgets, kind: Widget}
		  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
		---
		{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: w}}`)
	s.WantExists("widget.$NS.test", "w")
}

func TestWritesAreThoseOfTheScenesUser(t *testing.T) {
	s := New(t)
	peer := s.Peer()
	writes := s.WritesDuring(func() {
		s.Kubectl("--kubeconfig", s.User.Kubeconfig, "-n", "$NS", "create", "configmap", "a").WantExit(0)
	})
	if got, want := fmt.Sprint(writes), s.Expand("[create configmaps $NS/a 201]"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if peer.Namespace != s.Namespace || peer.StateDir == s.StateDir || len(peer.Requests()) > 0 {
		t.Errorf("a peer should share the namespace alone: %+v", peer)
	}
}

func TestHistoryReadsWhatEachHelmWrote(t *testing.T) {
	for _, helm := range []toolbox.Tool{toolbox.Helm3, toolbox.Helm4} {
		t.Run(string(helm), func(t *testing.T) {
			s := New(t)
			chart := s.Chart("web", "1.0.0", Files{
				"templates/a.yaml": `
					apiVersion: v1
					kind: ConfigMap
					metadata: {name: a}
					data: {k: "{{ .Values.k }}"}`,
				"templates/hook.yaml": `
					apiVersion: v1
					kind: Pod
					metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}
					spec: {restartPolicy: Never, containers: [{name: c, image: i}]}`,
			})
			s.Tool(helm, "install", "web", chart.Path, "--set", "k=one").WantExit(0)
			s.Tool(helm, "upgrade", "web", chart.Path, "--set", "k=two").WantExit(0)
			s.WantField("cm", "a", "{.data.k}", "two")
			s.WantHistory("web", "superseded", "deployed")
			first := s.History("$NS/web")[0]
			got := fmt.Sprint(first.Number, first.Values, first.Chart.Metadata, first.Hooks)
			if got != "1 map[k:one] {web 1.0.0} [{hook Pod [pre-install] 0 {Succeeded}}]" {
				t.Errorf("first revision: %s", got)
			}
			if url := chart.Publish(); !strings.HasSuffix(url, "/static/charts/web-1.0.0.tgz") ||
				s.Read(s.StaticDir+"/charts/web-1.0.0.tgz") != string(chart.Archive) {
				t.Errorf("published as %s, but not in the static directory", url)
			}
		})
	}
}

func TestDaemonIsSignalledAndStopped(t *testing.T) {
	s := New(t)
	s.Write("sub/a.txt", "hello $NS")
	d := s.Start("sh", "-c", `
		trap 'echo reloaded >&2' HUP
		trap 'echo bye; exit 0' TERM
		echo "$(cat "$KEELSON_MANIFESTS_DIR/sub/a.txt")" >&2
		while :; do sleep 0.1; done`)
	d.WaitLog("hello", "$NS")
	d.Signal(syscall.SIGHUP)
	d.WaitLog("reloaded")
	d.Stop().WantOutput("bye")
}

func TestPrivateClusterCanBeDisturbed(t *testing.T) {
	s := NewPrivate(t, throwaway.Options{Bare: true})
	s.Must(s.Cluster.RestartAPIServer(t.Context()))
	s.WaitExists("namespace", "$NS")
	newScene(t, shared).WantGone("namespace", s.Namespace)
}

// recordingT stands in for a test, to see whether and how the harness fails it.
type recordingT struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (w *recordingT) Error(args ...any)                 { w.failures = append(w.failures, fmt.Sprint(args...)) }
func (w *recordingT) Errorf(format string, args ...any) { w.Error(fmt.Sprintf(format, args...)) }
func (w *recordingT) Fatal(args ...any)                 { w.Error(args...); runtime.Goexit() }
func (w *recordingT) Fatalf(format string, args ...any) { w.Fatal(fmt.Sprintf(format, args...)) }
func (w *recordingT) Cleanup(f func())                  { w.cleanups = append(w.cleanups, f) }

// failuresOf runs do in a scene of its own, and returns how the harness failed it.
func failuresOf(t *testing.T, do func(*Scene)) []string {
	w := &recordingT{TB: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		do(newScene(w, shared))
	}()
	<-done
	for _, cleanup := range slices.Backward(w.cleanups) {
		cleanup()
	}
	return w.failures
}

func TestEveryCheckCanFail(t *testing.T) {
	for _, row := range []struct {
		name string
		do   func(*Scene)
		want string
	}{
		{"wrong exit status", func(s *Scene) { s.Exec("false").WantExit(0) }, "exit status 1, want 0"},
		{"missing output", func(s *Scene) { s.Exec("echo", "a").WantOutput("a", "b") }, `did not print "b"`},
		{"forbidden output", func(s *Scene) { s.Exec("echo", "a").WantNoOutput("b", "a") }, `printed "a"`},
		{"data race", func(s *Scene) { s.Exec("sh", "-c", "echo WARNING: DATA RACE >&2") }, "has a data race"},
		{"daemon dies during a wait", func(s *Scene) {
			s.Start("false")
			s.Eventually(func() error { return errors.New("never") })
		}, "ended (exit status 1) while waiting: never"},
		{"daemon stops badly", func(s *Scene) { s.Start("sleep", "600").Stop() }, "exit status -1, want 0"},
		{"wrong field", func(s *Scene) { s.WantField("sa", "default", "{.kind}", "Pod") }, `is "ServiceAccount", want "Pod"`},
		{"object is there", func(s *Scene) { s.WantGone("sa", "default") }, "sa default exists"},
		{"object is missing", func(s *Scene) { s.WantExists("sa", "other") }, "not found"},
		{"object is being deleted", func(s *Scene) {
			s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [example.com/hold]}}")
			s.Delete("cm", "a")
			s.WantExists("cm", "a")
		}, "is being deleted"},
		{"mistyped kind", func(s *Scene) { s.WantGone("confgmap", "a") }, "no such kind"},
		{"mistyped record", func(s *Scene) { s.Records("manifset") }, "no such kind"},
		{"wrong history", func(s *Scene) { s.WantHistory("web", "deployed") }, `has the history []`},
		{"unwanted write", func(s *Scene) {
			s.WantNoWrites(func() { s.Kubectl("--kubeconfig", s.User.Kubeconfig, "-n", "$NS", "delete", "sa", "other") })
		}, "want no writes"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			failures := failuresOf(t, row.do)
			if len(failures) == 0 || !strings.Contains(failures[0], row.want) {
				t.Errorf("failures: %q, want the first to hold %q", failures, row.want)
			}
		})
	}
}
