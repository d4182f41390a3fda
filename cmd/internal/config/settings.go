// Package config gathers Keelson's settings from flags, variables, config files
// and systemd credentials.
package config

import (
	"time"

	"github.com/spf13/pflag"

	"keelson.io/keelson/sync/api"
)

// Settings is everything that can be set. Every command takes all of it, so
// that one configuration serves them all.
type Settings struct {
	// Config is the main config file.
	Config string

	Kubeconfig, Context string
	Instance, Namespace string
	StateDir, StaticDir string
	Timeout             time.Duration
	Debug               bool

	// ManifestsDir and Git are the sources that flags can name.
	ManifestsDir string
	Git          Git
	// Extra are further sources, which only a config file can name.
	Extra []Source

	// Overlay is for the sources that flags name.
	Overlay       string
	NoRemoteBases bool

	Disable       []string
	PruneRemoved  bool
	PruneDelay    time.Duration
	Drift         string
	AllowDeletion bool
	KeepDeleted   time.Duration
	AgeKeyFile    string
	ClusterName   string
	ClusterLabels map[string]string

	ClaimCharts       string
	RequireAccount    bool
	TrustedNamespaces []string
	RenderTimeout     time.Duration
	ReadyWithin       time.Duration
	RollbackOnFailure bool
	HelmMode          string
	JobImage          string
	JobServerURL      string

	Listen                             string
	ServeAnonymous                     bool
	TLSCertFile, TLSKeyFile, TokenFile string
	TLSNames                           []string

	LeaderElect   bool
	LeaseDuration time.Duration
	ServerName    string

	StatusListen, StatusTokenFile string
	NotifyURLFile                 string

	// Files are the config files that were read.
	Files []string

	// root is put before the usual paths of the host.
	root    string
	flags   *pflag.FlagSet
	origins origins
	// extra holds the keys that each of Extra was given.
	extra   []Given
	locator *locator
}

// Source is one directory or repository.
type Source struct {
	Name string
	// Dir is empty for a repository.
	Dir          string
	Git          Git
	Overlay      string
	Disable      []string
	Drift        string
	PruneRemoved bool
}

// Git says which repository to follow, and how.
type Git struct {
	URL, Ref, Path    string
	Interval, Timeout time.Duration

	Username, TokenFile, CAFile, Proxy         string
	SSHKeyFile, SSHAgentSocket, KnownHostsFile string
	SignersFile, WebhookSecretFile             string

	StatusURL, StatusTokenFile, StatusSSHKeyFile string
	Heartbeat                                    time.Duration
}

// Flags defines a flag for each setting.
func (s *Settings) Flags(f *pflag.FlagSet) {
	f.StringVar(&s.Config, "config", "", "config file, with drop-ins in FILE.d/; /dev/null for none (default: "+defaultFile+")")
	f.DurationVar(&s.Timeout, "timeout", 5*time.Minute, "how long a command other than run may take")
	f.BoolVar(&s.Debug, "debug", false, "log details")
	General.claim(f)

	f.StringVar(&s.Kubeconfig, "kubeconfig", "", "kubeconfig file (default: the usual places)")
	f.StringVar(&s.Context, "context", "", "kubeconfig context (default: the current one)")
	f.StringVar(&s.Instance, "instance", api.DefaultInstance,
		"name that keeps this Keelson's records and HelmCharts apart from another's in the same cluster")
	Cluster.claim(f)

	f.StringVar(&s.ManifestsDir, "manifests-dir", "", "directory of manifests")
	s.Git.placeFlags(f)
	f.StringVar(&s.Overlay, "overlay", "", "folder in the source whose kustomization is the root; other files count only as its inputs")
	f.BoolVar(&s.NoRemoteBases, "no-remote-bases", false, "refuse the remote bases and files that kustomizations name")
	f.StringVar(&s.StaticDir, "static-dir", "", "folder that is served at /static/, with chart archives in its charts/")
	f.StringVar(&s.StateDir, "state-dir", "",
		"folder for caches and the generated certificate (default: /var/lib/keelson for root, else the user's cache)")
	f.StringSliceVar(&s.Disable, "disable", nil, "files, by name without extension, or folders whose objects are to be deleted")
	f.StringVar(&s.AgeKeyFile, "age-key-file", "", "age, SSH or OpenPGP private keys that decrypt SOPS files")
	f.StringVar(&s.ClusterName, "cluster-name", "", "this cluster's name in keelson.yaml")
	f.StringToStringVar(&s.ClusterLabels, "cluster-label", nil, "this cluster's labels in keelson.yaml, as key=value")
	f.DurationVar(&s.RenderTimeout, "render-timeout", time.Minute, "how long a chart's templates, or a kustomize build, may run")
	Sources.claim(f)

	s.Git.accessFlags(f)
	GitAccess.claim(f)
	s.Git.reportFlags(f)
	Fleet.claim(f)

	f.BoolVar(&s.PruneRemoved, "prune-removed", false, "delete the objects of a file that is removed from a directory")
	f.DurationVar(&s.PruneDelay, "prune-delay", 3*time.Second,
		"how long a file in a directory must be still before what it dropped is deleted")
	f.StringVar(&s.Drift, "drift", "", "what to do about edits by hand: correct, warn or off (default: correct for git, else warn)")
	f.BoolVar(&s.AllowDeletion, "allow-delete", false, "go ahead with every deletion that would be held for approval")
	s.KeepDeleted = 7 * 24 * time.Hour
	f.Var((*days)(&s.KeepDeleted), "keep-deleted", "how long to keep a copy of each deleted or replaced object, as in 12h or 7d; 0 keeps none")
	f.StringVar(&s.Namespace, "system-namespace", "kube-system",
		"namespace of the Lease, of the copies of deleted objects, and of what else servers share")
	f.StringVar(&s.ClaimCharts, "claim-charts", "auto",
		"whether to take HelmCharts that nobody has claimed: always, never, or auto (unless k3s's controller is present)")
	f.BoolVar(&s.RequireAccount, "require-service-account", false,
		"refuse a HelmChart outside the trusted namespaces that names no service account")
	f.StringSliceVar(&s.TrustedNamespaces, "trusted-namespaces", []string{"kube-system"},
		"namespaces that --require-service-account spares")
	f.DurationVar(&s.ReadyWithin, "ready-within", 0,
		"time in which a new revision's objects must become ready, unless its HelmChart says otherwise (default: no limit)")
	f.BoolVar(&s.RollbackOnFailure, "rollback-on-failure", false, "roll back a failed upgrade, unless its HelmChart says otherwise")
	Applying.claim(f)

	f.StringVar(&s.HelmMode, "helm-mode", "daemon", "where releases are made: daemon or job")
	f.StringVar(&s.JobImage, "job-image", "", "image of this program, for Jobs")
	f.StringVar(&s.JobServerURL, "job-server-url", "", "URL at which Jobs reach this server's --listen (default: worked out from it)")
	Jobs.claim(f)

	f.StringVar(&s.Listen, "listen", "", "address of the HTTPS chart server, as host:port (default: none)")
	f.BoolVar(&s.ServeAnonymous, "serve-anonymous", false, "serve charts to clients that show no token")
	f.StringVar(&s.TLSCertFile, "tls-cert-file", "", "certificate for the chart server (default: a generated one)")
	f.StringVar(&s.TLSKeyFile, "tls-key-file", "", "private key of --tls-cert-file")
	f.StringSliceVar(&s.TLSNames, "tls-san", nil, "further names and addresses for the generated certificate")
	f.StringVar(&s.TokenFile, "token-file", "", "token that clients of the chart server must show (default: a generated one)")
	ChartServer.claim(f)

	f.BoolVar(&s.LeaderElect, "leader-elect", false, "take turns with other servers, through a Lease")
	f.DurationVar(&s.LeaseDuration, "lease-duration", 15*time.Second, "how long after a leader dies another takes over")
	f.StringVar(&s.ServerName, "server-name", "", "this server's name among several (default: the host name)")

	f.StringVar(&s.StatusListen, "status-listen", "",
		"address of the status page, /metrics, /healthz and /readyz, as host:port (default: none)")
	f.StringVar(&s.StatusTokenFile, "status-token-file", "", "token for the status page, which needs one beyond loopback")
	f.StringVar(&s.NotifyURLFile, "notify-url-file", "", "file with the URL of a webhook to call on failure and recovery")
	s.Git.pollFlags(f)
	Daemon.claim(f)
}

func (g *Git) placeFlags(f *pflag.FlagSet) {
	f.StringVar(&g.URL, "git-url", "", "repository of manifests: an HTTPS or SSH address, or a path")
	f.StringVar(&g.Ref, "git-ref", "", "branch, tag, commit or semver range (default: the default branch)")
	f.StringVar(&g.Path, "git-path", "", "folder of the repository that holds the manifests")
}

func (g *Git) pollFlags(f *pflag.FlagSet) {
	f.DurationVar(&g.Interval, "git-interval", time.Minute, "time between polls")
	f.StringVar(&g.WebhookSecretFile, "git-webhook-secret-file", "", "secret of the webhook that makes a poll immediate")
}

func (g *Git) accessFlags(f *pflag.FlagSet) {
	f.DurationVar(&g.Timeout, "git-timeout", 10*time.Minute, "how long one fetch may take")
	f.StringVar(&g.Username, "git-username", "", "user name that goes with the token")
	f.StringVar(&g.TokenFile, "git-token-file", "", "token or password for HTTPS")
	f.StringVar(&g.CAFile, "git-ca-file", "", "the only authorities to trust, as PEM")
	f.StringVar(&g.Proxy, "git-proxy", "", "proxy for HTTPS (default: from the environment)")
	f.StringVar(&g.SSHKeyFile, "git-ssh-key-file", "", "private key for SSH (default: an agent)")
	f.StringVar(&g.SSHAgentSocket, "git-ssh-agent-socket", "", "SSH agent (default: SSH_AUTH_SOCK)")
	f.StringVar(&g.KnownHostsFile, "git-known-hosts-file", "", "known host keys (default: OpenSSH's files)")
	f.StringVar(&g.SignersFile, "git-signers-file", "", "SSH and OpenPGP keys of which one must have signed a commit")
}

func (g *Git) reportFlags(f *pflag.FlagSet) {
	f.StringVar(&g.StatusURL, "git-status-url", "", "repository to which a fleet's clusters report")
	f.StringVar(&g.StatusTokenFile, "git-status-token-file", "", "token that may write to the status repository")
	f.StringVar(&g.StatusSSHKeyFile, "git-status-ssh-key-file", "", "SSH key that may write to the status repository")
	f.DurationVar(&g.Heartbeat, "git-heartbeat", time.Hour, "longest time between two reports")
}

// Sources lists every source, directories first.
func (s *Settings) Sources() []Source {
	var dirs, repos []Source
	flagged := Source{Overlay: s.Overlay, Disable: s.Disable, Drift: s.Drift, PruneRemoved: s.PruneRemoved}
	if s.ManifestsDir != "" {
		dir := flagged
		dir.Name, dir.Dir = "manifests", s.ManifestsDir
		dirs = append(dirs, dir)
	}
	if s.Git.URL != "" {
		repo := flagged
		repo.Name, repo.Git = "git", s.Git
		repos = append(repos, repo)
	}
	for _, source := range s.Extra {
		if source.Dir != "" {
			dirs = append(dirs, source)
		} else {
			repos = append(repos, source)
		}
	}
	return append(dirs, repos...)
}
