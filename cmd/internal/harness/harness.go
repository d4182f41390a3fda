// Package harness lets an end-to-end test read like a user's transcript:
//
//	s := harness.New(t)
//	s.Write("a.yaml", `
//		apiVersion: v1
//		kind: ConfigMap
//		metadata: {name: a, namespace: $NS}
//		data: {k: v}`)
//	s.Keelson("sync").WantExit(0)
//	s.WantField("configmap", "a", "{.data.k}", "v")
//
// Tests run in parallel on one cluster, each as a Keelson instance of its own.
//
// In every text that a Scene takes, $NS stands for its namespace; use it also to
// keep the names of cluster-scoped objects apart. A text that starts with a
// newline loses that newline and the tabs that indent its lines.
//
// An object is named by a kind, as kubectl takes it ("cm", "Deployment",
// "releases.keelson.io"), and a name, or "namespace/name" outside the scene's.
//
// Methods named Want check at once, those named Wait poll until they pass, and
// all end the test on failure.
//
// Every Keelson("sync") runs `diff` first, and fails the test unless the sync then
// creates, updates, deletes, deploys, uninstalls, holds and refuses just what the
// diff announced. SyncWithoutDiff opts out, and takes the reason.
//
// The environment can change three things: KEELSON_TEST_CLUSTER names a running
// cluster to use, KEELSON_TEST_BINARY a keelson to use, and KEELSON_TEST_PATIENCE
// how long to wait for a command or a condition (default 2m).
package harness

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"keelson.io/keelson/deploy/throwaway"
)

// What Main sets up for all tests.
var (
	shared    *api
	patience  time.Duration
	root      string
	buildDir  string
	buildOnce sync.Map // buildTarget to func() (string, error)
)

// Main is the whole of a TestMain: it starts the shared cluster, runs the tests,
// cleans up and returns the exit status.
func Main(m *testing.M) int {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		return 1
	}
	return code
}

func runTests(m *testing.M) (code int, err error) {
	// Tests mostly wait, so two for each core keep it busy; many more would only
	// queue at the one API server. -parallel still overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(2*runtime.GOMAXPROCS(0), 12))); err != nil {
		return 0, err
	}
	flag.Parse()
	// Children inherit a signal that nohup or a shell's & ignores, but not one that is caught.
	for _, sig := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	patience, err = time.ParseDuration(cmp.Or(os.Getenv("KEELSON_TEST_PATIENCE"), "2m"))
	if err != nil {
		return 0, fmt.Errorf("KEELSON_TEST_PATIENCE: %w", err)
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return 0, fmt.Errorf("finding the module: %w", err)
	}
	root = filepath.Dir(strings.TrimSpace(string(goMod)))

	cluster, err := throwaway.StartOrAttach(context.Background(), throwaway.Options{})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	shared, err = connect(cluster)
	if err != nil {
		return 0, err
	}
	// The cluster's directory is removed even if the tests are killed.
	buildDir, err = os.MkdirTemp(cluster.Dir, "bin-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(buildDir)) }()
	return m.Run(), nil
}

// Root returns the path of a file in the checkout, such as "examples/manifests".
func Root(name string) string { return filepath.Join(root, name) }

// Binary returns the path of the keelson under test.
func Binary(t testing.TB) string {
	t.Helper()
	if given := os.Getenv("KEELSON_TEST_BINARY"); given != "" {
		if !filepath.IsAbs(given) {
			return Root(given)
		}
		return given
	}
	return Build(t, "./cmd/keelson")
}

// quickBinary is Binary without the race detector, which would make the diff before each sync
// cost as much as the sync. The tests of diff itself do run under the detector.
func quickBinary(t testing.TB) string {
	t.Helper()
	if os.Getenv("KEELSON_TEST_BINARY") != "" {
		return Binary(t)
	}
	return buildOnceFor(t, buildTarget{pkg: "./cmd/keelson"})
}

type buildTarget struct {
	pkg  string
	race bool
}

// Build builds a main package of the checkout, once for all tests and with the
// race detector if they have it, and returns the program's path.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnceFor(t, buildTarget{pkg: pkg, race: raceDetector})
}

func buildOnceFor(t testing.TB, target buildTarget) string {
	t.Helper()
	once, _ := buildOnce.LoadOrStore(target, sync.OnceValues(func() (string, error) { return build(target) }))
	program, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func build(target buildTarget) (string, error) {
	// go test reuses a result until a file that the test looked at changes, and it
	// doesn't see what the compiler reads below.
	if err := filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	pkg, race := target.pkg, "-race="+strconv.FormatBool(target.race)
	program := filepath.Join(buildDir, strconv.FormatBool(target.race), pkg, filepath.Base(pkg)) // Two packages are named demo.
	cmd := exec.CommandContext(ctx, "go", "build", race, "-ldflags=-w", "-o", program, pkg)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return program, nil
}
