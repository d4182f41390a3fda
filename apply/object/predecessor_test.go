package object

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
)

func TestAPredecessorHoldsAHealthCheckPort(t *testing.T) {
	refusal := apierrors.NewInternalError(errors.New("failed to allocate requested HealthCheck NodePort 31000: already allocated"))
	wanted := &Wanted{Ref: Ref{Kind: "Service", Name: "new"}, JSON: []byte(`{"spec":{"healthCheckNodePort":31000}}`)}
	for port, want := range map[string]bool{"31000": true, "31001": false} {
		old := &kube.Object{JSON: []byte(`{"spec":{"healthCheckNodePort":` + port + `}}`)}
		if got := isInTheWay(old, wanted, refusal); got != want {
			t.Errorf("a Service with port %s: got %t", port, got)
		}
	}
}

func TestARefusalNamesAnObjectByItsKindOrNamespace(t *testing.T) {
	for message, want := range map[string]bool{
		`host "a" and path "/" is already defined in ingress shop/web`: true,
		`Ingress "web" has that host already.`:                         true,
		`that host is taken by Ingress web.`:                           true,
		`the label tier must be "web"`:                                 false,
		`already defined in ingress other/web`:                         false,
		`already defined in ingress shop/web-2`:                        false,
	} {
		if got := namesObject(message, "Ingress", "shop", "web"); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}
