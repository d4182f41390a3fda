package charts

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
	"keelson.io/keelson/sync/internal/reconcile"
)

var (
	now        = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	home       = release.Target{Name: "web", Namespace: "apps"}
	away       = release.Target{Name: "web", Namespace: "away"}
	claimRef   = object.Ref{Kind: "PersistentVolumeClaim", Namespace: "apps", Name: "data"}
	configRef  = object.Ref{Kind: "ConfigMap", Namespace: "apps", Name: "settings"}
	errBoom    = errors.New("boom")
	errOutage  = &kube.UnreachableError{Err: errors.New("connection refused")}
	errMissing = &object.WaitingError{For: "namespace away doesn't exist yet"}
	errHeld    = &release.ObjectsError{Outcomes: []object.Outcome{object.Outcome{Ref: claimRef}.With(&object.HeldError{Why: "it holds data"})}}
)

// change turns the facts of one situation into those of another.
type change func(*facts)

// factsWith starts from a release that is up to date, and whose inputs and history have been read.
func factsWith(changes ...change) *facts {
	h := &api.HelmChart{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "apps", Finalizers: []string{api.Finalizer}, Annotations: map[string]string{}},
		Spec:       api.HelmChartSpec{Chart: "nginx", Repo: "https://charts.example", Version: "^1"},
	}
	f := &facts{
		key:          h.Key(),
		process:      process{mode: reconcile.Daemon, self: "one/1/1/run", server: "one", term: 1, drift: api.DriftWarn},
		spec:         inputs.Spec{Chart: h},
		claim:        ours,
		origin:       reconcile.Origin{State: reconcile.Wanted, Where: "web.yaml:1"},
		surroundings: surroundings{apis: []string{"apps/v1", "v1"}, dependencies: depends.Readiness{Ready: true}},
		done:         map[step]bool{readInputs: true, readHistory: true},
	}
	spec(func(*api.HelmChartSpec) {})(f)
	running := release.Chart{Name: "nginx", Version: "1.2.0", Digest: "sha256:old"}
	f.status.ReleaseStatus = api.ReleaseStatus{
		Report: api.Report{State: api.Applied}, HelmChart: "apps/web", Target: home, Reference: f.spec.Reference(), Resolved: running,
		Server: "one", Spec: f.specDigest(), Revision: 1, RecordVersion: "1",
		Contents: release.State{Chart: running, Objects: []release.Entry{{Ref: configRef}}},
	}
	f.status.Inputs = f.inputsDigest()
	f.history.revisions = release.History{ownRevision(f, 1, "deployed", release.Install)}
	f.stored = &api.Release{Status: f.status.ReleaseStatus}
	all(changes...)(f)
	return f
}

func ownRevision(f *facts, number int, status string, action release.Action) release.Revision {
	r := cliRevision(number, status)
	r.Inputs, r.Owner, r.Action = f.inputsDigest(), "apps/web", action
	return r
}

func cliRevision(number int, status string) release.Revision {
	r := release.Revision{Number: number, Version: fmt.Sprint(number), Changed: now}
	reflect.ValueOf(&r.Status).Elem().SetString(status) // The type is Helm's, which sync/ may not import.
	return r
}

func all(changes ...change) change {
	return func(f *facts) {
		for _, c := range changes {
			c(f)
		}
	}
}

func spec(edit func(*api.HelmChartSpec)) change {
	return func(f *facts) {
		edit(&f.spec.Chart.Spec)
		f.settings, f.invalid = f.spec.Settings(f.process.trusted)
		f.inputs.values, f.inputs.valuesErr = f.spec.Values(context.Background(), inputs.Overlay{})
	}
}

func annotated(key, value string) change {
	return all(func(f *facts) { f.spec.Chart.Annotations[key] = value }, spec(func(*api.HelmChartSpec) {}))
}

func did(steps ...step) change {
	return func(f *facts) {
		for _, s := range steps {
			f.done[s] = true
		}
	}
}

// thenOwn and thenCLI add a revision, which the status describes.
func thenOwn(status string, action release.Action) change {
	return func(f *facts) { addRevision(f, ownRevision(f, len(f.history.revisions)+1, status, action)) }
}

func thenCLI(status string) change {
	return func(f *facts) { addRevision(f, cliRevision(len(f.history.revisions)+1, status)) }
}

func addRevision(f *facts, r release.Revision) {
	f.history.revisions = append(f.history.revisions, r)
	f.status.Revision, f.status.RecordVersion = r.Number, r.Version
}

// failedAgo remembers an attempt with the present inputs.
func failedAgo(ago time.Duration, err error) change {
	return func(f *facts) { f.memory.attempt = attempt{}.failed(f.attemptKey(), err, now.Add(-ago)) }
}

func stepFailed(s step, err error) change {
	return all(did(s), func(f *facts) { f.noteFailure(s, err, now) })
}

func recordSays(state api.State) change { return func(f *facts) { f.stored.Status.State = state } }

func approved(patterns ...string) change { return func(f *facts) { f.approvals = patterns } }

func local(digest string, err error) change {
	return func(f *facts) {
		f.inputs.local, f.inputs.localDigest, f.inputs.localErr = true, digest, err
		f.memory.localDigest = digest
	}
}

func nothingRead(f *facts)     { f.done, f.history = map[step]bool{}, history{} }
func chartGone(f *facts)       { f.spec, f.claim, f.history = inputs.Spec{}, notOurs, history{} }
func sourceLost(f *facts)      { f.origin = reconcile.Origin{State: reconcile.SourceUnknown} }
func suspendedInFile(f *facts) { f.origin.Suspended = true }
func retryAsked(f *facts)      { f.retry = reconcile.NewRetryTokens("again") }
func withAccount(f *facts)     { f.status.User = "system:serviceaccount:apps:deployer" }
func untrusted(f *facts)       { f.process.trusted = inputs.Trusted{"kube-system"} }
func jobsCanRun(f *facts)      { f.process.hasJobImage, f.process.jobsAvailable = true, true }

func deleted(f *facts) {
	f.spec.Chart.DeletionTimestamp, f.memory.deletedAt = &metav1.Time{Time: now}, now
}

// neverRecorded is a HelmChart that no reconcile has reported on.
func neverRecorded(f *facts) {
	f.stored, f.history = nil, history{}
	f.status.ReleaseStatus = api.ReleaseStatus{HelmChart: "apps/web"}
}

// notInstalled has been looked for at its target.
func notInstalled(f *facts) {
	neverRecorded(f)
	f.status.Target = home
}

// installedByCLI is a release of the same name that Keelson has never written.
func installedByCLI(f *facts) {
	running := f.status.Contents
	all(notInstalled, thenCLI("deployed"))(f)
	f.status.Contents = running
}

func fetched(f *facts) {
	f.archive = &chart.Archive{Name: "nginx", Version: "1.2.0", Digest: "sha256:old"}
	f.status.resolved(f.archive, "one")
	f.status.named(f.spec.Reference())
}

var (
	valuesEdited  = spec(func(s *api.HelmChartSpec) { s.ValuesContent = "replicas: 2" })
	invalid       = spec(func(s *api.HelmChartSpec) { s.Timeout = "soon" })
	moved         = spec(func(s *api.HelmChartSpec) { s.TargetNamespace = "away" })
	aborts        = all(spec(func(s *api.HelmChartSpec) { s.FailurePolicy = "abort" }), func(f *facts) { f.status.Spec = f.specDigest() })
	rollsBack     = annotated(api.RollbackAnnotation, "true")
	inJobs        = annotated(api.HelmModeAnnotation, "job")
	prepared      = all(fetched, did(reread))
	upgradeFailed = all(valuesEdited, thenOwn("failed", release.Upgrade), func(f *facts) { f.status.Failure = "upgrade failed: boom" })
)

// outline is the part of a plan that a test states. Text need only be contained in the reason or the error.
type outline struct {
	State  state
	Step   step
	Text   string
	Action release.Action
	Target release.Target
	Pin    string
	InJob  bool
	// When is "soon" for work that goes on by itself, "later" for a timer, and "blocked" or "retry" as in the plan.
	When   string
	Silent bool
}

func outlineOf(p plan, text string) outline {
	o := outline{State: p.state, Step: p.step, Text: p.reason, Target: p.target, Pin: p.pin.Version, InJob: p.inJob, Silent: p.silent}
	if p.err != nil {
		o.Text = p.err.Error()
	}
	if strings.Contains(o.Text, text) {
		o.Text = text
	}
	if p.step == deploy {
		o.Action = p.decision.Action
	}
	var when []string
	for i, is := range []bool{p.next.Busy, p.next.After > 0 && !p.next.Busy, p.next.Blocked, p.retry} {
		if is {
			when = append(when, []string{"soon", "later", "blocked", "retry"}[i])
		}
	}
	o.When = strings.Join(when, ", ")
	return o
}

func gathers(s step) outline { return outline{State: stateGathering, Step: s} }

func readsHistoryAt(target release.Target) outline {
	return outline{State: stateGathering, Step: readHistory, Target: target}
}

func deploys(action release.Action, why string) outline {
	return outline{State: stateDeploy, Step: deploy, Action: action, Text: why}
}

type planRow struct {
	situation string
	given     change
	want      outline
}

func checkPlans(t *testing.T, base change, rows []planRow) {
	for _, row := range rows {
		t.Run(row.situation, func(t *testing.T) {
			wantEqual(t, row.want, outlineOf(planChart(factsWith(base, row.given), now), row.want.Text))
		})
	}
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	unexported := cmp.Exporter(func(reflect.Type) bool { return true })
	if difference := cmp.Diff(want, got, unexported, cmpopts.EquateEmpty()); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}
