// Package handover has what Keelson does to a HelmChart that it leaves to another controller.
package handover

import (
	"context"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// Release readies a release for k3s. It fails only in an outage, as a refusal must not keep the HelmChart from k3s.
func Release(ctx context.Context, request *release.Request) error {
	if request.Name == "" {
		return nil
	}
	if err := release.HandBack(ctx, request); kube.IsTransient(err) {
		return err
	}
	return nil
}

// Conditions returns those that stay on the HelmChart. k3s keeps Failed up to date, but nobody would Ready.
func Conditions(h *api.HelmChart) []api.Condition {
	return slices.DeleteFunc(slices.Clone(h.Status.Conditions), func(c api.Condition) bool { return c.Type == api.ConditionReady })
}
