package live

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// podsTimeout is how long a judgement waits for a workload's pods. Those that come later are reported as a change.
const podsTimeout = 3 * time.Second

var replicaSets = kube.Resource{Group: "apps", Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true}

const revisionAnnotation = "deployment.kubernetes.io/revision"

// workload finds the pods of one generation of an unready workload. It is zero for any other object.
type workload struct {
	kind, namespace string
	uid             types.UID
	generation      int64
	// revision changes once a Deployment has its new ReplicaSet. With Recreate, that is well after the generation was observed.
	revision string
	// labels or fields select the pods.
	labels, fields string
}

func workloadOf(resource kube.Resource, o *kube.Object, health Health) workload {
	if health.Condition == Ready || o.DeletionTimestamp != nil {
		return workload{}
	}
	w := workload{kind: resource.Kind, namespace: o.Namespace, uid: o.UID, generation: o.Generation}
	w.revision = o.Annotations[revisionAnnotation]
	ref := object.Ref{Group: resource.Group, Kind: resource.Kind}
	if ref.Is(kube.Pods) {
		w.fields = "metadata.name=" + o.Name
		return w
	}
	if isReplicationController(resource) {
		var controller corev1.ReplicationController
		if o.Into(&controller) != nil || controller.Status.ObservedGeneration < o.Generation {
			return workload{}
		}
		w.labels = labels.FormatLabels(controller.Spec.Selector)
		return w
	}
	var content struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
		Status struct {
			ObservedGeneration int64 `json:"observedGeneration"`
		} `json:"status"`
	}
	runningJob := ref.Is(kube.Jobs) && health.Condition == Progressing
	if resource.Group != "apps" && !runningJob || o.Into(&content) != nil || content.Spec.Selector == nil {
		return workload{}
	}
	// Until its controller has seen a change, a workload's pods are those that the change may mend.
	selector, err := metav1.LabelSelectorAsSelector(content.Spec.Selector)
	if err != nil || !runningJob && content.Status.ObservedGeneration < o.Generation {
		return workload{}
	}
	w.labels = selector.String()
	return w
}

func (w workload) pods() kube.Selection {
	return kube.Selection{Resource: kube.Pods, Namespace: w.namespace, Labels: w.labels, Fields: w.fields}
}

// controller is the owner of the pods that count. For a Deployment that is its newest ReplicaSet,
// as the pods of an older one stay, crashing or not, until the new ones are ready.
func (w workload) controller(ctx context.Context, client *kube.Client) (types.UID, error) {
	if w.kind != "Deployment" {
		return w.uid, nil
	}
	var uid types.UID
	newest := -1
	selection := kube.Selection{Resource: replicaSets, Namespace: w.namespace, Labels: w.labels, Detail: kube.MetadataOnly}
	err := client.Each(ctx, selection, func(o *kube.Object) error {
		revision, _ := strconv.Atoi(o.Annotations[revisionAnnotation])
		if owner := metav1.GetControllerOf(o); owner != nil && owner.UID == w.uid && revision > newest {
			uid, newest = o.UID, revision
		}
		return nil
	})
	return uid, err
}

// podStateOf rejects a pod that is another's, or on its way out.
func podStateOf(o *kube.Object, controller types.UID) (podState, bool) {
	owner := metav1.GetControllerOf(o)
	ours := o.UID == controller || owner != nil && owner.UID == controller
	var pod corev1.Pod
	if !ours || o.DeletionTimestamp != nil || o.Into(&pod) != nil {
		return podState{}, false
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || kube.IsPodReady(&pod) {
		return podState{}, true
	}
	return podState{cause: causeOf(&pod), unready: true}, true
}

// podWatch follows the pods of one workload, for as long as that is unready.
type podWatch struct {
	stop context.CancelFunc
	// answered is closed once the pods are listed, or can't be.
	answered chan struct{}
	started  time.Time
	wake     func()

	mu     sync.Mutex
	causes map[string]cause
	timer  *time.Timer
}

func (p *podWatch) run(ctx context.Context, client *kube.Client, w workload) {
	answer := sync.OnceFunc(func() { close(p.answered) })
	defer answer()
	controller, err := w.controller(ctx, client)
	for pause := time.Second; err != nil; pause = min(2*pause, time.Minute) {
		answer()
		if kube.Sleep(ctx, pause) != nil {
			return
		}
		controller, err = w.controller(ctx, client)
	}
	digest := func(o *kube.Object) (podState, bool) { return podStateOf(o, controller) }
	_ = kube.NewCache(ctx, client, w.pods(), digest, p.podChanged).Wait(ctx) // The workload is unready with or without a cause.
}

func (p *podWatch) podChanged(c kube.Change[podState]) {
	p.mu.Lock()
	old := p.causes[c.Key.Name]
	next := old.next(c.New)
	p.causes[c.Key.Name] = next
	if next.fault == "" {
		delete(p.causes, c.Key.Name)
	}
	p.mu.Unlock()
	if next != old {
		p.wake()
	}
}

// why returns the cause that counts by now, and sees to a wake-up for one that will later.
func (p *podWatch) why(now time.Time) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var causes []cause
	for _, name := range slices.Sorted(maps.Keys(p.causes)) {
		causes = append(causes, p.causes[name])
	}
	text, wait := firstCause(causes, now)
	if p.timer != nil {
		p.timer.Stop()
	}
	if wait > 0 {
		p.timer = time.AfterFunc(wait, p.wake)
	}
	return text
}

// podCause says why a workload's pods won't work, or nothing.
func (t *Tracker) podCause(ctx context.Context, ref object.Ref, seen Seen) string {
	t.mu.Lock()
	p := t.podWatches[seen.workload]
	// A watch is ended by the workload's next change, so none may start after that has come.
	if w := t.watches[keyFor(seen.Owner, ref, object.Owned)]; p == nil && w != nil {
		if current, _ := w.Get(ref.Key()); current.workload == seen.workload {
			p = t.watchPods(seen)
		}
	}
	t.mu.Unlock()
	if p == nil {
		return ""
	}
	select {
	case <-p.answered:
	case <-time.After(time.Until(p.started.Add(podsTimeout))):
	case <-ctx.Done():
	}
	return p.why(t.client.Now())
}

// watchPods needs the tracker's lock.
func (t *Tracker) watchPods(seen Seen) *podWatch {
	ctx, stop := context.WithCancel(t.ctx)
	p := &podWatch{
		stop:     stop,
		answered: make(chan struct{}),
		started:  time.Now(),
		wake:     func() { t.changed(seen.Owner) },
		causes:   map[string]cause{},
	}
	t.podWatches[seen.workload] = p
	go p.run(ctx, t.client, seen.workload)
	return p
}

func (t *Tracker) forgetPods(w workload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.podWatches[w]; p != nil {
		p.stop()
		delete(t.podWatches, w)
	}
}

// readPodCause is podCause for a caller that watches nothing. Pods that can't be read give no cause.
func readPodCause(ctx context.Context, client *kube.Client, w workload) string {
	controller, err := w.controller(ctx, client)
	if err != nil {
		return ""
	}
	var causes []cause
	_ = client.Each(ctx, w.pods(), func(o *kube.Object) error {
		pod, _ := podStateOf(o, controller)
		causes = append(causes, pod.cause)
		return nil
	})
	text, _ := firstCause(causes, client.Now())
	return text
}
