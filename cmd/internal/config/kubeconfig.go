package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// distributions holds the administrator's kubeconfig of k3s, RKE2, k0s and kubeadm.
var distributions = []string{"/etc/rancher/k3s/k3s.yaml", "/etc/rancher/rke2/rke2.yaml", "/var/lib/k0s/pki/admin.conf",
	"/etc/kubernetes/admin.conf"}

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// errNoKubeconfig is a kubeconfig that may yet appear, as it does when a
// distribution first starts.
var errNoKubeconfig = errors.New("no kubeconfig")

// locator remembers the first files and context that worked, so that neither a
// new kubeconfig nor kubectl's use-context moves a process to another cluster.
type locator struct {
	mu sync.Mutex
	// files is empty for a pod's service account.
	files   []string
	context string
	found   bool
}

// KeepCluster makes s stay with the cluster that old found, and reports
// whether it did. It doesn't if s names another.
func (s *Settings) KeepCluster(old *Settings) bool {
	same := s.Kubeconfig == old.Kubeconfig && s.Context == old.Context
	if same {
		s.locator = old.locator
	}
	return same
}

// Taken names the kubeconfig and context that Cluster uses, once it has found one.
func (s *Settings) Taken() (kubeconfig, context string) {
	s.locator.mu.Lock()
	defer s.locator.mu.Unlock()
	if s.locator.found && len(s.locator.files) == 0 {
		return "the pod's service account", ""
	}
	return strings.Join(s.locator.files, string(filepath.ListSeparator)), s.locator.context
}

// Cluster reads the kubeconfig as it is now.
func (s *Settings) Cluster() (config *rest.Config, err error) {
	l := s.locator
	l.mu.Lock()
	defer l.mu.Unlock()
	files, context := l.files, cmp.Or(s.Context, l.context)
	if !l.found {
		files, err = s.findKubeconfig()
		if err != nil {
			return nil, err
		}
	}
	if len(files) == 0 {
		config = s.inCluster()
	} else {
		config, context, err = readKubeconfig(files, context)
	}
	if err != nil {
		return nil, err
	}
	l.files, l.context, l.found = files, context, true
	return config, nil
}

// findKubeconfig returns no files for a pod's service account.
func (s *Settings) findKubeconfig() ([]string, error) {
	if s.Kubeconfig != "" {
		return []string{s.Kubeconfig}, nil
	}
	if list := os.Getenv("KUBECONFIG"); list != "" {
		return filepath.SplitList(list), nil
	}
	var places []string
	if home, err := os.UserHomeDir(); err == nil {
		places = append(places, filepath.Join(home, ".kube", "config"))
	}
	for _, path := range distributions {
		places = append(places, s.root+path)
	}
	forbidden := ""
	for _, path := range places {
		file, err := os.Open(path)
		if err == nil {
			return []string{path}, file.Close()
		}
		if errors.Is(err, fs.ErrPermission) && exists(path) {
			forbidden = cmp.Or(forbidden, path)
		}
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" && exists(s.root+serviceAccountDir+"/token") {
		return nil, nil
	}
	if forbidden != "" {
		return nil, fmt.Errorf("%w can be read: %s is not for this user; use sudo, or name another with --kubeconfig",
			errNoKubeconfig, forbidden)
	}
	return nil, fmt.Errorf("%w was found in %s; name one with --kubeconfig", errNoKubeconfig, strings.Join(places, ", "))
}

func (s *Settings) inCluster() *rest.Config {
	return &rest.Config{
		Host: "https://" +
			net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443")),
		BearerTokenFile: s.root + serviceAccountDir + "/token",
		TLSClientConfig: rest.TLSClientConfig{CAFile: s.root + serviceAccountDir + "/ca.crt"},
	}
}

func readKubeconfig(files []string, context string) (*rest.Config, string, error) {
	name := strings.Join(files, " or ")
	if !slices.ContainsFunc(files, func(path string) bool { _, err := os.Stat(path); return !errors.Is(err, fs.ErrNotExist) }) {
		return nil, "", fmt.Errorf("%w is at %s; check the path, or start the cluster that writes it", errNoKubeconfig, name)
	}
	whole, err := (&clientcmd.ClientConfigLoadingRules{Precedence: files}).Load()
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	if len(whole.Clusters) == 0 {
		return nil, "", fmt.Errorf("%w is in %s: it lists no cluster", errNoKubeconfig, name)
	}
	context = cmp.Or(context, whole.CurrentContext)
	if whole.Contexts[context] == nil {
		return nil, "", fmt.Errorf("%s has no context %q; set --context to one of: %s", name, context,
			strings.Join(slices.Sorted(maps.Keys(whole.Contexts)), ", "))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*whole, context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig %s: %w", name, err)
	}
	return config, context, nil
}
