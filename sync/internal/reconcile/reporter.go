package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

const eventTimeout = 5 * time.Second

// SourceField is the Field of a source's Subject.
const SourceField = "source"

// Subject is the file, chart or source that a report is about.
type Subject struct {
	// Field and Name identify the subject in the log.
	Field, Name string
	// Release is the namespace/name of a HelmChart's Helm release, for the log.
	Release string
}

// Logger returns a logger whose lines name the subject.
func (s Subject) Logger(log zerolog.Logger) *zerolog.Logger {
	fields := log.With().Str(s.Field, s.Name)
	if s.Release != "" {
		fields = fields.Str("release", s.Release)
	}
	return new(fields.Logger())
}

// key stays the same when a HelmChart's release moves to another namespace.
func (s Subject) key() Subject { return Subject{Field: s.Field, Name: s.Name} }

// Reporter tells of changes in the log and in events, and keeps the errors
// that could not be put in a record.
type Reporter struct {
	// OnErrors, if set before any use, is called when Errors or LastingErrors may have changed. It must not block.
	OnErrors func()

	client *kube.Client
	log    zerolog.Logger

	mu     sync.Mutex
	errors map[Subject]string
	// failures counts each subject's reconciles in a row that need a retry.
	failures map[Subject]int
	// written has the subjects whose record this process has written, in Once mode.
	written map[Subject]bool
}

// NewReporter makes a Reporter.
func NewReporter(client *kube.Client, log zerolog.Logger) *Reporter {
	return &Reporter{client: client, log: log, errors: map[Subject]string{}, failures: map[Subject]int{}, written: map[Subject]bool{}}
}

// IsStale reports whether a write failed only because another writer came first.
func IsStale(err error) bool { return records.IsStale(err) || errors.Is(err, release.ErrRaced) }

// End is the last step of every reconcile, however early it stopped. It sets
// or clears the subject's error, and says when to look again.
func (r *Reporter) End(ctx context.Context, s Subject, result *Result, err error) queue.Next {
	if ctx.Err() != nil {
		return queue.Next{}
	}
	stale, subject := IsStale(err), s
	s = s.key()
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.errors[s]
	switch {
	case err == nil:
		delete(r.errors, s)
	case !stale:
		text := result.Clean(err.Error())
		if r.errors[s] == "" {
			subject.Logger(r.log).Error().Msg(text)
		}
		r.errors[s] = text
	}
	if (r.errors[s] != before || err != nil && r.failures[s] == 1) && r.OnErrors != nil {
		r.OnErrors()
	}
	if err == nil && !result.retry {
		delete(r.failures, s)
		return result.Next
	}
	r.failures[s]++
	next, transient := result.Next, result.retryTransient
	if err != nil {
		next, transient = queue.Next{Failed: !stale}, stale || kube.IsTransient(err)
	}
	return next.And(queue.Next{After: queue.Backoff(r.failures[s], transient), Busy: transient})
}

// StopLeading drops the errors of files and charts, which are the next leader's to meet or not.
func (r *Reporter) StopLeading() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.errors, func(s Subject, _ string) bool { return s.Field != SourceField })
	if r.OnErrors != nil {
		r.OnErrors()
	}
}

// Errors lists the errors that no record holds.
func (r *Reporter) Errors() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for s, text := range r.errors {
		all = append(all, s.Field+" "+s.Name+": "+text)
	}
	slices.Sort(all)
	return all
}

// LastingErrors lists the first few errors of files and charts that a retry has not ended.
func (r *Reporter) LastingErrors() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for s, text := range r.errors {
		if s.Field != SourceField && r.failures[s] > 1 {
			all = append(all, s.Field+" "+s.Name+": "+text)
		}
	}
	slices.Sort(all)
	return all[:min(len(all), maxLines)]
}

// Info logs a line about a subject that has no record to keep it. The line must be clean.
func (r *Reporter) Info(s Subject, line string) {
	if line != "" {
		s.Logger(r.log).Info().Msg(line)
	}
}

func (r *Reporter) hasWritten(s Subject) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.written[s.key()]
}

func (r *Reporter) markWritten(s Subject) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[s.key()] = true
}

// announce logs what is new in a report that has been written, and makes events on about.
func (r *Reporter) announce(ctx context.Context, s Subject, about corev1.ObjectReference, old, next api.Report, headline string) {
	for _, warning := range next.Warnings {
		if !slices.Contains(old.Warnings, warning) {
			s.Logger(r.log).Warn().Msg(warning)
		}
	}
	for _, drift := range next.Drift {
		if !slices.Contains(old.Drift, drift) {
			text := "drift in " + drift.String() + ": " + drift.What
			s.Logger(r.log).Warn().Msg(text)
			r.event(ctx, about, corev1.EventTypeWarning, "Drift", text)
		}
	}
	for _, unready := range newlyFailing(old, next) {
		text := unready.String() + " is failing: " + unready.What
		s.Logger(r.log).Error().Msg(text)
		r.event(ctx, about, corev1.EventTypeWarning, "Failing", text)
	}
	if headline == "" {
		return
	}
	level, eventType := zerolog.InfoLevel, corev1.EventTypeNormal
	if next.State == api.Failed {
		level, eventType = zerolog.ErrorLevel, corev1.EventTypeWarning
	} else if !next.State.Settled() && next.State != api.Applying {
		level, eventType = zerolog.WarnLevel, corev1.EventTypeWarning
	}
	s.Logger(r.log).WithLevel(level).Str("state", string(next.State)).Msg(headline)
	r.event(ctx, about, eventType, string(next.State), headline)
}

// newlyFailing leaves out what is said elsewhere: by a HelmChart's release, or as drift.
func newlyFailing(old, next api.Report) []api.Remark {
	return slices.DeleteFunc(slices.Clone(next.Unready), func(u api.Remark) bool {
		drifted := slices.ContainsFunc(next.Drift, func(d api.Remark) bool { return d.Ref == u.Ref })
		return !u.Failing || u.Is(api.HelmCharts) || slices.Contains(old.Unready, u) || drifted && u.What == DeletedNote
	})
}

func (r *Reporter) event(ctx context.Context, about corev1.ObjectReference, eventType, reason, message string) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	now := metav1.NewTime(r.client.Now())
	event := corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: about.Name + "-"},
		InvolvedObject: about,
		Type:           eventType,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: "keelson"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	namespace := cmp.Or(about.Namespace, metav1.NamespaceDefault)
	if _, err := r.client.Create(ctx, kube.Events, namespace, event, kube.MetadataOnly); err != nil {
		r.log.Debug().Err(err).Msg("no event was made")
	}
}
