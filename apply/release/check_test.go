package release

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/deploy/throwaway"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnInstallIntoANewNamespaceTakesNobodysObject(t *testing.T) {
	cluster, err := throwaway.StartOrAttach(t.Context(), throwaway.Options{Bare: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Stop() })
	connect := func(t *testing.T, config *rest.Config) *kube.Client {
		client, err := kube.New(func() (*rest.Config, error) { return config, nil })
		if err == nil {
			err = client.Kinds.Refresh(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	other := connect(t, cluster.Config)

	const never, inRendering, afterCheck = "never", "during the rendering", "after the check"
	for _, when := range []string{never, inRendering, afterCheck} {
		t.Run("somebody else comes first "+when, func(t *testing.T) {
			namespace := "new-" + rand.String(8)
			reach := func(moment string) error {
				if moment != when {
					return nil
				}
				_, err := other.Create(t.Context(), kube.Namespaces, "", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, kube.Whole)
				if err == nil {
					_, err = other.Create(t.Context(), kube.ConfigMaps, namespace, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, kube.Whole)
				}
				return err
			}
			var looks atomic.Int32
			config := rest.CopyConfig(cluster.Config)
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/a") {
						looks.Add(1)
					}
					if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/namespaces") {
						if err := reach(afterCheck); err != nil {
							return nil, err
						}
					}
					return next.RoundTrip(r)
				})
			})
			request := &Request{
				Store:   Store{Client: connect(t, config), Target: Target{Name: "web", Namespace: namespace}},
				Options: Options{Owner: "kube-system/web", CreateNamespace: true},
				Render: func(context.Context, int, bool) (*Rendered, error) {
					return &Rendered{Stored: []byte("{}"), Manifest: objectA}, reach(inRendering)
				},
			}

			result, err := Deploy(t.Context(), request, nil, Decision{Action: Install})
			if when == never {
				if err != nil || looks.Load() > 0 {
					t.Errorf("got %v, after %d looks for the object", err, looks.Load())
				}
				return
			}
			if _, refused := errors.AsType[*object.ConflictError](err); !refused {
				t.Errorf("got %v, want a conflict", err)
			}
			if when == inRendering && result.Revision.Number != 0 {
				t.Error("a record was written")
			}
			if live, err := other.Get(t.Context(), kube.ConfigMaps, namespace, "a", kube.Whole); live == nil || len(live.Labels) > 0 {
				t.Errorf("the object is now %+v (%v)", live, err)
			}
		})
	}
}
