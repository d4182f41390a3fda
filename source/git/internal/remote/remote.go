// Package remote lists, fetches from and pushes to a git repository.
//
// It speaks the wire protocol itself, over go-git's objects and packs, because
// go-git's transports lack version 2 (so each poll would receive every ref),
// thin packs and filters, and run git's binaries for a local path.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"keelson.io/keelson/source/git/internal/store"
)

// Options mirrors git.Auth, where the fields are explained.
type Options struct {
	Username       string
	TokenFile      string
	CAFile         string
	Proxy          string
	SSHKeyFile     string
	SSHAgentSocket string
	KnownHostsFile string
}

// Request says what to fetch.
type Request struct {
	Wants []plumbing.Hash
	// Haves are commits that are held whole, without their parents.
	Haves []plumbing.Hash
	Depth int
	// CommitsOnly lets a server leave out the files.
	CommitsOnly bool
}

// Remote is a repository. It is safe for concurrent use.
type Remote interface {
	// Refs gives the refs that start with a prefix; tags lead to their commits.
	Refs(ctx context.Context, prefixes []string) (map[string]plumbing.Hash, error)
	Fetch(ctx context.Context, request Request, into store.Objects) error
	// Push moves a ref from old to a new commit with no parent and no file.
	Push(ctx context.Context, ref string, old plumbing.Hash, message []byte, when time.Time) error
	// Close drops idle connections.
	Close()
}

// ErrNotOffered means that the repository answered, and won't give an object.
var ErrNotOffered = errors.New("the repository does not offer that commit")

// ErrAbsent is ErrNotOffered from a repository that offers all it has.
var ErrAbsent = fmt.Errorf("%w, nor has it", ErrNotOffered)

// New gives the repository at address, and a name for it with no credentials.
func New(address string, options Options) (Remote, string, error) {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil || address == "" {
		// The parser's message would repeat a password.
		return nil, "", errors.New("the git URL is not valid; " +
			"use https://host/repo, ssh://user@host/repo, user@host:repo or a path, and percent-encode any password")
	}
	switch endpoint.Protocol {
	case "file":
		return &Local{path: endpoint.Path}, endpoint.Path, nil
	case "ssh", "git+ssh", "ssh+git":
		if options.Proxy != "" {
			return nil, "", errors.New("a git proxy works for http and https only; remove it, or use an https URL")
		}
		server := newSSH(endpoint, options)
		return &client{connector: server}, fmt.Sprintf("ssh://%s@%s/%s", server.user, server.address, strings.TrimPrefix(server.path, "/")), nil
	case "http", "https":
		base, err := url.Parse(address)
		if err != nil || base.Host == "" || base.RawQuery != "" || base.Fragment != "" {
			return nil, "", errors.New("the git URL needs a host, and can have no query or fragment; name the ref and the path apart")
		}
		server, err := newHTTP(base, options)
		if err != nil {
			return nil, "", err
		}
		return &client{connector: server, stateless: true}, server.base, nil
	}
	return nil, "", fmt.Errorf("the git URL has the scheme %q; use https, http, ssh or a path", endpoint.Protocol)
}

var ownPort = regexp.MustCompile(`(tcp|udp) \S+->`)

// Sanitize makes a server's or the network's message one short printable line that
// stays the same while its cause lasts.
func Sanitize(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, ownPort.ReplaceAllString(text, "$1 "))
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(text), " "))
}

func hasPrefix(name string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
