package jobs

import (
	"errors"
	"fmt"
	"time"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// Memory is what the chart loop keeps of a HelmChart's Jobs between reconciles.
type Memory struct {
	// SettledTerm is the term as leader in which no Job was last known to be at work.
	SettledTerm int

	attempts attempts
}

// attempts counts the Jobs that have been run for the same inputs.
type attempts struct {
	key      string
	failures int
	// lastErr is how the last Job failed, or what it found missing.
	lastErr error
	// waiting follows Jobs that found something missing in the cluster that its key stands for.
	waiting reconcile.Backoff
}

// forKey returns the attempts that count against one with that key.
func (a attempts) forKey(key string) attempts {
	if a.key != key {
		return attempts{key: key}
	}
	return a
}

// refusal returns the last Job's error if no new Job is to start, and otherwise nil.
// cluster stands for what a waiting Job could find different.
func (a attempts) refusal(backOffLimit *int32, cluster string, now time.Time) error {
	// The loop looks at a waiting release every few seconds, which is too often for a pod.
	if a.exhausted(backOffLimit) || a.waiting.For(cluster).Active(now) {
		return a.lastErr
	}
	return nil
}

func (a attempts) exhausted(backOffLimit *int32) bool {
	return backOffLimit != nil && a.failures > max(int(*backOffLimit), 0)
}

// after returns the attempts once a Job has ended with err, and the error to report.
func (a attempts) after(err error, backOffLimit *int32, cluster string, now time.Time) (attempts, error) {
	var fromPod *jobError
	switch {
	case err == nil:
		return attempts{}, nil
	case errors.As(err, &fromPod) && worker.IsWaiting(err):
		a.waiting = a.waiting.Failed(now, false)
		a.waiting.Key = cluster
	case release.IsTransient(err), worker.IsWaiting(err):
		// Neither an outage nor a pod that never ran says anything of the chart.
		return a, err
	default:
		a.failures++
		if a.exhausted(backOffLimit) {
			err = fmt.Errorf("%w; backOffLimit is reached, so change the HelmChart or run keelson retry NAME", err)
		}
	}
	a.lastErr = err
	return a, err
}

// patienceFor says how long a Job that an earlier reconcile or k3s has left gets to
// finish. An outdated one gets no time. An empty purpose is not known, and outdates none.
func patienceFor(found job.Found, purpose string, timeout time.Duration) time.Duration {
	switch {
	case found.K3s:
		return timeout // k3s's Job has no deadline of its own.
	case purpose == "" || found.Purpose == purpose:
		return deadline(timeout)
	}
	return 0
}
