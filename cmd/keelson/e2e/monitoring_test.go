package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

// monitoringInbox is a webhook's receiver.
type monitoringInbox struct {
	mu       sync.Mutex
	down     bool
	messages []string
}

func (in *monitoringInbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var message struct{ Text string }
	if in.down || r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&message) != nil {
		http.Error(w, "no such hook: "+r.URL.Path, http.StatusBadGateway)
		return
	}
	in.messages = append(in.messages, message.Text)
}

func (in *monitoringInbox) setDown(down bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.down = down
}

// wait waits until the lines received are just those that start as given.
func (in *monitoringInbox) wait(s *harness.Scene, starts ...string) {
	want := "^"
	for _, start := range starts {
		want += regexp.QuoteMeta(s.Expand("Keelson on edge ($NS)\n"+start)) + ".*\n"
	}
	s.Eventually(func() error {
		in.mu.Lock()
		defer in.mu.Unlock()
		if got := strings.Join(in.messages, "\n") + "\n"; !regexp.MustCompile(want + "$").MatchString(got) {
			return fmt.Errorf("the receiver has %q, want %q", in.messages, starts)
		}
		return nil
	})
}

func monitoringWait(s *harness.Scene, address, path string, texts ...string) (body string) {
	s.Eventually(func() error {
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		data, err := io.ReadAll(response.Body)
		body = string(data)
		for _, text := range texts {
			if !strings.Contains(body, text) {
				return fmt.Errorf("%s lacks %q:\n%s", path, text, body)
			}
		}
		return err
	})
	return body
}

func TestMonitoringTwoServers(t *testing.T) {
	s := harness.New(t)
	inbox := &monitoringInbox{down: true}
	receiver := httptest.NewServer(inbox)
	t.Cleanup(receiver.Close)
	urlFile := filepath.Join(s.Dir, "webhook")
	s.Write(urlFile, receiver.URL+"/services/private-path\n")
	const broken = "kind: [\n"
	start := func(server *harness.Scene, name string) (*harness.Daemon, string) {
		server.Write("a.yaml", broken)
		address := server.FreeAddress()
		return server.Run("--leader-elect", "--server-name", name, "--cluster-name=edge", "--status-listen",
			address, "--notify-url-file", urlFile, "--listen", server.FreeAddress()), address
	}

	t.Log("a receiver that is down delays only the message")
	first, firstAddress := start(s, "one")
	first.WaitLog("notifications are delayed", "502")
	s.Write("b.yaml", troubleMap("b", ""))
	s.WaitExists("configmap", "b")
	inbox.setDown(false)
	inbox.wait(s, "FAILED: file manifests:a.yaml: a.yaml:")
	metrics := monitoringWait(s, firstAddress, "/metrics", "keelson_leader 1\n",
		"keelson_healthy 0\n", `keelson_failing{kind="file",name="manifests:a.yaml"} 1`,
		`keelson_ready{kind="file",name="manifests:b.yaml"} 1`, `keelson_notifications_total{result="sent"} 1`)
	monitoringWait(s, firstAddress, "/metrics", `keelson_reconcile_duration_seconds_count{loop="files"} `,
		`keelson_reconcile_errors_total{loop="charts"} 0`, `keelson_queue_depth{loop="charts"} 0`)
	for _, file := range []string{"deploy/alerts/keelson.rules.yaml", "docs/reference/status.md"} {
		text, err := os.ReadFile(harness.Root(file))
		s.Must(err)
		for _, name := range regexp.MustCompile(`keelson_\w+`).FindAllString(string(text), -1) {
			if !strings.Contains(metrics, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}

	t.Log("a standby is ready, shows the same, and sends nothing")
	peer := s.Peer()
	second, secondAddress := start(peer, "two")
	monitoringWait(s, secondAddress, "/readyz", "ok")
	monitoringWait(s, secondAddress, "/status.json", `"leader":{"server":"one"`,
		`"label":"failed"`, `"disagreements":[{"source":"manifests","path":"b.yaml"`)
	s.Write("c.yaml", broken)
	inbox.wait(s, "FAILED: file manifests:a.yaml", "FAILED: file manifests:c.yaml")

	t.Log("a new leader doesn't repeat what was said")
	peer.Write("c.yaml", broken)
	first.Stop()
	monitoringWait(s, secondAddress, "/metrics", "keelson_leader 1\n")
	peer.Write("a.yaml", troubleMap("a", ""))
	inbox.wait(s, "FAILED: file manifests:a.yaml", "FAILED: file manifests:c.yaml", "RECOVERED: file manifests:a.yaml")
	second.Stop()

	if log := first.Log() + second.Log(); strings.Contains(log, "private-path") ||
		strings.Contains(log, strings.TrimPrefix(receiver.URL, "http://")) {
		t.Errorf("the log shows the URL:\n%s", log)
	}
	writes := 0
	for _, request := range append(s.Writes(), peer.Writes()...) {
		if request.Name == s.Instance+"-notified" && request.Code < http.StatusBadRequest {
			writes++
		}
	}
	if writes != 3 {
		t.Errorf("three messages took %d writes", writes)
	}
}
