package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"keelson.io/keelson/deploy/child"
)

// Daemon is a program that runs beside the test. When the test ends it is killed
// if need be, and its output is shown if the test failed. A report of a data race
// in its output, or an end that nobody asked or waited for, fails the test.
type Daemon struct {
	title          string
	scene          *Scene
	cmd            *exec.Cmd
	process        *child.Process
	stdout, stderr output
	mayEnd         bool
}

// Run starts `keelson run`. It doesn't wait for the daemon to be ready.
func (s *Scene) Run(flags ...string) *Daemon {
	s.t.Helper()
	return s.Start(Binary(s.t), append([]string{"run"}, flags...)...)
}

// Start starts any program, in the scene's directory and environment.
func (s *Scene) Start(program string, args ...string) *Daemon {
	s.t.Helper()
	cmd := exec.Command(program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, s.Expand(arg))
	}
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	d := &Daemon{scene: s, cmd: cmd, title: "`" + strings.Join(append([]string{filepath.Base(program)}, cmd.Args[1:]...), " ") + "`"}
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, &d.stdout, &d.stderr
	// A killed program's children may hold its output open.
	cmd.WaitDelay = 5 * time.Second
	var err error
	d.process, err = child.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		s.t.Fatalf("this test needs %s; install it, or run .ci/run, which installs all that the tests need on Debian or Ubuntu", program)
	}
	s.Must(err)
	s.daemons = append(s.daemons, d)
	s.t.Cleanup(d.finish)
	return d
}

func (d *Daemon) finish() {
	t := d.scene.t
	if d.died() {
		t.Errorf("%s ended unasked (%s)", d.title, d.cmd.ProcessState)
	}
	if err := d.process.Kill(); err != nil {
		t.Error(err)
	}
	if strings.Contains(d.Log(), "WARNING: DATA RACE") {
		t.Errorf("%s has a data race", d.title)
	}
	if t.Failed() {
		t.Logf("%s (%s) printed:\n%s%s", d.title, d.cmd.ProcessState, abridged(d.Stdout()), abridged(d.Log()))
	}
}

func abridged(text string) string {
	const keep = 16 << 10
	if len(text) <= 2*keep {
		return text
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:keep], len(text)-2*keep, text[len(text)-keep:])
}

func (d *Daemon) died() bool { return !d.mayEnd && d.process.Ended() }

func (d *Daemon) isRunningKeelson() bool {
	return len(d.cmd.Args) > 1 && d.cmd.Args[1] == "run" && !d.process.Ended()
}

func (s *Scene) deadDaemon() *Daemon {
	if i := slices.IndexFunc(s.daemons, (*Daemon).died); i >= 0 {
		return s.daemons[i]
	}
	return nil
}

// PID returns the process ID.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Log returns what the program has written to stderr so far.
func (d *Daemon) Log() string { return d.stderr.String() }

// Stdout returns what the program has written to stdout so far.
func (d *Daemon) Stdout() string { return d.stdout.String() }

// LogLines returns the lines of the log that each hold all of the texts.
func (d *Daemon) LogLines(texts ...string) []string {
	var found []string
	for line := range strings.Lines(d.Log()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, d.scene.Expand(text)) }) {
			found = append(found, strings.TrimSuffix(line, "\n"))
		}
	}
	return found
}

// WaitLog waits for one line of the log that holds all of the texts.
func (d *Daemon) WaitLog(texts ...string) {
	d.scene.t.Helper()
	d.scene.Eventually(func() error {
		if len(d.LogLines(texts...)) == 0 {
			return fmt.Errorf("%s has logged no line with %q", d.title, texts)
		}
		return nil
	})
}

// Signal sends a signal. If it ends the program, call Wait next.
func (d *Daemon) Signal(signal os.Signal) {
	d.scene.t.Helper()
	if d.process.Ended() {
		d.scene.t.Fatalf("%s has already ended (%s)", d.title, d.cmd.ProcessState)
	}
	d.scene.Must(d.process.Signal(signal))
}

// Stop sends SIGTERM, and checks that the program exits with status 0.
func (d *Daemon) Stop() *Result {
	d.scene.t.Helper()
	d.Signal(syscall.SIGTERM)
	return d.Wait().WantExit(0)
}

// Kill sends SIGKILL, and waits for the program to be gone.
func (d *Daemon) Kill() {
	d.scene.t.Helper()
	d.Signal(syscall.SIGKILL)
	d.Wait()
}

// KillOn kills the program once trigger is closed, unless it has ended by then. It waits for the end.
func (d *Daemon) KillOn(trigger <-chan struct{}) {
	d.scene.t.Helper()
	select {
	case <-trigger:
		_ = d.process.Signal(syscall.SIGKILL) // It may have just ended.
	case <-d.process.Done():
	case <-time.After(patience):
	}
	d.Wait()
}

// Wait waits for the program to end.
func (d *Daemon) Wait() *Result {
	d.scene.t.Helper()
	d.mayEnd = true
	select {
	case <-d.process.Done():
	case <-time.After(patience):
		// SIGQUIT makes a Go program print where it is stuck.
		d.scene.Must(d.process.Signal(syscall.SIGQUIT))
		select {
		case <-d.process.Done():
		case <-time.After(5 * time.Second):
		}
		d.scene.t.Fatalf("%s did not end within %s", d.title, patience)
	}
	var status *exec.ExitError
	if err := d.process.Wait(); !errors.As(err, &status) {
		d.scene.Must(err)
	}
	return &Result{Stdout: d.Stdout(), Stderr: d.Log(), Exit: d.cmd.ProcessState.ExitCode(), title: d.title, scene: d.scene}
}

// output collects a stream, and can be read while it is being written.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
