package server

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.io/keelson/source/internal/atomicfile"
)

// Files in the state directory.
const (
	caCertFile = "tls/ca.crt"
	caKeyFile  = "tls/ca.key"
	tokenFile  = "token"
)

// maxLearned bounds the addresses that connections add to the certificate.
const maxLearned = 64

// Authority is what several servers share, so that a client can use any of them.
type Authority struct {
	// CACert and CAKey are PEM.
	CACert, CAKey, Token []byte
}

// CA returns the PEM that a client can trust: the server's own CA, or the
// chain in the operator's certificate file.
func (s *Server) CA() []byte {
	id := s.identity
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.options.CertFile != "" {
		id.reloadOperatorPair()
		return certificatesOf(id.operator.pair)
	}
	id.warnOnce("ca", id.renewCA())
	return bytes.Clone(id.ca.certPEM)
}

// Expires returns when the operator's certificate, or else the server's own CA, runs out.
func (s *Server) Expires() time.Time {
	id := s.identity
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.options.CertFile != "" {
		id.reloadOperatorPair()
		return id.operator.pair.Leaf.NotAfter
	}
	id.warnOnce("ca", id.renewCA())
	return id.ca.pair.Leaf.NotAfter
}

// Authority returns the generated CA and token, never the operator's.
func (s *Server) Authority() (Authority, error) {
	id := s.identity
	id.mu.Lock()
	defer id.mu.Unlock()
	if err := id.renewCA(); err != nil {
		return Authority{}, err
	}
	return Authority{CACert: bytes.Clone(id.ca.certPEM), CAKey: bytes.Clone(id.ca.keyPEM), Token: bytes.Clone(id.token)}, nil
}

// Adopt replaces the generated CA and token, in the state directory too. The
// operator's files still come first. Adopting the current ones writes nothing.
func (s *Server) Adopt(shared Authority) error {
	ca, err := parseAuthority(bytes.Clone(shared.CACert), bytes.Clone(shared.CAKey))
	if err != nil {
		return fmt.Errorf("the shared CA is not valid: %w", err)
	}
	token := bytes.Clone(bytes.TrimSpace(shared.Token))
	if len(token) == 0 || isDamaged(token) {
		return errors.New("the shared token is empty or damaged")
	}
	id := s.identity
	id.mu.Lock()
	defer id.mu.Unlock()
	// A renewed certificate isn't given up for an older one of the same key.
	if !bytes.Equal(ca.keyPEM, id.ca.keyPEM) || ca.pair.Leaf.NotAfter.After(id.ca.pair.Leaf.NotAfter) {
		id.setCA(ca)
	}
	if !bytes.Equal(token, id.token) {
		id.setToken(token)
	}
	return nil
}

// AddHost adds a name or an address to the generated certificate.
func (s *Server) AddHost(host string) {
	id := s.identity
	id.mu.Lock()
	defer id.mu.Unlock()
	if !slices.Contains(id.hosts, host) {
		id.hosts, id.leaf = append(id.hosts, host), nil
	}
}

// identity is the server's certificates and token. All are checked when they
// are used, not by a timer, so that a jump of the clock can't be missed.
type identity struct {
	options Options
	now     func() time.Time

	mu       sync.Mutex
	ca       *authority
	leaf     *tls.Certificate
	hosts    []string
	learned  int
	token    []byte
	operator operatorFiles
	warned   map[string]string
}

func newIdentity(options Options) (*identity, error) {
	id := &identity{options: options, now: time.Now, warned: map[string]string{}}
	var err error
	id.hosts, err = hostsFor(options)
	if err != nil {
		return nil, err
	}
	if err := id.operator.load(options); err != nil {
		return nil, err
	}
	id.token = bytes.TrimSpace(id.readState(tokenFile))
	if isDamaged(id.token) || isCutShort(id.token) {
		options.Log.Warn().Msg("the chart server's token is damaged and is made anew; give clients the new one")
		id.token = nil
	}
	if len(id.token) == 0 {
		id.setToken([]byte(rand.Text()))
	}
	certPEM := id.readState(caCertFile)
	id.ca, err = parseAuthority(certPEM, id.readState(caKeyFile))
	if err != nil {
		if len(certPEM) > 0 {
			options.Log.Warn().Err(err).Msg("the chart server's CA is damaged and is made anew; give clients the new ca.crt")
		}
		ca, err := newAuthority(id.now())
		if err != nil {
			return nil, err
		}
		id.setCA(ca)
	}
	return id, id.renewCA()
}

// hostsFor returns the names and addresses that clients may know this host by.
func hostsFor(options Options) ([]string, error) {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	isName := func(host string) bool {
		return host != "" && strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789-_.*") == ""
	}
	for _, host := range options.Hosts {
		host = strings.Trim(host, "[]")
		if !isName(host) && net.ParseIP(host) == nil {
			return nil, fmt.Errorf("%q can't go in the chart server's certificate; give a DNS name or an IP address, with no port", host)
		}
		hosts = append(hosts, host)
	}
	if name, err := os.Hostname(); err == nil && isName(name) {
		hosts = append(hosts, name)
	}
	if host, _, err := net.SplitHostPort(options.Listen); err == nil && isName(host) {
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

// readState returns nothing for a file that can't be read: it will be made anew.
func (id *identity) readState(name string) []byte {
	if id.options.StateDir == "" {
		return nil
	}
	data, err := os.ReadFile(filepath.Join(id.options.StateDir, name))
	if err != nil {
		return nil
	}
	return data
}

// writeState lets the server go on from memory when the disk is full or read-only.
func (id *identity) writeState(name string, data []byte, mode fs.FileMode) {
	if id.options.StateDir == "" {
		return
	}
	if err := atomicfile.Write(filepath.Join(id.options.StateDir, name), data, mode); err != nil {
		id.warnOnce(name, fmt.Errorf("%s can't be saved, and will differ after a restart: %w", name, err))
	}
}

func (id *identity) setToken(token []byte) {
	id.token = token
	id.writeState(tokenFile, append(bytes.Clone(token), '\n'), 0o600)
}

func (id *identity) setCA(ca *authority) {
	id.ca, id.leaf = ca, nil
	id.writeState(caKeyFile, ca.keyPEM, 0o600)
	id.writeState(caCertFile, ca.certPEM, 0o644)
}

func (id *identity) renewCA() error {
	if !isDue(id.ca.pair.Leaf, caLife, id.now()) {
		return nil
	}
	ca, err := id.ca.renew(id.now())
	if err == nil {
		id.setCA(ca)
	}
	return err
}

// warnOnce logs a fault unless it is the last one logged on that topic.
func (id *identity) warnOnce(topic string, err error) {
	if err == nil {
		delete(id.warned, topic)
	} else if id.warned[topic] != err.Error() {
		id.warned[topic] = err.Error()
		id.options.Log.Warn().Err(err).Msg("the chart server keeps what it has")
	}
}

// certificate is a tls.Config's GetCertificate.
func (id *identity) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.options.CertFile != "" {
		id.reloadOperatorPair()
		return id.operator.pair, nil
	}
	// The address that a client has reached is the host's, even if DHCP gave it after the start.
	if local, ok := hello.Conn.LocalAddr().(*net.TCPAddr); ok && id.learned < maxLearned && !slices.Contains(id.hosts, local.IP.String()) {
		id.hosts, id.leaf = append(id.hosts, local.IP.String()), nil
		id.learned++
	}
	err := id.renewCA()
	if err == nil && (id.leaf == nil || isDue(id.leaf.Leaf, leafLife, id.now())) {
		id.leaf, err = id.ca.issue(id.hosts, id.now())
	}
	id.warnOnce("certificate", err)
	return id.leaf, err
}

func (id *identity) reloadOperatorPair() {
	id.warnOnce("certificate", id.operator.loadPair(id.options))
}

func (id *identity) currentToken() []byte {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.options.TokenFile == "" {
		return id.token
	}
	id.warnOnce("token", id.operator.loadToken(id.options))
	return id.operator.token
}

// isSecret reports whether a file is a key or a token of ours, which is never
// served, even where the static directory holds the state directory.
func (id *identity) isSecret(file fs.FileInfo) bool {
	state := cmp.Or(id.options.StateDir, os.DevNull)
	for _, name := range []string{filepath.Join(state, caKeyFile), filepath.Join(state, tokenFile), id.options.KeyFile, id.options.TokenFile} {
		if secret, err := os.Stat(name); err == nil && os.SameFile(secret, file) {
			return true
		}
	}
	return false
}
