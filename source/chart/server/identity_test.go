package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/internal/charttest"
)

const anyIndex = "/static/charts/index.yaml"

func wantToken(t *testing.T, server *Server, token string, want int) {
	t.Helper()
	if got := get(t, server, anyIndex, "Authorization", "Bearer "+strings.TrimSpace(token)); got.status != want {
		t.Errorf("token %q got %d, want %d", token, got.status, want)
	}
}

func TestTheStateDirectory(t *testing.T) {
	state := t.TempDir()
	first := start(t, Options{StateDir: state})
	token := charttest.Read(t, state, tokenFile)
	for _, name := range []string{tokenFile, caKeyFile} {
		if info, err := os.Stat(filepath.Join(state, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}

	restarted := start(t, Options{StateDir: state})
	if !bytes.Equal(restarted.CA(), first.CA()) {
		t.Error("a restart changed the CA")
	}
	wantToken(t, restarted, token, http.StatusOK)

	charttest.Write(t, state, charttest.Files{caKeyFile: "", tokenFile: "\n"})
	repaired := start(t, Options{StateDir: state})
	if string(repaired.CA()) != charttest.Read(t, state, caCertFile) {
		t.Error("the new CA was not saved")
	}
	wantToken(t, repaired, "", http.StatusUnauthorized)
	wantToken(t, repaired, charttest.Read(t, state, tokenFile), http.StatusOK)

	for _, damaged := range []string{strings.Repeat("\x00", len(token)), token[:3]} {
		charttest.Write(t, state, charttest.Files{tokenFile: damaged})
		repaired := start(t, Options{StateDir: state})
		if renewed := charttest.Read(t, state, tokenFile); len(renewed) != len(token) || renewed == damaged {
			t.Errorf("the token %q became %q", damaged, renewed)
		}
		wantToken(t, repaired, charttest.Read(t, state, tokenFile), http.StatusOK)
	}

	unwritable := start(t, Options{StateDir: filepath.Join(state, tokenFile, "below-a-file")})
	wantToken(t, unwritable, token, http.StatusUnauthorized)
}

func TestCertificatesFollowTheClock(t *testing.T) {
	server := start(t, Options{})
	const year = 365 * day
	for _, row := range []struct {
		name string
		// jump is from the true time. oldCopy says whether the CA from before it still serves.
		jump    time.Duration
		oldCopy bool
	}{
		{"now", 0, true},
		{"past the certificate's life", 100 * day, true},
		{"back to the eighties", -40 * year, true},
		{"late in the CA's life", 8 * year, true},
		{"past the CA's life", 30 * year, false},
		{"back to now", 0, true},
	} {
		copies := [][]byte{server.CA()}
		now := time.Now().Add(row.jump)
		server.identity.now = func() time.Time { return now }
		certificate, err := server.identity.certificate(&tls.ClientHelloInfo{Conn: reachedAt{address: net.IPv6loopback}})
		charttest.Must(t, err)
		if !row.oldCopy {
			copies = nil
		}
		for _, ca := range append(copies, []byte(charttest.Read(t, server.options.StateDir, caCertFile))) {
			if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: trusting(ca).RootCAs, CurrentTime: now}); err != nil {
				t.Errorf("%s: %v", row.name, err)
			}
		}
		if server.Expires().Before(now.Add(3 * year)) {
			t.Errorf("%s: the CA ends at %s", row.name, server.Expires())
		}
	}
}

func TestServersShareAnAuthority(t *testing.T) {
	leader, state := start(t, Options{}), t.TempDir()
	follower := start(t, Options{StateDir: state})
	oldToken := charttest.Read(t, state, tokenFile)
	wantToken(t, follower, oldToken, http.StatusOK)
	shared, err := leader.Authority()
	charttest.Must(t, err)
	charttest.WantError(t, follower.Adopt(Authority{CACert: follower.CA(), CAKey: shared.CAKey, Token: shared.Token}), "not valid")
	charttest.WantError(t, follower.Adopt(Authority{CACert: shared.CACert, CAKey: shared.CAKey}), "empty")
	charttest.Must(t, follower.Adopt(shared))
	for _, server := range []*Server{follower, start(t, Options{StateDir: state})} {
		if !bytes.Equal(server.CA(), leader.CA()) {
			t.Error("the CAs differ")
		}
		wantToken(t, server, string(shared.Token), http.StatusOK)
		wantToken(t, server, oldToken, http.StatusUnauthorized)
	}

	charttest.Must(t, os.RemoveAll(state))
	charttest.Must(t, follower.Adopt(shared))
	if _, err := os.Stat(state); err == nil {
		t.Error("adopting the same authority wrote to disk")
	}
}

func TestTheOperatorsFilesAreReloaded(t *testing.T) {
	cert, key := charttest.KeyPair(t)
	nextCert, nextKey := charttest.KeyPair(t)
	dir := charttest.Write(t, t.TempDir(), charttest.Files{"cert": string(cert) + string(key), "key": string(key), "token": "\ufefffirst\r\n"})
	server := start(t,
		Options{CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key"), TokenFile: filepath.Join(dir, "token")})
	for _, step := range []struct {
		name   string
		change charttest.Files
		ca     []byte
		token  string
	}{
		{"at the start", nil, cert, "first"},
		{"half replaced", charttest.Files{"cert": string(nextCert), "token": ""}, cert, "first"},
		{"replaced", charttest.Files{"key": string(nextKey), "token": "second"}, nextCert, "second"},
	} {
		charttest.Write(t, dir, step.change)
		if !bytes.Equal(server.CA(), step.ca) {
			t.Errorf("%s: the certificate is the wrong one", step.name)
		}
		wantToken(t, server, step.token, http.StatusOK)
	}
	wantToken(t, server, "first", http.StatusUnauthorized)
	wantToken(t, server, charttest.Read(t, server.options.StateDir, tokenFile), http.StatusUnauthorized)
}

func TestNewRefuses(t *testing.T) {
	empty := filepath.Join(charttest.Write(t, t.TempDir(), charttest.Files{"empty": ""}), "empty")
	for want, options := range map[string]Options{
		"both a certificate file and a key file": {CertFile: empty},
		"not a PEM certificate":                  {CertFile: empty, KeyFile: empty},
		"is empty":                               {TokenFile: empty},
		"with no port":                           {Hosts: []string{"charts:443"}},
		"a free address":                         {Listen: start(t, Options{}).Addr()},
	} {
		options.Store = chart.NewStore(chart.Options{})
		if options.Listen == "" {
			options.Listen = "127.0.0.1:0"
		}
		_, err := New(options)
		charttest.WantError(t, err, want)
	}
}
