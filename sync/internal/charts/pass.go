package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/files"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

// pass is one look at one HelmChart.
type pass struct {
	*Loop
	key kube.Key
	// chart is nil if it has gone, record if there is none.
	chart   *api.HelmChart
	configs []*api.HelmChartConfig
	record  *api.Release
	origin  files.Origin
	// inFile says that one of our files states the HelmChart.
	inFile  bool
	quietAt time.Time
	attempt attempt
	orders  api.Spec
	// retry joins the orders to retry; forced says that it is a new one.
	retry  string
	forced bool

	settings settings
	values   merged
	history  release.History
	damaged  bool
	archive  *chart.Archive
	// borrowed says that the release's archive is another server's.
	borrowed bool

	// before is the report that the pass found; status is the one it will leave.
	before   api.Report
	status   api.ReleaseStatus
	findings records.Findings
	next     queue.Next
}

// RecordName is the name of a HelmChart's Release record.
func RecordName(instance string, key kube.Key) string {
	return api.RecordName(instance, key.String(), key.String())
}

func (l *Loop) pass(ctx context.Context, key kube.Key) queue.Next {
	p := l.gather(key)
	err := p.run(ctx)
	p.attempt.raced = errors.Is(err, release.ErrRaced)
	l.mu.Lock()
	if m := l.memory[key]; m != nil {
		m.attempt = p.attempt
	}
	l.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return queue.Next{}
	case errors.Is(err, release.ErrRaced) || records.IsStale(err):
		return queue.Soon(100 * time.Millisecond)
	case err != nil:
		l.Herald.Trouble(p.subject(), err)
		return queue.Next{After: queue.Backoff(3, kube.IsTransient(err)), Busy: kube.IsTransient(err)}
	}
	l.Herald.Trouble(p.subject(), nil)
	return p.next
}

func (l *Loop) gather(key kube.Key) *pass {
	p := &pass{Loop: l, key: key, record: l.Releases.Named(RecordName(l.Instance, key)), status: api.ReleaseStatus{HelmChart: key.String()}}
	if p.record != nil {
		p.orders, p.status, p.before = p.record.Spec, p.record.Status, p.record.Status.Report
	}
	p.findings.Resting = api.Applied
	if p.chart, _ = l.charts.Get(key); p.chart != nil {
		p.status.File = p.chart.Annotations[object.FileAnnotation]
		p.retry = p.chart.Annotations[api.RetryAnnotation]
	}
	p.origin, p.inFile = l.Files.OriginOf(refOf(api.HelmCharts, key), p.status.File)
	p.retry += p.orders.Retry + p.origin.Retry
	p.forced = p.record != nil && p.retry != p.status.Retried && p.retry != ""

	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.memoryOf(key)
	p.configs, p.quietAt, p.attempt = l.configsOf(key), m.quietAt, m.attempt
	return p
}

func (p *pass) node() depends.Node { return depends.Chart(p.key) }

func (p *pass) approvals() []string {
	if p.chart != nil && p.chart.Annotations[object.AllowDeleteAnnotation] == "true" {
		return []string{"*"}
	}
	return p.Approvals(p.orders, p.origin.Approved)
}

func (p *pass) run(ctx context.Context) error {
	if err := p.settleJobs(ctx); err != nil {
		return err
	}
	switch {
	case p.chart == nil:
		return p.afterwards(ctx)
	case !p.isOurs(p.chart) && !p.mayClaim(p.chart):
		return p.letGo(ctx)
	case p.chart.DeletionTimestamp != nil:
		return p.uninstall(ctx)
	case p.Files.Incoming(p.key, p.companions()):
		p.next = queue.Soon(100 * time.Millisecond)
		return nil
	}
	p.Graph.SetLeaving(p.node(), p.status.File != "" && !p.inFile)
	if p.record == nil && p.namesChart() {
		p.Pool.Warm()
	}
	if wait := time.Until(p.quietAt); wait > 0 {
		p.next = queue.Soon(wait)
		return nil
	}
	finalizers := p.chart.Finalizers
	if !slices.Contains(finalizers, api.Finalizer) {
		finalizers = append(slices.Clone(finalizers), api.Finalizer)
	}
	if err := p.mark(ctx, finalizers, true); err != nil {
		return err
	}
	frozen := p.suspended()
	if frozen {
		p.findings.Resting, p.findings.Note = api.Suspended, records.SuspendedNote
	}
	if err := p.converge(ctx, frozen); errors.Is(err, errNoChart) {
		p.findings.Resting, p.findings.Note = api.Skipped, err.Error()
	} else if errors.Is(err, release.ErrRaced) || ctx.Err() != nil {
		return err
	} else if err != nil {
		p.blame(err)
	}
	frozen = frozen || p.unconfinedIn(p.key.Namespace) || p.isStranger(p.history)
	p.inspect(ctx, frozen)
	if !frozen {
		p.sweep(ctx)
	}
	if err := p.finish(ctx); err != nil || frozen || len(p.history) == 0 || p.history.Newest().Unfinished() || p.settings.history == 0 {
		return err
	}
	return p.store(p.status.Target).Tidy(ctx, p.history, p.settings.history)
}

func (p *pass) suspended() bool {
	return p.orders.Suspend || p.origin.Suspended || p.chart.Annotations[api.SuspendAnnotation] == "true"
}

func (p *pass) store(target release.Target) *release.Store {
	return &p.worker(target).request(Task{Target: target}).Store
}

// place leads a message with where the HelmChart is written.
func (p *pass) place(text string) string {
	if p.origin.Where == "" {
		return text
	}
	return p.origin.Where + ": " + text
}

// blame reports why the release is not as wanted.
func (p *pass) blame(err error) {
	var held *object.HeldError
	var objects *release.ObjectsError
	var move *moveError
	switch {
	case errors.As(err, &move):
		p.findings.Held = append(p.findings.Held, api.Hold{ID: move.id, Reason: move.Error()})
	case errors.As(err, &held) && errors.As(err, &objects):
		p.findings.Add(objects.Outcomes...)
	case isWaiting(err):
		p.findings.Waits = append(p.findings.Waits, p.place(err.Error()))
		p.next = p.next.And(queue.Next{Blocked: true})
	default:
		p.findings.Failures = append(p.findings.Failures, p.place(err.Error()))
	}
}

func isWaiting(err error) bool {
	return object.Outcome{}.With(err).Verb == object.Waiting
}

// attemptKey changes with whatever could make a failed attempt succeed at once.
func (p *pass) attemptKey() string {
	return digest(p.specDigest(), p.chart.Spec.ChartContent, p.retry, p.approvals(), p.chart.DeletionTimestamp, p.settings.patches, p.settings.rollBack,
		p.values.Merged, p.localDigest())
}

func (p *pass) localDigest() string {
	found, _, _ := p.Store.LocalDigest(RequestFor(p.chart))
	return found
}

// mayTry returns the last failure while it is too soon for another attempt.
func (p *pass) mayTry() error {
	if p.attempt.failure == nil {
		return nil
	}
	if p.attempt.restingFor != p.attemptKey() {
		p.attempt.failures, p.attempt.failure = 0, nil
		return nil
	}
	// Whatever woke a release that is waiting may be what it waits for.
	refused := p.attempt.refusedWith != nil
	woken := isWaiting(p.attempt.failure) || refused && !slices.Equal(p.attempt.refusedWith, p.Client.Kinds.APIs())
	if left := time.Until(p.attempt.restUntil); left > 0 && !woken {
		p.next = p.next.And(queue.Next{After: left, Busy: kube.IsTransient(p.attempt.failure), Blocked: refused})
		return p.attempt.failure
	}
	return nil
}

// failed notes a failed attempt, and when to make the next.
func (p *pass) failed(err error) error {
	if errors.Is(err, release.ErrRaced) || errors.Is(err, queue.ErrOutdated) || errors.Is(err, context.Canceled) {
		return err
	}
	p.attempt.failures, p.attempt.refusedWith = p.attempt.failures+1, nil
	// A kind's arrival is seen by watch, so a release that lacks one needn't poll.
	var unknown *kube.UnknownKindError
	pause := queue.Backoff(p.attempt.failures, kube.IsTransient(err) || isWaiting(err) && !errors.As(err, &unknown))
	p.attempt.failure, p.attempt.restingFor, p.attempt.restUntil = err, p.attemptKey(), time.Now().Add(pause)
	p.next = p.next.And(queue.Next{After: pause, Busy: kube.IsTransient(err)})
	return err
}

// letGo stops managing a HelmChart that is somebody else's, and keeps its release.
func (p *pass) letGo(ctx context.Context) error {
	standing := depends.Standing{Ready: true}
	if failed := api.Find(p.chart.Status.Conditions, api.ConditionFailed); failed.Status == "True" {
		standing = depends.Standing{Stuck: true, Why: failed.Message}
	} else if ready := api.Find(p.chart.Status.Conditions, api.ConditionReady); ready.Status == "False" && p.record == nil {
		standing = depends.Standing{Why: ready.Message}
	}
	p.Graph.Set(p.node(), standing)
	if p.record == nil {
		p.forget(p.key)
		return nil
	}
	claim := cmp.Or(p.chart.Annotations[api.ClaimAnnotation], "nobody")
	if _, unmanaged := p.chart.Annotations[api.UnmanagedAnnotation]; unmanaged {
		claim = "nobody"
	}
	if err := p.mark(ctx, without(p.chart.Finalizers, api.Finalizer), false); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(p.chart.Status.Conditions), func(c api.Condition) bool { return c.Type == api.ConditionReady })
	if err := p.writeConditions(ctx, others); err != nil {
		return err
	}
	if err := p.Releases.Delete(ctx, p.record); err != nil {
		return err
	}
	p.forget(p.key)
	p.Herald.Log.Info().Str("chart", p.key.String()).Msg(fmt.Sprintf("handed over to %s; its release stays as it is", claim))
	return nil
}

func (p *pass) namesChart() bool { return p.chart.Spec.Chart != "" || p.chart.Spec.ChartContent != "" }

var errNoChart = errors.New("it has neither chart nor chartContent, so it is ignored")
