package engine

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/chart/server"
)

type authoritySecret struct {
	metav1.ObjectMeta `json:"metadata"`
	Data              struct {
		CACert []byte `json:"ca.crt"`
		CAKey  []byte `json:"ca.key"`
		Token  []byte `json:"token"`
	} `json:"data"`
}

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
	mirror := kube.NewCache(ctx, client, kube.Selection{Resource: kube.Secrets, Namespace: key.Namespace, Fields: "metadata.name=" + key.Name},
		func(o *kube.Object) (*authoritySecret, bool) {
			secret := &authoritySecret{}
			return secret, o.Into(secret) == nil
		}, func(kube.Change[*authoritySecret]) {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	for ctx.Err() == nil {
		e.persist(ctx, func() error {
			if err := mirror.Wait(ctx); err != nil {
				return err
			}
			shared, _ := mirror.Get(key)
			return shareAuthority(ctx, client, charts, key, shared)
		})
		select {
		case <-changed:
		case <-time.After(24 * time.Hour):
		case <-ctx.Done():
		}
	}
}

func shareAuthority(ctx context.Context, client *kube.Client, charts *server.Server, key kube.Key, shared *authoritySecret) error {
	next := authoritySecret{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
	if shared != nil {
		if charts.Adopt(server.Authority{CACert: shared.Data.CACert, CAKey: shared.Data.CAKey, Token: shared.Data.Token}) == nil {
			return nil
		}
		// What can't be used has run out or been damaged, so ours replaces it.
		next.ResourceVersion = shared.ResourceVersion
	}
	own, err := charts.Authority()
	if err != nil {
		return err
	}
	next.Data.CACert, next.Data.CAKey, next.Data.Token = own.CACert, own.CAKey, own.Token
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
