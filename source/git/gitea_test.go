//go:build gitea

package git

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.io/keelson/deploy/gitserver"
)

// TestGitea runs the tests of every transport against one Gitea.
func TestGitea(t *testing.T) {
	g := startGitea(&fixture{T: t, repo: &gitserver.Repo{}})
	hosts["gitea http"], hosts["gitea ssh"] = g.overHTTP, g.overSSH
	defer clear(hosts)
	t.Run("FollowsABranch", TestFollowsABranch)
	t.Run("Refs", TestRefs)
	t.Run("RefsByID", TestRefsByID)
	t.Run("History", TestHistory)
	t.Run("StatusRepo", TestStatusRepo)
}

const (
	giteaUser, giteaPassword = "ops", "password-of-the-test"
	// nobody runs Gitea where the tests run as root.
	nobody = 65534

	giteaConfig = `RUN_MODE = prod
RUN_USER = %[4]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[3]d
SSH_SERVER_HOST_KEYS = %[1]s/host_key
[database]
DB_TYPE = sqlite3
PATH = %[1]s/gitea.db
[repository]
ROOT = %[1]s/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`
)

// gitea is a server on loopback.
type gitea struct {
	*fixture
	dir               string
	httpPort, sshPort int
	hostKey           string
	process           *syscall.SysProcAttr
	repos             int
}

func startGitea(f *fixture) *gitea {
	program, err := exec.LookPath(cmp.Or(os.Getenv("KEELSON_TEST_GITEA"), "gitea"))
	if err != nil {
		f.Fatalf("%v; install it, as with: micromamba create -p DIR -c conda-forge gitea", err)
	}
	g := &gitea{fixture: f, dir: f.shortDir(), httpPort: f.freePort(), sshPort: f.freePort()}
	f.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", g.dir+"/host_key")
	g.hostKey = f.run("ssh-keygen", "-y", "-f", g.dir+"/host_key")
	user, process := strings.TrimSpace(f.run("id", "-un")), &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		user, process.Credential = "nobody", &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	f.check(os.WriteFile(g.dir+"/app.ini", fmt.Appendf(nil, giteaConfig, g.dir, g.httpPort, g.sshPort, user), 0o600))
	f.run("chown", "-R", user, g.dir)
	command := func(args ...string) *exec.Cmd {
		c := exec.Command(program, append([]string{"--work-path", g.dir, "--config", g.dir + "/app.ini"}, args...)...)
		c.Dir, c.SysProcAttr, c.Env = g.dir, process, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir, "USER=" + user}
		return c
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--admin", "--username", giteaUser, "--password", giteaPassword, "--email", "ops@example.test"},
	} {
		if out, err := command(args...).CombinedOutput(); err != nil {
			f.Fatalf("gitea %v: %v: %s", args, err, out)
		}
	}
	server := command("web")
	server.Stdout, server.Stderr = f.Output(), f.Output()
	f.check(server.Start())
	f.Cleanup(func() {
		f.check(server.Process.Kill())
		_ = server.Wait() // It was killed.
	})
	g.process = process
	f.eventually(func() bool { return g.post("user/repos", map[string]string{"name": "first"}) })
	return g
}

// host puts a new repository in the place of the fixture's, and gives its path on the server.
func (g *gitea) host(f *fixture) string {
	g.repos++
	name := fmt.Sprint("config", g.repos)
	if !g.post("user/repos", map[string]string{"name": name, "default_branch": "main"}) {
		f.Fatal("Gitea made no repository")
	}
	path := giteaUser + "/" + name + ".git"
	f.repo.URL, f.repo.Dir = fmt.Sprintf("http://127.0.0.1:%d/%s", g.httpPort, path), filepath.Join(g.dir, "repositories", path)
	f.git("remote", "set-url", "origin", strings.Replace(f.repo.URL, "://", "://"+giteaUser+":"+giteaPassword+"@", 1))
	f.inBare = func(args ...string) {
		c := exec.Command("git", args...)
		c.Dir, c.SysProcAttr, c.Env = f.repo.Dir, g.process, []string{"HOME=" + g.dir}
		f.check(c.Run())
	}
	return path
}

func (f *fixture) freePort() int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	f.check(err)
	defer func() { f.check(listener.Close()) }()
	return listener.Addr().(*net.TCPAddr).Port
}

// post reports whether the API created what it was given.
func (g *gitea) post(path string, fields map[string]string) bool {
	body, err := json.Marshal(fields)
	g.check(err)
	address := fmt.Sprintf("http://%s:%s@127.0.0.1:%d/api/v1/%s", giteaUser, giteaPassword, g.httpPort, path)
	response, err := http.Post(address, "application/json", strings.NewReader(string(body)))
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusCreated
}

func (g *gitea) overHTTP(f *fixture) Options {
	g.host(f)
	return Options{URL: f.repo.URL, Auth: Auth{Username: giteaUser, TokenFile: g.file(giteaPassword)}}
}

func (g *gitea) overSSH(f *fixture) Options {
	private, public := g.sshKey("ed25519")
	if !g.post("user/keys", map[string]string{"title": fmt.Sprint("site", g.repos), "key": public}) {
		f.Fatal("Gitea refused the SSH key")
	}
	return Options{
		URL:  fmt.Sprintf("ssh://git@127.0.0.1:%d/%s", g.sshPort, g.host(f)),
		Auth: Auth{SSHKeyFile: private, KnownHostsFile: g.file(fmt.Sprintf("[127.0.0.1]:%d %s", g.sshPort, g.hostKey))},
	}
}
