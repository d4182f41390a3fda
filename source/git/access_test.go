package git

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
)

func TestHTTPS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{TLS: true, Token: "s3cret"})
	tip := f.commit("one")
	withPassword := func(password string) string { return strings.Replace(f.repo.URL, "://", "://me:"+password+"@", 1) }
	trusting := Auth{CAFile: f.server.CAFile}

	_ = f.wantNothing(f.open(Options{Auth: Auth{TokenFile: f.server.TokenFile}}), "unknown authority")
	_ = f.wantNothing(f.open(Options{Auth: trusting}), "HTTP 401")
	_ = f.wantNothing(f.open(Options{URL: withPassword("s3cret") + "x", Auth: trusting}), "HTTP 404")
	if err := f.wantNothing(f.open(Options{URL: withPassword("hunter2"), Auth: trusting}),
		"HTTP 401"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password shows: %v", err)
	}
	f.want(f.open(Options{URL: withPassword("s3cret"), Auth: trusting}), tip, "")

	rotating := Auth{CAFile: f.server.CAFile, TokenFile: f.file("old")}
	s := f.open(Options{Auth: rotating})
	_ = f.wantNothing(s, "HTTP 401")
	f.check(os.WriteFile(rotating.TokenFile, []byte("\ufeffs3cret\r\n"), 0o600))
	f.want(s, tip, "")
}

func TestProxy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{TLS: true})
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server, err := net.Dial("tcp", strings.TrimPrefix(f.server.URL, "https://"))
		if err != nil || r.Method != http.MethodConnect {
			t.Error(r.Method, err)
			return
		}
		tunnels.Add(1)
		w.WriteHeader(http.StatusOK)
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		pipe := func(to, from net.Conn) { _, _ = io.Copy(to, from); _ = to.Close() }
		go pipe(server, client)
		go pipe(client, server)
	}))
	t.Cleanup(proxy.Close)
	f.want(f.open(Options{Auth: Auth{CAFile: f.server.CAFile, Proxy: proxy.URL}}), f.commit("one"), "")
	if tunnels.Load() == 0 {
		t.Error("the proxy was not used")
	}
}

func TestServersThatMisbehave(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	for want, handler := range map[string]http.HandlerFunc{
		"not git's smart protocol": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") },
		"credentials don't follow": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, f.repo.URL, http.StatusFound) },
		"says: no [2J ***":         func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "0016ERR no\x1b[2J hunter2") },
	} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		_ = f.wantNothing(f.open(Options{URL: server.URL, Auth: Auth{TokenFile: f.file("hunter2")}}), want)
	}
	if f.server.Counts().Requests > 0 {
		t.Error("a redirect to another server was followed")
	}

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	t.Cleanup(func() { f.check(silent.Close()) })
	options := f.overSSH()
	for _, scheme := range []string{"http", "ssh"} {
		options.URL, options.Timeout = fmt.Sprintf("%s://%s/x", scheme, silent.Addr()), 50*time.Millisecond
		_ = f.wantNothing(f.open(options), "did not answer in time")
	}
}

func (f *fixture) sshKey(kind string) (private, public string) {
	private = filepath.Join(f.TempDir(), "key")
	f.run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", private)
	data, err := os.ReadFile(private + ".pub")
	f.check(err)
	return private, string(data)
}

func TestSSH(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	tip := f.commit("one")
	good := f.overSSH()
	otherKey, otherPublic := f.sshKey("ed25519")
	known, err := os.ReadFile(good.KnownHostsFile)
	f.check(err)
	for want, change := range map[string]func(*Options){
		"is not the one in the known hosts": func(o *Options) { o.KnownHostsFile = f.file(strings.Fields(string(known))[0] + " " + otherPublic) },
		"is unknown":                        func(o *Options) { o.KnownHostsFile = f.file("") },
		"refuses the SSH key":               func(o *Options) { o.SSHKeyFile = otherKey },
		"give a private key":                func(o *Options) { o.SSHKeyFile += ".pub" },
		"does not appear to be a git repo":  func(o *Options) { o.URL += "x" },
	} {
		options := good
		change(&options)
		_ = f.wantNothing(f.open(options), want)
	}

	socket := filepath.Join(f.shortDir(), "agent")
	f.daemon(socket, "ssh-agent", "-D", "-a", socket)
	f.repo.Env = []string{"SSH_AUTH_SOCK=" + socket}
	f.run("ssh-add", good.SSHKeyFile)
	good.SSHKeyFile, good.SSHAgentSocket = "", socket
	f.want(f.open(good), tip, "")
}

func TestSignatures(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.repo.Env = []string{"GNUPGHOME=" + f.shortDir()}
	f.Cleanup(func() {
		_, err := f.repo.Git("-c", "alias.stop=!gpgconf --kill gpg-agent", "stop")
		f.check(err)
	})
	for _, name := range []string{"listed@localhost", "other@localhost"} {
		f.run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", name, "ed25519", "sign", "never")
	}
	ed, edPublic := f.sshKey("ed25519")
	rsa, rsaPublic := f.sshKey("rsa")
	other, _ := f.sshKey("ed25519")
	signers := f.file(
		"# release keys\r\n" + edPublic + f.run("gpg", "--armor", "--export", "listed@localhost") + `ci@localhost namespaces="git" ` + rsaPublic)
	signed := func(format, key string) string {
		f.git("config", "commit.gpgSign", fmt.Sprint(key != ""))
		f.git("config", "gpg.format", format)
		f.git("config", "user.signingKey", key)
		return f.commit("x")
	}

	signed("ssh", "")
	s := f.open(Options{SignersFile: signers})
	_ = f.wantNothing(s, "not signed")
	f.want(s, signed("openpgp", "listed@localhost"), "")
	f.want(s, signed("ssh", rsa), "")
	good := signed("ssh", ed)
	f.want(s, good, "")

	altered := f.git("hash-object", "-t", "commit", "-w", f.file(f.git("cat-file", "commit", good)+" and more\n"))
	f.git("push", "-q", "--force", "origin", altered+":refs/heads/main")
	f.want(s, good, "signature is not valid")
	signed("ssh", other)
	f.want(s, good, "which is not listed")
	signed("openpgp", "other@localhost")
	f.want(s, good, "no valid signature")
	unsigned := signed("ssh", "")
	f.want(s, good, "not signed")
	fetches := f.server.Counts().Fetches
	f.check(s.Close())
	s = f.open(Options{SignersFile: signers})
	f.want(s, good, "not signed")
	if f.server.Counts().Fetches != fetches {
		t.Error("a refused commit was fetched again")
	}
	_, err := s.Load(t.Context(), unsigned)
	f.wantError(err, "not signed")

	f.check(s.Close())
	_ = f.wantNothing(f.open(Options{SignersFile: f.file(rsaPublic)}), "not signed")
	_, err = New(Options{URL: ".", SignersFile: f.file(`me valid-before="20200101" ` + edPublic)})
	f.wantError(err, "line 1: the only option")
}

func TestWebhook(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	f.commit("one")
	s := f.open(Options{Interval: time.Hour})
	const body = `{"ref":"refs/heads/main"}`
	sign := func(secret string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		return hex.EncodeToString(mac.Sum(nil))
	}
	call := func(secret, method, header, value string) int {
		request, response := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set(header, value)
		s.Webhook(f.file(secret)).ServeHTTP(response, request)
		return response.Code
	}
	for _, tt := range []struct {
		name, secret, method, header, value string
		want                                int
	}{
		{"GitHub", "s\n", "POST", "X-Hub-Signature-256", "sha256=" + sign("s"), 202},
		{"Gitea", "s", "POST", "X-Gitea-Signature", sign("s"), 202},
		{"Bitbucket", "s", "POST", "X-Hub-Signature", "sha256=" + sign("s"), 202},
		{"GitLab", "s", "POST", "X-Gitlab-Token", "s", 202},
		{"another secret", "s", "POST", "X-Gitea-Signature", sign("t"), 401},
		{"another token", "s", "POST", "X-Gitlab-Token", "t", 401},
		{"unsigned", "s", "POST", "Accept", "*/*", 401},
		{"empty secret", "\n", "POST", "X-Gitlab-Token", "", 503},
		{"GET", "s", "GET", "X-Gitlab-Token", "s", 405},
	} {
		if got := call(tt.secret, tt.method, tt.header, tt.value); got != tt.want || (len(s.pollNow) == 1) != (got == 202) {
			t.Errorf("%s: got %d and %d polls", tt.name, got, len(s.pollNow))
		}
		if len(s.pollNow) > 0 {
			<-s.pollNow
		}
	}
	f.watch(s)
	_, err := s.Head(t.Context())
	f.check(err)
	next := f.commit("two")
	call("s", "POST", "X-Gitlab-Token", "s")
	f.eventually(func() bool { head, err := s.Head(t.Context()); return err == nil && head.Hash == next })
}

func TestStatusRepo(t *testing.T) {
	eachTransport(t, func(f *fixture, options Options) {
		board, err := NewStatusRepo(options.URL, options.Auth)
		f.check(err)
		defer board.Close()
		if got, err := board.Read(f.Context(), "refs/heads/"); err != nil || len(got) > 0 {
			f.Fatalf("an empty repository gave %v, %v", got, err)
		}
		for _, note := range [][2]string{{"a", "old"}, {"a", "one"}, {"b", "two"}} {
			f.check(board.Write(f.Context(), "refs/heads/n/"+note[0], []byte(note[1])))
		}
		f.commit("unrelated")
		f.git("commit", "-q", "--allow-empty", "-m", noise(1, 1000))
		f.git("push", "-q", "origin", "HEAD:refs/heads/n/large")
		got, err := board.Read(f.Context(), "refs/heads/n/")
		if text := fmt.Sprintf("%s", got); err != nil || text != "map[refs/heads/n/a:one refs/heads/n/b:two refs/heads/n/large:]" {
			f.Errorf("got %s, %v", text, err)
		}
		f.inBare("fsck", "--strict")
		if options.URL != f.repo.Dir {
			f.inBare("config", "receive.denyNonFastForwards", "true")
			f.wantError(board.Write(f.Context(), "refs/heads/n/a", []byte("new")), "non-fast-forward")
		}
	})
}
