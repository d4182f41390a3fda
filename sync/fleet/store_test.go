package fleet

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/deploy/gitserver"
)

func TestADeadWebhookKeepsNoCommitOut(t *testing.T) {
	f := newFixture(t, gitserver.Options{})
	first := f.commit("a.yaml", "# 1")
	c := f.cluster("edge", f.status.URL)
	c.want(first, "")

	c.memory.refusal = apierrors.NewInternalError(errors.New(`failed calling webhook "all.keelson.test"`))
	cure := f.commit("a.yaml", "# 2")
	c.want(cure, "")

	c.memory.refusal = nil
	c.want(cure, "")
	if !strings.Contains(string(c.memory.data), `"`+cure+`"`) {
		t.Errorf("the commit was never recorded: %s", c.memory.data)
	}
}
