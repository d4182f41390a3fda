package inputs

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

func TestSecretsAreKnownEvenIfTheValuesAreNot(t *testing.T) {
	secret := corev1.Secret{Data: Data{"good": []byte("password: hunter2"), "broken": []byte("token: [swordfish")}}
	data, err := json.Marshal(secret)
	if err != nil {
		t.Fatal(err)
	}
	reader := Overlay{Objects: dryrun.Objects{object.RefOf(kube.Secrets, kube.Key{Namespace: "apps", Name: "v"}): {JSON: data}}}
	from := func(name string, keys ...string) api.ValuesSecret { return api.ValuesSecret{Name: name, Keys: keys} }
	for _, row := range []struct {
		situation, content string
		secrets            []api.ValuesSecret
		wantErr            string
		want               []string
	}{
		{"valuesContent is not YAML", "a: b: c", []api.ValuesSecret{from("v", "good")}, "valuesContent: ", []string{"hunter2"}},
		{"an earlier Secret is missing", "", []api.ValuesSecret{from("none", "k"), from("v", "good")}, "doesn't exist", []string{"hunter2"}},
		{"a key is missing", "", []api.ValuesSecret{from("v", "none", "good")}, "which has only", []string{"hunter2"}},
		{"a key is not YAML", "", []api.ValuesSecret{from("v", "good", "broken")}, "invalid YAML", []string{"hunter2", "token: [swordfish"}},
	} {
		t.Run(row.situation, func(t *testing.T) {
			h := &api.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "web"}}
			h.Spec.ValuesContent, h.Spec.ValuesSecrets = row.content, row.secrets
			v, err := Spec{Chart: h}.Values(t.Context(), reader)
			if err == nil || !strings.Contains(err.Error(), row.wantErr) || !slices.Equal(v.Secrets, row.want) {
				t.Errorf("got %q and %v, want %q and an error with %q", v.Secrets, err, row.want, row.wantErr)
			}
		})
	}
}
