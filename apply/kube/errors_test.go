package kube

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestErrorsAreJudgedByTypeAndNotByWhatTheyQuote(t *testing.T) {
	bare := func(code int32, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}
	}
	forbidden := func(cause string) error {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "web", errors.New(cause))
	}
	for _, row := range []struct {
		name               string
		err                error
		transient, webhook bool
	}{
		{"an outage at a host named webhook", &UnreachableError{Host: "webhook", Err: errors.New("refused")}, true, false},
		{"a conflict on an object named webhook", apierrors.NewConflict(schema.GroupResource{}, "webhook", errors.New("stale")), true, false},
		{"a fault of the storage", bare(500, "etcdserver: leader changed"), true, false},
		{"an outage that says too large", apierrors.NewInternalError(errors.New("the backlog is too large")), true, false},
		{"a record past the storage's limit", bare(500, "etcdserver: request is too large"), false, false},
		{"a field of another type", bare(500, "failed to create typed patch object (a/b; /v1, Kind=Pod): .spec"), false, false},
		{"a port that is taken", bare(500, "Internal error occurred: failed to allocate requested HealthCheck NodePort 1"), false, false},
		{"a webhook that is down", apierrors.NewInternalError(errors.New(`failed calling webhook "a": refused`)), true, true},
		{"a webhook's denial", bare(400, `admission webhook "a" denied the request: no`), false, true},
		{"a new namespace", forbidden(`error looking up service account a/default: serviceaccount "default" not found`), true, false},
		{"an account that is missing", forbidden(`error looking up service account a/b: serviceaccount "b" not found`), false, false},
		{"a new quota", forbidden("status unknown for quota: q, resources: pods"), true, false},
		{"a policy that quotes those words", forbidden(`the label "status unknown for quota" is not allowed`), false, false},
		{"no answer of the server's", errors.New(`failed calling webhook "a"`), false, false},
	} {
		err := fmt.Errorf("release webhook: %w", row.err)
		if transient, webhook := IsTransient(err), IsFromWebhook(err); transient != row.transient || webhook != row.webhook {
			t.Errorf("%s: transient is %t and webhook %t, want %t and %t", row.name, transient, webhook, row.transient, row.webhook)
		}
	}
}
