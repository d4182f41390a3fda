package monitor

import (
	"bufio"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const browserPatience = 2 * time.Minute

// browser drives one tab of Chromium over its debugging pipe, which opens no port.
type browser struct {
	t        *testing.T
	to, from *os.File
	replies  *bufio.Reader
	calls    int
	session  string
	// complaints are the dialogs, exceptions and policy violations so far.
	complaints []string
	requested  []string
}

type params map[string]any

func openBrowser(t *testing.T) *browser {
	t.Helper()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("KEELSON_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatal("chromium is not on PATH; install it, or name it in KEELSON_TEST_CHROMIUM")
	}
	b := &browser{t: t}
	profile, err := os.MkdirTemp("", "keelson-chromium-")
	b.must(err)
	cmd := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.ExtraFiles, cmd.SysProcAttr = make([]*os.File, 2), &syscall.SysProcAttr{Setpgid: true}
	cmd.ExtraFiles[0], b.to, err = os.Pipe()
	b.must(err)
	b.from, cmd.ExtraFiles[1], err = os.Pipe()
	b.must(err)
	b.must(cmd.Start())
	b.must(cmp.Or(cmd.ExtraFiles[0].Close(), cmd.ExtraFiles[1].Close()))
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _, _ = cmd.Wait(), b.to.Close(), b.from.Close(), os.RemoveAll(profile)
	})
	b.replies = bufio.NewReader(b.from)

	var made struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &made)
	b.call("Target.attachToTarget", params{"targetId": made.TargetID, "flatten": true}, &made)
	b.session = made.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", params{}, nil)
	}
	return b
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) call(method string, arguments params, result any) {
	b.t.Helper()
	b.calls++
	message := params{"id": b.calls, "method": method, "params": arguments}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	data, err := json.Marshal(message)
	b.must(err)
	_, err = b.to.Write(append(data, 0))
	b.must(cmp.Or(err, b.from.SetReadDeadline(time.Now().Add(browserPatience))))
	for {
		data, err := b.replies.ReadBytes(0)
		b.must(err)
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ Request struct{ URL string } }
		}
		b.must(json.Unmarshal(data[:len(data)-1], &reply))
		switch {
		case reply.Method == "Page.javascriptDialogOpening":
			b.t.Fatalf("a script opened a dialog: %s", data)
		case reply.Method == "Runtime.exceptionThrown", reply.Method == "Log.entryAdded" &&
			strings.Contains(string(data), `"source":"security"`):
			b.complaints = append(b.complaints, string(data))
		case reply.Method == "Network.requestWillBeSent":
			b.requested = append(b.requested, reply.Params.Request.URL)
		case reply.ID != b.calls:
		case strings.Contains(string(reply.Error), "navigated or closed"):
			return // The page went during the call, which then has no result. A wait asks the next page.
		case reply.Error != nil:
			b.t.Fatalf("%s: %s", method, reply.Error)
		case result == nil:
			return
		default:
			b.must(json.Unmarshal(reply.Result, result))
			return
		}
	}
}

// eval gives an expression's value as text, or the error that it throws.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	var answer struct{ Result struct{ Value string } }
	b.call("Runtime.evaluate", params{"expression": "try { String(" + expression + ") } catch (e) { e.name }"}, &answer)
	return answer.Result.Value
}

func (b *browser) wait(expression, want string) {
	b.t.Helper()
	for end := time.Now().Add(browserPatience); ; time.Sleep(50 * time.Millisecond) {
		got := b.eval(expression)
		if got == want {
			return
		}
		if time.Now().After(end) || len(b.complaints) > 0 {
			b.t.Fatalf("%s is %q, want %q; the browser said %q", expression, got, want, b.complaints)
		}
	}
}

// texts is an expression for the text of each element that fits a selector.
func texts(selector string) string {
	return "[...document.querySelectorAll(`" + selector + "`)].map((n) => n.textContent)"
}

// click uses the mouse, so it misses an element that is hidden or covered.
func (b *browser) click(selector string) {
	b.t.Helper()
	node := "document.querySelector(`" + selector + "`)"
	b.wait("void "+node+`.scrollIntoView({block: "center"})`, "undefined")
	var box struct{ X, Y, Width, Height float64 }
	b.must(json.Unmarshal([]byte(b.eval("JSON.stringify("+node+".getBoundingClientRect())")), &box))
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent",
			params{"type": kind, "x": box.X + box.Width/2, "y": box.Y + box.Height/2, "button": "left", "clickCount": 1}, nil)
	}
}

// wantOnlyRequestsTo also fails if the browser has complained.
func (b *browser) wantOnlyRequestsTo(server string) {
	b.t.Helper()
	if len(b.requested) == 0 || len(b.complaints) > 0 {
		b.t.Errorf("after %d requests the browser said %q", len(b.requested), b.complaints)
	}
	for _, address := range b.requested {
		if !strings.HasPrefix(strings.Replace(address, "me:sesame@", "", 1), "http://"+server+"/") {
			b.t.Errorf("the page asked for %s", address)
		}
	}
}
