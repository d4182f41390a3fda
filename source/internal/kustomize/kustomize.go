// Package kustomize builds a kustomization in memory. It reads, fetches, decrypts
// and renders all that the build needs itself, so the kustomize library reaches
// neither the disk nor the network, and runs no program.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize/build"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/snapshot"
)

const maxFaults = 20

var (
	// wrapping is what kustomize adds around the cause, having tried each path
	// both as a file and as a folder.
	wrapping = regexp.MustCompile(`(accumulation err='accumulating resources from '[^']*': )?'[^']*' is not a file': |accumulation err='|` +
		`': must build at directory.*|accumulating (resources|components): |(recursed accumulation of|couldn't make target for) path `)
	// quotation and dump are where an error prints a whole object or patch.
	quotation = regexp.MustCompile("(?s)( with config:)? ?`.*`")
	dump      = regexp.MustCompile(`(?s)(\n|map\[|&?\{|( from)? \[patch: ).*`)
)

// Input is a kustomization, and the means to build it.
type Input struct {
	// Name is the kustomization's path.
	Name string
	// Read gives a file of the source, or fs.ErrNotExist. List gives the paths of the
	// files below a folder. Only Prepare calls them.
	Read func(name string) ([]byte, error)
	List func(folder string) ([]string, error)
	// Decrypt returns a file in the clear, or as it is if it is not encrypted.
	Decrypt func(name string, data []byte) ([]byte, error)

	// Pool runs the build and its charts. Without one, the build runs in this process, and charts are refused.
	Pool *render.Pool
	// Fetcher is nil if nothing may be fetched.
	Fetcher Fetcher
	// Pins are those of the last build. Under another Retry they don't count.
	Pins  snapshot.Pins
	Retry string
}

// Output is a finished build.
type Output struct {
	// Objects have no positions, and are nil after an error.
	Objects []*document.Value
	Faults  []snapshot.Fault
	Pins    snapshot.Pins
	// Transient says that the same input may fail no more at a later time.
	Transient bool
	// Unfinished says that the reason for that is a build or a chart that ran out of time or was ended.
	Unfinished bool
	// Unfetched says that there is no build only because the network was not to be used.
	Unfetched bool
	// Opaque says that the build takes, or may take, new objects from a remote or a chart, which no file of the source shows.
	Opaque bool
}

// Failed reports whether the build met an error.
func (o *Output) Failed() bool { return slices.ContainsFunc(o.Faults, isError) }

// Prepared is a build that needs nothing more from its source.
type Prepared struct{ first *gatherer }

// Prepare reads the source's part of a build. It waits for neither the network nor a child process.
func Prepare(input Input) Prepared {
	g := newGatherer(input, newSourceOrigin(input))
	g.gather()
	g.source.closed = true
	return Prepared{g}
}

// SoFar gives what reading the source has shown, which is no objects.
func (p Prepared) SoFar() Output { return p.first.Output }

// Objects counts those that the source's own files bring to the build.
func (p Prepared) Objects() int { return p.first.objects }

// Build fetches, renders and builds.
func (p Prepared) Build(ctx context.Context) *Output {
	g := p.first
	if g.postponed && !g.Failed() {
		g = newGatherer(g.input, g.source)
		g.ctx = ctx
		g.gather()
	}
	if !g.Failed() && !g.Unfetched {
		g.run(ctx)
	}
	g.releaseFetched()
	return &g.Output
}

func (g *gatherer) gather() {
	g.folder(scope{origin: g.source, folder: path.Dir(g.input.Name)})
	if g.objects > manifest.MaxObjects {
		g.reportOfBuild(document.Position{}.Fault("split it into several kustomizations",
			"it takes in more than the limit of %d objects and folders", manifest.MaxObjects))
	}
}

func (g *gatherer) run(ctx context.Context) {
	run := build.Await
	if g.input.Pool != nil {
		run = g.input.Pool.Kustomize
	}
	result, err := run(ctx, build.Job{Folder: path.Dir(g.input.Name), Files: g.files})
	if err != nil {
		g.noteUnfinished(err)
		g.reportOfBuild(snapshot.Fault{Cause: err.Error()})
		return
	}
	for _, warning := range result.Warnings {
		g.reportOfBuild(advice(document.Position{}, "", "kustomize: %s", Clean(warning, g.private)))
	}
	if result.Error != "" {
		g.reportOfBuild(document.Position{}.Fault("run kustomize build on the folder for the full text",
			"kustomize: %s", Clean(result.Error, g.private)))
	}
	for _, json := range result.Objects {
		object, err := document.ParseJSON(json)
		if err != nil {
			g.Objects = nil
			g.reportOfBuild(document.Position{}.Fault("", "a built object can't be read: %s", Clean(err.Error(), g.private)))
			return
		}
		object.PlaceLike(nil)
		g.Objects = append(g.Objects, object)
	}
}

// Clean keeps a message's cause and drops whatever could quote a Secret.
func Clean(message string, private []string) string {
	text := redact.Text(message, private...)
	for _, noise := range []*regexp.Regexp{wrapping, quotation, dump} {
		text = noise.ReplaceAllString(text, "")
	}
	return fmt.Sprintf("%.500s", strings.TrimRight(text, " :,."))
}

func (o *Output) noteUnfinished(err error) {
	if errors.Is(err, render.ErrUnfinished) {
		o.Transient, o.Unfinished = true, true
	}
}
