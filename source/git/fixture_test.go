package git

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

// fixture is a real server with one repository.
type fixture struct {
	*testing.T
	server *gitserver.Server
	repo   *gitserver.Repo
	cache  string
	// inBare runs git in the server's own repository.
	inBare func(args ...string)
}

func newFixture(t *testing.T, options gitserver.Options) *fixture {
	t.Helper()
	f := &fixture{T: t, cache: t.TempDir()}
	options.Dir = t.TempDir()
	var err error
	f.server, err = gitserver.Start(options)
	f.check(err)
	t.Cleanup(f.server.Close)
	f.repo, err = f.server.NewRepo("config")
	f.check(err)
	f.inBare = func(args ...string) { f.git(append([]string{"-C", f.repo.Dir}, args...)...) }
	return f
}

// hosts are further servers for eachTransport, which a build tag adds.
var hosts = map[string]func(*fixture) Options{}

// eachTransport runs a test over both protocols of HTTP and SSH, and a path.
func eachTransport(t *testing.T, test func(*fixture, Options)) {
	for name, start := range hosts {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, gitserver.Options{})
			test(f, start(f))
		})
	}
	for _, name := range []string{"http", "http version 0", "ssh", "ssh version 0", "path"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, gitserver.Options{Version0: strings.HasSuffix(name, "0")})
			options := Options{URL: f.repo.URL}
			if name == "path" {
				options.URL = f.repo.Dir
			} else if strings.HasPrefix(name, "ssh") {
				options = f.overSSH()
			}
			test(f, options)
		})
	}
}

func (f *fixture) overSSH() Options {
	ssh, err := f.server.StartSSH()
	f.check(err)
	f.Cleanup(func() { f.check(ssh.Close()) })
	return Options{URL: ssh.URL(f.repo), Auth: Auth{SSHKeyFile: ssh.KeyFile, KnownHostsFile: ssh.KnownHostsFile}}
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err error, want string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		f.Fatalf("got %v, want %q", err, want)
	}
}

func (f *fixture) git(args ...string) string {
	f.Helper()
	out, err := f.repo.Git(args...)
	f.check(err)
	return out
}

func (f *fixture) run(program string, args ...string) string {
	f.Helper()
	command := exec.CommandContext(f.Context(), program, args...)
	command.Env = append(os.Environ(), f.repo.Env...)
	out, err := command.Output()
	if err != nil {
		f.Fatalf("%s %v: %v; it comes with the packages openssh-client and gnupg", program, args, err)
	}
	return string(out)
}

// daemon runs a program until the test ends, and waits for its socket.
func (f *fixture) daemon(socket, program string, args ...string) {
	f.Helper()
	command := exec.Command(program, args...)
	f.check(command.Start())
	f.Cleanup(func() {
		f.check(command.Process.Kill())
		_ = command.Wait() // It was killed.
	})
	f.eventually(func() bool { _, err := os.Stat(socket); return err == nil })
}

// shortDir is for sockets, whose paths are limited to about 100 bytes.
func (f *fixture) shortDir() string {
	dir, err := os.MkdirTemp("", "k")
	f.check(err)
	f.Cleanup(func() { f.check(os.RemoveAll(dir)) })
	return dir
}

func (f *fixture) eventually(done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("timed out")
		}
	}
}

func (f *fixture) file(content string) string {
	path := filepath.Join(f.TempDir(), "file")
	f.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n", name)
}

func (f *fixture) commitFiles(files map[string]string) string {
	f.Helper()
	hash, err := f.repo.Commit("change", files)
	f.check(err)
	return hash
}

// commit makes app.yaml hold a ConfigMap of the given name.
func (f *fixture) commit(name string) string {
	f.Helper()
	return f.commitFiles(map[string]string{"app.yaml": configMap(name)})
}

func (f *fixture) open(options Options) *Source {
	f.Helper()
	if options.URL == "" {
		options.URL = f.repo.URL
	}
	options.CacheDir = f.cache
	s, err := New(options)
	f.check(err)
	f.Cleanup(func() { _ = s.Close() }) // A test may have closed it.
	return s
}

// want polls, and checks the commit and the one fault, if any, of the snapshot.
func (f *fixture) want(s *Source, commit, fault string) *snapshot.Snapshot {
	f.Helper()
	_, _ = s.Poll(f.Context()) // Snapshot gives the same error.
	got, err := s.Snapshot(f.Context())
	f.check(err)
	if got.Revision != commit || (fault == "") != (len(got.Faults) == 0) || !strings.Contains(fmt.Sprint(got.Faults), fault) {
		f.Fatalf("got %s with %v, want %s with %q", got.Revision, got.Faults, commit, fault)
	}
	return got
}

func (f *fixture) wantNothing(s *Source, fault string) error {
	f.Helper()
	_, err := s.Snapshot(f.Context())
	f.wantError(err, fault)
	return err
}

func (f *fixture) watch(s *Source) <-chan struct{} {
	ctx, cancel := context.WithCancel(f.Context())
	changed, done := make(chan struct{}, 100), make(chan struct{})
	go func() {
		defer close(done)
		s.Watch(ctx, func() { changed <- struct{}{} })
	}()
	f.Cleanup(func() { cancel(); <-done })
	return changed
}

func (f *fixture) objects() []string {
	files, err := filepath.Glob(filepath.Join(f.cache, "*", "objects", "*"))
	f.check(err)
	return files
}

func names(s *snapshot.Snapshot) string {
	var parts []string
	for _, file := range s.Files {
		part := file.Path + ":"
		if file.State != snapshot.Parsed {
			part += string(file.State)
		}
		for _, object := range file.Objects {
			part += object.Name
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

// snapshotAt gives what any commit, named as for Load, holds for any cluster.
func (s *Source) snapshotAt(ctx context.Context, revision string, cluster tree.Options) (*snapshot.Snapshot, error) {
	commit, err := s.Load(ctx, revision)
	if err != nil {
		return nil, err
	}
	return commit.Snapshot(ctx, cluster)
}
