package charts

import (
	"context"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

// afterwards looks after what a HelmChart that has gone has left. A release
// whose HelmChart vanished with no uninstall is left running.
func (p *pass) afterwards(ctx context.Context) error {
	if p.inFile {
		p.Graph.Set(p.node(), depends.Standing{Stuck: !p.Files.Incoming(p.key, nil)})
	} else {
		p.Graph.Remove(p.node())
	}
	p.status.Contents = release.State{}
	p.sweep(ctx)
	if len(p.status.Remains) > 0 {
		return p.finish(ctx)
	}
	if changes := p.findings.Changes(); changes != "" {
		p.Herald.Log.Info().Str("chart", p.key.String()).Msg(changes)
	}
	if p.record != nil {
		if err := p.Releases.Delete(ctx, p.record); err != nil && !records.IsStale(err) {
			return err
		}
	}
	if _, exists := p.charts.Get(p.key); !exists {
		p.forget(p.key)
	}
	return nil
}

// sweep tries again to delete what the release no longer wants.
func (p *pass) sweep(ctx context.Context) {
	try := func(target release.Target, refs []object.Ref) (left []object.Ref) {
		if len(refs) == 0 {
			return nil
		}
		task := Task{Target: target, Options: release.Options{Approved: p.approvals(), Known: release.State{Leftovers: refs}}}
		p.WatchForApproval(object.Owner{Release: target.Key()}, refs...)
		outcomes := release.Sweep(ctx, p.worker(target).request(task))
		for _, o := range outcomes {
			if !o.Done() {
				left = append(left, o.Ref)
			}
			if o.Verb == object.Failed {
				p.next = p.next.And(queue.Next{After: queue.Backoff(4, kube.IsTransient(o.Err)), Busy: kube.IsTransient(o.Err)})
			}
		}
		p.findings.Add(outcomes...)
		return left
	}
	if p.isDescribed() {
		p.status.Contents.Leftovers = try(p.status.Target, p.status.Contents.Leftovers)
	}
	var remains []api.Remains
	for _, r := range p.status.Remains {
		// A new install in the same place may want them back.
		if p.chart == nil || r.Target != TargetOf(p.chart) {
			p.mu.Lock()
			p.link(r.Target.Key(), p.key)
			p.mu.Unlock()
			// A release that someone has installed there since has the same marks.
			if history, err := p.store(r.Target).History(ctx); err != nil {
				p.findings.Fail(err)
				p.next = p.next.And(queue.Next{After: queue.Backoff(4, kube.IsTransient(err)), Busy: kube.IsTransient(err)})
			} else if len(history) > 0 && history.Newest().Status != "uninstalling" {
				r.Objects = nil
			} else {
				r.Objects = try(r.Target, r.Objects)
			}
		}
		if len(r.Objects) > 0 {
			remains = append(remains, r)
		}
	}
	p.status.Remains = remains
}
