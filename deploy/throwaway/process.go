package throwaway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"keelson.io/keelson/deploy/child"
	"keelson.io/keelson/deploy/toolbox"
)

// reaperScript waits for its input to close, which happens however our process
// ends, and then removes the directory and kills its own process group.
const reaperScript = `trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -s KILL 0`

// processGroup is a cluster's programs. They share a process group led by a
// reaper, so a Ctrl-C doesn't reach them while their clients are shutting down,
// and nothing is left after a panic or a SIGKILL.
type processGroup struct {
	dir      string
	reaper   *exec.Cmd
	lifeline io.Closer
	running  map[toolbox.Tool]*child.Process
}

func newProcessGroup(dir string) (*processGroup, error) {
	reaper := exec.Command("/bin/sh", "-c", reaperScript, "keelson-reaper", dir)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := reaper.Start(); err != nil {
		return nil, err
	}
	return &processGroup{dir: dir, reaper: reaper, lifeline: lifeline, running: map[toolbox.Tool]*child.Process{}}, nil
}

func (g *processGroup) start(ctx context.Context, tool toolbox.Tool, args ...string) error {
	path, err := toolbox.Path(ctx, tool)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(g.logPath(tool), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(path, args...)
	cmd.Dir = g.dir
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing is inherited: a proxy setting would send webhook calls off the
	// machine. GOGC spends some memory to save CPU.
	cmd.Env = []string{"HOME=" + g.dir, "TMPDIR=" + g.dir, "GOGC=200"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.reaper.Process.Pid}
	p, err := child.Start(cmd)
	if err == nil {
		g.running[tool] = p
	}
	return errors.Join(err, log.Close())
}

func (g *processGroup) signal(tool toolbox.Tool, signal syscall.Signal) error {
	return g.running[tool].Signal(signal)
}

// kill ends a program, if it is running, and waits for that.
func (g *processGroup) kill(tool toolbox.Tool) error {
	p, ok := g.running[tool]
	if !ok {
		return nil
	}
	if err := p.Kill(); err != nil {
		return fmt.Errorf("killing %s: %w", tool, err)
	}
	delete(g.running, tool)
	return nil
}

// ended reports a program that ended by itself, with the end of its log.
func (g *processGroup) ended() error {
	for tool, p := range g.running {
		if p.Ended() {
			log, err := os.ReadFile(g.logPath(tool))
			return errors.Join(fmt.Errorf("%s ended early; its log ends:\n%s", tool, log[max(0, len(log)-2000):]), p.Wait(), err)
		}
	}
	return nil
}

func (g *processGroup) close() error {
	var errs []error
	for tool := range g.running {
		errs = append(errs, g.kill(tool))
	}
	errs = append(errs, os.RemoveAll(g.dir), g.lifeline.Close())
	// The reaper's last act is to kill itself.
	var killed *exec.ExitError
	if err := g.reaper.Wait(); !errors.As(err, &killed) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (g *processGroup) logPath(tool toolbox.Tool) string {
	return filepath.Join(g.dir, string(tool)+".log")
}
