package files

import (
	"errors"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/reconcile"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// appliedFile gives the facts of a file with one object, applied an hour ago, after the edits.
func appliedFile(edits ...func(*facts)) *facts {
	f := &facts{
		name: "m:a.yaml",
		path: "a.yaml",
		source: sourceFacts{
			Source:     Source{Name: "m", Location: "/m", PruneDelay: 2 * time.Second},
			configured: true,
			server:     "here:/m",
			snapshot:   &snapshot.Snapshot{Revision: "r2"},
		},
		file:    &file{File: &snapshot.File{Path: "a.yaml", State: snapshot.Parsed, Checksum: "one"}},
		record:  &api.Manifest{},
		memory:  memory{changedAt: now.Add(-time.Hour)},
		needs:   depends.Readiness{Ready: true},
		objects: objectFacts{wanted: []object.Item{item("a", "1")}, recorded: []api.Entry{applied("a", "1")}},
	}
	f.record.Status = api.ManifestStatus{
		Report: api.Report{State: api.Applied}, Source: "m", Path: "a.yaml", Location: "/m", Server: "here:/m",
		Checksum: "one", Serial: 1, Inventory: f.objects.recorded,
	}
	for _, edit := range edits {
		edit(f)
	}
	return f
}

func edited(f *facts) { f.file.Checksum, f.objects.wanted = "two", []object.Item{item("a", "2")} }

func emptied(f *facts) { f.file.Checksum, f.objects.wanted = "empty", nil }

func removed(f *facts) { f.file, f.objects.wanted = nil, nil }

func unrecorded(f *facts) { f.record, f.objects.recorded = nil, nil }

func in(state snapshot.State) func(*facts) {
	return func(f *facts) { f.file.State, f.objects.wanted = state, nil }
}

func justChanged(f *facts) { f.memory.changedAt = now.Add(-500 * time.Millisecond) }

func appliedByAnotherServer(f *facts) { f.peers.shared, f.record.Status.Server = true, "there:/m" }

func TestPlanFile(t *testing.T) {
	type edits = []func(*facts)
	unread := func(f *facts) { f.source.snapshot = nil }
	hidden := func(f *facts) { f.source.snapshot.Unknown = []string{"."} }
	unconfigured := func(f *facts) { f.source.configured = false }
	once := func(f *facts) { f.mode = reconcile.Once }
	suspend := func(f *facts) { f.record.Spec.Suspend = true }
	retry := func(f *facts) { f.record.Spec.Retry = "now" }
	foreign := func(f *facts) { f.memory.foreign = true }
	needs := func(r depends.Readiness) func(*facts) { return func(f *facts) { f.needs = r } }
	for name, row := range map[string]struct {
		edits   edits
		state   state
		objects string
		silent  bool
	}{
		"nothing has changed":               {nil, converging, "list a", false},
		"a new file":                        {edits{unrecorded}, converging, "create a, intend a", false},
		"an edit":                           {edits{edited}, converging, "update a, intend a", false},
		"a removed file":                    {edits{removed}, converging, "drop a, list a", false},
		"a disabled file":                   {edits{in(snapshot.Disabled)}, converging, "drop a, list a", false},
		"the file and its record have gone": {edits{removed, unrecorded}, gone, "", true},
		"a skipped file with no record":     {edits{in(snapshot.Skipped), unrecorded}, ignored, "", true},
		"a skipped file that was applied":   {edits{in(snapshot.Skipped)}, skipped, "", false},
		"a broken file":                     {edits{in(snapshot.Broken)}, broken, "", false},
		"a new broken file":                 {edits{in(snapshot.Broken), unrecorded}, broken, "", false},
		"a write that has just begun":       {edits{in(snapshot.Writing), justChanged}, beingWritten, "", true},
		"a write that takes long":           {edits{in(snapshot.Writing)}, beingWritten, "", false},

		"the source has never been read":       {edits{removed, unread}, sourceUnknown, "", true},
		"its folder can't be read":             {edits{removed, hidden}, sourceUnknown, "", false},
		"a retry while the source is unknown":  {edits{removed, unread, retry}, sourceUnknown, "", true},
		"a daemon no longer has the source":    {edits{removed, unconfigured}, converging, "drop a, list a", false},
		"a single sync was given other source": {edits{removed, unconfigured, once}, ignored, "", true},

		"an edit while suspended":   {edits{edited, suspend}, suspended, "", false},
		"a removal while suspended": {edits{removed, suspend}, suspended, "", false},
		"suspended by keelson.yaml": {edits{edited, func(f *facts) { f.file.Suspended = true }}, suspended, "", false},

		"an edit before its dependency is ready": {edits{edited, needs(depends.Readiness{})}, waitingForDependency, "", false},
		"a dependency fails after all is applied": {
			edits{needs(depends.Readiness{Stalled: true})}, converging, "list a", false},

		"another server applied another copy": {edits{edited, appliedByAnotherServer}, serversDisagree, "", false},
		"this copy was edited from the applied one": {
			edits{edited, appliedByAnotherServer, func(f *facts) { f.peers.copyBase = 1 }}, converging, "update a, intend a", false},
		"this copy was edited while leading": {
			edits{edited, appliedByAnotherServer, func(f *facts) { f.memory.edited = true }}, converging, "update a, intend a", false},
		"a retry settles a disagreement": {edits{edited, appliedByAnotherServer, retry}, converging, "update a, intend a", false},
		"a sync by hand is applying another copy": {
			edits{edited, foreign, func(f *facts) { f.peers.writerAlive = true }}, otherWriter, "", true},
		"a sync by hand has applied another copy": {edits{edited, foreign}, serversDisagree, "", false},
	} {
		p := planFile(appliedFile(row.edits...), now)
		if got := describe(p.objects); p.state != row.state || got != row.objects || p.silent != row.silent {
			t.Errorf("%s: got %s, %q, silent %v; want %s, %q, silent %v", name, p.state, got, p.silent, row.state, row.objects, row.silent)
		}
	}
}

func TestPlanFileStatus(t *testing.T) {
	elsewhere := func(f *facts) { f.record.Status.Location = "/other" }
	otherObjects := func(f *facts) { f.file.Checksum, f.objects.wanted = "two", []object.Item{item("b", "1")} }
	for name, row := range map[string]struct {
		facts       *facts
		state       api.State
		serial      int64
		former      string
		forceRepair bool
	}{
		"nothing has changed":                    {appliedFile(), api.Applied, 1, "", false},
		"a new file":                             {appliedFile(unrecorded), api.Applying, 1, "", false},
		"an edit":                                {appliedFile(edited), api.Applying, 2, "", true},
		"an edit of a comment":                   {appliedFile(func(f *facts) { f.file.Checksum = "two" }), api.Applied, 2, "", true},
		"a retry":                                {appliedFile(func(f *facts) { f.file.Retry = "1" }), api.Applied, 1, "", true},
		"the directory has moved":                {appliedFile(elsewhere), api.Applied, 1, "", false},
		"another directory has a file of a name": {appliedFile(elsewhere, otherObjects), api.Applying, 2, "/other", true},
	} {
		p := planFile(row.facts, now)
		if s := p.status; s.State != row.state || s.Serial != row.serial || s.Former != row.former || p.forceRepair != row.forceRepair {
			t.Errorf("%s: got %s, serial %d, former %q, forceRepair %v", name, s.State, s.Serial, s.Former, p.forceRepair)
		}
	}
}

func TestAFrozenFileGivesUpOnlyWhatAnotherHasApplied(t *testing.T) {
	for others, want := range map[claim]int{{wanted: true}: 1, {wanted: true, applied: true}: 0} {
		f := appliedFile(in(snapshot.Skipped), func(f *facts) { f.objects.claims = map[object.Ref]claim{ref("a"): others} })
		if got := len(planFile(f, now).status.Inventory); got != want {
			t.Errorf("with %+v it lists %d objects, want %d", others, got, want)
		}
	}
}

func TestAFailedObjectWaitsForItsBackoff(t *testing.T) {
	f := appliedFile(func(f *facts) { f.objects.recorded = []api.Entry{{Ref: ref("a")}} })
	failure := object.Outcome{Ref: ref("a")}.With(errors.New("refused"))
	retry := planRetry(retryFacts{outcomes: []object.Outcome{failure}, tried: true, backoff: planFile(f, now).backoff}, now)
	f.memory.failed, f.memory.backoff = retry.failed, retry.backoff
	for name, row := range map[string]struct {
		edit func(*facts)
		at   time.Time
		want string
	}{
		"an event during the backoff": {func(*facts) {}, now, "postpone a"},
		"the backoff is over":         {func(*facts) {}, retry.backoff.Until, "update a"},
		"a retry":                     {func(f *facts) { f.file.Retry = "1" }, now, "update a"},
		"an approval":                 {func(f *facts) { f.record.Spec.Approved = []string{"*"} }, now, "update a"},
		"an edit":                     {edited, now, "update a"},
	} {
		again := appliedFile(func(g *facts) { g.memory, g.objects.recorded = f.memory, f.objects.recorded }, row.edit)
		if got := describe(planFile(again, row.at).objects); !strings.HasPrefix(got, row.want) {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestPlanRetry(t *testing.T) {
	outcome := func(err error) []object.Outcome { return []object.Outcome{object.Outcome{Ref: ref("a")}.With(err)} }
	lasting, outage := outcome(errors.New("invalid")), outcome(&kube.UnreachableError{Err: errors.New("refused")})
	third := reconcile.Backoff{Failures: 3}
	for name, row := range map[string]struct {
		facts         retryFacts
		failures      int
		atLeast       time.Duration
		busy, blocked bool
	}{
		"all is done":      {retryFacts{tried: true, backoff: third}, 0, 0, false, false},
		"a first failure":  {retryFacts{outcomes: lasting, tried: true}, 1, 200 * time.Millisecond, true, false},
		"a fourth failure": {retryFacts{outcomes: lasting, tried: true, backoff: third}, 4, 24 * time.Second, false, false},
		"an outage":        {retryFacts{outcomes: outage, tried: true, backoff: third}, 4, time.Second, true, false},
		"other files are still due": {
			retryFacts{outcomes: lasting, tried: true, backoff: third, othersPending: true}, 4, time.Second, true, false},
		"a conflict with other file": {retryFacts{outcomes: lasting}, 0, 0, false, false},
		"a missing namespace":        {retryFacts{outcomes: outcome(&object.WaitingError{}), tried: true}, 0, waitRecheck, false, true},
		"a version that isn't served": {
			retryFacts{outcomes: lasting, refused: map[object.Ref]error{ref("a"): lasting[0].Err}}, 0, 0, false, true},
	} {
		p := planRetry(row.facts, now)
		scheduled := p.next.After >= row.atLeast && (p.next.After == 0) == (row.atLeast == 0)
		if p.backoff.Failures != row.failures || !scheduled || p.next.Busy != row.busy || p.next.Blocked != row.blocked {
			t.Errorf("%s: got %d failures and %+v", name, p.backoff.Failures, p.next)
		}
	}
}

func TestChangedFiles(t *testing.T) {
	a, b, c := &snapshot.File{Path: "a"}, &snapshot.File{Path: "b"}, &snapshot.File{Path: "c"}
	of := func(files ...*snapshot.File) *snapshot.Snapshot { return &snapshot.Snapshot{Files: files} }
	for name, row := range map[string]struct {
		old, next *snapshot.Snapshot
		want      string
	}{
		"the first read":        {nil, of(a, b), "+a+b"},
		"nothing has changed":   {of(a, b), of(a, b), ""},
		"an edit":               {of(a, b, c), of(a, &snapshot.File{Path: "b"}, c), "+b"},
		"the first and last go": {of(a, b, c), of(b), "-a-c"},
		"a rename":              {of(a, c), of(b, c), "-a+b"},
	} {
		got := ""
		for _, change := range changedFiles(row.old, row.next) {
			got += map[bool]string{true: "-", false: "+"}[change.to == nil] + change.path
		}
		if got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
