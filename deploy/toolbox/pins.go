package toolbox

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// Tool names a program.
type Tool string

// The programs that Path knows.
const (
	APIServer         Tool = "kube-apiserver"
	ControllerManager Tool = "kube-controller-manager"
	Scheduler         Tool = "kube-scheduler"
	Kubectl           Tool = "kubectl"
	Kubelet           Tool = "kubelet"
	KubeProxy         Tool = "kube-proxy"
	Kubeadm           Tool = "kubeadm"
	Etcd              Tool = "etcd"
	Kwok              Tool = "kwok"
	Helm3             Tool = "helm3"
	Helm4             Tool = "helm4"
	Sops              Tool = "sops"
	GolangciLint      Tool = "golangci-lint"
	Govulncheck       Tool = "govulncheck"
	Nfpm              Tool = "nfpm"
	Apidiff           Tool = "apidiff"
	// Registry is the OCI registry that Debian calls docker-registry. It is
	// looked up on PATH and never installed.
	Registry Tool = "registry"
)

// KubernetesVersion is the pinned version of the control plane and of kubectl.
const KubernetesVersion = "1.34.3"

const kubernetesVariable = "KEELSON_TEST_KUBERNETES"

// Kubernetes is the version of the Kubernetes programs that Path gives: the one
// in $KEELSON_TEST_KUBERNETES, or else the pinned one.
func Kubernetes() string {
	return cmp.Or(strings.TrimPrefix(os.Getenv(kubernetesVariable), "v"), KubernetesVersion)
}

// Tools lists every program that Path knows.
func Tools() []Tool {
	var all []Tool
	for _, p := range pins(makers) {
		all = append(all, p.tools...)
	}
	return append(all, Registry)
}

func (t Tool) executable() string {
	if t == Helm3 || t == Helm4 {
		return "helm"
	}
	return string(t)
}

// pin is one thing to install. Either it is built from goPackage, with the
// module files modules/<name>.mod and .sum, or it comes ready-made: from
// conda-forge where there is micromamba, and otherwise from its makers.
type pin struct {
	name, version string
	tools         []Tool
	goPackage     string
	condaPackage  string
	release       func(Tool, platform) (asset, error)
}

type platform struct{ os, arch string }

// sites are the base URLs of release downloads.
type sites struct{ kubernetes, helm, golangci string }

var makers = sites{
	kubernetes: "https://dl.k8s.io/release",
	helm:       "https://get.helm.sh",
	golangci:   "https://github.com/golangci/golangci-lint/releases/download",
}

func pins(from sites) []pin {
	return []pin{
		kubernetesPin(from, "kubernetes-server", APIServer, ControllerManager, Scheduler),
		kubernetesPin(from, "kubernetes-client", Kubectl),
		kubernetesPin(from, "kubernetes-node", Kubelet, KubeProxy, Kubeadm),
		helmPin(from, Helm3, "3.19.0"),
		helmPin(from, Helm4, "4.2.0"),
		golangciPin(from, "2.12.2"),
		// Distributions carry etcd 3.4, which is too old for streaming lists.
		goPin(Etcd, "3.6.17", "go.etcd.io/etcd/server/v3"),
		goPin(Kwok, "0.8.0", "sigs.k8s.io/kwok/cmd/kwok"),
		goPin(Sops, "3.13.3", "github.com/getsops/sops/v3/cmd/sops"),
		goPin(Nfpm, "2.48.0", "github.com/goreleaser/nfpm/v2/cmd/nfpm"),
		goPin(Govulncheck, "1.11.0", "golang.org/x/vuln/cmd/govulncheck"),
		goPin(Apidiff, "0.0.0-20261211212107-2c960c75c82f", "golang.org/x/exp/cmd/apidiff"),
	}
}

func goPin(tool Tool, version, goPackage string) pin {
	return pin{name: string(tool), version: version, tools: []Tool{tool}, goPackage: goPackage}
}

func kubernetesPin(from sites, name string, tools ...Tool) pin {
	version := Kubernetes()
	return pin{
		name: name, version: version, tools: tools, condaPackage: name,
		release: func(tool Tool, on platform) (asset, error) {
			if tool != Kubectl && on.os != "linux" {
				return asset{}, fmt.Errorf("%s is released for linux only; install micromamba, which takes it from conda-forge", tool)
			}
			url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", from.kubernetes, version, on.os, on.arch, tool)
			return asset{url: url, checksumURL: url + ".sha256"}, nil
		},
	}
}

func helmPin(from sites, tool Tool, version string) pin {
	return pin{
		name: "helm", version: version, tools: []Tool{tool}, condaPackage: "kubernetes-helm",
		release: func(_ Tool, on platform) (asset, error) {
			folder := on.os + "-" + on.arch
			url := fmt.Sprintf("%s/helm-v%s-%s.tar.gz", from.helm, version, folder)
			return asset{url: url, checksumURL: url + ".sha256sum", member: folder + "/helm"}, nil
		},
	}
}

func golangciPin(from sites, version string) pin {
	return pin{
		name: "golangci-lint", version: version, tools: []Tool{GolangciLint}, condaPackage: "golangci-lint",
		release: func(_ Tool, on platform) (asset, error) {
			folder := fmt.Sprintf("golangci-lint-%s-%s-%s", version, on.os, on.arch)
			return asset{
				url:         fmt.Sprintf("%s/v%s/%s.tar.gz", from.golangci, version, folder),
				checksumURL: fmt.Sprintf("%s/v%s/golangci-lint-%[2]s-checksums.txt", from.golangci, version),
				member:      folder + "/golangci-lint",
			}, nil
		},
	}
}
