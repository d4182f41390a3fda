package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Errors are judged by their type, code, reason and causes. Where the API server gives a
// fault none of its own, only the opening of the message counts, as the rest quotes the user.

// IsTransient reports whether err is likely to go away with no edit by anyone.
func IsTransient(err error) bool {
	var unreachable *UnreachableError
	var down *GroupDownError
	if errors.As(err, &unreachable) || errors.As(err, &down) {
		return true
	}
	s := statusOf(err)
	switch s.Code {
	case http.StatusForbidden:
		return awaitsController(s)
	case http.StatusConflict:
		return !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
	case http.StatusInternalServerError:
		return s.Reason != metav1.StatusReasonBadRequest && !opensWith(s, unfitBody...) && !IsHealthCheckPortTaken(err)
	}
	return s.Code == http.StatusTooManyRequests || s.Code == http.StatusUnauthorized || s.Code > http.StatusInternalServerError
}

// IsFromWebhook reports whether a webhook refused the request, or could not be called.
func IsFromWebhook(err error) bool {
	return opensWith(statusOf(err), `admission webhook "`, `failed calling webhook "`, "conversion webhook for ")
}

// IsWebhookDown reports whether a write was refused because an admission webhook did not answer.
func IsWebhookDown(err error) bool {
	return apierrors.IsInternalError(err) && opensWith(statusOf(err), `failed calling webhook "`)
}

// IsHealthCheckPortTaken reports whether a Service was refused the healthCheckNodePort that it states.
// The server answers that with a 500, unlike the same fault in any other port.
func IsHealthCheckPortTaken(err error) bool {
	return opensWith(statusOf(err), "failed to allocate requested HealthCheck NodePort ")
}

// unfitBody opens the answers to a body that breaks the schema, or is too large to store.
var unfitBody = []string{
	"failed to create typed patch object",
	"etcdserver: request is too large",
	"rpc error: code = ResourceExhausted desc = trying to send message larger than max",
	"rpc error: code = ResourceExhausted desc = grpc: received message larger than max",
}

// statusOf is the zero Status for an error that is not the API server's.
func statusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return metav1.Status{}
	}
	return status.Status()
}

func opensWith(s metav1.Status, openings ...string) bool {
	message := strings.TrimPrefix(s.Message, "Internal error occurred: ")
	return slices.ContainsFunc(openings, func(opening string) bool { return strings.HasPrefix(message, opening) })
}

// awaitsController is true of a refusal that ends once controllers have got to a new namespace or quota.
func awaitsController(s metav1.Status) bool {
	if s.Details == nil || s.Details.Kind == "" {
		return false
	}
	_, cause, _ := strings.Cut(s.Message, " is forbidden: ")
	noAccount := strings.HasPrefix(cause, "error looking up service account ") && strings.HasSuffix(cause, `"default" not found`)
	return noAccount || strings.HasPrefix(cause, "status unknown for quota")
}

// withReason gives a reason to the refusal of an apply. The server answers a value that it can't
// decode, such as the quantity 1GB, with a bare 500, as it does a fault of its storage. A create
// has a code for the first, so a dry run of one tells them apart.
func (c *Client) withReason(ctx context.Context, apply Request, refused error) error {
	s := statusOf(refused)
	if s.Code != http.StatusInternalServerError || s.Reason != metav1.StatusReasonUnknown || !IsTransient(refused) {
		return refused
	}
	query := url.Values{"dryRun": {metav1.DryRunAll}, "fieldValidation": {metav1.FieldValidationIgnore}}
	_, err := c.once(ctx, Request{Method: http.MethodPost, Path: path.Dir(apply.Path), Query: query, Body: apply.Body})
	if statusOf(err).Reason != metav1.StatusReasonBadRequest || IsFromWebhook(err) {
		return refused
	}
	s.Reason = metav1.StatusReasonBadRequest
	return &apierrors.StatusError{ErrStatus: s}
}
