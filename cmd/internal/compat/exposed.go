// Package compat uses the internal types that exported names expose, as a
// program in another module can. The code only has to compile.
//
// apidiff does not look inside these types, and takes a move of one for a break.
// So deploy/compat/exposed.txt hands the names that expose them to this package.
package compat

import (
	"io/fs"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/preview"
)

// is compiles only if the field has exactly the type T.
func is[T any](*T) {}

// Source uses engine.Source.
func Source(source engine.Source, options *engine.Options, e *engine.Engine) {
	is[snapshot.Source](&source.Source)
	is[string](&source.Name)
	is[string](&source.Location)
	is[bool](&source.Git)
	is[api.DriftMode](&source.Drift)
	is[bool](&source.PruneRemoved)
	is[time.Duration](&source.PruneDelay)
	var _ snapshot.Source = source
	var _ map[engine.Source]bool // The type is comparable.

	is[[]engine.Source](&options.Sources)
	is[func(engine.Source) string](new(e.Recorded))
}

// JobOptions uses engine.JobOptions.
func JobOptions(jobs engine.JobOptions, options *engine.Options) {
	is[bool](&jobs.Default)
	is[string](&jobs.Image)
	is[*server.Server](&jobs.Server)
	is[string](&jobs.URL)
	is[time.Duration](&jobs.RenderTimeout)
	var _ map[engine.JobOptions]bool // The type is comparable.

	is[engine.JobOptions](&options.Jobs)
}

// newStep makes a step without naming its type.
func newStep[Step any](func([]*Step, []string) *preview.Report) *Step { return new(Step) }

// Describe uses the parameter of preview.Describe.
func Describe() {
	step := newStep(preview.Describe)
	is[string](&step.Name)
	is[[]object.Outcome](&step.Outcomes)
	is[map[object.Ref]string](&step.Drift)
	is[[]string](&step.Problems)
	is[[]string](&step.Notes)
	is[[]string](&step.Secrets)
	is[[]object.Wanted](&step.Stated)
	is[func(string)](new(step.Fail))
	is[func(string, ...any)](new(step.Note))

	planned := *step.Release
	is[string](&planned.Where)
	is[release.Target](&planned.Target)
	is[release.Action](&planned.Action)
	is[string](&planned.Reason)
	is[release.Chart](&planned.From)
	is[release.Chart](&planned.To)
	is[[]string](&planned.Hooks)
	is[[]api.Hold](&planned.Held)
	is[bool](&planned.NeedsNamespace)
	is[[]string](&planned.Missing)
	for _, values := range append(planned.Tried, planned.OldValues, planned.Values) {
		is[[]byte](&values.JSON)
		is[func(string) bool](&values.IsSecret)
	}
}

// Shelf uses the result of chart.Store.Shelf.
func Shelf(store *chart.Store) {
	static := store.Shelf() //nolint:staticcheck // A deprecated name is still promised.
	is[func() string](new(static.Dir))
	is[func(string, func() fs.FS)](new(static.Mount))
	is[func(string) []string](new(static.Names))

	charts, faults := static.Charts("")
	is[string](&faults[0].Name)
	is[error](&faults[0].Err)
	read, archive, err := static.Read("")
	is[[]byte](&archive)
	is[error](&err)
	found, err := static.Stat("")
	is[error](&err)
	for _, c := range append(charts, read, found) {
		is[string](&c.Path)
		is[string](&c.Digest)
		is[string](&c.Metadata.Name)
	}
}
