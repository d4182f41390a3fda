package throwaway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// holdVariable makes the test binary start a cluster, print where, and wait.
const holdVariable = "THROWAWAY_TEST_HOLD"

// full is the cluster that the tests share.
var full *Cluster

func TestMain(m *testing.M) {
	holding := os.Getenv(holdVariable) != ""
	var err error
	full, err = Start(context.Background(), Options{Bare: holding})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if holding {
		fmt.Println(full.Dir, strings.TrimPrefix(full.Config.Host, "https://"))
		time.Sleep(time.Hour)
	}
	code := m.Run()
	if err := full.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func as(user User) *Cluster { return &Cluster{Config: user.Config} }

func send(t *testing.T, c *Cluster, method, path, body string) {
	t.Helper()
	_, err := c.request(t.Context(), method, path, []byte(body))
	must(t, err)
}

const configMaps = "/api/v1/namespaces/default/configmaps"

func TestRequestsAreListedForEachUser(t *testing.T) {
	t.Parallel()
	writer, err := full.User("writer")
	must(t, err)
	nobody, err := full.UnprivilegedUser("nobody")
	must(t, err)

	send(t, as(writer), http.MethodPost, configMaps+"?dryRun=All", "metadata: {name: nobody}")
	send(t, as(writer), http.MethodPost, configMaps, "metadata: {name: nobody}")
	if _, err := as(nobody).get(t.Context(), configMaps); err == nil {
		t.Error("an unprivileged user could list ConfigMaps")
	}
	if early, err := full.Requests("writer"); err != nil || len(early) != 2 {
		t.Errorf("after two requests: %v, %v", early, err)
	}
	send(t, as(writer), http.MethodGet, configMaps+"?watch=1&timeoutSeconds=1", "")
	send(t, as(writer), http.MethodDelete, configMaps+"/nobody", "")
	send(t, as(writer), http.MethodGet, "/version", "")

	for user, want := range map[string][]string{
		"writer": {
			"create configmaps default/nobody (dry run) 201, write: false",
			"create configmaps default/nobody 201, write: true",
			"watch configmaps default 200, write: false",
			"delete configmaps default/nobody 200, write: true",
			"get /version 200, write: false",
		},
		"nobody": {"list configmaps default 403, write: false"},
	} {
		requests, err := full.Requests(user)
		must(t, err)
		var got []string
		for _, r := range requests {
			got = append(got, fmt.Sprintf("%s, write: %t", r, r.IsWrite()))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("requests of %s (-want +got):\n%s", user, diff)
		}
	}
}

func TestRequestCountsFollowRequests(t *testing.T) {
	t.Parallel()
	for range 3 {
		send(t, full, http.MethodPost, "/api/v1/namespaces/default/podtemplates",
			"{metadata: {generateName: t-}, template: {spec: {containers: [{name: c, image: i}]}}}")
	}
	counts, err := full.RequestCounts(t.Context())
	must(t, err)
	if got := counts[RequestClass{Verb: "POST", Resource: "podtemplates"}]; got != 3 {
		t.Errorf("counted %d creations, want 3", got)
	}
}

func TestAttachedClusterIsSharedAndLeftAlone(t *testing.T) {
	t.Setenv(AttachVariable, full.Dir)
	attached, err := StartOrAttach(t.Context(), Options{})
	must(t, err)
	if attached.RestartAPIServer(t.Context()) == nil || attached.PauseEtcd() == nil {
		t.Error("a shared cluster could be disturbed")
	}
	must(t, attached.Stop())
	user, err := attached.User("visitor")
	must(t, err)
	send(t, as(user), http.MethodGet, configMaps, "")

	t.Setenv(AttachVariable, t.TempDir())
	if _, err := StartOrAttach(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "make cluster") {
		t.Errorf("attaching to an empty directory: %v, want advice", err)
	}
}

func TestDisturbancesLoseNothing(t *testing.T) {
	t.Parallel()
	c, err := Start(t.Context(), Options{Bare: true})
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	send(t, c, http.MethodPost, configMaps, "metadata: {name: kept}")

	must(t, c.PauseEtcd())
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	stalled := []byte("metadata: {name: stalled}")
	if _, err := c.request(brief, http.MethodPost, configMaps, stalled); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a write while etcd is paused: %v, want it to hang", err)
	}
	must(t, c.ResumeEtcd())
	send(t, c, http.MethodPost, configMaps, "metadata: {name: resumed}")

	must(t, c.StopAPIServer())
	if _, err := c.get(t.Context(), "/readyz"); err == nil {
		t.Error("a stopped API server answered")
	}
	must(t, c.RestartAPIServer(t.Context()))
	send(t, c, http.MethodGet, configMaps+"/kept", "")

	must(t, c.Stop())
	must(t, gone(c.Dir, strings.TrimPrefix(c.Config.Host, "https://")))
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	t.Parallel()
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = append(os.Environ(), holdVariable+"=1")
	parent.Stderr = os.Stderr
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	var dir, address string
	_, err = fmt.Fscan(bufio.NewReader(out), &dir, &address)
	must(t, err)
	if gone(dir, address) == nil {
		t.Fatal("the cluster never ran")
	}
	must(t, parent.Process.Signal(syscall.SIGKILL))
	if parent.Wait() == nil {
		t.Error("the parent survived SIGKILL")
	}
	eventually(t, func() error { return gone(dir, address) })
}

func TestTakenPortIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	port, err := FreePort()
	must(t, err)
	squatter, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	must(t, err)
	t.Cleanup(func() { must(t, squatter.Close()) })
	if _, err := Start(t.Context(), Options{Bare: true, Port: port}); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("got %v, want the address named as in use", err)
	}
}

func gone(dir, address string) error {
	if _, err := os.Stat(dir); err == nil {
		return fmt.Errorf("%s is still there", dir)
	}
	if conn, err := net.Dial("tcp", address); err == nil {
		return errors.Join(fmt.Errorf("%s still answers", address), conn.Close())
	}
	return nil
}
