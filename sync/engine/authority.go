package engine

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/chart/server"
)

// The keys of the shared Secret.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
	tokenKey  = "token"
)

// ShareAuthority has the chart server use the CA and token that all servers
// keep in one Secret, until ctx ends. The first to come provides them.
func (e *Engine) ShareAuthority(ctx context.Context, charts *server.Server) {
	select {
	case <-e.started:
	case <-ctx.Done():
		return
	}
	client := e.options.Client.Unfenced()
	key := kube.Key{Namespace: e.options.Namespace, Name: e.options.Instance + "-chart-server"}
	changed := make(chan struct{}, 1)
	selection := kube.Selection{Resource: kube.Secrets, Namespace: key.Namespace, Fields: "metadata.name=" + key.Name}
	decode := func(o *kube.Object) (*corev1.Secret, bool) {
		secret := &corev1.Secret{}
		return secret, o.Into(secret) == nil
	}
	cache := kube.NewCache(ctx, client, selection, decode, func(kube.Change[*corev1.Secret]) { wakeup.Send(changed) })
	for ctx.Err() == nil {
		e.persist(ctx, func() error {
			if err := cache.Wait(ctx); err != nil {
				return err
			}
			shared, _ := cache.Get(key)
			return shareAuthority(ctx, client, charts, key, shared)
		})
		select {
		case <-changed:
		case <-time.After(24 * time.Hour):
		case <-ctx.Done():
		}
	}
}

func shareAuthority(ctx context.Context, client *kube.Client, charts *server.Server, key kube.Key, shared *corev1.Secret) error {
	next := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
	if shared != nil {
		stored := server.Authority{CACert: shared.Data[caCertKey], CAKey: shared.Data[caKeyKey], Token: shared.Data[tokenKey]}
		if err := charts.Adopt(stored); err == nil {
			return nil
		}
		// The stored authority has expired or is damaged, so this server's replaces it.
		next.ResourceVersion = shared.ResourceVersion
	}
	own, err := charts.Authority()
	if err != nil {
		return err
	}
	next.Data = map[string][]byte{caCertKey: own.CACert, caKeyKey: own.CAKey, tokenKey: own.Token}
	if shared == nil {
		_, err = client.Create(ctx, kube.Secrets, key.Namespace, next, kube.MetadataOnly)
	} else {
		_, err = client.Update(ctx, kube.Secrets, key.Namespace, key.Name, next, kube.MetadataOnly)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil // Another server was first, and the watch will bring its own.
	}
	return err
}
