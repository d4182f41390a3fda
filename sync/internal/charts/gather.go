package charts

import (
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
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/jobs"
	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
	"keelson.io/keelson/sync/internal/worker"
)

// gather collects the facts that cost no request.
func (l *Loop) gather(key kube.Key, v view) *facts {
	known, term := l.registry.load(key)
	f := &facts{
		key:     key,
		process: l.process(term),
		stored:  l.Releases.Named(RecordName(l.deps.Instance, key)),
		memory:  known.memory,
		serial:  l.deps.Changes.Serial(depends.Chart(key)),
		done:    map[step]bool{},
	}
	var annotations map[string]string
	if h := v.catalog.chart(key); h != nil {
		annotations = h.Annotations
		f.spec = inputs.NewSpec(h, v.catalog.configsOf(key))
		f.settings, f.invalid = f.spec.Settings(l.options.Trusted)
		f.settings = l.options.Defaults.Fill(f.settings, h)
		f.claim, f.fileRevisions = l.claimOn(h, v.catalog), l.moves.fileRevisions(f.spec)
		f.incoming = f.claim != notOurs && l.sources.Incoming(key, f.spec.Prerequisites())
		if h.DeletionTimestamp != nil && f.memory.deletedAt.IsZero() {
			f.memory.deletedAt = time.Now()
		}
	}
	if l.deps.Mode != reconcile.DryRun {
		f.quietAt = known.quietAt
	}
	f.status = newStatus(f)
	f.origin = l.sources.OriginOf(object.RefOf(api.HelmCharts, key), f.status.File)
	var requests api.Spec
	if f.stored != nil {
		requests = f.stored.Spec
	}
	f.retry = reconcile.NewRetryTokens(annotations[api.RetryAnnotation], requests.Retry, f.origin.Retry)
	f.approvals = l.deps.Approvals(requests, f.before().Held, f.origin.Approved)
	if annotations[object.AllowDeleteAnnotation] == "true" {
		f.approvals = []string{"*"}
	}
	return f
}

func (l *Loop) process(term int) process {
	return process{
		mode:          l.deps.Mode,
		self:          l.deps.Self,
		server:        l.deps.Server,
		shared:        l.deps.Peers.Shared(),
		term:          term,
		trusted:       l.options.Trusted,
		drift:         l.options.Drift,
		jobsByDefault: l.options.Jobs.Default,
		hasJobImage:   l.options.Jobs.Image != "",
		jobsAvailable: jobs.Available(jobs.Options(l.options.Jobs), l.deps.Mode == reconcile.DryRun),
	}
}

// gatherer adds the costly facts that a plan asks for. It changes nothing in the cluster but the progress in the record.
type gatherer struct {
	loop     *Loop
	view     view
	facts    *facts
	result   *reconcile.Result
	progress progressWriter
}

func (g gatherer) take(ctx context.Context, p plan) error {
	f := g.facts
	switch p.step {
	case readInputs:
		g.readInputs(ctx)
	case findRelease:
		return g.findRelease(ctx)
	case readHistory:
		return g.readHistory(ctx, p.target)
	case listHistory:
		return g.listHistory(ctx)
	case readNewest:
		return g.readNewest(ctx)
	case readAdopted:
		return g.readAdopted(ctx)
	case useLocalArchive:
		f.status.resolvedLocally(f.inputs.localDigest, f.process.server)
		f.status.named(f.spec.Reference())
	case resolveArchive:
		return g.resolveArchive(ctx, p)
	case fetchArchive:
		return g.fetchArchive(ctx, p.pin)
	case checkHolds:
		g.checkHolds(ctx)
	case reread:
		return g.reread(ctx)
	case checkDeletion:
		return g.checkDeletion(ctx)
	case readNamespace:
		return g.readNamespace(ctx)
	case readLeftovers:
		g.readLeftovers(ctx)
	default:
		return fmt.Errorf("%s gathers nothing", p.step)
	}
	return nil
}

func (g gatherer) surroundings() surroundings {
	deps, h, node := g.loop.deps, g.facts.spec.Chart, depends.Chart(g.facts.key)
	s := surroundings{
		apis:         deps.Client.Kinds.APIs(),
		clockSkew:    time.Until(deps.Client.Now()),
		dependencies: deps.Graph.Needs(node),
		deletions:    g.loop.deletions.Load(),
	}
	switch {
	case deps.Mode == reconcile.DryRun:
		// A dry run shows how a sync would end, and by then the waits that pass by themselves are over.
		s.dependencies.Ready = !s.dependencies.Stalled
		s.apis = slices.Sorted(slices.Values(slices.Concat(s.apis, g.view.comingAPIs)))
	case h != nil && h.DeletionTimestamp != nil:
		s.hasDependents, s.leavingDependent = deps.Graph.Dependents(node)
	}
	return s
}

func (g gatherer) store(target release.Target) *release.Store {
	return g.loop.workerFor(g.facts, target).Store(target)
}

func (g gatherer) readInputs(ctx context.Context) {
	f := g.facts
	if f.process.mode == reconcile.DryRun {
		g.readValues(ctx, g.view.reader)
	} else {
		g.readValues(ctx, g.loop.secrets.watch(f.key, f.spec.ValuesSecrets()))
	}
	in := &f.inputs
	if f.spec.NamesChart() {
		in.localDigest, in.local, in.localErr = g.loop.options.Store.LocalDigest(inputs.RequestFor(f.spec.Chart))
	}
	g.loop.registry.setLocal(f.key, (in.local || in.localErr != nil) && f.spec.Chart.Spec.ChartContent == "")
	if f.memory.localTerm != f.process.term {
		f.memory.localTerm, f.memory.localDigest = f.process.term, in.localDigest
	}
}

func (g gatherer) readValues(ctx context.Context, reader inputs.Reader) {
	in := &g.facts.inputs
	in.values, in.valuesErr = g.facts.spec.Values(ctx, reader)
	g.result.Secrets = append(g.result.Secrets, in.values.Secrets...)
}

func (g gatherer) findRelease(ctx context.Context) (err error) {
	f := g.facts
	f.elsewhere, err = g.loop.histories.elsewhere(ctx, f.key.String(), inputs.TargetOf(f.spec.Chart))
	return err
}

func (g gatherer) readHistory(ctx context.Context, target release.Target) error {
	g.facts.status.located(target)
	revisions, err := g.loop.histories.of(ctx, target)
	g.setHistory(revisions)
	return err
}

func (g gatherer) listHistory(ctx context.Context) error {
	revisions, err := g.store(g.facts.status.Target).History(ctx)
	if err == nil {
		g.facts.history.revisions = revisions
	}
	return err
}

// setHistory adds what follows from the revisions at status.Target.
func (g gatherer) setHistory(revisions release.History) {
	f, newest := g.facts, revisions.Newest()
	h := history{revisions: revisions, unread: newest.Version != f.status.RecordVersion}
	owner := ownerOf(revisions)
	if rival := g.view.catalog.chart(owner); owner != f.key && wantsRelease(rival, f.status.Target) {
		file := rival.Annotations[object.FileAnnotation]
		h.rival, h.rivalLeaving = owner, file != "" && g.loop.sources.Prunes(file, object.RefOf(api.HelmCharts, owner))
	}
	if newest.Unfinished() {
		name := peer.Writer(newest.Writer)
		alive, known := name.Alive()
		h.writer = writer{knownAlive: known && alive, knownDead: known && !alive, holdsLease: name == g.loop.deps.Peers.Holder()}
		h.writer.firstSeen, h.writer.seenWriting = g.loop.histories.sighting(f.status.Target, newest)
	}
	f.history = h
}

// wantsRelease reports whether a HelmChart, which may be nil, is in force and has that target.
func wantsRelease(h *api.HelmChart, target release.Target) bool {
	return h != nil && h.DeletionTimestamp == nil && inputs.TargetOf(h) == target
}

func (g gatherer) readNewest(ctx context.Context) error {
	f, newest := g.facts, g.facts.newest()
	f.history.unread = false
	if len(f.history.revisions) == 0 {
		f.status.recordsGone()
		return nil
	}
	summary, err := g.store(f.status.Target).Read(ctx, newest.Number)
	var corrupt *release.CorruptError
	if errors.As(err, &corrupt) {
		f.history.damaged = true
		return nil
	}
	if err != nil {
		return err
	}
	f.status.observed(newest, summary, g.result.Clean)
	f.memory.foreignStart = time.Time{}
	if newest.Unfinished() && !newest.Ours() {
		f.memory.foreignStart = summary.Started
	}
	return nil
}

func (g gatherer) readAdopted(ctx context.Context) (err error) {
	f := g.facts
	f.adopted, err = g.store(f.status.Target).Read(ctx, f.newest().Number)
	return err
}

func (g gatherer) resolveArchive(ctx context.Context, p plan) error {
	f := g.facts
	stop := g.progress.start(ctx, p.progress, f.status.with(f.status.Report))
	err := g.fetchArchive(ctx, p.pin)
	stop()
	if err == nil {
		f.status.named(f.spec.Reference())
	}
	return err
}

func (g gatherer) fetchArchive(ctx context.Context, pin chart.Pin) error {
	f := g.facts
	request, err := inputs.RequestFor(f.spec.Chart), error(nil)
	if !f.inputs.local {
		request, err = f.spec.Request(ctx, g.view.reader)
	}
	if request.Password != "" {
		g.result.Secrets = append(g.result.Secrets, request.Password)
	}
	if err != nil {
		return err
	}
	request.Pin = pin
	archive, err := f.spec.Fetch(ctx, g.loop.options.Store, request)
	if err != nil {
		return err
	}
	f.archive = archive
	f.status.resolved(archive, f.process.server)
	return nil
}

func (g gatherer) checkHolds(ctx context.Context) {
	f, target := g.facts, g.facts.status.Target
	for _, held := range f.status.Contents.Held {
		g.loop.deps.WatchForApproval(object.Owner{Release: target.Key()}, held.Ref)
	}
	task := worker.Task{Target: target, Options: release.Options{Approved: f.approvals, Known: f.status.Contents}}
	f.stillHeld = release.StillHeld(ctx, g.loop.workerFor(f, target).Request(task))
}

func (g gatherer) reread(ctx context.Context) error {
	f, target := g.facts, g.facts.status.Target
	if f.process.mode != reconcile.DryRun && len(f.spec.ValuesSecrets()) > 0 {
		g.readValues(ctx, freshSecrets{g.loop.secrets})
	}
	// A list is slow. It is spared where a watch that lags would only make the
	// next revision collide with the one that the watch has missed.
	revisions, err := g.loop.histories.of(ctx, target)
	settled := len(revisions) == 0 || revisions.Newest().Deployed()
	if err != nil || !settled || f.memory.raced || g.loop.histories.cache(target.Driver).Err() != nil {
		revisions, err = g.store(target).History(ctx)
	}
	if err == nil {
		g.setHistory(revisions)
	}
	return err
}

func (g gatherer) checkDeletion(ctx context.Context) error {
	f := g.facts
	for _, h := range g.view.catalog.all() {
		if h.Key() != f.key && wantsRelease(h, f.status.Target) {
			f.deletion.successor = h.Key()
		}
	}
	crd, err := g.loop.deps.Client.Get(ctx, kube.CRDs, "", crdKey(api.HelmCharts).Name, kube.MetadataOnly)
	f.deletion.crdDeleting = crd == nil || crd.DeletionTimestamp != nil
	return err
}

func (g gatherer) readNamespace(ctx context.Context) error {
	namespace, err := g.loop.deps.Client.Get(ctx, kube.Namespaces, "", g.facts.key.Namespace, kube.MetadataOnly)
	g.facts.namespaceEnding = err == nil && (namespace == nil || namespace.DeletionTimestamp != nil)
	return err
}

// readLeftovers reports a history that can't be read, and goes on with the others.
func (g gatherer) readLeftovers(ctx context.Context) {
	f := g.facts
	f.remainsHistories, f.otherOwners = map[release.Target]release.History{}, map[object.Ref]otherOwner{}
	leftovers := slices.Clone(f.status.Contents.Leftovers)
	// Before the index is read, as an arrival says what it wants before it counts as applied.
	f.arrivals, f.stillAt = g.loop.moves.arrivalsWith(f), g.loop.moves.stillAt(f)
	for _, remains := range f.status.Remains {
		leftovers = append(leftovers, remains.Objects...)
		if mayReinstall(f, remains.Target) {
			continue
		}
		revisions, err := g.store(remains.Target).History(ctx)
		if err != nil {
			g.result.Fail(err)
			g.result.RetryLater(err)
			continue
		}
		f.remainsHistories[remains.Target] = revisions
	}
	for _, ref := range leftovers {
		claims := g.loop.deps.Owners.Of(ref)
		if i := slices.IndexFunc(claims.WantedBy, object.Owner.IsFile); i >= 0 {
			f.otherOwners[ref] = otherOwner{recorded: slices.Contains(claims.RecordedBy, claims.WantedBy[i])}
		}
	}
	g.readOtherReleases(ctx, f.status.Target, f.status.Contents.Leftovers)
	for _, remains := range f.status.Remains {
		g.readOtherReleases(ctx, remains.Target, remains.Objects)
	}
}
