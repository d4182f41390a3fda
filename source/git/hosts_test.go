package git

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.io/keelson/deploy/gitserver"
)

func TestRefsByID(t *testing.T) {
	eachTransport(t, func(f *fixture, options Options) {
		f.commit("dated")
		f.git("tag", "20240115")
		release := f.commit("release")
		f.git("tag", "-a", "-m", "release", "v1.5.0")
		f.git("push", "-q", "--tags")
		tip := f.commit("tip")
		for ref, want := range map[string]string{">=1.4": release, f.git("rev-parse", "v1.5.0"): release, tip[:12]: tip} {
			options.Ref, f.cache = ref, f.TempDir()
			s := f.open(options)
			f.want(s, want, "")
			f.want(s, want, "")
		}
		options.Ref = "abcdef012345"
		_ = f.wantNothing(f.open(options), "give all 40 digits")
	})
}

// front stands before the fixture's server, and passes on what answer leaves unanswered.
func (f *fixture) front(answer func(w http.ResponseWriter, body string) bool) string {
	target, err := url.Parse(f.server.URL)
	f.check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if !answer(w, string(body)) {
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	}))
	f.Cleanup(server.Close)
	return server.URL + "/config.git"
}

func TestHostsThatDifferFromGit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	old, tip := f.commit("old"), f.commit("tip")

	onlyTips := f.front(func(w http.ResponseWriter, body string) bool {
		if refusal := "ERR want " + old + " not valid"; strings.Contains(body, "want "+old) {
			_, _ = fmt.Fprintf(w, "%04x%s", len(refusal)+4, refusal)
			return true
		}
		return false
	})
	f.want(f.open(Options{URL: onlyTips, Ref: old}), old, "")

	var requests atomic.Int64
	throttling := f.front(func(w http.ResponseWriter, _ string) bool {
		refuse := requests.Add(1)%2 == 1
		if refuse {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return refuse
	})
	f.want(f.open(Options{URL: throttling}), tip, "")

	for code, want := range map[int]string{401: "--git-username", 403: "(remote: enable SSO for *** [2J)"} {
		denying := f.front(func(w http.ResponseWriter, _ string) bool {
			http.Error(w, "enable SSO for hunter2\x1b[2J", code)
			return true
		})
		_ = f.wantNothing(f.open(Options{URL: denying, Auth: Auth{TokenFile: f.file("hunter2")}}), want)
	}

	f.git("-C", f.repo.Dir, "config", "uploadpackfilter.allow", "false")
	f.git("-C", f.repo.Dir, "config", "uploadpackfilter.blob:none.allow", "true")
	statuses, err := NewStatusRepo(f.repo.URL, Auth{})
	f.check(err)
	defer statuses.Close()
	f.check(statuses.Write(t.Context(), "refs/heads/n/a", []byte("one")))
	if got, err := statuses.Read(t.Context(), "refs/heads/n/"); err != nil || string(got["refs/heads/n/a"]) != "one" {
		t.Errorf("with only blob:none allowed: %s, %v", got, err)
	}
	hook := filepath.Join(f.repo.Dir, "hooks", "pre-receive")
	f.check(os.MkdirAll(filepath.Dir(hook), 0o700))
	f.check(os.WriteFile(hook, []byte("#!/bin/sh\necho the branch is protected\nexit 1\n"), 0o700))
	f.wantError(statuses.Write(t.Context(), "refs/heads/n/a", []byte("two")), "(remote: the branch is protected)")
}

func TestSSHAsGitTakesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	tip := f.commit("one")
	options := f.overSSH()
	known, err := os.ReadFile(options.KnownHostsFile)
	f.check(err)
	_, hostKey, _ := strings.Cut(string(known), " ")
	options.KnownHostsFile = f.file("localhost " + hostKey)
	options.URL = "git+" + strings.Replace(options.URL, "127.0.0.1", "LocalHost", 1)

	// The server now lets in only keys that the former client key has certified.
	authority := options.SSHKeyFile
	public, err := os.ReadFile(authority + ".pub")
	f.check(err)
	options.SSHKeyFile, _ = f.sshKey("ed25519")
	user := regexp.MustCompile(`//(.*)@`).FindStringSubmatch(options.URL)[1]
	f.run("ssh-keygen", "-q", "-s", authority, "-I", "site", "-n", user, options.SSHKeyFile+".pub")
	f.check(os.WriteFile(authority+".pub", append([]byte("cert-authority "), public...), 0o600))
	f.want(f.open(options), tip, "")
}

func TestOpenPGPKeysThatAreNoLongerGood(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	home := f.shortDir()
	f.repo.Env = []string{"GNUPGHOME=" + home}
	f.Cleanup(func() { f.git("-c", "alias.stop=!gpgconf --kill gpg-agent", "stop") })
	clock := func(offset time.Duration) {
		f.check(os.WriteFile(home+"/gpg.conf", fmt.Appendf(nil, "faked-system-time %d\n", time.Now().Add(offset).Unix()), 0o600))
	}
	newKey := func(name, lifetime string) string {
		f.run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", name, "ed25519", "sign", lifetime)
		f.git("config", "user.signingKey", name)
		return f.run("gpg", "--armor", "--export", name)
	}
	f.git("config", "commit.gpgSign", "true")
	signedBy := func(signers string) *Source {
		f.cache = f.TempDir()
		return f.open(Options{SignersFile: f.file(signers)})
	}

	export := newKey("ahead@localhost", "never")
	clock(time.Hour)
	f.want(signedBy(export), f.commit("ahead"), "")

	certificates, err := filepath.Glob(home + "/openpgp-revocs.d/*")
	f.check(err)
	saved, err := os.ReadFile(certificates[0])
	f.check(err)
	revocation := string(saved[strings.Index(string(saved), "-----BEGIN"):])
	f.run("gpg", "--batch", "--import", f.file(revocation))
	revoked := f.run("gpg", "--armor", "--export", "ahead@localhost")
	for _, signers := range []string{export + revoked, revoked + export, export + revocation} {
		_ = f.wantNothing(signedBy(signers), "which is revoked")
	}

	clock(-72 * time.Hour)
	expired := newKey("expired@localhost", "1d")
	clock(-71 * time.Hour)
	f.commit("expired")
	_ = f.wantNothing(signedBy(expired), "which has expired")

	lines := strings.Split(export, "\n")
	damaged := strings.Join(append(lines[:2:2], lines[3:]...), "\n")
	_, err = New(Options{URL: ".", SignersFile: f.file("# keys\n" + damaged + expired)})
	f.wantError(err, "line 2: the OpenPGP key is damaged")
}
