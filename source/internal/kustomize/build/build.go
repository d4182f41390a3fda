// Package build runs the kustomize library on files that are already in memory.
package build

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"keelson.io/keelson/source/internal/document"
)

// maxBuiltBytes protects the parent process, which has no memory limit.
const maxBuiltBytes = 128 << 20

// Job is a folder to build, and every file that the build may read.
type Job struct {
	Folder string
	Files  map[string][]byte
}

// Result is the end of a job. Its texts are kustomize's, and may quote a Secret.
type Result struct {
	// Objects are JSON.
	Objects  [][]byte
	Warnings []string
	Error    string
}

// lock serialises the builds of one process, since kustomize keeps its schema in globals.
var lock = make(chan struct{}, 1)

// Await runs a job in this process, and stops waiting when ctx ends. Kustomize
// can't be interrupted, so a build that has begun runs on, and its result is dropped.
func Await(ctx context.Context, job Job) (*Result, error) {
	select {
	case lock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done := make(chan *Result, 1)
	go func() {
		defer func() { <-lock }()
		done <- Run(job)
	}()
	select {
	case result := <-done:
		return result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Run runs a job. No other may run in the process meanwhile.
func Run(job Job) *Result {
	objects, err := run(job)
	if err != nil {
		return &Result{Error: err.Error()}
	}
	return &Result{Objects: objects}
}

var defaultSchema = sync.OnceValue(openapi.GetSchemaVersion)

func run(job Job) (objects [][]byte, err error) {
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
	options.LoadRestrictions = types.LoadRestrictionsNone // The file system holds only the job's files.
	built, err := krusty.MakeKustomizer(options).Run(newMemory(job.Files), path.Join("/", job.Folder))
	if err != nil {
		return nil, err
	}
	size := 0
	for _, resource := range built.Resources() {
		object, err := jsonOf(&resource.RNode)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", resource.GetKind(), resource.GetName(), err)
		}
		size += len(object)
		if size > maxBuiltBytes {
			return nil, fmt.Errorf("the built objects are larger than the limit of %d MiB", maxBuiltBytes>>20)
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func jsonOf(node *yaml.RNode) ([]byte, error) {
	json, err := node.MarshalJSON()
	if err == nil {
		return json, nil
	}
	// Kustomize can't write a number as a key, which ConfigMaps of ports have.
	if text, textErr := node.String(); textErr == nil {
		for doc := range document.Read([]byte(text), false) {
			if len(doc.Faults) == 0 {
				return doc.Root.AppendJSON(nil), nil
			}
		}
	}
	return nil, err
}
