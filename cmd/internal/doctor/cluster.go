package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"keelson.io/keelson/apply/kube"
)

// reachTimeout keeps an address that never answers from delaying the other checks.
const reachTimeout = 20 * time.Second

var errSilent = fmt.Errorf("no answer in %s", reachTimeout)

func (e *checker) reach(ctx context.Context) (*kube.Client, error) {
	client, err := e.Connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, reachTimeout, errSilent)
	defer cancel()
	if err := client.Kinds.Refresh(ctx); ctx.Err() != nil {
		return nil, &kube.UnreachableError{Host: client.Host(), Err: context.Cause(ctx)}
	} else if err != nil {
		return nil, err
	}
	return client, nil
}

func (e *checker) checkCluster(ctx context.Context) ([]Finding, error) {
	switch {
	case e.unreachable != nil:
		return []Finding{{Severity: Problem, Subject: "the cluster", Message: e.unreachable.Error(), Fix: reachFix(e.unreachable)}}, nil
	case apierrors.IsForbidden(e.unread):
		return []Finding{{
			Severity: Problem,
			Subject:  "Keelson's records",
			Message:  e.unread.Error(),
			Fix:      "run keelson doctor with the daemon's --kubeconfig",
		}}, nil
	case e.unread != nil:
		return []Finding{{
			Severity: Problem,
			Subject:  "Keelson's records",
			Message:  e.unread.Error(),
			Fix:      "see which part of the API server is unwell: kubectl get --raw '/readyz?verbose'",
		}}, nil
	}
	var found []Finding
	if e.facts.IsEmpty() {
		found = append(found, Finding{
			Severity: Problem,
			Subject:  "Keelson",
			Message: fmt.Sprintf("it has never run as instance %q on the cluster at %s, or has had nothing to apply", e.Instance,
				e.client.Host()),
			Fix: "run keelson sync or start keelson run; if one has, give doctor the same --instance and --kubeconfig",
		})
	}
	down, err := e.downAPIs(ctx)
	return slices.Concat(found, checkVersion(e.client.Kinds.ServerVersion()), down, e.nodes.findings()), cmp.Or(err, e.nodesErr)
}

// oldestKubernetes is the oldest version that Keelson supports.
const oldestKubernetes = "1.25"

func checkVersion(server string) []Finding {
	if v, err := version.ParseGeneric(server); err != nil || v.AtLeast(version.MustParseGeneric(oldestKubernetes)) {
		return nil
	}
	return []Finding{{
		Severity: Warning,
		Subject:  "the cluster",
		Message:  fmt.Sprintf("it runs Kubernetes %s, and Keelson supports %s and later", server, oldestKubernetes),
		Fix:      "upgrade the cluster",
	}}
}

func reachFix(err error) string {
	var (
		unreachable *kube.UnreachableError
		certificate *tls.CertificateVerificationError
		invalid     x509.CertificateInvalidError
	)
	switch {
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return "check this host's clock with date; if it is right, renew the API server's certificate (k3s does when it restarts)"
	case errors.As(err, &certificate):
		return "the kubeconfig is for another cluster or address; copy a fresh one from the server, and name it with --kubeconfig"
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return "the cluster refuses the kubeconfig's credentials; copy a fresh one from the server, and name it with --kubeconfig"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "start the API server (systemctl start k3s), or correct the server address in the kubeconfig"
	case errors.As(err, &unreachable):
		return "correct the server address in the kubeconfig, or open the way to it through any firewall or proxy"
	case kube.IsTransient(err):
		return "see which part of the API server is unwell: kubectl get --raw '/readyz?verbose'"
	}
	return "name a kubeconfig that this user can read with --kubeconfig; k3s writes one to /etc/rancher/k3s/k3s.yaml"
}

// condition is the part that all kinds' conditions have in common.
type condition struct{ Type, Status, Reason, Message string }

// downAPIs finds add-on APIs that don't answer, which keep their objects from
// being applied and any namespace from being deleted.
func (e *checker) downAPIs(ctx context.Context) (found []Finding, err error) {
	err = e.client.Each(ctx, kube.Selection{Resource: kube.APIServices}, func(o *kube.Object) error {
		var api struct {
			Spec struct {
				Service struct{ Namespace, Name string }
			}
			Status struct{ Conditions []condition }
		}
		err := decode(o, &api)
		for _, c := range api.Status.Conditions {
			if service := api.Spec.Service; c.Type == "Available" && c.Status == "False" {
				found = append(found, Finding{
					Severity: Warning,
					Subject:  "APIService " + o.Name,
					Message:  "it doesn't answer: " + c.Message,
					Fix: fmt.Sprintf("repair the pods behind Service %s/%s, "+
						"or if they have gone for good: kubectl delete apiservice %s", service.Namespace, service.Name, o.Name),
				})
			}
		}
		return err
	})
	return found, err
}
