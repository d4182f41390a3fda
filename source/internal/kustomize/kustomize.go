// Package kustomize builds a kustomization in memory, from the files of one
// source and nothing else: no network, no plugins, no disk.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/snapshot"
)

const maxFaults = 20

var (
	// buildLock serialises builds, since kustomize keeps its schema in globals.
	buildLock = make(chan struct{}, 1)

	// wrapping is what kustomize adds around the cause, having tried each path
	// both as a file and as a folder.
	wrapping = regexp.MustCompile(`(accumulation err='accumulating resources from '[^']*': )?'[^']*' is not a file': |accumulation err='|` +
		`': must build at directory.*|accumulating (resources|components): |(recursed accumulation of|couldn't make target for) path `)
	// quotation and dump are where an error prints a whole object or patch.
	quotation = regexp.MustCompile("(?s)( with config:)? ?`.*`")
	dump      = regexp.MustCompile(`(?s)(\n|map\[|&?\{|( from)? \[patch: ).*`)
)

// Build builds the kustomization at name. Read gives a file of the source, or
// fs.ErrNotExist. The objects have no positions, and are nil after an error.
func Build(ctx context.Context, name string, read func(string) ([]byte, error)) ([]*document.Value, []snapshot.Fault) {
	g := gatherer{read: read, files: map[string][]byte{}, visited: map[visit]int{}}
	g.folder(path.Dir(name))
	if g.objects > manifest.MaxObjects {
		g.report(name, document.Position{}.Fault("split it into several kustomizations",
			"it takes in more than the limit of %d objects and folders", manifest.MaxObjects))
	}
	if slices.ContainsFunc(g.faults, isError) {
		return nil, g.faults
	}
	objects, err := await(ctx, path.Dir(name), g.files)
	if err != nil {
		g.report(name, document.Position{}.Fault("run kustomize build on the folder for the full text",
			"kustomize: %s", cleanError(err, g.private)))
	}
	return objects, g.faults
}

// await stops waiting when ctx ends. Kustomize can't be interrupted, so a build
// that has begun runs on, and its result is dropped.
func await(ctx context.Context, folder string, files map[string][]byte) ([]*document.Value, error) {
	select {
	case buildLock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var objects []*document.Value
	done := make(chan error, 1)
	go func() {
		defer func() { <-buildLock }()
		var err error
		objects, err = run(folder, files)
		done <- err
	}()
	select {
	case err := <-done:
		return objects, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func run(folder string, files map[string][]byte) (objects []*document.Value, err error) {
	defer func() {
		// One folder's custom schema must not apply to the next.
		if openapi.GetSchemaVersion() != defaultSchema() {
			openapi.ResetOpenAPI()
		}
		if recover() != nil {
			objects, err = nil, errors.New("the build crashed on a malformed object or patch")
		}
	}()
	defaultSchema()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // the file system holds only the source
	built, err := krusty.MakeKustomizer(options).Run(newMemory(files), path.Join("/", folder))
	if err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		object, err := valueOf(&resource.RNode)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", resource.GetKind(), resource.GetName(), err)
		}
		object.PlaceLike(nil)
		objects = append(objects, object)
	}
	return objects, nil
}

func valueOf(node *yaml.RNode) (*document.Value, error) {
	json, err := node.MarshalJSON()
	if err == nil {
		return document.ParseJSON(json)
	}
	// Kustomize can't write a number as a key, which ConfigMaps of ports have.
	if text, textErr := node.String(); textErr == nil {
		for doc := range document.Read([]byte(text), false) {
			if len(doc.Faults) == 0 {
				return doc.Root, nil
			}
		}
	}
	return nil, err
}

var defaultSchema = sync.OnceValue(openapi.GetSchemaVersion)

// cleanError keeps an error's cause and drops whatever could quote a Secret.
func cleanError(err error, private []string) string {
	text := redact.Text(err.Error(), private...)
	for _, noise := range []*regexp.Regexp{wrapping, quotation, dump} {
		text = noise.ReplaceAllString(text, "")
	}
	return fmt.Sprintf("%.500s", strings.TrimRight(text, " :,."))
}
