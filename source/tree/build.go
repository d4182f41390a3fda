package tree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"time"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/sops"
	"keelson.io/keelson/source/snapshot"
)

const (
	// laterBuildWait lets a quick build arrive in one snapshot with the other changes.
	laterBuildWait = 300 * time.Millisecond
	// maxQuickObjects is about how many objects can be built in that time. Nothing waits for a build of more.
	maxQuickObjects = 500
	// buildTimeout covers all of a build's fetches and charts, each of which has its own deadline too.
	buildTimeout = 30 * time.Minute

	firstRetry = 2 * time.Second
	lastRetry  = 5 * time.Minute
)

// buildState is what a kustomization's outcome depends on, beside its inputs.
type buildState struct {
	// job is set while the build is under way.
	job *buildJob
	// listings has, for each folder that was listed, the paths in it.
	listings map[string][]string
	// remote says that something was, or was to be, fetched. The next three matter only then.
	remote        bool
	retry, bundle string
	recorded      snapshot.Pins
	// failures counts the transient ones in a row, and retryAt is when to build again.
	failures int
	retryAt  time.Time
}

// buildJob is a build under way. Its goroutine owns the reader until done is closed.
type buildJob struct {
	reader *reader
	cancel context.CancelFunc
	done   chan struct{}
	output *kustomize.Output
	took   time.Duration
	// large says that the build has too many objects to be quick.
	large bool
}

// sameBuild reports whether a kustomization's outcome is current in all but its inputs.
func (p *pass) sameBuild(old *outcome) bool {
	b := &old.build
	for folder, before := range b.listings {
		if now, err := p.list(folder); err != nil || !slices.Equal(before, now) {
			return false
		}
	}
	if b.job != nil {
		return true
	}
	if !b.retryAt.IsZero() && !time.Now().Before(b.retryAt) {
		return false
	}
	if !b.remote {
		return true
	}
	// Another server may have resolved a reference first.
	for key, recorded := range p.recordedPins(old.file.Path) {
		if own := old.file.Pins[key]; own != "" && own != recorded && b.recorded[key] != recorded {
			return false
		}
	}
	return b.retry == p.view.Retry(old.file.Path) && b.bundle == p.bundle()
}

// startBuild reads a kustomization's files, and leaves the rest of the build to a goroutine.
func (r *reader) startBuild(ctx context.Context, name string) *outcome {
	state := &r.outcome.build
	state.retry, state.recorded, state.bundle = r.view.Retry(name), r.recordedPins(name), r.bundle()
	prepared := kustomize.Prepare(kustomize.Input{
		Name: path.Join(r.Prefix, name),
		Read: func(needed string) ([]byte, error) { return r.open(r.fromTop(needed)) },
		List: r.listForBuild,
		Decrypt: func(needed string, data []byte) ([]byte, error) {
			plain, fault := sops.DecryptFile(r.fromTop(needed), data, r.useKeys, &r.secrets)
			if fault != nil {
				return nil, *fault
			}
			return manifest.RootPaths(r.fromTop(needed), r.options.Source, plain), nil
		},
		Pool: r.options.Pool, Fetcher: r.options.Bases, Pins: state.recorded, Retry: state.retry,
	})
	if r.writing {
		return r.conclude(name, manifest.Result{})
	}
	// The checksum is the one that the finished build will have, if the pins hold.
	file := snapshot.File{Path: name, State: snapshot.Building}
	file.Checksum = withPins(checksum(r.outcome.inputs, manifest.Result{}), state.recorded)
	file.Text = r.configText()
	sameContent := func(a, b input) bool { return a.path == b.path && a.sum == b.sum }
	if old := r.old.outcome(name); old != nil && old.build.failures > 0 && slices.EqualFunc(old.inputs, r.outcome.inputs, sameContent) {
		// The failure stays on show during another attempt.
		file, state.failures = old.file, old.build.failures
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildTimeout)
	job := &buildJob{reader: r, cancel: cancel, done: make(chan struct{}), large: prepared.Objects() > maxQuickObjects}
	started, wake := r.outcome, r.wake
	started.file, started.build.job = file, job
	started.substituted = r.view.Digest() != ""
	go func() {
		defer cancel()
		began := time.Now()
		job.output = prepared.Build(ctx)
		job.took = time.Since(began)
		close(job.done)
		wake()
	}()
	return &started
}

// configText is the text of the inputs that may state a HelmChartConfig, for which a release is to wait.
func (r *reader) configText() (text []byte) {
	for _, in := range r.outcome.inputs {
		if data := r.contents[in.path].data; bytes.Contains(data, []byte(manifest.ConfigKind)) {
			text = append(append(text, data...), '\n')
		}
	}
	return text
}

func (r *reader) listForBuild(folder string) ([]string, error) {
	folder = r.fromTop(folder)
	names, err := r.list(folder)
	if r.outcome.build.listings == nil {
		r.outcome.build.listings = map[string][]string{}
	}
	r.outcome.build.listings[folder] = slices.Clone(names)
	for i := range names {
		names[i] = path.Join(r.Prefix, names[i])
	}
	return names, err
}

func (o *outcome) job() *buildJob {
	if o == nil {
		return nil
	}
	return o.build.job
}

// collectBuilds waits for the builds under way, and concludes those that have ended.
func (p *pass) collectBuilds(ctx context.Context, units []unit) error {
	wait, inBackground := p.options.BuildWait, p.options.BuildWait > 0
	isLater := p.old.units != nil
	if isLater {
		wait = min(wait, laterBuildWait)
	}
	patience := ctx
	if inBackground {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	for _, u := range units {
		job := u.outcome.job()
		isNew := job != nil && job != u.last.job()
		mayEndInTime := isNew && u.outcome.build.failures == 0 && (!isLater || !job.large)
		if mayEndInTime || isNew && !inBackground {
			select {
			case <-job.done:
			case <-patience.Done():
			}
		}
	}
	for i, u := range units {
		if job := u.outcome.job(); job != nil && ctx.Err() == nil {
			select {
			case <-job.done:
				units[i].outcome = p.concludeBuild(u.path, u.outcome)
			default:
			}
		}
	}
	return ctx.Err()
}

func (p *pass) concludeBuild(name string, started *outcome) *outcome {
	r, output := started.build.job.reader, started.build.job.output
	r.pass, r.outcome.inputs = p, slices.Clone(started.inputs)
	faults := slices.Clone(output.Faults)
	for i := range faults {
		faults[i].File = p.fromTop(faults[i].File)
	}
	var result manifest.Result
	switch {
	case output.Failed():
		result.State = snapshot.Broken
	case output.Unfetched:
		result.State = snapshot.Building
	default:
		documents := make([]document.Document, len(output.Objects))
		for i, root := range output.Objects {
			documents[i].Root = root
		}
		result = r.objects(name, nil, slices.Values(documents))
	}
	result.Faults = append(r.masked(faults), result.Faults...)
	made := r.conclude(name, result)
	if made.file.State == snapshot.Parsed {
		made.file.Pins, made.file.Checksum = output.Pins, withPins(made.file.Checksum, output.Pins)
	}
	made.file.Opaque = output.Opaque && made.file.State == snapshot.Broken
	made.build.remote = len(output.Pins) > 0 || output.Transient || output.Unfetched
	if output.Transient {
		pause := retryPause(made.build.failures, output.Unfinished, started.build.job.took)
		made.build.failures, made.build.retryAt = made.build.failures+1, time.Now().Add(pause)
		time.AfterFunc(pause, p.wake)
	} else {
		made.build.failures = 0
	}
	return made
}

// retryPause grows with the failures in a row. It is long after a build that ran out of time, which would keep a core busy.
func retryPause(failures int, unfinished bool, took time.Duration) time.Duration {
	pause := firstRetry << min(failures, 10)
	if unfinished {
		pause = max(pause, 4*took)
	}
	return min(pause, lastRetry)
}

func withPins(checksum string, pins snapshot.Pins) string {
	if len(pins) == 0 {
		return checksum
	}
	sum := sha256.Sum256(fmt.Append(nil, checksum, pins)) // A map is printed in the order of its keys.
	return hex.EncodeToString(sum[:])
}

// cancelBuilds ends the builds of this pass and the last that kept does not hold.
func (p *pass) cancelBuilds(units []unit, kept *cache) {
	for _, all := range [][]unit{units, p.old.units} {
		for _, u := range all {
			if job := u.outcome.job(); job != nil && job != kept.outcome(u.path).job() {
				job.cancel()
			}
		}
	}
}
