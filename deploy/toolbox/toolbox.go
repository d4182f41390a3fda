// Package toolbox provides the programs that Keelson's demo, tests and builds
// run, each at a pinned version. A program is fetched or built on first use and
// kept in the user's cache directory, or in $KEELSON_TOOLBOX when that is set.
package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// installTimeout bounds one installation, the wait for another process that is
// doing the same included. A cold Go build on a small machine is the slow case.
const installTimeout = 30 * time.Minute

// userBox is settled at start-up, so that a test that changes HOME or PATH for
// its own reasons still finds the same cache.
var userBox, errUserBox = openUserBox()

// Path returns the absolute path of a program, installing it first if the cache
// lacks it. Progress goes to standard error. Any number of goroutines and
// processes may call it at once.
func Path(ctx context.Context, tool Tool) (string, error) {
	if tool == Registry {
		return findRegistry()
	}
	if errUserBox != nil {
		return "", errUserBox
	}
	return userBox.path(ctx, tool)
}

// box is a cache directory and the means to fill it.
type box struct {
	dir        string
	micromamba string // empty where there is none
	platform   platform
	pins       []pin
	progress   io.Writer
}

func openUserBox() (*box, error) {
	if version := Kubernetes(); !regexp.MustCompile(`^1\.\d+\.\d+$`).MatchString(version) {
		return nil, fmt.Errorf("%s is %q; give a whole version, such as %s", kubernetesVariable, version, KubernetesVersion)
	}
	dir := os.Getenv("KEELSON_TOOLBOX")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no place to keep tools: %w; set KEELSON_TOOLBOX to a directory", err)
		}
		dir = filepath.Join(cache, "keelson", "tools")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b := &box{dir: dir, platform: platform{runtime.GOOS, runtime.GOARCH}, pins: pins(makers), progress: os.Stderr}
	if found, err := exec.LookPath("micromamba"); err == nil {
		b.micromamba = found
	}
	return b, nil
}

func (b *box) path(ctx context.Context, tool Tool) (string, error) {
	for _, p := range b.pins {
		if !slices.Contains(p.tools, tool) {
			continue
		}
		home := filepath.Join(b.dir, p.name+"-"+p.version)
		program := filepath.Join(home, tool.executable())
		if err := b.ensure(ctx, p, home, program); err != nil {
			return "", fmt.Errorf("installing %s %s: %w", p.name, p.version, err)
		}
		return program, nil
	}
	return "", fmt.Errorf("unknown tool %q; the known ones are %v", tool, Tools())
}

// ensure installs p at home unless program is there. The installation is made
// aside and renamed into place, so an interrupted one is never taken for whole.
func (b *box) ensure(ctx context.Context, p pin, home, program string) (err error) {
	if exists(program) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	held, err := b.lock(ctx, p, home+".lock")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.Close()) }()
	if exists(program) {
		return nil
	}

	work := home + ".partial"
	out := filepath.Join(work, "out")
	if err := errors.Join(os.RemoveAll(work), os.RemoveAll(home), os.MkdirAll(out, 0o755)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	began := time.Now()
	switch {
	case p.goPackage != "":
		err = b.build(ctx, p, work, out)
	case b.micromamba != "":
		err = b.installConda(ctx, p, work, out)
	default:
		err = b.download(ctx, p, work, out)
	}
	if err != nil {
		return err
	}
	b.say("%s %s is ready after %s", p.name, p.version, time.Since(began).Round(time.Second))
	return os.Rename(out, home)
}

// lock takes a lock that all processes share. Closing the file releases it.
func (b *box) lock(ctx context.Context, p pin, path string) (*os.File, error) {
	if err := os.MkdirAll(b.dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for told := false; ; told = true {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
		}
		if !told {
			b.say("waiting for another process that is installing %s %s", p.name, p.version)
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("waiting for %s: %w", path, ctx.Err()), file.Close())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (b *box) say(format string, args ...any) {
	// Progress is a courtesy: a closed stderr must not fail an installation.
	_, _ = fmt.Fprintf(b.progress, "toolbox: "+format+"\n", args...)
}

// reportWhile prints status every few seconds until the returned function is
// called, so that a slow step doesn't look like a hang.
func (b *box) reportWhile(status func() string) (stop func()) {
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		tick := time.NewTicker(10 * time.Second)
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-tick.C:
				b.say("%s", status())
			}
		}
	}()
	return func() { close(done); <-ended }
}

func findRegistry() (string, error) {
	for _, name := range []string{"docker-registry", "registry"} {
		if found, err := exec.LookPath(name); err == nil {
			return found, nil
		}
	}
	return "", errors.New("no OCI registry on PATH; on Debian or Ubuntu run `sudo apt-get install docker-registry`, " +
		"elsewhere put the `registry` program of github.com/distribution/distribution on PATH")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
