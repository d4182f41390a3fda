package live

import (
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
)

func parsed(t *testing.T, text string) *kube.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	o := &kube.Object{JSON: data}
	must(t, o.Into(o))
	return o
}

func TestWhyAPodWontWork(t *testing.T) {
	const (
		crashing = `containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}},
  lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]`
		running     = `containerStatuses: [{name: c, restartCount: 9, state: {running: {}}}]`
		pullFailed  = `initContainerStatuses: [{name: c, image: i, state: {waiting: {reason: ErrImagePull, message: not found}}}]`
		pullBackOff = `initContainerStatuses: [{name: c, image: i, state: {waiting: {reason: ImagePullBackOff}}}]`
		noNode      = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/1 nodes. preemption: no"}]`
		noNodeYet   = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "no nodes available"}]`
		crashText   = "container c of pod p is in CrashLoopBackOff, and last exited with status 137 (OOMKilled)"
		pullText    = "container c of pod p can't pull image i (ErrImagePull): not found"
		noNodeText  = "pod p fits no node (Unschedulable): 0/1 nodes."
	)
	for name, c := range map[string]struct {
		statuses []string
		age      time.Duration
		want     string
		wait     time.Duration
	}{
		"starting":                     {statuses: []string{`containerStatuses: [{name: c, state: {waiting: {reason: ContainerCreating}}}]`}},
		"restarted long ago":           {statuses: []string{running}},
		"crashing":                     {statuses: []string{crashing}, want: crashText},
		"running between two crashes":  {statuses: []string{crashing, running}, want: crashText},
		"ready after crashes":          {statuses: []string{crashing, `conditions: [{type: Ready, status: "True"}]`}},
		"pulls and backoffs alternate": {statuses: []string{pullFailed, pullBackOff}, want: pullText},
		"pulled at last":               {statuses: []string{pullFailed, running}},
		"just found no node":           {statuses: []string{noNode}, age: time.Second, wait: schedulingGrace - time.Second},
		"still fits no node":           {statuses: []string{noNode}, age: schedulingGrace, want: noNodeText},
		"fits none for a new reason":   {statuses: []string{noNodeYet, noNode}, age: schedulingGrace, want: noNodeText},
	} {
		var held cause
		var created time.Time
		for _, status := range c.statuses {
			o := parsed(t, `{metadata: {name: p, uid: u, creationTimestamp: "2020-01-01T00:00:00Z"}, status: {`+status+`}}`)
			pod, _ := podStateOf(o, "u")
			held, created = held.next(pod), o.CreationTimestamp.Time
		}
		if got, wait := firstCause([]cause{held}, created.Add(c.age)); got != c.want || wait != c.wait {
			t.Errorf("%s: got %q in %s, want %q in %s", name, got, wait, c.want, c.wait)
		}
	}
}

func TestKindsThatKstatusTakesForReady(t *testing.T) {
	apiService := kube.Resource{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
	statefulSet := kube.Resource{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	for name, c := range map[string]struct {
		resource     kube.Resource
		object, want string
	}{
		"a new APIService":        {apiService, `{}`, "not available"},
		"one that is down":        {apiService, `status: {conditions: [{type: Available, status: "False", message: m}]}`, "not available: m"},
		"one that is up":          {apiService, `status: {conditions: [{type: Available, status: "True"}]}`, ""},
		"updated on delete":       {statefulSet, `spec: {replicas: 1, updateStrategy: {type: OnDelete}}`, "Ready: 0/1"},
		"a ReplicationController": {kube.Resource{Version: "v1", Kind: "ReplicationController"}, `spec: {replicas: 1}`, "Ready: 0/1"},
		"a new pod that is not ready": {kube.Resource{Group: "apps", Version: "v1", Kind: "Deployment"},
			`{spec: {replicas: 1}, status: {replicas: 2, updatedReplicas: 1, unavailableReplicas: 1}}`, "Unavailable: 1, so old pods still run"},
	} {
		if got := healthOf(c.resource, parsed(t, c.object)); got.Why != c.want || (got.Condition == Ready) != (c.want == "") {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func TestANewReplicaSetIsANewWorkload(t *testing.T) {
	at := func(revision string) workload {
		o := parsed(t, `{metadata: {name: a, generation: 2, annotations: {deployment.kubernetes.io/revision: "`+revision+`"}},
  spec: {selector: {matchLabels: {app: a}}}, status: {observedGeneration: 2}}`)
		return workloadOf(kube.Resource{Group: "apps", Kind: "Deployment"}, o, Health{Condition: Progressing})
	}
	if at("1") == at("2") {
		t.Error("the pods of the old ReplicaSet would still be the ones watched")
	}
}
