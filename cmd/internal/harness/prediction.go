package harness

import (
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SyncWithoutDiff runs `keelson sync` and does not check it against `diff`. The
// reason says why no diff could predict this sync, or why the test can't bear one.
func (s *Scene) SyncWithoutDiff(reason string, flags ...string) *Result {
	s.t.Helper()
	if reason == "" || strings.HasPrefix(reason, "-") {
		s.t.Fatal("SyncWithoutDiff needs a reason before its flags")
	}
	return s.Exec(Binary(s.t), append([]string{"sync"}, flags...)...)
}

// checkedSync runs diff and then sync, and fails the test where the two disagree.
func (s *Scene) checkedSync(program, diffProgram string, flags []string) *Result {
	s.t.Helper()
	if slices.ContainsFunc(s.daemons, (*Daemon).isRunningKeelson) {
		s.t.Fatal("a daemon may act between diff and sync; stop it, or call SyncWithoutDiff")
	}
	var diff, sync *Result
	s.WantNoWrites(func() { diff = s.Exec(diffProgram, s.diffArgs(flags)...) })
	var report diffReport
	// A diff that can't start prints no report, and so predicts no step.
	started := diff.Stdout != ""
	if started {
		s.Must(json.Unmarshal([]byte(diff.Stdout), &report))
	}
	want := s.predict(report)

	before := s.resourceVersion()
	writes := s.WritesDuring(func() { sync = s.Exec(program, append([]string{"sync"}, flags...)...) })
	got := s.observeWrites(writes, want, before)
	if sync.Exit != exitCannotStart {
		got = append(got, s.observeRecords(flagValue(flags, "--instance", s.env["KEELSON_INSTANCE"]))...)
	}

	mismatches := want.compare(got)
	sourceFault := !started || len(report.Problems) > 0
	switch {
	case sourceFault && sync.Exit == 0:
		mismatches = append(mismatches, "only diff could not start, or read a source")
	case !sourceFault && sync.Exit == exitCannotStart:
		mismatches = append(mismatches, "only sync could not start")
	}
	if len(mismatches) > 0 {
		s.t.Errorf("diff did not predict %s:\n  %s", sync.title, strings.Join(mismatches, "\n  "))
	}
	return sync
}

const exitCannotStart = 2

// diffArgs gives the diff that goes with a sync. That diff works on a copy of the
// state directory, so that the sync still has to fill its own caches.
func (s *Scene) diffArgs(syncFlags []string) []string {
	s.t.Helper()
	copied := filepath.Join(s.Dir, "diff-state-"+unique())
	if state := s.Expand(flagValue(syncFlags, "--state-dir", s.env["KEELSON_STATE_DIR"])); state != "" {
		s.Exec("sh", "-c", `[ ! -e "$0" ] || cp -Rp "$0" "$1"`, state, copied).WantExit(0)
	}
	flags := slices.DeleteFunc(slices.Clone(syncFlags), func(flag string) bool { return flag == "--wait" })
	return slices.Concat([]string{"diff", "-o", "json"}, flags, []string{"--state-dir", copied})
}

// flagValue returns the last value that the flags give to name, or else fallback.
func flagValue(flags []string, name, fallback string) string {
	for i, flag := range slices.Backward(flags) {
		if value, found := strings.CutPrefix(flag, name+"="); found {
			return value
		}
		if flag == name && i+1 < len(flags) {
			return flags[i+1]
		}
	}
	return fallback
}

// diffReport is what `diff -o json` prints. It is decoded here, and not by the code under test.
type diffReport struct {
	Files, Charts []diffEntry
	Problems      []string
}

type diffEntry struct {
	Name, Release, Action string
	Changes               []diffChange
	Hooks, Problems       []string
}

type diffChange struct{ Action, Group, Kind, Namespace, Name string }

func (c diffChange) isHold() bool { return c.Action == "hold" }

// step is one thing that a sync does, such as {"delete", "configmaps web/old"}.
type step struct{ action, subject string }

// prediction is what a diff announced.
type prediction struct {
	// steps must all happen.
	steps []step
	// optional steps may happen.
	optional []step
	// hooks may be created and deleted. Each is "resource name", as diff gives no namespace.
	hooks []string
}

func objectSubject(resource schema.GroupResource, namespace, name string) string {
	return resource.String() + " " + path.Join(namespace, name)
}

func (s *Scene) predict(report diffReport) prediction {
	var p prediction
	for _, file := range report.Files {
		// With several sources, a name is "source:path".
		s.predictEntry(&p, "file "+file.Name[strings.Index(file.Name, ":")+1:], file)
	}
	for _, chart := range report.Charts {
		s.predictEntry(&p, "HelmChart "+chart.Name, chart)
		switch {
		case chart.Action == "":
		case chart.Action == "uninstall":
			p.steps = append(p.steps, step{"uninstall", "release " + chart.Release})
		case slices.ContainsFunc(chart.Changes, diffChange.isHold):
			// A revision that waits for approval is written once, and then stays as it is.
			p.optional = append(p.optional, step{"deploy", "release " + chart.Release})
		default:
			p.steps = append(p.steps, step{"deploy", "release " + chart.Release})
		}
	}
	return p
}

func (s *Scene) predictEntry(p *prediction, name string, entry diffEntry) {
	if len(entry.Problems) > 0 {
		p.steps = append(p.steps, step{"refuse", name})
	}
	for _, hook := range entry.Hooks {
		words := strings.Fields(hook) // The event, the kind and the name.
		p.hooks = append(p.hooks, s.resourceOf(words[1]).Resource+" "+words[2])
	}
	for _, c := range entry.Changes {
		if c.isHold() {
			p.steps = append(p.steps, step{"hold", path.Join(c.Kind, c.Namespace, c.Name)})
			continue
		}
		subject := objectSubject(s.resourceOf(c.Kind+"."+c.Group), c.Namespace, c.Name)
		switch c.Action {
		case "keep":
			// A kept object may lose Keelson's marks.
			p.optional = append(p.optional, step{"update", subject})
		case "replace":
			p.steps = append(p.steps, step{"delete", subject}, step{"create", subject})
		default:
			p.steps = append(p.steps, step{c.Action, subject})
		}
	}
}

// resourceOf finds the resource of a "Kind" or "Kind.group". It guesses for a kind that the sync has yet to define.
func (s *Scene) resourceOf(kindName string) schema.GroupResource {
	if k, err := s.api.find(kindName, ""); err == nil {
		return k.resource.GroupResource()
	}
	guessed, _ := meta.UnsafeGuessKindToResource(schema.ParseGroupKind(kindName).WithVersion(""))
	return guessed.GroupResource()
}

// compare lists the differences between the prediction and what a sync did.
func (p prediction) compare(done []step) []string {
	var mismatches []string
	for _, want := range p.steps {
		if !slices.Contains(done, want) {
			mismatches = append(mismatches, "only diff would "+want.action+" "+want.subject)
		}
	}
	for _, got := range done {
		if !slices.Contains(p.optional, got) && !slices.Contains(p.steps, got) {
			mismatches = append(mismatches, "only sync did "+got.action+" "+got.subject)
		}
	}
	slices.Sort(mismatches)
	return slices.Compact(mismatches)
}
