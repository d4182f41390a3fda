package notify

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/sync/status"
)

func TestEachChangeOfStateIsToldOnce(t *testing.T) {
	health := map[string]status.Health{"failed": status.Failing, "held": status.Failing, "applying": status.Progressing,
		"unready": status.Progressing}
	for name, c := range map[string]struct{ labels, want string }{
		"always well":                    {"applying unready ready", ""},
		"fails, is retried and recovers": {"ready failed applying failed unready ready ready", "FAILED RECOVERED"},
		"fails twice":                    {"failed ready failed", "FAILED RECOVERED FAILED"},
		"fails, and then is held":        {"failed held held", "FAILED HELD"},
		"suspended is not recovered":     {"failed suspended suspended", "FAILED SUSPENDED"},
		"removed while failing":          {"failed gone gone", "FAILED REMOVED"},
	} {
		var state announced
		var sent []string
		for i, label := range strings.Fields(c.labels) {
			report := &status.Report{}
			if label != "gone" {
				item := status.Item{Name: "a", Label: label, Health: status.Healthy, Message: strings.Repeat("try ", i)}
				if h, ok := health[label]; ok {
					item.Health = h
				}
				report.Releases = []status.Release{{Item: item}}
			}
			var lines []string
			lines, state = changes(state, subjectsOf(report))
			for _, line := range lines {
				sent = append(sent, line[:strings.Index(line, ":")])
			}
		}
		if got := strings.Join(sent, " "); got != c.want {
			t.Errorf("%s: announced %q, want %q", name, got, c.want)
		}
	}
}

func TestMessageIsShortAndInert(t *testing.T) {
	line := "<!channel> @all \x1b[a](b)\nRECOVERED: " + strings.Repeat("é", 2000)
	text := message(strings.Repeat("&", 900), slices.Repeat([]string{line}, 500))
	for _, active := range []string{"<", "@all", "](", "\x1b", "\nRECOVERED"} {
		if strings.Contains(text, active) {
			t.Errorf("the message holds %q", active)
		}
	}
	if n := len(text); n > 1900 || !strings.HasSuffix(text, "and 490 more; see keelson status") {
		t.Errorf("the message has %d characters: %s", n, text)
	}
}

func TestErrorsNeverShowTheURL(t *testing.T) {
	redirecting := httptest.NewServer(http.RedirectHandler("/private-elsewhere", http.StatusFound))
	defer redirecting.Close()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	silent := httptest.NewUnstartedServer(nil)
	defer silent.Close()
	for _, c := range []struct {
		timeout       time.Duration
		address, want string
	}{
		{time.Minute, redirecting.URL + "/private", "answered 302"},
		{time.Minute, untrusted.URL + "/private", "not trusted"},
		{time.Minute, closed.URL + "/private", "connection refused"},
		{50 * time.Millisecond, "http://" + silent.Listener.Addr().String() + "/private", "no answer in time"},
		{time.Minute, "127.0.0.1/private", "must hold one"},
		{time.Minute, "http://127.0.0.1/private\nhttp://127.0.0.1/private", "must hold one"},
	} {
		file := filepath.Join(t.TempDir(), "url")
		if err := os.WriteFile(file, []byte(c.address), 0o600); err != nil {
			t.Fatal(err)
		}
		err := post(t.Context(), file, "text", c.timeout)
		if err == nil || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(strings.ReplaceAll(err.Error(), file, ""), "private") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("%s: got %v, want %q", c.address, err, c.want)
		}
	}
}

func TestOnlyALastingFaultIsAnnounced(t *testing.T) {
	healths := map[rune]status.Health{'F': status.Failing, 'p': status.Progressing, '.': status.Healthy}
	// Each letter is the subject's health for four seconds.
	for name, c := range map[string]struct {
		seen string
		want int
	}{
		"mends itself":             {".FFF.", 0},
		"two blips":                {"FF.FF.", 0},
		"lasts, and then recovers": {"FFFFF.", 2},
		"fails between retries":    {"FpFpFpF", 1},
	} {
		var state announced
		began, sent := onsets{}, 0
		for i, letter := range c.seen {
			subjects := map[string]subject{"a": {health: healths[letter], state: "failed"}}
			due := began.holdBack(subjects, time.Unix(int64(1000+4*i), 0))
			if heldBack := subjects["a"].health != healths[letter]; heldBack != (due > 0) {
				t.Errorf("%s: step %d is due in %s", name, i, due)
			}
			lines, after := changes(state, subjects)
			state, sent = after, sent+len(lines)
		}
		if sent != c.want {
			t.Errorf("%s: %d announcements, want %d", name, sent, c.want)
		}
	}
}

func TestOnlyAPassingRefusalIsTriedAgain(t *testing.T) {
	for code, again := range map[int]bool{400: false, 404: false, 413: false, 429: true, 503: true} {
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		defer receiver.Close()
		file := filepath.Join(t.TempDir(), "url")
		if err := os.WriteFile(file, []byte(receiver.URL), 0o600); err != nil {
			t.Fatal(err)
		}
		n, err := New(Options{URLFile: file})
		if err != nil {
			t.Fatal(err)
		}
		if err := n.send(t.Context(), []string{"FAILED: a"}); (err != nil) != again {
			t.Errorf("after a %d: got %v", code, err)
		}
	}
}

func TestAStepUnderWayIsNoNews(t *testing.T) {
	item := status.Item{Name: "a", Label: "applying", Health: status.Failing, Message: "rollback under way"}
	report := &status.Report{Releases: []status.Release{{Item: item}}}
	if lines, _ := changes(announced{"HelmChart a": "failing"}, subjectsOf(report)); len(lines) > 0 {
		t.Errorf("announced %q", lines)
	}
}
