package fleet

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/source/snapshot"
)

const (
	// maxPushGap bounds the pause after a push, which a flapping cluster needs.
	maxPushGap = 10 * time.Second
	// maxBackoff bounds the wait after failed pushes, in intervals.
	maxBackoff = 8
)

// publisher pushes the cluster's status when it changes or is due.
type publisher struct {
	*shared
	// wake asks run to look whether a push is due.
	wake chan struct{}
	// fault is why the last push failed, or nil.
	fault atomic.Pointer[snapshot.Fault]

	pushing sync.Mutex
	// last is what the status repository holds; nil until that is known.
	last *report
}

func (p *publisher) run(ctx context.Context) {
	for backoff := 1; ; {
		due, err := p.publish(ctx)
		if ctx.Err() != nil {
			return
		}
		p.setFault(err)
		gap := min(p.source.Interval(), maxPushGap)
		if err != nil {
			gap, due = p.source.Interval()*time.Duration(backoff), p.now()
			backoff = min(2*backoff, maxBackoff)
		} else {
			backoff = 1
		}
		if kube.Sleep(ctx, gap) != nil || !p.sleep(ctx, due, p.wake) {
			return
		}
	}
}

// setFault shows the failure of a push among the snapshot's faults, or clears it.
func (p *publisher) setFault(err error) {
	var fault *snapshot.Fault
	if err != nil {
		fault = &snapshot.Fault{Cause: "can't report to the fleet: " + err.Error(), Warning: true}
	}
	if before := p.fault.Swap(fault); before == fault || before != nil && fault != nil && *before == *fault {
		return
	}
	wakeup.Send(p.wakeStepper)
}

// publish pushes the status if it has changed or is due, and returns when it is next due.
func (p *publisher) publish(ctx context.Context) (time.Time, error) {
	p.pushing.Lock()
	defer p.pushing.Unlock()
	if p.statusRepo == nil || p.view.Load().report == nil {
		return time.Time{}, nil
	}
	if p.last == nil { // The stored report is read first, so that a restart pushes nothing.
		notes, err := p.statusRepo.Read(ctx, statusRef(p.name))
		if err != nil {
			return time.Time{}, err
		}
		p.last = new(parseReports(notes)[p.name])
	}
	now := p.now()
	// A report proves health up to its time, so none is pushed while the engine's are pending.
	behind := p.inbox.pending()
	v := p.view.Load()
	if behind || v.report == nil {
		return time.Time{}, nil
	}
	next := *v.report
	if next.Detail == nil && next.Commit == p.last.Commit && next.State == p.last.State {
		next.Detail = p.last.Detail // After a restart, the engine has yet to give one.
		next = next.fitted()
	}
	if due := p.last.due(p.name, v.soak); p.last.sameAs(next) && now.Before(due) && !now.Before(p.last.Time) {
		return due, nil
	}
	next.Time = now
	note, err := json.Marshal(next)
	if err == nil {
		err = p.statusRepo.Write(ctx, statusRef(p.name), append(note, '\n'))
	}
	if err != nil {
		return time.Time{}, err
	}
	p.last = &next
	return next.due(p.name, v.soak), nil
}
