package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"keelson.io/keelson/cmd/internal/harness"
)

// serviceManager is the other end of the notify protocol.
type serviceManager struct {
	scene *harness.Scene
	mu    sync.Mutex
	heard []string
}

func newServiceManager(t *testing.T, s *harness.Scene) *serviceManager {
	// A socket's path must be short, which a test's directory is not.
	dir, err := os.MkdirTemp("", "notify")
	s.Must(err)
	socket, err := net.ListenPacket("unixgram", dir+"/socket")
	s.Must(err)
	t.Cleanup(func() { s.Must(errors.Join(socket.Close(), os.RemoveAll(dir))) })
	s.Setenv("NOTIFY_SOCKET", dir+"/socket")
	s.Setenv("WATCHDOG_USEC", "1000000")
	m := &serviceManager{scene: s}
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			m.mu.Lock()
			m.heard = append(m.heard, strings.Split(string(buffer[:n]), "\n")...)
			m.mu.Unlock()
		}
	}()
	return m
}

// waitMessage waits for lines that start with each text in turn, and forgets all up to them.
func (m *serviceManager) waitMessage(texts ...string) {
	for _, text := range texts {
		m.scene.Eventually(func() error {
			m.mu.Lock()
			defer m.mu.Unlock()
			i := slices.IndexFunc(m.heard, func(line string) bool { return strings.HasPrefix(line, text) })
			if i < 0 {
				return fmt.Errorf("systemd has not heard %q, only %q", text, slices.Compact(slices.Clone(m.heard)))
			}
			m.heard = m.heard[i+1:]
			return nil
		})
	}
}

func TestServiceFromBootToStop(t *testing.T) {
	s := harness.New(t)
	systemd := newServiceManager(t, s)
	config, dropIn, address := s.Dir+"/config.yaml", s.Dir+"/config.yaml.d/site.yaml", s.FreeAddress()
	s.Unsetenv("KEELSON_KUBECONFIG")
	s.Write(config, "{kubeconfig: late.yaml, listen: '"+address+"'}")
	s.Write("a.yaml", cm("a", "1"))
	wantServing := func() {
		t.Helper()
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
		s.Must(err)
		s.Must(conn.Close())
	}

	d := s.Run("--config", config)
	systemd.waitMessage("READY=1", "STATUS=waiting for the cluster: no kubeconfig is at "+s.Dir+"/late.yaml", "WATCHDOG=1")
	wantServing()
	stale, err := clientcmd.LoadFromFile(s.User.Kubeconfig)
	s.Must(err)
	for user := range stale.AuthInfos {
		stale.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: "rotated-away"}
	}
	s.Must(clientcmd.WriteToFile(*stale, s.Dir+"/late.yaml"))
	d.WaitLog("waiting for the cluster", "Unauthorized")
	s.Write(s.Dir+"/late.yaml", s.Read(s.User.Kubeconfig))
	systemd.waitMessage("STATUS=1 file, 0 charts: 1 applied", "WATCHDOG=1")
	s.WantExists("configmap", "a")

	reload := func(text, status string) {
		s.Write(dropIn, text)
		d.Signal(syscall.SIGHUP)
		systemd.waitMessage("RELOADING=1", "MONOTONIC_USEC=", "READY=1", "STATUS="+status)
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	defer func() { _ = taken.Close() }()
	s.Write(s.Dir+"/more/b.yaml", cm("b", "1"))
	s.Eventually(func() error {
		// Events trail the record that the status line counts.
		before := len(s.Writes())
		systemd.waitMessage("WATCHDOG=1", "WATCHDOG=1")
		if len(s.Writes()) > before {
			return errors.New("it is still writing")
		}
		return nil
	})
	s.WantNoWrites(func() {
		for _, bad := range []struct{ text, logged string }{
			{"drif: off", `site.yaml:1: \"drif\" is no setting`},
			{"sources: [{name: more, manifests-dir: ../moore}]", "moore, which does not exist"},
			{"context: other", `has no context \"other\"`},
			{"listen: " + taken.Addr().String(), "already in use"},
		} {
			reload(bad.text, "reload refused")
			d.WaitLog("the old settings stay in force", bad.logged)
			wantServing()
		}
		reload("", "1 file, 0 charts: 1 applied")
		systemd.waitMessage("WATCHDOG=1", "WATCHDOG=1")
	})
	reload("sources: [{name: more, manifests-dir: ../more}]", "2 files, 0 charts: 2 applied")
	s.WantExists("configmap", "b")

	s.Write("c.yaml", "a: [")
	systemd.waitMessage("STATUS=3 files, 0 charts: 1 failed, 2 applied; c.yaml")
	d.Stop()
	systemd.waitMessage("STOPPING=1")
}

func TestServiceOutlivesAReloadWithADamagedSecretFile(t *testing.T) {
	s := harness.New(t)
	systemd := newServiceManager(t, s)
	files := []struct{ path, sound, logged string }{
		{s.Dir + "/hook", "http://" + s.FreeAddress(), "must hold one https://"},
		{s.Dir + "/token", "sesame", "put a token in it"},
	}
	for _, file := range files {
		s.Write(file.path, file.sound)
	}
	s.Write("a.yaml", cm("a", "1"))
	d := s.Run("--notify-url-file", files[0].path, "--token-file", files[1].path, "--listen", s.FreeAddress())
	s.WaitExists("configmap", "a")
	for _, file := range files {
		s.Write(file.path, "")
		d.Signal(syscall.SIGHUP)
		d.WaitLog("the old settings stay in force", file.logged)
		systemd.waitMessage("RELOADING=1", "STATUS=reload refused")
		s.Write(file.path, file.sound)
	}
	d.Signal(syscall.SIGHUP)
	d.WaitLog("the settings were reloaded")
	s.Write("b.yaml", cm("b", "1"))
	s.WaitExists("configmap", "b")
	d.Stop()
}

func TestServiceWorksWhileNothingReadsItsLog(t *testing.T) {
	s := harness.New(t)
	path := filepath.Join(s.Dir, "log")
	s.Must(syscall.Mkfifo(path, 0o600))
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	s.Must(err)
	for err == nil {
		_, err = syscall.Write(fd, bytes.Repeat([]byte("\n"), 512))
	}
	log := os.NewFile(uintptr(fd), path)
	defer func() { _ = log.Close() }()
	s.Write("app/a.yaml", cm("a", "1"))
	// The deprecated commonLabels brings a warning.
	s.Write("app/kustomization.yaml", "{resources: [a.yaml], commonLabels: {k: v}}")

	d := s.Start("sh", "-c", `exec "$0" run --debug 2>log`, harness.Binary(t))
	s.WaitField("configmap", "a", "{.metadata.labels.k}", "v")
	s.Write("b.yaml", cm("b", "1"))
	s.WaitExists("configmap", "b")

	s.Must(log.SetReadDeadline(time.Now().Add(time.Minute)))
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "b.yaml"); {
		if !lines.Scan() {
			t.Fatalf("the log never caught up: %v", lines.Err())
		}
		if line := lines.Text(); line != "" && !strings.HasPrefix(line, `{"level"`) {
			t.Errorf("a line went round the logger: %s", line)
		}
	}
	d.Stop()
}

func TestServiceSaysWhichKubeconfigItFound(t *testing.T) {
	s := harness.New(t)
	s.Write(s.Dir+"/home/.kube/config", s.Read(s.User.Kubeconfig))
	s.Unsetenv("KEELSON_KUBECONFIG")
	s.Unsetenv("KUBECONFIG")
	s.Run().WaitLog("reaching the cluster with " + s.Dir + "/home/.kube/config")
}

func TestServiceThatCannotStartExitsWith2(t *testing.T) {
	s := harness.New(t)
	s.Write(s.Dir+"/bad.yaml", "disable: helm")
	s.Keelson("run", "--config=bad.yaml").WantExit(2).WantOutput("keelson: bad.yaml:1: disable lists", "claim-charts: never")
	s.Keelson("version", "--config=bad.yaml").WantExit(0)
	s.Keelson("validate", "--manifest-dir=.").WantExit(2).WantOutput("did you mean --manifests-dir?")
	s.Keelson("fleet", "stats").WantExit(2).WantOutput("unknown command")
}
