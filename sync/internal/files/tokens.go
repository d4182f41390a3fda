package files

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// checkAccount refuses a new token Secret whose ServiceAccount is neither among the items nor in the
// cluster, which would delete the Secret. The account may be in another file, so the retry comes soon.
func (a applier) checkAccount(ctx context.Context, item object.Item, items []object.Item) error {
	account := object.Ref{Kind: kube.ServiceAccounts.Kind, Namespace: item.Namespace, Name: item.Annotations[corev1.ServiceAccountNameKey]}
	if !item.Is(kube.Secrets) || account.Name == "" || !item.New || !isToken(item) {
		return nil
	}
	isComing := a.overlay != nil && a.overlay.Objects[account] != nil
	if isComing || slices.ContainsFunc(items, func(other object.Item) bool { return other.Ref == account }) {
		return nil
	}
	// One that can't be read may well exist.
	if live, err := a.Client.Get(ctx, kube.ServiceAccounts, account.Namespace, account.Name, kube.MetadataOnly); live != nil || err != nil {
		return nil //nolint:nilerr // As above.
	}
	return fmt.Errorf("%s doesn't exist yet, and the cluster deletes a token without one; create it, or add it to a file", account)
}

func isToken(item object.Item) bool {
	var secret struct{ Type corev1.SecretType }
	return json.Unmarshal(item.JSON, &secret) == nil && secret.Type == corev1.SecretTypeServiceAccountToken
}

// applyAll is ApplyAll, but for the token Secrets that come too early.
func (a applier) applyAll(ctx context.Context, items []object.Item) []object.Outcome {
	outcomes := make([]object.Outcome, len(items))
	var due []object.Item
	var places []int
	for i, item := range items {
		if err := a.checkAccount(ctx, item, items); err != nil {
			outcomes[i] = object.Outcome{Ref: item.Ref, Where: item.Where}.With(err)
		} else {
			due, places = append(due, item), append(places, i)
		}
	}
	for i, outcome := range a.ApplyAll(ctx, due, object.GoOn) {
		outcomes[places[i]] = outcome
	}
	return outcomes
}
