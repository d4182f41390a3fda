package e2e

import (
	"fmt"
	"strings"
	"testing"

	autoscaling "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"

	"keelson.io/keelson/cmd/internal/harness"
)

func annotated(document, annotations string) string {
	return strings.Replace(document, "$NS}", "$NS, annotations: {"+annotations+"}}", 1)
}

func TestEditsByHandArePutBack(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+workload("Deployment", "web", "web", "replicas: 1")+
		annotated(cm("warned", "1"), "keelson.io/drift: warn")+annotated(cm("free", "1"), "keelson.io/ignore-fields: data.k")+`---
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: $NS}
spec:
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.test/app:1}]}}
`)
	d := s.Run("--drift=correct")
	waitFileReady(s, "a.yaml", "True")
	s.WaitGone("job", "once")

	s.Patch("cm", "a", `{data: {k: edited, added: x}}`)
	s.WaitField("cm", "a", "{.data}", `{"added":"x","k":"1"}`)
	s.Delete("cm", "a")
	s.WaitField("cm", "a", "{.data}", `{"k":"1"}`)

	t.Log("an autoscaler's replicas stay when the rest is put back")
	apps, err := appsclient.NewForConfig(s.Cluster.Config)
	s.Must(err)
	_, err = apps.Deployments(s.Namespace).UpdateScale(t.Context(), "web",
		&autoscaling.Scale{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: s.Namespace}, Spec: autoscaling.ScaleSpec{Replicas: 2}},
		metav1.UpdateOptions{FieldManager: "kube-controller-manager"})
	s.Must(err)
	s.Patch("deployment", "web", `{spec: {template: {spec: {containers: [{name: main, image: "example.test/app:2"}]}}}}`)
	s.WaitField("deployment", "web",
		"{.spec.replicas} {.spec.template.spec.containers[0].image} {.spec.template.spec.containers[0].env[0].value}", "2 example.test/app:1 a")

	s.Patch("cm", "free", `{data: {k: edited}}`)
	s.Patch("cm", "warned", `{data: {k: edited}}`)
	waitFile(s, "a.yaml", "Applied", "drift in ConfigMap $NS/warned: data.k changed by")
	s.WantField("cm", "free", "{.data.k}", "edited")
	s.WantField("cm", "warned", "{.data.k}", "edited")

	t.Log("a suspended file is left in peace")
	s.Keelson("suspend", "a.yaml").WantExit(0)
	waitFile(s, "a.yaml", "Suspended")
	s.Patch("cm", "a", `{data: {k: incident}}`)
	waitFile(s, "a.yaml", "Suspended", `"name":"a"`)
	s.Write("a.yaml", s.Read("a.yaml")+cm("new", "1"))
	roundTrip(s, "1")
	s.WantField("cm", "a", "{.data.k}", "incident")
	s.WantGone("cm", "new")
	s.Keelson("resume", "a").WantExit(0)
	s.WaitField("cm", "a", "{.data.k}", "1")
	s.WaitExists("cm", "new")
	d.Stop()

	if err := wantTries(s, "once", 2); err == nil {
		t.Error("the finished Job was run again")
	}
}

func TestEditsInADirectoryStayUntilTheFileChanges(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+cm("b", "1"))
	s.Keelson("sync").WantExit(0)
	s.Patch("cm", "a", `{data: {k: edited}}`)
	s.Delete("cm", "b")

	s.Run()
	waitFile(s, "a.yaml", "Applied", "data.k changed by", "deleted")
	waitFileReady(s, "a.yaml", "False")
	s.WantField("cm", "a", "{.data.k}", "edited")
	s.WantGone("cm", "b")

	s.Keelson("retry", "a.yaml").WantExit(0)
	s.WaitField("cm", "a", "{.data.k}", "1")
	s.WaitExists("cm", "b")

	s.Patch("cm", "a", `{data: {k: again}}`)
	waitFile(s, "a.yaml", "Applied", "data.k changed by")
	s.Write("a.yaml", cm("a", "1")+cm("b", "2"))
	s.WaitField("cm", "a", "{.data.k}", "1")
	s.Eventually(func() error { return wantEmpty(s.FieldOf(manifestOf(s, "a.yaml"), "{.status.drift}")) })
}

func TestATugOfWarIsBackedOff(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "ours"))
	s.Run("--drift=correct")
	waitFile(s, "a.yaml", "Applied")
	rounds := 0
	s.Eventually(func() error {
		if s.Field("cm", "a", "{.data.k}") == "ours" {
			rounds++
			s.Patch("cm", "a", `{data: {k: theirs}}`)
		}
		if drift := s.FieldOf(manifestOf(s, "a.yaml"), "{.status.drift}"); !strings.Contains(drift, "keeps undoing") {
			return fmt.Errorf("after %d rounds: %s", rounds, drift)
		}
		return nil
	})
	rival := s.Field("cm", "a", `{.metadata.managedFields[?(@.operation=="Update")].manager}`)
	waitFile(s, "a.yaml", "Applied", rival+" keeps undoing")
	if rounds > 6 {
		t.Errorf("it fought for %d rounds", rounds)
	}
}
