package object

import (
	"cmp"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichPodOfAStatefulSetIsStuck(t *testing.T) {
	const (
		crashing = "containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]"
		starting = "containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]"
		slow     = "containerStatuses: [{state: {running: {}}}]"
		noNode   = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`
		ready    = `conditions: [{type: Ready, status: "True"}]`
	)
	for name, row := range map[string]struct {
		revision, status, spec, owner string
		want                          bool
	}{
		"unready on a revision that was given up": {revision: "abandoned", status: slow, want: true},
		"ready on such a revision":                {revision: "abandoned", status: ready},
		"crashing on the last revision":           {revision: "current", status: crashing, want: true},
		"with no node on the last revision":       {revision: "current", status: noNode, want: true},
		"slow on the last revision":               {revision: "current", status: slow},
		"starting on the last revision":           {revision: "current", status: starting},
		"crashing on the wanted revision":         {revision: "update", status: crashing},
		"another's":                               {revision: "abandoned", status: crashing, owner: "other"},
		"below the partition": {
			revision: "current", status: crashing, spec: "updateStrategy: {rollingUpdate: {partition: 2}}"},
	} {
		var set appsv1.StatefulSet
		var pod corev1.Pod
		setText := "{metadata: {name: db, uid: set}, status: {currentRevision: current, updateRevision: update}, spec: {" + row.spec + "}}"
		podText := "{metadata: {name: db-1, labels: {controller-revision-hash: " + row.revision + "}, " +
			"ownerReferences: [{controller: true, uid: " + cmp.Or(row.owner, "set") + "}]}, status: {" + row.status + "}}"
		if err := cmp.Or(yaml.Unmarshal([]byte(setText), &set), yaml.Unmarshal([]byte(podText), &pod)); err != nil {
			t.Fatal(err)
		}
		if got := isStuck(&set, &pod); got != row.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
