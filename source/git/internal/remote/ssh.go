package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"keelson.io/keelson/source/internal/document"
)

// sshConnector makes one connection for each session.
type sshConnector struct {
	user, address, path string
	options             Options
}

func newSSH(endpoint *transport.Endpoint, options Options) *sshConnector {
	path := endpoint.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return &sshConnector{
		user:    cmp.Or(endpoint.User, options.Username, "git"),
		address: net.JoinHostPort(strings.Trim(endpoint.Host, "[]"), strconv.Itoa(cmp.Or(endpoint.Port, 22))),
		path:    path, options: options,
	}
}

func (c *sshConnector) close() {}

func (c *sshConnector) open(ctx context.Context, service string) (session, error) {
	ctx, cancel := context.WithCancel(ctx)
	s, err := c.start(ctx, service)
	if err != nil {
		cancel()
		return nil, err
	}
	s.cancel = cancel
	return s, nil
}

// dial gives a connection that closes when ctx ends.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func (c *sshConnector) start(ctx context.Context, service string) (*sshSession, error) {
	config, err := c.config(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	secured, channels, requests, err := ssh.NewClientConn(conn, c.address, config)
	if err != nil {
		if strings.HasPrefix(err.Error(), "ssh: handshake failed: ssh: unable to authenticate") {
			return nil, fmt.Errorf("the server refuses the SSH key for user %s; add its public half to the repository's keys", c.user)
		}
		return nil, err
	}
	command, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	s := &sshSession{command: command}
	s.in, err = command.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.stderr, err = command.StderrPipe()
	if err != nil {
		return nil, err
	}
	s.out = newPackets(out)
	if service == uploadPack {
		// Some servers never reply to this request. One that ignores it speaks version 0.
		_, _ = command.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{"GIT_PROTOCOL", "version=2"}))
	}
	return s, command.Start(service + " '" + strings.ReplaceAll(c.path, "'", `'\''`) + "'")
}

func (c *sshConnector) config(ctx context.Context) (*ssh.ClientConfig, error) {
	hosts, err := c.knownHosts()
	if err != nil {
		return nil, err
	}
	auth, err := c.auth(ctx)
	if err != nil {
		return nil, err
	}
	listed := c.listedAs(hosts)
	return &ssh.ClientConfig{
		User: c.user, Auth: []ssh.AuthMethod{auth},
		// Without this list, a server may show a key of another type than the one listed.
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(listed),
		HostKeyCallback: func(_ string, address net.Addr, key ssh.PublicKey) error {
			switch err := hosts.HostKeyCallback()(listed, address, key); {
			case knownhosts.IsHostUnknown(err):
				return fmt.Errorf("the host key %s is unknown; check it, then add it to the known hosts file", ssh.FingerprintSHA256(key))
			case knownhosts.IsHostKeyChanged(err):
				return fmt.Errorf("the host key %s is not the one in the known hosts file; replace that only if you know why it changed",
					ssh.FingerprintSHA256(key))
			default:
				return err
			}
		},
	}, nil
}

// listedAs gives the name under which the server is known. Like OpenSSH, it tries
// lower case, and an entry with no port if there is none with the port.
func (c *sshConnector) listedAs(hosts *knownhosts.HostKeyDB) string {
	lower := strings.ToLower(c.address)
	host, _, _ := net.SplitHostPort(lower) // newSSH joined the two.
	for _, name := range []string{c.address, lower, net.JoinHostPort(host, "22")} {
		if len(hosts.HostKeys(name)) > 0 {
			return name
		}
	}
	return c.address
}

// withCertificate puts first the certificate that lies beside a key file, if there is one for that key.
func withCertificate(key ssh.Signer, file string) []ssh.Signer {
	data, _ := document.ReadFile(file + "-cert.pub") // Most keys have none.
	public, _, _, _, err := ssh.ParseAuthorizedKey(data)
	if certificate, ok := public.(*ssh.Certificate); err == nil && ok {
		if certified, err := ssh.NewCertSigner(certificate, key); err == nil {
			return []ssh.Signer{certified, key}
		}
	}
	return []ssh.Signer{key}
}

func (c *sshConnector) knownHosts() (*knownhosts.HostKeyDB, error) {
	files := []string{c.options.KnownHostsFile}
	if files[0] == "" {
		files = nil
		for _, file := range []string{filepath.Join(cmp.Or(os.Getenv("HOME"), "/"), ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"} {
			if _, err := os.Stat(file); err == nil {
				files = append(files, file)
			}
		}
	}
	hosts, err := knownhosts.NewDB(files...)
	if err != nil {
		return nil, fmt.Errorf("reading the known hosts: %w", err)
	}
	return hosts, nil
}

func (c *sshConnector) auth(ctx context.Context) (ssh.AuthMethod, error) {
	if file := c.options.SSHKeyFile; file != "" {
		data, err := document.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("reading the SSH key: %w", err)
		}
		key, err := ssh.ParsePrivateKey(data)
		if err != nil {
			return nil, fmt.Errorf("reading the SSH key %s: %w; give a private key with no passphrase, or use an agent", file, err)
		}
		return ssh.PublicKeys(withCertificate(key, file)...), nil
	}
	socket := cmp.Or(c.options.SSHAgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	if socket == "" {
		return nil, errors.New("there is no SSH key and no agent; set --git-ssh-key-file or SSH_AUTH_SOCK")
	}
	conn, err := dial(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("reaching the SSH agent: %w", err)
	}
	return ssh.PublicKeysCallback(agent.NewClient(conn).Signers), nil
}

type sshSession struct {
	command *ssh.Session
	cancel  context.CancelFunc
	in      io.WriteCloser
	out     *packets
	stderr  io.Reader
	sent    bool
}

func (s *sshSession) advertise() (*packets, error) { return s.out, nil }

func (s *sshSession) send(request []byte) (*packets, error) {
	s.sent = true
	// A server that hangs up early has said why in its answer.
	if _, err := s.in.Write(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s.out, nil
}

func (s *sshSession) end(err error) error {
	defer s.cancel()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if text, _ := io.ReadAll(io.LimitReader(s.stderr, 1024)); len(text) > 0 {
			return serverError(string(text))
		}
	}
	if err == nil && !s.sent { // A flush ends the session cleanly, so the server logs no error.
		_, _ = io.WriteString(s.in, "0000")
	}
	_ = s.command.Close()
	return err
}
