package object

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAValueThatCantBeDecodedIsNamed(t *testing.T) {
	for _, row := range []struct{ kind, object, want string }{
		{"Pod", `{"spec":{"containers":[{},{"resources":{"limits":{"cpu":1,"memory":"1GB"}}}]}}`,
			"no; correct spec.containers[1].resources.limits.memory"},
		{"Secret", `{"data":{"a":"YQ==","b":"not base64"}}`, "no; correct data.b"},
		{"Pod", `{"spec":{"containers":{"name":"a"}}}`, "no; correct spec.containers"},
		{"Pod", `{"spec":{}}`, "no"},
		{"Custom", `{"spec":1}`, "no"},
	} {
		w := &Wanted{JSON: []byte(row.object)}
		w.APIVersion, w.Kind = "v1", row.kind
		if got := withUndecodableField(w, apierrors.NewBadRequest("no")).Error(); got != row.want {
			t.Errorf("%s: got %q, want %q", row.object, got, row.want)
		}
	}
}
