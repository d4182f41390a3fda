// Package git is a source that follows a ref of a git repository. It needs no
// git binary, and reads each snapshot from one commit in its own cache.
package git

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/source/tree"
)

// Auth says how to reach a server. Its files are read on each use, so they
// can be rotated.
type Auth struct {
	// Username goes with the token. The default is the URL's, else "git".
	Username string
	// TokenFile holds a token or password for HTTP.
	TokenFile string
	// CAFile holds the only authorities to trust, as PEM.
	CAFile string
	// Proxy is for HTTP. The default comes from HTTPS_PROXY and its kin.
	Proxy string
	// SSHKeyFile is a private key. Without one, an agent is used.
	SSHKeyFile string
	// SSHAgentSocket defaults to SSH_AUTH_SOCK.
	SSHAgentSocket string
	// KnownHostsFile defaults to OpenSSH's files. Host keys are always checked.
	KnownHostsFile string
}

// Options configures a Source. Only URL is required.
type Options struct {
	// URL is an https, http or ssh address, or the path of a repository or a git bundle.
	URL string
	// Ref is a branch, tag, commit hash or semver range. The default is
	// the repository's default branch.
	Ref string
	// Path is the folder of the repository that is the source's root.
	Path string
	// CacheDir may be shared by sources. Without it, if it can't be written, or while
	// another process uses this source's part of it, the cache is temporary.
	CacheDir string
	Auth
	// SignersFile lists the SSH and OpenPGP keys of which one must have signed
	// a commit. Without it, any commit is taken.
	SignersFile string
	// Interval is the time between polls: 1 minute by default.
	Interval time.Duration
	// Timeout bounds one fetch: 10 minutes by default.
	Timeout time.Duration
	Tree    tree.Options
	Log     zerolog.Logger
}

// listTimeout bounds a request that moves little.
const listTimeout = 30 * time.Second

func (o Options) withDefaults() (Options, error) {
	if o.Interval < 0 || o.Timeout < 0 {
		return o, fmt.Errorf("the git interval (%s) and timeout (%s) can't be negative", o.Interval, o.Timeout)
	}
	o.Interval = cmp.Or(o.Interval, time.Minute)
	o.Timeout = cmp.Or(o.Timeout, 10*time.Minute)
	o.Ref = cmp.Or(o.Ref, "HEAD")
	o.Path = path.Clean(strings.TrimLeft(o.Path, "/"))
	if leaves(o.Path) {
		return o, fmt.Errorf("the git path %q leaves the repository; give a folder inside it", o.Path)
	}
	return o, nil
}

func leaves(clean string) bool { return clean == ".." || strings.HasPrefix(clean, "../") }
