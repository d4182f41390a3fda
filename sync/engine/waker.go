package engine

import (
	"sync/atomic"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/charts"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
)

// dependencyDebounce gathers the changes of readiness that come together.
const dependencyDebounce = 20 * time.Millisecond

// waker turns events into reconciles. None of its methods blocks.
type waker struct {
	files    *queue.Queue[string]
	charts   *queue.Queue[kube.Key]
	debounce time.Duration
	// chartLoop finds a release's HelmCharts. Events before it is set need no
	// answer, as each HelmChart is reconciled at the start.
	chartLoop atomic.Pointer[charts.Loop]
}

// tracks reports whether the owner is a release of one of the HelmCharts.
func (w *waker) tracks(owner object.Owner) bool {
	loop := w.chartLoop.Load()
	return owner.IsRelease() && loop != nil && loop.Tracks(owner.Release)
}

func (w *waker) release(key kube.Key) {
	if loop := w.chartLoop.Load(); loop != nil {
		loop.LookAtRelease(key)
	}
}

// objectChanged is told of a change to one of an owner's live objects.
func (w *waker) objectChanged(owner object.Owner) {
	if owner.IsFile() {
		w.files.AddSoon(owner.File, w.debounce)
	} else {
		w.release(owner.Release)
	}
}

// claimsChanged is told that another owner's claim on one of this owner's objects has changed.
func (w *waker) claimsChanged(owner object.Owner) {
	if owner.IsFile() {
		w.files.Add(owner.File)
	} else {
		w.release(owner.Release)
	}
}

// dependencyChanged is told that something which the node depends on has changed.
func (w *waker) dependencyChanged(n depends.Node) {
	if name, ok := n.AsFile(); ok {
		w.files.AddSoon(name, dependencyDebounce)
	} else if key, ok := n.AsChart(); ok {
		w.charts.AddSoon(key, dependencyDebounce)
	}
}

// blocked wakes all that waits for a kind or a namespace.
func (w *waker) blocked() {
	w.files.Wake()
	w.charts.Wake()
}
